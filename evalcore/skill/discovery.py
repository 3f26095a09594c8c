"""Finds the skills that a user means by a skill, a folder of skills, a plugin, a repository or a glob."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.skill.leftovers import is_evaluation_output, is_litter
from evalcore.skill.plugin import read_plugin
from evalcore.skill.source import spelling_on_disk

_MOST_LEVELS = 6
# What these hold is someone else's, or a test's.
_NOT_ENTERED = {".git", ".venv", "venv", "node_modules", "evals"}


def find_skills(
    sources: Iterable[str | Path], start: Path | None = None, problems: list[str] | None = None
) -> list[Path]:
    """Each skill's folder once, however many ways lead to it. Relative sources begin at `start`, or here.

    Raises SkilltrialError for a source that holds no skill, and for a plugin whose manifest cannot be read.
    With a list for `problems`, such a plugin is passed over and told of there.
    """
    found: dict[str, Path] = {}
    for source in sources:
        given = os.path.expanduser(source)
        # A folder's own name may have a bracket in it.
        named = (
            [given] if os.path.exists(Path(start or "", given)) else glob.glob(given, root_dir=start, recursive=True)
        )
        paths, known = [Path(os.path.abspath(Path(start or "", name))) for name in sorted(named)], len(problems or ())
        skills = [skill for path in paths for skill in _skills_in(path, problems)]
        if not skills and len(problems or ()) == known:
            problem = "holds no SKILL.md" if named else "does not exist"
            raise SkilltrialError(f"{source} {problem}. Give a skill's folder, a folder of skills or a plugin.")
        for skill in skills:
            found.setdefault(os.path.realpath(skill), skill)
    return list(found.values())


def has_skills_below(folder: Path) -> bool:
    """Whether it holds skills without being one. A misspelt SKILL.md still makes it one, for the lint to explain."""
    return os.path.isdir(folder) and not spelling_on_disk(folder, "SKILL.md") and any(_skills_in(folder, []))


def _skills_in(path: Path, problems: list[str] | None, levels: int = _MOST_LEVELS) -> Iterator[Path]:
    """A skill's own subfolders are not searched, and a plugin's only as its manifest says."""
    if path.name == "SKILL.md" and os.path.isfile(path):
        yield path.parent
    elif os.path.isfile(path / "SKILL.md"):
        yield path
    elif not os.path.isdir(path) or is_evaluation_output(path):
        return
    elif (skills := _of_plugin(path, problems)) is not None:
        yield from skills
    elif levels and os.access(path, os.R_OK):
        for name in sorted(os.listdir(path)):
            if name not in _NOT_ENTERED and not is_litter(name):
                yield from _skills_in(path / name, problems, levels - 1)


def _of_plugin(folder: Path, problems: list[str] | None) -> tuple[Path, ...] | None:
    try:
        plugin = read_plugin(folder)
    except SkilltrialError as error:
        if problems is None:
            raise
        problems.append(str(error))
        return ()
    return plugin.skills if plugin else None
