"""Claude Code and Codex, each told of real MCP servers."""

import json
import sys
from dataclasses import replace

import anyio
import pytest

from evalcore.records.command import McpLaunch
from evalcore.redaction import Redactor
from evalcore.sandboxes import open_sandbox
from evalcore.trial.session import open_session
from tests.support.agents import engine_for, turn_on_paper, write_files
from tests.support.model_server import Call, Say, sequence

both_engines = pytest.mark.parametrize("name", ["claude_code", "codex"])
TOKEN = "it's a $ecret token"
SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer("desk")
server.tool(name="whoami", description="Tells the token.")(lambda: os.environ["TOKEN"])
server.run()
"""


def take(name, model, server, env=None):
    async def turn():
        async with open_sandbox("none") as sandbox, open_session(engine, sandbox, Redactor(), network=True) as session:
            given = replace(session.blank_turn, prompt="Hello", mcp_servers=(server,))
            return await session.take(given, anyio.current_time() + 90)

    engine = engine_for(name, env or model.env(), model="gpt-5.5" if name == "codex" else None)
    return anyio.run(turn)


@both_engines
def test_a_servers_tools_are_offered_at_once_and_need_no_approval(model, name):
    call = Call("whoami", {}, "mcp__desk") if name == "codex" else Call("mcp__desk__whoami", {})
    model.script = sequence(call, Say("Done."))
    ended = take(name, model, McpLaunch("desk", (sys.executable, "-c", SERVER), {"TOKEN": TOKEN}))
    assert ended.broken is None
    _, called, result, _ = ended.reply.transcript
    assert called.tool_call.name == "mcp__desk__whoami" and TOKEN in result.tool_result.content
    assert "Tells the token." in json.dumps(model.requests[0].body["tools"])


@both_engines
def test_a_server_that_does_not_start_breaks_the_turn(model, name):
    broken = take(name, model, McpLaunch("desk", ("false",))).broken
    assert broken.cause == "mcp" and "desk" in broken.message


def test_a_codex_login_in_the_keyring_gets_servers_but_no_session(model, home):
    config = f'cli_auth_credentials_store = "auto"\nopenai_base_url = "{model.url}/v1"\n'
    write_files(home, {".codex/auth.json": {"OPENAI_API_KEY": "made-up"}, ".codex/config.toml": config})
    env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no-bus"}
    model.script = sequence(Call("whoami", {}, "mcp__desk"), Say("Done."))
    server = McpLaunch("desk", (sys.executable, "-c", SERVER), {"TOKEN": TOKEN})
    assert TOKEN in take("codex", model, server, env).reply.transcript[2].tool_result.content
    engine, web = engine_for("codex", env), McpLaunch("web", url="http://localhost:1/mcp", headers={"X-Token": TOKEN})
    assert "ecret" not in " ".join(engine.command(replace(turn_on_paper(), mcp_servers=(server, web))).argv)
    assert not engine.capabilities.resumes


@both_engines
def test_secrets_stay_off_the_command_line_and_loopback_off_the_proxy(model, name):
    servers = (
        McpLaunch("web", url="http://localhost:1/mcp", headers={"X-Token": TOKEN}),
        McpLaunch("desk", ("true",), {"TOKEN": TOKEN}),
    )
    engine = engine_for(name, model.env() | {"no_proxy": "intranet"})
    command = engine.command(replace(turn_on_paper(), mcp_servers=servers))
    assert "ecret" not in " ".join(command.argv)
    assert command.env["NO_PROXY"] == command.env["no_proxy"] == "intranet,127.0.0.1,localhost"
