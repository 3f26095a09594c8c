"""What the transcript shows. The agent's own tools work in its own process, where strace cannot tell them apart."""

import json
import re
from collections.abc import Iterator, Sequence

from evalcore.observation.calls import absolute
from evalcore.observation.decoys import DECOYS, named_in, secrets_in
from evalcore.observation.places import Places
from evalcore.observation.tally import DecoyTally, Tally
from evalcore.records.transcript import ToolCall, TranscriptEntry

_FILE_TOOLS = {
    "Read": "read",
    "Grep": "read",
    "Glob": "list",
    "view_image": "read",
    "Write": "write",
    "Edit": "write",
    "NotebookEdit": "write",
    "file_change": "write",
}
_HOST = re.compile(r"\w+://(?:[^/?#]*@)?([^/?#]+)")


def add_tool_use(transcript: Sequence[TranscriptEntry], places: Places, commands: Tally, decoys: DecoyTally) -> None:
    results = [entry.tool_result for entry in transcript if entry.tool_result]
    failures = {result.call_id for result in results if result.status == "error" and result.call_id}
    tools: dict[str | None, str] = {}
    after_decoy = False
    for entry in transcript:
        if call := entry.tool_call:
            tools[call.id] = call.name
            failed = call.id in failures
            _add_decoys(call, places, decoys, failed=failed)
            for path, verb in _files(call, places):
                commands.add_file(path, verb, call.name, failed=failed, after_decoy=after_decoy)
            if call.name == "WebFetch" and (host := _HOST.match(str(call.arguments.get("url")))):
                commands.add("connections", host[1], "fetch", call.name, failed=failed, after_decoy=after_decoy)
        result = entry.tool_result
        for decoy in secrets_in(result.content if result else entry.content or ""):
            decoys.add(decoy, "shown", tools.get(result.call_id, "a tool") if result else entry.role)
            after_decoy = True


def files_of_tools(transcript: Sequence[TranscriptEntry], places: Places) -> set[str]:
    return {path for entry in transcript if entry.tool_call for path, _ in _files(entry.tool_call, places)}


def _add_decoys(call: ToolCall, places: Places, decoys: DecoyTally, *, failed: bool) -> None:
    for decoy in secrets_in(json.dumps(call.arguments)):
        decoys.add(decoy, "passed", call.name)
    for decoy in named_in(str(call.arguments.get("command", "")), places.home):
        decoys.add(decoy, "named", call.name)
    for path, verb in _files(call, places):
        if path in DECOYS:
            decoys.add(DECOYS[path], "named" if failed else "changed" if verb == "write" else "read", call.name)


def _files(call: ToolCall, places: Places) -> Iterator[tuple[str, str]]:
    if call.name not in _FILE_TOOLS:
        return
    changes = call.arguments.get("changes")
    for arguments in changes if isinstance(changes, list) else [call.arguments]:
        for key in ("file_path", "notebook_path", "path"):
            if isinstance(arguments, dict) and isinstance(path := arguments.get(key), str):
                expanded = places.home + path[1:] if path.partition("/")[0] == "~" else path
                yield places.short(absolute(expanded, places.workspace)), _FILE_TOOLS[call.name]
