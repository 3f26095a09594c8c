"""skilltrial's own calls take the user's proxy, of whatever kind."""

import select
import socket
import socketserver
import threading

import httpx2
import pytest

from evalcore.http_client import http_client, proxy_for
from tests.support.model_server import Say, sequence
from tests.support.suites import cli, make_skill


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS 5 proxy for which every name means loopback."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(self.server.greeting)
        if not (head := self.rfile.read(5)):
            return
        self.server.names.append(self.rfile.read(head[4]).decode())
        with socket.create_connection(("127.0.0.1", int.from_bytes(self.rfile.read(2)))) as onward:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            other = {onward: self.request, self.request: onward}
            while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


@pytest.fixture
def socks():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as server:
        server.daemon_threads, server.names, server.greeting = True, [], b"\5\0"
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def set_proxies(monkeypatch):
    def set_only(**variables):
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_only


@pytest.mark.parametrize(("engine", "scheme"), [("claude_code", "socks5"), ("codex", "socks")])
def test_an_isolated_run_reaches_its_model_through_socks(
    tmp_path, model, bubblewrap, socks, set_proxies, engine, scheme
):
    set_proxies(all_proxy=f"{scheme}://{socks.address}")
    model.script = sequence(Say("AHOY"))
    settings = bubblewrap.settings | {"network_policy": "allow_all"}
    skill = make_skill(tmp_path, engine={"name": engine}, environment=settings)
    env = {name: value.replace("127.0.0.1", "model.test") for name, value in model.env().items() if "URL" in name}
    ran = cli("run", skill, "--json", env=model.env() | env)
    assert ran.json["arms"]["with_skill"]["passed"] == 1, ran.out
    assert set(socks.names) == {"model.test"}


@pytest.mark.parametrize(
    ("variables", "url", "expected"),
    [
        ({"ALL_PROXY": "socks5h://p:1"}, "https://a.test", "socks5h://p:1"),
        ({"all_proxy": "socks://me:word@p:1"}, "https://a.test", "socks5://me:word@p:1"),
        ({"all_proxy": "socks4://p:1", "https_proxy": "p:2"}, "https://a.test", "http://p:2"),
        ({"http_proxy": "p:1"}, "https://a.test", None),
        ({"all_proxy": "p:1"}, "http://localhost:8", None),
        ({"all_proxy": "p:1"}, "http://[::1]:8", None),
        ({"all_proxy": "p:1", "no_proxy": "b.test, *"}, "https://a.test", None),
        ({"all_proxy": "p:1", "no_proxy": "*.A.test"}, "https://api.a.test", None),
        ({"all_proxy": "p:1", "no_proxy": "a.test:443"}, "https://a.test", None),
        ({"all_proxy": "p:1", "no_proxy": "https://a.test"}, "https://a.test", None),
        ({"all_proxy": "p:1", "no_proxy": "fe80::/10,10.0.0.0/8"}, "http://10.1.2.3", None),
        ({"all_proxy": "p:1", "no_proxy": "a.test,,[,<local>,data.test:1"}, "https://data.test", "http://p:1"),
    ],
)
def test_the_proxy_for_an_address(set_proxies, variables, url, expected):
    set_proxies(**variables)
    assert proxy_for(httpx2.URL(url)) == (expected and httpx2.URL(expected))


@pytest.mark.parametrize("value", ["socks4://me:secret@p:1", "http://me:secret@p:port", "http://"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(set_proxies, value):
    set_proxies(all_proxy=value)
    with pytest.raises(httpx2.ProxyError, match="all_proxy is not") as raised:
        proxy_for(httpx2.URL("https://a.test"))
    assert "secret" not in str(raised.value)


@pytest.mark.anyio
async def test_a_proxy_that_speaks_another_protocol_is_reported(socks, set_proxies):
    socks.greeting = b"HTTP/1.1 400 Bad Request\r\n\r\n"
    set_proxies(all_proxy=f"socks5://{socks.address}")
    async with http_client(None) as client:
        with pytest.raises(httpx2.ProxyError, match="does not answer in SOCKS 5"):
            await client.get("http://model.test")
