"""Reads the suites of `claude plugin eval`."""
