"""Measures skilltrial on the embedded models, through its command line alone. docs/evidence.md has the results."""
