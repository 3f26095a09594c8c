"""Moved to engines/codex/events.py."""

from evalcore.engines.codex.events import pause_of

__all__ = ["pause_of"]
