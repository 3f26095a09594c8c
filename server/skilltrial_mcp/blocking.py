"""Runs the library's blocking calls off the event loop, and passes their progress to the client."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import anyio
from mcp.server.mcpserver import Context

from evalcore.advice import Advice
from evalcore.errors import SkilltrialError
from evalcore.jobs.calls import USUAL_WAIT, Follower, wait_seconds
from evalcore.wording import printable, shorten

Result = TypeVar("Result")
_SPARE_SECONDS = 4


class Notifier(Follower):
    """For use in a thread of `in_thread`.

    The protocol wants a number that only rises, and the edit gate's count of trials starts again with each round.
    So the number counts the notifications, and the message says how far the work is.
    """

    def __init__(self, context: Context[Any, Any]) -> None:
        self._context = context
        self._numbers = itertools.count(1)
        self._begun = False

    def check_wanted(self) -> None:
        anyio.from_thread.check_cancelled()

    def note(self, message: str) -> None:
        self.check_wanted()
        anyio.from_thread.run(
            self._context.report_progress, next(self._numbers), None, shorten(printable(message), 600)
        )

    def advance(self, task: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        if in_bytes:
            self.note(f"{task}: {done / 1e6:,.0f}/{total / 1e6:,.0f} MB")
        elif not self._begun:
            self.note(f"{task}: {done}/{total}")
        self._begun = True

    def trial_started(self, trial_id: str) -> None:
        self.note(f"Started {trial_id}")

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        self.note(f"[{done}/{total}] {status} {trial_id}")


async def in_thread(work: Callable[[], Result]) -> Result:
    """A cancelled call leaves the thread to end by itself, and a job that it started goes on."""
    limit = max(wait_seconds(), USUAL_WAIT) + _SPARE_SECONDS
    with anyio.move_on_after(limit):
        # Not in the shared 40 threads: calls that wait would take them all, from `cancel` and from stdin and stdout.
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
    raise SkilltrialError(
        f"There was no answer within {limit:g} s, and the work may yet finish. ",
        Advice("history", verb="Call"),
        " to see whether anything changed. The command `skilltrial`, in a shell, has no such limit.",
    )
