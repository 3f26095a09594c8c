"""The two readings of an interval that includes 0, and the run that would settle the question."""

from collections.abc import Sequence

from evalcore import stats
from evalcore.advice import Either, Message
from evalcore.records.summary import Lift, SettlingRun
from evalcore.runs.power import AUTO_REPEATS, Answered, is_settled, repeats_to_settle
from evalcore.stats import Scores
from evalcore.store.results import CaseResults
from evalcore.wording import count, dollars


def with_reading(
    lift: Lift,
    control: Sequence[Scores],
    treated: Sequence[Scores],
    trials_per_repeat: int,
    trial_cost: float | None,
    answered: Answered = is_settled,
) -> Lift:
    """A lift that rests on timeouts or on the surroundings gets none, since more of the same would not help."""
    if lift.rests_on:
        return lift
    reading = stats.reading(lift.low, lift.high)
    # Where nothing earns a point, a larger run would only measure the same failures more exactly.
    hopeless = not any(compared_scores(control, treated))
    if hopeless or answered(lift.low, lift.high) or not (repeats := repeats_to_settle(control, treated, answered)):
        return lift.replace(reading=reading)
    runs = repeats * trials_per_repeat
    cost = None if trial_cost is None else round(runs * trial_cost, 4)
    return lift.replace(reading=reading, to_settle=SettlingRun(repeats=repeats, agent_runs=runs, cost_usd=cost))


def is_complete(results: CaseResults) -> bool:
    """A run that stopped early is to be resumed. What it has so far is no ground for buying a new one."""
    return results.run.state == "finished"


def runs_per_repeat(results: CaseResults) -> int:
    """Of the whole run, since the same command would run every arm and the held-out cases again."""
    unrunnable = {each.trial.case_id for each in results.stored if each.broken and each.broken.cause == "needs_tools"}
    return len({(trial.case_id, trial.arm) for trial in results.run.trials if trial.case_id not in unrunnable})


def compared_scores(control: Sequence[Scores], treated: Sequence[Scores]) -> tuple[float, float]:
    """The two mean scores whose difference is the lift, so over the cases that both have."""
    shared = [pair for pair in zip(control, treated, strict=True) if all(pair)]
    before, after = (stats.mean_score(arm) or 0.0 for arm in zip(*shared, strict=True))
    return before, after


def how_to_settle(lift: Lift | None, what: str = "Running it again") -> list[str]:
    """One sentence if the trials were too few, and otherwise none."""
    if not (lift and lift.reading == "too_few_trials"):
        return []
    if not (run := lift.to_settle):
        return ["More repeats are unlikely to settle that, so add cases on which the two should differ."]
    options = Either(f"--repeats {run.repeats} --fresh", f"repeats {run.repeats} and fresh true")
    size = count(run.agent_runs, "agent run") + (f", about {dollars(run.cost_usd)}" if run.cost_usd else "")
    cheaper = ", though adding cases on which the two should differ may cost less"
    end = cheaper if run.repeats > AUTO_REPEATS[-1] else ""
    return [Message(f"{what} with ", options, f" would probably settle that ({size}){end}.")]
