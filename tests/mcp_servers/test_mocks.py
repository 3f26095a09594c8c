"""The mocks, as a real MCP client sees them."""

import httpx2
import pytest
from mcp import Client, MCPError

from evalcore.records.command import Command
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from evalcore.trial.mcp import serving
from evalcore.trial.mcp_mocks import LONGEST_ANSWER, FilesystemMock
from tests.mcp_servers.support import FIXTURE, TICKETS, read

pytestmark = pytest.mark.anyio

TOOLS = """
tools:
  find:
    description: Look up a ticket.
    input_schema: {type: object, properties: {key: {type: string, minLength: 2}}}
    response: {key: "{{params.key}}", version: 1.10, open: true, code: "404", tags: ["{{params.n}}", é]}
  nothing: {response: null}
  empty: {response: ""}
  down: {response: {default: Unavailable}, is_error: true}
tool_responses:
  close:
    default: "closed by {{ params.user.name | default:'nobody' }}{{params.gone}}"
"""


@pytest.fixture
def servers(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    loaded = read(tmp_path, TICKETS, {"name": "filesystem", "mode": "mocked"}, files={FIXTURE: TOOLS})
    assert loaded.findings == ()
    return loaded.suite.cases[0].mcp_servers


async def test_a_client_gets_what_the_fixture_says(servers):
    async with open_sandbox("none") as sandbox, serving(servers, sandbox, {}) as (tickets, files):
        async with Client(tickets.url) as client:
            find, nothing, *_ = (await client.list_tools()).tools
            assert (find.description, find.input_schema["properties"]["key"]["minLength"]) == ("Look up a ticket.", 2)
            assert nothing.description == "Mocked MCP tool nothing"
            found = '{"key":"a\\"{{params.n}}","version":1.10,"open":true,"code":"404","tags":["0","é"]}'
            for tool, arguments, text in [
                ("find", {"key": 'a"{{params.n}}', "n": 0}, found),
                ("close", {"user": {"name": "Zoë\\1"}}, "closed by Zoë\\1"),
                ("close", {"user": {"name": ""}}, "closed by nobody"),
                ("nothing", None, "null"),
                ("empty", {}, ""),
                ("down", {}, "Unavailable"),
            ]:
                result = await client.call_tool(tool, arguments)
                assert ([block.text for block in result.content], result.is_error) == ([text], tool == "down")
            with pytest.raises(MCPError) as refused:
                await client.call_tool("other", {})
            assert refused.value.code == -32602
        async with Client(files.url) as client:
            await client.call_tool("write_file", {"file_path": "a.txt", "content": "made"})
        assert (sandbox.files / "a.txt").read_text() == "made"


async def test_bad_requests_are_refused_and_end_nothing(servers):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    async with (
        open_sandbox("none") as sandbox,
        serving(servers, sandbox, {}) as (tickets, _),
        httpx2.AsyncClient() as http,
    ):
        assert (await http.post(httpx2.URL(tickets.url).join("/tickets"), json=ping)).status_code == 404
        assert (await http.get(tickets.url)).status_code == 405
        for body in (b"{", b"\xff", b"[" * 100_000):
            assert (await http.post(tickets.url, content=body)).status_code == 400
        replies = (await http.post(tickets.url, json=[5, ping, {"method": "notifications/initialized"}])).json()
        assert [reply.get("result") for reply in replies] == [None, {}]


async def test_the_filesystem_is_the_live_workspace_and_no_more(environment):
    async with open_sandbox(environment.kind, SandboxSetup(isolation=environment.isolation)) as sandbox:
        script = "mkdir d; printf 'one\\r\\n' > d/.a; echo PRIVATE > ~/p; ln -s ~/p d/link; ln -s ~ home; mkfifo pipe"
        assert await sandbox.run(Command(("sh", "-c", f"{script}; yes | head -c 300000 > big")), print) == 0
        call = FilesystemMock(sandbox).call
        assert not (await call("write_file", {"path": "d/-n é/$(b)", "content": "zwö"})).is_error
        assert (await call("read_file", {"file": f"{sandbox.workspace}/d/.a"})).text == "one\r\n"
        assert (await call("read_file", {"path": "d"})).text == "--- d/.a ---\none\r\n\n--- d/-n é/$(b) ---\nzwö\n"
        assert (await call("list_directory", {})).text == "big\nd/\nhome\npipe\n"
        assert (await call("read_file", {"path": "big"})).text[LONGEST_ANSWER:] == "\n[Cut after 256 KiB.]"
        for tool, path, why in [
            ("read_file", "d/link", "links"),
            ("write_file", "home/p", "links"),
            ("read_file", f"{sandbox.home}/p", "outside"),
            ("write_file", "d/../../p", "outside"),
            ("read_file", "pipe", "regular"),
            ("list_directory", "gone", "No such"),
            ("read_file", 5, "as text"),
        ]:
            answer = await call(tool, {"path": path, "content": "x"})
            assert answer.is_error and why in answer.text
        await sandbox.pull()
        assert (sandbox.files / "d/-n é/$(b)").read_bytes() == "zwö".encode()
