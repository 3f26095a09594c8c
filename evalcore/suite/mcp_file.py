"""The old path of these names, until their importers have moved."""

from evalcore.suite.mcp import Mcp

__all__ = ["Mcp"]
