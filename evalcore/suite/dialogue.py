"""Reads a case's `input.turns` and `user_simulator` into a `Dialogue`."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from evalcore.parsing.fields import Pattern, Text, compile_pattern, steps_of
from evalcore.parsing.section import Section, Source
from evalcore.records.trial import Dialogue, SimulatorSpec, TurnSpec
from evalcore.wording import suggest

if TYPE_CHECKING:
    from evalcore.suite.case_file import CaseFile
    from evalcore.suite.entry_file import EntryFile

VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
PLACEHOLDER = re.compile(rf"\{{\{{({VARIABLE})\}}\}}")
_SPACED_PLACEHOLDER = re.compile(rf"\{{\{{(?: +({VARIABLE}) *|({VARIABLE}) +)\}}\}}")
_NO_SIMULATOR = (
    "needs a model to play the user. In the entry file, add "
    "user_simulator: {provider: openai, protocol: openai, model: NAME}."
)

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


def dialogue_of(source: Source, written: "CaseFile", settings: "EntryFile", most: int) -> Dialogue:
    """For a case with turns or a scenario. `most` is its max_turns."""
    turns = tuple(written.input.turns)
    scenario = written.user_simulator.scenario if written.user_simulator else None
    _report_variables(source, turns)
    _report_simulator(source, written, settings)
    if len(turns) > most:
        message = f"There are {len(turns)} turns, but max_turns is {most}. Set constraints.max_turns: {len(turns)}."
        source.report("error", ("input", "turns", most), message)
    opening = written.input.prompt or turns[0].content or turns[0].respond or ""
    specs = tuple(TurnSpec.model_validate(turn.model_dump()) for turn in turns)
    if turns and not any(turn.respond for turn in turns):
        return Dialogue(opening=opening, turns=specs)
    model = settings.user_simulator
    simulator = SimulatorSpec.model_validate(model.model_dump()) if model else None
    return Dialogue(opening=opening, turns=specs, scenario=scenario, simulator=simulator)


def _report_variables(source: Source, turns: tuple[TurnEntry, ...]) -> None:
    known: list[str] = []
    for index, turn in enumerate(turns):
        text, where = (
            turn.content or turn.respond or "",
            ("input", "turns", index, "content" if turn.content else "respond"),
        )
        for name in dict.fromkeys(PLACEHOLDER.findall(text)):
            if name not in known:
                fix = suggest(name, known) if known else f"Add a capture, or write {{{{ {name} }}}} to send it as text."
                source.report("error", where, f"No earlier turn captures {{{{{name}}}}}. {fix}")
        for found in _SPACED_PLACEHOLDER.finditer(text):
            if (name := found[1] or found[2]) in known:
                source.report("warning", where, f"{found[0]} is sent as it is. For the value, write {{{{{name}}}}}.")
        known += [capture.variable for capture in turn.capture]


def _report_simulator(source: Source, written: "CaseFile", settings: "EntryFile") -> None:
    simulated = [index for index, turn in enumerate(written.input.turns) if turn.respond]
    if not settings.user_simulator and written.user_simulator:
        source.report("error", ("user_simulator",), f"A scenario {_NO_SIMULATOR}")
    elif not settings.user_simulator and simulated:
        source.report("error", ("input", "turns", simulated[0], "respond"), f'"respond" {_NO_SIMULATOR}')
    elif written.user_simulator and written.input.turns and not simulated:
        message = 'The scenario does nothing, as every turn has "content". Add a "respond" turn, or use input.prompt.'
        source.report("warning", ("user_simulator",), message)
