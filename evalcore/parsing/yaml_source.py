"""YAML as its author wrote it: scalars keep their text (`1.10`, `no`), and everything knows its line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalcore.parsing.yaml_tree import NULLS, InvalidCharacter, InvalidSyntax, Node, TreeBuilder, UnknownAnchor
from evalcore.text import decode

LARGEST_FILE = 16 * 2**20
DEEPEST_NESTING = 64
MOST_VALUES = 500_000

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
        return self.plain and self in NULLS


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
    root, stopped_by = _build_tree(source)
    converter = _Converter(source, stopped_by)
    documents = [
        (line, value) for line, value in converter.children(root) if not (isinstance(value, Scalar) and value.is_null)
    ]
    if not documents:
        raise SourceError(1, "The file is empty. Fill it in, or remove it from the suite.")
    if len(documents) > 1:
        raise SourceError(documents[1][0], "A second YAML document starts here. Give each its own file.")
    line, content = documents[0]
    if not isinstance(content, Map):
        raise SourceError(line, 'The file must hold keys and values, as in "id: first-case".')
    content.cut = converter.cut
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


class _LimitedBuilder(TreeBuilder):
    def check_limits(self, node: Node, line: int, *, is_alias: bool) -> None:
        if self.depth > DEEPEST_NESTING and not is_alias:
            raise SourceError(line, f"Values are nested over {DEEPEST_NESTING} deep. Flatten them.")
        if self.values > MOST_VALUES:
            raise SourceError(line, f"The file expands to over {MOST_VALUES:,} values. Use fewer aliases.")


def _build_tree(source: bytes) -> tuple[Node, SourceError | None]:
    """As much of the tree as could be read, and the error that stopped the reading."""
    builder = _LimitedBuilder()
    try:
        builder.build(source)
    except SourceError as error:
        return builder.root, error
    except InvalidSyntax as error:
        fix = (
            "Put text that has backslashes in single quotes."
            if "escape" in error.problem
            else 'Indent with spaces, close quotes and brackets, and quote text that has ": " or starts with a symbol.'
        )
        return builder.root, SourceError(error.line, f"This is not valid YAML ({error.problem}). {fix}")
    except InvalidCharacter as error:
        line = source.count(b"\n", 0, error.position) + 1
        return builder.root, SourceError(line, f"This is not UTF-8 text ({error.reason}). Save the file as UTF-8.")
    except UnknownAnchor as error:
        message = f'No anchor "&{error.anchor}" comes before. Quote text that starts with *.'
        return builder.root, SourceError(error.line, message)
    return builder.root, None


class _Converter:
    """Turns nodes into values. It raises `stopped_by` only on reaching its place, so the first mistake is reported."""

    def __init__(self, source: bytes, stopped_by: SourceError | None) -> None:
        self._lines = decode(source).split("\n")
        self._stopped_by = stopped_by
        self._converted: dict[Node, Any] = {}
        self.cut: dict[int, str] = {}

    def children(self, parent: Node) -> Iterator[tuple[int, Any]]:
        for line, child in zip(parent.child_lines, parent.children, strict=True):
            # An alias shares its anchor's value.
            if child not in self._converted:
                self._converted[child] = self._value(child)
            yield line, self._converted[child]
        if self._stopped_by and not parent.end_line:
            raise self._stopped_by

    def _value(self, node: Node) -> Any:
        if node.kind == "text":
            return self._scalar(node)
        return self._items(node) if node.kind == "list" else self._map(node)

    def _scalar(self, node: Node) -> Scalar:
        if node.tag and not node.tag.startswith("tag:yaml.org"):
            raise SourceError(node.line, f'YAML reads "{node.tag}" as a tag, not as text. Quote the value.')
        value = Scalar(node.text)
        value.plain = node.plain and not node.tag
        rest = "".join(self._lines[node.end_line - 1 : node.end_line])[node.end_column :]
        if value.plain and value and _NUMBER_OR_COLOUR.match(rest):
            self.cut[node.end_line] = rest.strip()
        return value

    def _items(self, node: Node) -> Items:
        items = Items()
        for line, value in self.children(node):
            items.lines[len(items)] = line
            items.append(value)
        return items

    def _map(self, node: Node) -> Map:
        mapping = Map(node.line)
        merged: list[Any] = []
        children = self.children(node)
        for line, key in children:
            _, value = next(children)
            if not isinstance(key, Scalar):
                raise SourceError(line, "A key must be text. Quote a value that starts with { or [.")
            if key == "<<" and key.plain:
                merged += value if isinstance(value, Items) else [value]
            elif key in mapping:
                raise SourceError(line, f'"{key}" is also on line {mapping.lines[key]}. Keep one of the two.')
            else:
                mapping[str(key)], mapping.lines[str(key)] = value, line
        for other in merged:
            if not isinstance(other, Map):
                raise SourceError(node.line, '"<<" merges keys and values. Give it the alias of a mapping.')
            for name in [name for name in other if name not in mapping]:
                mapping[name], mapping.lines[name] = other[name], other.lines[name]
        return mapping
