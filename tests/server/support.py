import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from skilltrial_mcp.server import create_server

both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])


def in_memory(mode="auto"):
    return Client(create_server(), mode=mode)


def over_stdio(mode="auto", **env):
    """The server gets the SDK's short list of variables, much as from Codex, and the way to the shell engine."""
    env = {"PYTHONPATH": os.environ["PYTHONPATH"], **env}
    return Client(StdioServerParameters(command=sys.executable, args=["-m", "skilltrial_mcp"], env=env), mode=mode)


def naming(tool, skill):
    return {"sources": [str(skill)]} if tool == "check_library" else {"skill": str(skill)}


async def call(client, tool, skill, *, on_progress=None, **arguments):
    """The client has checked the result against the tool's output schema."""
    result = await client.call_tool(tool, naming(tool, skill) | arguments, progress_callback=on_progress)
    (content,) = result.content
    assert not result.is_error, content.text
    assert len(content.text.encode()) < 10_000 and json.loads(content.text) == result.structured_content
    return result.structured_content


async def refusal(client, tool, skill, **arguments):
    result = await client.call_tool(tool, {"skill": str(skill), **arguments})
    (content,) = result.content
    assert result.is_error and len(content.text.encode()) < 10_000
    return content.text
