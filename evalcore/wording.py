"""Small helpers for the sentences that users read."""

import json
import re
from collections.abc import Iterable

from evalcore.advice import FromAgent, Message

# Escape codes, other control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WITH_ARM = {
    "with_skill": "with the skill",
    "without_skill": "without the skill",
    "one_sentence": "with the one sentence",
    "previous": "with the earlier version",
    "candidate": "with the edit",
}
_IN_ENVIRONMENT = {
    "sandbox": "in a sandbox",
    "docker": "in Docker",
    "confined": "in the agent's own sandbox",
    "none": "without a sandbox",
}


def printable(text: str) -> str:
    """With those characters spelt out, so that text from an agent or a file cannot drive a terminal or break XML."""
    if isinstance(text, Message) and any(isinstance(part, FromAgent) for part in text.parts):
        parts = text.worded_parts()
        return Message(
            *(FromAgent(printable(said)) if isinstance(part, FromAgent) else printable(said) for part, said in parts)
        )
    return str(text) if text.isprintable() else _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def with_arm(arm: str) -> str:
    """What an arm's trials were run with, as in "3 trials without the skill"."""
    return _WITH_ARM.get(arm, f"in {arm}")


def in_environment(environment: str) -> str:
    return _IN_ENVIRONMENT.get(environment, f"in {environment}")


def dollars(amount: float, beside: Iterable[float | None] = ()) -> str:
    """Amounts that are shown `beside` each other get the same number of digits."""
    least = min(filter(None, (amount, *beside)), default=0)
    digits = 6 if 0 < least < 0.0001 else 4 if 0 < least < 0.1 else 2
    return f"${amount:,.{digits}f}"


def shorten(text: str, limit: int) -> str:
    """The text within about `limit` characters, keeping both ends: a conclusion often comes last."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    if isinstance(text, Message):
        return Message(text.cut(0, head), " [...] ", text.cut(len(text) + head - limit, len(text)))
    return f"{text[:head]} [...] {text[head - limit :]}"


def quote(text: str, limit: int = 200) -> str:
    """The text on one line, in double quotes."""
    return json.dumps(shorten(text, limit), ensure_ascii=False)


def listing(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    if any(isinstance(name, Message) for name in names):
        return Message(Message.joined(", ", names[:most]), rest)
    return ", ".join(names[:most]) + rest


def and_list(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def nearest(word: str, choices: Iterable[str], cutoff: float) -> str | None:
    """The choice that is most like the word, if it is at least that alike, from 0 to 1."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, choices, n=1, cutoff=cutoff)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them when none is near."""
    known = list(choices)
    near = nearest(word, known, cutoff=0.7)
    return f'Did you mean "{near}"?' if near else f"Choose from: {listing(known, 20)}."
