"""A trial's transcript and files as plain text."""

import json
from collections.abc import Iterable

from evalcore.records.transcript import TranscriptEntry
from evalcore.records.tree import Tree


def transcript_text(entries: Iterable[TranscriptEntry]) -> str:
    return "\n\n".join(map(_entry_text, entries))


def changes_text(changes: Tree) -> list[str]:
    """A line for each changed file. Git's own files would bury the others."""
    kinds = {"file": "written", "link": "linked", "deleted": "deleted"}
    paths = sorted(changes, key=lambda path: (path.count("/"), path))
    return [
        f"{kinds[changes[path].kind]} {path}"
        for path in paths
        if changes[path].kind in kinds and ".git" not in path.split("/")
    ]


def _entry_text(entry: TranscriptEntry) -> str:
    heading: str = entry.role
    body = entry.content or ""
    if call := entry.tool_call:
        heading = f"call {call.name}"
        body = "\n".join(
            f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for key, value in call.arguments.items()
        )
    elif result := entry.tool_result:
        heading, body = "result, failed" if result.status == "error" else "result", result.content
    loads = f", loads the skill {entry.loads_skill}" if entry.loads_skill else ""
    return f"[{heading}{loads}]\n{body}".rstrip()
