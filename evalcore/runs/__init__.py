"""A run: its options, plan, schedule, limits and summary. The name `evalcore.run` belongs to the public function."""
