"""Reads a mocked server's tools from folders that have one Markdown file for each, as `claude plugin eval` does."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from evalcore.parsing.fields import compile_pattern
from evalcore.parsing.json_source import read_json
from evalcore.parsing.markdown_source import read_markdown
from evalcore.parsing.section import Section, Source, parse
from evalcore.parsing.yaml_source import Map, SourceError, as_json, read_bytes
from evalcore.records.trial import MOCK_PLACEHOLDER, MockTool
from evalcore.text import decode_as_displayed

_WHOLE_SERVER, _DEFINITIONS = "_server", "_tools.json"
_BY_MODEL = "is not supported, since no model plays a server here. Write a fixed answer in a file for each tool."
_PATTERN = re.compile(r"/(.+)/([a-z]*)", re.DOTALL)


class _Keys(Section, frozen=True):
    type: Literal["fixed", "agent"] = "fixed"
    error: bool = False
    expect: dict[str, Any] = {}
    abort_when: Any = None
    tools: Any = None


def read_tool_folders(source: Source, folders: Sequence[Path]) -> tuple[MockTool, ...]:
    """A later folder's file replaces an earlier one's. Findings are added to those of `source`."""
    files = {file.stem: file for folder in folders for file in sorted(folder.glob("[!.]*.md"))}
    listed: dict[str, Any] = {}
    for path in filter(Path.is_file, (folder / _DEFINITIONS for folder in folders)):
        listed |= _definitions(Source(path, Map(1), source.root, source.findings))
    tools = []
    for name, path in files.items():
        file = Source(path, Map(1), source.root, source.findings)
        try:
            tools.append(_tool(file, listed.get(name, {})))
        except SourceError as error:
            file.report("error", error.line, str(error))
    return tuple(filter(None, tools))


def _definitions(file: Source) -> dict[str, Any]:
    """From a saved answer to tools/list."""
    try:
        saved = as_json(read_json(file.path))
    except SourceError as error:
        file.report("error", error.line, str(error))
        return {}
    match saved:
        case {"tools": [*tools]} | {"result": {"tools": [*tools]}} | [*tools]:
            return {str(tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
    file.report("error", 1, 'The file lists no tools. Write it like {"tools": [{"name": ..., "inputSchema": ...}]}.')
    return {}


def _tool(file: Source, definition: dict[str, Any]) -> MockTool | None:
    """Raises SourceError."""
    name = file.path.stem
    if name == _WHOLE_SERVER:
        raise SourceError(1, f"{file.path.name} {_BY_MODEL}")
    file.document, body = read_markdown(file.path)
    if (keys := parse(_Keys, file)) is None:
        return None
    if keys.type == "agent":
        raise SourceError(file.document.lines["type"], f"type: agent {_BY_MODEL}")
    for key in sorted(keys.model_fields_set & {"abort_when", "tools"}):
        file.report("warning", (key,), f"{key} has no effect on a fixed answer. Remove it.")
    schema = definition.get("inputSchema")
    return MockTool(
        name=name,
        description=str(definition.get("description") or f"Mocked MCP tool {name}"),
        input_schema=schema if isinstance(schema, dict) else {"type": "object", "additionalProperties": True},
        response=json.dumps(body, ensure_ascii=False),
        is_error=keys.error,
        files=_files_for(file, body),
        expect={path: _expectation(file, path, as_json(wanted)) for path, wanted in keys.expect.items()},
    )


def _files_for(file: Source, body: str) -> dict[str, str]:
    """All that the answer could insert, whatever the arguments."""
    folder = file.path.parent
    files: dict[str, str] = {}
    for path in [found["file"] for found in MOCK_PLACEHOLDER.finditer(body) if found["file"]]:
        shape = "[^/]*".join(map(re.escape, re.split(r"\{input\.[^{}]+\}", path)))
        below = (each.relative_to(folder).as_posix() for each in sorted(folder.rglob("*")) if each.is_file())
        if not (names := [name for name in below if re.fullmatch(shape, name.removeprefix("./"))]):
            file.report("error", 1, f'No file in {folder.name}/ matches "{path}". Create it, or correct the path.')
        files |= {name: decode_as_displayed(read_bytes(folder / name)) for name in names}
    return files


def _expectation(file: Source, path: str, wanted: Any) -> dict[str, Any]:
    """One of `type`, `pattern` and `one_of`."""
    if wanted in ("string", "number", "boolean", "array", "object"):
        return {"type": wanted}
    if isinstance(wanted, str) and (found := _PATTERN.fullmatch(wanted)):
        import re2

        flags = re.sub("[gu]", "", found[2])
        try:
            compile_pattern(pattern := f"(?{flags}){found[1]}" if flags else found[1])
        except re2.error:
            message = f"expect.{path}: {wanted} is not supported. Write it without look-around or back-references."
            file.report("error", ("expect", path), message)
        return {"pattern": pattern}
    if isinstance(wanted, dict):
        message = f'expect.{path} holds keys. Name each field with dots, as in "{path}.id: string".'
        file.report("error", ("expect", path), message)
    return {"one_of": wanted if isinstance(wanted, list) else [wanted]}
