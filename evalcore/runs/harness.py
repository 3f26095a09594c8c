"""Chooses where trials run, and connects the engine that will run there."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalcore import engines
from evalcore.advice import Argument
from evalcore.engines import CannotConfine
from evalcore.engines.program import find_program
from evalcore.engines.protocol import Engine, EngineRequest
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Program
from evalcore.records.packages import Packages
from evalcore.records.trial import Isolation
from evalcore.redaction import Redactor
from evalcore.runs.engine_choice import engine_request, engine_warnings
from evalcore.runs.options import RunOptions
from evalcore.sandboxes import ENVIRONMENTS, ON_HOST, get_environment
from evalcore.store.blobs import Blobs
from evalcore.suite.entry_file import NO_ALLOW_LIST, EnvironmentSettings
from evalcore.suite.model import Suite
from evalcore.trial.masking import unless_in_cases
from evalcore.wording import listing, suggest

if TYPE_CHECKING:
    from evalcore.probe.traits import AgentTraits
    from evalcore.probe.trial import Probe
    from evalcore.trial.run_trial import Executor

RUNTIMES = ("auto", *ENVIRONMENTS)
_WHAT_TRIALS_HAVE = {
    "sandbox": "Trials run in a sandbox, which has the system's programs but none from your home folder.",
    "docker": "Trials run in Docker, which has only the image's programs.",
}


@dataclass(frozen=True, kw_only=True)
class Harness:
    """An engine, connected for the environment in which it will run.

    `workspace` is a folder of the user's to work in. `notices` are shown with every result, and `warnings` concern
    the settings. `slots` is how many trials a cluster takes at a time. `request` is what `engine` was connected by,
    if that was on this machine.
    """

    engine: Engine
    environment: str
    isolation: Isolation
    workspace: str | None = None
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    slots: int | None = None
    request: EngineRequest | None = field(default=None, repr=False)

    @property
    def probe(self) -> "Probe | None":
        """None if the agent cannot be given a stub in place of its model."""
        if not (self.request and engines.entry_of(self.request.name).takes_endpoint):
            return None
        from evalcore.probe.trial import Probe

        return Probe(self.engine, self.request, self.environment, self.isolation.replace(packages=None))

    @cached_property
    def traits(self) -> "AgentTraits | None":
        """The first use with a new version of the agent starts it once, so ask only where the answer matters."""
        if probe := self.probe:
            from evalcore.probe.traits import traits_of

            return traits_of(probe)
        return None

    @property
    def shows_descriptions(self) -> bool:
        return (self.traits or self.engine.capabilities).shows_descriptions

    @property
    def how_to_show_descriptions(self) -> str:
        if self.engine.capabilities.shows_descriptions:
            return "To show it, use another engine, or another version of this one."
        return 'To show it, set skill_descriptions: "true" in engine.kwargs.'

    def executor(self, blobs: Blobs, redactor: Redactor, private: tuple[Path, ...]) -> "Executor":
        from evalcore.trial.run_trial import TrialContext, run_trial

        return partial(run_trial, TrialContext(self.engine, blobs, redactor, private, self.environ))

    def prepare(self, progress: Progress) -> None:
        """Does once what every trial needs, such as building an image or downloading a model."""
        get_environment(self.environment).prepare(self.isolation, self.engine.program, progress)
        self.engine.prepare(progress)

    def with_packages(self, suite: Suite, packages: Packages, progress: Progress, *, dry_run: bool) -> "Harness":
        """Installs them, unless it is a dry run, and pins their versions."""
        from evalcore.runs.packages import with_versions

        isolation = self.isolation.replace(packages=packages)
        return replace(self, isolation=with_versions(suite, self.environment, isolation, progress, dry_run=dry_run))

    def why_unobservable(self) -> str | None:
        from evalcore.runs import probes

        return probes.why_unobservable(self.environment, self.isolation)


def set_up(suite: Suite, options: RunOptions, *, machine: str = "this machine") -> Harness:
    """Only `auto` ever settles for a weaker environment. `machine` is what the notices call the one that runs this."""
    settings, chosen = suite.settings.environment, options.runtime or suite.settings.environment.type
    _check_choice(chosen, settings)
    environ = {**os.environ, **settings.env}
    request = replace(engine_request(suite, options, environ), trusts_host=trusts_host(suite, options))
    placed = _place(request, settings, options, environ)
    engine, environment, isolation = placed.engine, placed.environment, placed.isolation
    choice = _about_the_choice(placed, settings) if chosen == "auto" else ()
    harness = Harness(
        engine=engine,
        environment=environment,
        isolation=isolation,
        workspace=str(Path(options.workspace).expanduser().resolve()) if options.workspace else None,
        notices=(*choice, *_exposure(engine, environment, isolation, machine), *engine.access.notices),
        warnings=(
            *engine_warnings(suite, engine, options),
            *_idle(settings, environment, options),
            *_out_of_reach(settings, environment),
        ),
        environ=environ,
        secrets=tuple(_secrets(suite, placed, environ)),
        request=placed.request,
    )
    return replace(harness, warnings=(*harness.warnings, *_trigger_warnings(suite, harness)))


def trusts_host(suite: Suite, options: RunOptions) -> bool:
    """Whether the suite or a flag says `none` outright."""
    return not options.inherits_runtime and (options.runtime or suite.settings.environment.type) == "none"


class _Placed(NamedTuple):
    """An engine that was connected for an environment. `passed_over` says why `auto` took no stronger one."""

    engine: Engine
    request: EngineRequest
    environment: str
    isolation: Isolation
    passed_over: Sequence[str]


def _place(
    request: EngineRequest, settings: EnvironmentSettings, options: RunOptions, environ: Mapping[str, str]
) -> _Placed:
    chosen = options.runtime or settings.type
    candidates = _strongest_first(settings, options) if chosen == "auto" else [chosen]
    passed_over: list[str] = []
    needs_host = False
    while candidates:
        environment = candidates.pop(0)
        try:
            isolation = get_environment(environment).probe(_isolation(settings, environment, chosen, options.observe))
        except SkilltrialError as error:
            if chosen != "auto":
                raise
            passed_over.append(f"{environment}: {error}")
            continue
        asked = _in_environment(request, settings, environment, isolation, environ)
        try:
            return _Placed(_connect(asked, environment, isolation, environ), asked, environment, isolation, passed_over)
        except NeedsHost as error:
            if chosen != "auto":
                raise
            candidates, passed_over, needs_host = [each for each in candidates if each in ON_HOST], [error.cause], True
        except CannotConfine as error:
            if chosen != "auto":
                raise
            if engines.entry_of(request.name).has_sandbox:
                passed_over.append(f"{environment}: {error.cause}")
    if needs_host:
        raise NeedsHost(" ".join(passed_over))
    raise SkilltrialError("\n  ".join(["The suite needs isolation, and none works here:", *passed_over]))


def _connect(request: EngineRequest, environment: str, isolation: Isolation, environ: Mapping[str, str]) -> Engine:
    engine = engines.connect(request, environ)
    if request.confined:
        from evalcore.probe.confinement import why_unconfined
        from evalcore.probe.trial import Probe

        if problem := why_unconfined(Probe(engine, request, environment, isolation)):
            raise CannotConfine(problem)
    return engine


def _check_choice(chosen: str, settings: EnvironmentSettings) -> None:
    if chosen == "opensandbox":
        raise SkilltrialError(
            "skilltrial cannot run in opensandbox. Choose with ", Argument("runtime"), f": {', '.join(RUNTIMES)}."
        )
    if chosen not in RUNTIMES:
        raise SkilltrialError(f'There is no environment "{chosen}". {suggest(chosen, RUNTIMES)}')
    if settings.network_policy == "allow_declared":
        raise SkilltrialError(NO_ALLOW_LIST)
    if chosen == "none" and settings.network_policy == "deny_all":
        raise SkilltrialError("The suite limits the network, which the environment none cannot. Remove network_policy.")


def _strongest_first(settings: EnvironmentSettings, options: RunOptions) -> list[str]:
    """A suite that names an image needs what is in it. Otherwise bubblewrap has this machine's tools."""
    isolated = ["docker", "sandbox"] if settings.image else ["sandbox", "docker"]
    confined = [] if options.workspace or options.observe else ["confined"]
    return [*isolated, *confined, *([] if settings.network_policy == "deny_all" else ["none"])]


def _isolation(settings: EnvironmentSettings, environment: str, chosen: str, observe: bool) -> Isolation:
    # As in skill-up, a container that is asked for by name has a network unless the suite says otherwise.
    usual = "allow_all" if environment == "none" or chosen == "docker" else "deny_all"
    shared = Isolation(network=(settings.network_policy or usual) == "allow_all", observe=observe)
    if environment != "docker":
        return shared
    names = {"image", "workspace_mount", "entrypoint", "memory_mb", "max_processes"}
    given = {name: value for name, value in settings.model_dump(include=names).items() if value}
    return Isolation.model_validate(shared.model_dump() | given)


def _in_environment(
    request: EngineRequest,
    settings: EnvironmentSettings,
    environment: str,
    isolation: Isolation,
    environ: Mapping[str, str],
) -> EngineRequest:
    def find(name: str, package: str) -> Program:
        return get_environment(environment).find_agent(
            isolation, name, package, lambda: find_program(name, package, environ)
        )

    def first_missing(needed: Sequence[str]) -> str | None:
        from evalcore.runs import probes

        return probes.first_missing(needed, settings, environment, isolation)

    return replace(
        request,
        isolated=environment not in ON_HOST,
        confined=environment == "confined",
        in_image=environment == "docker",
        asks_for_network=settings.network_policy == "allow_all",
        find_program=find,
        first_missing=first_missing,
    )


def _secrets(suite: Suite, placed: _Placed, environ: Mapping[str, str]) -> Iterator[str]:
    """Raises SkilltrialError if one of the suite's conversations or MCP servers could not work."""
    engine = placed.engine
    yield from engine.access.secrets
    yield from unless_in_cases(suite, engine.access.possible_secrets)
    if any(case.dialogue for case in suite.cases):
        from evalcore.trial.conversation import conversation_secrets

        yield from conversation_secrets(suite, engine, environ)
    if any(case.mcp_servers for case in suite.cases):
        from evalcore.trial.mcp import mcp_secrets

        secrets = mcp_secrets(suite, engine, placed.isolation, environ, on_host=placed.environment in ON_HOST)
        yield from unless_in_cases(suite, secrets)


def _trigger_warnings(suite: Suite, harness: Harness) -> Iterator[str]:
    if all(case.should_trigger is None for case in suite.cases):
        return
    name = harness.engine.spec.name
    if not harness.shows_descriptions:
        yield (
            f"{name} shows its model only a skill's name, so triggering says nothing of its description. "
            f"{harness.how_to_show_descriptions}"
        )
    if harness.traits and harness.traits.own_skills:
        yield (
            f"This version of {name} offers skills of its own in every trial, which compete with yours: "
            f"{listing(harness.traits.own_skills)}. Update it to leave them out."
        )


def _about_the_choice(placed: _Placed, settings: EnvironmentSettings) -> Iterator[str]:
    """Why `auto` passed over an environment is left to `doctor`, unless the trials lose something by that."""
    engine, _, environment, isolation, passed_over = placed
    if not engine.capabilities.has_tools:
        return
    if environment == "none":
        yield " ".join(["No sandbox can be used here.", *passed_over])
    elif environment == "confined":
        yield (
            "Trials run in the agent's own sandbox. It cannot read the skill's source, the suite or other trials, or "
            f"write outside its own folders{'' if isolation.network else ', and it has no network'}."
        )
    else:
        yield " ".join([_WHAT_TRIALS_HAVE[environment], *(passed_over if settings.image else ())])


def _exposure(engine: Engine, environment: str, isolation: Isolation, machine: str) -> Iterator[str]:
    if not engine.capabilities.has_tools or engine.capabilities.is_remote:
        return
    if environment == "none":
        yield (
            f"The agent runs on {machine} with your own rights and asks no permission (environment.type: none). "
            "Run only skills and suites that you trust."
        )
    elif isolation.network:
        yield "The agent can reach the network. network_policy: deny_all leaves it only its model."


def _out_of_reach(settings: EnvironmentSettings, environment: str) -> Iterator[str]:
    """In every other environment, the agent shares its loopback and its /tmp with the set-up steps."""
    if environment == "confined" and settings.setup_steps:
        yield (
            "Set-up steps are not confined. The agent cannot read what they leave in /tmp, and may not reach a server "
            "that they start. If a case needs that, choose another environment.type."
        )


def _idle(settings: EnvironmentSettings, environment: str, options: RunOptions) -> list[str]:
    unused = [name for name in ("image", "memory_mb", "max_processes") if getattr(settings, name)]
    return [
        *(f"environment.{name} has no effect in {environment}." for name in unused if environment != "docker"),
        *(f"--runtime-kwarg {name} has no effect: only opensandbox reads it." for name in options.runtime_kwargs),
    ]
