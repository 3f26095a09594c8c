"""What to do next: causes of failure, transcripts, weak cases and proposed ones."""
