"""Serves HTTP on a sandbox's forwarded port, one request to a connection.

The gateway, the mocked MCP servers and the pages that a browser renders are all served by it.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import anyio
import h11
from anyio.abc import ByteStream

from evalcore.text import decode

LARGEST_REQUEST = 64 * 2**20
# What the client can cause by leaving, or by not speaking HTTP.
_CLIENT_GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, h11.ProtocolError)

Headers = Iterable[tuple[bytes, bytes]]


async def serve_request(stream: ByteStream, handle: Callable[["Request"], Awaitable[None]]) -> None:
    """Reads a request and has `handle` answer it. Nothing that the client sends or does makes this raise."""
    connection = h11.Connection(h11.SERVER)
    with suppress(*_CLIENT_GONE):
        if isinstance(head := await _next_event(connection, stream), h11.Request):
            await handle(Request(head, connection, stream))


class HttpError(Exception):
    """Why a request is rejected. Each handler words its own response."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Request:
    """Answer it with `respond`, or bit by bit with `start_response`, `send` and `end_response`."""

    def __init__(self, head: h11.Request, connection: h11.Connection, stream: ByteStream) -> None:
        self.method, self.target = decode(head.method), decode(head.target)
        self.headers: Headers = head.headers
        self._connection, self._stream = connection, stream

    async def body(self) -> bytes:
        """Raises HttpError if it is too large."""
        if self._connection.they_are_waiting_for_100_continue:
            await self._write(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await _next_event(self._connection, self._stream), h11.Data):
            body += event.data
            if len(body) > LARGEST_REQUEST:
                raise HttpError(413, f"the request is over {LARGEST_REQUEST >> 20} MiB.")
        return bytes(body)

    async def respond(self, status: int, headers: Headers = (), content: bytes = b"") -> None:
        await self.start_response(status, [*headers, (b"content-length", b"%d" % len(content))])
        await self.end_response(content)

    async def start_response(self, status: int, headers: Headers) -> None:
        await self._write(h11.Response(status_code=status, headers=[*headers, (b"connection", b"close")]))

    async def send(self, content: bytes) -> None:
        if content:
            await self._write(h11.Data(content))

    async def end_response(self, content: bytes) -> None:
        await self.send(content)
        await self._write(h11.EndOfMessage())
        # Closing with part of the request unread would reset the connection, and lose the response.
        with anyio.move_on_after(1):
            while self._connection.their_state is h11.SEND_BODY:
                await _next_event(self._connection, self._stream)

    async def _write(self, event: h11.Event) -> None:
        if data := self._connection.send(event):
            await self._stream.send(data)


async def _next_event(connection: h11.Connection, stream: ByteStream) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await stream.receive())
    return event
