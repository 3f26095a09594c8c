"""Turns the agent's events into a reply."""

from collections import deque
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from evalcore.engines.local.events import Answer, Choice, Delta, Event, Failure, Loading, Ready
from evalcore.engines.protocol import Activity, Reply, Turn
from evalcore.records.broken import Broken
from evalcore.records.command import Stream
from evalcore.records.transcript import ToolCall, TranscriptEntry, Usage
from evalcore.wording import count, shorten


class LocalReader:
    # The process ends by itself as soon as anything goes wrong.
    fatal: Broken | None = None

    def __init__(self, turn: Turn, model: str, file: Path) -> None:
        self._turn = turn
        self._model = model
        self._file = file
        self._events: TypeAdapter[Event] = TypeAdapter(Event)
        self._loading = False
        self._ready: Ready | None = None
        self._choice: Choice | None = None
        self._answer: Answer | None = None
        self._failure: Broken | None = None
        self._text = ""
        self._complaints: deque[str] = deque(maxlen=4)

    @property
    def activity(self) -> Activity:
        return "busy" if self._ready else "starting"

    def feed(self, stream: Stream, line: str) -> bool:
        if stream == "stderr":
            self._complaints.append(shorten(line.strip(), 300))
            return True
        try:
            event = self._events.validate_json(line)
        except ValidationError:
            return True
        self._take(event)
        return not isinstance(event, Delta)

    def finish(self, exit_code: int | None) -> Reply:
        ready = self._ready
        return Reply(
            transcript=self._transcript(),
            final_message=self._text,
            usage=self._usage(),
            model=self._model,
            offered={skill.name: skill.name in ready.skills for skill in self._turn.skills} if ready else {},
            broken=self._failure or self._crash(exit_code),
        )

    def _take(self, event: Event) -> None:
        match event:
            case Loading():
                self._loading = True
            case Ready():
                self._ready = event
            case Choice():
                self._choice = event
            case Delta():
                self._text += event.text
            case Answer():
                self._answer, self._text = event, event.text
            case Failure():
                self._failure = event.broken

    def _transcript(self) -> tuple[TranscriptEntry, ...]:
        entries = [TranscriptEntry(role="user", content=self._turn.prompt)]
        if self._choice and (skill := self._choice.skill):
            call = ToolCall(name="choose_skill", arguments={"skill": skill})
            entries.append(TranscriptEntry(role="tool_call", tool_call=call, loads_skill=skill))
        if self._text or self._answer:
            entries.append(TranscriptEntry(role="assistant", content=self._text))
        if self._answer and self._answer.cut:
            limit = count(self._answer.tokens.output, "token")
            entries.append(
                TranscriptEntry(role="error", content=f"The answer was cut at {limit} (engine.kwargs.max_tokens).")
            )
        return tuple(entries)

    def _usage(self) -> Usage:
        if not self._answer:
            return Usage()
        calls = [event.tokens for event in (self._choice, self._answer) if event]
        return Usage(
            input_tokens=sum(call.input for call in calls),
            output_tokens=sum(call.output for call in calls),
            cached_input_tokens=sum(call.cached for call in calls),
        )

    def _crash(self, exit_code: int | None) -> Broken | None:
        if exit_code is None or (exit_code == 0 and self._answer):
            return None
        said = " ".join(self._complaints) or "no message"
        if self._loading and not self._ready:
            return Broken(
                cause="model",
                message=f"llama.cpp could not load {self._file} (exit code {exit_code}: {said}). "
                "Check that it is a complete GGUF file of a chat model and that it fits in memory. "
                "A downloaded model is fetched again once you delete it.",
            )
        return Broken(
            cause="engine",
            message=f"The local model's process failed (exit code {exit_code}: {said}). "
            "If memory ran out, lower engine.kwargs.context_size.",
        )
