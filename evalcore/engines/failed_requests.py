"""A request that the provider turned down for now, and the pause that it asked for."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Protocol, runtime_checkable

_IN_WORDS = re.compile(r"try again in ((?:\d+(?:\.\d+)? ?(?:ms|h|m|s)[a-z]* ?)+)", re.IGNORECASE)
_PART = re.compile(r"([\d.]+) ?(ms|mil|h|m|s)")
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, eq=False)
class FailedRequest:
    """`limited` tells a rate limit from an outage. `seconds` is None if no pause was named."""

    limited: bool
    seconds: float | None = None


@runtime_checkable
class TellsFailedRequests(Protocol):
    """An EventReader whose agent tells of refused requests as they happen."""

    @property
    def failed_request(self) -> FailedRequest | None:
        """The latest. Each one is a new object."""


def failed_request_of(status: int, headers: Mapping[str, str]) -> FailedRequest | None:
    """None for an answer that waiting would not change."""
    if status != 429 and status < 500:
        return None
    return FailedRequest(status == 429, retry_after(headers))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds or a date. A date is set against the server's own clock, where the answer has that."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(float(value), 0.0) if math.isfinite(float(value)) else None
    until = _moment(value)
    return None if until is None else max(until - (_moment(headers.get("date", "")) or time.time()), 0.0)


def pause_in_words(message: str) -> float | None:
    """As in "Please try again in 1m30s"."""
    found = _IN_WORDS.search(message)
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(found[1].lower())) if found else None


def _moment(date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(date):
            return mktime_tz(parts)
    return None
