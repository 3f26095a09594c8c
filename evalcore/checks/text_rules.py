"""Checks on what the agent said."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest

from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import compile_pattern
from evalcore.wording import listing, quote

Matcher = Mapping[str, Sequence[str]]


def contains(matcher: Matcher, text: str, subject: str = "the answer") -> Verdict:
    return match(matcher, lambda needle: needle in text, quote, subject)


def matches(matcher: Matcher, text: str) -> Verdict:
    return match(matcher, lambda pattern: compile_pattern(pattern).search(text) is not None, show_pattern, "the answer")


def equals(golden: str, text: str) -> Verdict:
    """Line ends do not count: a checkout on Windows changes the golden file's."""
    wanted, given = (each.replace("\r\n", "\n").strip().split("\n") for each in (golden, text))
    for number, lines in enumerate(zip_longest(wanted, given), 1):
        if lines[0] != lines[1]:
            expected, came = ("nothing" if line is None else quote(line) for line in lines)
            return Verdict(False, f"line {number} is {came} where the file has {expected}")
    return Verdict(True, "the answer equals the file")


def show_pattern(pattern: str) -> str:
    return f"/{pattern}/"


def match(matcher: Matcher, occurs: Callable[[str], bool], show: Callable[[str], str], subject: str) -> Verdict:
    required, options, banned = (matcher.get(key, ()) for key in ("all", "any", "not"))
    present = {needle for needle in (*required, *options, *banned) if occurs(needle)}
    problems = []
    if missing := [needle for needle in required if needle not in present]:
        problems.append(f"lacks {listing(map(show, missing))}")
    if options and present.isdisjoint(options):
        problems.append(f"has none of {listing(map(show, options))}")
    if forbidden := [needle for needle in banned if needle in present]:
        problems.append(f"has {listing(map(show, forbidden))}")
    if problems:
        return Verdict(False, f"{subject} {'; '.join(problems)}")
    found = [needle for needle in (*required, *options) if needle in present]
    state = f"has {listing(map(show, found))}" if found else f"lacks {listing(map(show, banned))}"
    return Verdict(True, f"{subject} {state}")
