"""Asks an environment which Python and which Node its trials have."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio
from pydantic import ValidationError

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.records.command import Command
from evalcore.records.packages import Packages
from evalcore.records.trial import Isolation
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import CannotStart, Sandbox, SandboxSetup
from evalcore.text import read_text

_DESCRIBE_NODE = """JSON.stringify({
    name: "Node " + parseInt(process.versions.node),
    program: process.execPath,
    build: [process.version, process.platform, process.arch].join(" "),
})"""
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Place:
    """Where trials run. `env` has the suite's variables, whose PATH may choose the Python or the Node."""

    environment: str
    isolation: Isolation
    env: Mapping[str, str]

    @property
    def bare_isolation(self) -> Isolation:
        """For a sandbox that holds no trial."""
        return self.isolation.replace(packages=None, observe=False, entrypoint=())


class Runtime(Record, frozen=True):
    """`build` tells apart those that cannot share compiled packages. `libraries` are a Python's own site folders."""

    name: str
    program: str
    build: str
    libraries: tuple[str, ...] = ()
    has_pip: bool = False


class Runtimes(Record, frozen=True):
    """Each is None unless the suite has packages for it."""

    python: Runtime | None = None
    node: Runtime | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in (self.python, self.node) if each)


def script(name: str) -> str:
    return read_text(Path(__file__).with_name("inside") / name)


_found: dict[str, Runtimes] = {}


async def find_runtimes(packages: Packages, place: Place, *, anew: bool) -> Runtimes:
    """A run asks `anew` as it starts, and its trials go by that answer."""
    isolation = place.bare_isolation
    key = json.dumps([place.environment, isolation.image_id, dict(place.env), bool(packages.pip), bool(packages.npm)])
    if anew or key not in _found:
        async with open_sandbox(place.environment, SandboxSetup(place.env, isolation=isolation)) as sandbox:
            python = ("python3", "-c", script("describe.py"), str(sandbox.home))
            _found[key] = Runtimes(
                python=await _ask(sandbox, place, "pip", python) if packages.pip else None,
                node=await _ask(sandbox, place, "npm", ("node", "-p", _DESCRIBE_NODE)) if packages.npm else None,
            )
    return _found[key]


async def _ask(sandbox: Sandbox, place: Place, key: str, argv: tuple[str, ...]) -> Runtime:
    last_lines: dict[str, str] = {}
    try:
        with anyio.move_on_after(_ANSWER_SECONDS):
            await sandbox.run(Command(argv), last_lines.__setitem__)
        return Runtime.model_validate_json(last_lines.get("stdout", ""))
    except (CannotStart, ValidationError) as error:
        where = f"in the image {place.isolation.image}" if place.environment == "docker" else "on this machine"
        raise SkilltrialError(
            f"environment.packages.{key} needs `{argv[0]}`, and trials in {place.environment} have none that works. "
            f"Install it {where}."
        ) from error
