"""Problems found in a user's files."""

from collections.abc import Sequence
from typing import Literal

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record

Severity = Literal["error", "warning"]


class Finding(Record, frozen=True):
    """One problem. `message` says what is wrong and how to mend it; `line` counts from 1."""

    severity: Severity
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


def findings_error(what: str, findings: Sequence[Finding]) -> SkilltrialError:
    return SkilltrialError(what, ":", *(f"\n  {each.file}:{each.line}: {each.message}" for each in findings))
