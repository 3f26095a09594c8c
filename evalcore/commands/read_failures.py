"""`failures`: why a stored run's cases failed, and what to try next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalcore.diagnose.causes import Diagnosis, diagnose, mostly_broken, tested_arm
from evalcore.diagnose.failures import Failure, describe_failure
from evalcore.diagnose.script_runs import Scripts
from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.records.run import RunRecord
from evalcore.reports.paging import clip, page_of
from evalcore.runs.inputs import skill_digest_of
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_ids
from evalcore.suite.locate import Location, locate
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
    notes: tuple[str, ...]


def read_failures(
    skill: str | Path | None, run_id: str | None = None, offset: int = 0, *, output_dir: str | Path | None = None
) -> FailurePage:
    """By default of the latest run that is not the edit gate's. Reads stored results, and starts nothing."""
    location = locate(skill)
    store = Store.of_skill(location.root, output_dir)
    run = open_run(store, run_id)
    run.require_evidence()
    results = Results.of(run)
    held_out = held_out_ids(location, run.record)
    found = diagnose(results, [case for case in run.record.cases if case.id not in held_out], Scripts(store.blobs))
    hidden = [record for record in results.of_arm(tested_arm(results)) if record.trial.case_id in held_out]
    hidden_failed = len({record.trial.case_id for record in hidden if record.status == "FAIL"})
    hidden_broken = sum(bool(record.broken) for record in results.trials if record.trial.case_id in held_out)
    changed = _skill_changed(location, run.record)
    notes = (*_notes(results, changed, live=run.is_live), *_held_out_notes(hidden_failed, hidden_broken))
    described: dict[int, Failure] = {}

    def build(shown: Sequence[Diagnosis], next_offset: int | None) -> FailurePage:
        for index, each in enumerate(shown):
            described[index] = described.get(index) or describe_failure(each, run.id, store.blobs)
        return FailurePage(
            run_id=run.id,
            failures=tuple(described[index] for index in range(len(shown))),
            total=len(found),
            next_offset=next_offset,
            causes=dict(Counter(each.cause for each in found)),
            held_out_failed=hidden_failed,
            skill_changed=changed,
            notes=notes,
        )

    return page_of(found, offset, build)


def open_run(store: Store, run_id: str | None) -> RunFolder:
    """The named run, or the latest that is not the edit gate's."""
    paths = list(store.run_paths())
    if run_id and paths:
        return store.open_run(clip(str(run_id), 100))
    if latest := next(store.runs("run", "regrade"), None):
        return latest
    other = f"or name another, such as {paths[0].name}" if paths else "or give the run's --output-dir"
    raise SkilltrialError(f"There is no run of this skill in {store.root}. Make one with run_case, {other}.")


def _skill_changed(location: Location, run: RunRecord) -> bool | None:
    suite = read_suite(Location(location.root, location.root / run.suite), wanted=lambda _: False).suite
    try:
        return skill_digest_of(suite) != run.skill_digest if suite else None
    except (SkilltrialError, OSError):
        return None


def _notes(results: Results, changed: bool | None, *, live: bool) -> Iterator[str]:
    run = results.run
    if run.kind == "gate":
        yield "This is a run of the edit gate: the failures are those of the edited skill."
    if changed:
        yield "The skill has changed since this run, so its failures may be out of date. Run the cases again."
    elif changed is None:
        yield "The suite does not read today, so it is unknown whether the skill has changed. Call validate."
    if run.state != "finished":
        how = "was stopped" if run.state == "stopped" else "is still going" if live else "was killed"
        yield f"The run {how}: {len(results.trials)} of {count(len(run.trials), 'trial')} have a result."
    if mostly_broken(results):
        yield "Half or more of the trials broke. Mend that before you judge or edit the skill."
    if ungraded := {record.trial.case_id for record in results.trials if record.status == "UNGRADED"}:
        yield f"{count(len(ungraded), 'case')} had no checks, and so could not fail."


def _held_out_notes(failed: int, broken: int) -> Iterator[str]:
    if failed:
        yield f"{count(failed, 'held-out case')} failed. Such cases are not shown, so that no edit is fitted to them."
    if broken:
        yield f"{count(broken, 'trial')} of held-out cases broke. skilltrial doctor checks the engine and its login."
