"""A skill as its author meant it, read leniently. `lint` says where an agent would disagree."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_tree import Node
from evalcore.skill.frontmatter import is_on, last_entry, sound_entries
from evalcore.skill.source import read_start, split_source

_PORTABLE_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com[1-9]|lpt[1-9])\Z)[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Skill:
    """`install_name` is the folder name to install under.

    A `conditional` skill limits when it is offered, so its absence from an agent's list is no fault.
    """

    folder: Path
    name: str
    install_name: str
    description: str
    body: str
    conditional: bool


def read_skill(folder: Path) -> Skill:
    """Read the first megabyte of SKILL.md, however damaged. Raises `SkilltrialError` only if there is none to read."""
    try:
        source = split_source(read_start(folder / "SKILL.md"))
    except OSError as error:
        raise SkilltrialError(
            f"Cannot read {folder / 'SKILL.md'}: {error.strerror}. Name a folder that holds a readable SKILL.md."
        ) from error
    block = source.block or ""
    root = sound_entries(block)
    name = _text(block, root, "name")
    return Skill(
        folder=folder,
        name=name or folder_name(folder),
        install_name=name if _PORTABLE_NAME.fullmatch(name) else folder_name(folder),
        description=_text(block, root, "description"),
        body=source.body.lstrip("\n"),
        conditional=is_on(root, "disable-model-invocation")
        or root.text_of("user-invocable").lower() in ("false", "no", "off", "0")
        or last_entry(block, "paths") is not None,
    )


def frontmatter_text(content: bytes, key: str) -> str:
    """What a SKILL.md has under one key of its frontmatter. It is empty if the key is missing."""
    block = split_source(content).block or ""
    return _text(block, sound_entries(block), key)


def folder_name(folder: Path) -> str:
    """A linked folder goes by the link's name, as it does for the agents."""
    return os.path.basename(os.path.abspath(folder))


def _text(block: str, root: Node, key: str) -> str:
    if any(name.text == key for name, _ in root.pairs()):
        return root.text_of(key)
    entry = last_entry(block, key)
    return entry.value if entry else ""
