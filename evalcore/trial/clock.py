"""An event loop whose clock stands still while skilltrial is suspended.

Every deadline and duration of a trial is read from the loop's clock, so none of them has to know about suspension.
"""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import Any, TypeVar

import anyio

Answer = TypeVar("Answer")

_TICK = 0.25
_SHORTEST_SUSPENSION = 1.0
# A frozen container or a paused virtual machine gets no signal. No load keeps a process from running for this long.
_LONGEST_STALL = 30.0
_CLOCK_WITH_SLEEP = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


class AwakeLoop(asyncio.SelectorEventLoop):
    """It reads its clock several times a second. A gap between two readings is left out if a suspension explains it.

    A gap alone proves nothing, since a loaded machine has those too. After Ctrl-Z or SIGSTOP it ends with SIGCONT.
    """

    def __init__(self) -> None:
        super().__init__()
        self._read_at, self._cpu_time = time.monotonic(), time.process_time()
        self._continued_at = self._left_out = 0.0
        self._slept_before = _seconds_slept()
        self._hears_signals = threading.current_thread() is threading.main_thread()
        self._earlier_handler = signal.signal(signal.SIGCONT, self._on_continue) if self._hears_signals else None
        self._tick()

    def time(self) -> float:
        if time.monotonic() - self._read_at > _SHORTEST_SUSPENSION:
            # The signal may have gone to another thread, which has yet to pass it on.
            time.sleep(0.05)
        now, cpu_time = time.monotonic(), time.process_time()
        stopped_for = min(self._continued_at, now) - self._read_at
        if stopped_for > _SHORTEST_SUSPENSION:
            self._left_out += stopped_for
        elif now - self._read_at > _LONGEST_STALL and cpu_time - self._cpu_time < _SHORTEST_SUSPENSION:
            self._left_out += now - self._read_at
        self._read_at, self._cpu_time = now, cpu_time
        return now - self._left_out

    def seconds_suspended(self) -> float:
        self.time()
        return self._left_out + _seconds_slept() - self._slept_before

    def close(self) -> None:
        if self._hears_signals and not self.is_closed():
            signal.signal(signal.SIGCONT, self._earlier_handler or signal.SIG_DFL)
        super().close()

    def _tick(self) -> None:
        self.call_later(_TICK, self._tick)

    def _on_continue(self, number: int, frame: FrameType | None) -> None:
        self._continued_at = time.monotonic()
        if callable(self._earlier_handler):
            self._earlier_handler(number, frame)


BACKEND_OPTIONS = {"loop_factory": AwakeLoop}


def run_awake(function: Callable[..., Awaitable[Answer]], *arguments: Any) -> Answer:
    """`anyio.run`, on a clock that leaves suspensions out."""
    return anyio.run(function, *arguments, backend_options=BACKEND_OPTIONS)


class SuspensionTimer:
    """Tells how long this process has been suspended since the timer was made. It needs a running loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._before = self._total()

    @property
    def seconds(self) -> float:
        seconds = self._total() - self._before
        # Two clocks are never read at quite the same moment.
        return seconds if seconds > _SHORTEST_SUSPENSION else 0.0

    def _total(self) -> float:
        return self._loop.seconds_suspended() if isinstance(self._loop, AwakeLoop) else 0.0


def _seconds_slept() -> float:
    """On Linux and macOS, `time.monotonic` stands still by itself while the machine sleeps."""
    # A pause between the readings, such as a suspension, must not pass for sleep.
    while True:
        before, with_sleep = time.monotonic(), time.clock_gettime(_CLOCK_WITH_SLEEP)
        if time.monotonic() - before < _TICK:
            return with_sleep - before
