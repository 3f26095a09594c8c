"""Reads in a trial's transcript what its surroundings put in the agent's way. records/obstacle.py has the causes."""
