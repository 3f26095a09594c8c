"""The skills that a user means by the path of a repository, a folder of skills or a plugin."""

import os
from collections.abc import Callable
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.suite.locate import Location, locate
from evalcore.wording import listing, printable


def skills_below(path: str | Path | None, location: Location) -> list[Path]:
    """Empty if the path means one skill or one suite. `location` is the path's own."""
    folder = _folder(path)
    # A suite at the top of a repository may be that of one of its skills, which must not hide the others.
    if not location.root.is_relative_to(folder) or (location.root == folder and location.has_suite):
        return []
    if (folder / "SKILL.md").is_file():
        return []
    from evalcore.skill.discovery import find_skills, has_skills_below

    return [_source_of(skill, folder) for skill in find_skills([folder])] if has_skills_below(folder) else []


def _source_of(skill: Path, top: Path) -> Path:
    """A repository often links its skills into .claude/skills, and their suites and results go with the source."""
    real, real_top = skill.resolve(), top.resolve()
    return top / real.relative_to(real_top) if real.is_relative_to(real_top) else skill


def skills_to_run(path: str | Path | None, note: Callable[[str], None]) -> list[Path]:
    """Those below the path that have a suite. `note` is told of the others."""
    folder = _folder(path)
    # Runs cost money, so a bare `run` in a folder such as HOME must not start every suite below it.
    if path is None and (folder == Path.home() or not (folder / ".git").exists()):
        return []
    skills = skills_below(path, locate(path))
    with_suite = [skill for skill in skills if locate(skill).has_suite]
    sources = {skill.name for skill in with_suite if not _is_hidden(skill, folder)}
    copies = [skill for skill in skills if _is_hidden(skill, folder) and skill.name in sources]
    without = [skill for skill in skills if skill not in (*with_suite, *copies)]
    for why, left_out in (("they have no suite", without), ("they look like installed copies", copies)):
        if left_out and with_suite:
            names = listing(os.path.relpath(skill, folder) for skill in left_out)
            note(printable(f"These skills are not run, because {why}: {names}."))
    return [skill for skill in with_suite if skill not in copies]


def require_one_skill(location: Location) -> None:
    """After a run of a repository, each skill has its own results, and the repository has none."""
    if not location.has_suite and (skills := skills_below(location.root, location)):
        names = listing(os.path.relpath(skill, location.root) for skill in skills)
        raise SkilltrialError(
            f"{location.root} is a folder of skills, and each has its own results. Give one: {names}."
        )


def _folder(path: str | Path | None) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path or ".")))


def _is_hidden(skill: Path, top: Path) -> bool:
    return any(part.startswith(".") for part in skill.relative_to(top).parts)
