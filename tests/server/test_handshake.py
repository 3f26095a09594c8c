"""What is answered before the SDK is loaded must be what the SDK alone would have answered."""

import json
import subprocess
import sys

import pytest
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from skilltrial_mcp.handshake import DISCOVER_VERSION, INITIALIZE_VERSIONS

SERVER = "from skilltrial_mcp import main; main()"
SDK_ALONE = "from skilltrial_mcp.server import create_server; create_server().run()"
WITHOUT_SDK = """
import sys
sys.modules.update(mcp=None, mcp_types=None, pydantic=None)
from skilltrial_mcp import main
main()
"""
CLIENT = {"name": "test", "version": "1"}
# As Codex sends them.
CAPABILITIES = {"extensions": {"codex/connection-lease": {}}, "elicitation": {"form": {}, "url": {}}}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
CALL = {"name": "history", "arguments": {"skill": "/no/such/skill"}}


def request(method, **params):
    return {"jsonrpc": "2.0", "id": method, "method": method, **({"params": params} if params else {})}


def initialize(version, client=CLIENT):
    return request("initialize", protocolVersion=version, clientInfo=client, capabilities=CAPABILITIES)


def stateless(method, version=DISCOVER_VERSION, **params):
    meta = {"protocolVersion": version, "clientInfo": CLIENT, "clientCapabilities": CAPABILITIES}
    return request(method, _meta={f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}, **params)


USUAL = {
    **{version: [initialize(version), INITIALIZED, request("tools/list")] for version in INITIALIZE_VERSIONS},
    "discover": [stateless("server/discover"), stateless("tools/list")],
    "list at once": [stateless("tools/list")],
}
UNUSUAL = {
    "unknown version": [initialize("2031-01-01"), INITIALIZED, request("tools/list")],
    "unknown version, then a known one": [stateless("server/discover", "2031-01-01"), stateless("tools/list")],
    "both protocols": [stateless("server/discover"), initialize("2025-06-18")],
    "nameless client": [initialize("2025-06-18", client={})],
    "no handshake": [request("tools/list")],
    "ping in between": [initialize("2025-06-18"), request("ping"), INITIALIZED, request("tools/list")],
}


def start(program):
    return subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def converse(program, messages):
    replies = []
    with start(program) as server:
        for message in messages:
            print(json.dumps(message), file=server.stdin, flush=True)
            if "id" in message:
                replies.append(json.loads(server.stdout.readline()))
        server.stdin.close()
        assert server.stdout.read() == ""
    return replies, server.returncode


@pytest.mark.parametrize(
    "opening", [each if each == "discover" else pytest.param(each, marks=pytest.mark.slow) for each in USUAL]
)
def test_a_usual_opening_needs_no_sdk_and_equals_its_answers(opening):
    messages = USUAL[opening]
    call = (request if INITIALIZED in messages else stateless)("tools/call", **CALL)
    expected, status = converse(SDK_ALONE, [*messages, call])
    assert expected[-1]["result"]["isError"]
    assert converse(WITHOUT_SDK, messages)[0] == expected[:-1]
    if opening in ("discover", INITIALIZE_VERSIONS[-1]):
        assert converse(SERVER, [*messages, call]) == (expected, status)


@pytest.mark.slow
@pytest.mark.parametrize("opening", UNUSUAL)
def test_the_sdk_answers_any_other_opening(opening):
    assert converse(SERVER, UNUSUAL[opening]) == converse(SDK_ALONE, UNUSUAL[opening])


@pytest.mark.slow
def test_no_message_is_lost_or_answered_twice_at_the_handover():
    long_call = request("tools/call", name="history", arguments={"skill": "x", "unknown": "x" * 500_000})
    with start(SERVER) as server:
        lines = [*map(json.dumps, USUAL["2025-06-18"]), "not JSON", json.dumps(long_call)]
        print(*lines[:3], sep="\n", file=server.stdin, flush=True)
        replies = [server.stdout.readline(), server.stdout.readline()]
        print(*lines[3:], sep="\n", file=server.stdin, flush=True)
        while '"tools/call"' not in replies[-1] and replies[-1]:
            replies.append(server.stdout.readline())
    assert [each for reply in replies if (each := json.loads(reply)["id"])] == [
        "initialize",
        "tools/list",
        "tools/call",
    ]
    assert server.returncode == 0


def test_the_versions_are_the_sdks():
    assert INITIALIZE_VERSIONS == HANDSHAKE_PROTOCOL_VERSIONS
