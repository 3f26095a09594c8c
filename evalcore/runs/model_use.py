"""Which models a run will call and who pays for each, as data and as the sentences that are shown before it starts."""

from collections.abc import Iterable, Iterator

from evalcore.engines import entry_of
from evalcore.engines.protocol import Engine
from evalcore.records.summary import ModelUse, Role
from evalcore.runs.plan import Plan
from evalcore.runs.setup import RunSetup
from evalcore.wording import printable


def models_used(setup: RunSetup, plan: Plan) -> tuple[ModelUse, ...]:
    """The agent's comes first."""
    judges = (_use_of("judge", engine) for engine in _judge_engines(setup, plan))
    return tuple(dict.fromkeys([_use_of("agent", setup.harness.engine), *judges, *_simulated_user(setup)]))


def describe_models(uses: Iterable[ModelUse]) -> str:
    """It follows a sentence that has named the agent's engine."""
    return printable(" ".join(map(_describe, uses)))


def notices_of_judges(setup: RunSetup, plan: Plan) -> list[str]:
    """What a judge's own engine has to say, beyond what the agent's has."""
    notices = (notice for engine in _judge_engines(setup, plan) for notice in engine.access.notices)
    return [f"For model judges: {notice}" for notice in dict.fromkeys(notices) if notice not in setup.harness.notices]


def _judge_engines(setup: RunSetup, plan: Plan) -> Iterator[Engine]:
    spec, find_judge = next(iter(plan.specs.values()), None), setup.grader.find_judge
    if spec and find_judge:
        judges = (check.judge for case in plan.cases.values() for check in case.checks if check.judge)
        yield from (find_judge(judge, spec).engine for judge in judges)


def _use_of(role: Role, engine: Engine) -> ModelUse:
    spec, access = engine.spec, engine.access
    return ModelUse(
        role=role,
        engine=spec.name,
        model=spec.model,
        model_source=printable(access.model_source) if spec.model and access.model_source else None,
        account=printable(access.source),
        base_url=spec.base_url,
    )


def _simulated_user(setup: RunSetup) -> Iterator[ModelUse]:
    simulators = (case.dialogue.simulator for case in setup.suite.cases if case.dialogue)
    if simulator := next(filter(None, simulators), None):
        account, base_url = "the key that Ray's workers have", None
        if setup.options.executor == "local":
            from evalcore.trial.simulated_user import SimulatorModel

            account, base_url = SimulatorModel(simulator, setup.harness.environ).account
        yield ModelUse(
            role="simulated_user", model=simulator.model, model_source="the suite", account=account, base_url=base_url
        )


def _describe(use: ModelUse) -> str:
    at = f", at {use.base_url}" if use.base_url and use.base_url not in use.account else ""
    who = {"agent": "The agent", "judge": f"A judge on {use.engine}", "simulated_user": "The simulated user"}[use.role]
    # To Claude Code, "default" is no model's name, but leaves the choice to it.
    if use.model and (use.engine, use.model) != ("claude_code", "default"):
        origin = f"from {use.model_source}" if use.model_source else "the engine's default"
        return f"{who} runs the model {use.model} ({origin}), using {use.account}{at}."
    cost = " (which may be an expensive one)" if entry_of(use.engine or "").program else ""
    return f"{who} runs its own default model{cost}, using {use.account}{at}."
