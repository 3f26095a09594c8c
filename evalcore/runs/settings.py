"""Merges a run's options with the suite's settings, and refuses what cannot work before anything is spent."""

from pathlib import Path

from evalcore.engines.protocol import Engine
from evalcore.errors import SkilltrialError
from evalcore.records.trial import Arm
from evalcore.runs.limits import Budget, Policy
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Design
from evalcore.runs.ray.description import RemoteEngine
from evalcore.suite.entry_file import MOST_AT_ONCE
from evalcore.suite.model import Suite


def design_of(suite: Suite, options: RunOptions) -> Design:
    settings = suite.settings
    if options.one_sentence is not None and not options.one_sentence.strip():
        raise SkilltrialError("--one-sentence is blank. Give the skill's core rule.")
    sentence = options.one_sentence or (settings.benchmark.one_sentence if options.baseline is not False else None)
    wanted: dict[Arm, bool] = {
        "with_skill": True,
        "without_skill": settings.benchmark.enabled if options.baseline is None else options.baseline,
        "one_sentence": bool(sentence),
    }
    if wanted["without_skill"] and not suite.skills:
        raise SkilltrialError("The suite installs no skill, so a baseline would be the same run. Add --no-baseline.")
    repeats = _at_least("--repeats", options.repeats, 1) or settings.cases.repeats
    workspace = str(Path(options.workspace).expanduser().resolve()) if options.workspace else None
    return Design(tuple(arm for arm in wanted if wanted[arm]), repeats, sentence, workspace=workspace)


def policy_of(suite: Suite, options: RunOptions, engine: Engine) -> Policy:
    if options.max_cost is not None and not engine.capabilities.reports_cost:
        third_party = engine.spec.provider not in (None, "anthropic", "openai")
        who = engine.spec.name + (f" with the provider {engine.spec.provider}" if third_party else "")
        raise SkilltrialError(
            f"{who} reports no cost, so --max-cost could not be kept. Use --max-tokens or --max-runs."
        )
    cases = suite.settings.cases
    usual = max(cases.parallelism, 1)
    if isinstance(engine, RemoteEngine) and "parallelism" not in cases.model_fields_set:
        usual = engine.slots
    parallelism = _at_least("--parallelism", options.parallelism, 1) or usual
    return Policy(
        parallelism=min(parallelism, engine.capabilities.most_at_once or MOST_AT_ONCE),
        max_retries=cases.retry_policy.max_retries,
        retry_on=frozenset(cases.retry_policy.retry_on) & {"error", "timeout"},
        rides_out_outages=engine.capabilities.has_provider,
        budget=Budget(
            _at_least("--max-runs", options.max_runs, 0),
            _at_least("--max-tokens", options.max_tokens, 0),
            options.max_cost,
        ),
    )


def _at_least(flag: str, value: int | None, least: int) -> int | None:
    if value is not None and value < least:
        raise SkilltrialError(f"{flag} is {value}. Give {least} or more.")
    return value
