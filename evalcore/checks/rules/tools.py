"""Rules on the tools that the agent called. Whether a call succeeded does not matter."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from evalcore.checks.as_claude_code import can_tell, compact_json, shell_command, translated_calls
from evalcore.checks.check import ANYWHERE, P, Rule
from evalcore.checks.patterns import EitherPattern, has_javascript, occurs_in, show_pattern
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


class Tool(Section, frozen=True):
    """A tool's name, alone or with arguments that the call must include.

    With `any_engine`, the name and the arguments are Claude Code's, into which other engines' calls are translated.
    """

    name: Text
    args: Annotated[dict[str, Any], BeforeValidator(as_json)] = {}
    input_matches: EitherPattern | None = None
    any_engine: bool = False
    plugin: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _plugin_is_used(self) -> Self:
        if self.plugin and not (self.any_engine and self.name == "Skill"):
            raise ValueError('"plugin" is used only with "name: Skill" and "any_engine: true". Remove it.')
        return self

    def describe(self) -> str:
        wanted = [show(self.args)] if self.args else []
        wanted += [f"an input that matches {show_pattern(self.input_matches)}"] if self.input_matches else []
        return f"{self.name} with {' and '.join(wanted)}" if wanted else self.name

    def fits(self, call: ToolCall) -> bool:
        return (
            call.name == self.name
            and all(key in call.arguments and same(value, call.arguments[key]) for key, value in self.args.items())
            and (not self.input_matches or occurs_in(compact_json(call.arguments), self.input_matches))
        )

    def calls_in(self, evidence: StoredEvidence, turn: int | None = None) -> list[tuple[int, ToolCall]]:
        """Every tool's calls, in the names that this one goes by, each with its place in the transcript."""
        return [
            (place, call)
            for place, entry in enumerate(evidence.transcript)
            if turn in (None, entry.turn)
            for call in (translated_calls(entry, self.plugin) if self.any_engine else filter(None, [entry.tool_call]))
        ]

    def look_for(
        self, evidence: StoredEvidence, turn: int | None = None, *, say_count: bool = False
    ) -> tuple[int, str]:
        """How many calls fit, and what was found."""
        calls = [call for _, call in self.calls_in(evidence, turn)]
        if fitting := [call for call in calls if self.fits(call)]:
            times = f" {count(len(fitting), 'time')}," if say_count or len(fitting) > 1 else ""
            return len(fitting), f"{self.name} was called{times} with {_arguments(fitting)}"
        if named := [call for call in calls if call.name == self.name]:
            return 0, f"{self.name} was called only with {_arguments(named)}"
        others = listing(dict.fromkeys(call.name for call in calls))
        return 0, f"{self.name} was not called; the agent called {others or 'no tool'}"


T = TypeVar("T", bound=Tool)


class _OnTools(Rule[P]):
    reads = "tool_calls"

    @property
    @abstractmethod
    def tools(self) -> Sequence[Tool]: ...

    @property
    def tools_named(self) -> list[str]:
        return [tool.name for tool in self.tools if not tool.any_engine]

    @property
    def may_take_long(self) -> bool:
        return has_javascript(*(tool.input_matches for tool in self.tools))

    def unseen_on(self, engine: str) -> str | None:
        for tool in self.tools:
            if tool.any_engine and not can_tell(engine, tool.name, needs_input=False):
                return f"calls of {tool.name}"
            if tool.any_engine and not can_tell(engine, tool.name, needs_input=bool(tool.args or tool.input_matches)):
                return f"the input of {tool.name}"
        return None


class ToolRule(_OnTools[T]):
    @property
    def tools(self) -> Sequence[Tool]:
        return [self.params]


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
        number, found = tool.look_for(evidence, say_count=(tool.min, tool.max) != (None, None))
        return Verdict(tool.least <= number and (tool.max is None or number <= tool.max), found)


class ToolNotCalledCheck(ToolRule[Tool]):
    kind = "tool_not_called"
    stages = ANYWHERE
    is_limit = True

    def describe(self) -> str:
        return f"no call of {self.params.describe()}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        number, found = self.params.look_for(evidence)
        return Verdict(number == 0, found)


class Step(Tool, frozen=True):
    """With `first`, only the first call that fits will do."""

    first: bool = False


class ToolOrderCheck(_OnTools[list[Step]]):
    """Other calls may come before, between and after."""

    kind = "tool_order"
    stages = ANYWHERE
    is_limit = False

    @property
    def tools(self) -> Sequence[Tool]:
        return self.params

    def describe(self) -> str:
        steps = (f"{step.describe()}{' for the first time' if step.first else ''}" for step in self.params)
        return f"a call of {', then '.join(steps)}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        order = f"the order was {listing((call.name for _, call in self.params[0].calls_in(evidence)), 20)}"
        reached = (-1, -1)
        for index, step in enumerate(self.params):
            # One entry of the transcript can stand for several calls.
            places = [(place, at) for at, (place, call) in enumerate(step.calls_in(evidence)) if step.fits(call)]
            if not places:
                return Verdict(False, step.look_for(evidence)[1])
            previous = self.params[index - 1]
            counted_alike = previous.any_engine == step.any_engine
            later = [
                at
                for at in (places[:1] if step.first else places)
                if at[0] > reached[0] or (counted_alike and at > reached)
            ]
            if not later:
                problem = "was first called no later than" if step.first else "was not called after"
                return Verdict(False, f"{step.describe()} {problem} {previous.describe()}; {order}")
            reached = later[0]
        return Verdict(True, order)


class CommandRanCheck(Rule[Pattern]):
    kind = "command_ran"
    stages = ANYWHERE
    reads = "tool_calls"
    is_limit = False

    def describe(self) -> str:
        return f"a command that matches {show_pattern(self.params)}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        calls = [entry.tool_call for entry in evidence.transcript if entry.tool_call]
        commands = [command for call in calls if (command := shell_command(call))]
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


def _arguments(calls: Sequence[ToolCall]) -> str:
    return listing((show(call.arguments) for call in calls), 3)
