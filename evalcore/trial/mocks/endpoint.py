"""Serves one trial's mocks as MCP over streamable HTTP, without sessions or event streams."""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from anyio.abc import ByteStream

from evalcore.sandboxes.peer import GONE, Peer, Refused
from evalcore.text import decode
from evalcore.version import VERSION

# Newer clients fall back to these when `server/discover` is unknown.
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_NOT_JSON, _NOT_A_REQUEST, _NO_METHOD, _BAD_PARAMETERS = -32700, -32600, -32601, -32602


@dataclass(frozen=True)
class Offer:
    description: str
    input_schema: Mapping[str, Any]


@dataclass(frozen=True)
class Answer:
    text: str
    is_error: bool = False


class Mock(Protocol):
    @property
    def offers(self) -> Mapping[str, Offer]:
        """By the tool's name."""

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Answer: ...


class Endpoint:
    def __init__(self, mocks: Mapping[str, Mock]) -> None:
        self._mocks = mocks
        # On the host every program can reach the port, other trials' agents included.
        self._prefix = f"/{secrets.token_hex(16)}/"

    def url(self, port: int, name: str) -> str:
        return f"http://127.0.0.1:{port}{self._prefix}{name}"

    async def serve(self, stream: ByteStream) -> None:
        """Answers one request. Nothing that the other side sends or does makes it raise."""
        peer = Peer(stream)
        with suppress(*GONE):
            try:
                status, reply = await self._take(peer)
            except Refused as refusal:
                status, reply = refusal.status, _error(None, _NOT_A_REQUEST, str(refusal))
            body = json.dumps(reply).encode() if reply else b""
            headers = [(b"content-length", b"%d" % len(body)), (b"allow", b"POST")]
            await peer.begin(status, [*headers, (b"content-type", b"application/json")] if body else headers)
            await peer.end(body)

    async def _take(self, peer: Peer) -> tuple[int, Any]:
        request = await peer.request()
        target = decode(request.target)
        name = target.removeprefix(self._prefix)
        if name == target or name not in self._mocks:
            return 404, None
        if request.method != b"POST":
            return 405, None
        try:
            sent = json.loads(await peer.body())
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
                    {"name": tool, "description": offer.description, "inputSchema": offer.input_schema}
                    for tool, offer in mock.offers.items()
                ]
            case "tools/call":
                tool, arguments = str(params.get("name")), params.get("arguments") or {}
                if tool not in mock.offers:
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
