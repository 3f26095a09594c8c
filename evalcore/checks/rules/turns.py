"""Rules on one turn of a conversation. A plain prompt is turn 1."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

from pydantic import Field

from evalcore.checks.check import IN_JUDGE, Rule
from evalcore.checks.rules.answer import Lists, Matcher
from evalcore.checks.rules.tools import Tool, ToolRule
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import Text
from evalcore.records.evidence import Evidence
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count

TurnNumber = Annotated[int, Field(ge=1)]


class _InTurn(Protocol):
    @property
    def turn(self) -> int: ...


T = TypeVar("T", bound=_InTurn)


class _TurnRule(Rule[T]):
    stages = IN_JUDGE
    is_limit = False

    @abstractmethod
    def decide_in_turn(self, evidence: StoredEvidence) -> Verdict: ...

    @property
    def turn(self) -> int:
        return self.params.turn

    def decide(self, evidence: StoredEvidence) -> Verdict:
        if reason := _why_unfinished(self.turn, evidence.record):
            # A turn that did not take place shows nothing, so the check fails in whichever list it stands.
            return Verdict(self.stage == "failure", reason)
        return self.decide_in_turn(evidence)


class _ResponseRule(_TurnRule[T]):
    reads = "answer"

    @property
    @abstractmethod
    def matcher(self) -> Matcher[str]: ...

    def describe(self) -> str:
        return self.matcher.describe(f"an answer in turn {self.turn}")

    def decide_in_turn(self, evidence: StoredEvidence) -> Verdict:
        record = evidence.record
        reply = next((turn.response for turn in record.turns if turn.turn_number == self.turn), record.final_message)
        return self.matcher.match(lambda text: text in reply, f"the answer in turn {self.turn}")


class TurnContains(Lists, frozen=True):
    turn: TurnNumber
    contains_all: list[Text] = []
    contains_any: list[Text] = []


class TurnResponseContainsCheck(_ResponseRule[TurnContains]):
    kind = "turn_response_contains"

    @property
    def matcher(self) -> Matcher[str]:
        return Matcher(self.params.contains_all, self.params.contains_any)

    def required_texts(self, prompt: str, root: Path) -> list[list[str]]:
        return self.matcher.required()


class TurnLacks(Lists, frozen=True):
    turn: TurnNumber
    not_contains: list[Text] = []


class TurnResponseNotContainsCheck(_ResponseRule[TurnLacks]):
    kind = "turn_response_not_contains"
    only_forbids = True

    @property
    def matcher(self) -> Matcher[str]:
        return Matcher(none=self.params.not_contains)

    @property
    def forbidden_texts(self) -> Sequence[str]:
        return self.matcher.forbidden_in(self.stage)


class ToolInTurn(Tool, frozen=True):
    turn: TurnNumber


class ToolCalledInTurnCheck(_TurnRule[ToolInTurn], ToolRule[ToolInTurn]):
    kind = "tool_called_in_turn"

    def describe(self) -> str:
        return f"a call of {self.params.describe()} in turn {self.turn}"

    def decide_in_turn(self, evidence: StoredEvidence) -> Verdict:
        number, found = self.params.look_for(evidence, self.turn)
        return Verdict(number > 0, found)


class ToolNotCalledInTurnCheck(_TurnRule[ToolInTurn], ToolRule[ToolInTurn]):
    kind = "tool_not_called_in_turn"
    only_forbids = True
    needs_tools = False

    def describe(self) -> str:
        return f"turn {self.turn} without a call of {self.params.describe()}"

    def decide_in_turn(self, evidence: StoredEvidence) -> Verdict:
        number, found = self.params.look_for(evidence, self.turn)
        return Verdict(number == 0, found)


def _why_unfinished(number: int, record: Evidence) -> str | None:
    """None if the turn was completed."""
    turn = next((turn for turn in record.turns if turn.turn_number == number), None)
    if turn is None and (record.turns or number > 1):
        return f"there was no turn {number}: the conversation had {count(len(record.turns) or 1, 'turn')}"
    if turn and turn.status != "completed":
        return f"turn {number} was not completed ({turn.status}{f': {turn.reason}' if turn.reason else ''})"
    return None
