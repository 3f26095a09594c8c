"""Adds a plugin to what a suite installs: one that the suite names, or one that the tested skill needs."""

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evalcore.errors import SkilltrialError
from evalcore.parsing.section import Source
from evalcore.skill.document import Skill, read_skill
from evalcore.skill.plugin import MANIFESTS, Plugin, plugin_of, read_plugin
from evalcore.skill.plugin_parts import PLUGIN_VARIABLE, commands_of, mcp_servers_of, needs_of, parts_of
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import InPlugin, SuiteSkill
from evalcore.suite.skills import is_installed, whole_plugin

# A plugin is often a whole repository, with a development environment, and suites at any depth.
_NEVER_INSTALLED = ("**/evals", "**/.venv")


class _Member(NamedTuple):
    """`folder` is the skill's as its plugin lists it. `needs` is what it takes from the plugin."""

    plugin: Plugin
    folder: Path
    needs: tuple[str, ...]


def with_plugins(
    source: Source, skills: Sequence[SuiteSkill], prompts: Sequence[str], suite_files: Callable[[Path], Iterable[Path]]
) -> tuple[SuiteSkill, ...]:
    """What is `of_plugin` comes first. Skills that need no plugin are left as they are.

    `prompts` are those of all cases, selected or not. `suite_files` gives the files of the suite in a folder.
    """
    plugins = {each.skill.folder.resolve(): each for each in skills if each.is_plugin}
    try:
        listed = [(each, _as_member(each.skill, skills, prompts)) for each in skills if not each.is_plugin]
        for each, member in listed:
            if each.tested and member and member.needs:
                entry = SkillEntry.model_construct(path=str(member.plugin.root))
                plugins.setdefault(member.plugin.root, whole_plugin(member.plugin, entry, tested=False))
            elif each.tested and not member and (found := PLUGIN_VARIABLE.search(each.skill.body)):
                source.report("warning", ("skills",), _lies_in_no_plugin(each.skill, found[1]))
        taken = {member.folder for _, member in listed if member}
        # Where a skill's folder is the plugin itself, there is no rest.
        parts = [
            part
            for root, itself in plugins.items()
            if root not in taken
            for part in plugin_entries(itself, taken, prompts, suite_files)
        ]
        placed = (*parts, *(_placed(each, it) if it and it.plugin.root in plugins else each for each, it in listed))
    except SkilltrialError as error:
        source.report("error", ("skills",), str(error))
        return tuple(skills)
    for each in placed:
        if each.tested and each.plugin and each.plugin.shadowed:
            message = f"The plugin has a command named {each.skill.folder.name}, which Claude Code loads in place of"
            source.report("warning", ("skills",), f"{message} the skill of that name. Rename or remove the command.")
    return placed


def _as_member(skill: Skill, listed: Sequence[SuiteSkill], prompts: Sequence[str]) -> _Member | None:
    real = skill.folder.resolve()
    try:
        plugin = plugin_of(real) or read_plugin(real)
    except SkilltrialError:
        # A broken manifest is no reason to refuse a skill that works without it.
        if PLUGIN_VARIABLE.search(skill.body):
            raise
        return None
    if plugin is None or Path.home().resolve().is_relative_to(plugin.root):
        return None
    folder = next((each for each in plugin.skills if each.resolve() == real), real)
    beside = [each.skill.folder.resolve() for each in listed if not each.is_plugin]
    return _Member(plugin, folder, tuple(needs_of(folder, plugin, prompts, beside)))


def _placed(skill: SuiteSkill, member: _Member) -> SuiteSkill:
    plugin = member.plugin
    servers = mcp_servers_of(plugin) if member.folder == plugin.root else {}
    path = member.folder.relative_to(plugin.root).as_posix()
    return replace(
        skill, plugin=InPlugin(plugin.name, path, member.needs, servers, member.folder.name in commands_of(plugin))
    )


def plugin_entries(
    itself: SuiteSkill, taken: set[Path], prompts: Sequence[str], suite_files: Callable[[Path], Iterable[Path]]
) -> Iterator[SuiteSkill]:
    """The plugin without its skills, and then each of those that is not `taken` by an entry of the suite's."""
    root, given = itself.skill.folder.resolve(), itself.entry
    plugin = read_plugin(root)
    assert plugin
    folders = [folder for folder in plugin.skills if folder != root]
    hidden = {path.resolve() for folder in (root, *folders) for path in suite_files(folder)}
    hidden |= {folder.with_name(f"{folder.name}-workspace").resolve() for folder in folders}
    # A repository often installs its own skills for development, in a folder such as .claude/skills.
    copies = (f"**/skills/{glob.escape(folder.name)}" for folder in folders)
    commands = commands_of(plugin)
    needs = _lost_without_plugins(plugin, prompts) if itself.tested else ()
    yield replace(
        itself,
        entry=SkillEntry.model_construct(
            path=str(root),
            include=given.include and [*given.include, *MANIFESTS],
            exclude=[*given.exclude, *_NEVER_INSTALLED, *copies],
        ),
        plugin=InPlugin(plugin.name, ".", needs, mcp_servers_of(plugin)),
        hidden=frozenset({*hidden, *map(Path.resolve, folders)}),
    )
    for folder in folders:
        path = folder.relative_to(root).as_posix()
        if folder not in taken and is_installed(f"{path}/SKILL.md", given):
            yield SuiteSkill(
                read_skill(folder),
                SkillEntry.model_construct(path=str(folder)),
                itself.tested,
                plugin=InPlugin(plugin.name, path, needs, shadowed=folder.name in commands),
                neighbour=None if itself.tested else "path",
                of_plugin=True,
                hidden=frozenset(hidden),
            )


def _lost_without_plugins(plugin: Plugin, prompts: Sequence[str]) -> tuple[str, ...]:
    of_skills = (need for folder in plugin.skills for need in needs_of(folder, plugin, prompts, plugin.skills))
    return tuple(dict.fromkeys([*parts_of(plugin), *of_skills]))


def _lies_in_no_plugin(skill: Skill, variable: str) -> str:
    return (
        f"{skill.name} uses ${{{variable}}}, which is set only for a plugin's skills, and no plugin around it lists "
        'it. If it has a plugin, give that a .claude-plugin/plugin.json, such as {"name": "my-plugin"}. Otherwise use '
        "${CLAUDE_SKILL_DIR}."
    )
