"""A case's checks as judges: rules where a rule can decide, and criteria for a model where not."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

import re2

from evalcore.parsing import globs
from evalcore.parsing.fields import compile_pattern
from evalcore.parsing.section import Source, parse
from evalcore.parsing.yaml_source import Map, as_json
from evalcore.suite.evals_json import inputs
from evalcore.suite.evals_json.values import At, Notes, entries_of, is_blank, lined, text_of, truth_of
from evalcore.suite.rules import section_for
from evalcore.text import decode
from evalcore.wording import nearest, quote, suggest

_SPELLINGS = {
    "text": "contains contains_phrase contains_text contains_string content_contains output_contains response_contains "
    "must_contain includes substring contains_all icontains file_contains",
    "any_text": "contains_any must_contain_any",
    "pattern": "regex matches matches_regex regex_match pattern contains_pattern contains_regex content_regex "
    "output_matches file_matches file_regex",
    "file": "file_exists files_exist file_created files_created",
    "unchanged": "file_unchanged files_unchanged",
    "command": "command_ran",
    "tool": "tool_called tool_used",
    "json": "json_path json_path_exists",
}
TYPES = {name: kind for kind, names in _SPELLINGS.items() for name in names.split()}
_WANTED = ("phrase", "value", "contains", "pattern", "regex", "substring", "values", "phrases", "patterns", "expected")
RULE_KEYS = (
    *_WANTED,
    "path",
    "file",
    "command",
    "tool",
    "json_path",
    "equals",
    "case_sensitive",
    "ignore_case",
    "weight",
)
_READ_BY = {
    "file": ("path", "file", *_WANTED),
    "unchanged": ("path", "file"),
    "command": ("command", "contains", "value", "pattern", "regex"),
    "tool": ("tool", "value"),
    "json": ("path", "file", "json_path", "equals", "expected", "value"),
}
_READ_BY_TEXT = (*_WANTED, "path", "file", "case_sensitive", "ignore_case")
_FILE_NAME = re.compile(r"\*.*|(?!.*\.\*)[\w*?/{},.-]*\*[\w*?/{},-]*\.[\w{},]+")
_AS_WRITTEN = (
    "assertions expectations expected_behavior expected_behaviors expected_behaviour checks criteria rubric "
    "scorers graders"
)
# Each key that holds checks, and how its prose is put to the judge.
WORDINGS = {
    **dict.fromkeys(_AS_WRITTEN.split(), "{}"),
    "expected_chat_output": "In the agent's reply: {}",
    "expected_repo_state": "In the workspace afterwards: {}",
    "expected_workflow": "The agent follows this workflow: {}",
    "must_have": "The result has this: {}",
    "must_not": "The agent does not do this: {}",
    "must_not_have": "The result does not have this: {}",
}
_LITERALS = {
    "must_contain": ("success", "all"),
    "must_contain_any": ("success", "any"),
    "must_not_contain": ("failure", "any"),
}
# Some files list words to look for under these, and others whole demands. The value is the key for the latter.
_WORDS_OR_PROSE = {
    **dict.fromkeys(("must_include", "must_mention", "should_contain", "should_include"), "must_have"),
    **dict.fromkeys(("must_avoid", "must_not_include", "should_not_contain", "should_not_include"), "must_not_have"),
}
_MOST_LITERAL_WORDS = 3
KEYS = (*WORDINGS, *_LITERALS, *_WORDS_OR_PROSE, "expected_script", "expected_references")
_SENTENCES = ("text", "check", "assertion", "criterion", "criteria", "expectation", "description")
_PROSE = (*_SENTENCES, "name")
_LABELS = (
    *("id", "type", "trap", "note", "notes", "category", "rationale", "reason", "comment"),
    # Copied from skill-creator's grading.json. An earlier verdict must not sway the judge.
    *("passed", "evidence"),
)
_PROSE_TYPES = ("", "semantic", "boolean", "llm", "llm_judge", "llm_rubric", "rubric", "judge", "qualitative")
_GIT_CLEAN = 'changes=$(git status --porcelain) && echo "$changes" && test -z "$changes"'
_TEST_SECONDS = 300
_COMMAND_KEYS = {"tests_pass": ("command", "weight"), "git_clean": ("weight",)}


class UndecidableError(Exception):
    """Says why no rule can be made, as the rest of a sentence after a colon."""


def _rule_of(written_type: str, check: Map, *, forbidden: bool) -> tuple[str, dict[str, Any]]:
    """Whether the rule belongs under `success` or `failure`, and the rule. It is `forbidden` under `must_not`."""
    words = written_type.split("_")
    name = "_".join(word for word in words if word not in ("not", "does"))
    kind = _kind_of(name)
    if kind is None:
        raise UndecidableError(f'its type "{written_type}" is unknown.')
    _require_only((*_READ_BY.get(kind, _READ_BY_TEXT), "weight"), written_type, check)
    # "expected": false says whether the check should hold, and is nothing to look for.
    if name != "json_path" and (flags := [key for key in _WANTED if isinstance(as_json(check.get(key)), bool)]):
        raise UndecidableError(f'its "{flags[0]}" is {check[flags[0]]}, which is no text to look for.')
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


def _require_only(read: Sequence[str], written_type: str, check: Map) -> None:
    if idle := [key for key in RULE_KEYS if key not in read and not is_blank(check.get(key))]:
        raise UndecidableError(f'"{idle[0]}" does nothing in a check of type "{written_type}".')


def escape(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text).replace("\n", r"\n")


def _kind_of(name: str) -> str | None:
    """A negated type such as does_not_match has its verb without the ending."""
    return TYPES.get(name) or TYPES.get(f"{name}s") or TYPES.get(f"{name}es")


def _text_rule(name: str, check: Map, path: str | None, quantifier: str) -> dict[str, Any]:
    given = [key for key in _WANTED if check.get(key) and not getattr(check[key], "is_null", False)]
    if len(given) != 1:
        raise UndecidableError(f"it has both {' and '.join(given)}." if given else 'it has no "value" to look for.')
    value = check[given[0]]
    texts = list(value) if isinstance(value, list) else [value]
    if any(not isinstance(text, str) or is_blank(text) for text in texts):
        raise UndecidableError(f'its "{given[0]}" is blank or is not text.')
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
        raise UndecidableError(f'its "{key}" is neither true nor false.')
    return truth


def _as_re2(pattern: str) -> str:
    """These files' patterns were written for Python or JavaScript."""
    if re.fullmatch(r"/.+/[gims]{1,4}", pattern) and len(set(flags := pattern.rpartition("/")[2])) == len(flags):
        raise UndecidableError("its pattern looks like JavaScript's /.../i, which is (?i)... in RE2.")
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
        raise UndecidableError(f'it has no "{key}".')
    return value


def _compiled(pattern: str) -> str:
    try:
        compile_pattern(pattern)
    except re2.error as error:
        raise UndecidableError(f"its pattern is not RE2 ({decode(error.args[0])}).") from error
    return pattern


class Judges:
    """Of one case. `paths` are the files that its rules look at."""

    def __init__(self, case: Map, notes: Notes) -> None:
        self._notes = notes
        self._rules: dict[str, list[At]] = {"success": [], "failure": []}
        self._commands: list[At] = []
        self._criteria: list[At] = []
        self.paths: list[str] = []
        self.needs_git = False
        self._has_inputs = any(entries_of(case, key) for key in inputs.KEYS)
        for key in [key for key in case if key in WORDINGS]:
            for line, check in (each for entry in entries_of(case, key) for each in _one_by_one(entry)):
                self._add(key, line, check)
        for key in [key for key in case if key in _WORDS_OR_PROSE]:
            self._add_words_or_prose(key, case)
        for key, (stage, quantifier) in _LITERALS.items():
            if texts := entries_of(case, key):
                self._rules[stage].append(At(case.lines[key], {"output_contains": {quantifier: texts}}))
        for line, script in entries_of(case, "expected_script"):
            if isinstance(script, str):
                self._rules["success"].append(At(line, {"command_ran": escape(posixpath.basename(script))}))
            else:
                notes.refuse(line, "expected_script must be text. Give the script's name.")
        if references := [str(entry.value) for entry in entries_of(case, "expected_references")]:
            self._criteria.append(At(case.lines["expected_references"], f"The agent reads: {', '.join(references)}"))

    def section(self) -> dict[str, Any]:
        judges: dict[str, dict[str, Any]] = {}
        if any(self._rules.values()):
            judges["rules"] = {"type": "rule_based", **self._rules}
        for number, command in enumerate(self._commands, 1):
            judges[f"command-{number}"] = {"type": "script", "command": command, "timeout_seconds": _TEST_SECONDS}
        if self._criteria:
            judges["criteria"] = {"type": "agent_judge", "criteria": self._criteria}
        if len(judges) == 1:
            return {"judge": next(iter(judges.values()))}
        return {"judges": [{"id": name, **judge} for name, judge in judges.items()]}

    def _add_words_or_prose(self, key: str, case: Map) -> None:
        """No answer holds a demand word for word, so looking for it would always fail, or never."""
        wording, texts = _WORDS_OR_PROSE[key], []
        for line, item in entries_of(case, key):
            if isinstance(item, str) and 0 < len(item.split()) <= _MOST_LITERAL_WORDS:
                texts.append(At(line, item))
                continue
            self._add(wording, line, item)
            if isinstance(item, str) and item.strip():
                fix = "To look for the exact text, use must_contain or must_not_contain."
                self._notes.add("warning", line, f'The model judge decides the sentences in "{key}". {fix}')
        if texts:
            stage, quantifier = _LITERALS["must_contain" if wording == "must_have" else "must_not_contain"]
            self._rules[stage].append(At(case.lines[key], {"output_contains": {quantifier: texts}}))

    def _add(self, key: str, line: int, check: Any) -> None:
        if isinstance(check, Map):
            self._add_object(key, line, check)
        elif is_blank(check):
            self._notes.add("warning", line, f"This item of {key} is empty, so it checks nothing. Remove it.")
        elif isinstance(check, str):
            self._criteria.append(At(line, WORDINGS[key].format(check)))
        else:
            self._notes.refuse(line, f"This item of {key} is a list. Make each check a sentence or an object.")

    def _add_object(self, key: str, line: int, check: Map) -> None:
        kind = (text_of(check, "type") or "").strip().lower().replace("-", "_")
        known = (*_PROSE, *_LABELS, *RULE_KEYS)
        # A type such as llm-rubric has its sentence in "value".
        wording = ("value", *_PROSE) if kind and kind in _PROSE_TYPES and not text_of(check, *_SENTENCES) else _PROSE
        texts = [name for name in wording if text_of(check, name)]
        prose = _prose(check, texts)
        details = [name for name in check if name not in (*texts, *_LABELS) and not is_blank(check[name])]
        for name in details:
            if name not in known and (kind in TYPES or nearest(name, known, cutoff=0.8)):
                self._notes.refuse(check.lines[name], f'Unknown key "{name}" in a check. {suggest(name, known)}')
                return
        if prose and details == ["weight"] and kind in _PROSE_TYPES:
            self._notes.add("warning", check.lines["weight"], '"weight" is not applied: all criteria weigh the same.')
            details = []
        if prose and not details and kind in (*_PROSE_TYPES, "tests_pass"):
            self._criteria.append(At(line, WORDINGS[key].format(prose)))
            return
        try:
            self._add_typed(kind, line, check, negated=key.startswith("must_not"))
        except UndecidableError as why:
            if not prose and not (kind.startswith("json_path") and "json_path" in check and "path" not in check):
                fix = 'Fix it, or add a sentence as "text" for the model judge.'
                self._notes.refuse(line, f"This check cannot be understood: {why} {fix}")
                return
            given = json.dumps(
                as_json({name: check[name] for name in ("type", *details) if name in check}), ensure_ascii=False
            )
            prose = prose or "The agent's reply, read as JSON, meets this check"
            # The type may be all that says "not".
            self._criteria.append(At(line, WORDINGS[key].format(f"{prose} {given}")))
            self._notes.add("warning", line, f"The model judge decides {quote(prose, 60)}, and no rule: {why}")

    def _add_typed(self, kind: str, line: int, check: Map, *, negated: bool) -> None:
        if kind in _PROSE_TYPES:
            raise UndecidableError("it names no type of rule.")
        if unknown := [name for name in check if name not in (*_PROSE, *_LABELS, *RULE_KEYS)]:
            raise UndecidableError(f'"{unknown[0]}" is unknown in a check of type "{kind}".')
        if kind in _COMMAND_KEYS:
            _require_only(_COMMAND_KEYS[kind], kind, check)
            if not is_blank(check.get("weight")):
                self._notes.add(
                    "warning", check.lines["weight"], f'"weight" is not applied to {kind}. Import to set it.'
                )
        if kind == "git_clean" and self._has_inputs and not negated:
            # Input files are in no commit, so git would blame the agent for them.
            self.needs_git = True
            self._criteria.append(At(line, "The agent leaves no uncommitted change of its own in the workspace."))
        elif kind == "git_clean" and not negated:
            self.needs_git = True
            self._commands.append(At(line, _GIT_CLEAN))
        elif kind == "tests_pass" and not negated:
            command = text_of(check, "command")
            (self._commands if command else self._criteria).append(At(line, command or "The tests were run, and pass."))
        else:
            stage, rule = _rule_of(kind, check, forbidden=negated)
            source = Source(self._notes.file, lined({**rule, "weight": check.get("weight")}, line), None)
            if parse(section_for("success", rule), source) is None:
                raise UndecidableError(source.findings[0].message)
            self._rules["failure" if negated else stage].append(At(line, source.document))
            self.paths += filter(None, [text_of(check, "path", "file")])


def _one_by_one(entry: At) -> list[At]:
    """The checks of an object whose keys are their types, as in {"contains": ["a", "b"], "file_exists": "c"}."""
    check = entry.value
    if not isinstance(check, Map) or check.keys() & {"type", "path", "file", *_PROSE}:
        return [entry]
    kinds = {name: _kind_of(re.sub(r"(does_)?not_", "", name)) for name in check}
    # Beside a key such as case_sensitive, the others are no checks of their own.
    if not any(kinds.values()) or any(name in (*RULE_KEYS, *_LABELS) and not kinds[name] for name in check):
        return [entry]
    checks = []
    for name, kind in kinds.items():
        whole = [At(check.lines[name], check[name])]
        for line, item in whole if kind == "any_text" else entries_of(check, name):
            key = "command" if name == "tests_pass" else "path" if kind in ("file", "unchanged") else "value"
            keys = item if isinstance(item, Map) else {} if as_json(item) is True else {key: item}
            is_switch = as_json(item) is False
            checks.append(At(line, lined({"type": name, **({"expected": item} if is_switch else keys)}, line)))
    return checks


def _prose(check: Map, keys: list[str]) -> str:
    """All that the check says, since any of its keys may hold the demand. A name of one word is only a label."""
    said = [check[key].strip() for key in keys if key != "name" or len(keys) == 1 or len(check[key].split()) > 1]
    return " - ".join(dict.fromkeys(said))
