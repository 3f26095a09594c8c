"""Rules on what the agent said, and on how it ended."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from evalcore.checks.check import ANYWHERE, IN_EXPECT, IN_JUDGE, P, Rule
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import Pattern, Text, compile_pattern
from evalcore.parsing.section import Section
from evalcore.records.check import Stage
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import listing, quote

# A pattern that spells out one text. A loose one, such as \d+, matches a prompt without being its answer.
_LITERAL = r"(\(\?[ims]+\))?([^\\.*+?\[\](){}|^$]|\\[\Wb])+"


def show_pattern(pattern: str) -> str:
    return f"/{pattern}/"


class Matcher(NamedTuple):
    """Texts or patterns, of which all, any or none must occur. `show` words one of them."""

    all: Sequence[str] = ()
    any: Sequence[str] = ()
    none: Sequence[str] = ()
    show: Callable[[str], str] = quote

    def describe(self, subject: str) -> str:
        wanted = {"with": self.all, "with one of": self.any, "without": self.none}
        return f"{subject} {' and '.join(f'{word} {self._list(texts)}' for word, texts in wanted.items() if texts)}"

    def match(self, occurs: Callable[[str], bool], subject: str) -> Verdict:
        present = {needle for needle in (*self.all, *self.any, *self.none) if occurs(needle)}
        problems = []
        if missing := [needle for needle in self.all if needle not in present]:
            problems.append(f"lacks {self._list(missing)}")
        if self.any and present.isdisjoint(self.any):
            problems.append(f"has none of {self._list(self.any)}")
        if forbidden := [needle for needle in self.none if needle in present]:
            problems.append(f"has {self._list(forbidden)}")
        if problems:
            return Verdict(False, f"{subject} {'; '.join(problems)}")
        found = [needle for needle in (*self.all, *self.any) if needle in present]
        state = f"has {self._list(found)}" if found else f"lacks {self._list(self.none)}"
        return Verdict(True, f"{subject} {state}")

    @property
    def only_forbids(self) -> bool:
        return not (self.all or self.any)

    def required(self) -> list[list[str]]:
        return [[text] for text in self.all] + ([list(self.any)] if self.any else [])

    def forbidden_in(self, stage: Stage) -> Sequence[str]:
        return (*self.all, *self.any) if stage == "failure" else self.none

    def _list(self, needles: Sequence[str]) -> str:
        return listing(map(self.show, needles))


class Lists(Section, frozen=True):
    """Parameters with several lists, of which one must be filled in."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        given = {about.alias or name: getattr(self, name) for name, about in type(self).model_fields.items()}
        lists = {key: value for key, value in given.items() if isinstance(value, list)}
        if not any(lists.values()):
            raise ValueError(f"this rule would always be true. Fill in one of: {', '.join(lists)}.")
        return self


class _AnswerRule(Rule[P]):
    """Each rule on the answer's text is a matcher in another spelling."""

    reads = "answer"

    @property
    @abstractmethod
    def matcher(self) -> Matcher: ...

    def describe(self) -> str:
        return self.matcher.describe("an answer")

    def decide(self, evidence: StoredEvidence) -> Verdict:
        return self.matcher.match(lambda text: text in evidence.record.final_message, "the answer")

    @property
    def only_forbids(self) -> bool:
        return self.matcher.only_forbids

    @property
    def forbidden_texts(self) -> Sequence[str]:
        return self.matcher.forbidden_in(self.stage)

    def required_texts(self, prompt: str, root: Path) -> list[list[str]]:
        return self.matcher.required()


class MustContainCheck(_AnswerRule[list[Text]]):
    kind = "must_contain"
    stages = IN_EXPECT
    is_limit = False
    with_default = "merge"

    @property
    def matcher(self) -> Matcher:
        return Matcher(all=self.params)


class MustContainAnyCheck(_AnswerRule[list[Text]]):
    """It is not merged with a default, because joining two lists of alternatives would loosen both."""

    kind = "must_contain_any"
    stages = IN_EXPECT
    is_limit = False

    @property
    def matcher(self) -> Matcher:
        return Matcher(any=self.params)


class MustNotContainCheck(_AnswerRule[list[Text]]):
    kind = "must_not_contain"
    stages = IN_EXPECT
    is_limit = True
    with_default = "merge"

    @property
    def matcher(self) -> Matcher:
        return Matcher(none=self.params)


class TextMatcher(Lists, frozen=True):
    all: list[Text] = []
    any: list[Text] = []
    none: list[Text] = Field(default=[], alias="not")


class OutputContainsCheck(_AnswerRule[TextMatcher]):
    kind = "output_contains"
    stages = IN_JUDGE
    is_limit = False

    @property
    def matcher(self) -> Matcher:
        return Matcher(self.params.all, self.params.any, self.params.none)


class PatternMatcher(Lists, frozen=True):
    all: list[Pattern] = []
    any: list[Pattern] = []
    none: list[Pattern] = Field(default=[], alias="not")


class OutputMatchesCheck(_AnswerRule[PatternMatcher]):
    kind = "output_matches"
    stages = IN_JUDGE
    is_limit = False

    @property
    def matcher(self) -> Matcher:
        return Matcher(self.params.all, self.params.any, self.params.none, show_pattern)

    def decide(self, evidence: StoredEvidence) -> Verdict:
        answer = evidence.record.final_message
        return self.matcher.match(lambda pattern: compile_pattern(pattern).search(answer) is not None, "the answer")

    def required_texts(self, prompt: str, root: Path) -> list[list[str]]:
        def text_in_prompt(pattern: str) -> str:
            found = re.fullmatch(_LITERAL, pattern) and compile_pattern(pattern).search(prompt)
            return found[0] if found else ""

        return [[text_in_prompt(pattern) for pattern in options] for options in self.matcher.required()]


class ExitCodeCheck(Rule[int]):
    kind = "exit_code"
    stages = ANYWHERE
    reads = "answer"
    only_forbids = True
    with_default = "replace"

    @property
    def is_limit(self) -> bool:
        return self.stage == "expect"

    def describe(self) -> str:
        return f"exit code {self.params}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        return Verdict(evidence.record.exit_code == self.params, f"the exit code was {evidence.record.exit_code}")
