"""JavaScript's regular expressions. They backtrack, so they are matched in a process with a time limit."""

import atexit
import json
import re
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from evalcore.checks.verdict import judge_fault
from evalcore.parsing.section import Section
from evalcore.text import well_formed
from evalcore.wording import shorten

if TYPE_CHECKING:
    from subprocess import Popen

CPU_SECONDS = 5.0

# Without the flag u or v, JavaScript sees an emoji as two surrogates, which the library cannot be given. So they are
# moved, in the pattern and the text alike, to the private characters that follow them.
_SURROGATE_SHIFT = 0x800
_SURROGATES = "[\ud800-\udfff\U00010000-\U0010ffff]"
_ESCAPE = r"(?s)\\(?:u([dD][89a-fA-F][0-9a-fA-F]{2})|.)"


class JavaScriptPattern(Section, frozen=True):
    js: Annotated[str, Field(min_length=1)]
    flags: str = ""

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        require_valid(self.js, self.flags)
        return self

    def __str__(self) -> str:
        return f"/{self.js}/{self.flags}"

    def occurs_in(self, text: str) -> bool:
        """Raises CannotJudge."""
        return bool(self._matches(text, every=False))

    def count_in(self, text: str) -> int:
        """Raises CannotJudge."""
        return self._matches(text, every=True)

    def _matches(self, text: str, *, every: bool) -> int:
        subject = well_formed(text) if _is_unicode(self.flags) else _in_code_units(text)
        request = json.dumps([_source(self.js, self.flags), self.flags, subject, every, CPU_SECONDS])
        if (number := _WORKER.ask(request)) is None:
            raise judge_fault(
                f"The pattern {shorten(str(self), 200)} could not be matched against {len(text):,} characters within "
                f"its limits ({CPU_SECONDS:g} s and 2 GB). Simplify it, above all a repeat inside a repeat or a "
                "look-ahead at its start without ^, and then regrade."
            )
        return number


def require_valid(pattern: str, flags: str) -> None:
    """Raises ValueError."""
    import regress

    if "y" in flags:
        raise ValueError('the flag "y" is not supported. Remove it, and start the pattern with ^.')
    if not set(flags) <= set("dgimsuv") or len(set(flags)) < len(flags) or {"u", "v"} <= set(flags):
        raise ValueError(f'"{flags}" are not valid flags. Use i, m, s, and u or v, each at most once.')
    if "\b" in pattern:
        raise ValueError("inside double quotes, \\b is a backspace and no word boundary. Use single quotes.")
    try:
        regress.Regex(_source(pattern, flags), flags)
    except regress.RegressError as error:
        inline = re.match(r"\(\?([ims]+)\)", pattern)
        fix = f'Write "flags: {inline[1]}" in place of {inline[0]}.' if inline else "Escape literal symbols with \\."
        raise ValueError(f'"{pattern}" is not a valid JavaScript regular expression ({error}). {fix}') from error


def _is_unicode(flags: str) -> bool:
    return "u" in flags or "v" in flags


def _source(pattern: str, flags: str) -> str:
    if _is_unicode(flags):
        return well_formed(pattern)

    def shifted(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16) + _SURROGATE_SHIFT) if escape[1] else escape[0]

    return _in_code_units(re.sub(_ESCAPE, shifted, pattern))


def _in_code_units(text: str) -> str:
    def shifted(found: re.Match[str]) -> str:
        units = found[0].encode("utf-16-be", "surrogatepass")
        return "".join(chr(int.from_bytes(units[at : at + 2]) + _SURROGATE_SHIFT) for at in range(0, len(units), 2))

    return re.sub(_SURROGATES, shifted, text)


class _Worker:
    """One process serves every match, since starting one takes far longer than most of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Popen[str] | None = None
        atexit.register(self._end)

    def ask(self, request: str) -> int | None:
        """None if the process met a limit."""
        with self._lock:
            process, reply = self._running(), ""
            assert process.stdin and process.stdout
            try:
                with suppress(BrokenPipeError):
                    print(request, file=process.stdin, flush=True)
                    reply = process.stdout.readline()
            finally:
                # After an interrupt too, or the next request would get this one's reply.
                if not reply:
                    self._end()
            return int(reply) if reply else None

    def _running(self) -> "Popen[str]":
        from pathlib import Path
        from subprocess import DEVNULL, PIPE, Popen

        if self._process is None or self._process.poll() is not None:
            self._end()
            # -P keeps the modules beside it from being imported. In its own session, Ctrl-C cannot pass for a limit.
            command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
            try:
                self._process = Popen(
                    command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True, start_new_session=True
                )
            except OSError as error:
                raise judge_fault(f"The process that matches patterns did not start ({error}). Regrade.") from error
        return self._process

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


_WORKER = _Worker()
