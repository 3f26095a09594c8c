"""Registers the server through Claude Code's own command, since a running Claude Code rewrites its file."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from installer import NAME, SERVER, BootstrapError


def register(server: Path) -> str:
    """Claude Code passes its whole environment to a server, so no variable is named."""
    if plugin_is_enabled():
        return "provided by the skilltrial plugin. If its tools are missing, reconnect it in /mcp."
    entry = _user_entry()
    command = entry.get("command", "")
    if entry and (command == str(server) or Path(command).name != SERVER):
        return "already registered with Claude Code."
    if entry:
        _claude("mcp", "remove", "--scope=user", NAME)
    wanted = {"type": "stdio", **entry, "command": str(server)}
    if _claude("mcp", "add-json", "--scope=user", NAME, json.dumps(wanted)) is None:
        by_hand = shlex.join(["claude", "mcp", "add", "--scope", "user", NAME, "--", str(server)])
        raise BootstrapError(
            f"The claude command is missing or refused the server. To register it by hand, run: {by_hand}"
        )
    return "registered with Claude Code, for all projects."


def plugin_is_enabled() -> bool:
    try:
        plugins = json.loads(_claude("plugin", "list", "--json") or "[]")
    except ValueError:
        return False
    return any(plugin["id"].partition("@")[0] == NAME and plugin.get("enabled") for plugin in plugins)


def _user_entry() -> dict[str, Any]:
    file = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    try:
        return dict(json.loads(file.read_bytes())["mcpServers"][NAME])
    except (FileNotFoundError, ValueError, KeyError):
        return {}


def _claude(*arguments: str) -> str | None:
    """What the command printed, or None if it is missing or failed."""
    program = shutil.which("claude") or os.environ.get("CLAUDE_CODE_EXECPATH") or "claude"
    try:
        return subprocess.check_output([program, *arguments], stdin=subprocess.DEVNULL, text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
