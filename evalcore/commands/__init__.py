"""One thin function for each thing that a user can ask for. The front ends only parse, call these and print."""
