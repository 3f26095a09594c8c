"""Turns what a command and its strace write in a container into lines."""

import secrets
from collections.abc import Callable
from contextlib import closing

import anyio

from evalcore.records.command import Stream
from evalcore.sandboxes.docker.channel import Channel
from evalcore.sandboxes.process import LONGEST_LINE
from evalcore.sandboxes.protocol import OnLine
from evalcore.text import decode

# The pipe can be opened only for writing, so no command can take lines out of it.
READ_TRACE = 'mkfifo -m 622 "$1" && echo && exec < "$1" && rm "$1" && exec cat'


class Lines:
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


class CommandOutput:
    """The other end of inside/run.sh. Once `ended` is set, `report` is what that said, or empty if it was killed."""

    def __init__(self, on_line: OnLine) -> None:
        self.mark = secrets.token_hex(16)
        self.ended = anyio.Event()
        self.report = ""
        self._on_line = on_line
        self._reported: set[Stream] = set()

    async def follow(self, channel: Channel) -> None:
        lines = {
            "stdout": Lines(lambda line: self._take("stdout", line)),
            "stderr": Lines(lambda line: self._take("stderr", line)),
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


async def follow_trace(channel: Channel, on_trace: Callable[[str], None]) -> None:
    lines = Lines(on_trace)
    with closing(channel):
        while chunk := await channel.receive():
            if chunk[0] == "stdout":
                lines.add(chunk[1])
    lines.finish()
