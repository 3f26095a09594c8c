"""Translates evals.json and trigger sets into the documents of a YAML suite, with the lines that they came from."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import Items, Map
from evalcore.records.finding import Finding
from evalcore.skill.document import read_skill
from evalcore.suite.evals_json.case import Setting, case_document
from evalcore.suite.evals_json.shapes import NAMES, PROMPTS, is_trigger_set, skill_name_of, split
from evalcore.suite.evals_json.values import Notes, is_blank, lined, text_of
from evalcore.wording import count

_FOR_READERS = ("$schema", "schema_version", "version", "description", "notes", "scope", "scope_note")


@dataclass(frozen=True)
class Translation:
    """`notes` are about the whole file. `remarks` are the lines of its keys that are only for readers."""

    cases: list[tuple[Map, Notes]]
    notes: Notes
    remarks: dict[str, int]
    has_baseline: bool


def translate(file: Path, document: Map | Items, skill: Path, root: Path | None = None) -> Translation:
    """Paths in the result start at `root`, by default the skill's folder. Raises SourceError for an unknown shape."""
    entries, around = split(document)
    notes = Notes(file)
    bases = [skill, file.parent, file.parent.parent, skill / "evals"]
    if fixtures := text_of(around, "fixture_root"):
        bases = [*(base / fixtures for base in bases), *bases]
    setting = Setting(_names(document, around, skill, notes), bases, root or skill)
    for key in [key for key in around if key not in (*NAMES, *_FOR_READERS, "fixture_root")]:
        if not is_blank(around[key]):
            notes.add("warning", around.lines[key], f'"{key}" is not applied. Only the cases and their own keys are.')
    if not entries:
        notes.add("warning", 1, "The file has no cases. Add one.")
    cases = []
    for number, (line, entry) in enumerate(entries, 1):
        if isinstance(entry, Map) and any(not is_blank(entry.get(key)) for key in PROMPTS):
            own = Notes(file)
            cases.append((case_document(entry, number, setting, own), own))
        else:
            notes.add("error", line, 'This case has no task. Make it an object with a "prompt" or a "query".')
    remarks = {key: around.lines[key] for key in _FOR_READERS if key in around}
    return Translation(
        cases, notes, remarks, not is_trigger_set(document) or any(_is_graded(each) for each, _ in cases)
    )


def entry_document(translation: Translation, engine: str, files: list[str], skill: str | None = None) -> Map:
    """The settings that these files have no place for. `skill` is needed if the entry file lies outside it."""
    document: Map = lined(
        {
            "schema_version": "v1alpha1",
            "environment": {"type": "auto"},
            "engine": {"name": engine},
            "skills": skill and [{"path": skill}],
            "cases": {"files": files, "parallelism": 4},
            "benchmark": {"enabled": translation.has_baseline},
        },
        1,
    )
    return document


def once_each(findings: Iterable[Finding]) -> list[Finding]:
    """A key that every case has is named once, on its first line."""
    found = list(findings)
    times = Counter(each.message for each in found)
    firsts = {each.message: each for each in reversed(found)}
    return [
        each.replace(message=f"{message} The same holds in {count(times[message] - 1, 'more place')}.")
        if times[message] > 1
        else each
        for message, each in reversed(firsts.items())
    ]


def _is_graded(case: Map) -> bool:
    return "judge" in case or "judges" in case


def _names(document: Map | Items, around: Map, skill: Path, notes: Notes) -> list[str]:
    written, own = skill_name_of(document), []
    with suppress(SkilltrialError):
        own = [read_skill(skill).name, skill.name]
    if written and own and written not in own:
        line = next((around.lines[key] for key in NAMES if key in around), 1)
        notes.add("warning", line, f'The file is for "{written}", but the skill on trial is "{own[0]}". Correct it.')
    return [written, *own] if written else own
