"""Translates evals.json and trigger sets into the documents of a YAML suite, with the lines that they came from."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import Items, Map, SourceError
from evalcore.records.finding import Finding
from evalcore.skill.document import read_skill
from evalcore.suite.evals_json.case import NAMES, PROMPTS, SIDES, Setting, case_document
from evalcore.suite.evals_json.values import At, Notes, entries_of, is_blank, lined, text_of
from evalcore.wording import count

_FOR_READERS = ("$schema", "schema_version", "version", "description", "notes", "scope", "scope_note")
_LISTS = ("evals", "cases", "queries", "test_cases", "tests")
_TRIGGER_SECTIONS = ("trigger", "triggers", "triggering", "trigger_tests", "trigger_evals")
_SIDES = {**SIDES, "positive": True, "negative": False}


@dataclass(frozen=True)
class Translation:
    """`notes` are about the whole file. `remarks` are the lines of its keys that are only for readers.

    The fields with defaults are for the suites of `claude plugin eval`, whose cases have files of their own.
    """

    cases: list[tuple[Map, Notes]]
    notes: Notes
    remarks: dict[str, int]
    has_baseline: bool
    repeats: int | None = None
    claude_model: str | None = None
    answer_files: tuple[Path, ...] = ()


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
            case = case_document(entry, number, setting, own)
            # Each such file starts its numbers anew, so only its folder tells its cases from the others'.
            if file.name == "eval.json" and re.fullmatch(r"(case|query)-\d+", case["id"]):
                case["id"] = lined(file.parent.name + (f"-{case['id']}" if len(entries) > 1 else ""), line)
            cases.append((case, own))
        else:
            notes.add("error", line, 'This case has no task. Make it an object with a "prompt" or a "query".')
    remarks = {key: around.lines[key] for key in _FOR_READERS if key in around}
    return Translation(
        cases, notes, remarks, not is_trigger_set(document) or any(_is_graded(each) for each, _ in cases)
    )


def entry_document(
    has_baseline: bool,
    engine: str,
    files: list[str],
    skill: str | None = None,
    *,
    repeats: int | None = None,
    claude_model: str | None = None,
) -> Map:
    """The settings that these files have no place for. `skill` is needed if the entry file lies outside it."""
    model = claude_model if engine == "claude_code" else None
    document: Map = lined(
        {
            "schema_version": "v1alpha1",
            "environment": {"type": "auto"},
            "engine": {"name": engine, "model": model and {"name": model}},
            "skills": skill and [{"path": skill}],
            "cases": {"files": files, "parallelism": 4, "repeats": repeats},
            "benchmark": {"enabled": has_baseline},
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


def skill_name_of(document: Map | Items) -> str | None:
    return text_of(document, *NAMES) if isinstance(document, Map) else None


def split(document: Map | Items) -> tuple[list[At], Map]:
    """The cases, and the keys around them. Raises SourceError if the document has no known shape."""
    if isinstance(document, Items):
        return [At(document.lines[index], item) for index, item in enumerate(document)], Map(1)
    lists = [key for key in document if key in (*_LISTS, *_SIDES) and isinstance(document[key], Items)]
    sections = {key: found for key in document if key in _TRIGGER_SECTIONS and (found := _triggers_in(document, key))}
    # In a single case, "tests" would be a list of checks.
    if text_of(document, *PROMPTS) and set(lists) <= {"tests"}:
        return [At(document.line, document)], Map(1)
    if not lists and not sections:
        raise SourceError(
            next((document.lines[key] for key in _LISTS if key in document), document.line),
            'No list of cases was found. Write {"evals": [{"prompt": ...}]}, '
            'or for a trigger set [{"query": ..., "should_trigger": true}].',
        )
    cases = [_on_side(entry, key) if key in _SIDES else entry for key in lists for entry in entries_of(document, key)]
    cases += [entry for entries in sections.values() for entry in entries]
    around = {key: At(document.lines[key], value) for key, value in document.items() if key not in (*lists, *sections)}
    return cases, lined(around, document.line)


def _triggers_in(document: Map, key: str) -> list[At]:
    """They get ids of their own, so that adding a case to either list renames none in the other."""
    section = document[key]
    if isinstance(section, Map) and section.keys() <= {*_SIDES, *_FOR_READERS}:
        groups = {
            side.replace("_", "-"): [_on_side(entry, side) for entry in entries_of(section, side)]
            for side in section
            if side in _SIDES
        }
    else:
        entries = entries_of(document, key) if isinstance(section, Items) else []
        are_cases = all(isinstance(each, Map) and each.keys() & SIDES.keys() for _, each in entries)
        groups = {"trigger": entries if are_cases else []}
    return [
        At(line, lined({"id": f"{name}-{number}", **entry}, line))
        for name, entries in groups.items()
        for number, (line, entry) in enumerate(entries, 1)
    ]


def is_trigger_set(document: Map | Items) -> bool:
    return set(_are_triggers(document)) == {True}


def is_mostly_triggers(document: Map | Items) -> bool:
    """A set with a slip in one of its cases must still be found, for the slip to be reported."""
    marks = _are_triggers(document)
    return any(marks) and marks.count(True) >= marks.count(False)


def _are_triggers(document: Map | Items) -> list[bool]:
    try:
        cases = [entry.value for entry in split(document)[0]]
    except SourceError:
        return []
    return [bool(isinstance(case, Map) and case.keys() & SIDES.keys() and text_of(case, *PROMPTS)) for case in cases]


def _on_side(entry: At, side: str) -> At:
    keys = entry.value if isinstance(entry.value, Map) else {"query": entry.value}
    return At(entry.line, lined({"should_trigger": _SIDES[side], **keys}, entry.line))
