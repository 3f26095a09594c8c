"""Which skills a suite installs, and which of them is on trial."""

import os
import posixpath
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.parsing import globs
from evalcore.parsing.section import Source
from evalcore.records.tree import folders_above
from evalcore.skill.document import Skill, folder_name, read_skill
from evalcore.skill.plugin import Plugin, is_plugin, read_plugin
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.model import InPlugin, SuiteSkill
from evalcore.wording import listing

_FOR_YAML = 'To run without a skill, write "skills: []".'
_FOR_JSON = "Move this file into the skill's evals folder, or run the command from the skill's folder."


def resolve_skills(
    source: Source, settings: EntryFile, root: Path, reviewed: tuple[Path, Path] | None = None
) -> tuple[SuiteSkill, ...]:
    """The enclosing skill or plugin is on trial. A suite that does not install it tests all that it lists, as one."""
    if reviewed:
        return _under_review(source, settings, root, *reviewed)
    in_plugin = is_plugin(root) and not settings.review
    if settings.skills is None and not source.translated and not _is_skill(root) and not in_plugin:
        if not settings.review:
            source.report("warning", 1, f"{root} has no SKILL.md, so the cases run without a skill. {_FOR_YAML}")
        return ()
    entries = [SkillEntry.model_construct(path=".")] if settings.skills is None else settings.skills
    folders = [Path(os.path.normpath(root / entry.path)) for entry in entries]
    enclosing = [folder.resolve() == root.resolve() for folder in folders]
    skills: list[SuiteSkill] = []
    for index, (entry, folder) in enumerate(zip(entries, folders, strict=True)):
        try:
            tested, plugin = enclosing[index] or not any(enclosing), None if _is_skill(folder) else read_plugin(folder)
            skill = (
                whole_plugin(plugin, entry, tested=tested) if plugin else SuiteSkill(read_skill(folder), entry, tested)
            )
        except SkilltrialError as error:
            source.report("error", ("skills", index), f"{error} {_FOR_JSON if source.translated else _FOR_YAML}")
            continue
        if problem := None if skill.is_plugin else _problem(skill, [each for each in skills if not each.is_plugin]):
            source.report("error", ("skills", index), problem)
        skills.append(skill)
    if skills and not any(enclosing) and _is_skill(root):
        source.report("warning", ("skills",), _own_skill_missing(root, skills))
    elif len(skills) > 1 and not any(enclosing):
        message = "The suite lies in none of these skills, so the baseline leaves out all of them."
        source.report("warning", ("skills",), f"{message} To test one, move the suite into its folder.")
    return tuple(skills)


def whole_plugin(plugin: Plugin, entry: SkillEntry, *, tested: bool) -> SuiteSkill:
    """Stands for the plugin among a suite's skills. suite/plugins.py adds the plugin's own skills."""
    itself = Skill(plugin.root, plugin.name, plugin.name, description="", body="", conditional=True)
    return SuiteSkill(itself, entry, tested, plugin=InPlugin(plugin.name, "."), is_plugin=True, of_plugin=True)


def _is_skill(folder: Path) -> bool:
    return any(folder.glob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))


def _own_skill_missing(root: Path, listed: list[SuiteSkill]) -> str:
    own = folder_name(root)
    others = listing(f"the copy in {each.entry.path}" if each.skill.name == own else each.skill.name for each in listed)
    return (
        f"{own} itself is not installed, because skills does not list it. The cases test {others} instead, and the "
        f'results are stored with those of {own}. To test {own}, add "- path: ." to skills.'
    )


def _under_review(
    source: Source, settings: EntryFile, root: Path, original: Path, copy: Path
) -> tuple[SuiteSkill, ...]:
    """The whole of the reviewed skill is on trial, and any others that the suite lists stand beside it."""
    try:
        skills = [SuiteSkill(read_skill(copy), SkillEntry.model_construct(path=str(copy)), tested=True)]
        for entry in settings.skills or ():
            other = SuiteSkill(read_skill(root / entry.path), entry, tested=False)
            if other.skill.folder.resolve() != original.resolve() and _destination(other) != _destination(skills[0]):
                skills.append(other)
    except SkilltrialError as error:
        source.report("error", ("skills",), str(error).replace(str(copy), str(original)))
        return ()
    return tuple(skills)


def is_installed(path: str, entry: SkillEntry) -> bool:
    """Whether the entry's patterns let a file of the skill through."""
    return (not entry.include or globs.matches(path, entry.include)) and not is_excluded(path, entry)


def is_excluded(path: str, entry: SkillEntry) -> bool:
    """Excluding a folder excludes what it holds."""
    return any(globs.matches(each, entry.exclude) for each in (*folders_above(path), path))


def _problem(skill: SuiteSkill, earlier: list[SuiteSkill]) -> str | None:
    if not is_installed("SKILL.md", skill.entry):
        return "These patterns leave out SKILL.md, so no agent would find the skill. Include it."
    if skill.entry.target and posixpath.normpath(skill.entry.target) == ".":
        return "target is the workspace itself, where no agent looks for a skill. Name a folder, or remove it."
    for other in earlier:
        if _destination(other) == _destination(skill):
            return f'This skill would be installed over "{other.entry.path}". Rename one, or give it a target.'
    return None


def _destination(skill: SuiteSkill) -> str:
    return posixpath.normpath(skill.entry.target or f"<skills>/{skill.skill.install_name}").casefold()
