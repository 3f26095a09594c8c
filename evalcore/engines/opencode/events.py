"""Reads OpenCode's JSON events, and its log for what they leave out: start-up, requests, retries and subagents."""

import re
from collections import deque

from evalcore.engines.failures import Connection, cause_of_text
from evalcore.engines.json_lines import Event, count_in, parse_event, text_of
from evalcore.engines.opencode.command import SKILL_FOLDERS
from evalcore.engines.opencode.tools import entries_of
from evalcore.engines.protocol import Activity, Reply, Turn
from evalcore.engines.startup import server_missing, skill_missing
from evalcore.records.broken import Broken
from evalcore.records.command import Stream
from evalcore.records.transcript import TranscriptEntry, Usage
from evalcore.wording import quote

AGENT = "OpenCode"
_LOG_FIELD = re.compile(r'([\w.]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')
# After a stream that ends without a reason OpenCode asks again, at once and without limit.
_MOST_CUT_STREAMS = 3


class OpenCodeReader:
    def __init__(self, turn: Turn, connection: Connection, bundled_skills: int) -> None:
        self.fatal: Broken | None = None
        self.activity: Activity = "starting"
        self._turn, self._connection, self._bundled_skills = turn, connection, bundled_skills
        self._entries = [TranscriptEntry(role="user", content=turn.prompt)]
        self._answer: list[str] = []
        self._tokens: list[object] = []
        self._model: str | None = None
        self._session: str | None = None
        self._reason: object = None
        self._cut_streams = 0
        self._delegated = False
        self._failure: Broken | None = None
        self._subagent_failures: dict[str, Broken] = {}
        self._other_output: deque[str] = deque(maxlen=8)

    def feed(self, stream: Stream, line: str) -> bool:
        if stream == "stderr" and re.match(r"(timestamp=\S+ )?level=", line):
            fields = {name: quoted or bare for name, quoted, bare in _LOG_FIELD.findall(line)}
            self._on_log(fields)
            return fields.get("level") == "ERROR"
        event = parse_event(line) if stream == "stdout" else None
        if event is None:
            self._other_output.append(line)
        else:
            self._session = self._session or text_of(event.get("sessionID")) or None
            self._on_event(event)
        return True

    def finish(self, exit_code: int | None) -> Reply:
        broken = self.fatal or self._failure or next(iter(self._subagent_failures.values()), None)
        if not broken and exit_code is not None and (exit_code or self._reason in (None, "tool-calls", "unknown")):
            broken = self._connection.crashed(exit_code, "\n".join(self._other_output))
        return Reply(
            transcript=tuple(self._entries),
            final_message="" if broken else "\n".join(self._answer),
            usage=self._usage(),
            model=self._model,
            broken=broken,
            session=self._session,
            tells_loads=not self._delegated,
        )

    def _on_event(self, event: Event) -> None:
        match event:
            case {"type": "step_start"}:
                self.activity, self._answer, self._reason = "busy", [], None
            case {"type": "text", "part": {"text": str(text)}} if text.strip():
                self._answer.append(text)
                self._entries.append(TranscriptEntry(role="assistant", content=text))
            case {"type": "tool_use", "part": {"tool": str(tool), "callID": str(call_id), "state": dict(state)}}:
                self._entries += entries_of(self._turn, tool, call_id, state)
            case {"type": "step_finish", "part": dict(part)}:
                self._on_step_finish(part)
            case {"type": "error", "error": {"name": str(name), **error}}:
                self._on_error(name, error.get("data"))

    def _on_step_finish(self, part: Event) -> None:
        self._reason = part.get("reason")
        self._tokens.append(part.get("tokens"))
        self._cut_streams = self._cut_streams + 1 if self._reason == "unknown" else 0
        # The log comes by another pipe, and may have told of the next request's failure already.
        self.activity = "retrying" if self._cut_streams or self.activity == "retrying" else "waiting"
        if self._cut_streams >= _MOST_CUT_STREAMS:
            self.fatal = self.fatal or self._connection.broken("provider", "its answers were cut short")

    def _on_error(self, name: str, details: object) -> None:
        text = (text_of(details.get("message")) if isinstance(details, dict) else "") or name
        self._entries.append(TranscriptEntry(role="error", content=text))
        cause = cause_of_text(count_in(details, "statusCode") or None, text, answered=bool(self._tokens))
        if name == "ProviderAuthError":
            cause = "credentials"
        if name == "UnknownError" and cause == "provider" and self.activity != "retrying":
            self._other_output.append(text)
        else:
            self._failure = self._failure or self._connection.broken(cause, text)

    def _on_log(self, fields: dict[str, str]) -> None:
        match fields:
            case {"message": "init", "count": count} if count.isdecimal():
                self._on_skills(int(count) - self._bundled_skills)
            case {"message": "server unavailable", "key": name}:
                down = (server_missing(AGENT, server) for server in self._turn.mcp_servers if server.name == name)
                self.fatal = self.fatal or next(down, None)
            case {"message": "stream", "mode": "subagent", "session.id": session}:
                self._delegated, self.activity = True, "busy"
                self._subagent_failures.pop(session, None)
            case {"message": "stream", "modelID": model}:
                self._model = self._model or model
            case {"message": "stream error", "error.error": text}:
                self.activity = "retrying"
                broken = self._connection.broken(cause_of_text(None, text, answered=bool(self._tokens)), text)
                if fields.get("mode") == "subagent":
                    # It stands unless the subagent asks again.
                    self._subagent_failures[fields.get("session.id", "")] = self._connection.broken("provider", text)
                elif broken.cause == "unreachable":
                    self.fatal = self.fatal or broken
            case {"level": "ERROR", "error": text} if "ModelNotFound" in text:
                self.fatal = self.fatal or self._connection.broken("model", text)

    def _on_skills(self, found: int) -> None:
        installed = {skill.name for skill in self._turn.skills if skill.tree} - {"customize-opencode"}
        if found < len(installed):
            names = ", ".join(map(quote, sorted(installed)))
            which = f"the skill {names}" if len(installed) == 1 else f"all of the skills {names}"
            self.fatal = self.fatal or skill_missing(AGENT, which, SKILL_FOLDERS[0])

    def _usage(self) -> Usage:
        """A subagent's tokens are told nowhere, and a total without them would be too low."""
        caches = [tokens.get("cache") for tokens in self._tokens if isinstance(tokens, dict)]
        cached = sum(count_in(cache, "read") for cache in caches)
        given = cached + sum(count_in(cache, "write") for cache in caches) + self._total("input")
        if self._delegated or not given:
            return Usage()
        output = self._total("output") + self._total("reasoning")
        return Usage(input_tokens=given, output_tokens=output, cached_input_tokens=cached)

    def _total(self, name: str) -> int:
        return sum(count_in(tokens, name) for tokens in self._tokens)
