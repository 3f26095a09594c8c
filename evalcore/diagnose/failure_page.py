"""A run's failures a page at a time, with notes on how far they can be trusted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from evalcore.advice import Advice, Message, ToolTerms
from evalcore.diagnose.causes import diagnose, mostly_broken, tested_arm
from evalcore.diagnose.failures import Failure, describe_failure
from evalcore.errors import SkilltrialError
from evalcore.records.base import Advising, Record
from evalcore.records.run import RunRecord
from evalcore.reports.paging import page_of
from evalcore.runs.inputs import skill_digest_of
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today
from evalcore.suite.locate import Location
from evalcore.suite.reader import read_suite
from evalcore.wording import count


class FailurePage(Record, frozen=True):
    """`total` and `causes` count the entries of all pages. Held-out cases are counted only in `held_out_failed`.

    `skill_changed` says whether the skill differs from the one that was run, and is None if that cannot be told.
    """

    run_id: str
    failures: tuple[Failure, ...]
    total: int
    next_offset: int | None
    causes: dict[str, int]
    held_out_failed: int
    skill_changed: bool | None
    notes: tuple[Advising, ...]


def failure_page(location: Location, store: Store, run: RunFolder, offset: int) -> FailurePage:
    run.require_evidence()
    results = Results.of(run).hold_out(held_out_today(run.record, location))
    found = diagnose(results, store.blobs)
    changed = _skill_changed(location, run.record)
    notes = tuple(_notes(results, changed, live=run.is_live))

    @cache
    def described(index: int) -> Failure:
        failure = describe_failure(found[index], run.id, store.blobs)
        # Validation would turn the Message into plain text, which the terminal could not word anew.
        return failure.model_copy(update={"next_step": found[index].next_step.in_terms(ToolTerms())})

    def build(shown: Sequence[int], next_offset: int | None) -> FailurePage:
        return FailurePage(
            run_id=run.id,
            failures=tuple(map(described, shown)),
            total=len(found),
            next_offset=next_offset,
            causes=dict(Counter(each.cause for each in found)),
            held_out_failed=_held_out_failed(results),
            skill_changed=changed,
            notes=notes,
        )

    return page_of(range(len(found)), offset, build)


def _held_out_failed(results: Results) -> int:
    tested = results.held_out.of_arm(tested_arm(results))
    return len({record.trial.case_id for record in tested if record.status == "FAIL"})


def _skill_changed(location: Location, run: RunRecord) -> bool | None:
    suite = read_suite(Location(location.root, location.root / run.suite), wanted=lambda _: False).suite
    try:
        return skill_digest_of(suite) != run.skill_digest if suite else None
    except (SkilltrialError, OSError):
        return None


def _notes(results: Results, changed: bool | None, *, live: bool) -> Iterator[str]:
    run, trials = results.run, results.overall.trials
    if run.kind == "gate":
        yield "This is a run of the edit gate: the failures are those of the edited skill."
    if changed:
        yield "The skill has changed since this run, so its failures may be out of date. Run the cases again."
    elif changed is None:
        unknown = "The suite does not read today, so it is unknown whether the skill has changed. "
        yield Message(unknown, Advice("validate", verb="Call"), ".")
    if run.state != "finished":
        how = "was stopped" if run.state == "stopped" else "is still going" if live else "was killed"
        yield f"The run {how}: {len(trials)} of {count(len(run.trials), 'trial')} have a result."
    if mostly_broken(results):
        yield "Half or more of the trials broke. Mend that before you judge or edit the skill."
    if ungraded := {record.trial.case_id for record in trials if record.status == "UNGRADED"}:
        yield f"{count(len(ungraded), 'case')} had no checks, and so could not fail."
    if failed := _held_out_failed(results):
        yield f"{count(failed, 'held-out case')} failed. Such cases are not shown, so that no edit is fitted to them."
    if broken := sum(bool(record.broken) for record in results.held_out.trials):
        yield f"{count(broken, 'trial')} of held-out cases broke. skilltrial doctor checks the engine and its login."
