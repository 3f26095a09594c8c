"""How much of a skill's description an agent shows its model."""

from typing import Literal

from evalcore.records.base import Record

Listed = Literal["full", "cut", "name_only", "absent"]


class SkillListing(Record, frozen=True):
    """What the probe found of a tested skill in one arm. Unless it is listed in full, the two sentences are set."""

    arm: str
    skill: str
    listed: Listed
    evidence: str = ""
    remedy: str = ""
