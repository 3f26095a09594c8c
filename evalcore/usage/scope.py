"""Which conversations a request covers: one project's, unless it asks for all."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError
from evalcore.usage.conversations import read_conversations
from evalcore.usage.turns import Conversation, Skipped


def chosen_project(project: str | Path | None, all_projects: bool) -> Path | None:
    """None stands for all projects."""
    if all_projects and project is not None:
        raise SkilltrialError("Give either ", Argument("project"), " or ", Argument("all_projects"), ", and not both.")
    return None if all_projects else Path(os.path.abspath(os.path.expanduser(project or ".")))


def holds_every_project(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder.resolve())


def conversations_of(
    project: Path | None, skipped: Skipped, script_names: Collection[str] = ()
) -> Iterator[Conversation]:
    """A project includes the folders below it, except where that would amount to all projects without asking."""
    found = read_conversations(project, skipped, script_names=script_names)
    if project and holds_every_project(project):
        return (each for each in found if os.path.realpath(each.project) == os.path.realpath(project))
    return found
