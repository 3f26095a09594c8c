"""A comparison as one page, with the trials of each case that changed or still fails."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, get_args

from evalcore.records.run import CaseRecord, RunRecord
from evalcore.reports import tables
from evalcore.reports.compare import CaseCell, Change, Comparison
from evalcore.reports.comparison_text import about_tokens
from evalcore.reports.html.file_changes import changes_between
from evalcore.reports.html.next_steps import NextSteps, next_steps
from evalcore.reports.html.pages import render
from evalcore.reports.html.trial_grid import Cell, TrialView, rows_of, views_of
from evalcore.store.results import CaseResults, Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today

_MOST_URGENT_FIRST: tuple[Change, ...] = get_args(Change)
_LABELS = {kind: kind.capitalize() for kind in _MOST_URGENT_FIRST} | {"unverified": "No longer graded"}


class _Side(NamedTuple):
    """One run's trials of one case."""

    label: str
    case: CaseRecord
    cell: Cell
    run: RunRecord
    views: dict[str, TrialView]


class _Row(NamedTuple):
    """`changes` has one for each later run, None where neither it nor the baseline has the case."""

    key: str
    case_id: str
    cells: tuple[CaseCell | None, ...]
    scores: list[float | None]
    changes: list[Change | None]
    trigger_only: bool
    sides: list[_Side]

    @property
    def kind(self) -> Change:
        """The most urgent of its changes. A case falls under one filter only, so that the filters add up."""
        return next(kind for kind in _MOST_URGENT_FIRST if kind in self.changes)

    @property
    def has_moved(self) -> bool:
        """A case that fails in every run can still have another score."""
        return self.kind != "unchanged" or len({round(each, 9) for each in self.scores if each is not None}) > 1


def as_html(comparison: Comparison, runs: Sequence[Results | None]) -> str:
    """`runs` has None where there is only a result file. A case that any of them holds out shows only its figures."""
    held_out = {case_id for results in runs if results for case_id in held_out_today(results.run)}
    stored = [results and results.hold_out(held_out) for results in runs]
    kinds = [{key: kind for kind, ids in each.cases.items() for key in ids} for each in comparison.comparisons]
    scores = [_scores(results.overall) if results else {} for results in stored]
    rows = [
        _Row(
            key=f"case-{number}",
            case_id=row.case_id,
            cells=row.cells,
            scores=[each.get(row.case_id) for each in scores],
            changes=[each.get(row.case_id) for each in kinds],
            trigger_only=row.trigger_only,
            sides=[],
        )
        for number, row in enumerate(comparison.case_matrix, 1)
    ]
    rows.sort(key=lambda row: (_MOST_URGENT_FIRST.index(row.kind), not row.has_moved))
    steps = _steps(stored[-1])
    shown = {row.case_id: row for row in rows if row.has_moved or row.case_id in steps.by_case}
    for number, (run, results) in enumerate(zip(comparison.runs, stored, strict=True), 1):
        for side in _sides(run.label, results.only(shown), number, len(stored)) if results else ():
            shown[side.case.id].sides.append(side)
    named = [(run.label, results) for run, results in zip(comparison.runs, stored, strict=True)]
    counts = {kind: sum(kind == row.kind for row in rows) for kind in _MOST_URGENT_FIRST}
    return render(
        "comparison.html",
        comparison=comparison,
        rows=rows,
        filters=[(kind, _LABELS[kind], number) for kind, number in counts.items() if number],
        labels=_LABELS,
        steps=steps,
        diffs=[(label, changes_between(stored[0], later)) for label, later in named[1:] if stored[0] and later],
        errors=[(label, *each) for label, results in named if results for each in _errors(results).items()],
        about_tokens=about_tokens,
        held_out=held_out,
        unstored=[run.label for run, results in zip(comparison.runs, stored, strict=True) if results is None],
        duration=tables.duration,
    )


def _steps(latest: Results | None) -> NextSteps:
    return next_steps(latest, Store(latest.folder.parent).blobs) if latest and latest.folder else NextSteps()


def _errors(results: Results) -> dict[str, list[str]]:
    """Each message, with the case of every trial that broke with it."""
    cases: dict[str, list[str]] = {}
    for record in results.of_arm("with_skill"):
        if record.broken:
            cases.setdefault(record.broken.message, []).append(record.trial.case_id)
    return cases


def _scores(results: CaseResults) -> dict[str, float]:
    scores = zip(results.cases, results.scores("with_skill"), strict=True)
    return {case.id: fmean(own) for case, own in scores if own}


def _sides(label: str, results: CaseResults, number: int, runs: int) -> list[_Side]:
    assert results.folder, "Only a stored run has trials to show."
    folder, blobs = RunFolder(results.folder, results.run), Store(results.folder.parent).blobs
    views = views_of(results.of_arm("with_skill"), folder, blobs, runs=runs)
    return [
        _Side(label, row.case, cell, results.run, views)
        for row in rows_of(results, f"run-{number}")
        for cell in row.cells
        if cell.arm == "with_skill" and cell.slots
    ]
