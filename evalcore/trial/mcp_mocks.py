"""Mocked MCP servers. They run in this process, so the agent cannot read a fixture and the image needs nothing."""

import json
import posixpath
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
from anyio.abc import ByteStream

from evalcore.errors import SkilltrialError
from evalcore.parsing.fields import compile_pattern
from evalcore.records.command import Command, Stream
from evalcore.records.trial import MOCK_PLACEHOLDER, MockTool
from evalcore.sandboxes.http_server import HttpError, Request, serve_request
from evalcore.sandboxes.protocol import CannotStart, Sandbox
from evalcore.text import decode, well_formed
from evalcore.version import VERSION
from evalcore.wording import shorten

# Newer clients fall back to these when `server/discover` is unknown.
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_NOT_JSON, _NOT_A_REQUEST, _NO_METHOD, _BAD_PARAMETERS = -32700, -32600, -32601, -32602
_ALLOW = (b"allow", b"POST")


@dataclass(frozen=True)
class ToolDefinition:
    description: str
    input_schema: Mapping[str, Any]


@dataclass(frozen=True)
class ToolReply:
    text: str
    is_error: bool = False


class Mock(Protocol):
    @property
    def definitions(self) -> Mapping[str, ToolDefinition]:
        """By the tool's name."""

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolReply: ...


class MockServer:
    """Serves one trial's mocks as MCP over streamable HTTP, without sessions or event streams."""

    def __init__(self, mocks: Mapping[str, Mock]) -> None:
        self._mocks = mocks
        # On the host every program can reach the port, other trials' agents included.
        self._prefix = f"/{secrets.token_hex(16)}/"

    def url(self, port: int, name: str) -> str:
        return f"http://127.0.0.1:{port}{self._prefix}{name}"

    async def serve(self, stream: ByteStream) -> None:
        with suppress(OSError):
            await serve_request(stream, self._handle)

    async def _handle(self, request: Request) -> None:
        try:
            status, reply = await self._take(request)
        except HttpError as error:
            status, reply = error.status, _error(None, _NOT_A_REQUEST, str(error))
        if reply:
            await request.respond(status, [_ALLOW, (b"content-type", b"application/json")], json.dumps(reply).encode())
        else:
            await request.respond(status, [_ALLOW])

    async def _take(self, request: Request) -> tuple[int, Any]:
        name = request.target.removeprefix(self._prefix)
        if name == request.target or name not in self._mocks:
            return 404, None
        if request.method != "POST":
            return 405, None
        try:
            sent = json.loads(await request.body())
            if isinstance(sent, list):
                reply: Any = [each for message in sent if (each := await self._reply(name, message))]
            else:
                reply = await self._reply(name, sent)
        except (ValueError, RecursionError):
            return 400, _error(None, _NOT_JSON, "This is not JSON that can be read.")
        return 200 if reply else 202, reply

    async def _reply(self, name: str, message: Any) -> dict[str, Any] | None:
        if not isinstance(message, dict):
            return _error(None, _NOT_A_REQUEST, "A message must be an object.")
        if "id" not in message or "method" not in message:
            return None
        mock, number = self._mocks[name], message["id"]
        params = given if isinstance(given := message.get("params"), dict) else {}
        result: dict[str, Any] = {}
        match message["method"]:
            case "initialize":
                asked = params.get("protocolVersion")
                result = {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": name, "version": VERSION},
                }
            case "tools/list":
                result["tools"] = [
                    {"name": tool, "description": definition.description, "inputSchema": definition.input_schema}
                    for tool, definition in mock.definitions.items()
                ]
            case "tools/call":
                tool, arguments = str(params.get("name")), params.get("arguments") or {}
                if tool not in mock.definitions:
                    return _error(number, _BAD_PARAMETERS, f"Unknown tool: {tool}")
                if not isinstance(arguments, dict):
                    return _error(number, _BAD_PARAMETERS, "The arguments must be an object.")
                answer = await mock.call(tool, arguments)
                result = {"content": [{"type": "text", "text": answer.text}], "isError": answer.is_error}
            case method if method != "ping":
                return _error(number, _NO_METHOD, "Method not found")
        return {"jsonrpc": "2.0", "id": number, "result": result}


def _error(number: Any, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": message}}


_PLACEHOLDER = re.compile(r"""\{\{\s*params\.([^\s|{}]+)\s*(?:\|\s*default\s*:\s*(?:'([^']*)'|"([^"]*)")\s*)?\}\}""")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class FixtureMock:
    """A mock that answers from a fixture. `on_breach` is told of a call whose arguments are not as expected."""

    def __init__(self, tools: Iterable[MockTool], on_breach: Callable[[str], None] = lambda _: None) -> None:
        self._on_breach = on_breach
        self._tools = {tool.name: tool for tool in tools}
        self.definitions = {
            name: ToolDefinition(tool.description, tool.input_schema) for name, tool in self._tools.items()
        }

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolReply:
        def filled(string: str) -> str:
            return _PLACEHOLDER.sub(
                lambda found: _argument(arguments, found[1]) or found[2] or found[3] or "", json.loads(string)
            )

        mocked = self._tools[tool]
        if breach := next(_breaches(mocked, arguments), None):
            self._on_breach(breach)
            return ToolReply("The call was refused. Stop here.", is_error=True)
        if mocked.files is not None:
            return _from_markdown(mocked, mocked.files, arguments)
        response, is_error = mocked.response, mocked.is_error
        if response.startswith('"'):
            return ToolReply(filled(response), is_error)
        return ToolReply(_JSON_STRING.sub(lambda found: _compact(filled(found[0])), response), is_error)


def _from_markdown(tool: MockTool, files: Mapping[str, str], arguments: Mapping[str, Any]) -> ToolReply:
    def inserted(found: re.Match[str]) -> str:
        if found["field"]:
            return _argument(arguments, found["field"])
        return files[re.sub(r"\{input\.([^{}]+)\}", lambda field: _argument(arguments, field[1]), found["file"])]

    try:
        return ToolReply(MOCK_PLACEHOLDER.sub(inserted, json.loads(tool.response)), tool.is_error)
    except KeyError as error:
        return ToolReply(f"There is no answer for these arguments: {error.args[0]} does not exist.", is_error=True)


_JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


def _breaches(tool: MockTool, arguments: Mapping[str, Any]) -> Iterator[str]:
    """Values are compared as text, so 1 and "1" are the same."""
    for path, wanted in tool.expect.items():
        value = _value_at(arguments, path)
        if "type" in wanted:
            holds, what = _JSON_TYPES.get(type(value)) == wanted["type"], f"be of the type {wanted['type']}"
        elif "pattern" in wanted:
            found = value is not None and compile_pattern(wanted["pattern"]).search(well_formed(_as_text(value)))
            holds, what = bool(found), f"match /{wanted['pattern']}/"
        else:
            holds, what = _as_text(value) in map(_as_text, wanted["one_of"]), f"be one of {_compact(wanted['one_of'])}"
        if not holds:
            given = "missing" if value is None else shorten(_compact(value), 200)
            yield f"the mocked tool {tool.name} expects {path} to {what}, and it was {given}"


def _argument(arguments: Any, path: str) -> str:
    return _as_text(_value_at(arguments, path))


def _value_at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else _compact(value)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


LONGEST_ANSWER = 2**18
_PATH_NAMES = ("path", "file_path", "file", "directory")
# Arguments: the tool, the most bytes to print, and the parts of the path. It prints hexadecimal, since a sandbox
# hands on lines and not bytes.
_SCRIPT = r"""
tool=$1 most=$2 path=.
shift 2
refuse() { printf '%s\n' "$1" >&2; exit 1; }
encode() { head -c "$most" | od -An -v -tx1; }
each() {
    for entry in "$2"/.[!.]* "$2"/..?* "$2"/*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then "$1" "$entry"; fi
    done
}
name() {
    if [ -d "$1" ] && [ ! -L "$1" ]; then printf '%s/\n' "${1##*/}"; else printf '%s\n' "${1##*/}"; fi
}
show() {
    if [ -L "$1" ] || [ "${1##*/}" = .git ]; then :
    elif [ -d "$1" ]; then each show "$1"
    elif [ -f "$1" ]; then printf '%s\n' "--- ${1#./} ---"; cat "$1"; echo
    fi
}
for part; do
    path=$path/$part
    [ -L "$path" ] && refuse "Symbolic links are not followed."
done
if [ "$tool" = write_file ]; then
    [ -e "$path" ] && [ ! -f "$path" ] && refuse "This is not a regular file."
    mkdir -p "${path%/*}" && cat > "$path"
elif [ ! -e "$path" ]; then refuse "No such file or directory."
elif [ ! -r "$path" ]; then refuse "Permission denied."
elif [ "$tool" = list_directory ]; then
    [ -d "$path" ] || refuse "This is not a directory."
    each name "$path" | encode
elif [ -d "$path" ]; then each show "$path" | encode
elif [ -f "$path" ]; then encode < "$path"
else refuse "This is not a regular file."
fi
"""


def _schema(*names: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


class FilesystemMock:
    """The built-in mock `filesystem`. It works by commands in the sandbox, so it can reach no more than the agent."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._one_at_a_time = anyio.Lock()
        self.definitions = {
            "list_directory": ToolDefinition("List a directory of the workspace.", _schema("path")),
            "read_file": ToolDefinition(
                "Read a file of the workspace, or all the files in a directory.", _schema("path")
            ),
            "write_file": ToolDefinition("Write a file in the workspace.", _schema("path", "content")),
        }

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolReply:
        path = next(filter(None, map(arguments.get, _PATH_NAMES)), "." if tool == "list_directory" else None)
        content = arguments.get("content") if tool == "write_file" else ""
        if not isinstance(path, str) or "\0" in path or not isinstance(content, str):
            return ToolReply(f"Give {'path and content' if tool == 'write_file' else 'path'} as text.", is_error=True)
        workspace = str(self._sandbox.workspace)
        parts = posixpath.relpath(posixpath.join(workspace, path), workspace).split("/")
        if parts[0] == "..":
            return ToolReply(f"{path}: This is outside the workspace.", is_error=True)
        try:
            printed = await self._run(
                [tool, str(LONGEST_ANSWER + 1), *(part for part in parts if part != ".")], content
            )
        except (CannotStart, SkilltrialError, ValueError) as error:
            return ToolReply(f"{path}: {error}", is_error=True)
        if tool == "write_file":
            return ToolReply(f"Wrote {path}")
        cut = f"\n[Cut after {LONGEST_ANSWER >> 10} KiB.]" if len(printed) > LONGEST_ANSWER else ""
        return ToolReply(decode(printed[:LONGEST_ANSWER]) + cut)

    async def _run(self, arguments: list[str], content: str) -> bytes:
        lines: dict[Stream, list[str]] = {"stdout": [], "stderr": []}
        # JSON allows half a surrogate pair, and UTF-8 does not.
        stdin, *words = (well_formed(text) for text in (content, *arguments))
        command = Command(("/bin/sh", "-c", _SCRIPT, "filesystem", *words), stdin, {"LC_ALL": "C"})
        async with self._one_at_a_time:
            exit_code = await self._sandbox.run(command, lambda stream, line: lines[stream].append(line))
        if exit_code:
            raise SkilltrialError(" ".join(lines["stderr"]) or "The workspace could not be reached.")
        return bytes.fromhex("".join(lines["stdout"]))
