"""The old path of these names, until their importers have moved."""

from evalcore.suite.dialogue import Scenario, Simulator, TurnEntry

__all__ = ["Scenario", "Simulator", "TurnEntry"]
