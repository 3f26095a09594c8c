"""Turns the events of program.py into a reply."""

import json
from collections import deque

from evalcore.engines.failures import Connection, cause_of_text
from evalcore.engines.json_lines import Event, count_in, parse_event, text_of
from evalcore.engines.own_agent import OwnAgent
from evalcore.engines.protocol import Activity, Reply, Turn
from evalcore.engines.skill_reads import read_by_shell
from evalcore.records.broken import Broken
from evalcore.records.command import Stream
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.wording import count, quote, shorten


class OwnAgentReader:
    def __init__(self, turn: Turn, agent: OwnAgent, connection: Connection) -> None:
        self.fatal: Broken | None = None
        self.activity: Activity = "starting"
        self._turn, self._agent, self._connection = turn, agent, connection
        # A trial's HOME holds one session, so in place of its name, each reply hands on the number of its turn.
        self._number = int(turn.session or 0) + 1
        self._entries = [TranscriptEntry(role="user", content=turn.prompt)]
        self._offered: dict[str, bool] = {}
        self._usages: list[object] = []
        self._failure: Broken | None = None
        self._model: str | None = None
        self._said = self._unfinished = ""
        self._notes: list[str] = []
        self._done = False
        self._other_output: deque[str] = deque(maxlen=8)

    def feed(self, stream: Stream, line: str) -> bool:
        event = parse_event(line) if stream == "stdout" else None
        match event:
            case {"type": "delta", "text": str(text)}:
                self.activity, self._failure = "busy", None
                self._unfinished += text
                return False
            case {"type": "request"}:
                self._on_request()
            case {"type": "failed", "status": int() | None as status, "error": error}:
                self.activity, self._unfinished = "retrying", ""
                self._failure = self.explain(status, error)
                self.fatal = None if self._failure.is_outage else self._failure
            case {"type": "message", "text": str(text)} if event:
                self.on_message(text, event)
            case dict():
                self._on_step(event)
            case None:
                self._other_output.append(shorten(line, 300))
        return True

    def finish(self, exit_code: int | None) -> Reply:
        broken = self.fatal
        if exit_code is not None and not broken and not (self._done and exit_code == 0):
            broken = self._failure or self._crash(exit_code)
        unfinished = [TranscriptEntry(role="assistant", content=self._unfinished)] if self._unfinished else []
        return Reply(
            transcript=(*self._entries, *unfinished),
            final_message="" if broken else self._unfinished or self._said,
            usage=self._usage(),
            model=self._model,
            offered=dict(self._offered),
            broken=broken,
            session=str(self._number) if self._done and self._agent.has_tools and self._turn.stores_session else None,
            notes=tuple(self._notes),
        )

    def explain(self, status: int | None, error: object) -> Broken:
        """`error` is the endpoint's answer, as JSON where it is that."""
        whole = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
        # The gateway tells the runner itself if nothing accepts the connection.
        cause = cause_of_text(status, whole, answered=True)
        said = " ".join(filter(None, (str(status or ""), message_in(error) or whole)))
        if cause != "rejected":
            return self._connection.broken(cause, said)
        # The usual advice is to try the agent by itself, which nobody can do with this one.
        fix = "Check that the server speaks Chat Completions for this model."
        if self._agent.has_tools:
            fix += ' If the model cannot call tools, set engine.kwargs.tools to "false".'
        message = f"{self._connection.base_url} rejected the agent's request: {quote(said, 400)}. {fix}"
        return Broken(cause=cause, message=message)

    def on_message(self, text: str, event: Event) -> None:
        self.activity, self._failure, self._said, self._unfinished = "busy", None, text, ""
        self._usages.append(event.get("usage"))
        self._model = self._agent.model if self._agent.embedded else text_of(event.get("model")) or self._agent.model
        if text.strip():
            self._entries.append(TranscriptEntry(role="assistant", content=text))
        if event.get("finish_reason") == "content_filter":
            self.fatal = self._connection.broken("refusal", "finish_reason: content_filter")
        elif event.get("finish_reason") == "length":
            tokens = count_in(event.get("usage"), "completion_tokens")
            where = f" at {count(tokens, 'token')}" if tokens else ""
            limit = "engine.kwargs.max_tokens" if self._agent.embedded else "the endpoint's limit"
            self._entries.append(TranscriptEntry(role="error", content=f"The answer was cut{where} ({limit})."))
            if self._agent.has_tools:
                self._notes = [f"Some answers were cut short by {limit}, so a call may not have been made."]

    def _crash(self, exit_code: int) -> Broken:
        said = f": {quote(' '.join(self._other_output), 600)}" if self._other_output else ""
        fix = (
            "The last command in its transcript may have killed it."
            if self._entries[-1].tool_call
            else "If it runs in an image, check that python3 there is version 3.8 or later, and is not mocked."
        )
        return Broken(cause="engine", message=f"The agent ended with exit code {exit_code} and no result{said}. {fix}")

    def _on_request(self) -> None:
        if self._agent.embedded:
            # It has no provider that could be silent, and a long prompt takes it minutes to read.
            self.activity = "busy"
        elif self.activity == "busy":
            self.activity = "waiting"

    def _on_step(self, event: Event) -> None:
        match event:
            case {"type": "ready", "skills": list(names)} if not self._turn.session:
                self._offered = {skill.name: skill.name in names for skill in self._turn.skills}
            case {"type": "choice", "skill": str(name)}:
                call = ToolCall(name="choose_skill", arguments={"skill": name})
                self._entries.append(TranscriptEntry(role="tool_call", tool_call=call, loads_skill=name))
            case {"type": "no_choice", "text": str(text)}:
                message = f"Asked to choose a skill, the model replied {quote(text)}. Try another model."
                self.fatal = Broken(cause="engine", message=message)
            case {"type": "call", "name": str(name), "arguments": dict(arguments)}:
                # Some servers give every answer's call the same id, so theirs are of no use here.
                call = ToolCall(name=name, id=f"call_{self._number}_{len(self._entries)}", arguments=arguments)
                self._entries.append(TranscriptEntry(role="tool_call", tool_call=call))
            case {"type": "result", "content": str(content), "failed": bool(failed)}:
                self._on_result(content, failed=failed)
            case {"type": "out_of_steps"}:
                limit = f"{count(self._agent.max_steps, 'step')} (engine.kwargs.max_steps)"
                self._entries.append(TranscriptEntry(role="error", content=f"The agent was stopped after {limit}."))
                self._notes.append(f"Some trials were stopped after {limit}, and graded on what they had done by then.")
            case {"type": "done"}:
                self._done = True

    def _on_result(self, content: str, *, failed: bool) -> None:
        if not (call := self._entries[-1].tool_call):
            return
        match call.name, call.arguments:
            case "load_skill", {"name": str(name)} if not failed:
                loaded: str | None = name
            case "bash", {"command": str(command)}:
                loaded = read_by_shell(self._turn, command, content.removeprefix("(no output)"), succeeded=not failed)
            case _:
                loaded = None
        self._entries[-1] = self._entries[-1].replace(loads_skill=loaded)
        result = ToolResult(call_id=call.id, status="error" if failed else "success", content=content)
        self._entries.append(TranscriptEntry(role="tool_result", tool_result=result))

    def _usage(self) -> Usage:
        """Unknown unless every finished request told its tokens. Those of a choice alone would mislead."""
        told = self._usages and all(count_in(each, "prompt_tokens") for each in self._usages)
        if not told or not (self._agent.has_tools or self._done):
            return Usage()
        details = [each.get("prompt_tokens_details") for each in self._usages if isinstance(each, dict)]
        return Usage(
            input_tokens=sum(count_in(each, "prompt_tokens") for each in self._usages),
            output_tokens=sum(count_in(each, "completion_tokens") for each in self._usages),
            cached_input_tokens=sum(count_in(each, "cached_tokens") for each in details) if any(details) else None,
        )


def message_in(error: object) -> str:
    match error:
        case {"error": {"message": str(message)}} | {"error": str(message)} | {"message": str(message)}:
            return message
    return ""
