"""Translates a suite of `claude plugin eval` into the documents of a YAML suite."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.trial import plugin_server
from evalcore.skill.document import folder_name
from evalcore.skill.plugin import read_plugin
from evalcore.skill.plugin_parts import mcp_servers_of
from evalcore.suite.evals_json import Translation
from evalcore.suite.evals_json.values import Notes
from evalcore.suite.plugin_eval.case import CaseFolder, Place
from evalcore.suite.plugin_eval.layout import case_folders, owner_of, suite_folder


def translate(path: Path, root: Path) -> Translation:
    """`path` is a case's file or folder, or a folder above cases. Paths in the result start at `root`."""
    place = _place(path, root)
    cases = [CaseFolder(folder, place) for folder in case_folders(path)]
    documents = [case.document(case_id) for case, case_id in zip(cases, _ids(cases, place), strict=True)]
    return Translation(
        cases=[(document, case.notes) for document, case in zip(documents, cases, strict=True)],
        notes=Notes(path),
        remarks={},
        has_baseline=True,
        repeats=_repeats(cases),
        claude_model=_model(cases),
        answer_files=tuple(file for case in cases for file in case.files),
    )


def _place(path: Path, root: Path) -> Place:
    owner = owner_of(path) or root
    name, servers = folder_name(owner), {}
    # A manifest that cannot be read is reported with the skills.
    with suppress(SkilltrialError):
        if plugin := read_plugin(owner):
            name, servers = plugin.name, {each: plugin_server(plugin.name, each) for each in mcp_servers_of(plugin)}
    return Place(owner, root, suite_folder(path, owner), name, servers)


def _ids(cases: list[CaseFolder], place: Place) -> list[str]:
    """Cases in different groups may have one name, and an id names a folder."""
    times = Counter(case.name.casefold() for case in cases)
    names = [
        case.name
        if times[case.name.casefold()] == 1 or not case.folder.is_relative_to(place.suite_folder)
        else str(case.folder.relative_to(place.suite_folder))
        for case in cases
    ]
    return [re.sub(r"[/\\]|\.\.|^\.", "-", name) for name in names]


def _repeats(cases: list[CaseFolder]) -> int:
    """A run repeats all of its cases equally often."""
    [(usual, _)] = Counter(case.settings.runs for case in cases).most_common(1)
    for case in cases:
        if case.settings.runs != usual:
            message = f"runs: {case.settings.runs} is not applied. All cases run equally often, by default {usual}."
            case.note("runs", message)
    return usual


def _model(cases: list[CaseFolder]) -> str | None:
    """A run has one model."""
    if len(models := {case.settings.model for case in cases}) == 1:
        return models.pop()
    for case in cases:
        if model := case.settings.model:
            case.note("model", f"model: {model} is not applied, since a run has one model and the cases differ in it.")
    return None
