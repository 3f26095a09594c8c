"""Bounded pieces of text for a page: an excerpt, a diff, and a trial's conversation."""

import difflib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

from evalcore.errors import SkilltrialError
from evalcore.records.evidence import ToolResult, TranscriptEntry
from evalcore.records.grade import TrialRecord
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, printable, shorten

_LONGEST_LINE = 400
# Comparing takes quadratic time, so only this many lines of the changed stretch are compared.
_MOST_COMPARED = 2000
_CONTEXT = 2
_MOST_ARGUMENTS = 12
# Steps, and characters for each text in them. The first that fits a trial's room is taken.
_TRANSCRIPT_SIZES = ((200, 3000), (80, 1000), (40, 250), (16, 160), (6, 100))
_MARKUP_OF_A_STEP = 300
_MOST_FAILURES_KEPT = 2
_TELLING_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "path", "skill", "pattern", "url")


@dataclass(frozen=True)
class Excerpt:
    """`rest` says what was left out, if anything."""

    text: str
    rest: str = ""


@dataclass(frozen=True)
class DiffLine:
    kind: Literal["same", "added", "removed", "gap"]
    number: int | None = None
    text: str = ""


@dataclass(frozen=True)
class Diff:
    """`added` and `removed` count the whole change, and are None where it was too long to compare."""

    lines: tuple[DiffLine, ...]
    added: int | None
    removed: int | None
    rest: str = ""


def excerpt(text: str, limit: int) -> Excerpt:
    text = text.replace("\r\n", "\n").strip("\n")
    rest = f"{count(len(text) - limit, 'more character')} left out." if len(text) > limit else ""
    return Excerpt(printable(text[:limit]), rest)


def diff(before: str, after: str, limit: int, longest_line: int = _LONGEST_LINE) -> Diff:
    old, new = _lines(before), _lines(after)
    start = max(_shared_start(old, new) - _CONTEXT, 0)
    old, new = old[start:], new[start:]
    end = max(_shared_start(old[::-1], new[::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - end], new[: len(new) - end]
    whole = max(len(old), len(new)) <= _MOST_COMPARED
    lines = list(_compared(old[:_MOST_COMPARED], new[:_MOST_COMPARED], start + 1))
    shown: list[DiffLine] = []
    for line in lines:
        if limit <= 0:
            break
        shown.append(DiffLine(line.kind, line.number, printable(shorten(line.text, longest_line))))
        # A line's markup takes room too.
        limit -= len(shown[-1].text) + 20
    if not whole:
        return Diff(tuple(shown), None, None, "The rest of this long change is left out.")
    rest = f"{count(len(lines) - len(shown), 'more line')} left out." if len(lines) > len(shown) else ""
    kinds = [line.kind for line in lines]
    return Diff(tuple(shown), kinds.count("added"), kinds.count("removed"), rest)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _compared(old: list[str], new: list[str], first: int) -> Iterator[DiffLine]:
    for index, group in enumerate(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)):
        if index:
            yield DiffLine("gap")
        for change, old_start, old_end, new_start, new_end in group:
            if change != "equal":
                yield from (DiffLine("removed", first + at, old[at]) for at in range(old_start, old_end))
            kind: Literal["same", "added"] = "same" if change == "equal" else "added"
            yield from (DiffLine(kind, first + at, new[at]) for at in range(new_start, new_end))


@dataclass(frozen=True)
class Step:
    """A message, or a tool call with its result as `text`. `role` is a TranscriptEntry's, or "gap" for steps left out.

    `loads` names the skill that the step loaded, and `tested` is whether that is the one under test.
    """

    role: str
    turn: int
    text: Excerpt | None = None
    tool: str = ""
    gist: str = ""
    arguments: tuple[tuple[str, Excerpt], ...] = ()
    failed: bool = False
    loads: str = ""
    tested: bool = False


@dataclass(frozen=True)
class Transcript:
    """`tool_calls`, `failed_calls` and `turns` count the whole conversation, shown or not."""

    steps: tuple[Step, ...] = ()
    tool_calls: int = 0
    turns: int = 1
    loaded: bool | None = None
    note: str = ""
    failed_calls: int = 0

    @property
    def last_failure(self) -> Step | None:
        return next((step for step in reversed(self.steps) if step.tool and step.failed), None)


_Paired = tuple[TranscriptEntry, ToolResult | None]


def transcript_of(
    record: TrialRecord,
    blobs: Blobs,
    skill_name: str,
    *,
    steps: int = 80,
    characters: int = 1500,
    room: int | None = None,
) -> Transcript:
    """Keeps `steps` from both ends, the first load of each skill and the last failed calls.

    `characters` bounds each text. With `room`, both are chosen so that the whole takes about that many characters.
    """
    try:
        entries = StoredEvidence(record.evidence, blobs).transcript
    except DamagedBlob as error:
        return Transcript(note=f"The transcript of this trial cannot be shown. {error.note}")
    except SkilltrialError:
        return Transcript(note="The transcript of this trial is no longer stored.")
    if not entries:
        return Transcript(note="No transcript was recorded.")
    paired = _paired(entries)
    first_loads = {entry.loads_skill: index for index, (entry, _) in reversed(list(enumerate(paired)))}
    failed = [index for index, (entry, result) in enumerate(paired) if entry.tool_call and _is_error(result)]
    telling = {*first_loads.values(), *failed[-_MOST_FAILURES_KEPT:]}
    if room is not None:
        steps, characters = _size_within(room, paired, telling)
    kept = telling | _ends(len(paired), steps)
    shown: list[Step] = []
    for is_kept, stretch in groupby(range(len(paired)), kept.__contains__):
        if is_kept:
            shown += (_step(*paired[index], skill_name, characters) for index in stretch)
        else:
            gap = Excerpt(f"{count(len(list(stretch)), 'step')} left out.")
            shown.append(Step("gap", shown[-1].turn if shown else 1, gap))
    calls = sum(entry.tool_call is not None for entry in entries)
    turns = max(entry.turn for entry in entries)
    return Transcript(tuple(shown), calls, turns, record.evidence.loaded, failed_calls=len(failed))


def _ends(length: int, steps: int) -> set[int]:
    return {*range(min(steps - steps // 2, length)), *range(max(length - steps // 2, 0), length)}


def _size_within(room: int, paired: Sequence[_Paired], telling: set[int]) -> tuple[int, int]:
    for steps, characters in _TRANSCRIPT_SIZES:
        kept = telling | _ends(len(paired), steps)
        left = room - _MARKUP_OF_A_STEP * len(kept)
        if left >= 0 and sum(min(len(text), characters) for index in kept for text in _texts(*paired[index])) <= left:
            break
    return steps, characters


def _texts(entry: TranscriptEntry, result: ToolResult | None) -> Iterator[str]:
    yield (result.content if result else entry.content) or ""
    if entry.tool_call:
        yield from map(_written, list(entry.tool_call.arguments.values())[:_MOST_ARGUMENTS])


def _is_error(result: ToolResult | None) -> bool:
    return result is not None and result.status == "error"


def _paired(entries: list[TranscriptEntry]) -> list[_Paired]:
    """Each call with its result. Where ids are missing or repeat, results answer their calls in order."""
    paired: list[_Paired] = []
    waiting: dict[tuple[int, str | None], list[int]] = {}
    for entry in entries:
        result = entry.tool_result
        if result and (calls := waiting.get((entry.turn, result.call_id))):
            index = calls.pop(0)
            call = paired[index][0]
            if entry.loads_skill and not call.loads_skill:
                call = call.replace(loads_skill=entry.loads_skill)
            paired[index] = call, result
            continue
        if entry.tool_call:
            waiting.setdefault((entry.turn, entry.tool_call.id), []).append(len(paired))
        paired.append((entry, result))
    return paired


def _step(entry: TranscriptEntry, result: ToolResult | None, skill_name: str, characters: int) -> Step:
    text = result.content if result else entry.content
    failed = entry.role == "error" or _is_error(result)
    step = Step(entry.role, entry.turn, None if text is None else excerpt(text, characters), failed=failed)
    if entry.loads_skill:
        step = replace(step, loads=_line(entry.loads_skill), tested=entry.loads_skill == skill_name)
    if not (call := entry.tool_call):
        return step
    values = {name: _written(value) for name, value in call.arguments.items()}
    gist = next((values[name] for name in (*_TELLING_ARGUMENTS, *values) if name in values), "")
    arguments = [(_line(name), excerpt(value, characters)) for name, value in list(values.items())[:_MOST_ARGUMENTS]]
    if len(values) > len(arguments):
        arguments.append(("…", Excerpt("", f"{count(len(values) - len(arguments), 'more argument')} left out.")))
    return replace(step, tool=_line(call.name), gist=_line(gist), arguments=tuple(arguments))


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _line(text: str) -> str:
    return printable(" ".join(shorten(text, 120).split()))
