"""Renames what an agent's CLI would obey, so that a judge can read it and is not instructed by it."""

from collections.abc import Iterable
from typing import NamedTuple

from evalcore.engines import ENGINES, entry_of
from evalcore.records.tree import Tree


class Quarantined(NamedTuple):
    """`renamed` has the new paths of the outermost files and folders that were given the `suffix`."""

    tree: Tree
    suffix: str
    renamed: list[str]


def quarantine(tree: Tree, engine: str, skill_folders: Iterable[str]) -> Quarantined:
    obeyed = _obeyed(engine, skill_folders)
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


def _obeyed(engine: str, skill_folders: Iterable[str]) -> set[str]:
    """Agents read each other's files, and a custom engine may wrap any of them, so every engine's files count."""
    paths = [
        *(path for entry in ENGINES.values() for path in entry.instruction_files),
        *entry_of(engine).settings_files,
        *skill_folders,
        ".skill-up",  # The judge's own material is put there.
    ]
    return {path.partition("/")[0].lower() for path in paths}
