"""The settings with which Claude Code keeps itself to a trial's folders.

Its sandbox covers Bash alone. Permission rules and a hook (file_guard.py) cover its file tools.
"""

import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from evalcore.engines.confinement import hidden_paths, own_folders, shown_paths
from evalcore.engines.protocol import Turn
from evalcore.records.trial import PLUGINS_FOLDER

# Naming one of these among the allowed tools would allow it for every path.
TOOLS_ALLOWED_BY_PATH = ("Edit", "NotebookEdit", "Read", "Write")
LITTER = (".claude/.cc-writes",)
_GUARDED_TOOLS = "Edit|Glob|Grep|MultiEdit|NotebookEdit|Read|Workflow|Write"
# With the text that has the same effect as no file. Bash reads only the first profile that it finds.
_START_UP_FILES = {
    ".bash_profile": ". ~/.bash_login\n",
    ".bash_login": ". ~/.profile\n",
    **dict.fromkeys((".profile", ".bashrc", ".zlogin", ".zprofile", ".zshenv", ".zshrc"), ""),
}
# At each turn, Claude Code reads its settings and runs start-up files and plugins' hooks outside the sandbox.
_READ_ONLY_IN_HOME = (".claude", ".claude.json", PLUGINS_FOLDER, *_START_UP_FILES)
# Claude Code lets the commands of all its sessions write there, so trials could leave each other files.
_SHARED_TMP = "/tmp/claude"
# On Linux the sandbox puts devices at protected names such as .bashrc, and `git add -A` would fail on them.
_IGNORE_PLACEHOLDERS = """\
excludes=$(git config --global core.excludesFile) || exit
for file in "$1"/.[!.]* "$1"/.claude/* "$PWD"/.[!.]* "$PWD"/.claude/*; do
    if [ -c "$file" ] && ! grep -qxF "${file#"$1"}" "$excludes"; then printf '%s\\n' "${file#"$1"}" >> "$excludes"; fi
done"""


def confining_settings(turn: Turn, environ: Mapping[str, str], login_files: Iterable[str]) -> dict[str, Any]:
    """Given at launch, these outrank a workspace's own, whose `sandbox` Claude Code then ignores."""
    own, hidden = own_folders(turn), hidden_paths(turn, environ, login_files)
    read_only = [str(turn.home / name) for name in _READ_ONLY_IN_HOME]
    guard = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("file_guard.py")), *own])
    # With any other status than 2, a hook that could not start would let the call through.
    hook = {"type": "command", "command": f"{guard} || exit 2"}
    return {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {
                "denyRead": hidden,
                "allowRead": [*own, *shown_paths(turn, hidden)],
                "allowWrite": own,
                "denyWrite": [*read_only, _SHARED_TMP],
            },
            "network": {
                "allowedDomains": ["*"] if turn.network else [],
                "strictAllowlist": True,
                # These two concern macOS. On Linux, a command has a loopback of its own, and no Unix sockets.
                "allowLocalBinding": turn.network,
                "allowUnixSockets": own,
            },
        },
        "permissions": {
            "allow": [f"{tool}(/{folder}/**)" for folder in own for tool in ("Read", "Edit")],
            "deny": [f"Edit(/{path})" for path in read_only],
        },
        "disableAllHooks": False,
        "hooks": {"PreToolUse": [{"matcher": _GUARDED_TOOLS, "hooks": [hook]}]},
    }


def missing_start_up_files(turn: Turn) -> dict[str, str]:
    """In place of a missing one the sandbox would put a device, of which the shell complains at every command."""
    return {name: text for name, text in _START_UP_FILES.items() if not os.path.lexists(turn.home / name)}


def confined_preamble(turn: Turn) -> str:
    """To run in the sandbox, before each command."""
    if sys.platform != "linux":
        return ""
    return f"{shlex.join(['/bin/sh', '-c', _IGNORE_PLACEHOLDERS, 'sh', str(turn.workspace)])} 2> /dev/null || :\n"
