"""Runs pip and npm in a sandbox of the trials' own kind, and makes a folder of what they leave.

    bin/           python3, pip, node and npx, each made to find the packages
    python/        what pip installed, with its commands in bin/
    wheels/        the same as wheels, for `uv run` and new virtual environments
    installer/     pip itself, if the trials' Python has none
    node_modules/  what npm installed
    npm-cache/     the same as npm downloaded it, for `npm install`

A package can run code as it is installed, so no link among these files is ever followed here.
"""

import importlib.util
import json
import os
import re
import shlex
import shutil
from collections import Counter, deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio import to_thread

from evalcore.errors import SkilltrialError
from evalcore.packages import indexes
from evalcore.packages.runtimes import Place, Runtime, Runtimes, script
from evalcore.records.command import Command
from evalcore.records.packages import Packages
from evalcore.redaction import Redactor, secrets_in
from evalcore.sandboxes import ON_HOST, open_sandbox
from evalcore.sandboxes.folders import write_beneath
from evalcore.sandboxes.protocol import SHARED, CannotStart, Sandbox, SandboxSetup
from evalcore.suite.packages import npm_name_and_range, pip_name
from evalcore.text import decode, encode
from evalcore.wording import listing, printable, shorten

# Under a trial's HOME: its virtual environment, which is also npm's global folder. An observation leaves out .cache.
OWN_FOLDER = ".cache/packages"
MOST_MINUTES = 20
_NOT_FOR_INSTALLERS = ("PIP_", "PYTHONPATH", "ANTHROPIC_", "OPENAI_", "CLAUDE_", "CODEX_", "QODER_", "NODE_ENV")
_PIP = """set -e
python=$1
shift
"$python" -m pip wheel --quiet --wheel-dir wheels --constraint pins.txt -- "$@"
set -- wheels/*.whl
[ ! -e "$1" ] || "$python" -m pip install --quiet --no-index --no-deps --target python "$@"
"""
# npx asks for a package's list of versions in a shorter form than `npm install`, and `cache add` stores that one.
_NPM = """set -e
export npm_config_cache=$PWD/npm-cache npm_config_update_notifier=false npm_config_loglevel=error
npm install --no-audit --no-fund --package-lock
npm cache add "$@"
"""
# pip writes the second form where the first would be too long, or have a space.
_SHEBANG = re.compile(rb"\A#!(?:[^\n]*python[^\n]*|/bin/sh\n'''exec' [^\n]*\n' ''')\n")


async def install(packages: Packages, runtimes: Runtimes, place: Place, folder: Path) -> tuple[str, ...]:
    """Fills `folder`, and returns the versions. It asks for `packages.versions`, where those are given."""
    pins, versions = packages.versions or (), list[str]()
    if runtimes.python:
        versions += await _with_pip(packages.pip, [pin for pin in pins if "==" in pin], runtimes.python, place, folder)
    if runtimes.node:
        versions += await _with_npm(packages.npm, [pin for pin in pins if "@" in pin], runtimes.node, place, folder)
    return tuple(versions)


async def _with_pip(named: Sequence[str], pins: Sequence[str], python: Runtime, place: Place, into: Path) -> list[str]:
    async with _installer("pip", named, place) as installer:
        files = installer.sandbox.files
        write_beneath(files, "pins.txt", encode("\n".join(pins)))
        env = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        if not python.has_pip:
            await to_thread.run_sync(_copy_own_pip, files / "installer")
            env["PYTHONPATH"] = str(installer.sandbox.workspace / "installer")
        await installer.run(("bash", "-c", _PIP, "bash", python.program, *named), env)
        await to_thread.run_sync(_take, files, ("python", "wheels", "installer"), into)
    for command in _entries(into, "python/bin"):
        if command.is_file() and not command.is_symlink() and _SHEBANG.match(content := command.read_bytes()):
            portable = _SHEBANG.sub(b"#!/usr/bin/env python3\n", content)
            write_beneath(into, f"python/bin/{command.name}", portable, executable=True)
    own = f'"$HOME/{OWN_FOLDER}/bin/python3"'
    # A process with another HOME has no virtual environment there.
    start = f'[ -x {own} ] && exec {own} "$@"\n{_prepend("PYTHONPATH", "python")} exec {shlex.quote(python.program)}'
    for name in ("python", "python3", f"python{python.name.split()[1]}"):
        _write_command(into, name, f'{start} "$@"')
    for name in ("pip", "pip3"):
        _write_command(into, name, 'exec "${0%/*}/python3" -m pip "$@"')
    wheels = (wheel.name.split("-") for wheel in _entries(into, "wheels") if wheel.suffix == ".whl")
    return sorted(f"{pip_name(name)}=={version}" for name, version, *_ in wheels)


async def _with_npm(named: Sequence[str], pins: Sequence[str], node: Runtime, place: Place, into: Path) -> list[str]:
    async with _installer("npm", named, place) as installer:
        files = installer.sandbox.files
        write_beneath(files, "package.json", encode(json.dumps(_manifest(named, pins))))
        write_beneath(files, ".npmrc", _npmrc(installer.indexes.npm))
        await installer.run(("bash", "-c", _NPM, "bash", *named), {})
        await to_thread.run_sync(_take, files, ("node_modules", "npm-cache"), into)
        versions = _locked_versions(files / "package-lock.json")
    # npm's cache is by address, so a trial must name the same registries to find anything in it.
    registries = {key: indexes.without_logins(url) for key, url in installer.indexes.npm.items() if "registry" in key}
    write_beneath(into, "npmrc", _npmrc(registries))
    write_beneath(into, "resolve.cjs", encode(script("resolve.cjs")))
    write_beneath(into, "bin/npx", encode(script("npx")), executable=True)
    start = f'exec {shlex.quote(node.program)} --require "${{0%/*}}/../resolve.cjs" "$@"'
    _write_command(into, "node", f"{_prepend('NODE_PATH', 'node_modules')} {start}")
    return versions


def _manifest(named: Sequence[str], pins: Sequence[str]) -> dict[str, object]:
    """A package that is needed in several versions cannot be pinned by its name, and is left to npm."""
    split = [pin.rpartition("@")[::2] for pin in pins]
    times = Counter(name for name, _ in split)
    pinned = {name: version for name, version in split if times[name] == 1}
    direct = {name: pinned.pop(name, wanted) for name, wanted in map(npm_name_and_range, named)}
    return {"private": True, "dependencies": direct, "overrides": pinned}


def _locked_versions(lock: Path) -> list[str]:
    """Optional packages are left out, since they differ by platform. Their versions follow from the others'."""
    try:
        entries = json.loads(decode(b"" if lock.is_symlink() or not lock.is_file() else lock.read_bytes()))["packages"]
        found = {
            f"{path.rpartition('node_modules/')[2]}@{entry['version']}"
            for path, entry in entries.items()
            if path and not entry.get("optional")
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SkilltrialError("npm did not say which versions it installed. Use npm 7 or later.") from error
    return sorted(map(printable, found))


@dataclass(frozen=True)
class _Installer:
    tool: str
    named: Sequence[str]
    sandbox: Sandbox
    indexes: indexes.Indexes
    redactor: Redactor

    async def run(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        said: deque[str] = deque(maxlen=12)
        files = {name: str(self.sandbox.write_home(name, content)) for name, content in self.indexes.files.items()}
        keys = [name for name in os.environ if name.endswith("_API_KEY")]
        command = Command(
            tuple(argv), env={**self.indexes.env, **files, **env}, unset_prefixes=(*_NOT_FOR_INSTALLERS, *keys)
        )
        try:
            with anyio.fail_after(MOST_MINUTES * 60):
                exit_code = await self.sandbox.run(command, lambda _, line: said.append(line))
        except CannotStart as error:
            raise self._failure(f"It could not start ({error}). Install it where the trials run.") from error
        except TimeoutError as error:
            raise self._failure(f"It took over {MOST_MINUTES} minutes. Check that the index answers.") from error
        if exit_code:
            raise self._failure(self._explained(said))
        await self.sandbox.stop_processes()
        await self.sandbox.pull()

    def _explained(self, said: Sequence[str]) -> str:
        fix = "Check the names and versions, and that the index can be reached."
        if self.indexes.withheld_login:
            fix += " An isolated install is not given your index's login. If it needs that, use a mirror without one."
        # Its log went with the sandbox.
        lines = [line for line in said if line.strip() and "A complete log" not in line]
        text = shorten(indexes.without_logins(self.redactor.text("\n  ".join(lines))), 1500)
        return f"{fix} {self.tool} said:\n  {printable(text) or 'nothing'}"

    def _failure(self, why: str) -> SkilltrialError:
        return SkilltrialError(f"{self.tool} could not install {listing(self.named)} (environment.packages). {why}")


@asynccontextmanager
async def _installer(tool: str, named: Sequence[str], place: Place) -> AsyncIterator[_Installer]:
    environ = {**os.environ, **place.env}
    if place.environment in ON_HOST:
        settings, env = indexes.for_host(environ), place.env
    else:
        settings = indexes.for_isolation(environ, str(SHARED), pip=tool == "pip")
        env = {name: value for name, value in place.env.items() if name == "PATH"}
    setup = SandboxSetup(env, isolation=place.bare_isolation.replace(network=True), shared=settings.shared)
    async with open_sandbox(place.environment, setup) as sandbox:
        yield _Installer(tool, named, sandbox, settings, Redactor(secrets_in(environ).values()))


def _copy_own_pip(folder: Path) -> None:
    pip = importlib.util.find_spec("pip")
    assert pip and pip.origin
    shutil.copytree(Path(pip.origin).parent, folder / "pip", ignore=shutil.ignore_patterns("__pycache__"))


def _take(workspace: Path, folders: Sequence[str], into: Path) -> None:
    for name in folders:
        if (source := workspace / name).is_dir() and not source.is_symlink():
            shutil.move(source, into / name)


def _entries(top: Path, path: str) -> list[Path]:
    folder = top / path
    return sorted(folder.iterdir()) if folder.is_dir() and folder.resolve() == top.resolve() / path else []


def _npmrc(settings: Mapping[str, str]) -> bytes:
    return encode("".join(f"{key}={value}\n" for key, value in settings.items()))


def _prepend(variable: str, folder: str) -> str:
    return f'{variable}="${{0%/bin/*}}/{folder}${{{variable}:+:${variable}}}"'


def _write_command(top: Path, name: str, code: str) -> None:
    write_beneath(top, f"bin/{name}", encode(f"#!/bin/sh\n{code}\n"), executable=True)
