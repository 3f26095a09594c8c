"""A whole library of skills: what each agent lists, where the skills collide, and which is loaded for which prompt."""
