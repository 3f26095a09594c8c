"""The other skills' part in a patch: an edit of one's description, and their trigger cases, which can veto."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from evalcore.advice import Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.runs.conclusion import ADD_INSTALLED
from evalcore.runs.neighbours import named_by_path
from evalcore.store.blobs import Digests
from evalcore.suite.cases import id_problem
from evalcore.suite.locate import Location, locate
from evalcore.suite.model import Case, Suite, SuiteSkill
from evalcore.suite.reader import read_suite
from evalcore.wording import count, listing, printable, quote


def editable_neighbours(location: Location, among: Sequence[str], paths: Iterable[str]) -> dict[Path, Path]:
    """For each of `paths` that names another skill's SKILL.md, the real file and that skill's folder.

    Raises SkilltrialError if a patch may not change it.
    """
    root = location.root.resolve()
    outside = [path for path in paths if path.isprintable() and not _lies_in(root, os.path.normpath(root / path))]
    files = {path: Path(os.path.realpath(root / path)) for path in outside}
    files = {path: file for path, file in files.items() if not _lies_in(root, file) and _is_skill_file(root / path)}
    if not files:
        return {}
    suite = read_suite(location, wanted=lambda _: False).partial if location.entry else None
    folders = {_skill_file(folder): folder for folder in (named_by_path(suite, among) if suite else ())}
    for path, file in files.items():
        if file not in folders:
            raise SkilltrialError(
                f"{quote(path)} is not a file inside the skill's folder. To edit another skill's description, name ",
                "that skill by its path in ",
                Argument("among"),
                " or in the suite.",
            )
        if not (repository := _repository_of(root)) or _repository_of(file) != repository:
            raise SkilltrialError(
                f"{quote(path)} is not in the same git repository as the skill, so no patch changes it. "
                "Edit this skill's description instead, or ask the user to edit that one."
            )
    return {file: folders[file] for file in files.values()}


def with_veto_cases(suite: Suite) -> tuple[Suite, list[str]]:
    """The suite with the trigger cases of its other skills, and warnings."""
    cases, warnings, taken = list(suite.cases), list[str](), set(suite.all_case_ids)
    for each in [each for each in suite.skills if not (each.tested or each.is_plugin)]:
        own = list(_trigger_cases(each, suite, warnings))
        usable = [case for case in own if _can_be_borrowed(case, each)]
        if len(usable) < len(own):
            warnings.append(
                f"{count(len(own) - len(usable), 'trigger case')} of {each.skill.name} cannot check this edit, for "
                "needing several turns, or files that an installed skill brought along."
            )
        for case in usable:
            case_id = _free_id(case, each, taken)
            taken.add(case_id)
            cases.append(replace(case, id=case_id))
    return replace(suite, cases=tuple(cases)), list(map(printable, warnings))


def about_vetoes(suite: Suite) -> Iterator[str]:
    """What the verdict on a description cannot show. `suite` is from `with_veto_cases`."""
    others = [each.skill for each in suite.skills if not (each.tested or each.is_plugin)]
    guarded = {case.neighbour for case in suite.cases}
    if not others and any(case.should_trigger is not None for case in suite.cases):
        yield Message(
            "The skill is tried alone, so nothing shows whether it wins or loses prompts among other skills. "
            "To try it among the skills that you have, ",
            ADD_INSTALLED,
            ".",
        )
    elif unguarded := [skill.name for skill in others if skill.folder not in guarded]:
        names = printable(listing(unguarded))
        yield f"Nothing shows whether the edit takes prompts from the skills that have no trigger cases: {names}."


def _trigger_cases(skill: SuiteSkill, suite: Suite, warnings: list[str]) -> Iterator[Case]:
    """Only their prompts and files are taken, so no script, server or set-up step of that suite is started."""
    try:
        location = locate(skill.skill.folder)
    except (SkilltrialError, OSError) as error:
        warnings.append(f"The cases of {skill.skill.name} cannot check this edit. {error}")
        return
    for entry in [location.entry] if location.entry else location.trigger_sets:
        # A suite that lies apart from its skill may be found from several.
        if entry.resolve() == suite.file.resolve():
            continue
        loaded = read_suite(replace(location, entry=entry, trigger_sets=()))
        if loaded.suite is None:
            warnings.append(f"Some cases of {skill.skill.name} may be left out, because {entry} has errors.")
        for case in loaded.partial.cases if loaded.partial else ():
            if case.should_trigger is not None:
                yield _borrowed(case, location.root, skill.skill.folder)


def _borrowed(case: Case, root: Path, folder: Path) -> Case:
    def absolute(path: str | None) -> str | None:
        return path and str(root / path)

    context = case.context
    moved = {
        "repo_fixture": absolute(context.repo_fixture),
        "setup_script": absolute(context.setup_script),
        "setup_files": [absolute(path) for path in context.setup_files],
        "inputs": {place: absolute(path) for place, path in context.inputs.items()},
        "git": context.git.model_copy(update={"apply_diff": absolute(context.git.apply_diff)}),
    }
    context = context.model_copy(update=moved)
    return replace(case, context=context, checks=(), collect_artifacts=(), mcp_servers=(), neighbour=folder)


def _can_be_borrowed(case: Case, skill: SuiteSkill) -> bool:
    """A workspace can hold an agent's settings, and so hooks. Nobody asked to trust an installed skill's suite."""
    return not case.dialogue and not (skill.neighbour == "installed" and case.needs_tools)


def _free_id(case: Case, skill: SuiteSkill, taken: set[str]) -> str:
    usual = f"neighbour.{skill.skill.install_name}.{case.id}"
    if usual in taken or id_problem(usual):
        return f"neighbour.{Digests().put(os.fsencode(f'{case.file}/{case.id}'))[-12:]}"
    return usual


def _lies_in(folder: Path, path: str | Path) -> bool:
    return Path(path).is_relative_to(folder)


def _is_skill_file(path: Path) -> bool:
    return path.name == "SKILL.md" and os.path.isfile(path)


def _skill_file(folder: Path) -> Path:
    return Path(os.path.realpath(folder / "SKILL.md"))


def _repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)
