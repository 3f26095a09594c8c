"""The file that holds a mocked MCP server's tools."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from evalcore.parsing.json_source import read_json
from evalcore.parsing.section import Section, Source, parse
from evalcore.parsing.yaml_source import Map, SourceError, as_json, read_yaml

_Read = TypeVar("_Read")


class MockTool(BaseModel, frozen=True, defer_build=True):
    """`response` is compact JSON, with numbers as they were written and `{{params.x}}` still in its strings."""

    name: str
    description: str
    input_schema: dict[str, Any]
    response: str
    is_error: bool = False


class ToolEntry(Section, frozen=True):
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    response: Any = None
    is_error: bool = False


class FixtureFile(Section, frozen=True):
    strict = False

    tools: dict[str, ToolEntry] = {}
    tool_responses: dict[str, Any] = {}


def read_named(source: Source, path: str, read: Callable[[Source], _Read | None]) -> _Read | None:
    """Reads a file that `source` names, and adds its findings to those of `source`."""
    if source.root is None:
        return None
    file = Source(source.root / path, Map(1), source.root, source.findings)
    try:
        document = read_json(file.path) if file.path.suffix.lower() == ".json" else read_yaml(file.path)
        if not isinstance(document, Map):
            raise SourceError(1, "The file must hold keys and values, not a list.")
        file.document = document
    except SourceError as error:
        file.report("error", error.line, str(error))
        return None
    return read(file)


def read_fixture(source: Source) -> tuple[MockTool, ...] | None:
    if (fixture := parse(FixtureFile, source)) is None:
        return None
    tools = []
    for name, entry in fixture.tools.items():
        # The model cannot tell a null response from none.
        written = source.document["tools"][name]
        if "response" not in written:
            source.report("error", ("tools", name), f"tools.{name} has no response. Add one; it may be null.")
        if entry.input_schema is not None and entry.input_schema.get("type") != "object":
            message = f'tools.{name}.input_schema must have "type: object". Add that.'
            source.report("error", ("tools", name, "input_schema"), message)
        tools.append(_tool(name, written.get("response"), entry))
    for name, response in fixture.tool_responses.items():
        if name in fixture.tools:
            source.report("error", ("tool_responses", name), f'"{name}" is also under tools. Keep one of the two.')
        if isinstance(response, Map) and "default" in response and len(response) > 1:
            message = f'Only "default" of "{name}" is ever answered, whatever the arguments. Remove the other keys.'
            source.report("warning", ("tool_responses", name), message)
        tools.append(_tool(name, response, ToolEntry.model_construct()))
    if not tools:
        source.report("warning", (), 'The mocked server has no tools. Add them under "tools".')
    return tuple(tools)


def _tool(name: str, response: Any, entry: ToolEntry) -> MockTool:
    if isinstance(response, dict):
        response = response.get("default", response)
    return MockTool(
        name=name,
        description=entry.description or f"Mocked MCP tool {name}",
        input_schema=as_json(entry.input_schema) or {"type": "object", "additionalProperties": True},
        response=_compact(response),
        is_error=entry.is_error,
    )


def _compact(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_compact(str(key))}:{_compact(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_compact, value)) + "]"
    typed = as_json(value)
    return str(value) if type(typed) in (int, float) else json.dumps(typed, ensure_ascii=False)
