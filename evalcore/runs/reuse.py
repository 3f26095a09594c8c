"""Finds stored evidence that can stand for a planned trial."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from evalcore.checks.outdated import rests_on_raw_bytes
from evalcore.errors import SkilltrialError
from evalcore.records.grade import TrialRecord
from evalcore.records.trial import CONTROL_ARMS, PREVIOUS, Trial
from evalcore.runs.input_changes import Frozen
from evalcore.runs.plan import Plan, Stored
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import RunFolder, Store

MAX_AGE = timedelta(days=7)


def with_reused_controls(plan: Plan, store: Store, arms: Collection[str] = (*CONTROL_ARMS, PREVIOUS)) -> Plan:
    """The newest evidence is taken whatever its grade, and each piece stands for one trial.

    A timeout is never taken. The machine or the provider may have been slow that day, which would flatter the skill.
    Nor is a trial that lacked a package or program, which the machine may have by now.
    A specification names its arm, so `previous` never gets that version's own with_skill or gate trials. Their
    failures are what prompted the edit, and would flatter it too. Confirming trials were stopped by their outcomes.
    """
    waiting: dict[str, list[Trial]] = defaultdict(list)
    for trial in plan.to_execute:
        if trial.arm in arms and plan.specs[trial.spec].reusable:
            waiting[trial.spec].append(trial)
    found: dict[str, Stored] = {}
    for run, record in sound_trials(store, waiting):
        if not (record.evidence.timed_out or record.trial.confirming) and all(
            each.cause != "missing_dependency" for each in record.evidence.obstacles
        ):
            trials = waiting[record.trial.spec]
            found[trials.pop(0).id] = Stored(record.evidence, record.reused_from or run.id)
            if not trials:
                del waiting[record.trial.spec]
    reused = [
        TrialRecord(trial=trial, evidence=stored.evidence, reused_from=stored.run_id)
        for trial in plan.trials
        if (stored := found.get(trial.id))
    ]
    return replace(plan, stored=found, earlier=reused)


def sound_trials(store: Store, specs: Collection[str]) -> Iterator[tuple[RunFolder, TrialRecord]]:
    """Newest first, each piece of evidence once. The caller may take digests out of `specs` on the way."""
    taken: set[str] = set()
    frozen = Frozen(store.blobs)
    oldest = datetime.now(UTC) - MAX_AGE
    for run in store.readable_runs():
        if not specs or (run.record.ended_at or datetime.now(UTC)) < oldest:
            return
        for trial in () if run.is_cleaned else run.record.trials:
            spec = trial.spec if trial.spec in specs else frozen.spec_digest(trial.spec)
            record = readable_trial(run, trial) if spec in specs else None
            if record and record.evidence.id not in taken and _is_reusable(record, oldest, store):
                taken.add(record.evidence.id)
                yield run, without_outdated_grade(record, run, store.blobs).replace(trial=trial.replace(spec=spec))


def without_outdated_grade(record: TrialRecord, run: RunFolder, blobs: Blobs) -> TrialRecord:
    """Its evidence still stands, and is to be graded again."""
    case = next(case for case in run.record.cases if case.id == record.trial.case_id)
    by_another_judge = run.record.judged_by and any(check.judge for check in case.checks)
    return record.replace(outcome=None) if by_another_judge or rests_on_raw_bytes(record, case, blobs) else record


def _is_reusable(record: TrialRecord, oldest: datetime, store: Store) -> bool:
    evidence = record.evidence
    # A crashed judge says nothing against the evidence.
    faulty = evidence.broken or (record.broken and record.broken.cause != "judge")
    if faulty or evidence.leak or evidence.recorded_at < oldest:
        return False
    return StoredEvidence(evidence, store.blobs).is_intact()


def readable_trial(run: RunFolder, trial: Trial) -> TrialRecord | None:
    with suppress(SkilltrialError):
        return run.load_trial(trial)
    return None
