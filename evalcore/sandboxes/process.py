"""One command on the host, under a guard process, with its output as lines."""

import marshal
import os
import signal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from evalcore.records.command import Stream
from evalcore.sandboxes.guard_source import GUARDS
from evalcore.sandboxes.protocol import CannotStart, OnLine
from evalcore.text import decode

LONGEST_LINE = 32 * 2**20
_CHUNK = 2**16
_TEARDOWN_SECONDS = 3.5


class GuardedProcess:
    """`tracer` is a command line to put before the guard's."""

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
        with ExitStack() as handed_over:
            handed_over.enter_context(guard_end)
            for end in (held_end, *outputs):
                handed_over.callback(os.close, end)
            input_file = file_of(stdin.encode(), handed_over)
            try:
                words = [[*map(os.fsencode, each)] for each in (self._tracer, argv)]
                variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
                request = file_of(marshal.dumps((*words, bytes(cwd), variables)), handed_over)
                GUARDS.request([guard_end.fileno(), held_end, request, input_file, *outputs])
            except (OSError, ValueError) as error:
                raise CannotStart(f"{argv[0]}: {error}") from error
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
            await _see_off(self._lifeline)
        for pipe in self._pipes:
            pipe.close()


class LinePipe:
    def __init__(self, stream: Stream, on_line: OnLine) -> None:
        self._stream: Stream = stream
        self._on_line = on_line
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)
        self._unfinished = bytearray()
        self._open = True

    async def follow(self) -> None:
        with suppress(anyio.ClosedResourceError):
            while self._open:
                await anyio.wait_readable(self._read_end)
                if self._open and self._read() == 0:
                    return

    def drain(self) -> None:
        """Pass on what the pipe holds now. The bound is for a daemon that keeps writing."""
        for _ in range(32):
            if not self._read():
                break
        if self._unfinished:
            self._emit()

    def close(self) -> None:
        self.drain()
        self._open = False
        anyio.notify_closing(self._read_end)
        os.close(self._read_end)

    def _read(self) -> int | None:
        """The number of bytes read: 0 at the end, None if there are none yet."""
        try:
            chunk = os.read(self._read_end, _CHUNK)
        except BlockingIOError:
            return None
        *whole, rest = chunk.split(b"\n")
        for piece in whole:
            self._unfinished += piece
            self._emit()
        self._unfinished += rest
        if len(self._unfinished) > LONGEST_LINE:
            self._emit()
        return len(chunk)

    def _emit(self) -> None:
        line = decode(self._unfinished)
        self._unfinished.clear()
        self._on_line(self._stream, line)


def file_of(content: bytes, stack: ExitStack) -> int:
    """A file cannot fill up as a pipe does when its reader is slow."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file.fileno()


async def _see_off(lifeline: int) -> None:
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
