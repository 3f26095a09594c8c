"""What a run is expected to take, as figures and as the sentences that are shown before it starts."""

import math
from collections.abc import Iterator

from evalcore.advice import Message
from evalcore.checks.grading import judge_runs
from evalcore.records.summary import Estimate
from evalcore.records.trial import EngineSpec
from evalcore.runs.model_use import describe_models, models_used, notices_of_judges
from evalcore.runs.previous.regressions import LEAD_TO_CONFIRM, most_further_runs
from evalcore.runs.run import Run
from evalcore.runs.setup import RunSetup
from evalcore.runs.trial_cost import typical_trial
from evalcore.store.runs import Store
from evalcore.wording import count, dollars, listing


def estimate_run(setup: RunSetup, run: Run, runs_left: int | None) -> Estimate:
    """`runs_left` is what the runs before this one are expected to leave of --max-runs."""
    plan, wanted = run.plan, len(run.plan.to_execute)
    with_retries = run.policy.retries.largest_runs(wanted + (most_further_runs(run.record) if run.may_confirm else 0))
    limit = with_retries if runs_left is None else runs_left
    estimate = estimate_cost(
        min(wanted, limit), min(with_retries, limit), run.policy.parallelism, run.record.engine, run.store
    )
    judged = [*plan.to_execute[:limit], *(trial for trial in plan.trials if trial.id in plan.stored)]
    judges = sum(judge_runs(plan.cases[trial.case_id], trial.arm) for trial in judged)
    estimate = estimate.replace(judge_runs=judges, models=models_used(setup, plan), repeats=run.record.repeats)
    if run.resumed or run.record.leak or not (setup.options.dry_run or setup.options.repeats == "auto"):
        return estimate
    from evalcore.runs.design import with_design

    return with_design(estimate, setup, plan)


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
    time = "" if estimate.minutes is None else f" and {max(estimate.minutes, 0.1)} min"
    runs = f" for {count(estimate.expected_runs, 'run')}" if for_runs else ""
    return f"By earlier runs, about {', '.join(known)}{time}{runs}."


def announcement(setup: RunSetup, run: Run, estimate: Estimate) -> str:
    if run.resumed and not run.plan.trials:
        return f"{run.resumed.folder.id} is complete, so no agent is started. To start a new run, leave out --resume."
    record, engine = run.record, setup.harness.engine
    sentences = []
    if run.resumed:
        sentences.append(f"Resuming {run.resumed.folder.id}.")
    elif setup.options.resume:
        sentences.append("There is no run to resume, so this is a new one.")
    shape = f"{count(len(record.cases), 'case')} x {count(len(record.arms), 'arm')} x {count(record.repeats, 'repeat')}"
    where = "" if record.environment == "none" else f" in {record.environment}"
    sentences.append(
        f"{count(estimate.expected_runs, 'agent run')}: {', less '.join([shape, *_not_executed(run, estimate)])}; "
        f"{run.policy.parallelism} at a time on {engine.spec.name}{where}."
    )
    sentences += [*_further_notes(run, estimate), describe_models(estimate.models), *notices_of_judges(setup, run.plan)]
    return Message.joined(" ", sentences)


def _not_executed(run: Run, estimate: Estimate) -> list[str]:
    record, plan = run.record, run.plan
    reused = sum(bool(stored.run_id) for stored in plan.stored.values())
    controls = len(record.cases) * len(record.arms) * record.repeats - sum(
        not each.confirming for each in record.trials
    )
    numbers = {
        "reused": reused,
        "done": len(record.trials) - len(plan.trials),
        "only to be graded": len(plan.stored) - reused,
        "control of a trigger-only case" if controls == 1 else "controls of trigger-only cases": controls,
        "that need tools": sum(trial.case_id in plan.unrunnable for trial in plan.trials),
        "over --max-runs": len(plan.to_execute) - estimate.expected_runs,
    }
    return [f"{number} {which}" for which, number in numbers.items() if number]


def _further_notes(run: Run, estimate: Estimate) -> Iterator[str]:
    plan = run.plan
    if (previous := run.record.previous) and previous.changed_files:
        yield f"The earlier version is {previous.label}, which differs in {listing(previous.changed_files, 4)}."
    if run.may_confirm:
        yield (
            f"A case that falls gets further pairs of trials, usually 4 to {2 * LEAD_TO_CONFIRM} more runs. "
            f"With those and retries, at most {estimate.largest_runs}."
        )
    elif estimate.largest_runs > estimate.expected_runs:
        yield f"With retries, at most {estimate.largest_runs}."
    if estimate.judge_runs:
        yield f"Model judges add up to {count(estimate.judge_runs, 'run')}, and one for each correction or retry."
    if run.policy.limits.budget.max_cost is not None and any(
        plan.cases[trial.case_id].trigger_only for trial in plan.to_execute
    ):
        yield "Trigger-only trials go on after the load, since only a whole trial tells its cost (--max-cost)."
    if usage := by_earlier_runs(estimate):
        yield usage
    if run.record.leak and len(run.record.arms) > 1:
        yield f"There will be no lift: {run.record.leak}."
    elif estimate.design:
        yield Message(estimate.design)
