"""Which conversations a request covers: one project's, unless it asks for all."""

import os
from pathlib import Path

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError


def chosen_project(project: str | Path | None, all_projects: bool) -> Path | None:
    """None stands for all projects."""
    if all_projects and project is not None:
        raise SkilltrialError("Give either ", Argument("project"), " or ", Argument("all_projects"), ", and not both.")
    return None if all_projects else Path(os.path.abspath(os.path.expanduser(project or ".")))
