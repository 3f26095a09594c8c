"""Makes a reply fit for an agent: no longer than every client passes on whole."""

import json
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel

from evalcore.errors import SkilltrialError
from evalcore.records.finding import Finding
from evalcore.records.untrusted import for_agent
from evalcore.text import well_formed
from evalcore.wording import shorten

LARGEST_REPLY = 9_000

Item = TypeVar("Item")
Page = TypeVar("Page", bound=BaseModel)


def reply_text(reply: BaseModel) -> str:
    """Escaped to ASCII, which is the longest that a client can make it."""
    return json.dumps(for_agent(reply), separators=(",", ":"))


def fits(reply: BaseModel) -> bool:
    return len(reply_text(reply)) <= LARGEST_REPLY


def page_of(items: Sequence[Item], offset: int, build: Callable[[Sequence[Item], int | None], Page]) -> Page:
    """As many items from `offset` on as fit, and at least one. `build` is given them and the next offset, if any."""
    if not 0 <= offset <= len(items):
        raise SkilltrialError(f"The offset {offset} is outside 0 to {len(items)}. Use 0, or a reply's next_offset.")

    def up_to(end: int) -> Page:
        return build(items[offset:end], end if end < len(items) else None)

    low, high = min(offset + 1, len(items)), min(offset + LARGEST_REPLY, len(items))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(up_to(middle)) else (low, middle - 1)
    return up_to(low)


def clip(text: str, size: int) -> str:
    """Both ends of the text, within about `size` characters of JSON. There, one emoji takes twelve."""
    limit = size
    while (excess := len(json.dumps(clipped := shorten(text, limit))) / (size + 20)) > 1:
        limit = int(min(limit, len(text)) / excess)
    # A file's name need not be UTF-8, and a reply must be.
    return well_formed(clipped)


def clip_finding(finding: Finding) -> Finding:
    return finding.replace(file=clip(finding.file, 1500), message=clip(finding.message, 1500))
