"""`doctor`: which engines, logins and environments work here. It uses no key and calls no real model."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import anyio

from evalcore import engines
from evalcore.engines.credentials import PLACEHOLDER_KEY
from evalcore.engines.protocol import Engine, EngineRequest
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.events import Progress
from evalcore.probe.traits import AgentTraits, Checkup, check_agent
from evalcore.probe.trial import STUB_MODEL
from evalcore.records.base import Record
from evalcore.records.command import Command
from evalcore.records.trial import Isolation
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.listing import empty_suite
from evalcore.runs.options import RunOptions
from evalcore.sandboxes import ENVIRONMENTS, get_environment, open_sandbox
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from evalcore.version import VERSION
from evalcore.wording import listing

_WHAT_IT_IS = {
    "sandbox": "bubblewrap: the agent sees its workspace and the system, and has no network.",
    "docker": "A container for each trial.",
    "confined": "The agent's own sandbox hides the skill's source and the suite. It works with any login.",
    "none": "On this machine: the agent acts with your own rights.",
}
# For choosing the environment of an agent that has no account yet. Nothing is sent to this address.
_WITHOUT_ACCOUNT = RunOptions(
    provider="stub", model=STUB_MODEL, base_url="http://127.0.0.1/v1", api_key=PLACEHOLDER_KEY
)


class ProbeReport(Record, frozen=True):
    """A trial against a stub model, in the `environment` of `auto`. `traits` is None if no skill was listed."""

    environment: str
    passed: bool
    traits: AgentTraits | None = None


class DoctorItem(Record, frozen=True):
    """`detail` says what will be used or, if the part is not ready, the cause and the fix."""

    name: str
    ready: bool
    detail: str
    version: str | None = None
    notices: tuple[str, ...] = ()
    probe: ProbeReport | None = None


class DoctorResult(Record, frozen=True):
    version: str
    engines: tuple[DoctorItem, ...]
    sandboxes: tuple[DoctorItem, ...]


def doctor(*, progress: Progress | None = None) -> DoctorResult:
    """Each installed agent gets one trial against a stub model. `progress` is told if an image must first be built."""
    sandboxes = tuple(_confined() if kind == "confined" else anyio.run(_sandbox, kind) for kind in ENVIRONMENTS)
    prepared = [_prepared(_account(name), progress or Progress()) for name in sorted(engines.ENGINES)]
    with ThreadPoolExecutor() as threads:
        items = tuple(threads.map(lambda each: _probed(*each), prepared))
    return DoctorResult(version=VERSION, engines=items, sandboxes=sandboxes)


def _account(name: str) -> DoctorItem:
    try:
        # Where a run would take place is not known here, so no tools are withheld.
        engine = engines.connect(EngineRequest(name, trusts_host=True), os.environ)
    except SkilltrialError as error:
        return DoctorItem(name=name, ready=False, detail=str(error))
    detail = f"Uses {engine.access.source}" + (f", at {engine.spec.base_url}." if engine.spec.base_url else ".")
    notices = (*_model_of(engine), *engine.access.notices)
    try:
        engines.connect(EngineRequest(name, isolated=True), os.environ)
    except NeedsHost as error:
        # Where it runs instead is known only after the probe.
        notices += (error.cause,)
    return DoctorItem(name=name, ready=True, detail=detail, version=engine.spec.version, notices=notices)


def _model_of(engine: Engine) -> Iterator[str]:
    if engine.spec.model and engine.access.model_source:
        yield f"Unless a suite names another, it runs the model {engine.spec.model}, from {engine.access.model_source}."


def _prepared(item: DoctorItem, progress: Progress) -> tuple[DoctorItem, Harness | None]:
    """With the harness that a suite with `environment.type: auto` would get, if the agent can be probed."""
    entry = engines.entry_of(item.name)
    if not (entry.program and shutil.which(entry.program)):
        return item, None
    if not entry.takes_endpoint:
        return _noting(item, "It was not tried, since it works only with its maker's own service."), None
    try:
        harness = set_up(empty_suite(item.name), RunOptions() if item.ready else _WITHOUT_ACCOUNT)
        get_environment(harness.environment).prepare(harness.isolation, harness.engine.program, progress)
    except SkilltrialError as error:
        return (item.replace(ready=False, detail=str(error)) if item.ready else item), None
    return item.replace(version=harness.engine.spec.version), harness


def _probed(item: DoctorItem, harness: Harness | None) -> DoctorItem:
    if not (harness and harness.probe):
        return item
    try:
        problem, traits = check_agent(harness.probe)
    except SkilltrialError as error:
        problem, traits = Checkup(str(error), None)
    item = item.replace(probe=ProbeReport(environment=harness.environment, passed=not problem, traits=traits))
    trial = f"A trial against a stub model, in the environment {harness.environment},"
    if problem:
        failure = f"{trial} failed. {problem}"
        return item.replace(ready=False, detail=failure, notices=(item.detail, *item.notices))
    item = _noting(item, f"{trial} worked.")
    if harness.environment == "none" and engines.entry_of(item.name).has_sandbox:
        item = _noting(item, "Its own sandbox does not work here, so it acts with your rights. See confined for why.")
    if traits and not traits.shows_descriptions:
        item = _noting(
            item, f"Its model sees a skill's name without the description. {harness.how_to_show_descriptions}"
        )
    if traits and traits.own_skills:
        own = listing(traits.own_skills)
        item = _noting(
            item, f"This version offers skills of its own in every trial: {own}. Update it to leave them out."
        )
    return item


def _noting(item: DoctorItem, notice: str) -> DoctorItem:
    return item.replace(notices=(*item.notices, notice))


def _confined() -> DoctorItem:
    """It is ready if the sandbox of one installed agent works."""
    able = [entry for entry in engines.ENGINES.values() if entry.has_sandbox]
    installed = [entry.name for entry in able if entry.program and shutil.which(entry.program)]
    problems = []
    for name in installed:
        try:
            set_up(empty_suite(name), replace(_WITHOUT_ACCOUNT, runtime="confined"))
        except SkilltrialError as error:
            problems.append(error.cause if isinstance(error, engines.CannotConfine) else str(error))
    if len(problems) < len(installed):
        return DoctorItem(name="confined", ready=True, detail=_WHAT_IT_IS["confined"], notices=tuple(problems))
    none_installed = f"It needs an agent with a sandbox of its own: {' or '.join(entry.name for entry in able)}."
    return DoctorItem(name="confined", ready=False, detail=" ".join(problems) or none_installed)


async def _sandbox(kind: str) -> DoctorItem:
    try:
        isolation = get_environment(kind).probe(Isolation())
        async with open_sandbox(kind, SandboxSetup(isolation=isolation)) as sandbox:
            has_git = await sandbox.run(Command(("bash", "-c", "git --version")), lambda *_: None) == 0
    except SkilltrialError as error:
        return DoctorItem(name=kind, ready=False, detail=str(error))
    except (CannotStart, OSError) as error:
        return DoctorItem(name=kind, ready=False, detail=f"Cannot start a command ({error}). Check bash and TMPDIR.")
    notices = () if has_git else ("git is not installed, and cases with context.git need it.",)
    return DoctorItem(name=kind, ready=True, detail=_WHAT_IT_IS[kind], notices=notices)
