"""The built-in checks by kind: how each is decided, and how it is said."""

from collections.abc import Callable
from typing import Any

from evalcore.checks import constraint_rules, file_rules, json_rules, planted, text_rules, tool_rules, turn_rules
from evalcore.checks.check import Check
from evalcore.checks.verdict import Verdict
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.constraints import LENGTH_UNITS
from evalcore.text import decode
from evalcore.wording import listing, quote

# Each check on plain text is a matcher in another spelling.
_AS_MATCHER: dict[str, Callable[[Any], text_rules.Matcher]] = {
    "must_contain": lambda value: {"all": value},
    "must_contain_any": lambda value: {"any": value},
    "must_not_contain": lambda value: {"not": value},
    "output_contains": lambda value: value,
    "turn_response_contains": lambda value: {
        "all": value.get("contains_all", []),
        "any": value.get("contains_any", []),
    },
    "turn_response_not_contains": lambda value: {"not": value["not_contains"]},
}

_DECIDE: dict[str, Callable[[Any, StoredEvidence], Verdict]] = {
    "output_matches": lambda value, evidence: text_rules.matches(value, evidence.record.final_message),
    "exit_code": lambda value, evidence: Verdict(
        evidence.record.exit_code == value, f"the exit code was {evidence.record.exit_code}"
    ),
    "files_exist": file_rules.all_exist,
    "files_not_exist": file_rules.none_exists,
    "file_contains": file_rules.all_contain,
    "files_match": file_rules.all_match,
    "files_unchanged": file_rules.unchanged,
    "file_matches": file_rules.text_matches,
    "json_value": json_rules.has_value,
    "json_schema": constraint_rules.fits_schema,
    "findings": planted.share_found,
    "tool_order": lambda value, evidence: tool_rules.in_order(value, evidence.transcript),
    "command_ran": lambda value, evidence: tool_rules.command_ran(value, evidence.transcript),
    "tool_not_called": lambda value, evidence: tool_rules.not_called(value, evidence.transcript),
    "tool_called": lambda value, evidence: tool_rules.called(value, evidence.transcript),
    "tool_called_in_turn": lambda value, evidence: tool_rules.called(value, evidence.transcript),
    "tool_not_called_in_turn": lambda value, evidence: tool_rules.not_called(value, evidence.transcript),
}

_DESCRIBE: dict[str, Callable[[Any], str]] = {
    "output_matches": lambda value: _describe_matcher(value, text_rules.show_pattern),
    "exit_code": lambda value: f"exit code {value}",
    "golden_file": lambda value: f"an answer equal to {value}",
    "files_exist": lambda value: f"{listing(value)} in the workspace",
    "files_not_exist": lambda value: f"a workspace without {listing(value)}",
    "file_contains": lambda value: listing(f"{quote(entry['content'])} in {entry['path']}" for entry in value),
    "files_match": lambda value: listing(f"a file that matches {pattern}" for pattern in value),
    "files_unchanged": lambda value: f"no change to {listing(value)}",
    "file_matches": lambda value: _describe_matcher(value, text_rules.show_pattern, value["path"]),
    "json_value": json_rules.describe,
    "json_schema": constraint_rules.describe_schema,
    "word_count": lambda value: constraint_rules.describe_length(value, "word"),
    "line_count": lambda value: constraint_rules.describe_length(value, "line"),
    "findings": planted.describe,
    "tests": lambda value: f"every hidden test of {listing(value['files'])} to pass",
    "tool_order": tool_rules.describe_order,
    "command_ran": lambda value: f"a command that matches {text_rules.show_pattern(value)}",
    "tool_not_called": tool_rules.describe_absence,
    "tool_called": tool_rules.describe_call,
    "tool_called_in_turn": lambda value: f"{tool_rules.describe_call(value)} in turn {value['turn']}",
    "tool_not_called_in_turn": lambda value: f"turn {value['turn']} without {tool_rules.describe_call(value)}",
    "script": lambda value: f"exit status 0 from {value['path']}",
}


def is_rule(check: Check) -> bool:
    """Whether `decide` knows it. Other checks need a script or a model."""
    return check.kind in (*_AS_MATCHER, *_DECIDE, *LENGTH_UNITS, "golden_file")


def decide(check: Check, evidence: StoredEvidence) -> Verdict:
    """Raises CannotJudge."""
    turn = _turn_of(check)
    if turn and (reason := turn_rules.why_unfinished(turn, evidence.record)):
        # A turn that did not take place shows nothing, so the check fails in whichever list it stands.
        return Verdict(check.stage == "failure", reason)
    if turn and check.kind in _AS_MATCHER:
        reply = turn_rules.reply_in(turn, evidence.record)
        return text_rules.contains(_AS_MATCHER[check.kind](check.value), reply, f"the answer in turn {turn}")
    if check.kind in _AS_MATCHER:
        return text_rules.contains(_AS_MATCHER[check.kind](check.value), evidence.record.final_message)
    if check.kind in LENGTH_UNITS:
        return constraint_rules.has_length(check, evidence)
    if check.kind == "golden_file" and check.content:
        golden = decode(evidence.blobs.get(check.content))
        return text_rules.equals(golden, evidence.record.final_message)
    return _DECIDE[check.kind](check.value, evidence)


def describe(check: Check) -> str:
    """What the check asks for, as the end of "expected ..."."""
    if check.kind in _AS_MATCHER:
        subject = f"an answer in turn {turn}" if (turn := _turn_of(check)) else "an answer"
        wanted = _describe_matcher(_AS_MATCHER[check.kind](check.value), quote, subject)
    else:
        wanted = _DESCRIBE[check.kind](check.value)
    return f"anything but {wanted}" if check.stage == "failure" else wanted


def _describe_matcher(matcher: text_rules.Matcher, show: Callable[[str], str], subject: str = "an answer") -> str:
    words = {"all": "with", "any": "with one of", "not": "without"}
    parts = [f"{word} {listing(map(show, matcher[key]))}" for key, word in words.items() if matcher.get(key)]
    return f"{subject} {' and '.join(parts)}"


def _turn_of(check: Check) -> int | None:
    return check.value.get("turn") if isinstance(check.value, dict) else None
