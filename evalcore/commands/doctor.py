"""`doctor`: which engines, logins and environments work here. It calls no model."""

import os

import anyio

from evalcore import engines
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.records.base import Record
from evalcore.records.command import Command
from evalcore.records.trial import Isolation
from evalcore.sandboxes import ENVIRONMENTS, get_environment, open_sandbox
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from evalcore.version import VERSION

_WHAT_IT_IS = {
    "sandbox": "bubblewrap: the agent sees its workspace and the system, and has no network.",
    "docker": "A container for each trial.",
    "none": "On this machine: the agent acts with your own rights.",
}


class DoctorItem(Record, frozen=True):
    """`detail` says what will be used or, if the part is not ready, the cause and the fix."""

    name: str
    ready: bool
    detail: str
    version: str | None = None
    notices: tuple[str, ...] = ()


class DoctorResult(Record, frozen=True):
    version: str
    engines: tuple[DoctorItem, ...]
    sandboxes: tuple[DoctorItem, ...]


def doctor() -> DoctorResult:
    return DoctorResult(
        version=VERSION,
        engines=tuple(map(_engine, sorted(engines.ENGINES))),
        sandboxes=tuple(anyio.run(_sandbox, kind) for kind in ENVIRONMENTS),
    )


def _engine(name: str) -> DoctorItem:
    try:
        engine = engines.connect(EngineRequest(name), os.environ)
    except SkilltrialError as error:
        return DoctorItem(name=name, ready=False, detail=str(error))
    detail = f"Uses {engine.access.source}" + (f", at {engine.spec.base_url}." if engine.spec.base_url else ".")
    notices = engine.access.notices
    try:
        engines.connect(EngineRequest(name, isolated=True), os.environ)
    except NeedsHost as error:
        notices += (str(error),)
    return DoctorItem(name=name, ready=True, detail=detail, version=engine.spec.version, notices=notices)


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
