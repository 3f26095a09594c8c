"""What the checks made of a trial's evidence."""

import posixpath
import re
from typing import Literal

from evalcore.records.base import Record
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence, Usage
from evalcore.records.trial import Trial

Status = Literal["PASS", "FAIL", "ERROR", "UNGRADED"]

# Raised when the same checks come to read the same evidence differently. checks/outdated.py says whom that concerns.
GRADING_METHOD = 2


class CheckResult(Record, frozen=True):
    """`expected` is what the check asks for, and `evidence` what was found.

    `fraction` is for partial credit. `member` is the judge's id in a list. `judged_by` names the engine and model,
    if the verdict is a model's.
    """

    name: str
    passed: bool
    expected: str
    evidence: str
    skipped: bool = False
    guard: bool = False
    weight: float = 1.0
    fraction: float | None = None
    member: str | None = None
    judged_by: str | None = None

    @property
    def credit(self) -> float:
        return float(self.passed) if self.fraction is None else self.fraction


class JudgeSkillUsed(Record, frozen=True):
    source: str = "local_path"
    path: str
    target: str | None = None
    name: str


class JudgeResult(Record, frozen=True):
    """One judge's part in a grade. Only a member of a list has an `id`. `files` are a model judge's, by digest.

    `recovery` is the fault after which its answer was still whole.
    """

    id: str | None = None
    type: str
    status: Literal["PASS", "FAIL", "ERROR", "SKIP"]
    seconds: float = 0.0
    checks: tuple[CheckResult, ...] = ()
    error: str | None = None
    skip_reason: str | None = None
    recovery: str | None = None
    skills: tuple[JudgeSkillUsed, ...] = ()
    files: dict[str, str] = {}


class Grade(Record, frozen=True):
    """`checks` are in the case's order. `score` runs from 0 to 1, and is None for a case without checks."""

    status: Literal["PASS", "FAIL", "UNGRADED"]
    score: float | None
    checks: tuple[CheckResult, ...]


class TrialRecord(Record, frozen=True):
    """Without an `outcome`, the run was stopped between the agent's end and the judge's.

    `reused_from` names the run in which an agent produced the evidence, if that was not this one.
    `judge_usage` has an entry for each time that a model judge was started in this run.
    """

    trial: Trial
    evidence: Evidence
    outcome: Grade | Broken | None = None
    reused_from: str | None = None
    judge_usage: tuple[Usage, ...] = ()
    judges: tuple[JudgeResult, ...] = ()
    grading_method: int = 1

    @property
    def grade(self) -> Grade | None:
        return self.outcome if isinstance(self.outcome, Grade) else None

    @property
    def broken(self) -> Broken | None:
        return self.outcome if isinstance(self.outcome, Broken) else None

    @property
    def status(self) -> Status:
        return self.grade.status if self.grade else "ERROR"

    @property
    def score(self) -> float | None:
        return self.grade.score if self.grade else None


TRIGGER_CHECK = "should_trigger"


def picture_stem(path: str) -> str:
    """What the names of a judge's pictures of this file start with."""
    return re.sub(r"[^\w-]+", "-", posixpath.splitext(posixpath.basename(path))[0]).strip("-")[:50] or "file"
