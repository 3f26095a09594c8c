"""`environment.type: confined`: a folder on this machine, as in `none`, to which the agent's own sandbox keeps it.

This module only says what is to be hidden. The engine turns that into its agent's settings, so set-up steps and
script judges, which no agent starts, are not confined.
"""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

import anyio

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError
from evalcore.records.command import Command, Confinement
from evalcore.records.trial import Isolation
from evalcore.sandboxes import host
from evalcore.sandboxes.folders import trial_parents
from evalcore.sandboxes.host import find_agent, prepare
from evalcore.sandboxes.protocol import OnLine, Sandbox, SandboxSetup
from evalcore.text import read_text

__all__ = ["find_agent", "open_sandbox", "prepare", "probe"]


def probe(isolation: Isolation) -> Isolation:
    """Whether an agent's own sandbox works can be tried only once the engine is connected."""
    if isolation.observe:
        raise SkilltrialError(
            Argument("observe"), " does not work in confined, where the agent's sandbox hides what its commands try."
        )
    return isolation


@asynccontextmanager
async def open_sandbox(setup: SandboxSetup) -> AsyncIterator[Sandbox]:
    async with host.open_sandbox(setup) as sandbox:
        yield cast("Sandbox", _ConfinedSandbox(sandbox, setup))


class _ConfinedSandbox:
    """The host's sandbox, with a `confinement`."""

    def __init__(self, sandbox: Sandbox, setup: SandboxSetup) -> None:
        self._sandbox = sandbox
        self._litter: set[str] = set()
        private = [folder.resolve() for folder in setup.private]
        histories = [history for folder in private for history in _git_histories(folder)]
        needed = (*_programs(setup), *setup.shared.values())
        self.confinement = Confinement((*private, *histories), trial_parents(), needed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sandbox, name)

    async def run(self, command: Command, on_line: OnLine) -> int:
        self._litter.update(command.litter)
        return await self._sandbox.run(command, on_line)

    async def stop_processes(self) -> None:
        await self._sandbox.stop_processes()
        with anyio.CancelScope(shield=True):
            while self._litter:
                await anyio.to_thread.run_sync(_remove_empty, self._sandbox.files, Path(self._litter.pop()))


def _remove_empty(workspace: Path, litter: Path) -> None:
    """Removes that relative path from every folder, with as much of it as is then empty. It follows no link."""
    for folder, _, _ in os.walk(workspace, topdown=False):
        if (found := Path(folder)).match(str(litter)):
            with suppress(OSError):
                for each in (found, *found.parents)[: len(litter.parts)]:
                    each.rmdir()


def _git_histories(folder: Path) -> Iterator[Path]:
    """`git show` would give away what is hidden in the working tree."""
    for git in (above / ".git" for above in (folder, *folder.parents)):
        if os.path.isdir(git):
            yield git
        # In a linked worktree or a submodule, a file says where the history is.
        with suppress(OSError, ValueError):
            own = git.parent / read_text(git).removeprefix("gitdir:").strip()
            if (own / "HEAD").is_file():
                yield own
                yield own / read_text(own / "commondir").strip()


def _programs(setup: SandboxSetup) -> Iterator[Path]:
    """The agent and an active virtual environment, since either may be installed in a folder that is hidden."""
    from evalcore.sandboxes.bubblewrap.view import installation

    if setup.agent:
        yield from installation(Path(setup.agent.path), setup.agent.version).needs
    for folder in map(Path, os.get_exec_path({**os.environ, **setup.env})):
        if folder.is_absolute() and os.path.isfile(folder.parent / "pyvenv.cfg"):
            yield folder.parent
