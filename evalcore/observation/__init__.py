"""Turns strace's lines and a transcript into a record of what an agent did."""
