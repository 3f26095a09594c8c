"""The `expect` section, and the rules of a rule_based judge."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from evalcore.parsing.fields import ExistingFile, Glob, InnerPath, JsonPath, Pattern, SelectivePattern, Text, Weight
from evalcore.parsing.section import Section, source_of
from evalcore.parsing.yaml_source import Map, Scalar, as_json
from evalcore.suite.constraints import LENGTH_UNITS, JsonSchema, Length

TurnNumber = Annotated[int, Field(ge=1)]
CallCount = Annotated[int, Field(ge=0)]

# These read the answer, unless they are given a path.
ANSWER_OR_FILE = (*LENGTH_UNITS, "json_schema", "findings")
EXPECT_GUARDS = ("must_not_contain", "files_not_exist", "exit_code")
# In `expect`, the suite's default and the case's own value of these are two checks: neither can stand for both.
NEVER_JOINED = (
    *LENGTH_UNITS,
    "json_schema",
    "must_contain_any",
    "file_matches",
    "json_value",
    "tool_called",
    "tool_not_called",
    "tool_order",
    "command_ran",
)
NEED_TOOLS = (
    "tests",
    "files_exist",
    "files_match",
    "file_contains",
    "file_matches",
    "json_value",
    "tool_called",
    "tool_called_in_turn",
    "tool_order",
    "command_ran",
)


class FileContains(Section, frozen=True):
    path: InnerPath
    content: Text


class _Matcher(Section, frozen=True):
    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        lists = {key: value for key, value in self.model_dump(by_alias=True).items() if isinstance(value, list)}
        if not any(lists.values()):
            raise ValueError(f"this rule would always be true. Fill in one of: {', '.join(lists)}.")
        return self


class TextMatcher(_Matcher, frozen=True):
    all: list[Text] = []
    any: list[Text] = []
    none: list[Text] = Field(default=[], alias="not")


class PatternMatcher(_Matcher, frozen=True):
    all: list[Pattern] = []
    any: list[Pattern] = []
    none: list[Pattern] = Field(default=[], alias="not")


class TurnContains(_Matcher, frozen=True):
    turn: TurnNumber
    contains_all: list[Text] = []
    contains_any: list[Text] = []


class TurnLacks(_Matcher, frozen=True):
    turn: TurnNumber
    not_contains: list[Text] = []


class FileMatches(_Matcher, frozen=True):
    path: Glob
    all: list[SelectivePattern] = []
    any: list[SelectivePattern] = []
    none: list[SelectivePattern] = Field(default=[], alias="not")


class JsonValue(Section, frozen=True):
    path: InnerPath
    at: JsonPath
    # null is a value to compare with, so "not given" is a tuple, which JSON lacks.
    equals: Any = ()
    exists: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _keep_null(cls, data: Any) -> Any:
        """A section drops null and "" as left blank, unless they are wrapped."""
        value = data.get("equals") if isinstance(data, Map) else None
        if isinstance(value, Scalar) and (value or not value.plain):
            data = copy.copy(data)
            data["equals"] = (value,)
        return data

    @field_validator("equals", mode="before")
    @classmethod
    def _as_json(cls, value: Any) -> Any:
        return as_json(value[0] if isinstance(value, tuple) else value)

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if (self.equals == ()) == (self.exists is None):
            raise ValueError('give either "equals" or "exists", as in: equals: 7.')
        return self


class Tool(Section, frozen=True):
    """A tool's name, alone or with arguments that the call must include."""

    name: Text
    args: Annotated[dict[str, Any], BeforeValidator(as_json)] = {}

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class ToolCalled(Tool, frozen=True):
    min: CallCount | None = None
    max: CallCount | None = None

    @model_validator(mode="after")
    def _can_go_either_way(self) -> Self:
        least, most = call_limits(self.model_dump(exclude_defaults=True))
        if least == 0 and most is None:
            raise ValueError('with "min: 0" and no "max", this rule would always be true. Raise min, or add max.')
        if most is not None and least > most:
            raise ValueError(f"min is {least} and max is {most}, so this rule would never be true. Correct one.")
        return self


class ToolInTurn(Tool, frozen=True):
    turn: TurnNumber


class _SharedChecks(Section, frozen=True):
    files_match: list[Glob] = []
    files_unchanged: list[Glob] = []
    file_matches: FileMatches | None = None
    json_value: JsonValue | None = None
    json_schema: JsonSchema | None = None
    word_count: Length | None = None
    line_count: Length | None = None
    tool_called: ToolCalled | None = None
    tool_not_called: Tool | None = None
    tool_order: list[Tool] = []
    command_ran: Pattern | None = None


class _FirstInExpect(Section, frozen=True):
    must_contain: list[Text] = []
    must_contain_any: list[Text] = []
    must_not_contain: list[Text] = []
    exit_code: int | None = None
    files_exist: list[InnerPath] = []
    files_not_exist: list[InnerPath] = []
    golden_file: ExistingFile | None = None
    file_contains: list[FileContains] = []


class Expect(_SharedChecks, _FirstInExpect, frozen=True):
    """Each key but `weight` is one check, in this order."""

    misplaced = dict.fromkeys(("output_contains", "output_matches"), "judge.success")

    weight: Weight | None = None


class _FirstInRule(Section, frozen=True):
    output_contains: TextMatcher | None = None
    output_matches: PatternMatcher | None = None
    exit_code: int | None = None
    files_exist: list[InnerPath] = []
    files_not_exist: list[InnerPath] = []


class Rule(_SharedChecks, _FirstInRule, frozen=True):
    """Each key but `weight` is one check."""

    turn_response_contains: TurnContains | None = None
    turn_response_not_contains: TurnLacks | None = None
    tool_called_in_turn: ToolInTurn | None = None
    tool_not_called_in_turn: ToolInTurn | None = None
    weight: Weight | None = None

    @model_validator(mode="after")
    def _has_a_rule(self, info: ValidationInfo) -> Self:
        # A misspelt rule has been reported already.
        if not checks_in(self) and not any(found.severity == "error" for found in source_of(info).findings):
            raise ValueError("this item has no rule. Add one, such as output_contains, or remove the item.")
        return self


def checks_in(section: Expect | Rule) -> dict[str, Any]:
    """The checks that are set, as plain data."""
    return section.model_dump(exclude_defaults=True, exclude={"weight"}, by_alias=True)


def call_limits(rule: Mapping[str, Any]) -> tuple[int, int | None]:
    """The fewest and the most calls that a rule on a tool allows."""
    return rule.get("min", 0 if rule.get("max") == 0 else 1), rule.get("max")


def always_guard(kind: str, value: Any) -> bool:
    """Whether the rule only forbids, and so earns nothing even among the `success` rules."""
    if kind in LENGTH_UNITS:
        return "min" not in value
    return kind in ("tool_not_called", "files_unchanged") or (kind == "tool_called" and call_limits(value)[0] == 0)


def tools_named(kind: str, value: Any) -> list[str]:
    if not kind.startswith("tool_"):
        return []
    return [tool["name"] for tool in (value if kind == "tool_order" else [value])]
