"""`input.turns` and `user_simulator`, as written."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from evalcore.parsing.fields import Pattern, Text, compile_pattern
from evalcore.parsing.json_path import steps_of
from evalcore.parsing.section import Section

VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
Seconds = Annotated[int, Field(ge=0)]


def value_group(pattern: str) -> int:
    """The number of the group named `value`, or else of the only unnamed one."""
    compiled = compile_pattern(pattern)
    named: dict[str, int] = compiled.groupindex
    unnamed = [number for number in range(1, compiled.groups + 1) if number not in named.values()]
    if "value" not in named and len(unnamed) != 1:
        raise ValueError(
            f'"{pattern}" does not say which part to capture. Put that part in (?P<value>...), or in the only (...).'
        )
    return named.get("value") or unnamed[0]


class PostCondition(Section, frozen=True):
    must_contain_all: list[Text] = []
    must_contain_any: list[Text] = []
    must_not_contain: list[Text] = []
    on_fail: Literal["fail", "skip_remaining"] = "fail"

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not (self.must_contain_all or self.must_contain_any or self.must_not_contain):
            raise ValueError("this checks nothing. Add must_contain_all, must_contain_any or must_not_contain.")
        return self


class Capture(Section, frozen=True):
    variable: Text
    pattern: Pattern | None = None
    jsonpath: Text | None = None

    @field_validator("variable")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(VARIABLE, name):
            raise ValueError(f'"{name}" cannot be a variable. Use letters, digits and _, as in ticket_id.')
        return name

    @field_validator("pattern")
    @classmethod
    def _has_a_group(cls, pattern: str | None) -> str | None:
        if pattern:
            value_group(pattern)
        return pattern

    @field_validator("jsonpath")
    @classmethod
    def _is_a_path(cls, path: str | None) -> str | None:
        if path:
            steps_of(path)
        return path

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if bool(self.pattern) == bool(self.jsonpath):
            raise ValueError('give either "pattern" or "jsonpath".')
        return self


class TurnEntry(Section, frozen=True):
    misplaced = dict.fromkeys(PostCondition.model_fields, "post_condition")

    role: Literal["user"]
    content: Text | None = None
    respond: Text | None = None
    post_condition: PostCondition | None = None
    capture: list[Capture] = []
    timeout_seconds: Seconds = 0

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if bool(self.content) == bool(self.respond):
            raise ValueError('give either "content", the message, or "respond", an instruction to the simulated user.')
        return self


class Scenario(Section, frozen=True):
    scenario: Text


class Simulator(Section, frozen=True):
    provider: Text
    model: Text
    protocol: Literal["openai", "anthropic"]
    timeout_seconds: Seconds = 0
