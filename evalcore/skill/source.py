"""Splits SKILL.md into frontmatter and body where its author meant to, even if the `---` lines are amiss."""

import codecs
import re
from dataclasses import dataclass

from evalcore.skill.causes import Cause, line_at
from evalcore.text import decode

_AT_THE_TOP = re.compile(r"(?:[^\S\n]*+\n)*+(?P<fence>[\s\ufeff]*+---.*)\n")
_BELOW_OTHER_TEXT = re.compile(r"(?:.*\n){1,10}?(?P<fence>---)[^\S\n]*\n(?=name:|description:)")
_CLOSING = re.compile(r"^ ?---[^\S\n]*$", re.MULTILINE)
_INDENTED_CLOSING = re.compile(r"^[^\S\n]*---[^\S\n]*$", re.MULTILINE)

_SAVE_AS_UTF8 = "Save the file as UTF-8."


@dataclass(frozen=True)
class Source:
    """`block` and `body` are padded with empty lines, so that their line numbers are the file's."""

    text: str
    block: str | None
    body: str
    has_bom: bool
    bad_bytes: Cause | None
    bad_opening: Cause | None
    bad_closing: Cause | None = None


def split_source(content: bytes) -> Source:
    text = decode(content).replace("\r\n", "\n")
    has_bom = content.startswith(codecs.BOM_UTF8)
    opening = _AT_THE_TOP.match(text) or _BELOW_OTHER_TEXT.match(text)
    if opening is None or "\0" in opening["fence"]:
        return Source(text, None, text, has_bom, None, _why_no_frontmatter(text))
    closing = _CLOSING.search(text, opening.end()) or _INDENTED_CLOSING.search(text, opening.end())
    if closing:
        block, body = _padded(text, opening.end(), closing.start()), _padded(text, closing.end(), len(text))
        return Source(text, block, body, has_bom, _bad_bytes(content), _bad_opening(opening))
    unclosed = Cause(
        line_at(text, opening.start("fence")),
        "The frontmatter is never closed.",
        "Put a line of exactly --- after its last key.",
    )
    first_paragraph = text[opening.end() :].partition("\n\n")[0]
    end = opening.end() + len(first_paragraph)
    block, body = _padded(text, opening.end(), end), _padded(text, end, len(text))
    return Source(text, block, body, has_bom, _bad_bytes(content), _bad_opening(opening), unclosed)


def _padded(text: str, start: int, end: int) -> str:
    return "\n" * text.count("\n", 0, start) + text[start:end]


def _bad_bytes(content: bytes) -> Cause | None:
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        return Cause(line, f"The byte 0x{content[error.start]:02X} is not UTF-8.", _SAVE_AS_UTF8)
    return None


def _bad_opening(opening: re.Match[str]) -> Cause | None:
    line = line_at(opening.string, opening.start("fence"))
    if line > 1:
        return Cause(
            1, f"The frontmatter starts on line {line}, not line 1.", "Remove all that is above the first ---."
        )
    if opening["fence"].strip() != "---":
        return Cause(1, "The first line holds more than ---.", "Make it exactly three hyphens.")
    return None


def _why_no_frontmatter(text: str) -> Cause:
    if "\0" in text[:8]:
        return Cause(1, "The file is not UTF-8; it looks like UTF-16.", _SAVE_AS_UTF8)
    if text.startswith("---\r"):
        return Cause(1, "The lines end in a bare carriage return.", "Save the file with LF or CRLF line ends.")
    return Cause(
        1,
        "The file has no frontmatter.",
        'Start it with a line of ---, then "name: ..." and "description: ...", then another line of ---.',
    )
