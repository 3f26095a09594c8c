"""Gives a trial or a judge the installed packages.

Python finds them through a small virtual environment of the trial's own. So they hold under `python3 -I`, stay out of
other Pythons, and `pip install` neither refuses nor changes the machine's Python.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import PurePosixPath

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.packages.cache import Installed, installed
from evalcore.packages.install import OWN_FOLDER
from evalcore.packages.runtimes import Place
from evalcore.records.command import Command
from evalcore.sandboxes import ON_HOST, open_sandbox
from evalcore.sandboxes.protocol import SHARED, Sandbox, SandboxSetup
from evalcore.wording import quote

_NAME = "packages"
_MAKE_VENV = """
import glob, sys, venv
own, *libraries = sys.argv[1:]
venv.create(own, symlinks=True)
with open(glob.glob(glob.escape(own) + "/lib/*/site-packages")[0] + "/provided.pth", "w") as file:
    file.writelines("import site; site.addsitedir(%a)\\n" % folder for folder in libraries)
"""
# npm rewrites its cache's index even to read it.
_MAKE_NPM_CACHE = """own=$1/npm-cache/_cacache provided=$2/npm-cache/_cacache
mkdir -p "$1/lib" "$own" && cp -R "$provided/index-v5" "$own" && chmod -R u+w "$own"
ln -s "$provided/content-v2" "$own"
"""


@asynccontextmanager
async def open_with_packages(environment: str, setup: SandboxSetup, *, exactly: bool) -> AsyncIterator[Sandbox]:
    """A machine that lacks them, such as a cluster's worker, installs them first."""
    assert setup.isolation.packages
    place = Place(environment, setup.isolation, setup.env)
    found = await installed(setup.isolation.packages, place, Progress(), exactly=exactly)
    inside = PurePosixPath(found.folder) if environment in ON_HOST else SHARED / _NAME
    env = {**_variables(found, inside, network=setup.isolation.network), **setup.env}
    lent = replace(setup, env=env, shared={**setup.shared, _NAME: found.folder})
    async with open_sandbox(environment, lent) as sandbox:
        own = sandbox.home / OWN_FOLDER
        if python := found.runtimes.python:
            libraries = (str(inside / "python"), *python.libraries, str(inside / "installer"))
            await _run(sandbox, python.program, "-I", "-c", _MAKE_VENV, str(own), *libraries)
        if found.runtimes.node and not setup.isolation.network:
            await _run(sandbox, "bash", "-c", _MAKE_NPM_CACHE, "bash", str(own), str(inside))
        # A confined agent's own program is outside its sandbox, and must not find what a command has written.
        writable = [] if environment == "confined" else [own / "bin"]
        sandbox.first_on_path.extend([*writable, inside / "bin", inside / "python/bin", inside / "node_modules/.bin"])
        yield sandbox


def _variables(found: Installed, inside: PurePosixPath, *, network: bool) -> dict[str, str]:
    """Without a network, installers are sent to the copies in the cache, and fail at once on anything else."""
    env: dict[str, str] = {}
    if found.runtimes.python and not network:
        wheels = (inside / "wheels").as_uri()
        env |= {"PIP_FIND_LINKS": wheels, "PIP_NO_INDEX": "1", "UV_FIND_LINKS": wheels, "UV_OFFLINE": "1"}
    if found.runtimes.node:
        env |= {"npm_config_prefix": f"~/{OWN_FOLDER}"}
    if found.runtimes.node and not network:
        env |= {"npm_config_cache": f"~/{OWN_FOLDER}/npm-cache", "npm_config_globalconfig": str(inside / "npmrc")}
        env |= {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    return env


async def _run(sandbox: Sandbox, *argv: str) -> None:
    said: list[str] = []
    if await sandbox.run(Command(argv), lambda _, line: said.append(line)):
        raise SkilltrialError(
            f"The packages could not be made ready for a trial: {quote(' '.join(said[-3:]))}. Check the disk's space, "
            "and that Python has its module venv."
        )
