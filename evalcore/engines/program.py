"""Finds an agent's program, and asks it short questions outside any trial."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from evalcore.advice import Argument, Message
from evalcore.engines import entry_of
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.records.command import Program
from evalcore.text import decode
from evalcore.version_managers import behind_shim
from evalcore.wording import quote

_ANSWER_SECONDS = 15


def program_for(request: EngineRequest, environ: Mapping[str, str]) -> Program:
    """The program that the engine's entry names, as the trials will find it."""
    entry = entry_of(request.name)
    name, package = entry.program, entry.package
    assert name and package, f"The entry of {request.name} names no program."
    return request.find_program(name, package) if request.find_program else find_program(name, package, environ)


def find_program(name: str, package: str, environ: Mapping[str, str]) -> Program:
    install = Message(
        f"Install it with `npm install -g {package}`, or choose another engine with ", Argument("engine"), "."
    )
    found = shutil.which(name, path=environ.get("PATH"))
    if not found:
        raise MissingFromEnvironment(Message(f"The program `{name}` is not on PATH. ", install), "PATH")
    # A shim would choose anew in each trial's workspace, whose files may ask for other versions.
    path = str(behind_shim(Path(os.path.abspath(found)), environ))
    answer = ask((path, "--version"), environ)
    version = re.search(r"\d+\.\d+\.\d+\S*", answer.stdout)
    if answer.returncode or not version:
        raise SkilltrialError(f"`{path} --version` failed: {quote(answer.stderr or answer.stdout)}. ", install)
    return Program(name, package, path, version[0])


def ask(argv: tuple[str, ...], env: Mapping[str, str], cwd: str = "/") -> subprocess.CompletedProcess[str]:
    """Run a command that calls no model. The default folder keeps a project's own settings out of the answer."""
    try:
        done = subprocess.run(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SkilltrialError(f"{argv[0]} does not work here: {error}. Repair or reinstall it.") from error
    return subprocess.CompletedProcess(argv, done.returncode, decode(done.stdout), decode(done.stderr))


def unused_kwargs(request: EngineRequest, supported: Collection[str]) -> tuple[str, ...]:
    return tuple(
        f"engine.kwargs.{name} has no effect on {request.name}." for name in request.kwargs if name not in supported
    )
