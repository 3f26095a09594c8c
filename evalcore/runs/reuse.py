"""Finds stored evidence that can stand for a planned trial, and what earlier runs say of a plan's cost."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from statistics import fmean

from evalcore.errors import SkilltrialError
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TrialRecord
from evalcore.records.summary import Estimate
from evalcore.records.trial import CONTROL_ARMS, EngineSpec, Trial
from evalcore.runs.plan import Plan, Stored
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import RunFolder, Store

SHELF_LIFE = timedelta(days=7)


def find_reusable(plan: Plan, store: Store, unless: Callable[[Evidence], bool]) -> dict[str, Stored]:
    """By trial id. The newest evidence is taken whatever its grade, and each piece stands for one trial."""
    waiting: dict[str, list[Trial]] = defaultdict(list)
    for trial in plan.to_execute:
        if trial.arm in CONTROL_ARMS and plan.specs[trial.spec].reusable:
            waiting[trial.spec].append(trial)
    found: dict[str, Stored] = {}
    for run, record in sound_trials(store, waiting):
        if not unless(record.evidence):
            trials = waiting[record.trial.spec]
            found[trials.pop(0).id] = Stored(record.evidence, record.reused_from or run.id)
            if not trials:
                del waiting[record.trial.spec]
    return found


def sound_trials(store: Store, specs: Collection[str]) -> Iterator[tuple[RunFolder, TrialRecord]]:
    """Newest first, each piece of evidence once. The caller may take digests out of `specs` on the way."""
    taken: set[str] = set()
    oldest = datetime.now(UTC) - SHELF_LIFE
    for run in store.readable_runs():
        if not specs or (run.record.ended_at or datetime.now(UTC)) < oldest:
            return
        for trial in () if run.is_cleaned else run.record.trials:
            record = _readable_trial(run, trial) if trial.spec in specs else None
            if record and record.evidence.id not in taken and _is_reusable(record, oldest, store):
                taken.add(record.evidence.id)
                yield run, record


def estimate_cost(expected: int, largest: int, at_once: int, engine: EngineSpec, store: Store) -> Estimate:
    typical = _typical_trial(engine, store)
    return Estimate(
        expected_runs=expected,
        largest_runs=largest,
        tokens=round(typical[0] * expected) if typical else None,
        minutes=round(typical[1] * math.ceil(expected / at_once) / 60, 1) if typical else None,
    )


def _typical_trial(engine: EngineSpec, store: Store) -> tuple[float, float] | None:
    """Mean tokens and seconds in the latest run of this engine and model that tells."""
    for run in store.readable_runs():
        if (run.record.engine.name, run.record.engine.model) == (engine.name, engine.model):
            records = [_readable_trial(run, trial) for trial in run.record.trials]
            graded = [record.evidence for record in records if record and record.grade]
            known = [(each.usage.tokens, each.seconds) for each in graded if each.usage.tokens and each.seconds]
            if known:
                return fmean(tokens for tokens, _ in known), fmean(seconds for _, seconds in known)
    return None


def _is_reusable(record: TrialRecord, oldest: datetime, store: Store) -> bool:
    evidence = record.evidence
    # A crashed judge says nothing against the evidence.
    faulty = evidence.broken or (record.broken and record.broken.cause != "judge")
    if faulty or evidence.leak or evidence.recorded_at < oldest:
        return False
    return StoredEvidence(evidence, store.blobs).is_intact()


def _readable_trial(run: RunFolder, trial: Trial) -> TrialRecord | None:
    with suppress(SkilltrialError):
        return run.load_trial(trial)
    return None
