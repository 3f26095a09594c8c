"""`environment.type: none`: a temporary folder on this machine. It separates trials, and confines nothing."""

import os
import re
import shutil
import site
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path, PurePosixPath

import anyio
from anyio.abc import ByteStream, SocketAttribute, TaskGroup

from evalcore.events import Progress
from evalcore.records.command import Command, Program
from evalcore.records.trial import Isolation
from evalcore.sandboxes.background import background_tasks
from evalcore.sandboxes.folders import link_beneath, reap_folders, scratch_root, write_beneath
from evalcore.sandboxes.process import GuardedProcess, LinePipe
from evalcore.sandboxes.protocol import OnConnection, OnLine, SandboxSetup
from evalcore.sandboxes.strace import STRACE_OPTIONS, why_untraceable

# These lead back to the user's own files, or to the repository from which skilltrial was started.
_WITHHELD = re.compile(
    r"XDG_(CONFIG|DATA|STATE|CACHE)_HOME|GIT_(?!SSL|SSH|EXEC_PATH).*|BASH_ENV|ENV|ZDOTDIR|OLDPWD|_"
    r"|SKILL_UP_.*|SKILLTRIAL_.*|MAKEFLAGS|MAKELEVEL|MFLAGS"
)
# Version managers keep their compilers and interpreters under HOME, and stop working when it moves.
_TOOLCHAIN_HOMES = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "ASDF_DATA_DIR": ".asdf", "VOLTA_HOME": ".volta"}


class HostSandbox:
    def __init__(self, root: Path, setup: SandboxSetup, readers: TaskGroup) -> None:
        self.name = root.name
        self.files = Path(setup.workspace or root / "workspace")
        self.workspace, self.home, self.tmp = map(PurePosixPath, (self.files, root / "home", root / "tmp"))
        for folder in (self.workspace, self.home, self.tmp):
            Path(folder).mkdir(exist_ok=True)
        if any(os.path.exists(above / mark) for above in root.parents for mark in (".git", ".claude")):
            # Agents search upwards for skills until they meet a `.git`. Git itself ignores an empty one.
            (root / ".git").mkdir()
        self._env = _inherited_environment() | {
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "PWD": str(self.workspace),
            "GIT_CEILING_DIRECTORIES": str(root),
            "GIT_CONFIG_GLOBAL": str(self.home / ".gitconfig"),
        }
        self._suite_env = setup.env
        self._readers = readers
        self._processes: list[GuardedProcess] = []
        self._forwards: list[tuple[anyio.CancelScope, anyio.Event]] = []
        self.untraced = why_untraceable() if setup.on_trace else None
        self._on_trace = None if self.untraced else setup.on_trace
        self._traces: list[LinePipe] = []

    async def pull(self) -> None:
        """Commands work in `files` itself."""

    async def forward(self, on_connection: OnConnection) -> int:
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        scope, closed = anyio.CancelScope(), anyio.Event()
        self._forwards.append((scope, closed))

        async def handle(connection: ByteStream) -> None:
            async with connection:
                await on_connection(connection)

        async def serve() -> None:
            try:
                with scope:
                    async with listener:
                        await listener.serve(handle)
            finally:
                closed.set()

        self._readers.start_soon(serve)
        return listener.extra(SocketAttribute.local_port)

    def write_home(self, path: str, content: bytes, *, executable: bool = False) -> PurePosixPath:
        write_beneath(Path(self.home), path, content, executable=executable)
        return self.home / path

    async def run(self, command: Command, on_line: OnLine) -> int:
        for path, text in command.home_files.items():
            self.write_home(path, text.encode())
        for path, target in command.home_links.items():
            link_beneath(Path(self.home), path, target)
        kept = {name: value for name, value in self._env.items() if not name.startswith(command.unset_prefixes)}
        process = GuardedProcess(on_line, self._tracer())
        self._processes.append(process)
        env = {**kept, **self._suite_env, **command.env}
        return await process.run(command.argv, command.stdin, self.files, env, self._readers)

    async def stop_processes(self) -> None:
        with anyio.CancelScope(shield=True):
            for process in self._processes:
                process.ask_to_stop()
            while self._processes:
                await self._processes.pop().wait_until_gone()
        while self._traces:
            trace = self._traces.pop()
            os.close(trace.write_end)
            trace.close()
        while self._forwards:
            scope, closed = self._forwards.pop()
            scope.cancel()
            with anyio.CancelScope(shield=True):
                await closed.wait()

    def _tracer(self) -> tuple[str, ...]:
        """The command line for running under strace, if that is wanted."""
        if (on_trace := self._on_trace) is None:
            return ()
        trace = LinePipe("stderr", lambda _, line: on_trace(line))
        self._traces.append(trace)
        self._readers.start_soon(trace.follow)
        # strace opens the pipe by name, so the command does not inherit it.
        output = f"/proc/{os.getpid()}/fd/{trace.write_end}"
        return (shutil.which("strace") or "strace", *STRACE_OPTIONS, "-o", output)


def probe(isolation: Isolation) -> Isolation:
    return isolation


def find_agent(isolation: Isolation, name: str, package: str, on_host: Callable[[], Program]) -> Program:
    return on_host()


def prepare(isolation: Isolation, agent: Program | None, progress: Progress) -> None:
    reap_folders()


@asynccontextmanager
async def open_sandbox(setup: SandboxSetup) -> AsyncIterator[HostSandbox]:
    async with scratch_root(setup.name) as root, background_tasks() as readers:
        sandbox = HostSandbox(root, setup, readers)
        try:
            yield sandbox
        finally:
            await sandbox.stop_processes()


def _inherited_environment() -> dict[str, str]:
    toolchains = {name: Path.home() / folder for name, folder in _TOOLCHAIN_HOMES.items()}
    toolchains["PYTHONUSERBASE"] = Path(site.getuserbase())
    found = {name: str(path) for name, path in toolchains.items() if os.path.isdir(path)}
    return found | {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}
