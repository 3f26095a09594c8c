"""The kinds of job. Each says how its work is done, and what to answer while there is no result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalcore.advice import Advice, Argument, Message
from evalcore.events import Progress
from evalcore.records.ablation import AblationResult
from evalcore.records.batch import Batch
from evalcore.records.library import LibraryResult
from evalcore.records.patch import PatchRequest, PatchResult
from evalcore.records.review import ReviewRequest, ReviewResult
from evalcore.records.summary import Summary
from evalcore.runs.options import RunOptions

Result = Summary | Batch | PatchResult | ReviewResult | LibraryResult | AblationResult
SkillPath = str | Path | None
_RESUME = Message("To start only the rest, repeat the call with ", Argument("resume"), ".")


@dataclass(frozen=True)
class JobKind:
    """`words` is the result's field for where the job stands.

    A job that left no result answers with the fields `if_stopped`, and with `way_on` once it has begun a run.
    One that is `free_after_trials` only writes from then on, so a cancel that late lets it reach its result.
    """

    result: type[Result]
    work: Callable[[SkillPath, Any, Progress], Result]
    words: str
    if_stopped: dict[str, str] = field(default_factory=dict)
    way_on: str = ""
    free_after_trials: bool = False


def _run(skill: SkillPath, options: RunOptions, progress: Progress) -> Summary:
    from evalcore.commands.run import run

    return run(skill, options, progress=progress)


def _patch(skill: SkillPath, request: PatchRequest, progress: Progress) -> PatchResult:
    from evalcore.commands.apply_patch import apply_patch

    return apply_patch(skill, request, progress)


def _review(skill: SkillPath, request: ReviewRequest, progress: Progress) -> ReviewResult:
    from evalcore.commands.review import review_skill

    return review_skill(skill or ".", request, progress)


def _library(_: SkillPath, options: RunOptions, progress: Progress) -> LibraryResult:
    from evalcore.commands.library import check_library

    return check_library(options.among, options, run=True, progress=progress)


def _ablation(skill: SkillPath, options: RunOptions, progress: Progress) -> AblationResult:
    from evalcore.commands.ablate import ablate_skill

    return ablate_skill(skill, options, progress=progress)


KINDS = {
    "ablation": JobKind(AblationResult, _ablation, "conclusion", way_on=_RESUME, free_after_trials=True),
    "library": JobKind(LibraryResult, _library, "conclusion", way_on=_RESUME),
    "review": JobKind(ReviewResult, _review, "assessment", way_on=_RESUME),
    "run": JobKind(Summary, _run, "conclusion", way_on=_RESUME, free_after_trials=True),
    "batch": JobKind(Batch, _run, "conclusion", way_on=_RESUME),
    "patch": JobKind(
        PatchResult,
        _patch,
        "explanation",
        {
            "verdict": "unfinished",
            "next_step": Message(
                Advice("history", verb="Call"), " to see whether the edit was applied. If not, send it again."
            ),
        },
        free_after_trials=True,
    ),
}
