"""Reads the output of `codex exec --json`, and Codex's telemetry log on stderr.

The JSON events show neither a streaming answer nor the model's name, and their token totals leave out subagents.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from evalcore.engines.failures import Connection, FailedRequest, cause_of, lasting_cause, pause_in_words
from evalcore.engines.json_lines import Event, log_fields, parse_event, text_of
from evalcore.engines.protocol import Activity, Reply, Turn
from evalcore.engines.skill_reads import read_by_shell
from evalcore.obstacles.denials import DENIED_BY_CODEX
from evalcore.records.broken import Broken, Cause
from evalcore.records.command import Stream
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.wording import quote

_SKILL_FOLDERS = ((".agents", "skills"), (".codex", "skills"))
_MENTION = re.compile(r"\$([\w:-]+)", re.ASCII)
_SKILL_ERROR = re.compile(r"\S+Z ERROR \S+ failed to load skill (.*)/SKILL\.md: (.*)")
_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
# Codex words some failed requests itself, and leaves out the status.
_WORDINGS: dict[Cause, re.Pattern[str]] = {
    "credentials": re.compile(r"^Quota exceeded|token could not be refreshed|(log|sign) in again|upgrade to Plus"),
    "rate_limit": re.compile(r"hit your usage limit|[Rr]ate limit (reached|exceeded)"),
}
_SERVER_FAILURE = re.compile(r"required MCP servers failed to initialize: (.*)")
_LOG_LINE = re.compile(r"\S+Z +INFO (?:\S+ )?codex_otel\.(?:log_only|trace_safe): (.*)")
_COUNTS = ("input_token_count", "output_token_count", "cached_token_count")
_NOT_ARGUMENTS = {"id", "type", "status"}
_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
_QUESTION_TOOL = "request_user_input_async"


class CodexReader:
    def __init__(self, turn: Turn, connection: Connection) -> None:
        self.fatal: Broken | None = None
        self.failed_request: FailedRequest | None = None
        self._turn = turn
        self._connection = connection
        self._log = _Log()
        self._entries: list[TranscriptEntry] = []
        self._running: dict[str, int] = {}
        self._state: Activity = "starting"
        self._offered: dict[str, bool] = {}
        self._session: str | None = None
        self._answer = ""
        self._addressed_to_user: list[int] = []
        self._completed = False
        self._reported_usage = Usage()
        self._failure: str | None = None
        self._other_output: deque[str] = deque(maxlen=8)

    @property
    def activity(self) -> Activity:
        """Without the log, a streaming answer cannot be told from silence, and counts as silence."""
        return self._log.activity or ("busy" if self._running else self._state)

    def feed(self, stream: Stream, line: str) -> bool:
        status, denials = self._log.status, self._log.denials
        if stream == "stderr" and self._log.feed(line):
            if self._log.status == 429 != status:
                self.failed_request = FailedRequest(limited=True)
            if self._log.denials > denials:
                self._entries.append(DENIED_BY_CODEX)
            return False
        match parse_event(line) if stream == "stdout" else None:
            case None:
                self._on_other_output(line)
            case {"type": "item.started" | "item.completed" as stage, "item": {"id": str(), "type": str()} as item}:
                self._on_item(item, completed=stage == "item.completed")
            case {"type": "thread.started", "thread_id": str(session)}:
                self._session = session
            case {"type": "error", "message": str(message)}:
                self._on_error(message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._failure = message
                self._entries.append(TranscriptEntry(role="error", content=message))
            case {"type": "turn.completed"} as event:
                self._completed = True
                self._reported_usage = _usage_of(event, self._turn)
        return True

    def finish(self, exit_code: int | None) -> Reply:
        prompt = TranscriptEntry(role="user", content=self._turn.prompt, loads_skill=self._mentioned_skill())
        usage = max(self._log.usage, self._reported_usage, key=lambda known: known.tokens or 0)
        broken = self.fatal or self._broken(exit_code)
        return Reply(
            (prompt, *self._with_questions()),
            self._answer,
            usage,
            self._log.model,
            self._offered,
            broken,
            self._session,
        )

    def _with_questions(self) -> Iterator[TranscriptEntry]:
        """A question put by the tool is printed like a final answer. Only the log tells that the tool was called."""
        questions = self._addressed_to_user[: self._log.questions]
        for index, entry in enumerate(self._entries):
            if index in questions:
                arguments = {"questions": [{"question": entry.content}]}
                call = ToolCall(name=_QUESTION_TOOL, id=f"question_{index}", arguments=arguments)
                yield TranscriptEntry(role="tool_call", tool_call=call)
                yield TranscriptEntry(role="tool_result", tool_result=ToolResult(call_id=call.id))
            else:
                yield entry

    def _on_other_output(self, line: str) -> None:
        self._other_output.append(line)
        if self._turn.mcp_servers and not self._log.answered:
            self.fatal = self.fatal or _server_not_started(line)
        found = _SKILL_ERROR.fullmatch(line)
        # Later errors are about files that the agent has changed.
        if not found or self._log.answered or self._turn.session:
            return
        for skill in self._turn.skills:
            if skill.tree is not None and PurePosixPath(found[1]) == self._turn.workspace / skill.target:
                self._offered[skill.name] = False
                message = f'Codex did not load the skill "{skill.name}": {found[2]}. Correct its SKILL.md.'
                if not skill.neighbour:
                    self.fatal = Broken(cause="skill_not_offered", message=message)

    def _on_item(self, item: Event, *, completed: bool) -> None:
        # An error item is a warning, such as the one about a model's unknown name.
        if item["type"] == "error":
            return
        self._state = "waiting"
        if item["type"] == "agent_message":
            if completed and (text := text_of(item.get("text"))).strip():
                self._answer = text
                if item.get("phase") == "final_answer":
                    self._addressed_to_user.append(len(self._entries))
                self._entries.append(TranscriptEntry(role="assistant", content=text))
        elif item["type"] != "reasoning":
            self._on_tool(item, completed=completed)

    def _on_tool(self, item: Event, *, completed: bool) -> None:
        call = _tool_call(item)
        if item["id"] not in self._running:
            self._running[item["id"]] = len(self._entries)
            self._entries.append(TranscriptEntry(role="tool_call", tool_call=call))
        if completed:
            result = _tool_result(item)
            command = text_of(item.get("command"))
            loaded = read_by_shell(self._turn, command, result.content, succeeded=result.status == "success")
            self._entries[self._running.pop(item["id"])] = TranscriptEntry(
                role="tool_call", tool_call=call, loads_skill=loaded
            )
            self._entries.append(TranscriptEntry(role="tool_result", tool_result=result))

    def _on_error(self, message: str) -> None:
        """Codex has already tried to refresh a login when it reports the failure."""
        self._state = "retrying"
        if (cause := self._cause(message, None)) in ("credentials", "spending_cap"):
            self.fatal = self.fatal or self._connection.broken(cause, message)
        elif (cause := self._cause(message, self._log.status)) in ("rate_limit", "provider"):
            self.failed_request = FailedRequest(cause == "rate_limit", pause_of(message))

    def _cause(self, message: str, last_status: int | None) -> Cause:
        if stated := _STATUS.search(message):
            return cause_of(int(stated[1]), message)
        # A connection lost later on is an outage, not a wrong address.
        if re.search("^Connection failed|error sending request", message) and not self._log.answered:
            return "unreachable"
        worded = (cause for cause, wording in _WORDINGS.items() if wording.search(message))
        return lasting_cause(last_status, message) or next(worded, None) or cause_of(last_status, message)

    def _mentioned_skill(self) -> str | None:
        """`$name` anywhere in the prompt gets the skill's text with no event. The tested skill is named first."""
        mentions = _MENTION.findall(self._turn.prompt)
        for skill in sorted(self._turn.skills, key=lambda skill: not skill.tested):
            found = skill.tree is not None and PurePosixPath(skill.target).parts[:2] in _SKILL_FOLDERS
            if found and skill.name in mentions and self._offered.get(skill.name, True):
                return skill.name
        return None

    def _broken(self, exit_code: int | None) -> Broken | None:
        if self._failure is not None:
            return self._connection.broken(self._cause(self._failure, self._log.status), self._failure)
        # The agent goes on without work that the provider owed it. A badly chosen model is its own fault.
        if (status := self._log.failed_subagent_status) and status not in (400, 404, 413):
            return self._connection.broken(cause_of(status, ""), f"A subagent's request failed (HTTP {status})")
        if self._completed or exit_code is None:
            return None
        return self._connection.crashed(exit_code, "\n".join(self._other_output))


class _Log:
    """Follows the telemetry log. `activity` is None until it has told of a request. `status` is the last one's."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.status: int | None = None
        self.answered = False
        self.questions = self.denials = 0
        self.failed_subagent_status: int | None = None
        self._statuses: dict[str | None, int | None] = {}
        self._failing = False
        self._streaming: set[str | None] = set()
        self._running: set[str | None] = set()
        self._tokens: Counter[str] = Counter()

    @property
    def activity(self) -> Activity | None:
        if not self._statuses:
            return None
        if self._streaming or self._running:
            return "busy"
        if self._failing:
            return "retrying"
        return "waiting" if self.answered else "starting"

    @property
    def usage(self) -> Usage:
        if not self._tokens["input_token_count"]:
            return Usage()
        given, produced, cached = (self._tokens[name] for name in _COUNTS)
        return Usage(input_tokens=given, output_tokens=produced, cached_input_tokens=cached)

    def feed(self, line: str) -> bool:
        """Returns whether the line is the log's. Such lines can name the user's account, so they are not stored."""
        found = _LOG_LINE.fullmatch(line)
        if not found:
            return False
        fields = log_fields(found[1])
        self.model = self.model or fields.get("model")
        match fields.get("event.name"):
            case "codex.api_request" if fields.get("endpoint", "/responses").startswith("/responses"):
                self._on_request(fields)
            case "codex.sse_event" if "codex_otel.log_only: " in line:
                self._on_stream(fields)
            # While the agent waits for a subagent, the subagent's own lines tell what is going on.
            case "codex.tool_call_received" if fields.get("tool_source") == "direct":
                if fields.get("tool_name") != "wait_agent":
                    self._running.add(fields.get("call_id"))
            case "codex.sandbox_outcome" if fields.get("outcome") == "denied":
                self.denials += 1
            case "codex.tool_result" if fields.get("tool_name") == _QUESTION_TOOL and fields.get("success") == "true":
                self.questions += 1
                self._running.discard(fields.get("call_id"))
            case "codex.tool_result" | "codex.tool_result_ready":
                self._running.discard(fields.get("call_id"))
            case "codex.multi_agent.turn.lifecycle" if fields.get("status") == "failed":
                self.failed_subagent_status = self._statuses.get(fields.get("conversation.id"))
        return True

    def _on_request(self, fields: dict[str, str]) -> None:
        status = fields.get("http.response.status_code", "")
        self.status = int(status) if status.isdecimal() else None
        self._statuses[fields.get("conversation.id")] = self.status
        self._failing |= self.status != 200
        self._streaming.discard(fields.get("conversation.id"))

    def _on_stream(self, fields: dict[str, str]) -> None:
        kind = fields.get("event.kind")
        self._failing = "error.message" in fields or kind in ("response.failed", "response.incomplete")
        self.answered = True
        if self._failing or kind == "response.completed":
            self._streaming.discard(fields.get("conversation.id"))
        else:
            self._streaming.add(fields.get("conversation.id"))
        self._tokens.update({name: int(fields[name]) for name in _COUNTS if fields.get(name, "").isdecimal()})


def _usage_of(event: Event, turn: Turn) -> Usage:
    """The event counts the whole session."""
    before = turn.used_before or Usage()
    if turn.session and before.tokens is None:
        return Usage()
    match event.get("usage"):
        case {"input_tokens": int(given), "output_tokens": int(produced), "cached_input_tokens": int(cached)} if given:
            return Usage(
                input_tokens=max(given - (before.input_tokens or 0), 0),
                output_tokens=max(produced - (before.output_tokens or 0), 0),
                cached_input_tokens=max(cached - (before.cached_input_tokens or 0), 0),
            )
    return Usage()


def _server_not_started(line: str) -> Broken | None:
    if found := _SERVER_FAILURE.search(line):
        message = f"Codex could not start an MCP server: {quote(found[1], 400)}. Check its command or endpoint."
        return Broken(cause="mcp", message=message)
    return None


def _tool_call(item: Event) -> ToolCall:
    """The names are those that skill-up's suites use."""
    match item:
        case {"type": "command_execution", "command": command}:
            name, arguments = "command_execution", {"command": command}
        case {"type": "mcp_tool_call", "server": server, "tool": tool}:
            given = item.get("arguments")
            name, arguments = f"mcp__{server}__{tool}", given if isinstance(given, dict) else {}
        case _:
            name, arguments = item["type"], {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
    return ToolCall(name=name, id=item["id"], arguments=arguments)


def _tool_result(item: Event) -> ToolResult:
    failed = item.get("status", "completed") != "completed" or item.get("exit_code") or item.get("error")
    return ToolResult(call_id=item["id"], status="error" if failed else "success", content=_output(item))


def _output(item: Event) -> str:
    match item:
        case {"aggregated_output": str(text)} | {"error": {"message": str(text)}}:
            return text
        case {"result": {"content": [_, *_] as content}}:
            return text_of(content)
        case {"result": {"structured_content": dict(content)}}:
            return json.dumps(content, ensure_ascii=False)
    return ""


def pause_of(message: str) -> float | None:
    """How long a limit lasts, by Codex's words, since neither its events nor its log have the Retry-After header.

    A subscription's limit ends at a local time, cut to the minute, which has no date if it is today's.
    """
    if found := _RESET.search(message):
        now = datetime.now().astimezone()
        day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
        with suppress(ValueError, OverflowError):
            reset = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").astimezone()
            return max((reset + timedelta(minutes=1) - now).total_seconds(), 0.0)
    return pause_in_words(message)
