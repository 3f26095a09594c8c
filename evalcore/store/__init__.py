"""Runs and their evidence on disk. docs/reference/results.md describes the layout."""
