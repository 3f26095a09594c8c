"""Rules on the tools that the agent called. Whether a call succeeded does not matter."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from evalcore.checks.check import ANYWHERE, Rule
from evalcore.checks.rules.answer import show_pattern
from evalcore.checks.rules.shape import same, show
from evalcore.checks.verdict import CannotJudge, Verdict
from evalcore.parsing.fields import Pattern, Text, compile_pattern
from evalcore.parsing.section import Section
from evalcore.parsing.yaml_source import as_json
from evalcore.records.broken import Broken
from evalcore.records.evidence import ToolCall
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, listing, quote

CallCount = Annotated[int, Field(ge=0)]

_SHELL_TOOLS = ("Bash", "bash", "command_execution", "run_shell_command")


class Tool(Section, frozen=True):
    """A tool's name, alone or with arguments that the call must include."""

    name: Text
    args: Annotated[dict[str, Any], BeforeValidator(as_json)] = {}

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    def describe(self) -> str:
        return f"{self.name} with {show(self.args)}" if self.args else self.name

    def fits(self, call: ToolCall) -> bool:
        return call.name == self.name and all(
            key in call.arguments and same(value, call.arguments[key]) for key, value in self.args.items()
        )

    def look_for(self, calls: Sequence[ToolCall], *, say_count: bool = False) -> tuple[int, str]:
        """How many of the calls fit, and what was found."""
        if fitting := [call for call in calls if self.fits(call)]:
            times = f" {count(len(fitting), 'time')}," if say_count or len(fitting) > 1 else ""
            return len(fitting), f"{self.name} was called{times} with {_arguments(fitting)}"
        if named := [call for call in calls if call.name == self.name]:
            return 0, f"{self.name} was called only with {_arguments(named)}"
        others = listing(dict.fromkeys(call.name for call in calls))
        return 0, f"{self.name} was not called; the agent called {others or 'no tool'}"


T = TypeVar("T", bound=Tool)


class ToolRule(Rule[T]):
    reads = "tool_calls"

    @property
    def tools_named(self) -> list[str]:
        return [self.params.name]


class ToolCalled(Tool, frozen=True):
    min: CallCount | None = None
    max: CallCount | None = None

    @property
    def least(self) -> int:
        return (0 if self.max == 0 else 1) if self.min is None else self.min

    @model_validator(mode="after")
    def _can_go_either_way(self) -> Self:
        least, most = self.least, self.max
        if least == 0 and most is None:
            raise ValueError('with "min: 0" and no "max", this rule would always be true. Raise min, or add max.')
        if most is not None and least > most:
            raise ValueError(f"min is {least} and max is {most}, so this rule would never be true. Correct one.")
        return self


class ToolCalledCheck(ToolRule[ToolCalled]):
    kind = "tool_called"
    stages = ANYWHERE

    @property
    def is_limit(self) -> bool:
        return self.params.least == 0

    def describe(self) -> str:
        least, most = self.params.least, self.params.max
        if most is None:
            calls = "a call" if least == 1 else f"at least {least} calls"
        elif least == most:
            calls = f"exactly {count(most, 'call')}"
        else:
            calls = f"{least} to {most} calls" if least else f"at most {count(most, 'call')}"
        return f"{calls} of {self.params.describe()}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        tool = self.params
        number, found = tool.look_for(tool_calls(evidence), say_count=(tool.min, tool.max) != (None, None))
        return Verdict(tool.least <= number and (tool.max is None or number <= tool.max), found)


class ToolNotCalledCheck(ToolRule[Tool]):
    kind = "tool_not_called"
    stages = ANYWHERE
    is_limit = True

    def describe(self) -> str:
        return f"no call of {self.params.describe()}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        number, found = self.params.look_for(tool_calls(evidence))
        return Verdict(number == 0, found)


class ToolOrderCheck(Rule[list[Tool]]):
    """Other calls may come before, between and after."""

    kind = "tool_order"
    stages = ANYWHERE
    reads = "tool_calls"
    is_limit = False

    @property
    def tools_named(self) -> list[str]:
        return [step.name for step in self.params]

    def describe(self) -> str:
        return f"a call of {', then '.join(step.describe() for step in self.params)}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        calls = tool_calls(evidence)
        order = f"the order was {listing((call.name for call in calls), 20)}"
        remaining = iter(calls)
        for index, step in enumerate(self.params):
            number, found = step.look_for(calls)
            if not number:
                return Verdict(False, found)
            if not any(map(step.fits, remaining)):
                previous = self.params[index - 1]
                return Verdict(False, f"{step.describe()} was not called after {previous.describe()}; {order}")
        return Verdict(True, order)


class CommandRanCheck(Rule[Pattern]):
    kind = "command_ran"
    stages = ANYWHERE
    reads = "tool_calls"
    is_limit = False

    def describe(self) -> str:
        return f"a command that matches {show_pattern(self.params)}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        commands = [command for call in tool_calls(evidence) if (command := _command(call))]
        # A script's calls show in no transcript. A pattern may leave out the quotes, which are ours.
        mocked = evidence.record.mock_calls
        commands = list(dict.fromkeys([*commands, *(call.command for call in mocked)]))
        for command in [*commands, *(" ".join((call.name, *call.args)) for call in mocked)]:
            if compile_pattern(self.params).search(command):
                return Verdict(True, f"the agent ran {quote(command)}")
        if evidence.record.mock_calls_cut:
            message = "Mocked commands were called too often to keep every call, so command_ran cannot be decided."
            raise CannotJudge(Broken(cause="evidence_cut", message=f"{message} Give the case less to do."))
        ran = listing((quote(command, 80) for command in commands), 5)
        return Verdict(False, f"the agent ran only {ran}" if ran else "the agent ran no command")


def tool_calls(evidence: StoredEvidence, turn: int | None = None) -> list[ToolCall]:
    return [entry.tool_call for entry in evidence.transcript if entry.tool_call and turn in (None, entry.turn)]


def _command(call: ToolCall) -> str | None:
    command = call.arguments.get("command")
    if call.name not in _SHELL_TOOLS or not isinstance(command, str):
        return None
    # Codex reports `/bin/bash -lc 'git status'` for `git status`, and one pattern must serve every engine.
    if call.name == "command_execution" and re.match(r"\S*sh -l?c ", command):
        with suppress(ValueError):
            _, _, command = shlex.split(command)
    return command


def _arguments(calls: Sequence[ToolCall]) -> str:
    return listing((show(call.arguments) for call in calls), 3)
