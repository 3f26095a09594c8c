"""The old path of these names, until their importers have moved."""

from evalcore.sandboxes.pipes import Output

__all__ = ["Output"]
