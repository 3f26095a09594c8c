"""What a set-up step or a script judge prints."""

from evalcore.records.command import Stream
from evalcore.redaction import Redactor

_KEPT_CHARACTERS = 2**16


class Output:
    """The start of each stream and its last line: enough to explain a failure."""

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
