"""Reads the suites of `claude plugin eval`, which are folders with a case.yaml, a prompt.md or both."""
