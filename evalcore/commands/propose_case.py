"""`propose-case`: check the cases that the caller wrote or chose, and add them to the suite."""

from collections.abc import Sequence
from pathlib import Path

from evalcore.advice import Argument
from evalcore.commands.init import entry_text
from evalcore.diagnose.proposal import NewCase, Proposal, lock_folder, propose
from evalcore.engines import choose_engine
from evalcore.errors import SkilltrialError
from evalcore.patch.interrupted import locate_after_patches
from evalcore.suite.case_text import CaseContent, cases_in, keys_of
from evalcore.suite.locate import Location, locate
from evalcore.wording import count

__all__ = ["Proposal", "propose_case"]


def propose_case(
    skill: str | Path | None,
    case: CaseContent | None = None,
    write: bool = False,
    engine: str | None = None,
    *,
    cases: Sequence[CaseContent] = (),
    from_usage: Sequence[str] = (),
    project: str | Path | None = None,
    all_projects: bool = False,
) -> Proposal:
    """A case is shaped like a case file, or is the text of one. `engine` counts only if a suite is created.

    `from_usage` has ids of prompts that `read_usage` listed for the same `project` or `all_projects`. Each starts a
    trigger case. The given cases then hold the other keys: one for all the prompts, or one for each.
    """
    location = locate_after_patches(skill)
    given = [each for content in (case, *cases) if content is not None for each in cases_in(content)]
    ids = [from_usage] if isinstance(from_usage, str) else from_usage
    new = _from_usage(location, ids, given, project, all_projects) if ids else [NewCase(each) for each in given]
    if not new:
        raise SkilltrialError(
            "There is no case to check. Give ",
            Argument("case"),
            ", or a listed prompt in ",
            Argument("from_usage"),
            ".",
        )
    with lock_folder(location.root):
        return propose(locate(skill), new, write=write, new_suite=lambda: entry_text(choose_engine(engine)))


def _from_usage(
    location: Location, ids: Sequence[str], given: list[CaseContent], project: str | Path | None, all_projects: bool
) -> list[NewCase]:
    from evalcore.usage.cases import start_cases
    from evalcore.usage.scope import chosen_project
    from evalcore.usage.signals import read_subject

    if len(given) not in (0, 1, len(ids)):
        raise SkilltrialError(
            f"The {len(given)} cases do not match the {count(len(ids), 'listed prompt')}. Give one case with the keys "
            "that all of them get, or one for each prompt, in the same order."
        )
    rest = [keys_of(each) for each in given] or [{}]
    rest = rest if len(rest) == len(ids) else rest * len(ids)
    started = start_cases(read_subject(location), chosen_project(project, all_projects), ids, rest)
    return [NewCase(each.keys, each.prompt, each.warnings) for each in started]
