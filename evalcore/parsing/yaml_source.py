"""YAML as its author wrote it: scalars keep their text (`1.10`, `no`), and everything knows its line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from evalcore.text import decode

LARGEST_FILE = 16 * 2**20
DEEPEST_NESTING = 64
MOST_VALUES = 500_000

_NULLS = ("", "~", "null", "Null", "NULL")
_NUMBER_OR_COLOUR = re.compile(r" +#(\d+|[0-9a-fA-F]{3}|[0-9a-fA-F]{6})\b")
_BOOLEANS = {"True": True, "TRUE": True, "False": False, "FALSE": False}


class SourceError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Scalar(str):
    plain = False

    @property
    def is_null(self) -> bool:
        return self.plain and self in _NULLS


class Map(dict[str, Any]):
    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str | int, int] = {}
        # Of a whole file: by line, the text that YAML dropped as a comment although it hardly is one.
        self.cut: dict[int, str] = {}


class Items(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str | int, int] = {}


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise SourceError(1, f"The file is over {LARGEST_FILE >> 20} MiB. Move large inputs into a fixture.")
        return path.read_bytes()
    except OSError as error:
        raise SourceError(1, f"The file cannot be read: {error.strerror}.") from error


def read_yaml(path: Path) -> Map:
    """Raises SourceError unless the file holds one mapping."""
    return parse_yaml(read_bytes(path))


def parse_yaml(source: bytes) -> Map:
    try:
        builder = _Builder(source)
        documents = builder.documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error) from error
    except yaml.reader.ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        raise SourceError(line, f"This is not UTF-8 text ({error.reason}). Save the file as UTF-8.") from error
    if not documents:
        raise SourceError(1, "The file is empty. Fill it in, or remove it from the suite.")
    if len(documents) > 1:
        raise SourceError(documents[1][0], "A second YAML document starts here. Give each its own file.")
    line, content = documents[0]
    if not isinstance(content, Map):
        raise SourceError(line, 'The file must hold keys and values, as in "id: first-case".')
    content.cut = builder.cut
    return content


def line_of(document: Map, path: Sequence[str | int]) -> int:
    """The line of the value at `path`, or of the nearest thing around it that exists."""
    line, value = document.line, document
    for step in path:
        if step not in getattr(value, "lines", ()):
            break
        line, value = value.lines[step], value[step]  # type: ignore[index]
    return line


def as_json(value: Any) -> Any:
    """With unquoted numbers, booleans and nulls as such, for the places that take any JSON value."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if not isinstance(value, Scalar):
        return value
    if value.is_null:
        return None
    if value.plain:
        with suppress(ValueError):
            return _BOOLEANS[value] if value in _BOOLEANS else json.loads(value, parse_constant=str)
    return str(value)


def _syntax_error(error: yaml.MarkedYAMLError) -> SourceError:
    # An unclosed quote or bracket is noticed far below the line that needs mending.
    unclosed = error.context_mark and any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    mark = error.context_mark if unclosed else error.problem_mark
    fix = (
        "Put text that has backslashes in single quotes."
        if "escape" in (error.problem or "")
        else 'Indent with spaces, close quotes and brackets, and quote text that has ": " or starts with a symbol.'
    )
    return SourceError(mark.line + 1 if mark else 1, f"This is not valid YAML ({error.problem}). {fix}")


class _Builder:
    """Works on the parser's events, so that the limits hold before anything is expanded."""

    def __init__(self, source: bytes) -> None:
        self._events: Iterator[Any] = yaml.parse(source, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._lines = decode(source).split("\n")
        self.cut: dict[int, str] = {}

    def documents(self) -> list[tuple[int, Any]]:
        found = [(_line(event), self._value(event, 0)) for event in self._events if isinstance(event, yaml.NodeEvent)]
        return [(line, value) for line, value in found if not (isinstance(value, Scalar) and value.is_null)]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > DEEPEST_NESTING:
            raise SourceError(_line(event), f"Values are nested over {DEEPEST_NESTING} deep. Flatten them.")
        before = self._values
        self._count(1, event)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            if event.tag and not event.tag.startswith("tag:yaml.org"):
                raise SourceError(_line(event), f'YAML reads "{event.tag}" as a tag, not as text. Quote the value.')
            value = Scalar(event.value)
            value.plain = event.implicit[0]
            self._note_cut(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._items(depth + 1)
        else:
            value = self._map(_line(event), depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _note_cut(self, event: Any) -> None:
        end = event.end_mark
        rest = "".join(self._lines[end.line : end.line + 1])[end.column :]
        if event.implicit[0] and event.value and _NUMBER_OR_COLOUR.match(rest):
            self.cut[end.line + 1] = rest.strip()

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise SourceError(_line(event), f'No anchor "&{event.anchor}" comes before. Quote text that starts with *.')
        value, size = self._anchors[event.anchor]
        self._count(size, event)
        return value

    def _count(self, values: int, event: Any) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise SourceError(_line(event), f"The file expands to over {MOST_VALUES:,} values. Use fewer aliases.")

    def _items(self, depth: int) -> Items:
        items = Items()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _line(event)
            items.append(self._value(event, depth))
        return items

    def _map(self, line: int, depth: int) -> Map:
        mapping = Map(line)
        merged: list[Any] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if not isinstance(key, Scalar):
                raise SourceError(_line(event), "A key must be text. Quote a value that starts with { or [.")
            if key == "<<" and key.plain:
                merged += value if isinstance(value, Items) else [value]
            elif key in mapping:
                raise SourceError(_line(event), f'"{key}" is also on line {mapping.lines[key]}. Keep one of the two.')
            else:
                mapping[str(key)], mapping.lines[str(key)] = value, _line(event)
        for other in merged:
            if not isinstance(other, Map):
                raise SourceError(line, '"<<" merges keys and values. Give it the alias of a mapping.')
            for name in [name for name in other if name not in mapping]:
                mapping[name], mapping.lines[name] = other[name], other.lines[name]
        return mapping


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
