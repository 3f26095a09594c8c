"""Carries a plan out as a run in the store, new or resumed, and reports on it however it ends."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import anyio

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.grade import TrialRecord
from evalcore.records.run import RunRecord
from evalcore.records.summary import Summary
from evalcore.reports.files import write_formats, write_html, write_run_files
from evalcore.runs.limits import Policy
from evalcore.runs.listeners import Listener
from evalcore.runs.plan import Plan
from evalcore.runs.resume import Resumed
from evalcore.runs.schedule import Schedule
from evalcore.runs.summary import summarise
from evalcore.store.evidence import StoredEvidence
from evalcore.store.outputs import write_judges, write_outputs
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today
from evalcore.trial.grade import Grader
from evalcore.trial.run_trial import Executor
from evalcore.wording import printable


def conduct(
    store: Store,
    record: RunRecord,
    plan: Plan,
    *,
    policy: Policy,
    executor: Executor | None,
    grader: Grader,
    formats: Sequence[str],
    progress: Progress,
    listeners: Sequence[Listener] = (),
    earlier: Sequence[TrialRecord] = (),
    resumed: Resumed | None = None,
) -> tuple[Results, Summary]:
    """`earlier` are the trials that have evidence already: those of the run `resumed`, or those that are reused."""
    opened = _reopened(resumed, record, plan, store) if resumed else started(store, record, earlier)
    with _naming_a_full(store), opened as run:
        progress.run_started(run.id, printable(str(run.path)))
        for listener in listeners:
            listener.run_began(run)
        schedule = Schedule(run, plan, policy, executor, grader, progress, listeners, earlier)
        if run.record.state == "running":
            anyio.run(schedule.run, [plan.trials])
        for listener in listeners:
            listener.run_ended(run)
        results = Results(run.path, run.record, schedule.records.values())
        summary = summarise(results)
        write_run_files(run.path, results, summary)
        write_formats(run.path, results, summary, formats)
    if "html" in formats:
        summary = _with_page(run.path, results, summary, progress)
    return results, summary


@contextmanager
def _naming_a_full(store: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise SkilltrialError(
            f"Results cannot be written to {store.root}: {error.strerror}. The stored trials are safe. "
            "Make room, then go on with --resume."
        ) from error


@contextmanager
def started(store: Store, record: RunRecord, reused: Sequence[TrialRecord]) -> Iterator[RunFolder]:
    run = store.new_folder(record.replace(started_at=datetime.now(UTC)))
    with run.claimed():
        # Before the record, so that a run which can be resumed knows what it reuses.
        for trial in reused:
            run.save_trial(trial)
        run.save(run.record)
        yield run


@contextmanager
def _reopened(resumed: Resumed, record: RunRecord, plan: Plan, store: Store) -> Iterator[RunFolder]:
    run = resumed.run
    with run.claimed():
        if (RunFolder.open(run.path).record, run.agents_started) != (run.record, resumed.agents_started):
            raise SkilltrialError(f"Another process went on with {run.id} meanwhile. Run with --resume again.")
        if plan.trials or record.state != "finished":
            _mend_outputs(resumed, plan, store)
            run.save(_going_again(record, resumed))
        yield run


def _mend_outputs(resumed: Resumed, plan: Plan, store: Store) -> None:
    """A trial's readable files follow its record, so a kill or a full disk can have come between."""
    left = set(plan.trials)
    for each in resumed.trials:
        if each.trial not in left and resumed.run.record.state != "finished":
            folder, case = resumed.run.trial_folder(each.trial), plan.cases[each.trial.case_id]
            write_outputs(folder, StoredEvidence(each.evidence, store.blobs), each.grade, case.collect_artifacts)
            write_judges(folder, each, case, store.blobs)


def _going_again(record: RunRecord, resumed: Resumed) -> RunRecord:
    own = [each.evidence for each in resumed.trials if not each.reused_from]
    now = datetime.now(UTC)
    last_sign = record.ended_at or max([record.started_at, *(each.recorded_at for each in own)])
    cut_off = resumed.agents_started - sum(each.agent_runs for each in own)
    changes = {
        "state": "running",
        "reason": None,
        "ended_at": None,
        "stopped_agents": max(record.stopped_agents, cut_off),
        "paused_seconds": record.paused_seconds
        + (now - max(last_sign, record.resumed_at or last_sign)).total_seconds(),
        "resumed_at": now,
    }
    return record.replace(**changes)


def _with_page(folder: Path, results: Results, summary: Summary, progress: Progress) -> Summary:
    """The page reads whatever the agents left, and no surprise in that may fail a run that has been paid for."""
    try:
        file = write_html(folder, results, summary, held_out=held_out_today(results.run))
    except Exception as error:
        warning = (
            f"report.html could not be written ({type(error).__name__}: {error}). The run is stored. "
            f'To try again: skilltrial report "{folder}" --format html'
        )
        return summary.replace(warnings=(*summary.warnings, printable(warning)))
    progress.note(printable(f"Wrote {file}"))
    return summary
