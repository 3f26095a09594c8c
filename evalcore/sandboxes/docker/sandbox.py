"""A trial's sandbox in a container of its own."""

import secrets
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

import anyio
from anyio import from_thread, to_thread
from anyio.abc import TaskGroup, TaskStatus

from evalcore.errors import SkilltrialError
from evalcore.records.command import Command, Stream
from evalcore.sandboxes.docker import agents
from evalcore.sandboxes.docker.container import (
    AGENT_USER,
    HELPER_USER,
    HOME,
    OURS,
    Channel,
    Container,
    connect,
    explained,
    script,
)
from evalcore.sandboxes.docker.files import Archive, WorkspaceSync
from evalcore.sandboxes.docker.images import image_of, why_untraceable
from evalcore.sandboxes.docker.relay import Relay, start_relay
from evalcore.sandboxes.folders import scratch_root
from evalcore.sandboxes.pipes import LineSplitter, background_tasks
from evalcore.sandboxes.protocol import SHARED, CannotStart, OnConnection, OnLine, SandboxSetup, with_first_on_path
from evalcore.sandboxes.strace import STRACE_OPTIONS
from evalcore.text import encode

_TEARDOWN_SECONDS = 5
# Linux refuses to start a program with a longer argument or variable.
_LONGEST_ARGUMENT = 128 * 2**10 - 1
# The pipe can be opened only for writing, so no command can take lines out of it.
_READ_TRACE = 'mkfifo -m 622 "$1" && echo && exec < "$1" && rm "$1" && exec cat'
_Result = TypeVar("_Result")


class DockerSandbox:
    def __init__(self, root: Path, container: Container, setup: SandboxSetup, tasks: TaskGroup) -> None:
        self.name = root.name
        self.first_on_path: list[PurePosixPath] = []
        self.files = root / "workspace"
        self.files.mkdir()
        self.workspace, self.home, self.tmp = (
            PurePosixPath(setup.isolation.workspace_mount),
            HOME,
            PurePosixPath("/tmp"),
        )
        self.untraced: str | None = None
        self._container, self._setup, self._tasks = container, setup, tasks
        self._sync = WorkspaceSync(self.files, container, self.workspace, from_thread.check_cancelled)
        self._moving_files = anyio.Lock()
        self._readers: list[anyio.Event] = []
        self._forwards: list[anyio.CancelScope] = []
        self._running = self._stale = self._agent_has_run = False
        self._unsent = Archive()
        self._unsent.add_folder(self.workspace)
        self._unsent.add_folder(HOME, 0o700)
        self._unsent.add_folder(self.tmp, 0o1777, user=0)
        self._unsent.add_folder(OURS, user=HELPER_USER)
        # Programs that look up their own user fail without an entry.
        users = f"agent:x:{AGENT_USER}:{AGENT_USER}::{HOME}:{container.programs['bash']}\n{container.users}\n"
        self._unsent.add_file(PurePosixPath("/etc/passwd"), users.encode(), 0o644, user=0)

    async def start(self) -> None:
        for name, folder in self._setup.shared.items():
            await to_thread.run_sync(self._unsent.add_read_only, SHARED / name, folder)
        if self._setup.on_trace:
            self.untraced = await _in_thread(why_untraceable, self._container, self._setup.isolation)
        if entrypoint := self._setup.isolation.entrypoint:
            await self._push()
            self._running = self._stale = True
            start = 'type -P -- "$1" > /dev/null && cd "$PWD_" && unset PWD_ && { "$@" &> /dev/null & }'
            env = {**self._base_env(), **self._setup.env, "PWD_": str(self.workspace)}
            if not (await _in_thread(partial(self._container.output, start, *entrypoint, env=env)))[0]:
                raise SkilltrialError(f"The image has no program {entrypoint[0]}. Fix environment.entrypoint.")

    async def pull(self) -> None:
        if self._stale:
            await self._push()
            # Until the agent starts, only the suite's set-up steps have written, and their work is recorded whole.
            limited = self._agent_has_run or not self._setup.agent
            async with self._moving_files:
                await _in_thread(partial(self._sync.pull, limited=limited))
            self._stale = self._running

    async def forward(self, on_connection: OnConnection) -> int:
        relay = Relay(await _in_thread(start_relay, self._container), on_connection)
        scope = anyio.CancelScope()
        self._forwards.append(scope)

        async def serve(task_status: TaskStatus[int]) -> None:
            with scope:
                await relay.serve(task_status)

        port: int = await self._tasks.start(serve)
        return port

    def write_home(self, path: str, content: bytes, *, executable: bool = False) -> PurePosixPath:
        self._unsent.add_file(self._in_home(path), content, 0o700 if executable else 0o600)
        return HOME / path

    async def run(self, command: Command, on_line: OnLine) -> int:
        argv, env = self._argv(command), self._env(command)
        if any("\0" in text or len(encode(text)) > _LONGEST_ARGUMENT for text in (*argv, *env)):
            raise CannotStart(f"{command.argv[0]}: an argument or variable is too long, or has a null byte")
        stdin = self._stage(command)
        await self._push()
        output = _CommandOutput(on_line)
        self._running = self._stale = True
        with anyio.CancelScope(shield=True):
            arguments = (script("run.sh"), stdin, argv[0], *await self._tracer(), *argv)
            start = partial(self._container.bash, *arguments, env=env, folder=str(self.workspace), mark=output.mark)
            self._read(partial(output.follow, await _in_thread(start)))
        await output.ended.wait()
        word, _, detail = output.report.partition(" ")
        if word == "error":
            raise CannotStart(f"{command.argv[0]}: {detail}")
        exit_code, memory_kills = map(int, detail.split()) if word else (-signal.SIGKILL, 0)
        if memory_kills:
            limit = self._setup.isolation.memory_mb
            on_line("stderr", f"Out of memory: a process was killed at the container's limit of {limit} MB.")
        return exit_code

    async def stop_processes(self) -> None:
        with anyio.move_on_after(_TEARDOWN_SECONDS, shield=True):
            if self._running:
                self._running = False
                await to_thread.run_sync(self._container.stop_processes, abandon_on_cancel=True)
            while self._readers:
                await self._readers.pop().wait()
        while self._forwards:
            self._forwards.pop().cancel()

    def _argv(self, command: Command) -> tuple[str, ...]:
        agent = self._setup.agent
        if not agent or command.argv[0] != agent.path:
            return command.argv
        self._agent_has_run = True
        return (agents.path_inside(agent), *command.argv[1:])

    def _base_env(self) -> dict[str, str]:
        ours = {"HOME": str(HOME), "TMPDIR": str(self.tmp), "PWD": str(self.workspace), "USER": "agent"}
        return {"LANG": "C.UTF-8", **self._container.env, **ours, "SHELL": self._container.programs["bash"]}

    def _env(self, command: Command) -> list[str]:
        kept = {name: value for name, value in self._base_env().items() if not name.startswith(command.unset_prefixes)}
        env = with_first_on_path({**kept, **self._setup.env, **command.env}, self.first_on_path)
        if "PATH" in env and agents.is_added(self._setup.agent):
            env["PATH"] += f":{agents.ADDED_PROGRAMS}"
        return [*(self._container.env.keys() - env.keys()), *(f"{name}={value}" for name, value in env.items())]

    def _stage(self, command: Command) -> str:
        """Queue the command's files, and return the path of its input."""
        for path, text in command.home_files.items():
            self.write_home(path, text.encode())
        for path, target in command.home_links.items():
            self._unsent.add_link(self._in_home(path), target)
        if not command.stdin:
            return "/dev/null"
        self._unsent.add_file(stdin := OURS / f"input-{secrets.token_hex(4)}", command.stdin.encode(), 0o400)
        return str(stdin)

    def _in_home(self, path: str) -> PurePosixPath:
        for folder in reversed(PurePosixPath(path).parents[:-1]):
            self._unsent.add_folder(HOME / folder)
        return HOME / path

    async def _push(self) -> None:
        async with self._moving_files:
            await _in_thread(self._sync.push, self._unsent)

    async def _tracer(self) -> tuple[str, ...]:
        """What goes before a command to have it traced."""
        if not self._setup.on_trace or self.untraced:
            return ()
        pipe = str(OURS / f"trace-{secrets.token_hex(4)}")
        channel = await _in_thread(partial(self._container.bash, _READ_TRACE, pipe, user=HELPER_USER))
        if await channel.receive() != ("stdout", b"\n"):
            channel.close()
            self.untraced = "The container could not start the reader of a trace. Allow it more processes."
            return ()
        self._read(partial(_follow_trace, channel, self._setup.on_trace))
        # With -DD the command keeps strace's place, so that its end is seen while its daemons are still traced.
        return (self._container.programs["strace"], "-DD", *STRACE_OPTIONS, "-o", pipe, "--")

    def _read(self, follow: Callable[[], Awaitable[None]]) -> None:
        done = anyio.Event()
        self._readers.append(done)

        async def read() -> None:
            try:
                await follow()
            finally:
                done.set()

        self._tasks.start_soon(read)


async def _in_thread(function: Callable[..., _Result], *arguments: object) -> _Result:
    with explained():
        return await to_thread.run_sync(function, *arguments)


@asynccontextmanager
async def open_sandbox(setup: SandboxSetup) -> AsyncIterator[DockerSandbox]:
    async with scratch_root(setup.name) as root, AsyncExitStack() as stack:
        api = stack.enter_context(await _in_thread(connect))
        image = await _in_thread(agents.image_with, api, image_of(setup.isolation), setup.isolation, setup.agent)
        container = Container(api, image, setup.isolation)
        stack.push_async_callback(_clean_up, container.remove)
        await _in_thread(container.start)
        sandbox = DockerSandbox(root, container, setup, await stack.enter_async_context(background_tasks()))
        try:
            await sandbox.start()
            yield sandbox
        finally:
            await sandbox.stop_processes()


async def _clean_up(function: Callable[[], None]) -> None:
    with anyio.CancelScope(shield=True):
        await to_thread.run_sync(function)


class _CommandOutput:
    """The other end of inside/run.sh. Once `ended` is set, `report` is what that said, or empty if it was killed."""

    def __init__(self, on_line: OnLine) -> None:
        self.mark = secrets.token_hex(16)
        self.ended = anyio.Event()
        self.report = ""
        self._on_line = on_line
        self._reported: set[Stream] = set()

    async def follow(self, channel: Channel) -> None:
        lines = {
            "stdout": LineSplitter(lambda line: self._take("stdout", line)),
            "stderr": LineSplitter(lambda line: self._take("stderr", line)),
        }
        try:
            while chunk := await channel.receive():
                lines[chunk[0]].add(chunk[1])
        finally:
            channel.close()
            for each in lines.values():
                each.finish()
            self.ended.set()

    def _take(self, stream: Stream, line: str) -> None:
        text, marked, report = line.partition(self.mark)
        if text or not marked:
            self._on_line(stream, text)
        if marked:
            self.report = report
            self._reported.add(stream)
            if len(self._reported) == 2:
                self.ended.set()


async def _follow_trace(channel: Channel, on_trace: Callable[[str], None]) -> None:
    lines = LineSplitter(on_trace)
    with closing(channel):
        while chunk := await channel.receive():
            if chunk[0] == "stdout":
                lines.add(chunk[1])
    lines.finish()
