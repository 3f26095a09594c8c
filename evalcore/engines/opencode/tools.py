"""One finished tool call of OpenCode's, as two transcript entries."""

import re

from evalcore.engines.json_lines import Event, count_in, text_of
from evalcore.engines.protocol import Turn
from evalcore.engines.skill_reads import read_by_shell, read_from_file
from evalcore.engines.startup import skill_called
from evalcore.records.transcript import ToolCall, ToolResult, TranscriptEntry

_OWN_WITH_UNDERSCORE = ("apply_patch", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")


def entries_of(turn: Turn, tool: str, call_id: str, state: Event) -> tuple[TranscriptEntry, TranscriptEntry]:
    arguments = state.get("input")
    call = ToolCall(name=_name(turn, tool), id=call_id, arguments=arguments if isinstance(arguments, dict) else {})
    # A command that failed is "completed" too.
    failed = state.get("status") != "completed" or count_in(state.get("metadata"), "exit") != 0
    content = text_of(state.get("output") or state.get("error"))
    result = ToolResult(call_id=call_id, status="error" if failed else "success", content=content)
    return (
        TranscriptEntry(role="tool_call", tool_call=call, loads_skill=_loaded(turn, call, result)),
        TranscriptEntry(role="tool_result", tool_result=result),
    )


def _name(turn: Turn, tool: str) -> str:
    """OpenCode's `server_tool` becomes `mcp__server__tool`, so that one rule serves every engine."""
    servers = (re.sub(r"[^a-zA-Z0-9_-]", "_", server.name) for server in turn.mcp_servers)
    server = max((name for name in servers if tool.startswith(f"{name}_")), key=len, default=None)
    return f"mcp__{server}__{tool[len(server) + 1 :]}" if server and tool not in _OWN_WITH_UNDERSCORE else tool


def _loaded(turn: Turn, call: ToolCall, result: ToolResult) -> str | None:
    succeeded = result.status == "success"
    match call.name, call.arguments:
        case "skill", {"name": str(name)} if succeeded:
            return skill_called(turn, name)
        case "read", {"filePath": str(path)} if succeeded:
            return read_from_file(turn, path, result.content)
        case "bash", {"command": str(command)}:
            return read_by_shell(turn, command, result.content.removeprefix("(no output)"), succeeded=succeeded)
    return None
