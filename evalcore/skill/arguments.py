"""Finds a `$1` in a skill's body that Claude Code takes for an argument, though its author meant something else."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from evalcore.skill.frontmatter import last_entry
from evalcore.skill.programs import fenced_lines
from evalcore.skill.source import Cause, Source
from evalcore.wording import count, quote

# Claude Code leaves $10, $1.50 and $1,000 alone. One backslash escapes the sign, and two do not.
PLACEHOLDER = r"(?a)(?<!(?<!\\)\\)\$\d(?!\w|\.\d|,\d{3})"
_IN_AWK = r"\b[gmn]?awk\b[^'\n]*('[^']{0,3}' [^'\n]*)?'[^']*\Z"
_SCRIPT = r"^#!|^\s*(function \w+|[\w-]+ *\(\)) *\{|^\s*(SELECT|INSERT|UPDATE|DELETE)\b"
_MOST_CONTEXT = 1000
_MOST_ON_A_LINE = 10
_OWN_NUMBERING = r"\b(perl|SELECT|INSERT|UPDATE|DELETE|WHERE|VALUES|rewrite)\b|\b(ba|z)?sh -c '|\.replace(All)?\("
_PRICE_BEFORE = r"(?i)(\b(costs?|prices?|priced|fees?|budget|pay|under|over|about|up to|at least)\W{0,4}|[~<>])$"
_PRICE_AFTER = r"(?i)/(mo|month|yr|year|day|hr|hour|user|seat|GB)\b|\+|[-\u2013]\$?\d| (per|each|[mb]illion|USD)\b"
_TEMPLATE_LANGUAGES = ("", "bash", "sh", "shell", "zsh", "console", "text", "markdown", "md", "json", "yaml")


class _Use(NamedTuple):
    """`code` is its code block or span as far as the placeholder, and is empty in prose."""

    line: int
    found: re.Match[str]
    code: str
    language: str = ""


def replaced_text(source: Source) -> tuple[Cause, str] | None:
    """One cause for the whole body, and what follows from it."""
    if not re.search(PLACEHOLDER, source.body):
        return None
    declared = "$ARGUMENTS" in source.body or any(
        last_entry(source.block or "", key) for key in ("argument-hint", "arguments")
    )
    uses = list(_uses(source.body))
    numbers = {use.found[0] for use in uses}
    unmeant = [use for use in uses if not _is_meant(use, numbers, declared=declared)]
    if not unmeant:
        return None
    line, found, code, _ = first = unmeant[0]
    sign, others = found[0], len({use.line for use in unmeant}) - 1
    before, after = found.string[: found.start()], found.string[found.end() :]
    around = re.split(r"[`\s]", before)[-1] + sign + re.split(r"[`\s]", after)[0]
    text = f"The body has {sign}" + ("" if around.strip(".,") == sign else f" in {quote(around, 60)}")
    text += f", and the like on {count(others, 'more line')}." if others else "."
    if _is_in_awk(first):
        fix = f"In awk, write $({sign[1]}), which means the same."
    else:
        fix = f"Write \\{sign}, or move the text to another file of the skill."
    if code and not declared and not _has_own_numbering(first):
        fix += " If it does stand for an argument, add argument-hint to the frontmatter."
    return Cause(line, text, fix), "When the skill is called with arguments, Claude Code puts one of them in its place."


def _is_meant(use: _Use, numbers: set[str], *, declared: bool) -> bool:
    if use.code:
        return declared and not _has_own_numbering(use)
    found, number = use.found, int(use.found[0][1])
    before, after = found.string[max(found.start() - 20, 0) : found.start()], found.string[found.end() :][:20]
    is_price = re.search(_PRICE_BEFORE, before) or re.match(_PRICE_AFTER, after)
    # Arguments are used from the first on, so a lone $5 is none.
    return not is_price and (number < 2 or f"${number - 1}" in numbers)


def _has_own_numbering(use: _Use) -> bool:
    """In a skill that takes arguments, only the command around a $1 tells whose it is."""
    command = use.code.rpartition("\n")[2]
    return (
        use.language not in _TEMPLATE_LANGUAGES
        or _is_in_awk(use)
        or bool(re.search(_OWN_NUMBERING, command) or re.search(_SCRIPT, use.code, re.MULTILINE))
    )


def _is_in_awk(use: _Use) -> bool:
    return use.language == "awk" or bool(re.search(_IN_AWK, use.code))


def _uses(body: str) -> Iterator[_Use]:
    block, last = "", 0
    for number, line, fence in fenced_lines(body):
        block, last = block[-_MOST_CONTEXT:] if fence is not None and number == last + 1 else "", number
        for found in islice(re.finditer(PLACEHOLDER, line), _MOST_ON_A_LINE):
            before = line[: found.end()]
            if fence is not None or (line.startswith(("    ", "\t")) and not line.lstrip().startswith(("-", "*"))):
                yield _Use(number, found, block + before[-_MOST_CONTEXT:], fence or "")
            else:
                in_span = before.count("`") % 2 or re.search(_IN_AWK, before[-_MOST_CONTEXT:])
                yield _Use(number, found, before.rpartition("`")[2][-_MOST_CONTEXT:] if in_span else "")
        block += f"{line}\n"
