"""The browser's proxy, and all of the web that it sees: the stored workspace, and nothing else.

A page that comes by HTTP cannot open file:// addresses, and its modules and root-relative links work.
"""

import mimetypes
from contextlib import suppress
from urllib.parse import quote, unquote

from anyio.abc import ByteStream

from evalcore.checks.verdict import CannotJudge, evidence_cut
from evalcore.records.tree import Node, look_up
from evalcore.sandboxes.http_server import Request, serve_request
from evalcore.store.evidence import StoredEvidence

_ORIGIN = "http://workspace.localhost/"
# No file of the workspace is asked for by this address.
FRAME_ADDRESS = _ORIGIN
# Python's own table, since the system's differs between machines.
_TYPES = mimetypes.MimeTypes()


def stored_file(evidence: StoredEvidence, path: str) -> bytes | None:
    """Follows no link out of the workspace. Raises CannotJudge if the file may have been too large to keep."""
    workspace = evidence.record.workspace
    node: Node | None = look_up(evidence.files, path, workspace.path) if workspace else None
    if node is None and not evidence.all_listed:
        raise evidence_cut("the whole workspace")
    if node is None or node.kind != "file":
        return None
    if node.content is None:
        raise evidence_cut(path)
    return evidence.blobs.get(node.content)


class Site:
    """Shows `path` in a frame of `size`, since a window's own inside changes size while a page loads.

    `cut` is set if the page asked for a file that was not kept.
    """

    def __init__(self, evidence: StoredEvidence, path: str, size: tuple[int, int]) -> None:
        self._frame = (
            '<!doctype html><link rel="icon" href="data:,"><body style="margin: 0">'
            f'<iframe src="/{quote(path)}" width="{size[0]}" height="{size[1]}" style="border: 0" '
            # Without the right to dialogs, alert() returns at once.
            'sandbox="allow-scripts allow-same-origin"></iframe>'
        )
        self._evidence = evidence
        self.cut: CannotJudge | None = None

    async def serve(self, stream: ByteStream) -> None:
        await serve_request(stream, self._handle)

    async def _handle(self, request: Request) -> None:
        address = request.target.partition("?")[0]
        if request.method != "GET":
            await request.respond(403)
        elif (content := self._file(address)) is None:
            # Even the browser's own error page has words, and "no content" leaves a page or frame as it was.
            await request.respond(204)
        else:
            await request.respond(200, [(b"content-type", _type_of(address, content).encode())], content)

    def _file(self, address: str) -> bytes | None:
        if address == FRAME_ADDRESS:
            return self._frame.encode()
        if not address.startswith(_ORIGIN):
            return None
        try:
            return stored_file(self._evidence, unquote(address.removeprefix(_ORIGIN)))
        except CannotJudge as error:
            self.cut = error
            return None


def _type_of(address: str, content: bytes) -> str:
    kind = "text/html" if address == FRAME_ADDRESS else _TYPES.guess_type(address)[0] or "application/octet-stream"
    # A browser takes a file on disk for UTF-8 if it can, but not one from a server.
    with suppress(UnicodeDecodeError):
        content.decode()
        return f"{kind}; charset=utf-8"
    return kind
