"""A suite's entry file, as written."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalcore.parsing.fields import Glob, Text
from evalcore.parsing.section import Deferred, Section, Source
from evalcore.suite.engine_file import EngineSettings, SkillEntry
from evalcore.suite.optional_sections import CommandMockEntry, Judge, Mcp, PackageSettings, ReviewSettings, Simulator
from evalcore.suite.rules import Expect, Rules, keys_in

MOST_AT_ONCE = 256
# One may be given without a list, as in "among: installed".
Sources = Annotated[list[Text], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
_JUDGES = {"judge": "", "judges": ""}
NO_ALLOW_LIST = "network_policy: allow_declared needs opensandbox. Use deny_all or allow_all, without allowed_egress."
_FOR_OPENSANDBOX = (
    "kwargs",
    "sandbox_template",
    "use_server_proxy",
    "ready_timeout_seconds",
    "sandbox_timeout_seconds",
    "metadata",
)


def _variable_names(env: dict[str, str]) -> dict[str, str]:
    if "SKILL_UP_VARIANT" in env:
        raise ValueError("SKILL_UP_VARIANT is set for each trial. Remove it.")
    for name in env:
        if not name or "=" in name:
            raise ValueError(f'"{name}" cannot be a variable. Write NAME: value.')
    return env


Variables = Annotated[dict[str, str], AfterValidator(_variable_names)]


class _Settings(Section, frozen=True):
    strict = False


class SetupStep(_Settings, frozen=True):
    run: Text


class EnvironmentSettings(_Settings, frozen=True):
    misplaced = dict.fromkeys(("pip", "npm"), "environment.packages")
    synonyms = {
        **dict.fromkeys(("before", "install", "init", "setup_commands", "setup_script", "steps"), "setup_steps"),
        **dict.fromkeys(("dependencies", "deps", "requirements"), "packages"),
        **dict.fromkeys(("variables", "vars", "env_vars"), "env"),
    }

    type: Literal["none", "sandbox", "docker", "confined", "auto", "opensandbox"]
    env: Variables = {}
    packages: PackageSettings | None = None
    setup_steps: list[Deferred[SetupStep]] = []
    network_policy: Literal["deny_all", "allow_declared", "allow_all"] | None = None
    allowed_egress: list[Text] = []
    # These concern containers and remote sandboxes.
    image: str | None = None
    workspace_mount: str | None = None
    entrypoint: list[str] = []
    memory_mb: Annotated[int, Field(ge=16)] | None = None
    max_processes: Annotated[int, Field(ge=16)] | None = None
    kwargs: dict[str, str] = {}
    sandbox_template: str | None = None
    use_server_proxy: bool = False
    ready_timeout_seconds: int = 0
    sandbox_timeout_seconds: int = 0
    metadata: dict[str, str] = {}
    # Every trial has a temporary HOME and leaves no session behind, whatever these say.
    cleanup_sessions: bool = False
    agent_home: Literal["inherited", "temporary"] | None = None

    @model_validator(mode="after")
    def _network_can_be_kept(self) -> Self:
        if self.type == "none" and self.network_policy not in (None, "allow_all"):
            raise ValueError("type none cannot limit the network. Remove network_policy.")
        if self.type == "docker" and self.workspace_mount and not self.workspace_mount.startswith("/"):
            raise ValueError("workspace_mount must be absolute. Write it like /workspace.")
        if bool(self.allowed_egress) != (self.network_policy == "allow_declared"):
            raise ValueError("allowed_egress and network_policy: allow_declared go together. Give both or neither.")
        return self


class Defaults(_Settings, frozen=True):
    misplaced = {**dict.fromkeys(keys_in("expect"), "expect"), **_JUDGES}

    timeout_seconds: int = 0
    max_turns: int = 0
    expect: Expect = Rules()
    collect_artifacts: list[Glob] = []


class RetryPolicy(_Settings, frozen=True):
    max_retries: Annotated[int, Field(ge=0, le=10)] = 0
    retry_on: list[Annotated[str, BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)]] = []


class Cases(_Settings, frozen=True):
    misplaced = {**dict.fromkeys(Defaults.model_fields, "defaults"), **_JUDGES}
    synonyms = {
        **dict.fromkeys(("runs", "trials", "repetitions", "samples"), "repeats"),
        **dict.fromkeys(("parallel", "concurrency", "workers"), "parallelism"),
        "timeout": "defaults.timeout_seconds",
        "retries": "retry_policy",
    }

    files: list[Text]
    defaults: Deferred[Defaults] = Defaults.model_construct()
    parallelism: Annotated[int, Field(le=MOST_AT_ONCE)] = 1
    repeats: Annotated[int, Field(ge=1)] = 1
    retry_policy: Deferred[RetryPolicy] = RetryPolicy.model_construct()


class Benchmark(_Settings, frozen=True):
    enabled: bool = False
    one_sentence: Text | None = None


class ReportSettings(_Settings, frozen=True):
    formats: list[Literal["json", "junit", "markdown", "html"]] = []
    artifacts: list[str] = []


class EntryFile(_Settings, frozen=True):
    misplaced = {
        **dict.fromkeys(Cases.model_fields, "cases"),
        **dict.fromkeys(keys_in("expect"), "cases.defaults.expect"),
        **dict.fromkeys(("success", "failure", "script_path", "criteria"), "judge"),
        "expect": "cases.defaults",
        "packages": "environment",
    }
    synonyms = {
        **dict.fromkeys(("other_skills", "extra_skills", "neighbours", "neighbors", "distractors"), "among"),
        **dict.fromkeys(("setup", "setup_steps"), "environment.setup_steps"),
        **dict.fromkeys(("runs", "trials"), "cases.repeats"),
        **dict.fromkeys(("graders", "scorers"), "judges"),
        "env": "environment.env",
        "model": "engine.model.name",
        "timeout": "cases.defaults.timeout_seconds",
        "baseline": "benchmark.enabled",
        "mcp_servers": "mcp.servers",
        "mocks": "command_mocks",
    }

    schema_version: Literal["v1alpha1"]
    environment: EnvironmentSettings
    engine: EngineSettings
    skills: list[SkillEntry] | None = None
    among: Sources = []
    mcp: Mcp | None = None
    command_mocks: list[CommandMockEntry] = []
    cases: Cases
    judge: Judge | None = None
    judges: list[Judge] = []
    user_simulator: Simulator | None = None
    review: ReviewSettings | None = None
    benchmark: Deferred[Benchmark] = Benchmark.model_construct()
    report: Deferred[ReportSettings] = ReportSettings.model_construct()


def report_idle_settings(source: Source, settings: EntryFile) -> None:
    """Warns of settings whose absence changes no grade."""
    idle = {
        ("engine", "entry"): settings.engine.entry,
        ("engine", "model", "params"): settings.engine.model.params,
        ("environment", "agent_home"): settings.environment.agent_home == "inherited",
        ("report", "artifacts"): settings.report.artifacts,
    }
    for where in [where for where, is_set in idle.items() if is_set]:
        source.report("warning", where, f"{'.'.join(where)} has no effect. Remove it.")
    for key in [key for key in _FOR_OPENSANDBOX if getattr(settings.environment, key)]:
        source.report("warning", ("environment", key), f"environment.{key} has no effect: only opensandbox reads it.")
    if settings.judge and not settings.judge.type and settings.judge.model_fields_set:
        source.report(
            "warning",
            ("judge",),
            "This judge has no type, so it is ignored. Add one, such as type: rule_based.",
        )
    for index, word in enumerate(settings.cases.retry_policy.retry_on):
        if word not in ("error", "timeout"):
            place = ("cases", "retry_policy", "retry_on", index)
            source.report("warning", place, f'retry_on: "{word}" is ignored. Choose from: error, timeout.')
