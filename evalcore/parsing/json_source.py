"""JSON as the same values that YAML is read into: scalars keep their text, and everything knows its line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalcore.parsing.yaml_source import DEEPEST_NESTING, MOST_VALUES, Items, Map, Scalar, SourceError, read_bytes

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}"]+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_TRAILING_COMMA = re.compile(r",\s*([]}])")
_TOO_DEEP = f"Values are nested over {DEEPEST_NESTING} deep. Flatten them."


def read_json(path: Path) -> Map | Items:
    return parse_json(read_bytes(path))


def parse_json(source: bytes) -> Map | Items:
    """Raises SourceError unless the bytes hold one object or list."""
    try:
        text = source.decode(json.detect_encoding(source))
        if not text.strip():
            raise SourceError(1, "The file is empty. Fill it in, or remove it from the suite.")
        # The library judges the syntax. It tells no lines, so the values are built from the tokens.
        json.loads(text, parse_int=str)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError(line, f"This is not UTF-8 text ({error.reason}). Save the file as UTF-8.") from error
    except json.JSONDecodeError as error:
        raise _syntax_error(error) from error
    except RecursionError as error:
        raise SourceError(1, _TOO_DEEP) from error
    tokens = _tokens(text)
    value = _value(*next(tokens), tokens, 0)
    if not isinstance(value, Map | Items):
        raise SourceError(1, 'The file must hold an object or a list, as in {"evals": []}.')
    return value


def _syntax_error(error: json.JSONDecodeError) -> SourceError:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    # Python points at a trailing comma from 3.13 on, and before that at the bracket which follows it.
    if trailing := _TRAILING_COMMA.match(error.doc, len(before) - 1 if before.endswith(",") else error.pos):
        line = error.doc.count("\n", 0, trailing.start()) + 1
        return SourceError(line, f"JSON allows no comma before {trailing[1]}. Remove it.")
    if rest.startswith(("//", "/*", "#")):
        fix = "Remove the comment."
    elif rest.startswith("```"):
        fix = "Remove the lines of ``` around it."
    elif "escape" in error.msg or "control" in error.msg:
        fix = "Close the text's quotes, and write a backslash as \\\\, a line break as \\n and a tab as \\t."
    elif error.msg == "Extra data":
        fix = "Put all cases into one list."
    else:
        fix = "Check the commas, the brackets and the straight double quotes."
    return SourceError(error.lineno, f"This is not valid JSON ({error.msg}, column {error.colno}). {fix}")


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line, counted, values = 1, 0, 0
    for found in _TOKEN.finditer(text):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        values += found[0] not in ("]", "}")
        if values > MOST_VALUES:
            raise SourceError(line, f"The file has over {MOST_VALUES:,} values. Split it.")
        yield found[0], line


def _value(token: str, line: int, tokens: Iterator[tuple[str, int]], depth: int) -> Any:
    if depth > DEEPEST_NESTING:
        raise SourceError(line, _TOO_DEEP)
    if token == "[":
        items = Items()
        while (item := next(tokens))[0] != "]":
            items.lines[len(items)] = item[1]
            items.append(_value(*item, tokens, depth + 1))
        return items
    if token == "{":
        mapping = Map(line)
        while (item := next(tokens))[0] != "}":
            key = str(_scalar(*item))
            if key in mapping:
                raise SourceError(item[1], f'"{key}" is also on line {mapping.lines[key]}. Keep one of the two.')
            mapping[key], mapping.lines[key] = _value(*next(tokens), tokens, depth + 1), item[1]
        return mapping
    return _scalar(token, line)


def _scalar(token: str, line: int) -> Scalar:
    quoted = token.startswith('"')
    value = Scalar(json.loads(token) if quoted else token)
    if _SURROGATE.search(value):
        raise SourceError(line, "A \\u escape here is half of a character. Write the whole character, or remove it.")
    value.plain = not quoted
    return value
