"""Cuts a result that has no pages down to the size of a reply, and says what was left out."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from evalcore.commands.undo_patch import UndoResult
from evalcore.jobs.kinds import Result
from evalcore.records.base import Record
from evalcore.records.batch import Batch
from evalcore.records.summary import CaseCounts, Summary
from evalcore.reports.paging import fits, page_of
from evalcore.wording import shorten

Reply = TypeVar("Reply", bound=Result)
# The most items in a list and characters in a text, from the mildest cut to the hardest.
_LIMITS = ((100, 2000), (50, 1000), (25, 600), (12, 400), (6, 300), (3, 150), (1, 60))
_MOST_CASES = (40, 20, 10, 5, 2)


def trimmed(reply: Reply) -> Reply:
    if isinstance(reply, Summary):
        reply = cast(Reply, _without_details(reply))
    shorter = reply
    for most, longest in _LIMITS:
        if fits(shorter):
            break
        whole = dict(reply)
        # A path is of no use unless it is whole.
        cut = {key: value if key in ("dir", "page") else _cut(value, most, longest) for key, value in whole.items()}
        losses = [_loss(key, whole[key], cut[key]) for key in whole if cut[key] != whole[key]]
        cut["warnings"] += (f"Left out to keep this reply short: {'; '.join(losses)}. {_where(reply)}",)
        shorter = cast(Reply, reply.replace(**cut))
    return shorter


def _without_details(reply: Summary) -> Summary:
    """What a reader can best do without goes first: what a batch says twice, and then the cases that did best."""
    shorter = reply
    if isinstance(reply, Batch) and not fits(reply):
        reply = shorter = reply.replace(runs=[run.replace(conclusion="", warnings=()) for run in reply.runs])
    for most in _MOST_CASES:
        if fits(shorter):
            break
        if (cut := _with_worst_cases(reply, most)) != reply:
            loss = f"Left out to keep this reply short: the counts of all but the {most} cases that failed most."
            shorter = cut.replace(warnings=(*cut.warnings, f"{loss} {_where(reply)}"))
    return shorter


def _with_worst_cases(reply: Summary, most: int) -> Summary:
    def failures(case: CaseCounts) -> int:
        return tested.graded - tested.passed if (tested := case.arms.get("with_skill")) else 0

    if isinstance(reply, Batch):
        reply = reply.replace(runs=[_with_worst_cases(run, most) for run in reply.runs])
    if len(reply.cases) <= most:
        return reply
    return reply.replace(cases=sorted(reply.cases, key=failures, reverse=True)[:most])


def trimmed_undo(reply: UndoResult) -> UndoResult:
    def build(files: Sequence[str], end: int | None) -> UndoResult:
        rest = () if end is None else (f"[and {len(reply.files) - end} more, restored too]",)
        return reply.replace(files=(*files, *rest))

    while reply.flips and not fits(build(reply.files[:1], 1)):
        reply = reply.replace(flips=reply.flips[:-1])
    return page_of(reply.files, 0, build)


def _cut(value: Any, most: int, longest: int) -> Any:
    """It works on records and not on their JSON, in which a cut could remove a tag around the agent's text."""
    match value:
        case str():
            return shorten(value, longest)
        case tuple():
            return tuple(_cut(each, most, longest) for each in value[:most])
        case Record():
            return value.replace(**{key: _cut(each, most, longest) for key, each in value})
        case dict():
            # Counts are by a name that the agent gave. Any other keys are ours, such as the arms, and all stay.
            are_counts = all(isinstance(each, int) for each in value.values())
            kept = list(value.items())[: most if are_counts else None]
            return {shorten(key, longest): _cut(each, most, longest) for key, each in kept}
    return value


def _loss(key: str, whole: Any, cut: Any) -> str:
    if isinstance(whole, tuple) and len(cut) < len(whole):
        return f"{len(whole) - len(cut)} of {len(whole)} {key}"
    return f"text at [...] in {key}"


def _where(reply: Result) -> str:
    if reply.state == "planned":
        return "The same dry run by the command `skilltrial`, with --json, prints all of it."
    if isinstance(reply, Summary) and reply.dir:
        return "`skilltrial report DIR --json`, with this reply's dir, prints all of it."
    return "`skilltrial wait SKILL --json` prints all of the latest job's result."
