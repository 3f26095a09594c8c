"""A planted problem or a decoy of the `findings` judge, as written."""

from typing import Self

from pydantic import model_validator

from evalcore.parsing.fields import SelectivePattern, Text, Weight
from evalcore.parsing.section import Section


class Planted(Section, frozen=True):
    """Any one of its texts or patterns shows that the answer reports it."""

    name: Text
    contains: list[Text] = []
    matches: list[SelectivePattern] = []
    weight: Weight = 1.0

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not (self.contains or self.matches):
            raise ValueError('no answer could report this. Give texts in "contains", or patterns in "matches".')
        return self
