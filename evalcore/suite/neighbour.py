"""A skill that `among` names."""

from dataclasses import dataclass

from evalcore.suite.model import SuiteSkill


@dataclass(frozen=True, kw_only=True)
class Neighbour(SuiteSkill):
    """It is in every arm. One that is not named `by_path` was found among the user's installed skills."""

    by_path: bool
