"""The `findings` judge: the share of planted problems that the agent reports."""

from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from evalcore.checks.rules.shape import AnswerOrFile, AnswerOrFileRule
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import SelectivePattern, Text, Weight, compile_pattern
from evalcore.parsing.section import Section
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, listing, quote


class Planted(Section, frozen=True):
    """Any one of its texts or patterns shows that the answer reports it."""

    name: Text
    contains: list[Text] = []
    matches: list[SelectivePattern] = []
    weight: Weight = 1.0

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not (self.contains or self.matches):
            raise ValueError('no answer could report this. Give texts in "contains", or patterns in "matches".')
        return self

    def is_reported_in(self, text: str) -> bool:
        return any(wanted in text for wanted in self.contains) or any(
            compile_pattern(pattern).search(text) for pattern in self.matches
        )


class Findings(AnswerOrFile, frozen=True):
    findings: list[Planted]
    decoys: list[Planted]


class FindingsCheck(AnswerOrFileRule[Findings]):
    """A decoy that is reported takes back what a finding of the same weight earns."""

    kind = "findings"
    stages = ("findings",)
    judge_type = "findings"
    is_limit = False
    fully_described = False

    @classmethod
    def to_value(cls, params: Findings) -> object:
        """Unlike other rules, it is stored with its defaults, and with its path last."""
        planted = {"findings": list(map(dict, params.findings)), "decoys": list(map(dict, params.decoys))}
        return {**planted, "path": params.path} if params.path else planted

    @property
    def title(self) -> str:
        return f"findings: {listing(each.name for each in self.params.findings)}"

    def describe(self) -> str:
        decoys = f", and not {_names(self.params.decoys)}" if self.params.decoys else ""
        return f"{self.subject} to report {_names(self.params.findings)}{decoys}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        """A missing or empty text earns no share."""
        verdict = super().decide(evidence)
        return verdict._replace(fraction=verdict.fraction or 0.0)

    def decide_on(self, text: str) -> Verdict:
        if not text:
            return Verdict(False, f"{self.subject} is empty")
        planted = self.params.findings
        found = [each for each in planted if each.is_reported_in(text)]
        missed = [each for each in planted if each not in found]
        taken = [each for each in self.params.decoys if each.is_reported_in(text)]
        said = [f"{self.subject} reports {len(found)} of {count(len(planted), 'problem')}"]
        said += [f"{what} {_names(some)}" for what, some in (("it misses", missed), ("it falls for", taken)) if some]
        fraction = max(0.0, _weight(found) - _weight(taken)) / _weight(planted)
        return Verdict(not missed and not taken, "; ".join(said), fraction)


def _weight(some: Sequence[Planted]) -> float:
    return sum(each.weight for each in some)


def _names(some: Sequence[Planted]) -> str:
    return listing(quote(each.name) for each in some)
