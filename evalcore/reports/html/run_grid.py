"""The run report's grid: a row for each case, a cell for each arm and a mark for each repeat."""

from dataclasses import dataclass
from statistics import fmean

from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.trial import CONTROL_ARMS, Arm
from evalcore.store.results import Results

FILTERS = {
    "failed": "Failed with the skill",
    "control-failed": "Failed in a control arm",
    "error": "Errors",
    "worse": "Lower than a control",
    "unloaded": "Skill not loaded",
}


@dataclass(frozen=True)
class Slot:
    """A planned trial, with no `record` if it did not finish. `key` names it in the page, and `tags` are filters."""

    key: str
    repeat: int
    record: TrialRecord | None
    tags: list[str]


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


def rows_of(results: Results, prefix: str = "case") -> list[Row]:
    planned: dict[tuple[str, Arm], list[int]] = {}
    for trial in results.run.trials:
        planned.setdefault((trial.case_id, trial.arm), []).append(trial.repeat)
    rows = []
    for number, case in enumerate(results.run.cases, 1):
        key = f"{prefix}-{number}"
        cells = [_cell(results, key, case, arm, planned.get((case.id, arm), [])) for arm in results.run.arms]
        tags = {tag for cell in cells for slot in cell.slots for tag in slot.tags}
        rows.append(Row(key, case, cells, sorted(tags | ({"worse"} if _is_lower(cells) else set()))))
    return rows


def _cell(results: Results, key: str, case: CaseRecord, arm: Arm, repeats: list[int]) -> Cell:
    records = {record.trial.repeat: record for record in results.cell(case.id, arm)}
    slots = [
        Slot(f"{key}-{arm}-{repeat}", repeat, records.get(repeat), _tags(case, records.get(repeat)))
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
        "failed": record.status == "FAIL" and not control,
        "control-failed": record.status == "FAIL" and control,
        "error": record.status == "ERROR",
        "unloaded": missed and not control,
    }
    return [tag for tag in holds if holds[tag]]


def _is_lower(cells: list[Cell]) -> bool:
    scores = {cell.arm: round(cell.score, 9) for cell in cells if cell.score is not None}
    return "with_skill" in scores and any(scores.get(arm, 0) > scores["with_skill"] for arm in CONTROL_ARMS)
