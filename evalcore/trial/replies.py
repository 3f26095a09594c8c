"""Post-conditions and captures: what a conversation takes from one reply."""

import json
from typing import Any

from evalcore.parsing.fields import compile_pattern
from evalcore.parsing.json_path import steps_of
from evalcore.records.broken import Broken
from evalcore.suite.turn_file import Capture, PostCondition, value_group
from evalcore.text import well_formed
from evalcore.wording import listing, quote


class ConversationBroke(Exception):
    """The conversation cannot go on, which says nothing about the skill."""

    def __init__(self, why: Broken | str) -> None:
        self.broken = why if isinstance(why, Broken) else Broken(cause="conversation", message=why)
        super().__init__(self.broken.message)


def unmet(condition: PostCondition, reply: str) -> str | None:
    """Why the reply fails the condition, or None if it meets it."""
    problems = []
    if missing := [text for text in condition.must_contain_all if text not in reply]:
        problems.append(f"lacks {listing(map(quote, missing))}")
    if condition.must_contain_any and not any(text in reply for text in condition.must_contain_any):
        problems.append(f"has none of {listing(map(quote, condition.must_contain_any))}")
    if found := [text for text in condition.must_not_contain if text in reply]:
        problems.append(f"contains {listing(map(quote, found))}")
    return f"the reply {' and '.join(problems)}" if problems else None


def captured(capture: Capture, reply: str, turn_number: int) -> str:
    value = _by_pattern(capture.pattern, reply) if capture.pattern else _by_path(capture.jsonpath or "$", reply)
    if not value.strip():
        finder = capture.pattern or capture.jsonpath
        hint = "" if capture.pattern else " The reply must begin with JSON, without a fence."
        raise ConversationBroke(
            f"Turn {turn_number} captured nothing for {{{{{capture.variable}}}}}: {finder} "
            f"finds no value in {quote(reply)}.{hint} Correct the capture, or add a post_condition to count such a "
            "reply as a failure."
        )
    return value


def _by_pattern(pattern: str, reply: str) -> str:
    # RE2 reads UTF-8, which has no lone surrogates.
    found = compile_pattern(pattern).search(well_formed(reply))
    return (found and found.group(value_group(pattern))) or ""


def _by_path(path: str, reply: str) -> str:
    try:
        value: Any = json.JSONDecoder().raw_decode(reply.lstrip())[0]
        for step in steps_of(path):
            value = None if isinstance(value, str) else value[step]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
