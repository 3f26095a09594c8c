"""Unified diffs as models write them: hunks are placed by their text, and line counts are not trusted."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from evalcore.errors import SkilltrialError
from evalcore.text import decode
from evalcore.wording import quote

_HUNK = re.compile(r"@@(?: -(\d+))?")
_GIT_FILES = re.compile(r'diff --git ("a/.*"|a/.*) ("b/.*"|b/.*)')
_MODE = re.compile(r"new (?:file )?mode 100([0-7]{3})")
_MAIL_SIGNATURE = re.compile(r"\n-- \n\d.*\n*\Z")


@dataclass
class Hunk:
    """`lines` are pairs of a mark (space, - or +) and a line with its end. An empty line has no mark."""

    start: int | None
    lines: list[tuple[str, str]] = field(default_factory=list)

    @property
    def old(self) -> list[str]:
        return [line for mark, line in self.lines if mark != "+"]


@dataclass
class FileDiff:
    """A path of None is a file that is created or deleted."""

    old_path: str | None
    new_path: str | None
    mode: int | None = None
    hunks: list[Hunk] = field(default_factory=list)


def parse_diff(text: str) -> list[FileDiff]:
    lines = _MAIL_SIGNATURE.sub("", text.removeprefix("\ufeff").replace("\r\n", "\n")).split("\n")
    files: list[FileDiff] = []
    hunk: Hunk | None = None
    in_git_header = False
    rows = zip(lines, [*lines[1:], ""], [*lines[2:], "", ""], strict=False)
    for number, (line, following, third) in enumerate(rows):
        if names := _GIT_FILES.fullmatch(line):
            files.append(FileDiff(*_paths(names[1], names[2])))
            hunk, in_git_header = None, True
        elif _is_header(line, following, third, in_hunk=hunk is not None):
            mode = files.pop().mode if in_git_header else None
            files.append(FileDiff(*_paths(line[4:], following[4:]), mode))
            hunk, in_git_header = None, False
            if not third.startswith("@@"):
                raise SkilltrialError(
                    f'In the diff, no "@@" line follows {quote(following, 80)}. Add it, or use edits.'
                )
        elif files and (header := _HUNK.match(line)):
            hunk = Hunk(int(header[1]) if header[1] else None)
            files[-1].hunks.append(hunk)
        elif files and line.startswith("```") and (hunk is None or _closes_block(lines, number)):
            hunk, in_git_header = None, False
        elif hunk:
            _add_line(hunk, line)
        elif in_git_header:
            _read_git_header(files[-1], line)
    if not files:
        raise SkilltrialError(
            'The diff names no file. Start each with "--- a/PATH", "+++ b/PATH" and "@@", or use edits.'
        )
    return files


def apply_hunks(path: str, text: str, hunks: list[Hunk], line_end: str) -> str:
    """Lines that a hunk keeps stay byte for byte, and added ones end in `line_end`."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    removed: set[int] = set()
    added: dict[int, list[str]] = defaultdict(list)
    position = 0
    for hunk in hunks:
        _drop_padding(hunk)
        position = _place(path, lines, hunk, position)
        for mark, line in hunk.lines:
            if mark == "+":
                added[position].append(line.replace("\n", line_end))
                continue
            if mark == "-" and position in removed:
                raise SkilltrialError(f"In {path}, two hunks remove {quote(line, 80)}. Join them, then patch again.")
            removed |= {position} if mark == "-" else set()
            position += 1
    result: list[str] = []
    for index in range(len(lines) + 1):
        result += added[index] + ([] if index in removed else lines[index : index + 1])
    return "".join(line if line.endswith("\n") else line + line_end for line in result[:-1]) + "".join(result[-1:])


def _is_header(line: str, following: str, third: str, *, in_hunk: bool) -> bool:
    """In a hunk, the same two lines may remove "-- x" and add "++ y"."""
    names_files = third.startswith("@@") or line.startswith(("--- a/", "--- /dev/null")) or "/dev/null" in following
    return line.startswith("--- ") and following.startswith("+++ ") and (names_files or not in_hunk)


def _closes_block(lines: list[str], number: int) -> bool:
    """Otherwise the fence is the skill's own and has lost its mark, and the rest of the hunk would be dropped."""
    rest = lines[number + 1 :]
    if not "".join(rest).strip():
        return True
    after_fence = next((below for line, below in pairwise([*rest, ""]) if line.startswith("```")), "@@")
    was_opened = any(line.startswith("```") for line in lines[:number])
    return was_opened and after_fence.startswith(("diff ", "--- ", "@@"))


def _drop_padding(hunk: Hunk) -> None:
    """Blank lines at the end may only space the diff out. A marked one stays if nothing else places the hunk."""
    while hunk.lines[-1:] == [("", "\n")] or (hunk.lines[-1:] == [(" ", "\n")] and len(hunk.old) > 1):
        hunk.lines.pop()


def _add_line(hunk: Hunk, line: str) -> None:
    if line.startswith("\\") and hunk.lines:
        mark, last = hunk.lines.pop()
        hunk.lines.append((mark, last.removesuffix("\n")))
    elif line[:1] in ("", " ", "-", "+"):
        hunk.lines.append((line[:1], f"{line[1:]}\n"))
    elif not line.startswith("diff "):
        raise SkilltrialError(
            f"The diff's line {quote(line, 80)} starts with none of space, - and +. Fix it, or use edits."
        )


def _read_git_header(file: FileDiff, line: str) -> None:
    if line.startswith(("Binary files", "GIT binary patch", "copy from")):
        raise SkilltrialError("The diff has a binary file or a copy. Patch text only, and give a new file in full.")
    if line.startswith(("+", "-")):
        raise SkilltrialError(f'In the diff, no "@@" line comes before {quote(line, 80)}. Add it, or use edits.')
    if mode := _MODE.fullmatch(line):
        file.mode = int(mode[1], 8)
    elif re.match(r"new (file )?mode", line):
        raise SkilltrialError("The diff makes a link or a submodule. Patch ordinary files only.")
    if line.startswith("new file"):
        file.old_path = None
    if line.startswith("deleted file"):
        file.new_path = None


def _paths(old: str, new: str) -> tuple[str | None, str | None]:
    before, after = _name(old), _name(new)
    if (before or "a/").startswith("a/") and (after or "b/").startswith("b/"):
        return before and before[2:], after and after[2:]
    # Without git's prefixes, as from `diff -u old new`, the two names are versions of one file.
    return before and (after or before), after


def _name(field: str) -> str | None:
    name = field.partition("\t")[0].strip()
    if name.startswith('"'):
        name = decode(re.sub(rb"\\([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), name[1:-1].encode()))
    return None if name == "/dev/null" else name


def _place(path: str, lines: list[str], hunk: Hunk, earliest: int) -> int:
    wanted = [_bare(line) for line in hunk.old]
    if not wanted and lines and hunk.start is None:
        raise SkilltrialError(f"In {path}, a hunk does not say where its lines go. Give it a line of context.")
    if not wanted:
        return min(hunk.start or 0, len(lines))
    bare = [_bare(line) for line in lines]
    anywhere = [start for start in range(len(bare)) if bare[start : start + len(wanted)] == wanted]
    places = [start for start in anywhere if start >= earliest] or anywhere
    if hunk.start and hunk.start - 1 in anywhere:
        return hunk.start - 1
    if len(places) == 1:
        return places[0]
    problem = "fits in several places. Give it more context" if places else "does not match. Read the file again"
    raise SkilltrialError(f"In {path}, the hunk that starts with {quote(wanted[0], 80)} {problem}, then patch again.")


def _bare(line: str) -> str:
    return line.removeprefix("\ufeff").rstrip("\r\n")
