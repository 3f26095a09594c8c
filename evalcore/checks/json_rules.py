"""Checks on a value in a JSON file that the agent left."""

import json
from collections.abc import Mapping
from typing import Any

from evalcore.checks import file_rules
from evalcore.checks.verdict import Verdict
from evalcore.parsing.json_path import steps_of
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import shorten


def has_value(rule: Mapping[str, Any], evidence: StoredEvidence) -> Verdict:
    """False without a valid file, also where the rule asks that a value be absent."""
    path, at = rule["path"], rule["at"]
    content = file_rules.read(path, evidence)
    if content is None:
        return Verdict(False, file_rules.why_no_file(path, evidence))
    try:
        value = json.loads(content, parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        return Verdict(False, f"{path} is not valid JSON ({error})")
    for step in steps_of(at):
        if not _has(value, step):
            return Verdict(rule.get("exists") is False, f"{path} has nothing at {at}: no {show(step)} in {show(value)}")
        value = value[step]
    holds = same(rule["equals"], value) if "equals" in rule else rule["exists"]
    return Verdict(holds, f"{path} has {show(value)} at {at}")


def describe(rule: Mapping[str, Any]) -> str:
    wanted = show(rule["equals"]) if "equals" in rule else "a value" if rule["exists"] else "nothing"
    return f"{wanted} at {rule['at']} in {rule['path']}"


def show(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 150)


def same(left: Any, right: Any) -> bool:
    """Equality as JSON has it, where true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _has(value: Any, step: str | int) -> bool:
    if isinstance(step, int):
        return isinstance(value, list) and -len(value) <= step < len(value)
    return isinstance(value, dict) and step in value


def refuse_constant(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")
