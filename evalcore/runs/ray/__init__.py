"""Executes trials on a Ray cluster. The schedule, the store and the judges stay with the driver."""
