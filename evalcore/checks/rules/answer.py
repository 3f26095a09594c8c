"""Rules on what the agent said, and on how it ended."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from evalcore.checks import as_claude_code
from evalcore.checks.check import ANYWHERE, IN_EXPECT, IN_JUDGE, P, Reads, Rule
from evalcore.checks.patterns import AnyPattern, EitherPattern, count_in, has_javascript, occurs_in, show_pattern
from evalcore.checks.verdict import Verdict, created_files
from evalcore.parsing.fields import Text, compile_pattern
from evalcore.parsing.section import Section
from evalcore.records.check import Stage
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, listing, quote

# A pattern that spells out one text. A loose one, such as \d+, matches a prompt without being its answer.
_LITERAL = r"(\(\?[ims]+\))?([^\\.*+?\[\](){}|^$]|\\[\Wb])+"

N = TypeVar("N", bound=AnyPattern)


class Matcher(NamedTuple, Generic[N]):
    """Texts or patterns, of which all, any or none must occur. `show` words one of them.

    With `times`, each of `all` must occur exactly that often.
    """

    all: Sequence[N] = ()
    any: Sequence[N] = ()
    none: Sequence[N] = ()
    show: Callable[[Any], str] = quote
    times: int | None = None

    def describe(self, subject: str) -> str:
        every = f"with exactly {count(self.times, 'occurrence')} of" if self.times else "with"
        wanted = {every: self.all, "with one of": self.any, "without": self.none}
        return f"{subject} {' and '.join(f'{word} {self._list(texts)}' for word, texts in wanted.items() if texts)}"

    def match_patterns(self, text: str, subject: str, adapt: Callable[[N], AnyPattern] = lambda same: same) -> Verdict:
        """`adapt` gives the pattern to look for in the place of each. Raises CannotJudge."""
        for pattern in self.all if self.times else ():
            if (found := count_in(text, adapt(pattern))) != self.times:
                return Verdict(False, f"{subject} has {self.show(pattern)} {count(found, 'time')}")
        return self.match(lambda pattern: occurs_in(text, adapt(pattern)), subject)

    def match(self, occurs: Callable[[N], bool], subject: str) -> Verdict:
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

    def required(self) -> list[list[N]]:
        return [[text] for text in self.all] + ([list(self.any)] if self.any else [])

    def forbidden_in(self, stage: Stage) -> Sequence[str]:
        needles = (*self.all, *self.any) if stage == "failure" else self.none
        return [needle for needle in needles if isinstance(needle, str)]

    def _list(self, needles: Sequence[N]) -> str:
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
    def matcher(self) -> Matcher[str]: ...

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
    def matcher(self) -> Matcher[str]:
        return Matcher(all=self.params)


class MustContainAnyCheck(_AnswerRule[list[Text]]):
    """It is not merged with a default, because joining two lists of alternatives would loosen both."""

    kind = "must_contain_any"
    stages = IN_EXPECT
    is_limit = False

    @property
    def matcher(self) -> Matcher[str]:
        return Matcher(any=self.params)


class MustNotContainCheck(_AnswerRule[list[Text]]):
    kind = "must_not_contain"
    stages = IN_EXPECT
    is_limit = True
    with_default = "merge"

    @property
    def matcher(self) -> Matcher[str]:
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
    def matcher(self) -> Matcher[str]:
        return Matcher(self.params.all, self.params.any, self.params.none)


class PatternMatcher(Lists, frozen=True):
    all: list[EitherPattern] = []
    any: list[EitherPattern] = []
    none: list[EitherPattern] = Field(default=[], alias="not")
    count: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _has_something_to_count(self) -> Self:
        if self.count and not self.all:
            raise ValueError('"count" says how often each pattern of "all" must occur. Put the pattern there.')
        return self

    @property
    def matcher(self) -> Matcher[AnyPattern]:
        return Matcher(self.all, self.any, self.none, show_pattern, self.count)

    @property
    def has_javascript(self) -> bool:
        return has_javascript(*self.all, *self.any, *self.none)


class OutputMatches(PatternMatcher, frozen=True):
    part: Literal["answer", "trace", "created_files", "mcp_calls"] = Field(default="answer", alias="in")


class _Part(NamedTuple):
    name: str
    reads: Reads
    text: Callable[[StoredEvidence], str]


_PARTS = {
    "answer": _Part("answer", "answer", lambda evidence: evidence.record.final_message),
    "trace": _Part("trace", "tool_calls", as_claude_code.trace),
    "created_files": _Part("list of created files", "files", lambda evidence: "\n".join(created_files(evidence))),
    "mcp_calls": _Part("list of MCP calls", "tool_calls", as_claude_code.mcp_calls),
}


class OutputMatchesCheck(Rule[OutputMatches]):
    kind = "output_matches"
    stages = IN_JUDGE
    is_limit = False

    @property
    def reads(self) -> Reads:
        return _PARTS[self.params.part].reads

    @property
    def only_forbids(self) -> bool:
        return self.params.matcher.only_forbids

    @property
    def may_take_long(self) -> bool:
        return self.params.has_javascript

    @property
    def forbidden_texts(self) -> Sequence[str]:
        return self.params.matcher.forbidden_in(self.stage) if self.reads == "answer" else ()

    def describe(self) -> str:
        name = _PARTS[self.params.part].name
        return self.params.matcher.describe("an answer" if self.reads == "answer" else f"a {name}")

    def decide(self, evidence: StoredEvidence) -> Verdict:
        part = _PARTS[self.params.part]
        return self.params.matcher.match_patterns(part.text(evidence), f"the {part.name}")

    def caveat_on(self, engine: str) -> str | None:
        if self.params.part != "trace" or engine == "claude_code":
            return None
        return (
            f"has a pattern on the trace, which for {engine} is rebuilt from the messages, calls and results. "
            "A pattern for anything else that Claude Code prints finds nothing there."
        )

    def required_texts(self, prompt: str, root: Path) -> list[list[str]]:
        def text_in_prompt(pattern: AnyPattern) -> str:
            if not isinstance(pattern, str):
                return ""
            found = re.fullmatch(_LITERAL, pattern) and compile_pattern(pattern).search(prompt)
            return found[0] if found else ""

        required = self.params.matcher.required() if self.reads == "answer" else []
        return [[text_in_prompt(pattern) for pattern in options] for options in required]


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
