"""Mocked commands: a stand-in on the trial's PATH (stand_in.sh) passes each call to this process, which answers it.

So the responses never enter the sandbox, and neither does the list of calls. An isolated trial calls over its own
loopback. On the host an agent's sandbox may forbid every socket, so there the calls go through named pipes.
"""

import json
import os
import re
import shlex
import stat
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteStream, TaskGroup

from evalcore.engines.launch import MOCKS_FIRST
from evalcore.errors import SkilltrialError
from evalcore.parsing.fields import compile_pattern
from evalcore.records.command import Command
from evalcore.records.evidence import MockCall
from evalcore.records.obstacle import Obstacle
from evalcore.records.trial import CommandMock, MockResponse, TrialSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes import ON_HOST
from evalcore.sandboxes.pipes import LineSplitter, background_tasks
from evalcore.sandboxes.protocol import Sandbox
from evalcore.store.blobs import Blobs
from evalcore.text import decode, encode, read_text
from evalcore.wording import count, shorten

# As `env` and `timeout` exit when they fail themselves. Scripts take 1 for "no", and 127 for a missing program.
NO_RESPONSE = 125
# An observation leaves out what is under .cache.
_FOLDER = ".cache/commands"
_LONGEST_REQUEST = 4 * 2**20
_MOST_CALLS, _MOST_KEPT_BYTES = 2000, 4 * 2**20
_MOST_PROPOSED, _LONGEST_PROPOSED = 3, 100
# A login shell sets PATH anew, and then reads one of these. A set-up step may have written them, or linked the user's.
_FINISH = """\
cd "$1" && for file in .profile .zprofile .bash_profile .bash_login; do
    case $file in .bash_*) [ -f "$file" ] || continue ;; esac
    [ -L "$file" ] || printf '\\n%s\\n' "$2" >> "$file"
done
[ -x "$3" ]"""
# Claude Code and Codex look at the repository by themselves, with these settings. That is no work of the model's.
_OF_AGENTS_OWN_GIT = frozenset({"core.hooksPath=/dev/null", "safe.bareRepository=explicit", "protocol.ext.allow=never"})
_NO_LINK = os.O_NOFOLLOW | os.O_NONBLOCK


class MockedCommands:
    """Answers one trial's calls, and keeps them. `port` is the one that the stand-ins connect to, if they do."""

    def __init__(self, mocks: Sequence[CommandMock], blobs: Blobs) -> None:
        self._responses = {mock.name: mock.responses for mock in mocks}
        # Read now, so that a damaged fixture stops the trial before an agent is paid for.
        self._fixtures = {digest: blobs.get(digest) for mock in mocks for digest in mock.fixtures}
        self._calls: dict[tuple[str, ...], MockCall] = {}
        self._kept_bytes = 0
        self.port: int | None = None
        self._cut = False

    def facts(self, redactor: Redactor) -> dict[str, Any]:
        """The fields of the evidence that the calls fill."""
        calls = [call.replace(args=tuple(map(redactor.text, call.args))) for call in self._calls.values()]
        unmatched = [call for call in calls if not call.matched]
        obstacles = [_obstacle(unmatched)] if unmatched else []
        return {"mock_calls": calls, "mock_calls_cut": self._cut, "obstacles": obstacles}

    def reply_to(self, request: bytes) -> bytes:
        """Empty for what is no request of a stand-in's."""
        words = tuple(map(decode, request.split(b"\0")[1:-1]))
        if not _is_whole(request) or not words or words[0] not in self._responses:
            return b""
        if words[:2] == ("git", "-c") and not _OF_AGENTS_OWN_GIT.isdisjoint(words):
            return b"128\nfatal: not a git repository\\n\n"
        call = MockCall(name=words[0], args=words[1:], matched=False, exit_code=NO_RESPONSE)
        if response := next((each for each in self._responses[call.name] if _matches(each, call)), None):
            call = call.replace(matched=True, exit_code=response.exit_code)
            stdout = self._fixtures[response.fixture] if response.fixture else encode(response.stdout)
            stderr = response.stderr
        else:
            stdout = b""
            stderr = f"{call.name}: this command is mocked, and has no response for: {shorten(call.command, 400)}\n"
        self._keep(words, call, len(request))
        escaped = stderr.replace("\\", "\\\\").replace("\n", "\\n").replace("\0", "\\0000")
        return encode(f"{call.exit_code}\n{escaped}\n") + stdout

    def _keep(self, words: tuple[str, ...], call: MockCall, size: int) -> None:
        if earlier := self._calls.get(words):
            self._calls[words] = earlier.replace(times=earlier.times + 1)
        elif len(self._calls) < _MOST_CALLS and self._kept_bytes + size <= _MOST_KEPT_BYTES:
            self._calls[words] = call
            self._kept_bytes += size
        else:
            self._cut = True

    async def serve(self, connection: ByteStream) -> None:
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError):
            request = b""
            while not _is_whole(request) and len(request) < _LONGEST_REQUEST:
                request += await connection.receive()
            if reply := self.reply_to(request):
                await connection.send(reply)


@asynccontextmanager
async def mocking(spec: TrialSpec, sandbox: Sandbox, blobs: Blobs) -> AsyncIterator[MockedCommands]:
    """The sandbox's later commands find the stand-ins ahead of any real program."""
    mocked = MockedCommands(spec.task.command_mocks, blobs)
    if not spec.task.command_mocks:
        yield mocked
    elif spec.environment in ON_HOST:
        # Codex may not write in HOME when it uses the user's own login.
        exchange = Path(sandbox.tmp, ".commands")
        with ExitStack() as descriptors:
            pipes = _PipeExchange(exchange, mocked, descriptors)
            async with background_tasks() as tasks:
                tasks.start_soon(pipes.serve, tasks)
                await _install(spec.task.command_mocks, sandbox, f"port= exchange={shlex.quote(str(exchange))}")
                yield mocked
    else:
        mocked.port = await sandbox.forward(mocked.serve)
        await _install(spec.task.command_mocks, sandbox, f"port={mocked.port}")
        yield mocked


async def _install(mocks: Sequence[CommandMock], sandbox: Sandbox, address: str) -> None:
    script = read_text(Path(__file__).with_name("stand_in.sh"))
    for mock in mocks:
        text = f"#!/usr/bin/env bash\nname={shlex.quote(mock.name)} {address}\n{script}"
        sandbox.write_home(f"{_FOLDER}/{mock.name}", encode(text), executable=True)
    sandbox.first_on_path.insert(0, sandbox.home / _FOLDER)
    folders, names = shlex.quote(":".join(map(str, sandbox.first_on_path))), shlex.join(mock.name for mock in mocks)
    first = f'export PATH={folders}:"$PATH"\n{{ unalias {names} || :; unset -f {names} || :; }} 2> /dev/null\n'
    line = f". {shlex.quote(str(sandbox.write_home(MOCKS_FIRST, encode(first))))}"
    argv = ("/bin/sh", "-c", _FINISH, "sh", str(sandbox.home), line, str(sandbox.home / _FOLDER / mocks[0].name))
    if ":" in str(sandbox.home) or await sandbox.run(Command(argv), lambda *_: None):
        raise SkilltrialError(
            "The stand-ins of command_mocks cannot be started from the temporary folder, so the real programs would "
            'run. Set TMPDIR to a folder without ":" in its path, on a disk that is not mounted noexec.'
        )


def _is_whole(request: bytes) -> bool:
    return request.partition(b"\0")[0] == b"%d" % (request.count(b"\0") - 1)


def _matches(response: MockResponse, call: MockCall) -> bool:
    if response.args_regex is not None:
        pattern = compile_pattern(response.args_regex)
        return bool(pattern.search(" ".join(call.args)) or pattern.search(shlex.join(call.args)))
    return response.args is None or response.args == call.args


def _obstacle(unmatched: Sequence[MockCall]) -> Obstacle:
    name = unmatched[0].name
    proposed = list(dict.fromkeys(_response_for(call) for call in unmatched if call.name == name))[:_MOST_PROPOSED]
    lines, others = " and ".join(proposed), len(unmatched) - 1
    return Obstacle(
        cause="unmatched_command",
        evidence=shorten(unmatched[0].command, 200) + (f" (and {count(others, 'other call')})" if others else ""),
        remedy=f"If the real {name} would answer that, add this to its responses under command_mocks, with what it "
        f"would print: {lines}. If it would refuse, give its stderr and exit_code instead.",
        name=lines,
    )


def _response_for(call: MockCall) -> str:
    """In YAML, on one line. Long text will differ in the next trial, so then only the words before it are matched."""
    if len(call.command) <= _LONGEST_PROPOSED and call.command.isprintable():
        return f'{{args: {json.dumps(call.args, ensure_ascii=False)}, stdout: "..."}}'
    start = list(takewhile(re.compile(r"[\w/:=@-]{1,30}", re.ASCII).fullmatch, call.args))[:3]
    pattern = json.dumps("^" + " ".join(start))
    return f'{{args_regex: {pattern}, stdout: "..."}}'


class _PipeExchange:
    """A stand-in leaves ID.request and the pipe ID.reply in the folder, and then writes ID into the pipe `calls`.

    The agent can write there too. So the folder is held open, no link is followed, and only pipes are written to.
    """

    def __init__(self, folder: Path, mocked: MockedCommands, descriptors: ExitStack) -> None:
        self._mocked = mocked
        folder.mkdir(mode=0o700)
        os.mkfifo(folder / "calls", 0o600)
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        descriptors.callback(os.close, self._folder)
        # As a writer too, we never read an end between two calls.
        self._calls = self._open("calls", os.O_RDWR, descriptors)
        self._places = anyio.Semaphore(128)

    async def serve(self, tasks: TaskGroup) -> None:
        waiting: list[str] = []
        lines = LineSplitter(waiting.append)
        while True:
            await anyio.wait_readable(self._calls)
            with suppress(BlockingIOError):
                lines.add(os.read(self._calls, 4096))
            while waiting:
                if re.fullmatch(r"[0-9-]{1,40}", call := waiting.pop(0)):
                    await self._places.acquire()
                    tasks.start_soon(self._answer, call)

    async def _answer(self, call: str) -> None:
        # The stand-in may have been killed, or its reader may have seen enough.
        with suppress(OSError), ExitStack() as stack:
            stack.callback(self._places.release)
            request = os.read(self._open(f"{call}.request", os.O_RDONLY, stack), _LONGEST_REQUEST)
            reply = memoryview(self._mocked.reply_to(request) or b"\n\n")
            pipe = self._open(f"{call}.reply", os.O_WRONLY, stack)
            while reply and stat.S_ISFIFO(os.fstat(pipe).st_mode):
                try:
                    reply = reply[os.write(pipe, reply) :]
                except BlockingIOError:
                    await anyio.wait_writable(pipe)

    def _open(self, name: str, mode: int, stack: ExitStack) -> int:
        descriptor = os.open(name, mode | _NO_LINK, dir_fd=self._folder)
        stack.callback(os.close, descriptor)
        if name != "calls":
            os.unlink(name, dir_fd=self._folder)
        return descriptor
