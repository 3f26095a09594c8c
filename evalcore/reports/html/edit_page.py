"""An edit's page: whether it was kept and why, and its diff beside the cases that it fixed and broke."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

from evalcore.advice import Message
from evalcore.records.patch import EditRecord, PatchResult, TriedCase, fell_on_mean_alone
from evalcore.records.run import CaseRecord
from evalcore.reports.html import pages
from evalcore.reports.html.examples import Example, Pair, examples_of, typical, visible_results, with_commands
from evalcore.reports.html.file_changes import Version, changes_of
from evalcore.store.history import History
from evalcore.store.results import Results, mask_ids
from evalcore.store.runs import Store
from evalcore.suite.held_out import held_out_files
from evalcore.suite.locate import Location, locate

# The most urgent first. A case that "looked" better or worse moved, but not so that the gate counts it.
Effect = Literal[
    "broken", "fixed", "improved", "untested", "looked_worse", "looked_better", "failing", "flaky", "passing"
]
_ARMS = ("with_skill", "candidate")
_MOST_EXAMPLES = 20
_WHY_KEPT = {
    "better": "The edit was kept, because it makes the skill better.",
    "no_clear_difference": "The edit was kept, because no case was seen to break.",
}
_WHY_NOT_KEPT = {
    "worse": "it makes the skill worse",
    "trade_off": "it breaks some cases while it helps others",
    "no_clear_difference": "it was not shown to help",
    "unfinished": "the test ended before it had an answer",
    "unverified": "it could not be tested",
}


@dataclass(frozen=True)
class CaseRow:
    """`errors` counts the trials that broke, by their arm and their message."""

    case: CaseRecord
    tried: TriedCase
    effect: Effect
    errors: Counter[tuple[str, str]]

    @property
    def shows_a_failure(self) -> bool:
        """Where most trials pass, the typical one would hide why the case counts against the edit."""
        return self.effect in ("broken", "looked_worse") and self.tried.after.passed < self.tried.after.trials


def render(result: PatchResult, edit: EditRecord, location: Location, store: Store) -> str:
    # A patch to the checks may add a case that is held out from the start.
    held_out = held_out_files(locate(location.entry or location.root))
    hidden_paths = {os.path.relpath(file.resolve(), location.root.resolve()) for file in held_out}
    results = visible_results(store, result.run_id) if result.run_id and result.kind == "skill" else None
    rows = _rows(result, results) if results else []
    hidden = {*held_out.values(), *(results.hidden_ids if results else ())}
    shown = [Version.of(change) for change in edit.files if change.path not in hidden_paths]
    return pages.render(
        "edit.html",
        skill=results.run.skill_name if results else location.root.name,
        edit=edit,
        result=result,
        headline=_headline(result, edit, History(store)),
        on_mean_alone=fell_on_mean_alone(result.verdict, result.broken),
        explanation=mask_ids(Message(result.explanation), hidden),
        next_step=with_commands(result.next_step, str(location.root), store),
        warnings=[mask_ids(Message(each), hidden) for each in result.warnings],
        changes=changes_of(shown, store.blobs, store.blobs),
        hidden_files=len(edit.files) - len(shown),
        flips=[flip for flip in result.flips if flip.case_id not in hidden],
        run=results and results.run,
        rows=rows,
        examples=_examples(rows, results) if results else {},
        held_out=len({each.trial.case_id for each in results.held_out.trials}) if results else 0,
        held_out_broken=len(hidden.intersection(result.broken)),
        not_run=[case for case in edit.not_run if case not in hidden],
    )


def _headline(result: PatchResult, edit: EditRecord, history: History) -> str:
    verdict = result.verdict or "unfinished"
    if result.kind == "checks":
        return "The checks were changed. The skill is the same." if result.applied else "The checks were not changed."
    if result.applied:
        return _why_applied(result, edit, history)
    if verdict == "better" or (verdict == "no_clear_difference" and edit.keep != "if_better"):
        return "The edit passed its test, but was not applied, because the skill or its cases changed meanwhile."
    if fell_on_mean_alone(verdict, result.broken):
        return "The edit was not kept, because it was not shown to be safe."
    return f"The edit was not kept, because {_WHY_NOT_KEPT[verdict]}."


def _why_applied(result: PatchResult, edit: EditRecord, history: History) -> str:
    if result.verdict == "no_clear_difference" and result.size and result.size.after < result.size.before:
        sizes = f"about {result.size.before:,} to {result.size.after:,} tokens"
        return f"The edit was kept: it shortens SKILL.md from {sizes}, and no case was seen to break."
    if result.verdict in _WHY_KEPT:
        return _WHY_KEPT[result.verdict]
    if tried := history.last_try(edit.files):
        return f"The edit was applied on request. When it was tested, {tried.finding}."
    return "The edit was applied without being tested."


def _rows(result: PatchResult, results: Results) -> list[CaseRow]:
    cases = {case.id: case for case in results.cases}

    def row(tried: TriedCase) -> CaseRow:
        trials = (each for arm in _ARMS for each in results.cell(tried.case_id, arm))
        errors = Counter((each.trial.arm, each.broken.message) for each in trials if each.broken)
        return CaseRow(cases[tried.case_id], tried, effect_of(tried, result), errors)

    rows = [row(tried) for tried in result.cases if tried.case_id in cases]
    return sorted(rows, key=lambda each: get_args(Effect).index(each.effect))


def effect_of(tried: TriedCase, result: PatchResult | EditRecord) -> Effect:
    before, after = tried.before, tried.after
    if before.score is None or after.score is None:
        return "untested"
    # The test ends with its first proof, so a case that ran only once with the edit may have moved by chance.
    if after.trials > 1 and tried.case_id in result.broken:
        return "broken"
    if after.trials > 1 and tried.case_id in result.fixed:
        return "fixed" if after.passed == after.trials else "improved"
    old, new = ((each.passed / each.trials, each.score) for each in (before, after))
    # A case that passed most of the time is expected to pass a trial or two.
    if old != new and not (after.passed == after.trials and old[0] > 0.5):
        return "looked_better" if new > old else "looked_worse"
    return "passing" if after.passed == after.trials else "flaky" if after.passed else "failing"


def _examples(rows: list[CaseRow], results: Results) -> dict[str, list[Example | None]]:
    def pair(row: CaseRow) -> Pair:
        before, after = (results.cell(row.case.id, arm) for arm in _ARMS)
        if row.shows_a_failure:
            after = [each for each in after if each.grade and each.status != "PASS"]
        return typical(before), typical(after)

    return examples_of({row.case.id: pair(row) for row in rows[:_MOST_EXAMPLES]}, results)
