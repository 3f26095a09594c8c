"""A check as it is stored. `evalcore.checks.grading.checks_of` gives the typed checks, which can be decided."""

from dataclasses import dataclass
from typing import Any, Literal

from evalcore.records.model_judge import ModelJudge

# Where a check stands: under `expect`, among a judge's `failure` or `success` rules, or as a judge of its own.
Stage = Literal["expect", "failure", "success", "script", "tests", "findings", "render", "model"]


@dataclass(frozen=True)
class CheckRecord:
    """`kind` is the key in the suite's file, and `value` what stands under it, as plain data.

    `content` is the digest of the suite's files that it needs, once a run has frozen them. `member` is the id of its
    judge in a `judges` list. A criterion's `value` is its text, and `judge` says who decides it.
    """

    stage: Stage
    kind: str
    value: Any
    weight: float = 1.0
    content: str | None = None
    member: str | None = None
    judge: ModelJudge | None = None
