"""The `findings` judge: the share of planted problems that the agent reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalcore.checks import file_rules
from evalcore.checks.constraint_rules import subject_of, text_of
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import compile_pattern
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, listing, quote

_Planted = Mapping[str, Any]


def share_found(rule: Mapping[str, Any], evidence: StoredEvidence) -> Verdict:
    """A decoy that is reported takes back what a finding of the same weight earns."""
    text = text_of(rule, evidence)
    if not text:
        why = file_rules.why_no_file(rule["path"], evidence) if text is None else f"{subject_of(rule)} is empty"
        return Verdict(False, why, 0.0)
    planted = rule["findings"]
    found = [each for each in planted if _reported(each, text)]
    missed = [each for each in planted if each not in found]
    taken = [each for each in rule["decoys"] if _reported(each, text)]
    said = [f"{subject_of(rule)} reports {len(found)} of {count(len(planted), 'problem')}"]
    said += [f"{what} {_names(some)}" for what, some in (("it misses", missed), ("it falls for", taken)) if some]
    fraction = max(0.0, _weight(found) - _weight(taken)) / _weight(planted)
    return Verdict(not missed and not taken, "; ".join(said), fraction)


def describe(rule: Mapping[str, Any]) -> str:
    decoys = f", and not {_names(rule['decoys'])}" if rule["decoys"] else ""
    return f"{subject_of(rule)} to report {_names(rule['findings'])}{decoys}"


def _reported(planted: _Planted, text: str) -> bool:
    return any(wanted in text for wanted in planted["contains"]) or any(
        compile_pattern(pattern).search(text) for pattern in planted["matches"]
    )


def _weight(some: Sequence[_Planted]) -> float:
    return float(sum(each["weight"] for each in some))


def _names(some: Sequence[_Planted]) -> str:
    return listing(quote(each["name"]) for each in some)
