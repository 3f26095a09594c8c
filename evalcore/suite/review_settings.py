"""The `review` section, which only a reviewer's suite has."""

from evalcore.parsing.fields import Text
from evalcore.parsing.section import Section


class Waiver(Section, frozen=True):
    finding: Text
    reason: Text


class ReviewSettings(Section, frozen=True):
    """A `sample` can never be published."""

    category: Text
    sample: bool = False
    notes: Text | None = None
    waivers: list[Waiver] = []
