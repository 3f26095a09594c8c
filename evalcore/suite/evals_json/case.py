"""One case of evals.json or of a trigger set, as the document of a case file."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalcore.parsing.yaml_source import Map, as_json
from evalcore.suite.evals_json import inputs, judges
from evalcore.suite.evals_json.values import At, Notes, entries_of, is_blank, lined, text_of, truth_of
from evalcore.wording import listing, nearest

PROMPTS = ("prompt", "question", "task", "query", "input", "user_prompt")
NAMES = ("skill_name", "skill")
SIDES = {"should_trigger": True, "should_not_trigger": False}
_TITLES = ("name", "eval_name", "title", "slug")
_IDS = ("id", "eval_id")
_ROUTING = (*SIDES, "expected_skill", "acceptable_skills")
_OUTCOMES = ("expected_output", "ground_truth")
_FOR_READERS = (
    *(*_OUTCOMES, "description", "trap", "category", "area", "case_set"),
    *("notes", "note", "tags", "rationale", "reason", "manual_review_expected", "kind", "owner", "top_k"),
)
_ACTING = (*PROMPTS, *judges.KEYS, *inputs.KEYS, *_ROUTING, "timeout_seconds", "holdout")
_NOT_APPLIED = {
    "force_skill_invocation": "every trial gets the same prompt. To call the skill by name, do so in the prompt",
    "stage_files": "the input files are not staged in git. If that matters, import the file and set context.git",
    "live_only": "the case runs like any other. To leave it out, use --exclude-case-name",
    "agent_config": "every case runs on the run's engine. Choose it with --engine",
    "expected_test": 'nothing says how to check it. Add {"type": "tests_pass", "command": ...} to assertions',
    "references": "nothing says how to check them. List them as expected_references",
}


@dataclass(frozen=True)
class Setting:
    """`names` are what the tested skill may be called, best first. For `bases` and `root`, see `context_of`."""

    names: Sequence[str]
    bases: Sequence[Path]
    root: Path


def case_document(case: Map, number: int, setting: Setting, notes: Notes) -> Map:
    prompts = [key for key in PROMPTS if not is_blank(case.get(key))]
    if len({str(case[key]) for key in prompts}) > 1:
        message = f'"{prompts[0]}" and "{prompts[1]}" both give the task, and they differ. Keep one of the two.'
        notes.refuse(case.lines[prompts[1]], message)
    prompt = At(case.lines[prompts[0]], case[prompts[0]]) if prompts else At(case.line, None)
    graders = judges.Judges(case, notes)
    context = inputs.context_of(
        case, "\n".join([str(prompt.value), *graders.paths]), setting.bases, setting.root, notes
    )
    should_trigger, section = _should_trigger(case, setting.names, notes), graders.section()
    trigger_only = should_trigger is not None and not any(section.values())
    _report_keys(case, notes)
    _report_other_skills(case, setting.names, notes)
    if outcome := next((key for key in _OUTCOMES if text_of(case, key)), None):
        notes.how_to_grade = (
            f'"{outcome}" is only for readers. To have a model judge the result by it, '
            'copy it into the case\'s checks: "assertions": ["..."].'
        )
    given = text_of(case, *_IDS)
    numbered = f"{setting.names[0]} - {given or number}" if setting.names and not trigger_only else None
    context = lined({**context, "git": {"init": True} if graders.needs_git else None}, case.line)
    document: Map = lined(
        {
            "id": At(case.lines.get("id", case.line), _id(case, f"{'query' if 'query' in case else 'case'}-{number}")),
            "title": text_of(case, *_TITLES) or numbered,
            "description": _description(case) or None,
            "tag": "trigger" if trigger_only else "functional_test",
            "input": At(prompt.line, {"prompt": prompt}),
            "context": context or None,
            "constraints": {"timeout_seconds": limits[0]} if (limits := entries_of(case, "timeout_seconds")) else None,
            "should_trigger": should_trigger,
            "holdout": truth_of(case.get("holdout")) or None,
            **section,
        },
        case.line,
    )
    return document


def _id(case: Map, fallback: str) -> str:
    key = next((key for key in _IDS if text_of(case, key)), None)
    if key is None:
        return fallback
    if number := re.fullmatch(r"(-?(?:0|[1-9][0-9]*))(\.0+)?" if case[key].plain else r"(0|[1-9][0-9]*)", case[key]):
        return f"case-{number[1]}"
    # The id names a folder. These files were not written with that in mind.
    return re.sub(r"[/\\]+|\.{2,}|^\.", "-", case[key])


def _description(case: Map) -> str:
    values = {key: as_json(case[key]) for key in _FOR_READERS if not is_blank(case.get(key))}
    texts = {
        key: each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for key, each in values.items()
    }
    return "\n".join(text if key in _FOR_READERS[:3] else f"{key}: {text}" for key, text in texts.items())


def _should_trigger(case: Map, names: Sequence[str], notes: Notes) -> bool | None:
    if stated := {key: truth_of(case[key]) for key in SIDES if not is_blank(case.get(key))}:
        for key in [key for key in stated if stated[key] is None]:
            notes.refuse(case.lines[key], f"{key} must be true or false. Write one of them.")
        meanings = {truth == SIDES[key] for key, truth in stated.items() if truth is not None}
        if len(meanings) > 1:
            notes.refuse(case.line, "should_trigger and should_not_trigger contradict each other. Keep one of the two.")
        return meanings.pop() if len(meanings) == 1 else None
    if "expected_skill" not in case:
        return None
    expected, acceptable = (
        # A plugin's skill is called "plugin:skill".
        {str(entry.value).rpartition(":")[2] for entry in entries_of(case, key)}
        for key in ("expected_skill", "acceptable_skills")
    )
    if expected and (not names or expected.intersection(names)):
        return True
    if acceptable.intersection(names):
        return None
    if expected:
        message = f'expected_skill names another skill, so "{names[0]}" must stay unloaded. If not, set should_trigger.'
        notes.add("warning", case.lines["expected_skill"], message)
    return False


def _report_other_skills(case: Map, names: Sequence[str], notes: Notes) -> None:
    """`skills` lists those that the agent should have."""
    listed = [str(entry.value) for entry in entries_of(case, "skills")]
    if others := [name for name in listed if names and name.rpartition(":")[2] not in names]:
        message = f'"skills" lists {listing(others)}, but only "{names[0]}" is installed. Add the others with --among.'
        notes.add("warning", case.lines["skills"], message)


def _report_keys(case: Map, notes: Notes) -> None:
    known = (*_ACTING, *_IDS, *_TITLES, *_FOR_READERS, *NAMES, "skills")
    for key in [key for key in case if key not in known and not is_blank(case[key])]:
        if key in _NOT_APPLIED:
            if truth_of(case[key]) is not False:
                notes.add("warning", case.lines[key], f'"{key}" is not applied: {_NOT_APPLIED[key]}.')
        elif near := nearest(key, _ACTING, cutoff=0.85):
            notes.refuse(case.lines[key], f'Unknown key "{key}". Did you mean "{near}"?')
        else:
            notes.add("warning", case.lines[key], f'Unknown key "{key}" is ignored. A check belongs in "assertions".')
