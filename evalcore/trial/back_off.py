"""What the provider's refusals did to one agent's session: the time that they took, and the pause still asked for."""

from collections.abc import Callable

import anyio

from evalcore.engines.failed_requests import FailedRequest
from evalcore.records.broken import Broken


class BackOff:
    """`on_pause` is told at once of each pause that is asked for."""

    def __init__(self, on_pause: Callable[[float], None]) -> None:
        self._on_pause = on_pause
        self._until = self._seconds = self._wasted = 0.0
        self._limited = False

    def refused(self, failed_request: FailedRequest) -> None:
        self._limited = failed_request.limited
        if failed_request.seconds:
            self._until = max(self._until, anyio.current_time() + failed_request.seconds)
            self._on_pause(failed_request.seconds)

    def turn_ended(self, seconds: float, wasted: float) -> None:
        self._seconds += seconds
        self._wasted += wasted

    def fault(self, *, retrying: bool) -> Broken | None:
        """Asked when time has run out. All turns count, since they share the case's time."""
        if not retrying and self._wasted <= self._seconds / 2:
            return None
        if self._limited:
            message = "The time went on waiting for a rate limit. Run fewer trials at a time, or raise timeout_seconds."
            return Broken(cause="rate_limit", message=message)
        message = "The time went on requests that the provider failed. Check the endpoint, or raise timeout_seconds."
        return Broken(cause="provider", message=message)

    def with_pause(self, broken: Broken | None) -> Broken | None:
        left = self._until - anyio.current_time()
        if broken and broken.is_outage and left > (broken.retry_after or 0):
            return broken.replace(retry_after=left)
        return broken
