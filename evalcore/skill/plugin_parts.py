"""What a plugin brings besides its skills, and which of that a skill needs."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalcore.errors import SkilltrialError
from evalcore.skill.frontmatter import sound_entries
from evalcore.skill.leftovers import is_evaluation_output, is_litter
from evalcore.skill.plugin import Plugin, manifest_of
from evalcore.skill.source import names_in, read_start, split_source
from evalcore.text import decode
from evalcore.wording import printable

PLUGIN_VARIABLE = re.compile(r"\$\{?(CLAUDE_PLUGIN_(?:ROOT|DATA))\b")
_PATH_UPWARDS = re.compile(r"(?<![\w.])(?:\.\./)+[\w./-]*\w")


def needs_of(skill: Path, plugin: Plugin, prompts: Iterable[str], beside: Sequence[Path]) -> list[str]:
    """What the skill, or a prompt for it, takes from the plugin. Each reads as the end of "it needs ...".

    The skills in the folders `beside` it are installed anyway, so a path to one of their files needs no plugin.
    """
    text, owner = "\n".join(instructions_of(skill)), re.escape(plugin.name)
    own = skill.resolve()
    needs = [f"${{{name}}}" for name in PLUGIN_VARIABLE.findall(text)]
    needs += [f"the command {found}" for each in prompts for found in _all(rf"(?<![\w./])/{owner}:[\w-]+", each)]
    subagents = _subagents(plugin)
    about_agents = "\n".join(line for line in text.splitlines() if "agent" in line.lower())
    needs += [
        f"the subagent {name}" for name in subagents if _has(name, about_agents) or _has(f"{plugin.name}:{name}", text)
    ]
    others = [each.name for each in plugin.skills if each.resolve() != own]
    others += commands_of(plugin)
    needs += [f"{plugin.name}:{name}" for name in others if _has(f"{plugin.name}:{name}", text)]
    needs += [f"the program {name}" for name in names_in(plugin.root / "bin") if _has(f"`{name}", text)]
    if f"mcp__plugin_{plugin.name}_" in text:
        needs.append("its MCP servers")
    for path in _PATH_UPWARDS.findall(text):
        file = Path(os.path.normpath(own / path))
        if (
            file.is_relative_to(plugin.root)
            and not any(map(file.is_relative_to, (own, *beside)))
            and os.path.isfile(file)
        ):
            needs.append(f"the file {path}")
    return list(dict.fromkeys(map(printable, needs)))


def parts_of(plugin: Plugin) -> list[str]:
    """What is lost when only the plugin's skills are installed."""
    present = {
        "hooks": os.path.isfile(plugin.root / "hooks/hooks.json") or manifest_of(plugin.root).get("hooks"),
        "subagents": _markdown_files(plugin, "agents"),
        "commands": _markdown_files(plugin, "commands"),
        "MCP servers": mcp_servers_of(plugin),
    }
    return [f"its {name}" for name, found in present.items() if found]


def commands_of(plugin: Plugin) -> list[str]:
    """Their names, without the plugin's. One in a subfolder of `commands` is called `folder:name`."""
    home = plugin.root / "commands"
    paths = (
        each.relative_to(home if each.is_relative_to(home) else each.parent)
        for each in _markdown_files(plugin, "commands")
    )
    return [":".join(path.with_suffix("").parts) for path in paths]


def mcp_servers_of(plugin: Plugin) -> dict[str, dict[str, Any]]:
    """By name, as Claude Code's configuration has them. Raises SkilltrialError if a file of them cannot be read."""
    servers: dict[str, dict[str, Any]] = {}
    for source in (".mcp.json", *_as_list(manifest_of(plugin.root).get("mcpServers"))):
        given = _read_servers(plugin, source) if isinstance(source, str) else source
        listed = given.get("mcpServers", given) if isinstance(given, dict) else None
        if isinstance(listed, dict):
            servers |= {name: server for name, server in listed.items() if isinstance(server, dict)}
    return servers


def instructions_of(skill: Path) -> Iterator[str]:
    """SKILL.md, and the Markdown files beside it or one folder down."""
    folders = [skill / name for name in names_in(skill) if name != "evals" and not is_evaluation_output(skill / name)]
    for folder in (skill, *folders):
        for name in sorted(names_in(folder)):
            if name.endswith(".md") and not is_litter(name) and name.upper() not in ("README.MD", "CHANGELOG.MD"):
                with suppress(OSError):
                    yield decode(read_start(folder / name))


def _read_servers(plugin: Plugin, path: str) -> object:
    file = plugin.root / path
    if not (path.endswith(".json") and os.path.isfile(file) and file.resolve().is_relative_to(plugin.root.resolve())):
        return None
    try:
        return json.loads(decode(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise SkilltrialError(f"{file} cannot be read as a plugin's MCP servers: {error}. Fix it.") from error


def _subagents(plugin: Plugin) -> list[str]:
    names = []
    for file in _markdown_files(plugin, "agents"):
        with suppress(OSError):
            names.append(sound_entries(split_source(read_start(file)).block or "").text_of("name") or file.stem)
    return names


def _markdown_files(plugin: Plugin, kind: str) -> list[Path]:
    """Those in the folder of that name, and those at the paths that the manifest gives under that key."""
    named = (path for path in (kind, *_as_list(manifest_of(plugin.root).get(kind))) if isinstance(path, str))
    paths = [path for name in named if (path := Path(os.path.normpath(plugin.root / name))).is_relative_to(plugin.root)]
    files = (file for path in paths for file in (sorted(path.rglob("*.md")) if os.path.isdir(path) else [path]))
    return [file for file in files if os.path.isfile(file) and not is_litter(file.name)]


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _all(pattern: str, text: str) -> list[str]:
    return re.findall(pattern, text, re.ASCII)


def _has(word: str, text: str) -> bool:
    return bool(_all(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))
