"""Through the runner, with the real agents."""

import json
from pathlib import Path

import pytest
from anyio import to_thread
from anyio.streams.buffered import BufferedByteStream

import evalcore
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.records.trial import MockTool
from evalcore.sandboxes import open_sandbox
from evalcore.trial.mcp_mocks import FixtureMock, MockServer
from tests.mcp_servers.support import FIXTURE, TICKETS, real
from tests.support.model_script import KEY, Call, Say
from tests.support.suites import case, cli, entries, make_skill, read_json

TOKEN = "live-token-0123456789"
ANY = {"type": "object"}
SERVER = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    reply = {"result": {}}
    if message["method"] == "initialize":
        about = {"name": "live", "version": "1"}
        reply["result"] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif message["method"] == "tools/list":
        reply["result"] = {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]}
    elif message["method"] == "tools/call":
        reply["result"] = {"content": [{"type": "text", "text": "I am " + os.environ["WHO"]}]}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""
LIVE = real(command="python3", args=["server.py"], env={"WHO": "${LIVE_PASS}!"})
FIND = ("tickets", "find", {"key": "T-1"})


def calling(engine, *calls):
    """Makes the calls, and then answers with their results."""

    def script(request):
        if len(request.tool_results) >= len(calls):
            return Say("\n".join(request.tool_results))
        server, tool, arguments = calls[len(request.tool_results)]
        if engine == "codex":
            return Call(tool, arguments, namespace=f"mcp__{server}")
        return Call(f"mcp__{server}__{tool}", arguments)

    return script


def tickets(state):
    return {"tools": {"find": {"response": "{{params.key}} is " + state}}}


def checked(*texts, **keys):
    judge = {"type": "rule_based", "success": [{"tool_called": {"name": "mcp__tickets__find", "args": FIND[2]}}]}
    return case(expect={"must_contain": list(texts)}, judge=judge, **keys)


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
@pytest.mark.parametrize("environment", ["none", "confined", "sandbox", "docker"], indirect=True)
def test_an_agent_uses_mocked_and_real_servers(tmp_path, model, environment, engine):
    write = ("filesystem", "write_file", {"path": "out.txt", "content": "made"})
    model.script = calling(engine, FIND, write, ("live", "whoami", {}))
    hello = checked("T-1 is OPEN", "I am ", context={"files": {"server.py": SERVER}})
    hello["expect"]["file_contains"] = [{"path": "out.txt", "content": "made"}]
    servers = {"servers": [TICKETS, {"name": "filesystem", "mode": "mocked"}, LIVE]}
    settings = {"engine": {"name": engine}, "environment": environment.settings, "mcp": servers}
    skill = make_skill(tmp_path, {"hello": hello}, files={FIXTURE: tickets("OPEN")}, **settings)
    observe = ["--observe"] if environment.kind == "sandbox" else []
    # Codex looks for a keyring before it connects to a server over HTTP, and must not find this machine's.
    env = {"LIVE_PASS": TOKEN, "DBUS_SESSION_BUS_ADDRESS": f"unix:path={tmp_path}/no-bus"}
    ran = cli("run", skill, "--json", *observe, env=model.env() | env)
    assert ran.code == 0, ran.out
    assert f"I am {TOKEN}!" in model.requests[-1].tool_results[-1]
    stored = [path for path in Path(ran.json["dir"]).parent.rglob("*") if path.is_file()]
    assert not [path for path in stored if TOKEN.encode() in path.read_bytes()]
    if observe:
        seen = read_json(ran.json["dir"], "hello/with_skill/outputs/observation.json")
        assert not seen["commands"]["connections"] and "out.txt" not in json.dumps(seen["commands"])
        assert "MCP server" in {each["target"] for each in seen["housekeeping"]["connections"]}


def test_a_case_overrides_a_mock_and_only_mocks_are_reused(tmp_path, model):
    model.script = calling("claude_code", FIND)
    override = {"servers": [TICKETS | {"config_ref": "closed.json"}]}
    cases = {"a": checked("OPEN"), "b": checked("CLOSED", mcp=override)}
    cases["a"]["context"] = cases["b"]["context"] = {"files": {"server.py": SERVER}}
    cases["b"]["mcp"]["servers"].append(TICKETS | {"name": "live"})
    files = {FIXTURE: tickets("OPEN"), "closed.json": json.dumps(tickets("CLOSED"))}
    engine = {"name": "claude_code", "model": {"name": "scripted"}}
    skill = make_skill(tmp_path, cases, files=files, engine=engine, mcp={"servers": [TICKETS, LIVE]})

    def reused():
        ran = cli("run", skill, "--baseline", "--json", env=model.env() | {"LIVE_PASS": TOKEN})
        assert ran.code == 0, ran.out
        return {trial for trial, entry in entries(ran.json).items() if entry.get("reused_from")}

    assert reused() == set()
    assert reused() == {"b/without_skill/1"}


@pytest.mark.anyio
async def test_a_real_http_server_is_sent_its_header(tmp_path, model):
    heard = bytearray()
    endpoint = MockServer(
        {"web": FixtureMock([MockTool(name="hi", description="", input_schema=ANY, response='"AHOY"')])}
    )

    async def overhear(stream):
        buffered = BufferedByteStream(stream)
        heard.extend(first := await buffered.receive())
        buffered.feed_data(first)
        await endpoint.serve(buffered)

    model.script = calling("claude_code", ("live", "hi", {}))
    server = real(endpoint="$WEB_URL", headers={"Authorization": "Bearer ${LIVE_PASS}"})
    skill = make_skill(tmp_path, mcp={"servers": [server]})
    async with open_sandbox("none") as sandbox:
        env = model.env() | {"WEB_URL": endpoint.url(await sandbox.forward(overhear), "web"), "LIVE_PASS": TOKEN}
        ran = await to_thread.run_sync(lambda: cli("run", skill, env=env))
    assert ran.code == 0, ran.out
    assert f"Bearer {TOKEN}".encode() in heard


@pytest.mark.parametrize(
    ("server", "network", "said"),
    [
        (real(endpoint="https://mcp.example"), "deny_all", "needs a network"),
        (real(endpoint="http://localhost:9/mcp"), "deny_all", "the sandbox itself"),
        (real(endpoint="$LIVE_PASS"), "allow_all", "no http:// or https:// address"),
        (real(command="python3", env={"A": "$ANTHROPIC_API_KEY"}), "deny_all", "the model's key"),
        (real(command="python3", args=["evals/server.py"]), "deny_all", "starts in the workspace"),
        (real(command="python3", args=["SKILL/evals/server.py"]), "deny_all", "cannot see"),
    ],
)
def test_a_real_server_that_cannot_work_is_refused(tmp_path, model, monkeypatch, bubblewrap, server, network, said):
    for name, value in (model.env() | {"LIVE_PASS": TOKEN}).items():
        monkeypatch.setenv(name, value)
    server = server | {"args": [word.replace("SKILL", str(tmp_path / "greeter")) for word in server.get("args", [])]}
    settings = {"environment": {"type": "sandbox", "network_policy": network}, "mcp": {"servers": [server]}}
    with pytest.raises(SkilltrialError, match=said) as refused:
        evalcore.run(make_skill(tmp_path, files={"evals/server.py": SERVER}, **settings))
    assert not model.requests and TOKEN not in str(refused.value) and KEY not in str(refused.value)


@pytest.mark.parametrize(
    ("server", "missing"),
    [(LIVE | {"required_env": ["EMPTY"]}, ("EMPTY", "LIVE_PASS")), (real(command="no-such-server"), ("PATH",))],
)
def test_what_the_environment_lacks_is_named(tmp_path, model, monkeypatch, server, missing):
    for name, value in (model.env() | {"EMPTY": ""}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(MissingFromEnvironment) as refused:
        evalcore.run(make_skill(tmp_path, mcp={"servers": [server]}))
    assert refused.value.variables == missing and not model.requests


def test_an_engine_that_takes_no_servers_is_refused(tmp_path, run_shell):
    with pytest.raises(SkilltrialError, match="cannot be given MCP servers"):
        run_shell(make_skill(tmp_path, mcp={"servers": [TICKETS]}, files={FIXTURE: tickets("OPEN")}))
