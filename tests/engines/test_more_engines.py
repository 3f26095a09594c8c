"""OpenCode, Qwen Code and Qoder CLI at work, beyond what the contract asks of every engine."""

import os
import sys
import threading
from dataclasses import replace

import anyio
import pytest

from evalcore.engines.protocol import Turn
from evalcore.records.command import McpLaunch
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from tests.support import MORE_AGENT_BIN
from tests.support.agents import engine_for, skill_in, write_files
from tests.support.model_server import (
    INPUT_TOKENS,
    KEY,
    Call,
    LoadSkill,
    Say,
    Shell,
    sequence,
)
from tests.support.suites import cli, entries, make_skill, read_json
from tests.support.turns import run_turn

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
