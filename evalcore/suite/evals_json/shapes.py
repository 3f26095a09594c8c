"""Finds the cases in each shape that evals.json and trigger sets come in."""

from evalcore.parsing.yaml_source import Items, Map, SourceError
from evalcore.suite.evals_json.values import At, entries_of, lined, text_of

PROMPTS = ("prompt", "question", "task", "query", "input", "user_prompt")
NAMES = ("skill_name", "skill")
_LISTS = ("evals", "cases", "queries", "test_cases", "tests")
SIDES = {"should_trigger": True, "should_not_trigger": False}


def skill_name_of(document: Map | Items) -> str | None:
    return text_of(document, *NAMES) if isinstance(document, Map) else None


def split(document: Map | Items) -> tuple[list[At], Map]:
    """The cases, and the keys around them. Raises SourceError if the document has no known shape."""
    if isinstance(document, Items):
        return [At(document.lines[index], item) for index, item in enumerate(document)], Map(1)
    lists = [key for key in document if key in (*_LISTS, *SIDES) and isinstance(document[key], Items)]
    # In a single case, "tests" would be a list of checks.
    if text_of(document, *PROMPTS) and set(lists) <= {"tests"}:
        return [At(document.line, document)], Map(1)
    if not lists:
        raise SourceError(
            next((document.lines[key] for key in _LISTS if key in document), document.line),
            'No list of cases was found. Write {"evals": [{"prompt": ...}]}, '
            'or for a trigger set [{"query": ..., "should_trigger": true}].',
        )
    cases = [_on_side(entry, key) if key in SIDES else entry for key in lists for entry in entries_of(document, key)]
    around = {key: At(document.lines[key], value) for key, value in document.items() if key not in lists}
    return cases, lined(around, document.line)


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
    return At(entry.line, lined({"should_trigger": SIDES[side], **keys}, entry.line))
