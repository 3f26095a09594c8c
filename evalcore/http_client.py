"""The HTTP client for calls that skilltrial makes itself, and the user's proxy that each of them takes.

The library's own reading of the variables fails on one that it cannot use, even if no call would go that way.
"""

import ipaddress
import ssl
import urllib.request
from contextlib import suppress
from functools import cache

import httpx2
import socksio

_SCHEMES = ("http", "https", "socks5", "socks5h")


def http_client(timeout: httpx2.Timeout | None, certificates: str | None = None) -> httpx2.AsyncClient:
    """A call whose proxy cannot be used raises httpx2.ProxyError."""
    return httpx2.AsyncClient(transport=_ThroughProxies(tls_context(certificates)), timeout=timeout)


@cache
def tls_context(certificates: str | None) -> ssl.SSLContext:
    """Loading it costs more than all the rest of a call. `certificates` is a file of further authorities to trust."""
    context = httpx2.create_ssl_context()
    if certificates:
        context.load_verify_locations(certificates)
    return context


def proxy_for(url: httpx2.URL) -> httpx2.URL | None:
    proxies = urllib.request.getproxies()
    name = url.scheme if url.scheme in proxies else "all"
    # A proxy's loopback is not ours, and it would be shown a key that was meant for this machine.
    exceptions = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").lower().split(",")]
    if name not in proxies or any(_covers(exception.strip(), url) for exception in exceptions):
        return None
    # On macOS, this has the exceptions that go with a proxy in the system's settings.
    if urllib.request.proxy_bypass(url.host):
        return None
    with suppress(httpx2.InvalidURL):
        proxy = httpx2.URL(proxies[name] if "://" in proxies[name] else f"http://{proxies[name]}")
        # GNOME and some VPN clients leave the version out.
        proxy = proxy.copy_with(scheme="socks5") if proxy.scheme == "socks" else proxy
        if proxy.scheme in _SCHEMES and proxy.host:
            return proxy
    # The value is not quoted, since it may hold a password.
    raise httpx2.ProxyError(f"{name}_proxy is not an http://, https:// or socks5:// address. Correct or unset it")


def _covers(exception: str, url: httpx2.URL) -> bool:
    """Whether an entry of no_proxy, which is a network, a domain or `*`, applies to the address."""
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(exception, strict=False)
    with suppress(httpx2.InvalidURL):
        entry = httpx2.URL(exception if "://" in exception else f"all://{exception.lstrip('*.')}")
        if entry.host and entry.scheme in ("all", url.scheme):
            port = url.port or (443 if url.scheme == "https" else 80)
            return f".{url.host}".endswith(f".{entry.host}") and entry.port in (None, port)
    return exception == "*"


class _ThroughProxies(httpx2.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._routes: dict[httpx2.URL | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url)
        if proxy not in self._routes:
            self._routes[proxy] = httpx2.AsyncHTTPTransport(verify=self._tls, proxy=proxy)
        try:
            return await self._routes[proxy].handle_async_request(request)
        except socksio.SOCKSError as error:
            raise httpx2.ProxyError("the proxy does not answer in SOCKS 5. Check its scheme and its port") from error

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()
