"""A skill's files before any YAML is parsed: bounded reads, and SKILL.md split into frontmatter and body.

The split is made where the author meant it, even if the `---` lines are amiss. Each mistake is kept as a `Cause`.
"""

import codecs
import errno
import os
import re
import stat
import unicodedata
from pathlib import Path
from typing import NamedTuple

from evalcore.text import decode

# Claude Code skips a SKILL.md of more bytes than this.
LARGEST_FILE = 1_000_000
_AT_THE_TOP = re.compile(r"(?:[^\S\n]*+\n)*+(?P<fence>[\s\ufeff]*+---.*)\n")
_BELOW_OTHER_TEXT = re.compile(r"(?:.*\n){1,10}?(?P<fence>---)[^\S\n]*\n(?=name:|description:)")
_CLOSING = re.compile(r"^ ?---[^\S\n]*$", re.MULTILINE)
_INDENTED_CLOSING = re.compile(r"^[^\S\n]*---[^\S\n]*$", re.MULTILINE)
_SAVE_AS_UTF8 = "Save the file as UTF-8."


class Cause(NamedTuple):
    """What is wrong with a skill's files. Agents that trip over the same thing give equal causes.

    `text` and `fix` are whole sentences.
    """

    line: int
    text: str
    fix: str
    file: str = "SKILL.md"


class Rejected(Exception):
    """Text that a parser does not accept. After a `final` rejection, the rest is not worth parsing."""

    def __init__(self, cause: Cause, final: bool = False) -> None:
        self.cause = cause
        self.final = final


class TooLarge(Exception):
    """Text that would take unreasonable time or memory to read."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def read_start(path: Path) -> bytes:
    """At most one byte more than `LARGEST_FILE`. A pipe or device raises `OSError`, as reading it may never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    with path.open("rb") as file:
        return file.read(LARGEST_FILE + 1)


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def spelling_on_disk(folder: Path, relative: str) -> str | None:
    """The path as the disk spells it, which may differ in letter case. None if there is no such path."""
    found: list[str] = []
    for part in relative.split("/"):
        alike = [name for name in names_in(folder.joinpath(*found)) if _folded(name) == _folded(part)]
        if not alike:
            return None
        found.append(part if part in alike else alike[0])
    return "/".join(found)


def composed(name: str) -> str:
    """macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return composed(name).casefold()


class Source(NamedTuple):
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
