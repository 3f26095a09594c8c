"""Finds the conversations that the user's agents have stored. They are private, so call this only when asked to."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from evalcore.engines.credentials import user_home
from evalcore.usage import claude_code, codex
from evalcore.usage.collector import Reading, real_path
from evalcore.usage.turns import Conversation, Skipped

# Each agent's reader, the variable that moves its folder, and that folder's usual name.
_AGENTS = {
    "claude_code": (claude_code.read, "CLAUDE_CONFIG_DIR", ".claude"),
    "codex": (codex.read, "CODEX_HOME", ".codex"),
}


def conversation_folders(environ: Mapping[str, str] = os.environ) -> dict[str, Path]:
    """The folder in which each engine's conversations are looked for."""
    return {
        engine: Path(environ.get(variable) or user_home(environ) / name).absolute()
        for engine, (_, variable, name) in _AGENTS.items()
    }


def read_conversations(
    project: Path | None,
    skipped: Skipped,
    *,
    script_names: Collection[str] = (),
    environ: Mapping[str, str] = os.environ,
) -> Iterator[Conversation]:
    """Those that began in the project's folder or below it, or with None all, and only one at a time in memory.

    `skipped` is counted up meanwhile. A turn's `scripts` are those that have one of `script_names` as their base name.
    """
    folder = real_path(project) if project else None
    reading = Reading(folder, skipped, frozenset(script_names), str(user_home(environ)))
    for engine, stored in conversation_folders(environ).items():
        yield from _AGENTS[engine][0](stored, reading)
