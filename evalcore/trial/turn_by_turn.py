"""A conversation in one session of the agent, turn by turn."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import anyio

from evalcore.engines.protocol import Turn
from evalcore.records.broken import Broken
from evalcore.records.dialogue import Dialogue
from evalcore.records.evidence import TurnRecord
from evalcore.records.trial import TrialSpec
from evalcore.suite.dialogue import PLACEHOLDER
from evalcore.suite.turn_file import TurnEntry
from evalcore.trial.replies import ConversationBroke, captured, unmet
from evalcore.trial.session import Ended, Session
from evalcore.trial.simulated_user import SimulatedUser, Stop
from evalcore.trial.turn_totals import joined, total_usage
from evalcore.trial.watch import LONGEST_ORDINARY_WAIT

_Source = Literal["fixed", "simulated"]


@dataclass
class Conversation:
    session: Session
    first: Turn
    spec: TrialSpec
    dialogue: Dialogue
    user: SimulatedUser | None
    deadline: float
    until_loaded: list[str]
    _taken: list[Ended] = field(default_factory=list)
    _records: list[TurnRecord] = field(default_factory=list)
    _exchanges: list[tuple[str, str]] = field(default_factory=list)
    _variables: dict[str, str] = field(default_factory=dict)
    _halted: str | None = None

    async def hold(self) -> Ended:
        broken: Broken | None = None
        try:
            await (self._follow_turns() if self.dialogue.turns else self._follow_scenario())
        except ConversationBroke as error:
            broken = error.broken
        ended = joined(self._taken)
        return replace(
            ended,
            broken=broken or ended.broken,
            turns=(*self._records, *self._not_sent()),
            halted=self._halted,
            simulator_usage=tuple(self.user.model.used) if self.user else (),
        )

    async def _follow_turns(self) -> None:
        for turn in self.dialogue.turns:
            text = PLACEHOLDER.sub(lambda found: self._variables[found[1]], turn.content or turn.respond or "")
            message = await self._simulate(text) if turn.respond else text
            assert isinstance(message, str)
            if not (await self._send(message, _source(turn), turn.timeout_seconds) and self._accept(turn)):
                return

    async def _follow_scenario(self) -> None:
        going_on = await self._send(self.dialogue.opening, "fixed")
        while going_on:
            message = await self._simulate(None)
            if isinstance(message, Stop):
                self._amend(stop_reason=message.reason)
                return
            if len(self._taken) >= self.spec.task.max_turns:
                raise ConversationBroke(
                    f"The simulated user wanted to go on after turn {len(self._taken)}, the last. "
                    "Raise constraints.max_turns, or say in the scenario when to stop."
                )
            going_on = await self._send(message, "simulated")

    async def _simulate(self, instruction: str | None) -> str | Stop:
        """The agent's clock stands still meanwhile: a slow simulator must not fail the skill."""
        assert self.user
        started = anyio.current_time()
        message = await (
            self.user.write(instruction, self._exchanges) if instruction else self.user.reply_or_stop(self._exchanges)
        )
        self.deadline += anyio.current_time() - started
        return message

    async def _send(self, message: str, source: _Source, seconds: int = 0) -> bool:
        """Returns whether another turn can follow."""
        turn = self._turn_for(message)
        deadline = min(self.deadline, anyio.current_time() + (seconds or math.inf))
        ended = await self.session.take(turn, deadline, self.until_loaded)
        if self._began_too_late(ended):
            ended = replace(ended, broken=None)
        self._taken.append(ended)
        answer = ended.reply.final_message
        self._exchanges.append((message, answer))
        self._records.append(
            TurnRecord(
                turn_number=len(self._taken), content=turn.prompt, response=answer, status="completed", source=source
            )
        )
        if ended.broken or ended.timed_out:
            limit = "The case's" if deadline == self.deadline else "The turn's"
            self._amend(status="error", reason=ended.broken.message if ended.broken else f"{limit} time ran out.")
            return False
        if any(entry.loads_skill in self.until_loaded for entry in ended.reply.transcript):
            self._amend(stop_reason="The skill was loaded.")
            return False
        return True

    def _turn_for(self, message: str) -> Turn:
        turn = replace(self.first, keep_session=self.dialogue.needs_resuming)
        if not self._taken:
            return replace(turn, prompt=self.spec.first_message(message))
        session = self._taken[-1].reply.session
        if not session:
            message = f"{self.spec.engine.name} named no session, so no turn could follow. Have each reply give its id."
            raise ConversationBroke(Broken(cause="engine", message=message))
        return replace(turn, prompt=message, session=session, used_before=total_usage(self._taken))

    def _began_too_late(self, ended: Ended) -> bool:
        """Earlier turns left so little of the case's time that the provider's silence in this one means nothing."""
        out_of_time = ended.exit_code is None and anyio.current_time() >= self.deadline
        blamed = ended.broken is not None and ended.broken.cause == "provider" and not ended.reply.broken
        earlier = sum(turn.seconds for turn in self._taken)
        return out_of_time and blamed and not ended.refused and ended.seconds < min(LONGEST_ORDINARY_WAIT, earlier)

    def _accept(self, turn: TurnEntry) -> bool:
        """Applies the post-condition, then the captures. Returns whether the conversation goes on."""
        number, reply = len(self._records), self._records[-1].response
        if turn.post_condition and (why := unmet(turn.post_condition, reply)):
            reason = f"The post-condition of turn {number} failed: {why}."
            self._amend(status="failed", reason=reason)
            self._halted = reason if turn.post_condition.on_fail == "fail" else None
            return False
        try:
            self._variables |= {capture.variable: captured(capture, reply, number) for capture in turn.capture}
        except ConversationBroke as error:
            self._amend(status="error", reason=str(error))
            raise
        return True

    def _amend(self, **changes: str) -> None:
        self._records[-1] = self._records[-1].replace(**changes)

    def _not_sent(self) -> list[TurnRecord]:
        sent = len(self._records)
        return [
            TurnRecord(
                turn_number=number,
                content=turn.content or "",
                response="",
                status="skipped",
                source=_source(turn),
                reason="The conversation ended before it.",
            )
            for number, turn in enumerate(self.dialogue.turns[sent:], sent + 1)
        ]


def _source(turn: TurnEntry) -> _Source:
    return "simulated" if turn.respond else "fixed"
