"""Bounded pieces of text for a page: an excerpt, a diff, and a trial's conversation."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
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


def diff(before: str, after: str, limit: int) -> Diff:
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
        shown.append(DiffLine(line.kind, line.number, printable(shorten(line.text, _LONGEST_LINE))))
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
    """`tool_calls` and `turns` count the whole conversation, shown or not. `loaded` is as in Evidence."""

    steps: tuple[Step, ...] = ()
    tool_calls: int = 0
    turns: int = 1
    loaded: bool | None = None
    note: str = ""


def transcript_of(
    record: TrialRecord, blobs: Blobs, skill_name: str, *, steps: int = 80, characters: int = 1500
) -> Transcript:
    """Keeps `steps` from both ends, and the first load of each skill. `characters` bounds each text."""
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
    kept = {*range(steps - steps // 2), *range(len(paired) - steps // 2, len(paired)), *first_loads.values()}
    shown: list[Step] = []
    skipped = 0
    for index, (entry, result) in enumerate(paired):
        if index in kept:
            step = _step(entry, result, characters)
            shown.append(replace(step, loads=_line(entry.loads_skill or ""), tested=entry.loads_skill == skill_name))
            skipped = 0
        else:
            if skipped:
                shown.pop()
            skipped += 1
            shown.append(Step("gap", shown[-1].turn if shown else 1, Excerpt(f"{count(skipped, 'step')} left out.")))
    calls = sum(entry.tool_call is not None for entry in entries)
    return Transcript(tuple(shown), calls, max(entry.turn for entry in entries), record.evidence.loaded)


def _paired(entries: list[TranscriptEntry]) -> list[tuple[TranscriptEntry, ToolResult | None]]:
    """Each call with its result. Where ids are missing or repeat, results answer their calls in order."""
    paired: list[tuple[TranscriptEntry, ToolResult | None]] = []
    waiting: dict[tuple[int, str | None], list[int]] = {}
    for entry in entries:
        result = entry.tool_result
        if result and (calls := waiting.get((entry.turn, result.call_id))):
            index = calls.pop(0)
            call = paired[index][0]
            paired[index] = call.replace(loads_skill=call.loads_skill or entry.loads_skill), result
            continue
        if entry.tool_call:
            waiting.setdefault((entry.turn, entry.tool_call.id), []).append(len(paired))
        paired.append((entry, result))
    return paired


def _step(entry: TranscriptEntry, result: ToolResult | None, characters: int) -> Step:
    text = result.content if result else entry.content
    failed = entry.role == "error" or (result is not None and result.status == "error")
    step = Step(entry.role, entry.turn, None if text is None else excerpt(text, characters), failed=failed)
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
