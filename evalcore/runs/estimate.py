"""What a plan is expected to take, as figures and as the sentences that are shown before it starts."""

from collections.abc import Iterator

from evalcore.checks.criteria import judge_runs
from evalcore.engines.protocol import Engine
from evalcore.records.run import RunRecord
from evalcore.records.summary import Estimate
from evalcore.runs.limits import Policy
from evalcore.runs.plan import Plan
from evalcore.runs.reuse import estimate_cost
from evalcore.store.runs import Store
from evalcore.wording import count


def estimate_of(plan: Plan, policy: Policy, engine: Engine, store: Store, runs_left: int | None) -> Estimate:
    wanted = len(plan.to_execute)
    with_retries = policy.largest_runs(wanted)
    limit = with_retries if runs_left is None else runs_left
    estimate = estimate_cost(min(wanted, limit), min(with_retries, limit), policy.parallelism, engine.spec, store)
    judged = [*plan.to_execute[:limit], *(trial for trial in plan.trials if trial.id in plan.stored)]
    return estimate.replace(judge_runs=sum(judge_runs(plan.cases[trial.case_id]) for trial in judged))


def announce(record: RunRecord, plan: Plan, policy: Policy, engine: Engine, estimate: Estimate) -> str:
    shape = f"{count(len(record.cases), 'case')} x {count(len(record.arms), 'arm')} x {count(record.repeats, 'repeat')}"
    reused = sum(bool(stored.run_id) for stored in plan.stored.values())
    less = [f"{reused} reused"] if reused else []
    if done := len(record.trials) - len(plan.trials):
        less.append(f"{done} done")
    if ungraded := len(plan.stored) - reused:
        less.append(f"{ungraded} only to be graded")
    if unneeded := len(record.cases) * len(record.arms) * record.repeats - len(record.trials):
        less.append(f"{unneeded} controls of trigger-only cases")
    if refused := sum(trial.case_id in plan.refused for trial in plan.trials):
        less.append(f"{refused} that need tools")
    if cut := len(plan.to_execute) - estimate.expected_runs:
        less.append(f"{cut} over --max-runs")
    where = "" if record.environment == "none" else f" in {record.environment}"
    lines = [
        f"{count(estimate.expected_runs, 'agent run')}: {', less '.join([shape, *less])}; "
        f"{policy.parallelism} at a time on {engine.spec.name}{where}, using {engine.access.source}."
    ]
    lines += _on_top(plan, policy, estimate)
    if estimate.tokens:
        lines.append(
            f"By earlier runs, about {count(estimate.tokens, 'token')} and {max(estimate.minutes or 0, 0.1)} min."
        )
    if record.leak and len(record.arms) > 1:
        lines.append(f"There will be no lift: {record.leak}.")
    return " ".join(lines)


def _on_top(plan: Plan, policy: Policy, estimate: Estimate) -> Iterator[str]:
    if estimate.largest_runs > estimate.expected_runs:
        yield f"With retries, at most {estimate.largest_runs}."
    if estimate.judge_runs:
        yield f"Model judges add up to {count(estimate.judge_runs, 'run')}, and one for each correction or retry."
    if policy.budget.max_cost is not None and any(plan.cases[trial.case_id].trigger_only for trial in plan.to_execute):
        yield "Trigger-only trials go on after the load, since only a whole trial tells its cost (--max-cost)."
