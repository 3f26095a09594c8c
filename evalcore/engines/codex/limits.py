"""Reads from Codex's words when a limit ends. Neither its events nor its log have the Retry-After header."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from evalcore.engines.failed_requests import pause_in_words

_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")


def pause_of(message: str) -> float | None:
    """A subscription's limit ends at a local time, cut to the minute, which has no date if it is today's."""
    if found := _RESET.search(message):
        now = datetime.now().astimezone()
        day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
        with suppress(ValueError, OverflowError):
            reset = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").astimezone()
            return max((reset + timedelta(minutes=1) - now).total_seconds(), 0.0)
    return pause_in_words(message)
