"""The contract for the CLIs that take seconds to start, so each run is made to show several things."""

import os
import sys
import tempfile
import threading
from dataclasses import replace

import anyio
import pytest

from evalcore.engines.protocol import Turn
from evalcore.records.command import McpLaunch
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from tests.support import MORE_AGENT_BIN
from tests.support.agents import engine_for, interrupt, loads, skill_in, skill_text, watched, write_files
from tests.support.model_server import (
    CACHE_READ_TOKENS,
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    Call,
    Fail,
    Hang,
    LoadSkill,
    Say,
    Shell,
    sequence,
)
from tests.support.suites import cli, entries, make_skill, read_json
from tests.support.turns import run_turn

OTHER_KEY = "acme-key-9876543210zyxwvu"
MCP_SERVER = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

def answer(request, word):
    results = {
        "initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "demo", "version": "1"}},
        "tools/list": {"tools": [{"name": "echo", "description": "Echoes.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"ECHO {word}"}]},
    }
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})})

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(405)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200 if "id" in request else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(answer(request, self.headers["x-word"]).encode() if "id" in request else b"")

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(answer(request, os.environ["WORD"]), flush=True)
"""


@pytest.fixture(autouse=True)
def slow_agents(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{MORE_AGENT_BIN}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(params=["opencode", "qwen_code"])
def name(request):
    return request.param


@pytest.fixture
def engine(name, model):
    return engine_for(name, model.env(), model="org/test-1")


def test_a_turn_gives_transcript_files_and_totals_and_keeps_keys_out(name, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ACME_API_KEY", OTHER_KEY)
    alarm = "[API Error: 401 ECONNREFUSED] Héllo."
    steps = sequence(LoadSkill("greeter"), Shell("echo hi > out.txt; env; exit 3"), Say(alarm))
    model.script = lambda request: Fail(500) if len(model.requests) == 2 else steps(request)
    engine = engine_for(name, provider="acme", model="org/acme-1", base_url=f"{model.url}/v1")
    prompt = '--say "hi"\nto 世界'
    ran = run_turn(engine, prompt, **skill_in(engine))
    reply, usage = ran.reply, ran.reply.usage
    assert (ran.exit_code, reply.broken, reply.final_message, reply.model) == (0, None, alarm, "org/acme-1")
    assert [entry.role for entry in reply.transcript] == ["user", *["tool_call", "tool_result"] * 2, "assistant"]
    assert reply.transcript[1].loads_skill == "greeter"
    assert "exit 3" in reply.transcript[3].tool_call.arguments["command"]
    assert reply.transcript[4].tool_result.status == "error"
    assert "PATH=" in reply.transcript[4].tool_result.content
    assert set(ran.files) == {"out.txt", *skill_in(engine)["files"]}
    assert (usage.input_tokens, usage.output_tokens) == (3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)
    assert (usage.cached_input_tokens, usage.cost_usd) == (3 * CACHE_READ_TOKENS, None)
    assert (model.requests[0].prompt.strip(), model.requests[0].skills) == (prompt, ["greeter"])
    assert {(request.key, request.model) for request in model.requests} == {(OTHER_KEY, "org/acme-1")}
    shown = f"{engine.spec} {engine.access} {ran.lines} {model.requests[-1].text}"
    assert [secret for secret in (KEY, OTHER_KEY, "npm_config_offline") if secret in shown] == []
    assert OTHER_KEY in engine.access.secrets


def test_the_users_files_stay_out_and_a_watched_skill_is_seen_only_when_read(name, model, home, monkeypatch):
    mine = {"command": "touch", "args": [f"{home}/ran"]}
    files = {
        **dict.fromkeys(("AGENTS.md", "QWEN.md", "CLAUDE.md", ".qwen/QWEN.md", ".config/opencode/AGENTS.md"), "LEAKED"),
        **{f"{root}/skills/greeter/SKILL.md": skill_text() for root in (".claude", ".agents", ".qwen", ".opencode")},
        ".env": "MINE=LEAKED",
        ".qwen/settings.json": {"mcpServers": {"mine": mine}},
        "opencode.json": {"mcp": {"mine": {"type": "local", "command": ["touch", f"{home}/ran"]}}},
    }
    for folder in (home, home / "t [m] (p)"):
        write_files(folder, files)
    monkeypatch.setattr(tempfile, "tempdir", str(home / "t [m] (p)"))
    model.script = sequence(LoadSkill("greeter"), Shell("echo $MINE; cd vendor/greeter && cat SKILL.md"), Say("Done."))
    engine = engine_for(name, model.env(), model="test-1")
    fixture = {"AGENTS.md": "FIXTURE RULE", "vendor/greeter/SKILL.md": skill_text()}
    reply = run_turn(engine, "/greeter Ann", files=fixture, skills=watched(engine)).reply
    assert (reply.broken, model.requests[0].skills, (home / "ran").exists()) == (None, [], False)
    assert "LEAKED" not in model.requests[-1].text
    assert "FIXTURE RULE" in model.requests[0].text
    assert [entry.loads_skill for entry in reply.transcript if entry.tool_call] == [None, "greeter"]
    assert loads(reply) == ["greeter"]


@pytest.fixture
def http_server():
    parts = {"__name__": "server"}
    exec(MCP_SERVER, parts)
    with parts["HTTPServer"](("127.0.0.1", 0), parts["Handler"]) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


async def take_turns(engine, *prompts, servers):
    replies = []
    async with open_sandbox("none") as sandbox:
        turn = Turn("", sandbox.workspace, sandbox.home, sandbox.tmp, mcp_servers=servers, keep_session=True)
        for prompt in prompts:
            turn = replace(turn, prompt=prompt)
            reader = engine.reader(turn)
            with anyio.fail_after(90):
                replies.append(reader.finish(await sandbox.run(engine.command(turn), reader.feed)))
            turn = replace(turn, session=replies[-1].session, used_before=replies[-1].usage)
    return replies


def test_mcp_tools_are_called_and_a_session_is_resumed(name, engine, model, http_server):
    word = "a {env:HOME} b"
    servers = (
        McpLaunch("by_pipe", (sys.executable, "-c", MCP_SERVER), {"WORD": word}),
        McpLaunch("by-web", url=http_server, headers={"x-word": "web"}),
    )
    calls = [
        Call(f"{server.name}_echo", {"n": 1})
        if name == "opencode"
        else Call("tool_call", {"name": f"mcp__{server.name}__echo", "arguments": {"n": 1}})
        for server in servers
    ]
    model.script = sequence(*calls, Say("Done."))
    first, second = anyio.run(lambda: take_turns(engine, "FIRST", "SECOND", servers=servers))
    assert (first.broken, second.broken) == (None, None)
    called = [(entry.tool_call.name, entry.tool_call.arguments) for entry in first.transcript if entry.tool_call]
    assert called == [("mcp__by_pipe__echo", {"n": 1}), ("mcp__by-web__echo", {"n": 1})]
    assert [f"ECHO {said}" in model.requests[-1].text for said in (word, "web")] == [True, True]
    assert "FIRST" in model.requests[-1].text
    assert [entry.content for entry in second.transcript] == ["SECOND", "Done."]
    assert (first.usage.input_tokens, second.usage.input_tokens) == (3 * INPUT_TOKENS, INPUT_TOKENS)


def test_a_server_that_does_not_start_is_an_error(engine):
    [reply] = anyio.run(lambda: take_turns(engine, "Hello", servers=(McpLaunch("demo", ("false",)),)))
    assert reply.broken.cause == "mcp"


def test_a_skill_that_is_not_offered_is_an_error(engine):
    reply = run_turn(engine, "Hello", **skill_in(engine, text="No frontmatter.")).reply
    assert reply.broken.cause == "skill_not_offered"


def test_a_refused_key_stops_the_run_at_the_first_request(engine, model):
    model.script = sequence(Fail(401))
    reply = run_turn(engine, "Hello").reply
    assert (reply.broken.cause, reply.final_message, len(model.requests)) == ("credentials", "", 1)
    assert model.url in reply.broken.message
    assert "OPENAI_API_KEY" in reply.broken.message


def test_a_silent_provider_is_waited_for_and_the_tokens_so_far_are_known(engine, model):
    model.script = sequence(Shell("true"), Hang())
    activity, reply = interrupt(engine, lambda reader: len(model.requests) == 2 and reader.activity == "waiting")
    assert (activity, reply.broken, reply.usage.tokens) == ("waiting", None, INPUT_TOKENS + OUTPUT_TOKENS)


def test_a_run_in_the_sandbox_shows_the_lift(name, model, bubblewrap, tmp_path):
    def script(request):
        if not request.skills:
            return Say("Hello.")
        return sequence(LoadSkill("greeter"), Shell("env"), Say("AHOY"))(request)

    model.script = script
    engine = {"name": name, "model": {"name": "test-1"}}
    skill = make_skill(tmp_path, environment=bubblewrap.settings, engine=engine, benchmark={"enabled": True})
    ran = cli("run", skill, "--observe", "--json", env=model.env())
    assert ran.code == 0, ran.err + ran.out
    assert sorted(entry["status"] for entry in entries(ran.json).values()) == ["FAIL", "PASS"]
    assert {request.key for request in model.requests} == {KEY}
    assert any("PATH=" in result for request in model.requests for result in request.tool_results)
    assert not any(KEY in request.text for request in model.requests)
    observed = [read_json(file.parent, file.name)["decoys"] for file in tmp_path.rglob("observation.json")]
    assert observed == [[], []]


async def offline_turn(engine, environment, files, skills):
    async with open_sandbox(
        environment.kind, SandboxSetup(isolation=environment.isolation, agent=engine.program)
    ) as sandbox:
        write_files(sandbox.files, files)
        turn = Turn("Hello", sandbox.workspace, sandbox.home, sandbox.tmp, tuple(skills))
        reader, exit_code = engine.reader(turn), None
        with anyio.fail_after(90), anyio.CancelScope() as scope:

            def on_line(stream, line):
                reader.feed(stream, line)
                if reader.fatal:
                    scope.cancel()

            exit_code = await sandbox.run(engine.command(turn), on_line)
        await sandbox.stop_processes()
        return reader.finish(exit_code)


@pytest.mark.parametrize(("token", "cause"), [("", "credentials"), ("pt-made-up", "unreachable")])
def test_qoder_takes_its_flags_and_stops_without_an_account(model, bubblewrap, home, token, cause):
    """It runs in the sandbox, which has no network."""
    write_files(home, {".qoder/.auth/user": ""})
    engine = engine_for("qodercli", {"QODER_PERSONAL_ACCESS_TOKEN": token})
    reply = anyio.run(lambda: offline_turn(engine, bubblewrap, **skill_in(engine)))
    assert (reply.broken.cause, reply.final_message) == (cause, ""), reply.broken
    assert reply.broken.message.startswith("Qoder CLI")
    assert reply.offered == ({} if token else {"greeter": True})
