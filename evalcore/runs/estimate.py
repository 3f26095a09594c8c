"""What a run is expected to take, as figures and as the sentences that are shown before it starts."""

import math
from collections.abc import Iterator, Sequence

from evalcore.advice import Argument, Either, Message
from evalcore.checks.grading import judge_runs
from evalcore.records.summary import Estimate
from evalcore.records.trial import CONTROL_ARMS, EngineSpec
from evalcore.runs.limits import Budget
from evalcore.runs.model_use import describe_models, models_used, notices_of_judges
from evalcore.runs.previous.regressions import ARMS, LEAD_TO_CONFIRM, most_further_runs
from evalcore.runs.run import Run
from evalcore.runs.setup import RunSetup
from evalcore.runs.trial_cost import typical_trial
from evalcore.store.runs import Store
from evalcore.wording import and_list, count, dollars, in_environment, listing, with_arm


def estimate_run(setup: RunSetup, run: Run, runs_left: int | None) -> Estimate:
    """`runs_left` is what the runs before this one are expected to leave of --max-runs.

    That limits `largest_runs`. `expected_runs` is what the plan needs, so it is the larger if the run would stop early.
    """
    plan, wanted = run.plan, len(run.plan.to_execute)
    with_retries = run.policy.retries.largest_runs(wanted + (most_further_runs(run.record) if run.may_confirm else 0))
    limit = with_retries if runs_left is None else runs_left
    estimate = estimate_cost(wanted, min(with_retries, limit), run.policy.parallelism, run.record.engine, run.store)
    judged = [*plan.to_execute, *(trial for trial in plan.trials if trial.id in plan.stored)]
    judges = sum(judge_runs(plan.cases[trial.case_id], trial.arm) for trial in judged)
    estimate = estimate.replace(judge_runs=judges, models=models_used(setup, plan), repeats=run.record.repeats)
    if run.resumed or run.record.leak or not (setup.options.dry_run or setup.options.repeats == "auto"):
        return estimate
    if wanted > limit:
        cut_short = Message("The run would be cut short by ", Argument("max_runs"), ", so it may not give an answer.")
        return estimate.replace(design=cut_short)
    from evalcore.runs.design import with_design

    estimate = with_design(estimate, setup, plan)
    if not run.may_confirm:
        return estimate
    # The check adds the trials that it needs, so advice on repeats is only for a run that asks something else too.
    asks_more = setup.options.repeats == "auto" or len(run.record.arms) > len(ARMS)
    on_repeats = [estimate.design] if asks_more and estimate.design else []
    return estimate.replace(design=Message.joined(" ", [_if_a_case_falls(run), *on_repeats]))


def _if_a_case_falls(run: Run) -> str:
    runs, cost = len(ARMS) * LEAD_TO_CONFIRM, typical_trial(run.record.engine, run.store).cost_usd
    price = f" (about {dollars(runs * cost)})" if cost else ""
    return (
        "The expected runs and their cost hold if no case does worse. One that does is run again on both versions, "
        f"which adds at least {runs} agent runs{price} if it broke, and usually 4 if it only slipped."
    )


def estimate_cost(expected: int, largest: int, at_once: int, engine: EngineSpec, store: Store) -> Estimate:
    """For any work of `expected` agent runs. `by_earlier_runs` puts it in words."""
    tokens, seconds, cost, _ = typical_trial(engine, store)
    return Estimate(
        expected_runs=expected,
        largest_runs=largest,
        tokens=None if tokens is None else round(tokens * expected),
        minutes=None if seconds is None else round(seconds * math.ceil(expected / at_once) / 60, 1),
        cost_usd=None if cost is None else round(cost * expected, 4),
    )


def by_earlier_runs(estimate: Estimate, *, for_runs: bool = False) -> str:
    """A sentence with the money, tokens and time that are known. It is empty if none is.

    `for_runs` adds the number of runs that they are for, where the reader was told several.
    """
    known = [
        *([dollars(estimate.cost_usd)] if estimate.cost_usd else []),
        *([count(estimate.tokens, "token")] if estimate.tokens else []),
    ]
    if not known:
        return ""
    time = [] if estimate.minutes is None else [f"{max(estimate.minutes, 0.1)} min"]
    runs = f" for {count(estimate.expected_runs, 'run')}" if for_runs else ""
    return f"Going by earlier runs, expect about {and_list([*known, *time])}{runs}."


def beyond_limits(runs: Sequence[Run], estimates: Sequence[Estimate], budget: Budget) -> Iterator[str]:
    """A warning for each limit that would stop the runs of one command before their end."""
    needed = sum(each.expected_runs for each in estimates)
    if budget.max_runs is not None and needed > budget.max_runs:
        per_repeat = sum(len({(trial.case_id, trial.arm) for trial in run.record.trials}) for run in runs)
        fitting = 0 if any(run.resumed for run in runs) else budget.max_runs // per_repeat
        fewer = ("use ", Either(f"--repeats {fitting}", f"repeats {fitting}")) if fitting else ("run fewer cases",)
        yield Message(
            f"This needs {count(needed, 'agent run')}, but ",
            Argument("max_runs"),
            f" is {budget.max_runs}, so it would stop {needed - budget.max_runs} short. Allow {needed}, or ",
            *fewer,
            ".",
        )
    tokens, cost = sum(each.tokens or 0 for each in estimates), sum(each.cost_usd or 0 for each in estimates)
    for name, limit, use, amount in (
        ("max_tokens", budget.max_tokens, tokens, count(tokens, "token")),
        ("max_cost", budget.max_cost, cost, dollars(cost)),
    ):
        if limit is not None and use > limit:
            yield Message(Argument(name), f" would probably stop this early: earlier runs suggest it needs {amount}.")


def announcement(setup: RunSetup, run: Run, estimate: Estimate) -> str:
    if run.resumed and not run.plan.trials:
        complete = f"{run.resumed.folder.id} is complete, so no agent is started."
        return Message(complete, " To start a new run, leave out ", Argument("resume"), ".")
    record, engine = run.record, setup.harness.engine
    sentences = []
    if run.resumed:
        sentences.append(f"Resuming {run.resumed.folder.id}.")
    elif setup.options.resume:
        sentences.append("There is no run to resume, so this is a new one.")
    # No baseline is run for a case that only tests triggering.
    arms = [arm for arm in record.arms if any(trial.arm == arm for trial in record.trials)]
    sides = f", {and_list(map(with_arm, arms))}".replace("skill and without the skill", "skill and without it")
    times = {1: "once", 2: "twice"}.get(record.repeats, f"{record.repeats} times")
    each = "" if len(record.cases) == 1 else "each "
    at_once = f", {run.policy.parallelism} at a time" if run.policy.parallelism > 1 else ""
    sentences.append(
        f"{count(estimate.expected_runs, 'agent run')} on {engine.spec.name}, {in_environment(record.environment)}"
        f"{at_once}: {count(len(record.cases), 'case')}, {each}{times}{sides if len(arms) > 1 else ''}."
    )
    sentences += [*_not_executed(run, estimate), *_further_notes(run, estimate)]
    models = [describe_models(estimate.models), *notices_of_judges(setup, run.plan)]
    return Message(Message.joined(" ", sentences), "\n", Message.joined(" ", models))


def _not_executed(run: Run, estimate: Estimate) -> Iterator[str]:
    """Why there are fewer agent runs than cases, repeats and arms would make."""
    record, plan = run.record, run.plan
    trigger_only = sum(case.trigger_only for case in record.cases)
    if trigger_only and any(arm in CONTROL_ARMS for arm in record.arms):
        one = "1 case only tests triggering, so it needs"
        yield f"{one if trigger_only == 1 else f'{trigger_only} cases only test triggering, so they need'} no baseline."
    reused = sum(bool(stored.run_id) for stored in plan.stored.values())
    numbers = {
        "can be reused from earlier runs": reused,
        "finished earlier": len(record.trials) - len(plan.trials),
        "ran earlier and will only be graded": len(plan.stored) - reused,
        "cannot run, because the engine lacks the tools": sum(each.case_id in plan.unrunnable for each in plan.trials),
    }
    yield from (f"{count(number, 'trial')} {why}." for why, number in numbers.items() if number)
    if over := estimate.runs_over_limit:
        yield Message(Argument("max_runs"), f" leaves out {count(over, 'trial')}.")


def _further_notes(run: Run, estimate: Estimate) -> Iterator[str]:
    plan = run.plan
    if (previous := run.record.previous) and previous.changed_files:
        yield f"The earlier version is {previous.label}, which differs in {listing(previous.changed_files, 4)}."
    if run.may_confirm:
        yield f"With retries, and further trials of any case that does worse, it takes at most {estimate.largest_runs}."
    elif estimate.largest_runs > estimate.expected_runs:
        yield f"With retries, it takes at most {estimate.largest_runs}."
    if estimate.judge_runs:
        yield f"Model judges add up to {count(estimate.judge_runs, 'run')}, and one for each correction or retry."
    if run.policy.limits.budget.max_cost is not None and any(
        plan.cases[trial.case_id].trigger_only for trial in plan.to_execute
    ):
        yield "Trigger-only trials run to the end, since --max-cost needs their cost and only a whole trial tells it."
    if usage := by_earlier_runs(estimate):
        yield usage
    if run.record.leak and len(run.record.arms) > 1:
        yield f"There will be no lift: {run.record.leak}."
    elif estimate.design:
        yield Message(estimate.design)
