"""What a sandbox is: it starts commands and holds a workspace. It keeps no time."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from evalcore.events import Progress
from evalcore.records.command import Command, Confinement, Program, Stream
from evalcore.records.trial import Isolation

if TYPE_CHECKING:
    from anyio.abc import ByteStream

# Where an isolated sandbox shows the `shared` folders, each under its name.
SHARED = PurePosixPath("/run/shared")
OnLine = Callable[[Stream, str], None]
OnConnection = Callable[["ByteStream"], Awaitable[None]]


@dataclass(frozen=True)
class SandboxSetup:
    """`env` reaches every command. `name` asks for the paths of an earlier sandbox, if they are free.

    `agent` is made available inside, so that a command can start with its path. `on_trace` is given each line
    that strace writes about the sandbox's commands, the last of them before `stop_processes` returns.
    The `private` folders stay out of an isolated agent's sight, even if they lie among the system's.
    The `shared` folders can be read: where they are on the host, and otherwise under SHARED.
    """

    env: Mapping[str, str] = field(default_factory=dict)
    name: str | None = None
    isolation: Isolation = field(default_factory=Isolation)
    agent: Program | None = None
    on_trace: Callable[[str], None] | None = None
    private: tuple[Path, ...] = ()
    workspace: str | None = None  # On the host: a folder of the user's, to work in and leave in place.
    shared: Mapping[str, Path] = field(default_factory=dict)


class CannotStart(Exception):
    """The command's program is missing or cannot be executed."""


class Sandbox(Protocol):
    """One trial's fresh workspace, HOME and temporary folder. No process outlives it."""

    @property
    def name(self) -> str:
        """Opening a sandbox under this name later gives the same paths, which files such as a venv's rely on."""

    @property
    def files(self) -> Path:
        """Where this process reads and writes the workspace. Call `pull` first if a command has run since."""

    @property
    def untraced(self) -> str | None:
        """Why `on_trace` is told nothing or not all, with the fix."""

    @property
    def workspace(self) -> PurePosixPath:
        """The workspace as commands see it."""

    @property
    def home(self) -> PurePosixPath: ...

    @property
    def tmp(self) -> PurePosixPath: ...

    @property
    def first_on_path(self) -> list[PurePosixPath]:
        """Folders that later commands get at the start of their PATH, even of one that the suite sets. Add to it."""

    async def pull(self) -> None:
        """Make `files` show what commands have left. What is then written there, the next command finds."""

    async def forward(self, on_connection: OnConnection) -> int:
        """Listen on the loopback that commands see, and return the port. This ends with `stop_processes`.

        Each connection is handled in a task of its own, and closed afterwards.
        """

    def write_home(self, path: str, content: bytes, *, executable: bool = False) -> PurePosixPath:
        """Put a file under HOME, and return its path as commands see it. It follows no link that a command left."""

    async def run(self, command: Command, on_line: OnLine) -> int:
        """Run a command in the workspace and return its exit code, or minus the signal that killed it.

        Raises CannotStart. What it leaves running goes on until `stop_processes`, as it does itself when cancelled.
        """

    async def stop_processes(self) -> None:
        """End all that commands have started here, daemons included. Works while cancelled."""


def with_first_on_path(env: dict[str, str], folders: Sequence[PurePosixPath]) -> dict[str, str]:
    return {**env, "PATH": ":".join([*map(str, folders), env.get("PATH") or os.defpath])} if folders else env


@runtime_checkable
class LeavesConfiningToAgent(Protocol):
    """A sandbox that contains nothing by itself, and has the agent's own sandbox do it."""

    confinement: Confinement


class Environment(Protocol):
    """The module behind an `environment.type`. Its functions raise SkilltrialError with the cause and the fix."""

    def probe(self, isolation: Isolation) -> Isolation:
        """Find out by trying whether this works here, and pin what could change during a run. Builds nothing."""

    def find_agent(self, isolation: Isolation, name: str, package: str, on_host: Callable[[], Program]) -> Program:
        """The program that trials will run. `on_host` looks for it on this machine, and raises if it is not there."""

    def prepare(self, isolation: Isolation, agent: Program | None, progress: Progress) -> None:
        """Once before a run's trials: remove what a killed run left, and build what they all need."""

    def open_sandbox(self, setup: SandboxSetup) -> AbstractAsyncContextManager[Sandbox]: ...
