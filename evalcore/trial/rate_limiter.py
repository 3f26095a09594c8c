"""What all trials of one command share, also across runs in several threads: slots, pauses and the order to stop."""

import math
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager

import anyio

from evalcore.records.broken import Broken

RETRIES_OF_A_TRIAL = 2
FIRST_PAUSE = 1.0
LONGEST_OWN_PAUSE = 10.0
LONGEST_PAUSE = 300.0
MOST_LOST_IN_A_ROW = 8
POLL_SECONDS = 0.05
GO_ON_LATER = " Go on later with --resume."


def outage_retries(trials: int) -> int:
    """The most attempts that a run repeats for the provider's faults, so that its largest cost can be stated."""
    return min(RETRIES_OF_A_TRIAL * trials, max(6, math.ceil(trials / 4)))


def own_pause(failures: int) -> float:
    """The pause after so many failures in a row, unless the provider asks for a longer one."""
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 16), LONGEST_OWN_PAUSE)


def stop_signals() -> list[signal.Signals]:
    # Under nohup a hang-up is ignored, and must stay so.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


class RateLimiter:
    """`at_once` bounds the trials of all runs together. None leaves that to each run's own workers.

    `given_up` says why no more agents should start. Those under way are paid for, and may yet end well.
    `shut_out` says, for a key and endpoint, why they let no agent through.
    """

    def __init__(self, at_once: int | None = None) -> None:
        self.interrupted = threading.Event()
        self._slots = threading.Semaphore(at_once) if at_once else None
        self.given_up: str | None = None
        self.shut_out: dict[Hashable, str] = {}
        self._lock = threading.RLock()
        self._resume_at = self._paused_at = self._told_until = 0.0
        self._pauses = self._lost = 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        # Polled, because the other takers have event loops of their own.
        while self._slots and not self._slots.acquire(blocking=False):  # noqa: ASYNC110
            await anyio.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            if self._slots:
                self._slots.release()

    async def wait(self, tell: Callable[[str], None]) -> None:
        """Until the pause is over, or there is nothing left to wait for. Of all who wait, one tells the user."""
        while (left := self._resume_at - time.monotonic()) > 0 and not self.given_up:
            if left > 0.5 and self._resume_at > self._told_until + 1:
                self._told_until = self._resume_at
                tell(f"The provider is limiting or failing requests. No agent starts for {math.ceil(left)} s.")
            await anyio.sleep(min(left, POLL_SECONDS))

    def hold(self, seconds: float) -> None:
        """Start no agent for so long. Those at work go on, since their time is running."""
        with self._lock:
            if seconds > LONGEST_PAUSE:
                self._give_up(f"The provider asks for a pause of {math.ceil(seconds / 60):,} minutes.")
            else:
                self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def attempt_ended(self, broken: Broken | None, started: float) -> None:
        """Attempts that were under way together meet the same outage, and lengthen the pause once."""
        with self._lock:
            if not broken:
                self._pauses = self._lost = 0
            elif broken.is_outage:
                if started >= self._paused_at:
                    self._pauses, self._paused_at = self._pauses + 1, time.monotonic()
                self.hold(max(own_pause(max(self._pauses, 1)), broken.retry_after or 0))

    def trial_lost(self) -> None:
        with self._lock:
            self._lost += 1
            if self._lost >= MOST_LOST_IN_A_ROW:
                self._give_up(f"The provider failed {self._lost} trials in a row.")

    def _give_up(self, why: str) -> None:
        self.given_up = self.given_up or why + GO_ON_LATER
