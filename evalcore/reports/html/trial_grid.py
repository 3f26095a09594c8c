"""The grid of a run's trials: a row for each case, a cell for each arm, a mark for each repeat, and what a mark opens.

The trials share a fixed amount of the page, so that a large run still opens at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from evalcore.errors import SkilltrialError
from evalcore.observation.summary import describe
from evalcore.records.grade import CheckResult, TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.trial import CONTROL_ARMS, PREVIOUS, Arm
from evalcore.reports.html.excerpts import Transcript, transcript_of
from evalcore.reports.html.exhibits import Exhibits, InlineMedia, Limits, exhibits_of
from evalcore.reports.html.formatting import Formatter
from evalcore.reports.mock_calls import describe_calls
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import CaseResults
from evalcore.store.runs import RunFolder

_CHARACTERS_FOR_ALL = 10_000_000
_MARKDOWN_FOR_ALL = 400_000
# Of pictures, video and previews. A large run has less, as its text takes long enough to open.
_LEAST_MEDIA_BYTES, _MOST_MEDIA_BYTES = 3_000_000, 15_000_000


@dataclass(frozen=True)
class Slot:
    """A planned trial, with no `record` if it did not finish. `key` names it in the page, and `tags` are filters."""

    key: str
    repeat: int
    record: TrialRecord | None
    tags: list[str]
    is_scored: bool = True


@dataclass(frozen=True)
class Cell:
    arm: Arm
    slots: list[Slot]
    score: float | None


@dataclass(frozen=True)
class Row:
    key: str
    case: CaseRecord
    cells: list[Cell]
    tags: list[str]


def rows_of(results: CaseResults, prefix: str = "case") -> list[Row]:
    planned: dict[tuple[str, Arm], list[int]] = {}
    for trial in [trial for trial in results.run.trials if not trial.confirming]:
        planned.setdefault((trial.case_id, trial.arm), []).append(trial.repeat)
    rows = []
    for number, case in enumerate(results.cases, 1):
        key = f"{prefix}-{number}"
        cells = [_cell(results, key, case, arm, planned.get((case.id, arm), [])) for arm in results.run.arms]
        tags = {tag for cell in cells for slot in cell.slots for tag in slot.tags}
        rows.append(Row(key, case, cells, sorted(tags | ({"worse"} if _is_lower(cells) else set()))))
    return rows


def filters_of(rows: Sequence[Row], arms: Sequence[Arm]) -> list[tuple[str, str, int]]:
    """The tags that some row has, each with its label and its number of rows."""
    has_control = any(arm in CONTROL_ARMS for arm in arms)
    other = (
        "without the skill"
        if PREVIOUS not in arms
        else "in another column"
        if has_control
        else "in the earlier version"
    )
    labels = {
        "failed": "Failed with the skill",
        "control-failed": f"Failed {other}",
        "error": "Errors",
        "worse": f"Better {other}",
        "unloaded": "Skill not loaded",
    }
    return [(tag, label, number) for tag, label in labels.items() if (number := sum(tag in row.tags for row in rows))]


def _cell(results: CaseResults, key: str, case: CaseRecord, arm: Arm, repeats: list[int]) -> Cell:
    records = {record.trial.repeat: record for record in results.cell(case.id, arm)}
    slots = [
        Slot(
            f"{key}-{arm}-{repeat}",
            repeat,
            records.get(repeat),
            _tags(case, records.get(repeat)),
            not case.trigger_only,
        )
        for repeat in sorted({*repeats, *records})
    ]
    scores = [record.score for record in records.values() if record.score is not None]
    return Cell(arm, slots, fmean(scores) if scores and not case.trigger_only else None)


def _tags(case: CaseRecord, record: TrialRecord | None) -> list[str]:
    if record is None:
        return []
    control = record.trial.arm in CONTROL_ARMS
    missed = record.grade is not None and record.evidence.loaded is False and case.should_trigger is not False
    holds = {
        "failed": record.status == "FAIL" and not (control or record.trial.arm == PREVIOUS),
        "control-failed": record.status == "FAIL" and (control or record.trial.arm == PREVIOUS),
        "error": record.status == "ERROR",
        "unloaded": missed and not control,
    }
    return [tag for tag in holds if holds[tag]]


def _is_lower(cells: list[Cell]) -> bool:
    scores = {cell.arm: round(cell.score, 9) for cell in cells if cell.score is not None}
    return "with_skill" in scores and any(
        scores.get(arm, 0) > scores["with_skill"] for arm in (*CONTROL_ARMS, PREVIOUS)
    )


@dataclass(frozen=True)
class TrialView:
    """`folder` has all of the trial, and starts at the store. `check_limit` bounds each text of a check."""

    checks: Sequence[CheckResult]
    check_limit: int
    made: Exhibits
    conversation: Transcript
    observed: list[str]
    mock_calls: list[str]
    folder: str


def views_of(records: Sequence[TrialRecord], run: RunFolder, blobs: Blobs, *, runs: int = 1) -> dict[str, TrialView]:
    """By trial id. `runs` is how many share the page."""
    room = _CHARACTERS_FOR_ALL // runs // max(len(records), 1)
    media = InlineMedia(_between(_LEAST_MEDIA_BYTES, room * 250, _MOST_MEDIA_BYTES) // runs)
    formatter = Formatter(_MARKDOWN_FOR_ALL // runs)
    limits = Limits(
        files=_between(2, room // 4000, 12),
        characters=_between(300, room // 20, 12_000),
        answer=_between(500, room // 8, 20_000),
    )

    def view(record: TrialRecord) -> TrialView:
        checks = record.grade.checks if record.grade else [each for judge in record.judges for each in judge.checks]
        return TrialView(
            checks=checks,
            check_limit=_between(200, room // 8 // max(len(checks), 1), 4000),
            made=exhibits_of(record, blobs, media, limits, formatter),
            conversation=transcript_of(record, blobs, run.record.skill_name, room=room // 2),
            observed=_observed(record, blobs) if run.record.isolation.observe else [],
            mock_calls=describe_calls(record.evidence, _between(5, room // 1000, 100)),
            folder=run.trial_folder(record.trial).relative_to(run.path.parent).as_posix(),
        )

    # Pictures and Markdown get their room as they come, and every case should have some before any second repeat.
    return {record.trial.id: view(record) for record in sorted(records, key=lambda each: each.trial.repeat)}


def _observed(record: TrialRecord, blobs: Blobs) -> list[str]:
    try:
        observation = StoredEvidence(record.evidence, blobs).observation
    except DamagedBlob as error:
        return [f"What was observed cannot be shown. {error.note}"]
    except SkilltrialError:
        return ["What was observed is no longer stored."]
    return describe([observation] if observation else [])


def _between(least: int, value: int, most: int) -> int:
    return max(least, min(value, most))
