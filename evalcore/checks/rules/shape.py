"""Rules on the shape of the answer or of a file: its JSON, and its length."""

import copy
import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from evalcore.checks.check import ANYWHERE, Reads, Rule
from evalcore.checks.file_text import document_of, with_caveat
from evalcore.checks.rules.files import read_file, why_no_file
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import InnerPath, JsonPath, compile_pattern, steps_of
from evalcore.parsing.section import Section
from evalcore.parsing.yaml_source import Map, Scalar, as_json
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, listing, shorten

# Chinese and Japanese have no spaces, and their length is given in characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_WIDE_BREAKS = "[\u2014\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]"
_FENCED = r"(?si)```(?:json)? *\n(.*)\n```"


class WithEquals(Section, frozen=True):
    """For parameters whose `equals` is any JSON value."""

    @model_validator(mode="before")
    @classmethod
    def _keep_null(cls, data: Any) -> Any:
        """A section drops null and "" as left blank, unless they are wrapped."""
        value = data.get("equals") if isinstance(data, Map) else None
        if isinstance(value, Scalar) and (value or not value.plain):
            data = copy.copy(data)
            data["equals"] = (value,)
        return data

    @field_validator("equals", mode="before", check_fields=False)
    @classmethod
    def _as_json(cls, value: Any) -> Any:
        return as_json(value[0] if isinstance(value, tuple) else value)


class JsonValue(WithEquals, frozen=True):
    path: InnerPath
    at: JsonPath
    # null is a value to compare with, so "not given" is a tuple, which JSON lacks.
    equals: Any = ()
    exists: bool | None = None

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if (self.equals == ()) == (self.exists is None):
            raise ValueError('give either "equals" or "exists", as in: equals: 7.')
        return self


class JsonValueCheck(Rule[JsonValue]):
    """It is false without a valid file, also where it asks that a value be absent."""

    kind = "json_value"
    stages = ANYWHERE
    reads = "files"
    is_limit = False

    @property
    def paths(self) -> Sequence[str]:
        return [self.params.path]

    def describe(self) -> str:
        rule = self.params
        wanted = show(rule.equals) if rule.exists is None else "a value" if rule.exists else "nothing"
        return f"{wanted} at {rule.at} in {rule.path}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        path, at, exists = self.params.path, self.params.at, self.params.exists
        content = read_file(path, evidence)
        if content is None:
            return Verdict(False, why_no_file(path, evidence))
        try:
            value = json.loads(content, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            # As in every check on text, a binary file raises.
            document_of(path, content)
            return Verdict(False, f"{path} is not valid JSON ({error})")
        for step in steps_of(at):
            if not _has(value, step):
                return Verdict(exists is False, f"{path} has nothing at {at}: no {show(step)} in {show(value)}")
            value = value[step]
        holds = same(self.params.equals, value) if exists is None else exists
        return Verdict(holds, f"{path} has {show(value)} at {at}")


class AnswerOrFile(Section, frozen=True):
    """Without a `path`, the rule is about the answer."""

    path: InnerPath | None = None


A = TypeVar("A", bound=AnswerOrFile)


class AnswerOrFileRule(Rule[A]):
    @abstractmethod
    def decide_on(self, text: str) -> Verdict: ...

    @property
    def subject(self) -> str:
        return self.params.path or "the answer"

    @property
    def reads(self) -> Reads:
        return "files" if self.params.path else "answer"

    @property
    def paths(self) -> Sequence[str]:
        return [self.params.path] if self.params.path else []

    @property
    def needs_tools(self) -> bool:
        """Even as a guard, since it fails without its file."""
        return self.reads == "files" and self.stage != "failure"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        path = self.params.path
        if not path:
            return self.decide_on(_trimmed(evidence.record.final_message.removeprefix("\ufeff")))
        content = read_file(path, evidence)
        if content is None:
            return Verdict(False, why_no_file(path, evidence))
        document = document_of(path, content)
        verdict = self.decide_on(_trimmed(document.text))
        return verdict._replace(found=with_caveat(verdict.found, document))


def _trimmed(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _usable(schema: dict[str, Any]) -> dict[str, Any]:
    # The library would slow the start of every command.
    from evalcore.checks.rules.json_schema import usable

    return usable(schema)


class JsonSchema(AnswerOrFile, frozen=True):
    wanted: Annotated[dict[str, Any], BeforeValidator(as_json), AfterValidator(_usable)] = Field(alias="schema")


class JsonSchemaCheck(AnswerOrFileRule[JsonSchema]):
    kind = "json_schema"
    stages = ANYWHERE
    is_limit = False

    def describe(self) -> str:
        return f"JSON in {self.subject} that fits {show(self.params.wanted)}"

    def decide_on(self, text: str) -> Verdict:
        from evalcore.checks.rules.json_schema import validator_of

        if not self.params.path and (fenced := re.fullmatch(_FENCED, text)):
            text = fenced[1]
        try:
            value = json.loads(text, parse_constant=_refuse_constant)
            errors = list(validator_of(self.params.wanted).iter_errors(value))
        except (ValueError, RecursionError) as error:
            return Verdict(False, f"{self.subject} is not valid JSON ({error})")
        if problems := [f"{error.json_path}: {shorten(error.message, 150)}" for error in errors]:
            return Verdict(False, f"{self.subject} breaks the schema at {listing(problems, 3)}")
        return Verdict(True, f"{self.subject} fits the schema")


class Length(AnswerOrFile, frozen=True):
    min: Annotated[int, Field(ge=0)] = 0
    max: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _can_go_either_way(self) -> Self:
        if not (self.min or self.max):
            raise ValueError('this rule sets no limit. Give "max", or a "min" above 0.')
        if self.max and self.min > self.max:
            raise ValueError(f"min is {self.min} and max is {self.max}, so this rule would never be true. Correct one.")
        return self


class _LengthRule(AnswerOrFileRule[Length]):
    stages = ANYWHERE
    unit: ClassVar[str]

    @abstractmethod
    def length_of(self, text: str) -> int: ...

    @property
    def is_limit(self) -> bool:
        return not self.params.min

    def describe(self) -> str:
        least, most = self.params.min, self.params.max
        limits = f"{least or 1} to {count(most, self.unit)}" if most else f"at least {count(least, self.unit)}"
        return f"{limits} in {self.subject}"

    def decide_on(self, text: str) -> Verdict:
        length = self.length_of(text)
        # Saying nothing is no way to keep to a limit, nor to escape a failure rule.
        least = self.params.min or (0 if self.stage == "failure" else 1)
        return Verdict(least <= length <= (self.params.max or length), f"{self.subject} has {count(length, self.unit)}")


class WordCountCheck(_LengthRule):
    kind = "word_count"
    unit = "word"

    def length_of(self, text: str) -> int:
        return count_words(text)


class LineCountCheck(_LengthRule):
    kind = "line_count"
    unit = "line"

    def length_of(self, text: str) -> int:
        return text.count("\n") + bool(text)


def count_words(text: str) -> int:
    rest, characters = compile_pattern(_UNSPACED).subn(" ", re.sub(_WIDE_BREAKS, " ", text))
    return int(characters) + sum(any(map(str.isalnum, word)) for word in rest.split())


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


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")
