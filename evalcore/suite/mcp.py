"""Reads the `mcp` section, and the files that it names, into `McpServer` records."""

import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, ValidationInfo, model_validator

from evalcore.parsing.fields import ExistingFile, ExistingFolder, Text
from evalcore.parsing.json_source import read_json
from evalcore.parsing.section import Section, Source, parse, source_of
from evalcore.parsing.yaml_source import Map, SourceError, as_json, read_yaml
from evalcore.records.trial import McpServer, MockTool
from evalcore.variables import IN_MCP_SERVER

if TYPE_CHECKING:
    pass

BUILT_IN = "filesystem"
_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)

_Read = TypeVar("_Read")


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f'"{text}" cannot be used. {advice}')
        return text

    return AfterValidator(check)


def _template(text: str) -> str:
    if "${" in IN_MCP_SERVER.expand(text, lambda _: ""):
        raise ValueError("a variable is not written as ${NAME}. Close its brace, and give it no default.")
    return text


ServerName = Annotated[str, _matching(r"[\w-]+", "Agents take only letters, digits, - and _ in a server's name.")]
VariableName = Annotated[str, _matching(r"[A-Za-z_]\w*", "Give only the variable's name, as in API_TOKEN.")]
HeaderName = Annotated[str, _matching(r"[\w!#$%&'*+.^`|~-]+", "Give a header's name, as in Authorization.")]
Template = Annotated[str, AfterValidator(_template)]


class Connection(Section, frozen=True):
    """How a real server is started or reached."""

    transport: Literal["stdio", "http", "streamable_http", "streamable-http"] | None = None
    command: Text | None = None
    args: list[str] = []
    endpoint: Template | None = None
    env: dict[VariableName, Template] = {}
    required_env: list[VariableName] = []
    headers: dict[HeaderName, Template] = {}

    @property
    def over_stdio(self) -> bool:
        return self.transport == "stdio" if self.transport else bool(self.command)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name in Connection.model_fields if (value := getattr(self, name))}


class ConnectionFile(Connection, frozen=True):
    strict = False


class ServerEntry(Connection, frozen=True):
    """Its file is read with it, so that a mistake in the entry file is reported once and not for every case."""

    name: ServerName
    mode: Literal["real", "mocked"]
    config_ref: ExistingFile | None = None
    tool_folders: list[ExistingFolder] | None = None
    _tools: tuple[MockTool, ...] = ()
    _connection: Connection | None = None

    @property
    def tools(self) -> tuple[MockTool, ...]:
        return self._tools

    @property
    def names_tools(self) -> bool:
        return bool(self.config_ref) or self.tool_folders is not None

    @property
    def connection(self) -> Connection:
        """The entry's own fields, and its file's for the others."""
        return self._connection or self

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        source = source_of(info)
        if self.mode == "mocked":
            self._check_mock()
            if self.config_ref:
                self._tools = _read_named(source, self.config_ref, _read_fixture) or ()
            elif self.tool_folders and source.root:
                from evalcore.suite.tool_folders import read_tool_folders

                self._tools = read_tool_folders(source, [source.root / path for path in self.tool_folders])
        elif self.tool_folders is not None:
            raise ValueError("only a mocked server takes tool_folders. Remove it, or write mode: mocked.")
        elif not self.config_ref:
            self._check_real()
        elif from_file := _read_named(source, self.config_ref, lambda file: parse(ConnectionFile, file)):
            self._connection = Connection.model_construct(**(from_file.given | self.given))
            self._check_real()
        return self

    def _check_mock(self) -> None:
        if self.config_ref and self.tool_folders is not None:
            raise ValueError("the server has both config_ref and tool_folders. Keep one of the two.")
        if extra := [name for name, value in self.given.items() if (name, value) != ("transport", "stdio")]:
            raise ValueError(f"a mocked server takes no {extra[0]}. Remove it, or write mode: real.")

    def _check_real(self) -> None:
        real = self.connection
        if real.over_stdio and not real.command:
            raise ValueError("transport: stdio needs a command. Add it.")
        if not real.over_stdio and not real.endpoint:
            raise ValueError(f"a real server needs {'an' if real.transport else 'a command or an'} endpoint. Add it.")
        if not real.over_stdio and not re.match(r"https?://.|\$", real.endpoint or "", re.I):
            raise ValueError("the endpoint must start with http:// or https://.")


class Mcp(Section, frozen=True):
    servers: list[ServerEntry] = []

    @model_validator(mode="after")
    def _check_servers(self, info: ValidationInfo) -> Self:
        names = [entry.name for entry in self.servers]
        for index, entry in enumerate(self.servers):
            where = ("mcp", "servers", index)
            if entry.name in names[:index]:
                source_of(info).report("error", where, f'Two MCP servers are named "{entry.name}". Rename one.')
            if entry.mode == "mocked" and not entry.names_tools and entry.name != BUILT_IN:
                message = f'The mocked server "{entry.name}" has no tools. Name a file with them in config_ref.'
                source_of(info).report("warning", where, message)
            for message in _doubts(entry.name, entry.connection) if entry.mode == "real" else ():
                source_of(info).report("warning", where, message)
        return self


def _doubts(server: str, real: Connection) -> Iterator[str]:
    kind = "stdio" if real.over_stdio else "http"
    for name in ("endpoint", "headers") if real.over_stdio else ("command", "args", "env"):
        if name in real.given and (real.command or real.endpoint):
            yield f'{name} has no effect on the {kind} server "{server}". Remove it.'
    for name, value in (real.env | real.headers).items():
        if _SECRET_NAME.search(name) and not any(IN_MCP_SERVER.find(value)):
            yield f"The value of {name} is stored with the results. If it is a secret, write ${{A_VARIABLE}}."
    if any("${" in word for word in (real.command or "", *real.args)):
        yield "skilltrial fills in no variables in command and args. Pass them in env."


def servers_of(source: Source, of_case: Mcp | None, of_suite: Mcp | None) -> tuple[McpServer, ...]:
    """A case's server replaces the suite's of that name as a whole."""
    own, inherited = (section.servers if section else [] for section in (of_case, of_suite))
    for index, entry in enumerate(own):
        where = ("mcp", "servers", index)
        if entry.mode == "real":
            message = f'A case can only mock a server. Move the real server "{entry.name}" to the suite\'s entry file.'
            source.report("error", (*where, "mode"), message)
        elif not entry.names_tools and entry.name != BUILT_IN:
            source.report("error", where, f'A case\'s server needs a config_ref. Add one to "{entry.name}".')
    entries = {entry.name: entry for entry in (*inherited, *own)}
    return tuple(map(_server, entries.values()))


def _server(entry: ServerEntry) -> McpServer:
    if entry.mode == "mocked":
        built_in = entry.name == BUILT_IN and not entry.names_tools
        return McpServer(name=entry.name, mocked=True, tools=entry.tools, on_workspace=built_in)
    real, required = entry.connection, tuple(entry.connection.required_env)
    if real.over_stdio:
        command = (real.command or "", *real.args)
        return McpServer(name=entry.name, mocked=False, command=command, env=real.env, required_env=required)
    return McpServer(name=entry.name, mocked=False, endpoint=real.endpoint, headers=real.headers, required_env=required)


class ToolEntry(Section, frozen=True):
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    response: Any = None
    is_error: bool = False


class FixtureFile(Section, frozen=True):
    strict = False

    tools: dict[str, ToolEntry] = {}
    tool_responses: dict[str, Any] = {}


def _read_named(source: Source, path: str, read: Callable[[Source], _Read | None]) -> _Read | None:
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


def _read_fixture(source: Source) -> tuple[MockTool, ...] | None:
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
