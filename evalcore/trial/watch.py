"""The old path of these names, until their importers have moved."""

from evalcore.trial.session import TurnMonitor as Watch

__all__ = ["Watch"]
