"""The sections of a SKILL.md, by its headings, and the product's one estimate of a text's tokens."""

import math
import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from evalcore.skill.source import line_at, split_source
from evalcore.text import encode

CHARACTERS_PER_TOKEN = 4
HOW_TOKENS_ARE_ESTIMATED = "Tokens are estimated at four characters each."
OPENING = "(before the first heading)"

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def estimate_tokens(text: str) -> int:
    """The same however the file was saved: a byte order mark and the CR of a CRLF do not count."""
    return tokens_of_characters(len(text.removeprefix("\ufeff")) - text.count("\r\n"))


def tokens_of_characters(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


class Section(NamedTuple):
    """A heading with the text up to the next heading of any level, so sections never overlap.

    Text above the first heading is a section too, with the heading `OPENING` and level 0. Headings may repeat, and
    `line` tells them apart. `start` and `end` index the text that was split. `has_text` is false for a bare heading.
    """

    heading: str
    level: int
    line: int
    start: int
    end: int
    tokens: int
    has_text: bool


def split_sections(text: str) -> list[Section]:
    """The sections below the frontmatter. A `#` in code, in a quotation or in a list starts none.

    To write a part of the file back byte for byte, read it with `decode_losslessly`.
    """
    # The import is slow, and most commands split nothing.
    from markdown_it import MarkdownIt

    body = _start_of_body(text)
    lines = _LINE.findall(text, body)
    starts = list(accumulate(map(len, lines), initial=body))
    # Each entry is a heading, its level, where it starts, and where the text below it starts.
    headings = [(OPENING, 0, body, body)]
    for token, title in pairwise(MarkdownIt("commonmark").disable("inline").parse(text[body:])):
        if token.type == "heading_open" and token.level == 0 and token.map:
            heading = " ".join(title.content.split()) or token.markup
            headings.append((heading, int(token.tag[1]), starts[token.map[0]], starts[token.map[1]]))
    ends = [start for _, _, start, _ in headings[1:]] + [len(text)]
    sections = [
        Section(name, level, line_at(text, at), at, end, estimate_tokens(text[at:end]), bool(text[below:end].strip()))
        for (name, level, at, below), end in zip(headings, ends, strict=True)
    ]
    return sections if sections[0].has_text else sections[1:]


def without_section(text: str, section: Section) -> str:
    """All else stays as it is, the sections under this one's subheadings too."""
    return text[: section.start] + text[section.end :]


def _start_of_body(text: str) -> int:
    """Where the first line below the frontmatter starts that is not empty."""
    body = split_source(encode(text)).body
    lines_above = len(body) - len(body.lstrip("\n"))
    if not body.strip():
        return len(text)
    return sum(len(line) + 1 for line in text.split("\n")[:lines_above]) or int(text.startswith("\ufeff"))
