"""Gives the agent its case: one prompt, all turns at once, or turn by turn."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import anyio

from evalcore.advice import Argument
from evalcore.engines.protocol import Engine, Reply, Turn
from evalcore.errors import SkilltrialError
from evalcore.obstacles.loading import has_triggered
from evalcore.obstacles.questions import as_the_user_sees
from evalcore.parsing.fields import compile_pattern, steps_of
from evalcore.records.broken import Broken
from evalcore.records.evidence import TranscriptEntry, TurnRecord, Usage
from evalcore.records.trial import CaptureSpec, Dialogue, PostConditionSpec, SkillSpec, TrialSpec, TurnSpec
from evalcore.suite.dialogue import PLACEHOLDER, value_group
from evalcore.suite.model import Case, Suite
from evalcore.text import well_formed
from evalcore.trial.session import LONGEST_ORDINARY_WAIT, AgentResult, ConversationBroke, Session
from evalcore.wording import listing, quote

if TYPE_CHECKING:
    from evalcore.trial.simulated_user import SimulatedUser, UserStopped

_Source = Literal["fixed", "simulated"]


async def converse(
    session: Session, first: Turn, spec: TrialSpec, environ: Mapping[str, str], deadline: float
) -> AgentResult:
    """`first` has all that every turn shares."""
    until_loaded = [skill for skill in spec.skills if skill.tested and spec.task.until_loaded]
    dialogue = spec.task.dialogue
    if dialogue is None:
        return await session.take(replace(first, prompt=spec.prompt), deadline, until_loaded)
    if dialogue.needs_resuming and not session.engine.capabilities.resumes:
        result = await session.take(_all_at_once(first, spec, dialogue), deadline, until_loaded)
        return replace(result, reply=replace(result.reply, notes=(*result.reply.notes, _at_once_note(spec, dialogue))))
    return await _Conversation(
        session, first, spec, dialogue, _user_of(dialogue, environ), deadline, until_loaded
    ).hold()


def conversation_secrets(suite: Suite, engine: Engine, environ: Mapping[str, str]) -> list[str]:
    """The simulated user's keys. Raises SkilltrialError if a conversation of the suite could not be held."""
    stuck = [f"{case.id} ({', '.join(needs)})" for case in suite.cases if (needs := _needs_of_session(case))]
    if stuck and not engine.capabilities.resumes:
        raise SkilltrialError(
            f"{engine.spec.name} cannot resume a session here, so it would get all turns at once. These cases cannot "
            f"work that way: {listing(stuck)}. Choose an engine that resumes, or leave them out with ",
            Argument("exclude_case_name"),
            ".",
        )
    # The entry file names one simulator for all cases.
    users = (_user_of(case.dialogue, environ) for case in suite.cases if case.dialogue)
    return next((user.model.secrets for user in users if user), [])


def _user_of(dialogue: Dialogue, environ: Mapping[str, str]) -> "SimulatedUser | None":
    if dialogue.simulator is None:
        return None
    # Its HTTP client is slow to import.
    from evalcore.trial.simulated_user import SimulatedUser, SimulatorModel

    return SimulatedUser(SimulatorModel(dialogue.simulator, environ), dialogue.scenario)


def _needs_of_session(case: Case) -> list[str]:
    """What in the case depends on seeing each reply before the next message."""
    dialogue = case.dialogue
    if not (dialogue and dialogue.needs_resuming):
        return []
    needs = {
        "the simulated user": dialogue.simulator is not None,
        "captures": any(turn.capture for turn in dialogue.turns),
        "post-conditions": any(turn.post_condition for turn in dialogue.turns),
        "turn rules": any(check.turn for check in case.checks),
    }
    return [name for name, needed in needs.items() if needed]


def _all_at_once(first: Turn, spec: TrialSpec, dialogue: Dialogue) -> Turn:
    messages = (spec.prompt, *(turn.content or "" for turn in dialogue.turns[1:]))
    return replace(first, prompt="\n\n".join(messages), brief=first.brief and replace(first.brief, messages=messages))


def _at_once_note(spec: TrialSpec, dialogue: Dialogue) -> str:
    timed = " The turns' own timeout_seconds did not apply." * any(turn.timeout_seconds for turn in dialogue.turns)
    return f"{spec.engine.name} cannot resume a session here, so it got all of a case's turns at once.{timed}"


@dataclass
class _Conversation:
    """Sends a case's turns one by one, in one session of the agent."""

    session: Session
    first: Turn
    spec: TrialSpec
    dialogue: Dialogue
    user: "SimulatedUser | None"
    deadline: float
    until_loaded: list[SkillSpec]
    _taken: list[AgentResult] = field(default_factory=list)
    _records: list[TurnRecord] = field(default_factory=list)
    _exchanges: list[tuple[str, str]] = field(default_factory=list)
    _variables: dict[str, str] = field(default_factory=dict)
    _halted: str | None = None

    async def hold(self) -> AgentResult:
        broken: Broken | None = None
        try:
            await (self._follow_turns() if self.dialogue.turns else self._follow_scenario())
        except ConversationBroke as error:
            broken = error.broken
        result = _joined(self._taken)
        return replace(
            result,
            broken=broken or result.broken,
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
            if not isinstance(message, str):
                self._amend(stop_reason=message.reason)
                return
            if len(self._taken) >= self.spec.task.max_turns:
                raise ConversationBroke(
                    f"The simulated user wanted to go on after turn {len(self._taken)}, the last. "
                    "Raise constraints.max_turns, or say in the scenario when to stop."
                )
            going_on = await self._send(message, "simulated")

    async def _simulate(self, instruction: str | None) -> "str | UserStopped":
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
        result = await self.session.take(turn, deadline, self.until_loaded)
        if self._began_too_late(result):
            result = replace(result, broken=None)
        self._taken.append(result)
        answer = as_the_user_sees(result.reply.final_message, result.reply.transcript)
        self._exchanges.append((message, answer))
        self._records.append(
            TurnRecord(
                turn_number=len(self._taken), content=turn.prompt, response=answer, status="completed", source=source
            )
        )
        if result.broken or result.timed_out:
            limit = "The case's" if deadline == self.deadline else "The turn's"
            self._amend(status="error", reason=result.broken.message if result.broken else f"{limit} time ran out.")
            return False
        if has_triggered(result.reply.transcript, self.until_loaded):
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
        return replace(turn, prompt=message, session=session, used_before=_total_usage(self._taken))

    def _began_too_late(self, result: AgentResult) -> bool:
        """Earlier turns left so little of the case's time that the provider's silence in this one means nothing."""
        out_of_time = result.exit_code is None and anyio.current_time() >= self.deadline
        blamed = result.broken is not None and result.broken.cause == "provider" and not result.reply.broken
        earlier = sum(turn.seconds for turn in self._taken)
        return (
            out_of_time
            and blamed
            and not result.requests_failed
            and result.seconds < min(LONGEST_ORDINARY_WAIT, earlier)
        )

    def _accept(self, turn: TurnSpec) -> bool:
        """Applies the post-condition, then the captures. Returns whether the conversation goes on."""
        number, reply = len(self._records), self._records[-1].response
        if turn.post_condition and (why := _why_unmet(turn.post_condition, reply)):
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


def _source(turn: TurnSpec) -> _Source:
    return "simulated" if turn.respond else "fixed"


def _why_unmet(condition: PostConditionSpec, reply: str) -> str | None:
    """Why the reply fails the condition, or None if it meets it."""
    problems = []
    if missing := [text for text in condition.must_contain_all if text not in reply]:
        problems.append(f"lacks {listing(map(quote, missing))}")
    if condition.must_contain_any and not any(text in reply for text in condition.must_contain_any):
        problems.append(f"has none of {listing(map(quote, condition.must_contain_any))}")
    if found := [text for text in condition.must_not_contain if text in reply]:
        problems.append(f"contains {listing(map(quote, found))}")
    return f"the reply {' and '.join(problems)}" if problems else None


def captured(capture: CaptureSpec, reply: str, turn_number: int) -> str:
    value = _by_pattern(capture.pattern, reply) if capture.pattern else _by_path(capture.jsonpath or "$", reply)
    if not value.strip():
        finder = capture.pattern or capture.jsonpath
        hint = "" if capture.pattern else " The reply must begin with JSON, without a fence."
        raise ConversationBroke(
            f"Turn {turn_number} captured nothing for {{{{{capture.variable}}}}}: {finder} "
            f"finds no value in {quote(reply)}.{hint} Correct the capture, or add a post_condition to count such a "
            "reply as a failure."
        )
    return value


def _by_pattern(pattern: str, reply: str) -> str:
    # RE2 reads UTF-8, which has no lone surrogates.
    found = compile_pattern(pattern).search(well_formed(reply))
    return (found and found.group(value_group(pattern))) or ""


def _by_path(path: str, reply: str) -> str:
    try:
        value: Any = json.JSONDecoder().raw_decode(reply.lstrip())[0]
        for step in steps_of(path):
            value = None if isinstance(value, str) else value[step]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _total_usage(turns: Sequence[AgentResult]) -> Usage:
    """A figure that one turn does not know is unknown."""
    figures = {name: [getattr(turn.reply.usage, name) for turn in turns] for name in Usage.model_fields}
    return Usage(**{name: sum(values) for name, values in figures.items() if values and None not in values})


def _joined(turns: Sequence[AgentResult]) -> AgentResult:
    """Joins the turns into one result. It ends as the last turn did, but keeps the first exit code that is not 0."""
    if not turns:
        return AgentResult(Reply((), "", Usage(), tells_loads=False), {}, 0.0, None, None)
    last, replies = turns[-1], [turn.reply for turn in turns]
    reply = replace(
        last.reply,
        transcript=tuple(_numbered(replies)),
        usage=_total_usage(turns),
        model=next((reply.model for reply in replies if reply.model), None),
        # What is on offer later, the agent may have made or removed itself.
        offered=replies[0].offered,
        tells_loads=all(reply.tells_loads for reply in replies),
        notes=tuple(dict.fromkeys(note for reply in replies for note in reply.notes)),
    )
    return replace(
        last,
        reply=reply,
        lines={stream: [line for turn in turns for line in turn.lines[stream]] for stream in last.lines},
        seconds=sum(turn.seconds for turn in turns),
        exit_code=None if last.exit_code is None else next((turn.exit_code for turn in turns if turn.exit_code), 0),
    )


def _numbered(replies: Sequence[Reply]) -> Iterator[TranscriptEntry]:
    """Some agents number their calls afresh in each turn, so an id that is taken gets the turn's number."""
    taken: set[str | None] = set()
    for number, reply in enumerate(replies, 1):
        renamed: dict[str | None, str] = {old: f"{old}-turn{number}" for old in taken if old}
        for entry in reply.transcript:
            call, result = entry.tool_call, entry.tool_result
            if call:
                taken.add(call.id)
                call = call.replace(id=renamed.get(call.id, call.id))
            if result:
                result = result.replace(call_id=renamed.get(result.call_id, result.call_id))
            yield entry.replace(turn=number, tool_call=call, tool_result=result)
