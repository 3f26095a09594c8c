"""Turns strace's lines and a transcript into a record of what an agent did."""

from evalcore.observation.observer import Observer
from evalcore.observation.summary import describe

__all__ = ["Observer", "describe"]
