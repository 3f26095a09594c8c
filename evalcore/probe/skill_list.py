"""Reads the list of skills in a request to the model, and tells how much of a description it holds."""

import html
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from evalcore.probe.trial import ProbeResult
from evalcore.records.listing import Listed

# A list of "- name: description", after a line that speaks of skills. Subagents are listed in the same way.
_BULLET_LIST = re.compile(r"^(?!- )[^\n]*skills[^\n]*\n\n?(- .*?)(?=\n\n(?!- )|\n</|\Z)", re.I | re.M | re.S)
_BULLET = re.compile(r"^- ([^\n]+?)(?::(?=\s|\Z)(.*?))?(?=\n+- |\Z)", re.M | re.S)
_TAGGED = re.compile(r"<skill>\s*<name>\s*(.*?)\s*</name>\s*(?:<description>(.*?)</description>)?.*?</skill>", re.S)
# Codex adds the skill's file, and Qwen Code where it was found.
_ADDITION = re.compile(r"\((file: [^\n]*|project|user|bundled)\)\s*\Z")


class SkillList(NamedTuple):
    """`shown` has the text after each name. `characters` is the size of the entries, with their markup."""

    shown: Mapping[str, str]
    characters: int


def skill_list_in(result: ProbeResult, descriptions: Mapping[str, str]) -> SkillList | None:
    """The first request's list with the most of these skills, which are by name. None if no list has any."""
    text, names = result.requests[0].text if result.requests else "", descriptions.keys()
    for name, description in descriptions.items():
        text = _on_one_line(text, f"\n- {name}: ", description.strip())
    lists = [each for each in _lists_in(text) if each.shown.keys() & names]
    return max(lists, key=lambda each: len(each.shown.keys() & names), default=None)


def how_listed(description: str, shown: str | None) -> Listed:
    """Agents escape, fold and mark what they show, so only letters and digits are compared."""
    if shown is None:
        return "absent"
    written, read = (re.sub(r"[\W_]+", "", html.unescape(text)) for text in (description, shown))
    if written and read.startswith(written):
        return "full"
    return "cut" if read and written.startswith(read) else "name_only"


def _on_one_line(text: str, lead: str, description: str) -> str:
    """Older agents keep a description's line breaks, so that its bullets and paragraphs look like the list's own."""
    if "\n" not in description or lead not in text:
        return text
    before, _, after = text.partition(lead)
    shown = "".join(ours for ours, _ in takewhile(lambda pair: eq(*pair), zip(description, after, strict=False)))
    return before + lead + shown.replace("\n", " ") + after[len(shown) :]


def _lists_in(text: str) -> Iterator[SkillList]:
    groups = [list(_TAGGED.finditer(text)), *(list(_BULLET.finditer(each)) for each in _BULLET_LIST.findall(text))]
    for entries in groups:
        shown = {html.unescape(entry[1]): _ADDITION.sub("", entry[2] or "").strip() for entry in entries}
        yield SkillList(shown, sum(len(entry[0]) + 1 for entry in entries))
