"""One trial's temporary folder on this machine, and the guarded processes that work in it."""

import atexit
import importlib.util
import marshal
import os
import re
import shutil
import signal
import site
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path, PurePosixPath
from subprocess import DEVNULL

import anyio
from anyio.abc import ByteStream, SocketAttribute, TaskGroup

from evalcore.records.command import Command
from evalcore.sandboxes.folders import link_beneath, scratch_root, short_tmp, write_beneath
from evalcore.sandboxes.pipes import LinePipe, background_tasks, file_of
from evalcore.sandboxes.protocol import CannotStart, OnConnection, OnLine, SandboxSetup, with_first_on_path
from evalcore.sandboxes.strace import STRACE_OPTIONS, why_untraceable
from evalcore.version_managers import copy_version_files, manager_variables

# These lead back to the user's own files, or to the repository from which skilltrial was started.
_WITHHELD = re.compile(
    r"XDG_(CONFIG|DATA|STATE|CACHE)_HOME|GIT_(?!SSL|SSH|EXEC_PATH).*|BASH_ENV|ENV|ZDOTDIR|OLDPWD|_"
    r"|SKILL_UP_.*|SKILLTRIAL_.*|MAKEFLAGS|MAKELEVEL|MFLAGS"
)
_TEARDOWN_SECONDS = 3.5


class HostSandbox:
    def __init__(self, root: Path, tmp: Path, setup: SandboxSetup, readers: TaskGroup) -> None:
        self.name = root.name
        self.first_on_path: list[PurePosixPath] = []
        self.files = Path(setup.workspace or root / "workspace")
        self.workspace, self.home, self.tmp = map(PurePosixPath, (self.files, root / "home", tmp))
        for folder in (self.workspace, self.home, self.tmp):
            Path(folder).mkdir(exist_ok=True)
        if any(os.path.exists(above / mark) for above in root.parents for mark in (".git", ".claude")):
            # Agents search upwards for skills until they meet a `.git`. Git itself ignores an empty one.
            (root / ".git").mkdir()
        copy_version_files(root, Path(self.home))
        self._env = _inherited_variables() | {
            **manager_variables((root, self.files)),
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "PWD": str(self.workspace),
            "GIT_CEILING_DIRECTORIES": os.pathsep.join(map(str, dict.fromkeys((root, tmp.parent)))),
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
        env = with_first_on_path({**kept, **self._suite_env, **command.env}, self.first_on_path)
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


def start_fork_server() -> None:
    _FORK_SERVER.start()


@asynccontextmanager
async def open_sandbox(setup: SandboxSetup) -> AsyncIterator[HostSandbox]:
    async with scratch_root(setup.name) as root, short_tmp(root) as tmp, background_tasks() as readers:
        sandbox = HostSandbox(root, tmp, setup, readers)
        try:
            yield sandbox
        finally:
            await sandbox.stop_processes()


def _inherited_variables() -> dict[str, str]:
    # Python finds the packages of `pip install --user` through HOME.
    found = {"PYTHONUSERBASE": site.getuserbase()} if os.path.isdir(site.getuserbase()) else {}
    return found | {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}


class GuardedProcess:
    """One command under a guard (guard.py), which ends all that it starts.

    `tracer` is a command line to put before the guard's.
    """

    def __init__(self, on_line: OnLine, tracer: Sequence[str] = ()) -> None:
        self._on_line, self._tracer = on_line, tracer
        self._lifeline: int | None = None
        self._control: socket.socket | None = None
        self._pipes: list[LinePipe] = []

    async def run(self, argv: Sequence[str], stdin: str, cwd: Path, env: Mapping[str, str], readers: TaskGroup) -> int:
        """Returns when the command exits, even if a daemon that it started still holds its output open."""
        self._control, guard_end = socket.socketpair()
        self._lifeline, held_end = os.pipe()
        self._pipes = [LinePipe("stdout", self._on_line), LinePipe("stderr", self._on_line)]
        outputs = [pipe.write_end for pipe in self._pipes]
        with guard_end, ExitStack() as handed_over:
            for end in (held_end, *outputs):
                handed_over.callback(os.close, end)
            input_file = file_of(stdin.encode(), handed_over)
            try:
                words = [[*map(os.fsencode, each)] for each in (self._tracer, argv)]
                variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
                request = file_of(marshal.dumps((*words, bytes(cwd), variables)), handed_over)
                _FORK_SERVER.request([guard_end.fileno(), held_end, request, input_file, *outputs])
            except (OSError, ValueError) as error:
                raise CannotStart(f"{argv[0]}: {error}") from error
            handed_over.close()
            # macOS may close a socket that only a message refers to, which the guard would take for "stop".
            # So our copy stays open until the guard has spoken.
            await anyio.wait_readable(self._lifeline)
        for pipe in self._pipes:
            readers.start_soon(pipe.follow)
        await anyio.wait_readable(self._control)
        word, _, detail = self._control.recv(1024).decode().strip().partition(" ")
        if word == "error":
            raise CannotStart(f"{argv[0]}: {detail}")
        for pipe in self._pipes:
            pipe.drain()
        return int(detail) if word == "exit" else -signal.SIGKILL

    def ask_to_stop(self) -> None:
        if self._control:
            self._control.close()

    async def wait_until_gone(self) -> None:
        if self._lifeline is not None:
            await _wait_for_guard(self._lifeline)
        for pipe in self._pipes:
            pipe.close()


async def _wait_for_guard(lifeline: int) -> None:
    """Wait for a guard to end, and kill one that does not."""
    pid = b""
    with anyio.move_on_after(_TEARDOWN_SECONDS) as patience:
        while True:
            await anyio.wait_readable(lifeline)
            if not (said := os.read(lifeline, 32)):
                break
            pid = said
    os.close(lifeline)
    if patience.cancelled_caught and pid:
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


class _ForkServer:
    """The one process, started on first use at the latest, that forks the guards of this process's commands."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> None:
        with self._lock:
            self._running = self._running or _start_fork_server()

    def request(self, descriptors: Sequence[int]) -> None:
        with self._lock:
            try:
                self._send(descriptors)
            except ConnectionError:
                # On the host, an agent can kill it.
                self.close()
                self._send(descriptors)

    def close(self) -> None:
        """The guards that it has forked go on."""
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            process.kill()
            process.wait()

    def _send(self, descriptors: Sequence[int]) -> None:
        self._running = self._running or _start_fork_server()
        socket.send_fds(self._running[1], [b"."], descriptors)


def _start_fork_server() -> tuple[subprocess.Popen[bytes], socket.socket]:
    psutil = importlib.util.find_spec("psutil")
    assert psutil and psutil.origin
    # -I and -S keep the suite's PYTHONPATH out and halve the start-up time.
    program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))]
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [*program, str(Path(psutil.origin).parent.parent), str(theirs.fileno())],
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=DEVNULL,
            cwd="/",
            pass_fds=[theirs.fileno()],
            # Ctrl-C must reach skilltrial alone, or an interrupted agent would look like a crashed one.
            start_new_session=True,
        )
    return process, ours


_FORK_SERVER = _ForkServer()
atexit.register(_FORK_SERVER.close)
