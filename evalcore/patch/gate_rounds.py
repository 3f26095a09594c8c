"""Carries the gate's steps out on real trials."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from evalcore.patch.gate import Gate, Outcome, Step
from evalcore.records.broken import Broken
from evalcore.records.grade import Grade, TrialRecord
from evalcore.records.trial import Arm, Trial
from evalcore.runs.plan import Plan
from evalcore.runs.reuse import sound_trials
from evalcore.store.runs import RunFolder, Store
from evalcore.trial.grade import Grader

ARMS: tuple[Arm, ...] = ("with_skill", "candidate")


async def cached_outcomes(
    cases: Sequence[str], unedited: Plan, store: Store, grader: Grader
) -> dict[str, list[Outcome]]:
    """By today's checks. `unedited` has the skill as it is in both arms, since it may once have been a candidate."""
    wanted = {
        (trial.case_id, trial.spec)
        for trial in unedited.trials
        if trial.case_id in cases and unedited.specs[trial.spec].reusable
    }
    cached: dict[str, list[Outcome]] = {case_id: [] for case_id in cases}
    for run, record in sound_trials(store, {spec for _, spec in wanted}):
        trial = record.trial
        if (trial.case_id, trial.spec) not in wanted:
            continue
        case = unedited.cases[trial.case_id]
        same_checks = any(then.id == case.id and then.graded_like(case) for then in run.record.cases)
        graded = record.grade if same_checks else None
        if outcome := _outcome(graded or await grader.outcome(record.evidence, case, unedited.specs[trial.spec])):
            cached[case.id].append(outcome)
    return cached


def rounds(gate: Gate, plan: Plan, run: RunFolder, records: Mapping[str, TrialRecord]) -> Iterator[list[Trial]]:
    """`records` is where the caller puts a round's trials before asking for the next."""
    specs = {(trial.case_id, trial.arm): trial.spec for trial in plan.trials}
    repeats: Counter[tuple[str, Arm]] = Counter()
    for number, step in enumerate(gate.steps()):
        cells = list(_cells(step, number))
        repeats.update(cells)
        trials = [Trial(case_id=case, arm=arm, repeat=repeats[case, arm], spec=specs[case, arm]) for case, arm in cells]
        run.save(run.record.replace(trials=(*run.record.trials, *trials)))
        yield trials
        outcomes: dict[Arm, dict[str, Outcome]] = {arm: {} for arm in ARMS}
        for trial in trials:
            if trial.id in records and (outcome := _outcome(records[trial.id].outcome)):
                outcomes[trial.arm][trial.case_id] = outcome
        gate.record(step, outcomes["with_skill"], outcomes["candidate"])


def runs_to_confirm_one_fix(cached: Mapping[str, Sequence[Outcome]], attempt: int, budget: int) -> int:
    """What the gate spends where nothing is flaky, and the edit mends one case."""
    passed, failed, mended = Outcome(True, 1.0), Outcome(False, 0.0), next(iter(cached))
    before = {case: failed if case == mended else passed for case in cached}
    gate = Gate({case: [before[case]] * len(runs) for case, runs in cached.items()}, attempt, budget)
    for step in gate.steps():
        gate.record(step, {case: before[case] for case in step.incumbent}, dict.fromkeys(step.candidate, passed))
    return gate.runs


def _cells(step: Step, number: int) -> Iterator[tuple[str, Arm]]:
    """The arms of a pair run side by side, and take turns to go first."""
    for index, case in enumerate(step.candidate):
        arms = ARMS if case in step.incumbent else ARMS[1:]
        yield from ((case, arm) for arm in (arms[::-1] if (index + number) % 2 else arms))


def _outcome(graded: Grade | Broken | None) -> Outcome | None:
    if isinstance(graded, Grade) and graded.score is not None:
        return Outcome(graded.status == "PASS", graded.score)
    return None
