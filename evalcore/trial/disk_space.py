"""The old path of these names, until their importers have moved."""

from evalcore.trial.workspace import require_disk_space

__all__ = ["require_disk_space"]
