"""`--against`: finds the earlier version of a skill, in git, in a folder or in a run, and makes an arm of it."""
