"""One trial's sandbox. A single bubblewrap lasts as long as it does, so that its commands share files and daemons."""

import marshal
import os
import shutil
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path, PurePosixPath

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketListener, TaskGroup

from evalcore.errors import SkilltrialError
from evalcore.records.command import Command
from evalcore.sandboxes.bubblewrap import view
from evalcore.sandboxes.bubblewrap.launch import Bubblewrap, NotStarted, command_line, start_error
from evalcore.sandboxes.folders import link_beneath, scratch_root, write_beneath
from evalcore.sandboxes.pipes import LinePipe, background_tasks, file_of
from evalcore.sandboxes.protocol import CannotStart, OnConnection, OnLine, SandboxSetup, with_first_on_path
from evalcore.wording import quote

# More wait their turn, so that a command cannot use up skilltrial's descriptors.
_MOST_CONNECTIONS = 128
_GONE = "the sandbox has ended, perhaps for lack of memory"


class BubblewrapSandbox:
    workspace, home, tmp = view.WORKSPACE, view.HOME, view.TMP

    def __init__(self, root: Path, setup: SandboxSetup, readers: TaskGroup) -> None:
        self.name = root.name
        self.first_on_path: list[PurePosixPath] = []
        self.files, self._home = root / self.workspace.name, root / self.home.name
        self.untraced: str | None = None
        self._root, self._setup, self._readers = root, setup, readers
        self._pipes: list[LinePipe] = []
        self._forwards: list[tuple[anyio.CancelScope, anyio.Event]] = []
        self._bubblewrap: Bubblewrap

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.files.mkdir()
        self._home.mkdir()
        argv = command_line(self._root, self._setup)
        if not (self._setup.on_trace and await self._start_traced(argv)):
            try:
                await self._start(argv, None)
            except NotStarted as error:
                raise start_error(str(error)) from error
        try:
            yield
        finally:
            await self.stop_processes()
            await self._bubblewrap.close()

    async def pull(self) -> None:
        """`files` is the folder that is mounted as the workspace."""

    async def forward(self, on_connection: OnConnection) -> int:
        """The socket is made inside and accepted from here, so no relay carries the bytes."""
        said, descriptors = await self._bubblewrap.answer(self._bubblewrap.send("listen"))
        if not descriptors:
            raise SkilltrialError(f"No port could be opened in the sandbox ({said or _GONE}). Run again.")
        listener = await SocketListener.from_socket(socket.socket(fileno=descriptors[0]))
        self._forwards.append(forward := (anyio.CancelScope(), anyio.Event()))
        self._readers.start_soon(_serve, listener, on_connection, *forward)
        return listener.extra(SocketAttribute.local_port)

    def write_home(self, path: str, content: bytes, *, executable: bool = False) -> PurePosixPath:
        write_beneath(self._home, path, content, executable=executable)
        return self.home / path

    async def run(self, command: Command, on_line: OnLine) -> int:
        for path, text in command.home_files.items():
            self.write_home(path, text.encode())
        for path, target in command.home_links.items():
            link_beneath(self._home, path, target)
        pipes = [LinePipe("stdout", on_line), LinePipe("stderr", on_line)]
        self._pipes += pipes
        with ExitStack() as handed_over:
            for pipe in pipes:
                handed_over.callback(os.close, pipe.write_end)
                self._readers.start_soon(pipe.follow)
            files = [file_of(content, handed_over) for content in (self._describe(command), command.stdin.encode())]
            request = self._bubblewrap.send("run", *files, *(pipe.write_end for pipe in pipes))
        word, _, detail = (await self._bubblewrap.answer(request))[0].partition(" ")
        if word == "error":
            raise CannotStart(f"{command.argv[0]}: {detail}")
        for pipe in pipes:
            if pipe in self._pipes:
                pipe.drain()
        if not word:
            on_line("stderr", f"skilltrial: {_GONE}")
        return int(detail) if word else -signal.SIGKILL

    async def stop_processes(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._bubblewrap.stop_commands()
            while self._pipes:
                self._pipes.pop().close()
            while self._forwards:
                scope, closed = self._forwards.pop()
                scope.cancel()
                await closed.wait()

    def _describe(self, command: Command) -> bytes:
        usual = view.variables(self._setup)
        kept = {name: value for name, value in usual.items() if not name.startswith(command.unset_prefixes)}
        env = with_first_on_path({**kept, **self._setup.env, **command.env}, self.first_on_path)
        argv = [os.fsencode(word) for word in command.argv]
        return marshal.dumps((argv, {os.fsencode(name): os.fsencode(value) for name, value in env.items()}))

    async def _start_traced(self, argv: list[str]) -> bool:
        strace = shutil.which("strace")
        if not strace:
            self.untraced = "strace is not on PATH. Install it, as with `sudo apt install strace`."
            return False
        try:
            await self._start(argv, os.path.abspath(strace))
        except NotStarted as error:
            self.untraced = (
                f"strace could not trace the sandbox: {quote(str(error))}. Use a current strace, outside any debugger "
                "or other tracer, with the sysctl kernel.yama.ptrace_scope below 2."
            )
        return not self.untraced

    async def _start(self, argv: list[str], strace: str | None) -> None:
        self._bubblewrap = Bubblewrap(self._setup.on_trace)
        try:
            await self._bubblewrap.start(argv, strace, self._readers)
        except BaseException:
            await self._bubblewrap.close()
            raise


async def _serve(
    listener: SocketListener, on_connection: OnConnection, scope: anyio.CancelScope, closed: anyio.Event
) -> None:
    places = anyio.Semaphore(_MOST_CONNECTIONS)

    async def handle(connection: ByteStream) -> None:
        with suppress(anyio.BrokenResourceError, anyio.EndOfStream):
            async with connection:
                await on_connection(connection)
        places.release()

    try:
        with scope:
            async with listener, anyio.create_task_group() as handlers:
                while True:
                    await places.acquire()
                    handlers.start_soon(handle, await listener.accept())
    finally:
        closed.set()


@asynccontextmanager
async def open_sandbox(setup: SandboxSetup) -> AsyncIterator[BubblewrapSandbox]:
    async with scratch_root(setup.name) as root, background_tasks() as readers:
        sandbox = BubblewrapSandbox(root, setup, readers)
        async with sandbox.running():
            yield sandbox
