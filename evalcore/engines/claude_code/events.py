"""Reads Claude Code's `stream-json` output, whose shape Qoder CLI and Qwen Code have too."""

import re
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from evalcore.engines.failures import (
    Connection,
    FailedRequest,
    cause_of,
    lasting_cause,
    server_missing,
    taken_as_command,
)
from evalcore.engines.json_lines import Event, count_in, parse_event, text_of
from evalcore.engines.protocol import Activity, Reply, Turn
from evalcore.engines.skill_reads import folder_name, read_by_shell, read_from_file
from evalcore.obstacles.loading import FAILED_COMMAND
from evalcore.obstacles.questions import ANSWER_FOLLOWS, questions_in
from evalcore.records.broken import Broken, Cause
from evalcore.records.command import Stream
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.records.trial import PLUGINS_FOLDER, SkillSpec

_CAUSES: dict[str, Cause] = {
    "authentication_failed": "credentials",
    "billing_error": "credentials",
    "model_not_found": "model",
    "rate_limit": "rate_limit",
}
# By a failed request's `api_error`, or else its message's `stop_reason`.
_DECLINED: dict[str, Cause] = {
    "prompt_too_long": "context_overflow",
    "request_too_large": "context_overflow",
    "model_context_window_exceeded": "context_overflow",
    "refusal": "refusal",
}
_NO_CONNECTION = re.compile(
    r"ECONNREFUSED|ConnectionRefused|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|CERT|Unable to connect"
)
_SUBAGENT_FAILURE = re.compile(r"Agent terminated early due to an API error.*\(error type (\w+)(?:, HTTP (\d+))?", re.S)
# These tools make model requests that the stream does not count.
_UNCOUNTED = {"WebFetch", "WebSearch", "Workflow"}
# Always listed, and never shown to the model.
_BUILT_IN_SKILL = "doctor"


class ClaudeCodeReader:
    def __init__(self, turn: Turn, connection: Connection, skill_folder: str) -> None:
        self.fatal: Broken | None = None
        self.failed_request: FailedRequest | None = None
        self._turn = turn
        self._connection = connection
        self._skill_folder = skill_folder
        self._entries: list[TranscriptEntry] = []
        self._running: dict[str, tuple[int, ToolCall]] = {}
        self._state: Activity = "starting"
        self._model: str | None = None
        self._session: str | None = None
        self._offered: dict[str, bool] = {}
        self._loaded_by_prompt: str | None = None
        self._notes: tuple[str, ...] = ()
        self._answer: tuple[object, str] = (None, "")
        self._request: Event = {}
        self._finished_requests: list[Event] = []
        self._all_requests_seen = True
        self._last_failure: Broken | None = None
        self._subagent_failure: Broken | None = None
        self._result: Event | None = None
        self._other_output: deque[str] = deque(maxlen=8)

    @property
    def activity(self) -> Activity:
        return "busy" if self._running and self._state != "retrying" else self._state

    def feed(self, stream: Stream, line: str) -> bool:
        match parse_event(line) if stream == "stdout" else None:
            case None:
                self._other_output.append(line)
            case {"type": "stream_event", "event": dict(event)}:
                self._on_stream(event)
                return False
            case {"type": "tool_progress"} as event:
                self._on_progress(event)
                return "subagent_retry" in event
            case {"type": "system"} as event:
                self._on_system(event)
            case {"type": "assistant", "message": dict(message)} as event:
                self._on_assistant(event, message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._on_tool_result(block)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._on_usage_limit(limit)
            case {"type": "result"} as event:
                self._result = event
        return True

    def finish(self, exit_code: int | None) -> Reply:
        prompt = TranscriptEntry(role="user", content=self._turn.prompt, loads_skill=self._loaded_by_prompt)
        transcript, answer = [prompt, *self._entries], self._answer[1]
        broken = self.fatal or self._broken(exit_code)
        if error := self._failed_load():
            transcript = [prompt.replace(loads_skill=None), TranscriptEntry(role="error", content=error)]
        elif self._answered_by_command() and broken is None:
            # A skill with `context: fork` answers from a subagent.
            answer = text_of((self._result or {}).get("result"))
            transcript.append(TranscriptEntry(role="assistant", content=answer))
        reply = Reply(tuple(transcript), answer, self._usage(), self._model, self._offered, broken, self._session)
        # A plugin of hooks alone has nothing to load.
        tested = [skill for skill in self._turn.skills if skill.tested]
        return replace(reply, notes=self._notes, tells_loads=not tested or not all(each.is_plugin for each in tested))

    def _on_stream(self, event: Event) -> None:
        self._state = "waiting" if event.get("type") == "message_stop" else "busy"
        match event:
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                self._request = usage
            case {"type": "message_delta", "usage": dict(usage)}:
                self._finished_requests.append(self._request | {name: count for name, count in usage.items() if count})

    def _on_progress(self, event: Event) -> None:
        """A subagent's retries show only here: one event as they begin, and one without the field as they end."""
        if "subagent_retry" in event:
            self._state = "retrying"
        elif self._state == "retrying" and "subagent_type" in event:
            self._state = "waiting"

    def _on_system(self, event: Event) -> None:
        match event:
            case {"subtype": "init"} if self._model is None:
                self._on_init(event)
            case {"subtype": "api_retry"}:
                self._on_retry(event)
            case {"subtype": "task_started", "task_type": "local_agent"}:
                self._all_requests_seen = False
                self._state = "busy" if self._state == "starting" else self._state
            case {"subtype": "compact_boundary"}:
                self._all_requests_seen = False
            case {"subtype": "task_updated", "patch": {"status": "failed", "error": str(error)}}:
                self._on_subagent_failure(error)

    def _on_init(self, event: Event) -> None:
        self._model = text_of(event.get("model")) or None
        self._session = text_of(event.get("session_id")) or None
        if isinstance(servers := event.get("mcp_servers"), list):
            self.fatal = self.fatal or self._server_not_started(servers)
            self._notes = tuple(_plugins_servers_not_started(self._turn, servers))
        if isinstance(plugins := event.get("plugins"), list) and not self._turn.session:
            self._on_plugins(plugins, event.get("plugin_errors"))
        match event:
            case {"skills": list(listed), "slash_commands": list(commands)}:
                self._offered = _offered_skills(self._turn, listed, commands)
                self._loaded_by_prompt = _loaded_by_prompt(self._turn, commands)
                # By a later turn, the agent may have changed the skill itself.
                if not self._turn.session:
                    self.fatal = self.fatal or self._skill_not_offered()

    def _on_plugins(self, listed: list[object], errors: object) -> None:
        """The agent itself would go on in silence without a plugin, or without a part of it."""
        turn, accepted = self._turn, [each.get("name") for each in listed if isinstance(each, dict)]
        # A manifest may name the skill that a control arm lacks.
        absent = [f"/{skill.target} " for skill in turn.skills if skill.plugin and not skill.tree]
        messages = (
            [text_of(each.get("message")) for each in errors if isinstance(each, dict)]
            if isinstance(errors, list)
            else []
        )
        said = [
            each.replace(f"{turn.home}/{PLUGINS_FOLDER}/", "")
            for each in messages
            if not any(path in each for path in absent)
        ]
        needed = (skill.plugin for skill in turn.skills if skill.plugin and skill.tree and not skill.neighbour)
        if refused := next((name for name in needed if name not in accepted), None):
            message = f'{self._connection.agent} does not accept the plugin "{refused}". Fix it. {" ".join(said)}'
            self.fatal = self.fatal or Broken(cause="skill_not_offered", message=message.strip())
        else:
            self._notes += tuple(f"{self._connection.agent} left out a part of a plugin. {each}" for each in said)

    def _server_not_started(self, listed: list[object]) -> Broken | None:
        """The agent itself would go on without the server."""
        statuses = {str(each.get("name")): each.get("status") for each in listed if isinstance(each, dict)}
        for server in self._turn.mcp_servers:
            if (status := statuses.get(server.name, "not listed")) != "connected":
                return server_missing(self._connection.agent, server, str(status))
        return None

    def _skill_not_offered(self) -> Broken | None:
        for skill in self._turn.skills:
            if skill.tree is not None and not skill.neighbour and self._offered.get(skill.name) is False:
                message = (
                    f'{self._connection.agent} does not list the skill "{skill.name}", installed at {skill.target}. '
                    f"It looks for {self._skill_folder}/NAME/SKILL.md: check the skill's target, include and exclude "
                    "in the suite."
                )
                return Broken(cause="skill_not_offered", message=message)
        return None

    def _on_retry(self, event: Event) -> None:
        self._state = "retrying"
        # A login's token is refreshed after the first failure, and ending the command then could lose the new one.
        refreshing = self._connection.login_command and event.get("attempt") in (1, 2)
        if event.get("error_status") in (401, 402, 403) and not refreshing:
            self.fatal = self._connection.broken("credentials", f"HTTP {event['error_status']}")
        match event:
            # The delay is the provider's Retry-After and a little more, or else Claude Code's own.
            case {"error_status": int(status), "retry_delay_ms": int(delay) | float(delay)} if (
                status == 429 or status >= 500
            ):
                self.failed_request = FailedRequest(status == 429, delay / 1000)

    def _on_usage_limit(self, limit: Event) -> None:
        """A subscription that is used up goes on working if its owner pays for more."""
        match limit:
            case {"status": "rejected", "resetsAt": int(reset) | float(reset)} if not limit.get("isUsingOverage"):
                self.failed_request = FailedRequest(limited=True, seconds=max(reset - time.time(), 0))

    def _on_subagent_failure(self, error: str) -> None:
        """The agent goes on without work that the provider owed it. What it asked of the subagent is its own doing."""
        if found := _SUBAGENT_FAILURE.match(error):
            status = int(found[2]) if found[2] else None
            cause = lasting_cause(status, error) or _CAUSES.get(found[1]) or cause_of(status, "")
            if cause not in ("model", "refusal", "context_overflow"):
                self._subagent_failure = self._connection.broken(cause, error)

    def _on_assistant(self, event: Event, message: Event) -> None:
        top_level = event.get("parent_tool_use_id") is None
        content = message.get("content")
        if message.get("model") == "<synthetic>":
            if top_level and event.get("error"):
                self._on_api_error(event, text_of(content), text_of(message.get("stop_reason")))
            return
        for block in content if isinstance(content, list) else []:
            match block:
                case {"type": "text", "text": str(text)} if top_level and text.strip() and not event.get("aborted"):
                    self._on_text(message.get("id"), text)
                case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(arguments)}:
                    call = ToolCall(name=name, id=call_id, arguments=arguments)
                    self._running[call_id] = (len(self._entries), call)
                    self._entries.append(TranscriptEntry(role="tool_call", tool_call=call))
                    self._all_requests_seen &= name not in _UNCOUNTED

    def _on_text(self, message_id: object, text: str) -> None:
        """Each block of a message is an event of its own, and the answer is the whole message."""
        self._entries.append(TranscriptEntry(role="assistant", content=text))
        same_message = message_id is not None and message_id == self._answer[0]
        self._answer = (message_id, f"{self._answer[1]}\n{text}" if same_message else text)

    def _on_api_error(self, event: Event, text: str, stop_reason: str) -> None:
        self._entries.append(TranscriptEntry(role="error", content=text))
        self._state = "retrying"
        status = count_in(event, "api_error_status") or None
        cause = (
            _why_compaction_failed(text)
            or _DECLINED.get(text_of(event.get("api_error")))
            or _DECLINED.get(stop_reason)
            or lasting_cause(status, text)
            or _CAUSES.get(text_of(event.get("error")))
            or cause_of(status, text)
        )
        # A connection lost later on is an outage, not a wrong address.
        if (
            status is None
            and not self._finished_requests
            and _NO_CONNECTION.search(f"{text} {event.get('api_error_params')}")
        ):
            cause = "unreachable"
        self._last_failure = self._connection.broken(cause, text)
        if self._last_failure.fatal:
            self.fatal = self._last_failure

    def _on_tool_result(self, block: object) -> None:
        match block:
            case {"type": "tool_result", "tool_use_id": str(call_id), **rest} if call_id in self._running:
                index, call = self._running.pop(call_id)
                content = text_of(rest.get("content"))
                if call.name == "AskUserQuestion" and ANSWER_FOLLOWS in content:
                    self._on_question(index, call)
                    return
                result = ToolResult(
                    call_id=call_id, status="error" if rest.get("is_error") else "success", content=content
                )
                loaded = _loaded_by_call(self._turn, call, result)
                self._entries[index] = TranscriptEntry(role="tool_call", tool_call=call, loads_skill=loaded)
                self._entries.append(TranscriptEntry(role="tool_result", tool_result=result))

    def _on_question(self, index: int, call: ToolCall) -> None:
        """Our hook has ended the turn, whose answer is the question, after any words that led up to it."""
        lead_in = [self._answer[1]] if index and self._entries[index - 1].role == "assistant" else []
        self._answer = (None, "\n\n".join([*lead_in, *questions_in(call)]))
        result = ToolResult(call_id=call.id, content=ANSWER_FOLLOWS)
        self._entries.append(TranscriptEntry(role="tool_result", tool_result=result))

    def _failed_load(self) -> str | None:
        """Why the skill that the prompt called by name could not be loaded. No model is asked then."""
        text = text_of((self._result or {}).get("result"))
        return text if self._loaded_by_prompt and self._answered_by_command() and FAILED_COMMAND.match(text) else None

    def _answered_by_command(self) -> bool:
        return self._result is not None and self._result.get("num_turns") == 0 and not self._answer[1]

    def _asked_model(self, result: Event) -> bool:
        return bool(result.get("model_usage_since_last_result", result.get("modelUsage")))

    def _usage(self) -> Usage:
        if self._result is not None:
            return _usage_of_result(self._result, self._turn)
        return _usage_of_requests(self._finished_requests) if self._all_requests_seen else Usage()

    def _broken(self, exit_code: int | None) -> Broken | None:
        if self._result is None:
            crashed = None if exit_code is None else self._connection.crashed(exit_code, "\n".join(self._other_output))
            return self._subagent_failure or crashed
        text = text_of(self._result.get("result") or self._result.get("errors"))
        if self._result.get("is_error") or self._result.get("subtype") != "success":
            return self._last_failure or self._connection.crashed(exit_code or 0, text)
        if self._answered_by_command() and not self._asked_model(self._result) and not self._failed_load():
            return taken_as_command(self._connection.agent, text)
        return self._subagent_failure


def _why_compaction_failed(text: str) -> Cause | None:
    """Claude Code summarises a conversation that overflows. If the provider fails that request, it is to blame."""
    _, failed, reason = text.partition("compaction failed: API Error: ")
    status = re.search(r"\b[45]\d\d\b", reason[:30])
    cause = cause_of(int(status[0]) if status else None, reason)
    return cause if failed and cause != "rejected" else None


def _plugins_servers_not_started(turn: Turn, listed: list[object]) -> Iterator[str]:
    """The trial goes on, since a plugin's skills seldom need all of its servers."""
    connected = [each.get("name") for each in listed if isinstance(each, dict) and each.get("status") == "connected"]
    for name in (name for skill in turn.skills for name in skill.named_servers if name not in connected):
        yield (
            f"The plugin's MCP server {name} did not start, so the agent lacked its tools. If it needs a network, "
            "set environment.network_policy to allow_all, or mock it in the suite under that name."
        )


def _offered_skills(turn: Turn, skills: list[object], commands: list[object]) -> dict[str, bool]:
    """From the lists in the `init` event. A skill without a description is only among the commands."""
    offered = {}
    for skill in turn.skills:
        if skill.is_plugin:
            continue
        if skill.tree is None:
            offered[skill.name] = any(name in skills for name in _names(skill) - {_BUILT_IN_SKILL})
        elif not skill.conditional and not _in_subproject(skill):
            offered[skill.name] = any(name in skills + commands for name in _names(skill))
    return offered


def _loaded_by_prompt(turn: Turn, commands: list[object]) -> str | None:
    """A prompt that starts with `/name` gets the skill's text with no event. Any other `/word` is plain text."""
    word = turn.prompt.split()[0].removeprefix("/") if turn.prompt.startswith("/") else ""
    skill = _called(turn, word)
    if skill is None or skill.tree is None:
        return _part_of_tested_plugin(turn, word) if word in commands else None
    # A plugin's skill answers to its bare name only if no other command has that name.
    is_taken = skill.plugin and word in commands and word not in _names(skill)
    return skill.name if not is_taken and any(name in commands for name in _names(skill)) else None


def _loaded_by_call(turn: Turn, call: ToolCall, result: ToolResult) -> str | None:
    succeeded = result.status == "success"
    match call.name, call.arguments:
        case "Skill", {"skill": str(name)} if succeeded:
            skill = _called(turn, name)
            return skill.name if skill else _part_of_tested_plugin(turn, name)
        case "Agent" | "Task", {"subagent_type": str(name)} if succeeded:
            return _part_of_tested_plugin(turn, name)
        case "Read", {"file_path": str(path)} if succeeded:
            return read_from_file(turn, path, result.content)
        case "Bash", {"command": str(command)}:
            output = result.content.removeprefix("(Bash completed with no output)")
            return read_by_shell(turn, command, output, succeeded=succeeded)
    return None


def _part_of_tested_plugin(turn: Turn, name: str) -> str | None:
    """Where a whole plugin is tested, the use of one of its commands or subagents is a load of it."""
    plugins = (skill for skill in turn.skills if skill.is_plugin and skill.tested and skill.tree)
    return next((each.name for each in plugins if name.removeprefix("/").startswith(f"{each.plugin}:")), None)


def _called(turn: Turn, name: str) -> SkillSpec | None:
    """A plugin's or a subproject's skill is called `owner:name`, and the first of them also by its bare name."""
    name = name.strip().removeprefix("/")
    skills = [skill for skill in turn.skills if not (skill.is_plugin or skill.shadowed)]
    exact = [skill for skill in skills if name in _names(skill)]
    owned = [skill for skill in skills if skill.plugin and f"{skill.plugin}:{name}" in _names(skill)]
    below = [skill for skill in skills if _in_subproject(skill) and name.rpartition(":")[2] in _names(skill)]
    installed = [skill for skill in owned if skill.tree]
    found = [*(skill for skill in exact if skill.tree), *installed, *exact, *below]
    return next(iter(found), None)


def _names(skill: SkillSpec) -> set[str]:
    owner = f"{skill.plugin}:" if skill.plugin else ""
    return {owner + skill.bare_name, owner + folder_name(skill)}


def _in_subproject(skill: SkillSpec) -> bool:
    """Such a skill is offered later, once the agent works in that folder."""
    parts = PurePosixPath(skill.target).parts
    return not skill.plugin and len(parts) > 3 and parts[-3:-1] == (".claude", "skills")


def _usage_of_result(result: Event, turn: Turn) -> Usage:
    """`modelUsage` includes subagents and side requests, which the result's `usage` leaves out."""
    reported = _usage_of_models(result.get("modelUsage"), result.get("total_cost_usd"))
    if turn.session is None:
        return reported
    if (since_resume := result.get("model_usage_since_last_result")) is not None:
        return _usage_of_models(since_resume)
    # After a resume, `modelUsage` is the whole session's in some versions. Too few tokens for that, and it is not.
    own = _usage_of_requests([usage] if isinstance(usage := result.get("usage"), dict) else [])
    before = turn.used_before and turn.used_before.tokens
    if before and own.tokens and reported.tokens and own.tokens <= reported.tokens < before + own.tokens:
        return reported
    return own


def _usage_of_models(by_model: object, cost: object = None) -> Usage:
    """Without a total `cost`, the models' own are added up."""
    models = [model for model in by_model.values() if isinstance(model, dict)] if isinstance(by_model, dict) else []
    if cost is None:
        costs = [price for model in models if isinstance(price := model.get("costUSD"), int | float)]
        cost = sum(costs) if len(costs) == len(models) else None
    # For a model without a price, Claude Code reports a cost at another model's price.
    priced = all(model.get("costBasis") != "unknown" for model in models)
    names = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")
    fresh, written, cached, output = (sum(count_in(model, name) for model in models) for name in names)
    return _usage(fresh, written, cached, output, cost if priced and isinstance(cost, int | float) else None)


def _usage_of_requests(requests: list[Event]) -> Usage:
    names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
    fresh, written, cached, output = (sum(count_in(request, name) for request in requests) for name in names)
    return _usage(fresh, written, cached, output, None)


def _usage(fresh: int, written: int, cached: int, output: int, cost: float | None) -> Usage:
    # No request is without input, so zero means that the provider did not tell.
    if not fresh + written + cached:
        return Usage()
    return Usage(input_tokens=fresh + written + cached, output_tokens=output, cached_input_tokens=cached, cost_usd=cost)
