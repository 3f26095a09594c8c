"""The old path of these names, until their importers have moved."""

from evalcore.suite.mcp import servers_of

__all__ = ["servers_of"]
