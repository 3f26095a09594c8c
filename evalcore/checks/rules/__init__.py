"""The built-in rules. To add one, write a subclass of `Rule` in the module where it fits.

A section's checks are decided and stored in the order in which their classes are defined, so the order of these
modules, and of the classes in them, must not change.
"""

from typing import Any

from evalcore.checks.check import KINDS, Rule
from evalcore.checks.rules import answer, files, shape, spreadsheet, tools, turns  # noqa: F401
from evalcore.records.check import Stage


def rules_for(stage: Stage) -> list[type[Rule[Any]]]:
    """The kinds of rule that may stand there."""
    return [kind for kind in KINDS.values() if issubclass(kind, Rule) and stage in kind.stages]
