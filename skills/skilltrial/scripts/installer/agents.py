"""Which agents are here, where each looks for skills, and how the server is registered with it."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from installer import NAME, claude_code, codex, opencode
from installer.variables import needed_variables

# Each agent sets its variable for the commands that it runs.
_MARKERS = {"claude-code": "CLAUDECODE", "codex": "CODEX_THREAD_ID", "opencode": "OPENCODE"}
_PROGRAMS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode"}


def _other(server: Path) -> str:
    config = {"mcpServers": {NAME: {"command": str(server)}}}
    return (
        "not registered. To register it, run this again with --agent claude-code, --agent codex or --agent opencode. "
        f"Most other agents take this in their MCP configuration:\n{json.dumps(config, indent=2)}\n"
        f"If the agent withholds its environment from servers, have it pass: {' '.join(needed_variables())}"
    )


AGENTS: dict[str, Callable[[Path], str]] = {
    "claude-code": claude_code.register,
    "codex": codex.register,
    "opencode": opencode.register,
    "other": _other,
}


def agent_in_use() -> str:
    """An agent that another one started has both markers, and a guess could edit the wrong one's settings."""
    found = [agent for agent, marker in _MARKERS.items() if os.environ.get(marker)]
    return found[0] if len(found) == 1 else "other"


def agents_on_path() -> list[str]:
    return [agent for agent, program in _PROGRAMS.items() if shutil.which(program)] or ["other"]


def skills_folder(agent: str) -> Path | None:
    """None if the agent gets the skill from the plugin."""
    if agent != "claude-code":
        return Path.home() / ".agents/skills"
    if claude_code.plugin_is_enabled():
        return None
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "skills")
