"""How much of a skill's description an agent shows its model."""

from typing import Literal

from evalcore.records.base import Record

Listed = Literal["full", "cut", "name_only", "absent"]
# Every agent shows a description of this length whole, if it is the only one.
LONGEST_SAFE_DESCRIPTION = 1024


class SkillListing(Record, frozen=True):
    """What the probe found of a tested skill in one arm. Unless it is listed in full, the two sentences are set."""

    arm: str
    skill: str
    listed: Listed
    evidence: str = ""
    remedy: str = ""

    @property
    def warning(self) -> str | None:
        return None if self.listed == "full" else f"{self.evidence} {self.remedy}"
