"""The engine `qwen_code`: the Qwen Code CLI, on any endpoint that speaks Chat Completions."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from evalcore.engines.claude_code.events import ClaudeCodeReader
from evalcore.engines.credentials import (
    Endpoint,
    no_credentials,
    no_model,
    public_url,
    read_json,
    resolve,
    setting_in,
    user_home,
)
from evalcore.engines.failures import Connection, cause_of_text, server_missing, skill_missing, taken_as_command
from evalcore.engines.json_lines import Event, count_in, parse_event, text_of
from evalcore.engines.launch import hiding, mcp_config
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Activity, Capabilities, CliEngine, EngineRequest, EventReader, Reply, Turn
from evalcore.engines.skill_reads import read_by_shell, read_from_file, skill_called
from evalcore.engines.unused_settings import selecting_in, selecting_variables, unused_notice
from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.command import Command, Stream
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.records.trial import EngineSpec
from evalcore.wording import quote

# In the trial's HOME, Qwen Code would load the decoy ~/.env. Its commands and servers get that HOME back.
_OWN_HOME = ".cache/qwen-home"
_MCP_FILE = f"{_OWN_HOME}/launch-mcp.json"
_ENDPOINT_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL")
_ENV = {
    "QWEN_CODE_SUPPRESS_YOLO_WARNING": "1",
    "QWEN_CODE_NO_RELAUNCH": "1",
    "QWEN_CODE_DISABLE_CRON": "1",
    # Otherwise the first request may go out before the servers' tools are known.
    "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",
}
# These wait for a later time, or reach the user's other sessions.
_REMOVED_TOOLS = ("list_agents", "loop_wakeup", "monitor", "send_message")
_AGENT = "Qwen Code"
_SKILL_FOLDERS = (".qwen/skills", ".agents/skills")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens")
_SHELL_REPORT = re.compile(r"\ACommand: .*?\nDirectory: .*?\nOutput: (.*)\nError: ", re.S)


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    return QwenCode(request, environ)


class QwenCode:
    capabilities = Capabilities(skill_folders=_SKILL_FOLDERS, resumes=True, takes_mcp_servers=True)

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        self.program = program_for(request, environ)
        credentials = resolve(request, environ, "openai", ("OPENAI_API_KEY",))
        if not (credentials.key or credentials.elsewhere):
            raise no_credentials(
                f"{_AGENT} has no credentials, and its own login is not used. Set OPENAI_API_KEY and OPENAI_BASE_URL",
                "OPENAI_API_KEY",
                "OPENAI_BASE_URL",
            )
        file = Path(environ.get("QWEN_HOME") or user_home(environ) / ".qwen", "settings.json")
        settings, choice = read_json(file), credentials.choice
        # With another type, the model is one of a provider that trials do not reach.
        speaks_openai = setting_in(settings, "security", "auth", "selectedType") in (None, "openai")
        if speaks_openai:
            choice = choice.or_else(setting_in(settings, "model", "name"), file)
        if not choice.name:
            raise no_model(f"{_AGENT} needs a model's name.", "openai")
        self._model, self._endpoint = choice.name, Endpoint.of(credentials)
        self.spec = EngineSpec(
            name="qwen_code",
            version=self.program.version,
            provider=credentials.provider,
            model=self._model,
            base_url=public_url(self._endpoint.url),
        )
        upstream = self._endpoint.upstream("/chat/completions", environ) if request.isolated else None
        source = self._endpoint.source
        unused = [
            name for name in selecting_in(settings) if not (speaks_openai and name == "security.auth.selectedType")
        ]
        places = {"your environment": selecting_variables(environ, "QWEN_"), str(file): unused}
        notices = (*unused_kwargs(request, ()), *unused_notice(_AGENT, source, places))
        self.access = Access(source, self._endpoint.secrets, notices, upstream=upstream, model_source=choice.source)

    def prepare(self, progress: Progress) -> None:
        """Qwen Code needs no preparation."""

    def command(self, turn: Turn) -> Command:
        return _build_command(self.program.path, self._endpoint.behind(turn.gateway), self._model, turn)

    def reader(self, turn: Turn) -> EventReader:
        return QwenCodeReader(turn, Connection(_AGENT, self.access.source, self.spec.base_url))


def _build_command(program: str, endpoint: Endpoint, model: str, turn: Turn) -> Command:
    argv = (
        program,
        "--auth-type=openai",
        f"--model={model}",
        "--output-format=stream-json",
        "--include-partial-messages",
        "--approval-mode=yolo",
        f"--mcp-config={turn.home / _MCP_FILE}",
        *([f"--resume={turn.session}"] if turn.session else []),
    )
    # Qwen Code reads a .env file from any trusted folder above the workspace.
    trust = {str(folder): "DO_NOT_TRUST" for folder in turn.workspace.parents} | {str(turn.workspace): "TRUST_FOLDER"}
    told = dict(zip(_ENDPOINT_VARIABLES, (endpoint.key, endpoint.url, model), strict=True))
    command = Command(
        argv,
        stdin=turn.prompt,
        env={**_ENV, **told, "HOME": str(turn.home / _OWN_HOME)},
        unset_prefixes=("QWEN_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "DASHSCOPE_", endpoint.key_variable),
        home_files={
            f"{_OWN_HOME}/.qwen/settings.json": json.dumps(_settings(turn)),
            f"{_OWN_HOME}/.qwen/trustedFolders.json": json.dumps(trust),
            _MCP_FILE: mcp_config(turn, "httpUrl", *_ENDPOINT_VARIABLES),
        },
    )
    return hiding(command, turn, *_ENDPOINT_VARIABLES)


def _settings(turn: Turn) -> dict[str, object]:
    # Each name is tried in the folders above too. Going up and down again leads somewhere from the workspace alone.
    last = turn.workspace.parts[1:][-2:]
    here = "../" * len(last) + "/".join(last)
    return {
        "general": {
            "enableAutoUpdate": False,
            "preventSystemSleep": False,
            "chatRecording": turn.stores_session,
        },
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"folderTrust": {"enabled": True}},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False, "enableAutoSkill": False},
        "skills": {"disabledLevels": ["bundled"]},
        "context": {"fileName": [f"{here}/QWEN.md", f"{here}/AGENTS.md"]},
        "model": {"generationConfig": {"maxRetries": 1}},
        "tools": {
            # Without it, a fast command's output is sometimes lost.
            "shell": {"enableInteractiveShell": True},
            "disabled": [*_REMOVED_TOOLS, *([] if turn.network else ["web_search"])],
        },
    }


class QwenCodeReader:
    """Reads `stream-json` output. Its messages have Claude Code's shape; start-up, errors and tokens differ."""

    def __init__(self, turn: Turn, connection: Connection) -> None:
        self.fatal: Broken | None = None
        self._turn, self._connection = turn, connection
        self._messages = ClaudeCodeReader(replace(turn, skills=(), mcp_servers=()), connection, _SKILL_FOLDERS[0])
        self._init: Event = {}
        self._offered: dict[str, bool] = {}
        self._requests: list[object] = []
        self._retrying = self._answered = self._delegated = False
        self._result: Event | None = None
        self._other_output: deque[str] = deque(maxlen=8)

    @property
    def activity(self) -> Activity:
        return "retrying" if self._retrying else self._messages.activity

    def feed(self, stream: Stream, line: str) -> bool:
        match parse_event(line) if stream == "stdout" else None:
            case None:
                self._other_output.append(line)
            case {"type": "stream_event", "event": {"type": "goal_state"}}:
                return False
            case {"type": "stream_event", "event": {"type": kind}}:
                self._retrying &= kind != "content_block_delta"
                self._messages.feed(stream, line)
                return False
            case {"type": "system", "subtype": "init"} as event if not self._init:
                self._on_init(event)
            case {"type": "system", "subtype": "retry"}:
                self._retrying = True
            case {"type": "system", "subtype": "task_started"}:
                self._delegated = True
            case {"type": "assistant", "message": dict(message)} as event:
                self._on_assistant(event, message)
            case {"type": "user"}:
                self._messages.feed(stream, line)
            case {"type": "result"} as event:
                self._result = event
        return True

    def finish(self, exit_code: int | None) -> Reply:
        said = self._messages.finish(None)
        broken = self.fatal or self._broken(exit_code)
        return Reply(
            transcript=tuple(self._with_loads(said.transcript)),
            final_message="" if broken else text_of((self._result or {}).get("result")) or said.final_message,
            usage=self._usage(),
            model=text_of(self._init.get("model")) or None,
            offered=dict(self._offered),
            broken=broken,
            session=text_of(self._init.get("session_id")) or None,
            # The calls of a subagent in the background are not in the stream.
            tells_loads=not self._delegated,
        )

    def _on_init(self, event: Event) -> None:
        self._init = event
        if isinstance(commands := event.get("slash_commands"), list):
            # Skills are listed among Qwen Code's own commands, so a name there proves nothing in a control arm.
            installed = [skill for skill in self._turn.skills if skill.tree and not skill.conditional]
            self._offered = {skill.name: skill.name in commands for skill in installed}
            needed = (skill.name for skill in installed if not skill.neighbour)
            if missing := next((name for name in needed if not self._offered[name]), None):
                self.fatal = skill_missing(_AGENT, f"the skill {quote(missing)}", _SKILL_FOLDERS[0])
        if isinstance(listed := event.get("mcp_servers"), list):
            up = [each.get("name") for each in listed if isinstance(each, dict) and each.get("status") == "connected"]
            if down := next((server for server in self._turn.mcp_servers if server.name not in up), None):
                self.fatal = self.fatal or server_missing(_AGENT, down)

    def _on_assistant(self, event: Event, message: Event) -> None:
        counted = count_in(message.get("usage"), "input_tokens")
        if not counted and text_of(message.get("content")).startswith("[API Error: "):
            self._retrying = True
            return
        self._answered = True
        self._requests.append(message.get("usage"))
        content = message.get("content")
        blocks = [_unbridged(block) for block in content] if isinstance(content, list) else []
        self._messages.feed("stdout", json.dumps(event | {"message": message | {"content": blocks}}))

    def _with_loads(self, transcript: tuple[TranscriptEntry, ...]) -> Iterator[TranscriptEntry]:
        results = {entry.tool_result.call_id: entry.tool_result for entry in transcript if entry.tool_result}
        named = re.match(r"/(\S+)", self._turn.prompt)
        for entry in transcript:
            if entry.tool_call and (result := results.get(entry.tool_call.id)):
                yield entry.replace(loads_skill=self._loaded(entry.tool_call, result))
            elif entry.role == "user" and named and self._is_callable(named[1]):
                yield entry.replace(loads_skill=named[1])
            else:
                yield entry

    def _is_callable(self, name: str) -> bool:
        """A skill that is hidden from the model is among the commands too."""
        commands = self._init.get("slash_commands")
        installed = any(skill.tree and skill.name == name for skill in self._turn.skills)
        return installed and isinstance(commands, list) and name in commands

    def _loaded(self, call: ToolCall, result: ToolResult) -> str | None:
        succeeded = result.status == "success"
        match call.name, call.arguments:
            case "skill", {"skill": str(name)} if succeeded:
                # An unknown name is answered with a list of the known ones, and not always as an error.
                return None if f'Skill "{name}" not found' in result.content else skill_called(self._turn, name)
            case "read_file", {"file_path": str(path)} if succeeded:
                return read_from_file(self._turn, path, result.content)
            case "run_shell_command", {"command": str(command)}:
                report = _SHELL_REPORT.match(result.content)
                output = (report[1] if report else result.content).removeprefix("(empty)")
                return read_by_shell(self._turn, command, output, succeeded=succeeded)
        return None

    def _usage(self) -> Usage:
        if self._result is None:
            counts = [sum(count_in(each, name) for each in self._requests if not self._delegated) for name in _COUNTS]
        else:
            # The result covers subagents, and the whole session.
            used = (self._turn.used_before if self._turn.session else None) or Usage()
            before = (used.input_tokens, used.output_tokens, used.cached_input_tokens)
            if self._turn.session and used.tokens is None:
                return Usage()
            total = self._result.get("usage")
            counts = [count_in(total, name) - (earlier or 0) for name, earlier in zip(_COUNTS, before, strict=True)]
        given, output, cached = counts
        return Usage(input_tokens=given, output_tokens=output, cached_input_tokens=cached) if given > 0 else Usage()

    def _broken(self, exit_code: int | None) -> Broken | None:
        if self._result is None:
            return None if exit_code is None else self._connection.crashed(exit_code, "\n".join(self._other_output))
        error = self._result.get("error")
        text = text_of(error.get("message") if isinstance(error, dict) else self._result.get("result"))
        if self._result.get("is_error") or self._result.get("subtype") != "success":
            if "API Error" not in text:
                return self._connection.crashed(exit_code or 0, text)
            status = re.search(r"API Error: (\d{3})\b", text)
            cause = cause_of_text(int(status[1]) if status else None, text, answered=self._answered)
            return self._connection.broken(cause, text)
        if self._turn.prompt.startswith("/") and self._result.get("num_turns") == 0:
            return taken_as_command(_AGENT, text)
        return None


def _unbridged(block: object) -> object:
    """MCP tools, and some of Qwen Code's own, are called through the tool `tool_call`."""
    match block:
        case {"type": "tool_use", "name": "tool_call", "input": {"name": str(name), **given}, **rest}:
            return {**rest, "type": "tool_use", "name": name, "input": given.get("arguments") or {}}
    return block
