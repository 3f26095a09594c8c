"""The skill's history, as the run report shows it: the score of each run, and the edits between them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from evalcore.errors import SkilltrialError
from evalcore.records.history import EditRecord, FileChange
from evalcore.records.run import RunRecord
from evalcore.records.summary import Summary
from evalcore.reports.html.concealment import conceal_change, hold_out, without_ids
from evalcore.reports.html.excerpts import Excerpt, diff, text_of
from evalcore.reports.html.exhibits import Exhibits
from evalcore.reports.html.file_exhibits import FileExhibit
from evalcore.runs.summary import summarise
from evalcore.store.blobs import Blobs
from evalcore.store.history import History
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store

_MOST_RUNS = 20
_MOST_EDITS = 50
_MOST_FILES = 3
_CHARACTERS_OF_A_DIFF = 3000


@dataclass(frozen=True)
class Iteration:
    """`changed` says what sets it apart from the run before: two scores compare only if the skill alone changed."""

    run: RunRecord
    summary: Summary
    changed: list[str]


@dataclass(frozen=True)
class Edit:
    record: EditRecord
    reason: str
    facts: list[str]
    made: Exhibits


@dataclass
class Past:
    """Oldest first. `cut` is whether there is more than is shown, and `problem` why the edits could not be read."""

    iterations: list[Iteration] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    cut: bool = False
    problem: str | None = None


def past_of(results: Results, summary: Summary, store: Store, hidden: Collection[str]) -> Past:
    own = (run for run in store.runs("run", "regrade", skip_damaged=True) if run.record.skill_name == summary.skill)
    runs = list(islice(own, _MOST_RUNS + 1))
    past = Past(cut=len(runs) > _MOST_RUNS)
    for run in reversed(runs[:_MOST_RUNS]):
        # A damaged old run is no reason to go without a report on this one.
        with suppress(SkilltrialError):
            record, figures = (results.run, summary) if run.id == summary.run_id else _summed_up(run, hidden)
            changed = _changed(past.iterations[-1].run, record) if past.iterations else []
            past.iterations.append(Iteration(record, figures, changed))
    try:
        edits = History(store).edits()
    except SkilltrialError:
        past.problem = "The record of edits is damaged. To see where: skilltrial history"
    else:
        past.edits = [_edit(edit, store.blobs, hidden) for edit in edits[-_MOST_EDITS:]]
        past.cut |= len(edits) > _MOST_EDITS
    return past


def _summed_up(run: RunFolder, hidden: Collection[str]) -> tuple[RunRecord, Summary]:
    results = hold_out(Results.of(run), hidden)
    return results.run, summarise(results)


def _changed(before: RunRecord, after: RunRecord) -> list[str]:
    old, new = ({case.id: case for case in run.cases if not case.holdout} for run in (before, after))
    both = [(old[case_id], new[case_id]) for case_id in old.keys() & new.keys()]
    differs = {
        "skill": before.skill_digest != after.skill_digest,
        "cases": old.keys() != new.keys() or any(one.task != other.task for one, other in both),
        "checks": any(not one.graded_like(other) for one, other in both),
        "engine or model": before.engine != after.engine,
        "environment": before.environment != after.environment,
    }
    return [name for name in differs if differs[name]]


def _edit(edit: EditRecord, blobs: Blobs, hidden: Collection[str]) -> Edit:
    named = {"Files": [change.path for change in edit.files], "Fixed": edit.fixed, "Broken": edit.broken}
    facts = [conceal_change(change, hidden) for change in edit.changes]
    facts += [without_ids(f"{label}: {', '.join(names)}.", hidden) for label, names in named.items() if names]
    facts += [
        f"{flip.case_id}, {flip.arm}: {flip.trials} went from {flip.before} to {flip.after}."
        for flip in edit.flips
        if flip.case_id not in hidden
    ]
    # The files of a change of checks are cases, and any of them may be held out by now.
    changes = edit.files[:_MOST_FILES] if edit.kind == "skill" else ()
    made = Exhibits(Excerpt(""), tuple(_file(change, blobs) for change in changes))
    return Edit(edit, without_ids(edit.reason, hidden), facts, made)


def _file(change: FileChange, blobs: Blobs) -> FileExhibit:
    exhibit = FileExhibit(change.path, "new" if not change.before else "changed" if change.after else "deleted")
    try:
        before, after = (text_of(blobs.get(state.digest)) if state else "" for state in (change.before, change.after))
    except SkilltrialError:
        return replace(exhibit, note="Its content is no longer stored.")
    return replace(exhibit, diff=diff(before, after, _CHARACTERS_OF_A_DIFF))
