"""Renames what an agent's CLI would obey, so that a judge can read it and is not instructed by it."""

from collections.abc import Iterable
from typing import NamedTuple

from evalcore.records.tree import Tree

_OBEYED = {
    *("claude.md", "claude.local.md", "agents.md", "agents.override.md", "qwen.md", "gemini.md", "context.md"),
    *(".claude", ".agents", ".codex", ".opencode", ".qwen", ".qoder", ".mcp.json", "opencode.json", "opencode.jsonc"),
    ".skill-up",
}


class Quarantined(NamedTuple):
    """`renamed` has the new paths of the outermost files and folders that were given the `suffix`."""

    tree: Tree
    suffix: str
    renamed: list[str]


def quarantine(tree: Tree, engine: str, skill_folders: Iterable[str]) -> Quarantined:
    obeyed = _OBEYED | {folder.partition("/")[0].lower() for folder in skill_folders}
    # Qwen Code takes its endpoint from this file.
    obeyed |= {".env"} if engine == "qwen_code" else set()
    suffix = ".as-data"
    while any(suffix in path for path in tree):
        suffix += "_"
    moved = {
        "/".join(part + suffix if part.lower() in obeyed else part for part in path.split("/")): node
        for path, node in tree.items()
    }
    return Quarantined(
        moved, suffix, sorted(path for path in moved if path.endswith(suffix) and path.count(suffix) == 1)
    )
