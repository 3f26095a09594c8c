"""One trial: its workspace, its conversation with the agent, its evidence and its grade."""
