"""`--among`: the other skills that every arm gets, so that the tested one has to compete for its prompts.

They are not the author's work, so whatever is wrong with one is a warning, and never stops a run.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from evalcore.advice import Argument
from evalcore.engines import canonical_name
from evalcore.engines.installed import INSTALLED, installed_skills
from evalcore.errors import SkilltrialError
from evalcore.skill.discovery import find_skills
from evalcore.skill.document import Skill, read_skill
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import Suite, SuiteSkill
from evalcore.suite.neighbour import Neighbour
from evalcore.suite.skill_files import skill_files
from evalcore.wording import listing, printable

# Every trial gets its own copy of every neighbour.
MOST_FILES, MOST_BYTES = 1000, 10 * 2**20


def with_neighbours(suite: Suite, among: Sequence[str], engine: str | None = None) -> tuple[Suite, list[str]]:
    """The suite with the skills that it and `among` name, and warnings. `engine` overrides the suite's.

    Raises SkilltrialError for a source that holds no skill.
    """
    sources, warnings = [*suite.settings.among, *absolute_sources(among, suite.root)], list[str]()
    if not sources:
        return suite, warnings
    engine = canonical_name(engine or suite.settings.engine.name)
    found: dict[str, SuiteSkill] = {}
    copies: list[Path] = []
    taken = {name: each for each in suite.skills for name in _names(each.skill)}
    listed = {_identity(each.skill.folder) for each in suite.skills}
    tested = {name for each in suite.skills if each.tested for name in _names(each.skill)}
    for folder, by_path in _found(sources, suite.root, engine, warnings):
        if _identity(folder) in listed or _identity(folder) in found:
            continue
        try:
            skill = read_skill(folder)
        except SkilltrialError as error:
            warnings.append(f"A neighbour is left out. {error}")
            continue
        if _names(skill) & tested:
            copies.append(folder)
        elif other := next((taken[name] for name in _names(skill) if name in taken), None):
            warnings.append(
                f"Two skills are named {skill.name}. Trials get the one in {other.skill.folder}, and not the one in "
                f"{folder}. Rename or remove one."
            )
        elif each := _installable(suite, _neighbour(skill, by_path), warnings):
            found[_identity(folder)] = each
            taken |= dict.fromkeys(_names(skill), each)
    if copies:
        warnings.append(
            f"No arm gets {listing(dict.fromkeys(map(str, copies)))}, which has the name of the tested skill "
            "and is taken for a copy of it."
        )
    if not found and all(each.tested for each in suite.skills):
        warnings.append(f"No other skill was found in: {listing(sources)}.")
    # In one order however they were named, so that stored trials are reused.
    neighbours = sorted(found.values(), key=lambda each: each.skill.install_name)
    suite = replace(suite, skills=(*suite.skills, *neighbours))
    return suite, list(dict.fromkeys(map(printable, warnings)))


def absolute_sources(among: Sequence[str], root: Path) -> tuple[str, ...]:
    """A relative one begins here, or else at the skill's folder, since a tool's caller does not know where here is."""
    return tuple(dict.fromkeys(_absolute(source, root) for source in among))


def _absolute(source: str, root: Path) -> str:
    if not source.strip():
        raise SkilltrialError(
            Argument("among"), ' is blank. Give "installed", a skill, a folder of skills or a plugin.'
        )
    if source == INSTALLED:
        return source
    path = os.path.expanduser(source)
    for start in (os.getcwd(), str(root)):
        if os.path.exists(whole := os.path.join(start, path)):
            return os.path.normpath(whole)
        if next(glob.iglob(path, root_dir=start, recursive=True), None):
            return os.path.normpath(os.path.join(glob.escape(start), path))
    raise SkilltrialError(
        Argument("among"),
        printable(f" names {source}, which does not exist. "),
        'Give "installed", a skill, a folder of skills, a plugin or a glob.',
    )


def _found(sources: Sequence[str], root: Path, engine: str, warnings: list[str]) -> Iterator[tuple[Path, bool]]:
    """Those that are named by path come first, so that they win over an installed skill of the same name."""
    problems: list[str] = []
    for folder in find_skills([each for each in sources if each != INSTALLED], root, problems):
        yield folder, True
    if INSTALLED in sources:
        installed = installed_skills(engine, [Path.cwd(), root])
        problems += installed.problems
        yield from ((each.folder, False) for each in installed.skills)
    warnings += [f"Some neighbours may be missing. {problem}" for problem in problems]


def _neighbour(skill: Skill, by_path: bool) -> Neighbour:
    entry = SkillEntry.model_construct(path=str(skill.folder))
    # As with a conditional skill, it is no fault of the trial if the agent does not list it.
    return Neighbour(replace(skill, conditional=True), entry, tested=False, by_path=by_path)


def _installable(suite: Suite, whole: Neighbour, warnings: list[str]) -> SuiteSkill | None:
    """SKILL.md alone competes for a prompt as well as the whole skill does."""
    skill = whole.skill
    if not skill.install_name.isprintable():
        warnings.append(f"The neighbour {skill.folder} is left out, because its name is not plain text. Rename it.")
        return None
    if not (problem := _problem_with_files(suite, whole)):
        return whole
    others = [glob.escape(name) for name in _names_in(skill.folder) if name != "SKILL.md"]
    bare = replace(
        whole, entry=SkillEntry.model_construct(path=str(skill.folder), include=["SKILL.md"], exclude=others)
    )
    if _problem_with_files(suite, bare):
        warnings.append(f"The neighbour {skill.folder} is left out, because {problem}.")
        return None
    warnings.append(
        f"Trials get only the SKILL.md of the neighbour {skill.folder}, because {problem}. "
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


def _names_in(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []


def _names(skill: Skill) -> set[str]:
    """Some disks do not tell letter case apart."""
    return {skill.name.casefold(), skill.install_name.casefold()}


def _identity(folder: Path) -> str:
    """A skill may be installed by a link to its folder, or by one to its SKILL.md."""
    return os.path.realpath(folder / "SKILL.md")
