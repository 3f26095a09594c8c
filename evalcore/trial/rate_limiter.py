"""Holds back every agent and judge of a command while the provider limits or fails requests."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from evalcore.records.broken import Broken
from evalcore.records.run import Stop

if TYPE_CHECKING:
    from anyio import CancelScope

RETRIES_OF_A_TRIAL = 2
FIRST_PAUSE = 1.0
LONGEST_OWN_PAUSE = 10.0
LONGEST_PAUSE = 300.0
MOST_LOST_IN_A_ROW = 8


def own_pause(failures: int) -> float:
    """The pause after so many failures in a row, unless the provider asks for a longer one."""
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 16), LONGEST_OWN_PAUSE)


class RateLimiter:
    """`given_up` says why no more agents should start. Those under way are paid for, and may yet end well."""

    def __init__(self) -> None:
        self.given_up: Stop | None = None
        self._resume_at = self._paused_at = self._told_until = 0.0
        self._pauses = self._lost = 0
        self._waiting: set[CancelScope] = set()

    async def wait(self, tell: Callable[[str], None]) -> None:
        """Until the pause is over, or there is nothing left to wait for. Of all who wait, one tells the user."""
        import anyio

        while (left := self._resume_at - time.monotonic()) > 0 and not self.given_up:
            if left > 0.5 and self._resume_at > self._told_until + 1:
                self._told_until = self._resume_at
                tell(f"The provider is limiting or failing requests. No agent starts for {math.ceil(left)} s.")
            with anyio.CancelScope() as pause:
                self._waiting.add(pause)
                try:
                    await anyio.sleep(left)
                finally:
                    self._waiting.remove(pause)

    def hold(self, seconds: float) -> None:
        """Start no agent for so long. Those at work go on, since their time is running."""
        if seconds > LONGEST_PAUSE:
            self._give_up(f"The provider asks for a pause of {math.ceil(seconds / 60):,} minutes.")
        else:
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def attempt_ended(self, broken: Broken | None, started: float) -> None:
        """Attempts that were under way together meet the same outage, and lengthen the pause once."""
        if not broken:
            self._pauses = self._lost = 0
        elif broken.is_outage:
            if started >= self._paused_at:
                self._pauses, self._paused_at = self._pauses + 1, time.monotonic()
            self.hold(max(own_pause(max(self._pauses, 1)), broken.retry_after or 0))

    def trial_lost(self) -> None:
        self._lost += 1
        if self._lost >= MOST_LOST_IN_A_ROW:
            self._give_up(f"The provider failed {self._lost} trials in a row.")

    def _give_up(self, reason: str) -> None:
        self.given_up = self.given_up or Stop("outage", reason)
        for pause in self._waiting:
            pause.cancel()
