"""Registers the server through OpenCode's own command, which knows which file to edit and keeps its comments."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from installer import NAME, SERVER, BootstrapError


def register(server: Path) -> str:
    """OpenCode passes its whole environment to a server, so no variable is named."""
    plain = {"type": "local", "command": [str(server)]}
    if not shutil.which("opencode"):
        config = json.dumps({"mcp": {NAME: plain}}, indent=2)
        return f"not registered, since opencode is not on PATH. Add this to opencode.json:\n{config}"
    entry = _entry()
    if entry and not _is_another_install(entry, server):
        return "already registered with OpenCode."
    # `mcp add` replaces an entry as a whole, and another of OpenCode's files may override the one that it edits.
    if entry.keys() <= plain.keys():
        _opencode("mcp", "add", NAME, "--", str(server))
        if not entry or _entry() == plain:
            return "registered with OpenCode, for all projects."
    raise BootstrapError(
        f"OpenCode's configuration names another {SERVER}, in an entry that cannot be replaced without loss. "
        f'Set "command" under mcp.{NAME} to {json.dumps(plain["command"])} there.'
    )


def _is_another_install(entry: dict[str, Any], server: Path) -> bool:
    """A command of the user's that wraps the server is none."""
    command = entry.get("command", [])
    return len(command) == 1 and Path(command[0]).name == SERVER and command[0] != str(server)


def _entry() -> dict[str, Any]:
    try:
        return dict(json.loads(_opencode("debug", "config")).get("mcp", {}).get(NAME, {}))
    except ValueError:
        raise BootstrapError("`opencode debug config` printed no JSON. Update OpenCode, then run this again.") from None


def _opencode(*arguments: str) -> str:
    """Runs in an empty folder, where no project's settings count. Its errors quote the file, so they stay unseen."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        command = ["opencode", "--pure", *arguments]
        if subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL):
            raise BootstrapError(
                f"`opencode {' '.join(arguments)}` failed, so the server is not registered with OpenCode. "
                "Run that command to see why, mend it, then run this again."
            )
        output.seek(0)
        return output.read()
