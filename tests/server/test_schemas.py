"""What an agent is told. After a change that is meant, run this file with UPDATE_SNAPSHOTS=1 and read the diff."""

import json
import os

import pytest
from skilltrial_mcp.handshake import SCHEMAS

from evalcore.version import VERSION
from tests.server.support import both_protocols, in_memory
from tests.support.suites import cli

# On the low side for English in JSON, so that the count errs high.
CHARACTERS_PER_TOKEN = 3.5


@pytest.mark.anyio
@both_protocols
async def test_the_tools_are_as_in_the_snapshots(mode):
    async with in_memory(mode) as client:
        tools = (await client.list_tools()).tools
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        assert "dry_run" in client.instructions
    found = {tool.name: tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools}
    if os.environ.get("UPDATE_SNAPSHOTS"):
        for name, tool in found.items():
            (SCHEMAS / f"{name}.json").write_text(json.dumps(tool, indent=2) + "\n")
    assert found == {file.stem: json.loads(file.read_text()) for file in SCHEMAS.glob("*.json")}
    # Older clients refuse a server over one output schema that is not an object's.
    assert {tool.output_schema["type"] for tool in tools} == {"object"}


def test_the_tool_list_stays_under_4500_tokens():
    """A client sends the model each tool's name, description and input schema, in every request."""
    tools = [json.loads(file.read_text()) for file in SCHEMAS.glob("*.json")]
    sent = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools]
    assert 1000 < len(json.dumps(sent, separators=(",", ":"))) / CHARACTERS_PER_TOKEN < 4500


def test_version_and_help():
    assert cli("--version", command=["skilltrial-mcp"]).out == f"skilltrial-mcp {VERSION}\n"
    assert "codex mcp add" in cli("--help", command=["skilltrial-mcp"]).out
