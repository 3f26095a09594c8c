"""Carries connections from a container's loopback to this process, over the input and output of one program there.

A frame is a kind, a connection's number, a length and that many bytes. The kinds: `p` gives the port in place of a
number, `o` opens, `d` has data, `e` ends one direction, and `c` closes.
"""

import struct
from collections.abc import AsyncIterator
from contextlib import closing, suppress

import anyio
from anyio.abc import ByteStream, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream

from evalcore.errors import SkilltrialError
from evalcore.sandboxes.docker.container import HELPER_USER, Channel, Container, script
from evalcore.sandboxes.protocol import OnConnection
from evalcore.text import decode
from evalcore.wording import quote

INTERPRETERS = {"perl": ("-e", "relay.pl"), "python3": ("-Ic", "relay.python"), "node": ("-e", "relay.js")}
_HEADER = struct.Struct(">cII")
_LONGEST_FRAME = 2**20
_FRAMES_HELD = 256


def start_relay(container: Container) -> Channel:
    """With the first interpreter that works: a slim image's perl may lack its modules."""
    said = "it has none of them"
    for name, (option, file) in INTERPRETERS.items():
        if path := container.programs.get(name):
            channel = container.bash('exec "$@"', path, option, script(file), user=HELPER_USER)
            stream, data = next(iter(channel), ("stderr", b""))
            if stream == "stdout" and data.startswith(b"p"):
                channel.unread(data)
                return channel
            channel.close()
            said = f"{name} said {quote(decode(data))}"
    raise SkilltrialError(
        f"The agent reaches its model through perl, python3 or node in the image, but {said}. Install one in it."
    )


class Relay:
    def __init__(self, channel: Channel, on_connection: OnConnection) -> None:
        self._channel, self._on_connection = channel, on_connection
        self._writing = anyio.Lock()
        self._open: dict[int, _Connection] = {}

    async def serve(self, task_status: TaskStatus[int]) -> None:
        async with anyio.create_task_group() as handlers:
            with closing(self._channel):
                async for kind, number, data in self._frames():
                    if kind == b"p":
                        task_status.started(number)
                    elif kind == b"o":
                        self._open[number] = _Connection(self, number)
                        handlers.start_soon(self._handle, number)
                    elif connection := self._open.get(number):
                        await connection.deliver(kind, data)
            handlers.cancel_scope.cancel()

    async def send(self, kind: bytes, number: int, data: bytes = b"") -> None:
        async with self._writing:
            # Half a frame would garble every connection. Closing the channel ends the wait.
            with anyio.CancelScope(shield=True):
                try:
                    await self._channel.send(_HEADER.pack(kind, number, len(data)) + data)
                except OSError as error:
                    raise anyio.BrokenResourceError from error

    async def _handle(self, number: int) -> None:
        try:
            async with self._open[number] as connection:
                await self._on_connection(connection)
        finally:
            del self._open[number]

    async def _frames(self) -> AsyncIterator[tuple[bytes, int, bytes]]:
        held = bytearray()
        while chunk := await self._channel.receive():
            if chunk[0] == "stdout":
                held += chunk[1]
            while len(held) >= _HEADER.size:
                kind, number, length = _HEADER.unpack_from(held)
                if len(held) < (end := _HEADER.size + length):
                    break
                data = bytes(held[_HEADER.size : end])
                del held[:end]
                yield kind, number, data


class _Connection(ByteStream):
    def __init__(self, relay: Relay, number: int) -> None:
        self._relay, self._number = relay, number
        self._arriving, arrived = anyio.create_memory_object_stream[bytes](_FRAMES_HELD)
        self._arrived = BufferedByteReceiveStream(arrived)
        self._broken = self._closed = False

    async def deliver(self, kind: bytes, data: bytes) -> None:
        if kind == b"d":
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self._arriving.send(data)
        else:
            self._broken |= kind == b"c"
            self._arriving.close()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        return await self._arrived.receive(max_bytes)

    async def send(self, item: bytes) -> None:
        if self._closed:
            raise anyio.ClosedResourceError
        if self._broken:
            raise anyio.BrokenResourceError
        for start in range(0, len(item), _LONGEST_FRAME):
            await self._relay.send(b"d", self._number, item[start : start + _LONGEST_FRAME])

    async def send_eof(self) -> None:
        await self._relay.send(b"e", self._number)

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            self._arriving.close()
            with anyio.CancelScope(shield=True), suppress(anyio.BrokenResourceError):
                await self._arrived.aclose()
                await self._relay.send(b"c", self._number)
