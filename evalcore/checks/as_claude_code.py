"""A trial on any engine, in the names and shapes of Claude Code, for which `claude plugin eval` suites are written."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from evalcore.engines import ENGINES, entry_of
from evalcore.records.evidence import ToolCall, TranscriptEntry
from evalcore.store.evidence import StoredEvidence
from evalcore.text import decode, well_formed

_SHELL_TOOLS = ("Bash", "bash", "command_execution", "run_shell_command")
# Codex tells of a patch only which files it touched.
_PATCH_TOOL = "file_change"
_MADE_BY_PATCH = {"add": "Write", "update": "Edit"}
_SEVERAL_COMMANDS = r"&&|[;|\n]"


def shell_command(call: ToolCall) -> str | None:
    command = call.arguments.get("command")
    if call.name not in _SHELL_TOOLS or not isinstance(command, str):
        return None
    # Codex reports `/bin/bash -lc 'git status'` for `git status`, and one pattern must serve every engine.
    if call.name == "command_execution" and re.match(r"\S*sh -l?c ", command):
        with suppress(ValueError):
            _, _, command = shlex.split(command)
    return command


def can_tell(engine: str, tool: str, *, needs_input: bool) -> bool:
    """Whether the engine's calls show what a call of this tool of Claude Code's would."""
    entry = entry_of(engine)
    if not entry.claude_code_tools or tool == "Skill" or tool.startswith("mcp__"):
        return True
    if _PATCH_TOOL in entry.tools and tool in _MADE_BY_PATCH.values():
        return not needs_input
    return tool in dict(entry.claude_code_tools).values()


def translated_calls(entry: TranscriptEntry, plugin: str | None = None) -> Iterator[ToolCall]:
    """The calls that Claude Code would have made for this entry. `plugin` is the one that a loaded skill is of."""
    call = entry.tool_call
    if entry.role == "user" or (call and call.name in entry_of("claude_code").tools):
        yield from filter(None, [call])
        return
    command = shell_command(call) if call else None
    if skill := entry.loads_skill:
        name = f"{plugin}:{skill}" if plugin and ":" not in skill else skill
        yield ToolCall(name="Skill", id=call.id if call else None, arguments={"skill": name})
        # Reading the skill is how the agent loads it, but the same command may do other work too.
        if not (command and re.search(_SEVERAL_COMMANDS, command)):
            return
    if call:
        yield from _renamed(call, command)


def _renamed(call: ToolCall, command: str | None) -> Iterator[ToolCall]:
    names = {own: name for entry in ENGINES.values() for own, name in entry.claude_code_tools}
    if call.name == _PATCH_TOOL:
        for change in call.arguments.get("changes") or ():
            match change:
                case {"kind": str(kind), "path": path} if kind in _MADE_BY_PATCH:
                    yield ToolCall(name=_MADE_BY_PATCH[kind], id=call.id, arguments={"file_path": path})
    elif call.name in names:
        arguments = {re.sub("(?<=[a-z])([A-Z])", r"_\1", key).lower(): value for key, value in call.arguments.items()}
        yield call.replace(name=names[call.name], arguments=arguments | ({"command": command} if command else {}))
    else:
        yield call


def compact_json(value: object) -> str:
    """As JavaScript's JSON.stringify writes it."""
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def trace(evidence: StoredEvidence) -> str:
    """Claude Code's own events, one on each line. Another engine's messages and calls are put into that shape."""
    printed = decode(evidence.blobs.get(evidence.record.stdout)) if evidence.record.stdout else ""
    if re.search(r'(?m)^\{"type":"system","subtype":"init",.*"claude_code_version":', printed):
        return printed.rstrip("\n")
    return "\n".join(
        compact_json({"type": role, "message": {"role": role, "content": [block]}, "parent_tool_use_id": None})
        for entry in evidence.transcript
        for role, block in _blocks(entry)
    )


def _blocks(entry: TranscriptEntry) -> Iterator[tuple[str, dict[str, object]]]:
    """Claude Code does not print the user's own messages."""
    for call in translated_calls(entry):
        yield "assistant", {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    if result := entry.tool_result:
        failed = {"is_error": True} if result.status == "error" else {}
        yield "user", {"type": "tool_result", "tool_use_id": result.call_id, "content": result.content, **failed}
    elif entry.role == "assistant":
        yield "assistant", {"type": "text", "text": entry.content}


def mcp_calls(evidence: StoredEvidence) -> str:
    """One JSON object on each line, for each call that an MCP server answered."""
    waiting: dict[str | None, ToolCall] = {}
    lines = []
    for entry in evidence.transcript:
        if entry.tool_call and entry.tool_call.name.startswith("mcp__"):
            waiting[entry.tool_call.id] = entry.tool_call
        elif (result := entry.tool_result) and (call := waiting.pop(result.call_id, None)):
            failed = result.status == "error"
            if not (failed and "No such tool available" in result.content):
                outcome = {"isError": True, "verdict": "tool_error"} if failed else {"verdict": "ok"}
                lines.append({"tool": call.name, "input": call.arguments, "output": result.content, **outcome})
    return "\n".join(map(compact_json, lines))
