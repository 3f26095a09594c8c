"""report.html: a run's answer and all that it rests on, in one file that opens offline."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice

from evalcore.errors import SkilltrialError
from evalcore.records.patch import EditRecord, FileChange
from evalcore.records.run import RunRecord
from evalcore.records.summary import Summary
from evalcore.records.trial import Arm, Trial
from evalcore.reports import previous, tables
from evalcore.reports.html import pages
from evalcore.reports.html.excerpts import Excerpt, diff
from evalcore.reports.html.exhibits import Exhibits, FileExhibit
from evalcore.reports.html.next_steps import next_steps
from evalcore.reports.html.trial_grid import filters_of, rows_of, views_of
from evalcore.runs.check_changes import in_words, names_as_shown
from evalcore.runs.conclusion import conclude
from evalcore.runs.summary import summarise
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.first_release import changes_without
from evalcore.store.history import History
from evalcore.store.results import CaseResults, Results
from evalcore.store.runs import RunFolder, Store
from evalcore.text import decode_as_displayed

_ARM_LABELS = {
    "with_skill": "With the skill",
    "without_skill": "Without the skill",
    "one_sentence": "One sentence",
    "previous": "Earlier version",
    "candidate": "With the edit",
}
_MOST_RUNS = 20
_MOST_EDITS = 50
_MOST_FILES = 3
_CHARACTERS_OF_A_DIFF = 3000


def render(results: Results, summary: Summary, shown: CaseResults) -> str:
    """`shown` has the cases whose trials can be opened. It is `results` itself, unless more were revealed."""
    assert results.folder, "Only a stored run has a report."
    run, store = RunFolder(results.folder, results.run), Store(results.folder.parent)
    rows = rows_of(shown)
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
        views=views_of(shown.trials, run, store.blobs),
        steps=next_steps(results, store.blobs),
        changes=previous.changes(summary),
        diff_lines=previous.diff_lines(summary),
        costs=_costs(summary),
        spending=tables.spending(summary),
        loads=_loads_without_a_rule(results),
        history=_history(shown, summary, store),
        tally=_tally,
        mask_ids=shown.mask_ids,
        duration=tables.duration,
        when=_when,
    )


def _tally(results: CaseResults, arm: Arm, *, trigger_only: bool) -> Counter[str]:
    """Trials by status. Cases that only test triggering have no score, so they are counted apart from those that do."""
    cases = [case for case in results.cases if case.trigger_only == trigger_only]
    return Counter(record.status for case in cases for record in results.cell(case.id, arm))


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
    return {arm: labels.get(arm, arm) for arm in run.arms}


def _costs(summary: Summary) -> list[tuple[str, list[tuple[float | None, str]]]]:
    tokens = [arm.mean_tokens for arm in summary.arms.values()]
    seconds = [arm.mean_seconds for arm in summary.arms.values()]
    rows = [
        ("Tokens per trial", [(each, tables.UNKNOWN if each is None else f"{each:,.0f}") for each in tokens]),
        ("Time per trial", [(each, tables.duration(each)) for each in seconds]),
    ]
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
    made: Exhibits


@dataclass
class SkillHistory:
    """The score of each run, and the edits between them, oldest first.

    `cut` is whether there is more than is shown, and `problem` which runs or edits could not be read.
    """

    iterations: list[RunView] = field(default_factory=list)
    edits: list[EditView] = field(default_factory=list)
    cut: bool = False
    problem: str | None = None


def _history(shown: CaseResults, summary: Summary, store: Store) -> SkillHistory:
    own = (run for run in store.runs("run", "regrade", skip_damaged=True) if run.record.skill_name == summary.skill)
    runs = list(islice(own, _MOST_RUNS + 1))
    history = SkillHistory(cut=len(runs) > _MOST_RUNS)
    for run in reversed(runs[:_MOST_RUNS]):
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
    named = {
        "Files": [change.path for change in edit.files],
        "Fixed": names_as_shown(edit.fixed, hidden),
        "Broken": names_as_shown(edit.broken, hidden),
    }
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
    made = Exhibits(Excerpt(""), tuple(_edited_file(change, blobs) for change in changes))
    return EditView(edit, shown.mask_ids(edit.reason), facts, made)


def _edited_file(change: FileChange, blobs: Blobs) -> FileExhibit:
    exhibit = FileExhibit(change.path, "new" if not change.before else "changed" if change.after else "deleted")
    try:
        before, after = (
            decode_as_displayed(blobs.get(state.digest)) if state else "" for state in (change.before, change.after)
        )
    except DamagedBlob as error:
        return replace(exhibit, note=error.note)
    except SkilltrialError:
        return replace(exhibit, note="Its content is no longer stored.")
    return replace(exhibit, diff=diff(before, after, _CHARACTERS_OF_A_DIFF))
