"""A run: its options, plan, schedule, limits and summary."""
