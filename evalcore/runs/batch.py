"""Sums up several runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from evalcore.advice import Message
from evalcore.records.batch import Batch, Flaky, ModelComparison, ModelDifference
from evalcore.records.run import RunRecord
from evalcore.records.summary import AgentRuns, Estimate, Spent, Summary
from evalcore.records.trial import EngineSpec
from evalcore.runs.conclusion import TRY_BASELINE, conclude
from evalcore.runs.model_comparison import Side, compare_models, differences_with_skill
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.wording import listing

_MOST_REASONS = 3

Ran = tuple[Results, Summary]
Number = TypeVar("Number", int, float)


def summarise_batch(ran: Sequence[Ran], max_runs: int | None, *, by_model: bool = False) -> Batch:
    runs = [summary for _, summary in ran]
    pooled = _pooled(results for results, _ in ran)
    stopped = [run for run in runs if run.stop_cause == "interrupted"] or [run for run in runs if run.reason]
    reasons = list(dict.fromkeys(run.reason or "" for run in stopped))
    fields = dict(summarise(pooled[0])) if len(pooled) == 1 else _unmixed(pooled, by_model)
    estimates = [run.estimate for run in runs if run.estimate]
    # The times of skills that ran side by side do not add up.
    in_turn = len({results.run.skill_path for results, _ in ran}) == 1
    fields |= {
        "state": "stopped" if reasons else runs[0].state,
        "reason": Message.joined(" ", reasons[:_MOST_REASONS]) or None,
        "stop_cause": stopped[0].stop_cause if stopped else None,
        "agent_runs": AgentRuns(
            executed=sum(run.agent_runs.executed for run in runs),
            reused=sum(run.agent_runs.reused for run in runs),
        ),
        "spent": total_spent([run.spent for run in runs]).replace(
            seconds=_total(run.spent.seconds for run in runs if run.run_id) if in_turn else None
        ),
        "estimate": total_estimate(estimates, max_runs) if estimates else None,
        "warnings": tuple(dict.fromkeys([*(each for r, _ in ran for each in r.run.warnings), *fields["warnings"]])),
    }
    models = tuple(_model_names([results.run for results, _ in ran])) if by_model else ()
    if estimates:
        fields["conclusion"] = _as_planned(runs, labels(runs, models))
    return Batch(
        **fields,
        runs=tuple(runs),
        flaky=tuple(case for each in pooled for case in _flaky(each)),
        models=models,
    )


def labels(runs: Sequence[Summary], models: Sequence[str] = ()) -> list[str]:
    """What tells the runs apart: their `models` or else the engine, and the skill if there are several."""
    several_skills = len({run.skill for run in runs}) > 1
    agents = zip(runs, models or [run.engine for run in runs], strict=True)
    return [f"{run.skill} on {agent}" if several_skills else agent for run, agent in agents]


def _model_names(runs: Sequence[RunRecord]) -> list[str]:
    """With the provider and the engine wherever those are needed to tell them apart."""
    specs = [run.engine for run in runs]

    def name_of(spec: EngineSpec) -> str:
        namesakes = {each.provider for each in specs if (each.name, each.model) == (spec.name, spec.model)}
        model = f"{spec.provider}/{spec.model}" if len(namesakes) > 1 and spec.provider else spec.model
        on_several = len({each.name for each in specs if each.model == spec.model}) > 1
        return f"{model} ({spec.name})" if model and on_several else model or spec.name

    return [name_of(spec) for spec in specs]


def _unmixed(pooled: Sequence[Results], by_model: bool) -> dict[str, Any]:
    parts = [summarise(each) for each in pooled]
    models = _model_names([each.run for each in pooled]) if by_model else []
    named = list(zip(labels(parts, models), parts, strict=True))
    conclusions: list[str] = [
        Message(f"{name}: ", _conclusion(name, results, part))
        for results, (name, part) in zip(pooled, named, strict=True)
    ]
    answers: list[str] = []
    differences: list[ModelDifference] = []
    comparisons: list[ModelComparison] = []
    by_skill: dict[str, list[Side]] = defaultdict(list)
    for side in map(Side, models or [part.engine for part in parts], pooled, parts):
        by_skill[side.results.run.skill_path].append(side)
    for sides in by_skill.values():
        of_skill = f"{sides[0].summary.skill}: " if len(by_skill) > 1 else ""
        for difference, answer in differences_with_skill(sides):
            differences.append(difference)
            answers.append(Message(of_skill, answer))
        found, sentences = compare_models(sides) if by_model else ([], [])
        comparisons += found
        conclusions += [Message(of_skill, each) for each in sentences]
    everywhere = [each for each in parts[0].warnings if all(each in part.warnings for part in parts)]
    own = [Message(f"{name}: ", each) for name, part in named for each in part.warnings if each not in everywhere]
    return {
        **dict.fromkeys(("run_id", "dir", "model", "lift", "lift_over_sentence")),
        "skill": ", ".join(dict.fromkeys(part.skill for part in parts)),
        "engine": ", ".join(dict.fromkeys(part.engine for part in parts)),
        "conclusion": Message.joined("\n", [*answers, *conclusions]),
        "model_comparisons": tuple(comparisons),
        "model_differences": tuple(differences),
        "arms": {},
        "errors": tuple(
            group.replace(message=f"{name}: {group.message}") for name, part in named for group in part.errors
        ),
        "warnings": (*everywhere, *own),
    }


def _conclusion(name: str, results: Results, part: Summary) -> str:
    """Without the routine advice, which each run's own conclusion has."""
    never_started = part.state == "stopped" and not (part.agent_runs.executed or part.agent_runs.reused)
    if never_started:
        return "No agent was started."
    sentences = conclude(results, part, again=f"Running only {name} again").sentences
    return Message.joined(" ", [each for each in sentences if each is not TRY_BASELINE])


def _as_planned(runs: Sequence[Summary], names: Sequence[str]) -> str:
    costs = {name: run.estimate and run.estimate.cost_usd for name, run in zip(names, runs, strict=True)}
    unpriced = [name for name, cost in costs.items() if cost is None]
    why = f" The total cost is unknown, since no earlier run reported a cost for {listing(unpriced)}."
    return "Nothing was run." + (why if unpriced else "")


def _pooled(runs: Iterable[Results]) -> list[Results]:
    """The iterations of one skill on one engine and model are repeats of its cases, and are taken as one run."""
    alike: dict[tuple[str | None, ...], list[Results]] = defaultdict(list)
    for results in runs:
        engine = results.run.engine
        alike[results.run.skill_path, engine.name, engine.provider, engine.model].append(results)
    pooled = []
    for iterations in alike.values():
        first = iterations[0].run
        run = first.replace(
            repeats=first.repeats * len(iterations),
            trials=tuple(trial for each in iterations for trial in each.run.trials),
            warnings=(),
            notices=tuple(dict.fromkeys(notice for each in iterations for notice in each.run.notices)),
        )
        pooled.append(Results(None, run, (record for each in iterations for record in each.stored)))
    return pooled


def _flaky(results: Results) -> Iterable[Flaky]:
    run = results.run
    for case in results.cases:
        statuses = Counter(record.status for record in results.cell(case.id, "with_skill"))
        if (passed := statuses["PASS"]) and (failed := statuses["FAIL"]):
            yield Flaky(
                skill=run.skill_name,
                engine=run.engine.name,
                case_id=case.id,
                passed=passed,
                failed=failed,
                model=run.engine.model,
            )


def total_spent(parts: Sequence[Spent]) -> Spent:
    """Without the time, since the parts may have run side by side."""
    return Spent(
        tokens=_total(part.tokens for part in parts),
        known_tokens=sum(part.known_tokens for part in parts),
        cost_usd=_total(part.cost_usd for part in parts),
        known_cost_usd=sum(part.known_cost_usd for part in parts),
        stopped_on_load=sum(part.stopped_on_load for part in parts),
        judge_runs=sum(part.judge_runs for part in parts),
    )


def total_estimate(parts: Sequence[Estimate], max_runs: int | None) -> Estimate:
    largest = sum(part.largest_runs for part in parts)
    return Estimate(
        expected_runs=sum(part.expected_runs for part in parts),
        largest_runs=largest if max_runs is None else min(largest, max_runs),
        tokens=_total(part.tokens for part in parts),
        minutes=_total(part.minutes for part in parts),
        cost_usd=None if (cost := _total(part.cost_usd for part in parts)) is None else round(cost, 4),
        judge_runs=sum(part.judge_runs for part in parts),
        design=parts[0].design if len({part.design for part in parts}) == 1 else None,
        repeats=parts[0].repeats if len({part.repeats for part in parts}) == 1 else None,
        models=tuple(dict.fromkeys(use for part in parts for use in part.models)),
    )


def _total(parts: Iterable[Number | None]) -> Number | None:
    every = list(parts)
    return None if None in every else sum(part for part in every if part is not None)
