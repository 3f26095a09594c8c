"""A plugin: a folder with a manifest, whose skills come with its scripts, subagents and hooks."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalcore.errors import SkilltrialError
from evalcore.skill.document import folder_name
from evalcore.text import decode

MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json")


@dataclass(frozen=True)
class Plugin:
    """`skills` are the folders of its skills."""

    root: Path
    name: str
    skills: tuple[Path, ...]


def is_plugin(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in MANIFESTS)


def read_plugin(folder: Path) -> Plugin | None:
    """None if the folder has no manifest. Raises SkilltrialError if it has one that cannot be read."""
    if not is_plugin(folder):
        return None
    manifest = manifest_of(folder)
    name, named = manifest.get("name"), manifest.get("skills")
    # The manifest's paths add to the usual folder. Each is a skill, or a folder of skills.
    paths = ["skills", *(named if isinstance(named, list) else [named])]
    homes = [Path(os.path.normpath(folder / path)) for path in paths if isinstance(path, str)]
    skills = (skill for home in homes if home.is_relative_to(os.path.normpath(folder)) for skill in _skills_at(home))
    return Plugin(folder, name if isinstance(name, str) and name else folder_name(folder), tuple(dict.fromkeys(skills)))


def plugin_of(skill: Path) -> Plugin | None:
    """The nearest plugin around this folder, if the skill is one of that plugin's."""
    real = Path(os.path.realpath(skill))
    plugin = next(filter(None, map(read_plugin, (real, *real.parents))), None)
    return plugin if plugin and real in map(Path.resolve, plugin.skills) else None


def plugin_name_of(folder: Path) -> str | None:
    with suppress(SkilltrialError):
        return plugin.name if (plugin := plugin_of(folder)) else None
    return None


def manifest_of(plugin: Path) -> dict[str, Any]:
    file = next(plugin / name for name in MANIFESTS if os.path.isfile(plugin / name))
    try:
        manifest = json.loads(decode(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise SkilltrialError(f"{file} cannot be read as a plugin's manifest: {error}. Fix it.") from error
    if not isinstance(manifest, dict):
        raise SkilltrialError(f'{file} is not a plugin\'s manifest. Write it like {{"name": "my-plugin"}}.')
    return manifest


def _skills_at(home: Path) -> list[Path]:
    return [home] if os.path.isfile(home / "SKILL.md") else sorted(file.parent for file in home.glob("*/SKILL.md"))
