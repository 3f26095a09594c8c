"""`--among`: the other skills that every arm gets, so that the tested one has to compete for its prompts.

They need not be the author's work, so whatever is wrong with one is a warning, and never stops a run.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evalcore.advice import Argument
from evalcore.engines import canonical_name
from evalcore.engines.installed import INSTALLED, installed_skills
from evalcore.errors import SkilltrialError
from evalcore.runs.setup import RunSetup
from evalcore.skill.discovery import find_skills
from evalcore.skill.document import folder_name, read_skill
from evalcore.skill.plugin import plugin_name_of
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import InPlugin, NeighbourSource, Suite, SuiteSkill
from evalcore.suite.skill_files import skill_files
from evalcore.wording import listing, printable

# Every trial gets its own copy of every neighbour.
MOST_FILES, MOST_BYTES = 1000, 10 * 2**20


class _Found(NamedTuple):
    folder: Path
    source: NeighbourSource
    plugin: str | None


def among_neighbours(setup: RunSetup) -> RunSetup:
    """The same run, with the skills that its suite and its options name in `among`."""
    engine, among = setup.harness.engine, absolute_sources(setup.options.among, setup.suite.root)
    takes_plugins = engine.capabilities.takes_plugins
    suite, warnings = with_neighbours(setup.suite, among, engine.spec.name, takes_plugins=takes_plugins)
    return replace(
        setup,
        suite=suite,
        options=replace(setup.options, among=among),
        arms=[arm._replace(version=suite) if arm.version is setup.suite else arm for arm in setup.arms],
        warnings=[*setup.warnings, *warnings],
    )


def with_neighbours(
    suite: Suite, among: Sequence[str], engine: str | None = None, *, takes_plugins: bool = False
) -> tuple[Suite, list[str]]:
    """The suite with the skills that it and `among` name, and warnings. `engine` overrides the suite's.

    Raises SkilltrialError for a source that holds no skill.
    """
    sources, warnings = [*suite.settings.among, *absolute_sources(among, suite.root)], list[str]()
    found = _find(sources, suite.root, canonical_name(engine or suite.settings.engine.name), warnings)
    taken = {name: each for each in suite.skills for name in _names(each, takes_plugins)}
    neighbours = []
    for each in _without_copies(suite, _read(suite, found, warnings), warnings):
        names = _names(each, takes_plugins)
        if other := next((taken[name] for name in names if name in taken), None):
            warnings.append(
                f"Two skills are named {each.skill.name}. Trials get the one in {other.skill.folder}, and not the "
                f"one in {each.skill.folder}. Rename or remove one."
            )
        elif installable := _installable(suite, each, warnings):
            neighbours.append(installable)
            taken |= dict.fromkeys(names, each)
    if sources and not neighbours and all(each.tested for each in suite.skills):
        warnings.append(f"No other skill was found in: {listing(sources)}.")
    # In one order however they were named, so that stored trials are reused.
    neighbours.sort(key=lambda each: sorted(_names(each, takes_plugins)))
    return replace(suite, skills=(*suite.skills, *neighbours)), list(dict.fromkeys(map(printable, warnings)))


def named_by_path(suite: Suite, among: Sequence[str]) -> list[Path]:
    """The folders of the other skills that the suite or `among` gives a path for. Nothing installed is read."""
    sources = [each for each in (*suite.settings.among, *absolute_sources(among, suite.root)) if each != INSTALLED]
    listed = [each.skill.folder for each in suite.skills if not (each.tested or each.is_plugin)]
    return [*listed, *find_skills(sources, suite.root, problems=[])]


def absolute_sources(among: Sequence[str], root: Path) -> tuple[str, ...]:
    """A relative one begins here, or else at the skill's folder, since a tool's caller does not know where here is."""
    return tuple(dict.fromkeys(_absolute(source, root) for source in among))


def _absolute(source: str, root: Path) -> str:
    give = 'Give "installed", a skill, a folder of skills, a plugin or a glob.'
    if not source.strip():
        raise SkilltrialError(Argument("among"), f" is blank. {give}")
    if source == INSTALLED:
        return source
    path = os.path.expanduser(source)
    for start in (os.getcwd(), str(root)):
        if os.path.exists(whole := os.path.join(start, path)):
            return os.path.normpath(whole)
        if next(glob.iglob(path, root_dir=start, recursive=True), None):
            return os.path.normpath(os.path.join(glob.escape(start), path))
    raise SkilltrialError(Argument("among"), printable(f" names {source}, which does not exist. {give}"))


def _find(sources: Sequence[str], root: Path, engine: str, warnings: list[str]) -> list[_Found]:
    """Those that are named by path come first, so that they win over an installed skill of the same name."""
    problems: list[str] = []
    named = find_skills([each for each in sources if each != INSTALLED], root, problems=problems)
    found = [_Found(folder, "path", plugin_name_of(folder)) for folder in named]
    if INSTALLED in sources:
        installed = installed_skills(engine, [Path.cwd(), root])
        problems += installed.problems
        found += [_Found(each.folder, "installed", each.plugin) for each in installed.skills]
    warnings += [f"Some neighbours may be missing. {problem}" for problem in problems]
    return found


def _read(suite: Suite, found: Sequence[_Found], warnings: list[str]) -> Iterator[SuiteSkill]:
    """Each once, and none that the suite has. A skill may be installed by a link to its folder, or to its SKILL.md."""
    seen = {os.path.realpath(each.skill.folder / "SKILL.md") for each in suite.skills}
    for folder, source, plugin in found:
        if (file := os.path.realpath(folder / "SKILL.md")) in seen:
            continue
        seen.add(file)
        try:
            skill = read_skill(folder)
        except SkilltrialError as error:
            warnings.append(f"A neighbour is left out. {error}")
            continue
        entry = SkillEntry.model_construct(path=str(folder))
        yield SuiteSkill(skill, entry, tested=False, plugin=InPlugin(plugin) if plugin else None, neighbour=source)


def _without_copies(suite: Suite, found: Iterator[SuiteSkill], warnings: list[str]) -> list[SuiteSkill]:
    """An installed copy may be of an older version, so only its name gives it away, or that of its plugin."""
    tested = {name for each in suite.skills if each.tested and not each.is_plugin for name in _names(each)}
    plugins = {each.plugin.name for each in suite.skills if each.is_plugin and each.plugin}
    others, copies = [], []
    for each in found:
        if _names(each) & tested or (each.plugin and each.plugin.name in plugins):
            copies.append(str(each.skill.folder))
        else:
            others.append(each)
    if copies:
        warnings.append(f"Left out of every trial, as a copy of the tested skill or of its plugin: {listing(copies)}.")
    return others


def _installable(suite: Suite, whole: SuiteSkill, warnings: list[str]) -> SuiteSkill | None:
    """SKILL.md alone competes for a prompt as well as the whole skill does."""
    folder = whole.skill.folder
    if not all(name.isprintable() for name in (folder_name(folder), *_names(whole, in_plugin=True))):
        warnings.append(f"The neighbour {folder} is left out, because its name is not plain text. Rename it.")
        return None
    if not (problem := _problem_with_files(suite, whole)):
        return whole
    # Only an excluded folder is not entered.
    others = [glob.escape(path.name) for path in folder.glob("*") if path.name != "SKILL.md"]
    bare = replace(whole, entry=SkillEntry.model_construct(path=str(folder), include=["SKILL.md"], exclude=others))
    if _problem_with_files(suite, bare):
        warnings.append(f"The neighbour {folder} is left out, because {problem}.")
        return None
    warnings.append(
        f"Trials get only the SKILL.md of the neighbour {folder}, because {problem}. "
        "To install more of it, list it under skills in the suite."
    )
    return bare


def _problem_with_files(suite: Suite, neighbour: SuiteSkill) -> str | None:
    too_large = f"it has over {MOST_FILES:,} files or {MOST_BYTES // 2**20} MB"
    try:
        files = skill_files(suite, neighbour).files
        size = sum(file.stat().st_size for file in files.values())
    except OSError as error:
        return f"{os.fsdecode(error.filename)} cannot be read"
    except SkilltrialError:
        return too_large
    if unreadable := next((file for file in files.values() if not os.access(file, os.R_OK)), None):
        return f"{unreadable} cannot be read"
    if "SKILL.md" not in files:
        return "it has no SKILL.md that can be installed"
    return too_large if len(files) > MOST_FILES or size > MOST_BYTES else None


def _names(each: SuiteSkill, in_plugin: bool = False) -> set[str]:
    """What it is called and where it is installed, without letter case, which some disks do not tell apart."""
    skill = each.skill
    if in_plugin and each.plugin:
        return {f"{each.plugin.name}:{name}".casefold() for name in (skill.name, folder_name(skill.folder))}
    target = [each.entry.target.rstrip("/").rpartition("/")[2]] if each.entry.target else []
    return {name.casefold() for name in (skill.name, skill.install_name, *target)}
