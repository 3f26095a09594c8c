"""report.html: a run's answer and all that it rests on, in one file that opens offline."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import zip_longest

from evalcore.errors import SkilltrialError
from evalcore.records.grade import TrialRecord
from evalcore.records.patch import EditRecord, TriedCase
from evalcore.records.run import RunRecord
from evalcore.records.summary import Summary
from evalcore.records.trial import Trial
from evalcore.reports import previous, tables
from evalcore.reports.html import pages
from evalcore.reports.html.edit_page import effect_of
from evalcore.reports.html.file_changes import Changes, Version, changes_of
from evalcore.reports.html.next_steps import next_steps
from evalcore.reports.html.trial_grid import filters_of, rows_of, views_of
from evalcore.runs.check_changes import in_words, names_as_shown
from evalcore.runs.conclusion import conclude
from evalcore.runs.summary import summarise
from evalcore.store.blobs import Blobs
from evalcore.store.first_release import changes_without
from evalcore.store.history import History
from evalcore.store.results import CaseResults, Results
from evalcore.store.runs import RunFolder, Store

_ARM_LABELS = {
    "with_skill": "With the skill",
    "without_skill": "Without the skill",
    "one_sentence": "One sentence",
    "previous": "Earlier version",
    "candidate": "With the edit",
}
_MOST_RUNS = 20
# A trial of an earlier run is only summed up, which is this many times as quick as showing one.
_SUMMED_UP_FOR_ONE_SHOWN = 10
_MOST_EDITS = 50
_MOST_FILES = 3
_CHARACTERS_OF_A_DIFF = 3000


def render(results: Results, summary: Summary, shown: CaseResults, most_trials: int | None = None) -> str:
    """`shown` has the cases whose trials can be opened. It is `results` itself, unless more were revealed.

    `most_trials` bounds the time that a page takes: only so many have their details, and the history is shorter.
    """
    assert results.folder, "Only a stored run has a report."
    run, store = RunFolder(results.folder, results.run), Store(results.folder.parent)
    rows = rows_of(shown)
    detailed = _most_telling(shown)[:most_trials] if most_trials and len(shown.trials) > most_trials else shown.trials
    # They get the room that they would have among all the others.
    share = max(len(shown.trials) // max(len(detailed), 1), 1)
    return pages.render(
        "run_report.html",
        results=results,
        run=results.run,
        summary=summary,
        conclusion=conclude(results, summary),
        errors=_errors(shown),
        revealed=shown is not results,
        arm_names=_arm_names(results.run),
        rows=rows,
        filters=filters_of(rows, results.run.arms),
        views=views_of(detailed, run, store.blobs, runs=share),
        steps=next_steps(results, store.blobs),
        changes=previous.changes(summary),
        diff_lines=previous.diff_lines(summary),
        costs=_costs(results, summary),
        spending=tables.spending(summary),
        loads=_loads_without_a_rule(results),
        history=_history(shown, summary, store, most_trials and most_trials * _SUMMED_UP_FOR_ONE_SHOWN),
        mask_ids=shown.mask_ids,
        duration=tables.duration,
        when=_when,
    )


def _most_telling(shown: CaseResults) -> list[TrialRecord]:
    """The trial that each cell opens with, beginning with the cases that went wrong, and then the next of each."""

    def went_wrong(record: TrialRecord) -> bool:
        return record.trial.arm == "with_skill" and record.status in ("FAIL", "ERROR")

    wrong = {record.trial.case_id for record in shown.trials if went_wrong(record)}
    cases = sorted(shown.cases, key=lambda case: case.id not in wrong)
    cells = (shown.cell(case.id, arm) for case in cases for arm in shown.run.arms)
    ordered = [sorted(cell, key=lambda each: not went_wrong(each)) for cell in cells]
    return [record for turn in zip_longest(*ordered) for record in turn if record]


def _loads_without_a_rule(results: CaseResults) -> list[bool]:
    """Whether each trial loaded the skill, where that is known, in the cases that do not say if it should."""
    unruled = results.only(case.id for case in results.cases if case.should_trigger is None)
    known = (record.evidence.loaded for record in unruled.of_arm("with_skill") if record.grade)
    return [loaded for loaded in known if loaded is not None]


def _errors(shown: CaseResults) -> list[tuple[str, list[Trial]]]:
    """Each message with the trials that broke with it, the most common first."""
    trials: dict[str, list[Trial]] = {}
    for record in shown.trials:
        if record.broken:
            trials.setdefault(record.broken.message, []).append(record.trial)
    return sorted(trials.items(), key=lambda each: -len(each[1]))


def _arm_names(run: RunRecord) -> dict[str, str]:
    """An arm that has no label goes by its own name."""
    labels = _ARM_LABELS | ({} if run.skill_digest else {"with_skill": "No skill installed"})
    if run.previous and run.tag:
        labels |= {"with_skill": f"This version, {run.tag}", "previous": f"Earlier version, {run.previous.label}"}
    return {arm: labels.get(arm, arm) for arm in run.arms}


def _costs(results: CaseResults, summary: Summary) -> list[tuple[str, list[tuple[float | None, str]]]]:
    rows = [(label, list(cells.values())) for label, cells in tables.cost_rows(results, summary).items()]
    return [(label, cells) for label, cells in rows if any(value is not None for value, _ in cells)]


def _when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


@dataclass(frozen=True)
class RunView:
    """`changed` says what sets it apart from the run before: two scores compare only if the skill alone changed."""

    run: RunRecord
    summary: Summary
    changed: list[str]


@dataclass(frozen=True)
class EditView:
    record: EditRecord
    reason: str
    facts: list[str]
    changes: Changes
    cases: list[TriedCase]


@dataclass
class SkillHistory:
    """The score of each run, and the edits between them, oldest first.

    `cut` is whether there is more than is shown, and `problem` which runs or edits could not be read.
    """

    iterations: list[RunView] = field(default_factory=list)
    edits: list[EditView] = field(default_factory=list)
    cut: bool = False
    problem: str | None = None


def _history(shown: CaseResults, summary: Summary, store: Store, most_trials: int | None) -> SkillHistory:
    own = (run for run in store.runs("run", "regrade", skip_damaged=True) if run.record.skill_name == summary.skill)
    history, runs, trials = SkillHistory(), list[RunFolder](), 0
    for run in own:
        # A later run of the same command is stored before its turn, and has not stopped.
        if run.record.stop_cause == "queued" and run.id != summary.run_id:
            continue
        trials += 0 if run.id == summary.run_id else len(run.record.trials)
        if len(runs) == _MOST_RUNS or (most_trials and trials > most_trials):
            history.cut = True
            break
        runs.append(run)
    for run in reversed(runs):
        # A damaged old run is no reason to go without a report on this one.
        with store.passing_over_damage():
            record, figures = (shown.run, summary) if run.id == summary.run_id else _summed_up(run, shown.hidden_ids)
            changed = _changed(history.iterations[-1].run, record) if history.iterations else []
            history.iterations.append(RunView(record, figures, changed))
    problems = ["Some runs are left out.", *store.damage] if store.damage else []
    try:
        edits = History(store).edits()
    except SkilltrialError as error:
        problems.append(f"The record of edits is damaged. {error}")
    else:
        history.edits = [_edit(edit, store.blobs, shown) for edit in edits[-_MOST_EDITS:]]
        history.cut |= len(edits) > _MOST_EDITS
    # The page may be passed on, so files are named from the store's folder.
    history.problem = shown.mask_ids(" ".join(problems).replace(f"{store.root}/", "")) or None
    return history


def _summed_up(run: RunFolder, hidden_ids: Collection[str]) -> tuple[RunRecord, Summary]:
    results = Results.of(run).hold_out(hidden_ids)
    return results.run, summarise(results)


def _changed(before: RunRecord, after: RunRecord) -> list[str]:
    old, new = ({case.id: case for case in run.cases if not case.holdout} for run in (before, after))
    both = [(old[case_id], new[case_id]) for case_id in old.keys() & new.keys()]
    differs = {
        "skill": before.skill_digest != after.skill_digest,
        "cases": old.keys() != new.keys() or any(not one.has_task_of(other) for one, other in both),
        "checks": any(not one.graded_like(other) for one, other in both),
        "engine or model": before.engine != after.engine,
        "environment": before.environment != after.environment,
    }
    return [name for name in differs if differs[name]]


def _edit(edit: EditRecord, blobs: Blobs, shown: CaseResults) -> EditView:
    hidden = shown.hidden_ids
    named = {"Files": [change.path for change in edit.files]}
    named |= {label: names_as_shown(cases, hidden) for label, cases in _by_effect(edit, hidden).items()}
    said = in_words(edit.case_changes, hidden) if edit.case_changes else changes_without(edit.changes, hidden)
    # A path, or a check of a visible case, may name a hidden one too.
    facts = [shown.mask_ids(change) for change in said]
    facts += [shown.mask_ids(f"{label}: {', '.join(names)}.") for label, names in named.items() if names]
    facts += [
        f"{flip.case_id}, {flip.arm}: {flip.trials} went from {flip.before} to {flip.after}."
        for flip in edit.flips
        if flip.case_id not in hidden
    ]
    # The files of a change of checks are cases, and any of them may be held out by now.
    changes = edit.files[:_MOST_FILES] if edit.kind == "skill" else ()
    moved = [case for case in edit.cases if case.case_id not in hidden and _has_moved(case)]
    diffs = changes_of(map(Version.of, changes), blobs, blobs, _CHARACTERS_OF_A_DIFF)
    return EditView(edit, shown.mask_ids(edit.reason), facts, diffs, moved)


def _by_effect(edit: EditRecord, hidden: Collection[str]) -> dict[str, list[str]]:
    """In the words of the edit's own page. Without its counts, a case that did better is not known to pass."""
    effects = {case.case_id: effect_of(case, edit) for case in edit.cases if case.case_id not in hidden}
    found: dict[str, list[str]] = {"Fixed": [], "Improved": [], "May be better": [], "Broken": [], "May be worse": []}
    for case in edit.fixed:
        labels = {"fixed": "Fixed", "improved": "Improved"}
        found[labels.get(effects.get(case, "improved"), "May be better")].append(case)
    for case in edit.broken:
        found["Broken" if effects.get(case, "broken") == "broken" else "May be worse"].append(case)
    return found


def _has_moved(case: TriedCase) -> bool:
    before, after = case.before, case.after
    return before.score != after.score or before.passed * after.trials != after.passed * before.trials
