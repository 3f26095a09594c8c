"""How every environment reads what its commands print, and hands them their input."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from evalcore.records.command import Stream
from evalcore.redaction import Redactor
from evalcore.sandboxes.protocol import OnLine
from evalcore.text import decode

LONGEST_LINE = 32 * 2**20
_CHUNK = 2**16
_KEPT_CHARACTERS = 2**16


class LineSplitter:
    """Turns chunks of bytes into lines of text. A line that goes on past `LONGEST_LINE` is handed on in parts."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._unfinished = bytearray()

    def add(self, data: bytes) -> None:
        *whole, rest = data.split(b"\n")
        for piece in whole:
            self._unfinished += piece
            self._emit()
        self._unfinished += rest
        if len(self._unfinished) > LONGEST_LINE:
            self._emit()

    def finish(self) -> None:
        if self._unfinished:
            self._emit()

    def _emit(self) -> None:
        line = decode(self._unfinished)
        self._unfinished.clear()
        self._on_line(line)


class LinePipe:
    """A pipe whose lines go to `on_line`. The caller hands `write_end` to a process, and closes it."""

    def __init__(self, stream: Stream, on_line: OnLine) -> None:
        self._lines = LineSplitter(partial(on_line, stream))
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)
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
        self._lines.finish()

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
        self._lines.add(chunk)
        return len(chunk)


class Output:
    """Keeps the start of each of a command's streams, and its last line. That is enough to explain a failure."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._start = {"stdout": "", "stderr": ""}
        self._last = {"stdout": "", "stderr": ""}

    def add(self, stream: Stream, line: str) -> None:
        line = self._redactor.text(line)[:_KEPT_CHARACTERS]
        if len(self._start[stream]) < _KEPT_CHARACTERS:
            self._start[stream] += f"{line}\n"
        elif line.strip():
            self._last[stream] = f"[...]\n{line}"

    def text(self, stream: Stream) -> str:
        return self._start[stream] + self._last[stream]


def file_of(content: bytes, stack: ExitStack) -> int:
    """A file cannot fill up as a pipe does when its reader is slow."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file.fileno()


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """They are cancelled when the block ends. The block's own error reaches the caller as it is, not in a group."""
    failure: Exception | None = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except Exception as error:
            failure = error
        finally:
            tasks.cancel_scope.cancel()
    if failure:
        raise failure
