"""Mocked MCP servers. They run in this process, so the agent cannot read a fixture and the image needs nothing."""
