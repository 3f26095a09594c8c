"""The `mcp` section and the files that it names, as written."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from evalcore.parsing.fields import ExistingFile, Text
from evalcore.parsing.section import Section, parse, source_of
from evalcore.suite.mcp_fixture import MockTool, read_fixture, read_named

BUILT_IN = "filesystem"
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}|\A\$([A-Za-z_]\w*)\Z", re.ASCII)
_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f'"{text}" cannot be used. {advice}')
        return text

    return AfterValidator(check)


def _template(text: str) -> str:
    if "${" in VARIABLE.sub("", text):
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
    _tools: tuple[MockTool, ...] = ()
    _connection: Connection | None = None

    @property
    def tools(self) -> tuple[MockTool, ...]:
        return self._tools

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
                self._tools = read_named(source, self.config_ref, read_fixture) or ()
        elif not self.config_ref:
            self._check_real()
        elif from_file := read_named(source, self.config_ref, lambda file: parse(ConnectionFile, file)):
            self._connection = Connection.model_construct(**(from_file.given | self.given))
            self._check_real()
        return self

    def _check_mock(self) -> None:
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
            if entry.mode == "mocked" and not entry.config_ref and entry.name != BUILT_IN:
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
        if _SECRET_NAME.search(name) and not VARIABLE.search(value):
            yield f"The value of {name} is stored with the results. If it is a secret, write ${{A_VARIABLE}}."
    if any("${" in word for word in (real.command or "", *real.args)):
        yield "skilltrial fills in no variables in command and args. Pass them in env."
