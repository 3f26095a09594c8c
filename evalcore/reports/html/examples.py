"""What the pages of an edit and an ablation share: a trial with each of two versions, and the next step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evalcore.advice import CommandTerms, Message
from evalcore.records.grade import TrialRecord
from evalcore.reports.html.trial_grid import TrialView, views_of
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today

Pair = tuple[TrialRecord | None, TrialRecord | None]


class Example(NamedTuple):
    record: TrialRecord
    view: TrialView


def visible_results(store: Store, run_id: str) -> Results:
    run = store.open_run(run_id)
    return Results.of(run).hold_out(held_out_today(run.record))


def with_commands(advice: str, skill: str, store: Store) -> str:
    """A page is opened from anywhere, so its commands name the skill and the store in full."""
    return Message(advice, terms=CommandTerms(skill, str(store.root) if store.guest else None))


def typical(records: Sequence[TrialRecord]) -> TrialRecord | None:
    """The graded trial with the median score, so that neither side is shown at its best or its worst."""
    graded = sorted((each for each in records if each.grade), key=lambda each: (each.status == "PASS", each.score or 0))
    return graded[(len(graded) - 1) // 2] if graded else next(iter(records), None)


def examples_of(pairs: Mapping[str, Pair], results: Results) -> dict[str, list[Example | None]]:
    assert results.folder, "Only a stored run has trials to show."
    records = [record for pair in pairs.values() for record in pair if record]
    views = views_of(records, RunFolder(results.folder, results.run), Store(results.folder.parent).blobs)
    return {key: [Example(each, views[each.trial.id]) if each else None for each in pairs[key]] for key in pairs}
