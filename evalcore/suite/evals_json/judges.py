"""A case's checks as judges: rules where a rule can decide, and criteria for a model where not."""

import difflib
import json
import posixpath
from typing import Any

from evalcore.parsing.section import Source, parse
from evalcore.parsing.yaml_source import Map, as_json
from evalcore.suite.evals_json import inputs, rules
from evalcore.suite.evals_json.values import At, Notes, entries_of, is_blank, lined, text_of
from evalcore.suite.rules import section_for
from evalcore.wording import quote, suggest

_AS_WRITTEN = "assertions expectations expected_behavior expected_behaviors expected_behaviour checks criteria rubric"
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
KEYS = (*WORDINGS, *_LITERALS, "expected_script", "expected_references")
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
            for line, check in entries_of(case, key):
                self._add(key, line, check)
        for key, (stage, quantifier) in _LITERALS.items():
            if texts := entries_of(case, key):
                self._rules[stage].append(At(case.lines[key], {"output_contains": {quantifier: texts}}))
        for line, script in entries_of(case, "expected_script"):
            if isinstance(script, str):
                self._rules["success"].append(At(line, {"command_ran": rules.escape(posixpath.basename(script))}))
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
        known = (*_PROSE, *_LABELS, *rules.KEYS)
        # A type such as llm-rubric has its sentence in "value".
        wording = ("value", *_PROSE) if kind and kind in _PROSE_TYPES and not text_of(check, *_SENTENCES) else _PROSE
        texts = [name for name in wording if text_of(check, name)]
        prose = _prose(check, texts)
        details = [name for name in check if name not in (*texts, *_LABELS) and not is_blank(check[name])]
        for name in details:
            if name not in known and (kind in rules.TYPES or difflib.get_close_matches(name, known, cutoff=0.8)):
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
        except rules.UndecidableError as why:
            if not prose and not (kind.startswith("json_path") and "json_path" in check and "path" not in check):
                fix = 'Mend it, or add a sentence as "text" for the model judge.'
                self._notes.refuse(line, f"This check cannot be understood: {why}. {fix}")
                return
            given = json.dumps(
                as_json({name: check[name] for name in ("type", *details) if name in check}), ensure_ascii=False
            )
            prose = prose or "The agent's reply, read as JSON, meets this check"
            # The type may be all that says "not".
            self._criteria.append(At(line, WORDINGS[key].format(f"{prose} {given}")))
            self._notes.add("warning", line, f"The model judge decides {quote(prose, 60)}, and no rule: {why}.")

    def _add_typed(self, kind: str, line: int, check: Map, *, negated: bool) -> None:
        if kind in _PROSE_TYPES:
            raise rules.UndecidableError("it names no type of rule")
        if unknown := [name for name in check if name not in (*_PROSE, *_LABELS, *rules.KEYS)]:
            raise rules.UndecidableError(f'"{unknown[0]}" is unknown in a check of type "{kind}"')
        if kind in _COMMAND_KEYS:
            rules.require_only(_COMMAND_KEYS[kind], kind, check)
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
            stage, rule = rules.rule_of(kind, check, forbidden=negated)
            source = Source(self._notes.file, lined({**rule, "weight": check.get("weight")}, line), None)
            if parse(section_for("success", rule), source) is None:
                raise rules.UndecidableError(source.findings[0].message.partition(". ")[0].rstrip("."))
            self._rules["failure" if negated else stage].append(At(line, source.document))
            self.paths += filter(None, [text_of(check, "path", "file")])


def _prose(check: Map, keys: list[str]) -> str:
    """All that the check says, since any of its keys may hold the demand. A name of one word is only a label."""
    said = [check[key].strip() for key in keys if key != "name" or len(keys) == 1 or len(check[key].split()) > 1]
    return " - ".join(dict.fromkeys(said))
