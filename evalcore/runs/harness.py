"""Chooses where trials run, and connects the engine that will run there."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import anyio

from evalcore import engines
from evalcore.engines.program import find_program
from evalcore.engines.protocol import Engine, EngineRequest
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Command, Program
from evalcore.records.trial import Isolation
from evalcore.runs import settings
from evalcore.runs.engine_choice import engine_request, engine_warnings
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Design
from evalcore.sandboxes import ENVIRONMENTS, get_environment, open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from evalcore.suite.entry_file import EnvironmentSettings
from evalcore.suite.idle_settings import NO_ALLOW_LIST
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader
from evalcore.trial.mcp import mcp_secrets
from evalcore.trial.prompting import conversation_secrets
from evalcore.trial.run_trial import Executor
from evalcore.wording import suggest

EXECUTORS = ("local", "ray")
RUNTIMES = ("auto", *ENVIRONMENTS)
_PROGRAMS_IN = {
    "sandbox": ", so trials have the system's programs, and none from your home folder",
    "docker": ", so trials have only the image's programs",
}
HOST_NOTICE = (
    "The agent runs on this machine with your own rights and asks no permission (environment.type: none). "
    "Run only skills and suites that you trust."
)


@dataclass(frozen=True)
class Harness:
    """`notices` are shown with every result, and `warnings` concern the settings."""

    design: Design
    engine: Engine
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    environ: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def executor(self, suite: Suite, grader: Grader) -> Executor:
        return Executor(self.engine, grader.blobs, grader.redactor, suite.folders, self.environ)

    def prepare(self, progress: Progress) -> None:
        get_environment(self.design.environment).prepare(self.design.isolation, self.engine.program, progress)
        self.engine.prepare(progress)

    def untraced(self) -> str | None:
        """Why trials cannot be observed, found by trying."""
        return anyio.run(_untraced, self.design)


def set_up(suite: Suite, options: RunOptions) -> Harness:
    if options.executor not in EXECUTORS:
        raise SkilltrialError(f'There is no executor "{options.executor}". {suggest(options.executor, EXECUTORS)}')
    if options.executor == "ray":
        from evalcore.runs.ray.harness import set_up_on_cluster

        return set_up_on_cluster(suite, options)
    return _set_up_here(suite, options)


def _set_up_here(suite: Suite, options: RunOptions) -> Harness:
    """Only `auto` ever settles for a weaker environment."""
    environment, chosen = suite.settings.environment, options.runtime or suite.settings.environment.type
    _check_choice(chosen, environment)
    environ = {**os.environ, **environment.env}
    request, design = engine_request(suite, options, environ), settings.design_of(suite, options)
    passed_over: list[str] = []
    kinds = _strongest_first(environment) if chosen == "auto" else [chosen]
    while kinds:
        kind = kinds.pop(0)
        try:
            isolation = get_environment(kind).probe(_isolation(environment, kind, chosen, options.observe))
        except SkilltrialError as error:
            if chosen != "auto":
                raise
            passed_over.append(f"{kind}: {error}")
            continue
        try:
            engine = _connect(
                replace(request, first_missing=missing_in(environment, kind, isolation)), kind, isolation, environ
            )
        except NeedsHost as error:
            if "none" not in kinds:
                raise
            kinds, passed_over = ["none"], [error.cause]
            continue
        notices = _notices(engine, kind, isolation, passed_over if chosen == "auto" else None)
        warnings = (*engine_warnings(suite, engine, options), *_idle(environment, kind, options))
        secrets = (
            *engine.access.secrets,
            *conversation_secrets(suite, engine, environ),
            *mcp_secrets(suite, engine, isolation, environ),
        )
        return Harness(
            replace(design, environment=kind, isolation=isolation), engine, notices, warnings, environ, secrets
        )
    raise SkilltrialError("\n  ".join(["The suite needs isolation, and none works here:", *passed_over]))


async def _untraced(design: Design) -> str | None:
    async with open_sandbox(
        design.environment, SandboxSetup(isolation=design.isolation, on_trace=lambda _: None)
    ) as sandbox:
        await sandbox.run(Command(("bash", "-c", ":")), lambda *_: None)
        return sandbox.untraced


def _check_choice(chosen: str, environment: EnvironmentSettings) -> None:
    if chosen == "opensandbox":
        raise SkilltrialError(f"skilltrial cannot run in opensandbox. Choose with --runtime: {', '.join(RUNTIMES)}.")
    if chosen not in RUNTIMES:
        raise SkilltrialError(f'There is no environment "{chosen}". {suggest(chosen, RUNTIMES)}')
    if environment.network_policy == "allow_declared":
        raise SkilltrialError(NO_ALLOW_LIST)
    if chosen == "none" and environment.network_policy == "deny_all":
        raise SkilltrialError("The suite limits the network, which the environment none cannot. Remove network_policy.")


def _strongest_first(environment: EnvironmentSettings) -> list[str]:
    """A suite that names an image needs what is in it. Otherwise bubblewrap has this machine's tools."""
    isolated = ["docker", "sandbox"] if environment.image else ["sandbox", "docker"]
    return isolated if environment.network_policy == "deny_all" else [*isolated, "none"]


def _isolation(environment: EnvironmentSettings, kind: str, chosen: str, observe: bool) -> Isolation:
    # As in skill-up, a container that is asked for by name has a network unless the suite says otherwise.
    usual = "allow_all" if kind == "none" or chosen == "docker" else "deny_all"
    shared = Isolation(network=(environment.network_policy or usual) == "allow_all", observe=observe)
    if kind != "docker":
        return shared
    names = {"image", "workspace_mount", "entrypoint", "memory_mb", "max_processes"}
    given = {name: value for name, value in environment.model_dump(include=names).items() if value}
    return Isolation.model_validate(shared.model_dump() | given)


def _connect(request: EngineRequest, kind: str, isolation: Isolation, environ: Mapping[str, str]) -> Engine:
    def find(name: str, package: str) -> Program:
        return get_environment(kind).find_agent(isolation, name, package, lambda: find_program(name, package, environ))

    return engines.connect(replace(request, isolated=kind != "none", find_program=find), environ)


def _notices(engine: Engine, kind: str, isolation: Isolation, passed_over: list[str] | None) -> tuple[str, ...]:
    notices = []
    if passed_over is not None:
        tools = _PROGRAMS_IN.get(kind, "") if engine.capabilities.has_tools else ""
        notices.append(" ".join([f"environment.type: auto chose {kind}{tools}.", *passed_over]))
    acts_here = engine.capabilities.has_tools and not engine.capabilities.is_remote
    if acts_here and kind == "none":
        notices.append(HOST_NOTICE)
    elif acts_here and isolation.network:
        notices.append("The agent can reach the network. network_policy: deny_all leaves it only its model.")
    return (*notices, *engine.access.notices)


def _idle(environment: EnvironmentSettings, kind: str, options: RunOptions) -> list[str]:
    unused = [name for name in ("image", "memory_mb", "max_processes") if getattr(environment, name)]
    return [
        *(f"environment.{name} has no effect in {kind}." for name in unused if kind != "docker"),
        *(f"--runtime-kwarg {name} has no effect: only opensandbox reads it." for name in options.runtime_kwargs),
    ]


_FIRST_MISSING = 'for each; do [[ -f $each ]] || type -P -- "$each" > /dev/null || { echo "$each"; break; }; done'
_ANSWER_SECONDS = 60


def missing_in(
    environment: EnvironmentSettings, kind: str, isolation: Isolation
) -> Callable[[Sequence[str]], str | None]:
    """For `EngineRequest.first_missing`. Set-up steps may install anything, so with them nothing counts as missing."""

    async def look(needed: Sequence[str]) -> str | None:
        said: dict[str, str] = {}
        command = Command(("bash", "-c", _FIRST_MISSING, "bash", *needed))
        async with open_sandbox(kind, SandboxSetup(environment.env, isolation=isolation)) as sandbox:
            with anyio.move_on_after(_ANSWER_SECONDS):
                await sandbox.run(command, said.__setitem__)
        return said.get("stdout")

    def first_missing(needed: Sequence[str]) -> str | None:
        if environment.setup_steps or not needed:
            return None
        # The caller's thread may have an event loop of its own.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(anyio.run, look, needed).result()

    return first_missing
