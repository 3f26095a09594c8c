"""Turns evidence and checks into a grade. Nothing here runs an agent."""
