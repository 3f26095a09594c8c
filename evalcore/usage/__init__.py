"""Real use of a skill, as the conversations that the agents have stored show it."""
