"""The types of assertion that a rule or a command can decide."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

import re2

from evalcore.parsing import globs
from evalcore.parsing.fields import compile_pattern
from evalcore.parsing.yaml_source import Map, as_json
from evalcore.suite.evals_json.values import is_blank, text_of, truth_of
from evalcore.text import decode

_SPELLINGS = {
    "text": "contains contains_phrase contains_text contains_string content_contains output_contains response_contains "
    "must_contain includes substring contains_all icontains file_contains",
    "any_text": "contains_any must_contain_any",
    "pattern": "regex matches matches_regex regex_match pattern contains_pattern contains_regex content_regex "
    "output_matches file_matches file_regex",
    "file": "file_exists files_exist file_created",
    "unchanged": "file_unchanged",
    "command": "command_ran",
    "tool": "tool_called tool_used",
    "json": "json_path json_path_exists",
}
TYPES = {name: kind for kind, names in _SPELLINGS.items() for name in names.split()}
_WANTED = ("phrase", "value", "contains", "pattern", "regex", "substring", "values", "phrases", "patterns", "expected")
KEYS = (*_WANTED, "path", "file", "command", "tool", "json_path", "equals", "case_sensitive", "ignore_case", "weight")
_READ_BY = {
    "file": ("path", "file", *_WANTED),
    "unchanged": ("path", "file"),
    "command": ("command", "contains", "value", "pattern", "regex"),
    "tool": ("tool", "value"),
    "json": ("path", "file", "json_path", "equals", "expected", "value"),
}
_READ_BY_TEXT = (*_WANTED, "path", "file", "case_sensitive", "ignore_case")
_FILE_NAME = re.compile(r"\*.*|(?!.*\.\*)[\w*?/{},.-]*\*[\w*?/{},-]*\.[\w{},]+")


class UndecidableError(Exception):
    """Says why no rule can be made."""


def rule_of(written_type: str, check: Map, *, forbidden: bool) -> tuple[str, dict[str, Any]]:
    """Whether the rule belongs under `success` or `failure`, and the rule. It is `forbidden` under `must_not`."""
    words = written_type.split("_")
    name = "_".join(word for word in words if word not in ("not", "does"))
    kind = _kind_of(name)
    if kind is None:
        raise UndecidableError(f'its type "{written_type}" is unknown')
    require_only((*_READ_BY.get(kind, _READ_BY_TEXT), "weight"), written_type, check)
    # "expected": false says whether the check should hold, and is nothing to look for.
    if name != "json_path" and (flags := [key for key in _WANTED if isinstance(as_json(check.get(key)), bool)]):
        raise UndecidableError(f'its "{flags[0]}" is {check[flags[0]]}, which is no text to look for')
    negated, path = "not" in words, text_of(check, "path", "file")
    stage = "failure" if negated else "success"
    match kind:
        case "file" if path and _looks_inside(path, check):
            return stage, _text_rule(name, check, path, "any" if negated or forbidden else "all")
        case "file":
            return stage, _file_rule(path, text_of(check, *_WANTED))
        case "unchanged":
            return stage, {"files_unchanged": [_needed(path, "path")]}
        case "command":
            literal = text_of(check, "command", "contains", "value")
            pattern = f"(?i){escape(literal)}" if literal else _needed(text_of(check, "pattern", "regex"), "command")
            return stage, {"command_ran": _compiled(pattern)}
        case "tool":
            return stage, {"tool_called": {"name": _needed(text_of(check, "tool", "value"), "tool")}}
        case "json":
            equals = next((check[key] for key in ("equals", "expected", "value") if key in check), None)
            unset = negated or equals is None or getattr(equals, "is_null", False)
            place = {"path": _needed(path, "path"), "at": _needed(text_of(check, "json_path"), "json_path")}
            return stage, {"json_value": place | ({"exists": True} if unset else {"equals": equals})}
    # One forbidden text is enough to fail.
    needs_one = kind == "any_text" or ((negated or forbidden) and name != "contains_all")
    return stage, _text_rule(name, check, path, "any" if needs_one else "all")


def require_only(read: Sequence[str], written_type: str, check: Map) -> None:
    if idle := [key for key in KEYS if key not in read and not is_blank(check.get(key))]:
        raise UndecidableError(f'"{idle[0]}" does nothing in a check of type "{written_type}"')


def escape(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text).replace("\n", r"\n")


def _kind_of(name: str) -> str | None:
    """A negated type such as does_not_match has its verb without the ending."""
    return TYPES.get(name) or TYPES.get(f"{name}s") or TYPES.get(f"{name}es")


def _text_rule(name: str, check: Map, path: str | None, quantifier: str) -> dict[str, Any]:
    given = [key for key in _WANTED if check.get(key) and not getattr(check[key], "is_null", False)]
    if len(given) != 1:
        raise UndecidableError(f"it has both {' and '.join(given)}" if given else 'it has no "value" to look for')
    value = check[given[0]]
    texts = list(value) if isinstance(value, list) else [value]
    if any(not isinstance(text, str) or is_blank(text) for text in texts):
        raise UndecidableError(f'its "{given[0]}" is blank or is not text')
    # agent-skill-eval, which defines file_contains, ignores letter case.
    sensitive = _switch(check, "case_sensitive", usual=name not in ("file_contains", "icontains"))
    flags = "(?i)" if _switch(check, "ignore_case", usual=False) or not sensitive else ""
    says_pattern = given[0] == "regex" or (name.startswith("file") and given[0] in ("pattern", "patterns"))
    literal = _kind_of(name) != "pattern" and not says_pattern
    if literal and not flags and not path:
        return {"output_contains": {quantifier: list(map(str, texts))}}
    patterns = {quantifier: [_compiled(flags + (escape(text) if literal else _as_re2(text))) for text in texts]}
    return {"file_matches": {"path": path, **patterns}} if path else {"output_matches": patterns}


def _switch(check: Map, key: str, *, usual: bool) -> bool:
    truth = usual if is_blank(check.get(key)) else truth_of(check[key])
    if truth is None:
        raise UndecidableError(f'its "{key}" is neither true nor false')
    return truth


def _as_re2(pattern: str) -> str:
    """These files' patterns were written for Python or JavaScript."""
    if re.fullmatch(r"/.+/[gims]{1,4}", pattern) and len(set(flags := pattern.rpartition("/")[2])) == len(flags):
        raise UndecidableError("its pattern looks like JavaScript's /.../i, which is (?i)... in RE2")
    return re.sub(r"\\(?:u([0-9a-fA-F]{4})|.)", lambda found: f"\\x{{{found[1]}}}" if found[1] else found[0], pattern)


def _looks_inside(path: str, check: Map) -> bool:
    """Beside a path, a pattern names files in that folder if it looks like `*.md`, and else the file's text."""
    if wanted := text_of(check, "pattern", "value"):
        return not (path.endswith("/") or _FILE_NAME.fullmatch(wanted))
    return any(not is_blank(check.get(key)) for key in _WANTED)


def _file_rule(path: str | None, pattern: str | None) -> dict[str, Any]:
    wanted = _needed(posixpath.join(*filter(None, ("./", path, pattern))).removeprefix("./"), "path")
    return {"files_match" if globs.is_glob(wanted) else "files_exist": [wanted]}


def _needed(value: str | None, key: str) -> str:
    if not value:
        raise UndecidableError(f'it has no "{key}"')
    return value


def _compiled(pattern: str) -> str:
    try:
        compile_pattern(pattern)
    except re2.error as error:
        raise UndecidableError(f"its pattern is not RE2 ({decode(error.args[0])})") from error
    return pattern
