"""Checks on the length and shape of the answer, or of a file."""

import json
import re
from collections.abc import Mapping
from typing import Any

from evalcore.checks import file_rules, json_rules
from evalcore.checks.check import Check
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import compile_pattern
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.constraints import LENGTH_UNITS, validator_of
from evalcore.text import decode
from evalcore.wording import count, listing, shorten

# Chinese and Japanese have no spaces, and their length is given in characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_WIDE_BREAKS = re.compile("[\u2014\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]")
_FENCED = re.compile(r"```(?:json)? *\n(.*)\n```", re.DOTALL | re.IGNORECASE)


def subject_of(rule: Mapping[str, Any]) -> str:
    return str(rule.get("path", "the answer"))


def text_of(rule: Mapping[str, Any], evidence: StoredEvidence) -> str | None:
    """None if there is no such file."""
    content = file_rules.read(rule["path"], evidence) if "path" in rule else evidence.record.final_message.encode()
    return None if content is None else decode(content).replace("\r\n", "\n").strip()


def count_words(text: str) -> int:
    rest, characters = compile_pattern(_UNSPACED).subn(" ", _WIDE_BREAKS.sub(" ", text))
    return int(characters) + sum(any(map(str.isalnum, word)) for word in rest.split())


def has_length(check: Check, evidence: StoredEvidence) -> Verdict:
    rule, unit = check.value, LENGTH_UNITS[check.kind]
    if (text := text_of(rule, evidence)) is None:
        return Verdict(False, file_rules.why_no_file(rule["path"], evidence))
    length = count_words(text) if unit == "word" else text.count("\n") + bool(text)
    # Saying nothing is no way to keep to a limit, nor to escape a failure rule.
    least = rule.get("min", 0 if check.stage == "failure" else 1)
    return Verdict(least <= length <= rule.get("max", length), f"{subject_of(rule)} has {count(length, unit)}")


def describe_length(rule: Mapping[str, Any], unit: str) -> str:
    limits = f"{rule.get('min', 1)} to {count(rule['max'], unit)}" if "max" in rule else None
    return f"{limits or 'at least ' + count(rule['min'], unit)} in {subject_of(rule)}"


def fits_schema(rule: Mapping[str, Any], evidence: StoredEvidence) -> Verdict:
    if (text := text_of(rule, evidence)) is None:
        return Verdict(False, file_rules.why_no_file(rule["path"], evidence))
    if "path" not in rule and (fenced := _FENCED.fullmatch(text)):
        text = fenced[1]
    try:
        value = json.loads(text, parse_constant=json_rules.refuse_constant)
        errors = list(validator_of(rule["schema"]).iter_errors(value))
    except (ValueError, RecursionError) as error:
        return Verdict(False, f"{subject_of(rule)} is not valid JSON ({error})")
    if problems := [f"{error.json_path}: {shorten(error.message, 150)}" for error in errors]:
        return Verdict(False, f"{subject_of(rule)} breaks the schema at {listing(problems, 3)}")
    return Verdict(True, f"{subject_of(rule)} fits the schema")


def describe_schema(rule: Mapping[str, Any]) -> str:
    return f"JSON in {subject_of(rule)} that fits {json_rules.show(rule['schema'])}"
