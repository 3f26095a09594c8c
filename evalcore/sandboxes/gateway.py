"""Passes one trial's model calls to the configured endpoint, and adds the key on the way out."""

import hmac
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import ByteStream

from evalcore.http_client import http_client
from evalcore.records.command import Upstream
from evalcore.redaction import Redactor
from evalcore.sandboxes.http_server import HttpError, Request, serve_request

MOST_AT_ONCE = 32
_LARGEST_ERROR = 2**20
_TIMEOUT = httpx2.Timeout(None, connect=15)
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key")
_OF_ONE_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"te", b"trailer", b"upgrade", b"content-length")
_NOT_SENT = (*_KEY_HEADERS, *_OF_ONE_HOP, b"host", b"expect", b"accept-encoding", b"cookie", b"proxy-authorization")
_NOT_RETURNED = (*_OF_ONE_HOP, b"content-encoding", b"set-cookie", b"location")

_HOSTED = ("web_search", "web_fetch", "mcp", "code_interpreter", "code_execution")
_ADDRESSES = ("image_url", "file_url", "url")
# What lies below these is a tool's own data, which the provider does not act on.
_SCHEMAS = ("input_schema", "parameters", "schema", "arguments")


class Gateway:
    """`on_unreachable` is told why, if the endpoint cannot be reached and never has been.

    `on_answer` is told the status and the headers of each of its answers.
    Without `network`, a request that would have the provider fetch from the web is refused too.
    """

    def __init__(
        self,
        upstream: Upstream,
        redactor: Redactor,
        *,
        network: bool,
        on_unreachable: Callable[[str], None],
        on_answer: Callable[[int, Mapping[str, str]], None] = lambda *_: None,
    ) -> None:
        self._upstream, self._redactor, self._network = upstream, redactor, network
        self._on_unreachable, self._on_answer = on_unreachable, on_answer
        self._client = (
            httpx2.AsyncClient(transport=upstream.transport())
            if upstream.transport
            else http_client(_TIMEOUT, upstream.certificates)
        )
        self._slots = anyio.Semaphore(MOST_AT_ONCE)
        self._reached = False
        self._open = True
        self.token = f"placeholder-{secrets.token_hex(16)}"

    async def aclose(self) -> None:
        self._open = False
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    async def serve(self, stream: ByteStream) -> None:
        # An endpoint that fails in the middle of its answer leaves the agent with half of one, as it would without us.
        with suppress(httpx2.HTTPError, OSError):
            await serve_request(stream, self._handle)

    async def _handle(self, request: Request) -> None:
        try:
            url = self._admit(request)
            async with self._slots:
                await self._pass_on(request, url)
        except HttpError as rejection:
            error = {"type": "error", "error": {"type": "gateway_error", "message": f"Gateway: {rejection}"}}
            await request.respond(
                rejection.status, [(b"content-type", b"application/json")], json.dumps(error).encode()
            )

    def _admit(self, request: Request) -> str:
        """The address to which the request goes on."""
        path, _, query = request.target.partition("?")
        if request.method != "POST" or path not in (*self._upstream.paths, *self._upstream.web_paths):
            raise HttpError(404, "only model calls are passed on.")
        given = [value.removeprefix(b"Bearer ") for name, value in request.headers if name in _KEY_HEADERS]
        if not self._open or not any(hmac.compare_digest(value, self.token.encode()) for value in given):
            raise HttpError(401, "this is not the placeholder of a live trial.")
        if path in self._upstream.web_paths and not self._network:
            raise HttpError(400, "this trial has no network, and the request asks the provider to search the web.")
        base = urlsplit(self._upstream.base_url)
        queries = filter(None, (base.query, query if query == "beta=true" else ""))
        return base._replace(path=base.path.rstrip("/") + path, query="&".join(queries)).geturl()

    async def _pass_on(self, request: Request, url: str) -> None:
        body = await request.body()
        if not self._network and (what := _reaches_out(body)):
            raise HttpError(400, f"this trial has no network, and the request {what}.")
        headers = httpx2.Headers([(name, value) for name, value in request.headers if name not in _NOT_SENT])
        headers.update({**self._upstream.headers, "accept-encoding": "identity"})
        if not self._open:
            return
        try:
            response = await self._client.send(httpx2.Request("POST", url, headers=headers, content=body), stream=True)
        except httpx2.HTTPError as error:
            why = self._redactor.text(str(error) or type(error).__name__)
            if not self._reached and isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                self._on_unreachable(why)
            self._on_answer(502, {})
            raise HttpError(502, f"the endpoint failed: {why}") from error
        self._reached = True
        try:
            self._on_answer(response.status_code, response.headers)
            await self._return(response, request)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _return(self, response: httpx2.Response, request: Request) -> None:
        kept = [(name, value) for name, value in response.headers.raw if name.lower() not in _NOT_RETURNED]
        await request.start_response(response.status_code, [(name, self._masked(value)) for name, value in kept])
        error = b""
        async for chunk in response.aiter_bytes():
            if response.is_success:
                await request.send(self._masked(chunk))
            elif len(error) < _LARGEST_ERROR:
                # A provider that refuses a key often quotes it, perhaps across two chunks.
                error += chunk
        await request.end_response(self._masked(error))

    def _masked(self, content: bytes) -> bytes:
        return b"".join(self._redactor.chunks([content]))


def _reaches_out(body: bytes) -> str | None:
    """How a request would have the provider reach the web for the agent, as the end of "the request ..."."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        return "is not plain JSON"
    if isinstance(request, dict) and (request.get("mcp_servers") or "web_search_options" in request):
        return "asks the provider for a remote tool"
    waiting: list[Any] = [request]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            if problem := _in_part(part):
                return problem
            skipped = (*_SCHEMAS, "input") if part.get("type") == "tool_use" else _SCHEMAS
            waiting += [value for key, value in part.items() if key not in skipped]
    return None


def _in_part(part: dict[str, Any]) -> str | None:
    if str(part.get("type")).startswith(_HOSTED):
        return "asks the provider for a remote tool"
    if any(isinstance(address := part.get(key), str) and not address.startswith("data:") for key in _ADDRESSES):
        return "asks the provider to fetch an address"
    return None
