"""Reads an earlier version as today's suite with other tested skills. Cases and surroundings stay today's."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.trial import Arm, SkillSpec, plugin_folder
from evalcore.runs.input_changes import Frozen
from evalcore.runs.previous.checkout import Repository, add_files
from evalcore.skill.document import Skill, folder_name, read_skill
from evalcore.skill.plugin import is_plugin, read_plugin
from evalcore.skill.plugin_parts import mcp_servers_of
from evalcore.store.blobs import Blobs
from evalcore.store.runs import RunFolder, Store
from evalcore.store.snapshot import restore
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import InPlugin, Suite, SuiteSkill
from evalcore.suite.plugins import plugin_entries
from evalcore.suite.reader import files_of_suite_in
from evalcore.suite.skill_files import hidden_from_agent, skill_files


def tested_as_a_whole(suite: Suite) -> list[SuiteSkill]:
    """The tested skills and plugins, without the skills that such a plugin brings."""
    return [each for each in suite.skills if each.tested and (each.is_plugin or not each.of_plugin)]


def in_git(suite: Suite, repository: Repository, commit: str, scratch: Path) -> Suite | None:
    """None if the commit does not have the skill."""
    copy = scratch / repository.top.name
    folders = {}
    for each in tested_as_a_whole(suite):
        path = repository.path_of(each.skill.folder)
        repository.copy_out(commit, [path], copy)
        if not _holds(each, copy / path) and (former := repository.former_place(path, commit)):
            repository.copy_out(commit, [former], copy)
            folder = copy / former
        else:
            folder = copy / path
        if not _holds(each, folder):
            return None
        # Files that git ignores, such as a build's, have no versions. A checkout would leave them in place too.
        ignored, real = repository.ignored(path), each.skill.folder.resolve()
        installed = (file for one in suite.skills if one.tested for file in skill_files(suite, one).files.values())
        add_files((file, folder / file.relative_to(real)) for file in installed if file in ignored)
        folders[each.skill.folder] = folder
    return _from_folders(suite, folders)


def in_folder(suite: Suite, named: Path) -> Suite | None:
    """`named` is the earlier copy of the skill or its SKILL.md, or a folder that holds that copy under today's name."""
    tested, folders = tested_as_a_whole(suite), {}
    folder = named.parent if named.name == "SKILL.md" else named
    for each in tested:
        own = each.skill.folder
        places = [folder / folder_name(own)]
        places += [folder] if len(tested) == 1 else [Path(os.path.normpath(folder / os.path.relpath(own, suite.root)))]
        if not (found := next((place for place in reversed(places) if _holds(each, place)), None)):
            return None
        folders[own] = found
    return _from_folders(suite, folders)


def in_run(suite: Suite, run: RunFolder, arm: Arm, scratch: Path) -> Suite:
    """The skill as this arm of the run had it."""
    blobs = Store(run.path.parent).blobs
    of_neighbours = {case.id for case in run.record.cases if case.neighbour}
    trial = next((each for each in run.record.trials if each.arm == arm and each.case_id not in of_neighbours), None)
    try:
        specs = [spec for spec in Frozen(blobs).spec(trial.spec).skills if spec.tested] if trial else []
        frozen = [(spec, _restored(spec, blobs, scratch / str(index))) for index, spec in enumerate(specs)]
    except SkilltrialError as error:
        why = "was cleaned, and its copy of the skill is gone" if run.is_cleaned else "has lost its copy of the skill"
        raise SkilltrialError(f"{run.id} {why}. Name a later run, a git revision or a folder.") from error
    today = tested_as_a_whole(suite)
    listed = [each for each in today if not each.is_plugin]
    plugin = next((each for each in today if each.is_plugin), None)
    # The skills of a plugin come first.
    parts, own = frozen[: len(frozen) - len(listed)], frozen[len(frozen) - len(listed) :]
    if len(frozen) < len(listed) or bool(parts) != bool(plugin):
        raise SkilltrialError(f"{run.id} did not install what this suite tests. Name another run, or a git revision.")
    earlier = {each.skill.folder: [_with_folder(each, folder)] for each, (_, folder) in zip(listed, own, strict=True)}
    if plugin:
        earlier[plugin.skill.folder] = [_plugin_part(plugin, spec, folder) for spec, folder in parts]
    return _with_tested(suite, earlier)


def _holds(today: SuiteSkill, folder: Path) -> bool:
    return is_plugin(folder) if today.is_plugin else os.path.isfile(folder / "SKILL.md")


def _from_folders(suite: Suite, folders: Mapping[Path, Path]) -> Suite:
    earlier = {
        each.skill.folder: list(_entries(suite, each, folders[each.skill.folder])) for each in tested_as_a_whole(suite)
    }
    return _with_tested(suite, earlier)


def _entries(suite: Suite, today: SuiteSkill, folder: Path) -> Iterator[SuiteSkill]:
    """No trial gets the earlier copy's own cases, or its files in the places where today's suite has its own."""
    own = today.skill.folder.resolve()
    in_same_places = [
        folder / path.relative_to(own) for path in hidden_from_agent(suite, today) if path.is_relative_to(own)
    ]
    if today.is_plugin:
        skills = {each.skill.folder.resolve() for each in suite.skills if each.of_plugin}
        answers = [path for path in in_same_places if own / path.relative_to(folder) not in skills]
        # Today's entry has been extended to leave out today's skills.
        written = (each for each in suite.settings.skills or () if (suite.root / each.path).resolve() == own)
        entry = next(written, SkillEntry.model_construct(path="."))
        itself = replace(today, skill=replace(today.skill, folder=folder), entry=entry)
        prompts = [case.prompt for case in suite.cases]
        yield from plugin_entries(itself, set(), prompts, lambda each: [*files_of_suite_in(each), *answers])
    else:
        hidden = frozenset(path.resolve() for path in (*in_same_places, *files_of_suite_in(folder)))
        yield replace(_with_folder(today, folder), hidden=hidden)


def _with_folder(today: SuiteSkill, folder: Path) -> SuiteSkill:
    """A name that comes from the folder's is taken from today's folder, since a copy may be called anything."""
    skill, plugin = read_skill(folder), today.plugin
    names = {"name": skill.name, "install_name": skill.install_name}
    if skill.install_name == folder_name(folder) != folder_name(today.skill.folder):
        names["install_name"] = today.skill.install_name
        names["name"] = today.skill.name if skill.name == skill.install_name else skill.name
    if plugin and plugin.path == "." and (itself := read_plugin(folder)):
        plugin = replace(plugin, mcp_servers=mcp_servers_of(itself))
    renamed = replace(skill, name=names["name"], install_name=names["install_name"])
    return replace(today, skill=renamed, plugin=plugin, hidden=frozenset())


def _restored(spec: SkillSpec, blobs: Blobs, parent: Path) -> Path:
    folder = parent / posixpath.basename(spec.target)
    restore(blobs.get_tree(spec.tree or ""), folder, blobs)
    return folder


def _plugin_part(today: SuiteSkill, spec: SkillSpec, folder: Path) -> SuiteSkill:
    assert today.plugin
    name = spec.plugin or today.plugin.name
    path = posixpath.relpath(spec.target, plugin_folder(name)) if spec.plugin else None
    skill = Skill(folder, spec.name, spec.name, "", "", conditional=True) if spec.is_plugin else read_skill(folder)
    return SuiteSkill(
        skill,
        SkillEntry.model_construct(path=str(folder)),
        tested=True,
        plugin=InPlugin(name, path, spec.lacks, spec.mcp_servers, spec.shadowed),
        is_plugin=spec.is_plugin,
        of_plugin=True,
    )


def _with_tested(suite: Suite, earlier: Mapping[Path, Sequence[SuiteSkill]]) -> Suite:
    """`earlier` has what takes the place of each that is `tested_as_a_whole`, by its folder."""
    skills: list[SuiteSkill] = []
    for each in suite.skills:
        if not each.tested:
            skills.append(each)
        elif each.is_plugin or not each.of_plugin:
            skills += earlier[each.skill.folder]
    return replace(suite, skills=tuple(skills))
