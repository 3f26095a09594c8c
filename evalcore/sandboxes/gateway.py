"""Passes one trial's model calls to the configured endpoint, and adds the key on the way out."""

import hmac
import json
import secrets
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

import anyio
import h11
import httpx2
from anyio.abc import ByteStream

from evalcore.records.command import Upstream
from evalcore.redaction import Redactor
from evalcore.sandboxes.hosted_tools import reaches_out
from evalcore.sandboxes.peer import GONE, Peer, Refused
from evalcore.text import decode

MOST_AT_ONCE = 32
_LARGEST_ERROR = 2**20
_TIMEOUT = httpx2.Timeout(None, connect=15)
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key")
_OF_ONE_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"te", b"trailer", b"upgrade", b"content-length")
_NOT_SENT = (*_KEY_HEADERS, *_OF_ONE_HOP, b"host", b"expect", b"accept-encoding", b"cookie", b"proxy-authorization")
_NOT_RETURNED = (*_OF_ONE_HOP, b"content-encoding", b"set-cookie", b"location")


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
        self._client = httpx2.AsyncClient(verify=_trust(upstream.certificates), timeout=_TIMEOUT)
        self._slots = anyio.Semaphore(MOST_AT_ONCE)
        self._reached = False
        self._open = True
        self.token = f"placeholder-{secrets.token_hex(16)}"

    async def aclose(self) -> None:
        self._open = False
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    async def serve(self, stream: ByteStream) -> None:
        """Answers one request. Nothing that the other side sends or does makes it raise."""
        peer = Peer(stream)
        with suppress(*GONE, httpx2.HTTPError):
            try:
                request = await peer.request()
                url = self._admit(request)
                async with self._slots:
                    await self._pass_on(request, url, await peer.body(), peer)
            except Refused as refusal:
                error = {"type": "error", "error": {"type": "gateway_error", "message": f"Gateway: {refusal}"}}
                await peer.begin(refusal.status, [(b"content-type", b"application/json")])
                await peer.end(json.dumps(error).encode())

    def _admit(self, request: h11.Request) -> str:
        path, _, query = decode(request.target).partition("?")
        if request.method != b"POST" or path not in self._upstream.paths:
            raise Refused(404, "only model calls are passed on.")
        given = [value.removeprefix(b"Bearer ") for name, value in request.headers if name in _KEY_HEADERS]
        if not self._open or not any(hmac.compare_digest(value, self.token.encode()) for value in given):
            raise Refused(401, "this is not the placeholder of a live trial.")
        base = urlsplit(self._upstream.base_url)
        queries = filter(None, (base.query, query if query == "beta=true" else ""))
        return base._replace(path=base.path.rstrip("/") + path, query="&".join(queries)).geturl()

    async def _pass_on(self, request: h11.Request, url: str, body: bytes, peer: Peer) -> None:
        if not self._network and (what := reaches_out(body)):
            raise Refused(400, f"this trial has no network, and the request {what}.")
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
            raise Refused(502, f"the endpoint failed: {why}") from error
        self._reached = True
        try:
            self._on_answer(response.status_code, response.headers)
            await self._return(response, peer)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _return(self, response: httpx2.Response, peer: Peer) -> None:
        kept = [(name, value) for name, value in response.headers.raw if name.lower() not in _NOT_RETURNED]
        await peer.begin(response.status_code, [(name, self._masked(value)) for name, value in kept])
        error = b""
        async for chunk in response.aiter_bytes():
            if response.is_success:
                await peer.send(self._masked(chunk))
            elif len(error) < _LARGEST_ERROR:
                # A provider that refuses a key often quotes it, perhaps across two chunks.
                error += chunk
        await peer.end(self._masked(error))

    def _masked(self, content: bytes) -> bytes:
        return b"".join(self._redactor.chunks([content]))


@cache
def _trust(certificates: str | None) -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    if certificates:
        context.load_verify_locations(certificates)
    return context
