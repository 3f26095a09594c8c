"""The engine `opencode`: the OpenCode CLI, at an endpoint that it is told of, or with a provider that it knows."""

import json
import re
import shutil
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalcore.advice import Argument, Message
from evalcore.engines import Vendor
from evalcore.engines.credentials import (
    Credentials,
    Endpoint,
    ModelChoice,
    find_key,
    key_variable,
    no_credentials,
    no_model,
    public_url,
    read_json,
    resolve,
    setting_in,
    user_home,
    variable_prefix,
)
from evalcore.engines.failures import Connection, cause_of_text, server_missing, skill_missing
from evalcore.engines.json_lines import Event, count_in, log_fields, parse_event, text_of
from evalcore.engines.launch import hiding
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Activity, Capabilities, CliEngine, EngineRequest, EventReader, Reply, Turn
from evalcore.engines.skill_reads import read_by_shell, read_from_file, skill_called
from evalcore.engines.unused_settings import selecting_in, selecting_variables, unused_notice
from evalcore.errors import MissingCredentials, MissingFromEnvironment, NeedsHost, SkilltrialError
from evalcore.events import Progress
from evalcore.records.broken import Broken, Cause
from evalcore.records.command import Command, McpLaunch, Stream, Upstream
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.records.trial import EngineSpec
from evalcore.wording import quote

_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
_SKILL_FOLDERS = (".opencode/skills", ".claude/skills", ".agents/skills")
_BUNDLED_SKILL = "customize-opencode"
_PACKAGES = {
    "/chat/completions": "@ai-sdk/openai-compatible",
    "/messages": "@ai-sdk/anthropic",
    "/responses": "@ai-sdk/openai",
}
# PROJECT_CONFIG would take skills, instructions and MCP servers from the folders above the workspace too.
_SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS", "PROJECT_CONFIG")
# At each start it would fetch its plugin library with npm, and read the decoy ~/.npmrc for that.
_NPM = {"npm_config_offline": "true", "npm_config_userconfig": "/dev/null"}
_AGENT = "OpenCode"
# After a stream that ends without a reason OpenCode asks again, at once and without limit.
_MOST_CUT_STREAMS = 3
_OWN_WITH_UNDERSCORE = ("apply_patch", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    return OpenCode(request, environ)


class OpenCode:
    capabilities = Capabilities(skill_folders=_SKILL_FOLDERS, resumes=True, takes_mcp_servers=True)

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        self.program = program_for(request, environ)
        if self.program.on_host and not shutil.which("rg", path=environ.get("PATH")):
            raise MissingFromEnvironment(
                f"{_AGENT} cannot load a skill without `rg`, which is not on PATH. Install the package ripgrep.", "PATH"
            )
        settings = _user_settings(environ)
        request = _with_own_model(request, environ, settings)
        try:
            self._login = login = _find_login(request, environ)
        except MissingCredentials as error:
            if request.model_source in [str(file) for file in settings]:
                error.args = (
                    Message(error.message, f" That provider is chosen by the model in {request.model_source}."),
                )
            raise
        self.spec = EngineSpec(
            name="opencode",
            version=self.program.version,
            provider=login.provider,
            model=login.model,
            base_url=public_url(login.endpoint.url) if login.endpoint else None,
        )
        upstream = login.upstream(environ) if request.isolated else None
        unused = {
            str(file): [
                *selecting_in(written),
                *(["model"] if not login.model and setting_in(written, "model") else []),
            ]
            for file, written in settings.items()
        }
        # These hold further settings, or lead to them.
        exported = [name for name in ("OPENCODE_CONFIG_CONTENT", "OPENCODE_CONFIG_DIR") if environ.get(name)]
        unused["your environment"] = [*exported, *selecting_variables(environ, "OPENCODE_")]
        notices = (*unused_kwargs(request, ()), *unused_notice(_AGENT, login.source, unused))
        source = request.model_source or f"{variable_prefix(login.provider or '')}_MODEL"
        self.access = Access(login.source, login.secrets, notices, upstream=upstream, model_source=source)

    def prepare(self, progress: Progress) -> None:
        """OpenCode needs no preparation."""

    def command(self, turn: Turn) -> Command:
        return _build_command(self.program.path, self._login, turn)

    def reader(self, turn: Turn) -> EventReader:
        login_command = "opencode auth login" if self._login.auth_file else None
        connection = Connection(_AGENT, self.access.source, self.spec.base_url, login_command)
        # It counts its own skills with the others. For a version that was not tried, none is assumed.
        return OpenCodeReader(turn, connection, bundled_skills=int(self.program.version.startswith("1.19.")))


@dataclass(frozen=True)
class _Login:
    """With an `endpoint`, requests go to its `path`. Without, the provider is one of OpenCode's catalogue."""

    source: str
    provider: str | None
    model: str | None
    secrets: tuple[str, ...] = field(repr=False)
    endpoint: Endpoint | None = None
    path: str = ""
    key: str | None = field(default=None, repr=False)
    auth_file: Path | None = None

    def upstream(self, environ: Mapping[str, str]) -> Upstream:
        if not self.endpoint:
            raise NeedsHost.for_credentials(self.source, "Set the provider's key and engine.model.base_url")
        return self.endpoint.upstream(self.path, environ)


def _user_settings(environ: Mapping[str, str]) -> dict[Path, object]:
    """Strongest first."""
    folder = Path(environ.get("XDG_CONFIG_HOME") or user_home(environ) / ".config", "opencode")
    files = [Path(environ["OPENCODE_CONFIG"])] if environ.get("OPENCODE_CONFIG") else []
    files += [folder / name for name in ("opencode.jsonc", "opencode.json", "config.json")]
    return {file: read_json(file) for file in files}


def _with_own_model(
    request: EngineRequest, environ: Mapping[str, str], settings: Mapping[Path, object]
) -> EngineRequest:
    """The settings write a model as provider/name, so it counts only where no other provider is asked for."""
    choice = ModelChoice.of(request)
    if not choice.is_open:
        return request
    for file, written in settings.items():
        choice = choice.or_else(setting_in(written, "model"), file)
    provider, _, name = (choice.name or "").partition("/")
    found = _credentials(request, environ)
    asked = request.provider or (found.provider if found and (found.elsewhere or request.api_key) else provider)
    if not name or (found and found.model) or asked.lower() != provider.lower():
        return request
    return replace(request, provider=provider, model=name, model_source=choice.source)


def _find_login(request: EngineRequest, environ: Mapping[str, str]) -> _Login:
    prefix, _, name = (request.model or "").partition("/")
    if name and not (request.provider or request.base_url or environ.get("OPENAI_BASE_URL")):
        # OpenCode's own way to name a model. At an endpoint, the slash is part of the name.
        request = replace(request, provider=prefix, model=name)
    credentials = _credentials(request, environ)
    if credentials and (credentials.key or credentials.elsewhere):
        return _at_endpoint(credentials)
    provider, model = request.provider and request.provider.lower(), None if request.model == "auto" else request.model
    if provider and (key := find_key(request, environ, provider)):
        return _Login(key.source, provider, model, (key.value,), key=key.value)
    return _own_login(provider, model, environ)


def _credentials(request: EngineRequest, environ: Mapping[str, str]) -> Credentials | None:
    """Without a provider, those of the first vendor that has any. None for another provider without a base URL."""
    vendors: list[Vendor] = ["anthropic" if (request.provider or "").lower() == "anthropic" else "openai"]
    if not request.provider and not request.base_url:
        is_claude = (request.model or "").startswith("claude") or (request.api_key or "").startswith("sk-ant-")
        vendors.insert(0 if is_claude else 1, "anthropic")
    try:
        found = [resolve(request, environ, vendor, (f"{vendor.upper()}_API_KEY",)) for vendor in vendors]
    except MissingFromEnvironment:
        return None
    return next((each for each in found if each.key or each.elsewhere), None)


def _at_endpoint(credentials: Credentials) -> _Login:
    if credentials.elsewhere and not credentials.model:
        raise no_model("OpenCode needs a model's name at this endpoint.", credentials.provider)
    path = "/chat/completions" if credentials.elsewhere else "/responses"
    endpoint = Endpoint.of(credentials)
    path = "/messages" if credentials.vendor == "anthropic" else path
    return _Login(endpoint.source, credentials.provider, credentials.model, endpoint.secrets, endpoint, path)


def _own_login(provider: str | None, model: str | None, environ: Mapping[str, str]) -> _Login:
    file = Path(environ.get("XDG_DATA_HOME") or user_home(environ) / ".local/share", "opencode/auth.json")
    try:
        logins = {name: dict(login) for name, login in json.loads(file.read_bytes()).items()}
    except FileNotFoundError:
        logins = {}
    except (OSError, ValueError, TypeError, AttributeError):
        raise SkilltrialError(f"{file} cannot be read as OpenCode's logins. Run `opencode auth login`.") from None
    if not logins or (provider and provider not in logins):
        named = (key_variable(provider),) if provider else _VARIABLES[::2]
        whose = f' for the provider "{provider}"' if provider else ""
        problem = f"OpenCode has no credentials{whose}. Log in with `opencode auth login`, set {' or '.join(named)}"
        raise no_credentials(problem, *named, *_VARIABLES[1::2], "XDG_DATA_HOME")
    if model and not provider:
        raise SkilltrialError(
            "Name the model's provider too, as in ", Argument("model", f"{next(iter(logins))}/{model}"), "."
        )
    kinds = ("key", "token", "access", "refresh")
    secrets = tuple(str(login[kind]) for login in logins.values() for kind in kinds if login.get(kind))
    return _Login("your OpenCode login", provider, model, secrets, auth_file=file.resolve())


def _build_command(program: str, login: _Login, turn: Turn) -> Command:
    # Under a name of OpenCode's catalogue, another endpoint would be asked in that vendor's protocol.
    provider = "endpoint" if login.path == "/chat/completions" else login.provider
    argv = (
        *(program, "run", "--pure", "--format=json", "--auto", "--print-logs", f"--dir={turn.workspace}"),
        # Without a title, a model request that nothing counts would make one.
        "--title=trial",
        *([f"--model={provider}/{login.model}"] if login.model else []),
        *([f"--session={turn.session}"] if turn.session else []),
    )
    # OpenCode replaces {env:NAME} and {file:PATH} in the text, before it parses it.
    config = re.sub(r"\{(?=env:|file:)", r"\\u007b", json.dumps(_config(login, provider, turn)))
    env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _SWITCHED_OFF}
    if not login.auth_file:
        env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"
    command = Command(
        argv,
        stdin=turn.prompt,
        env=env | _NPM | {"OPENCODE_CONFIG_CONTENT": config},
        unset_prefixes=("OPENCODE", "OPENAI_", "ANTHROPIC_", key_variable(login.provider or "openai")),
        home_links={".local/share/opencode/auth.json": str(login.auth_file)} if login.auth_file else {},
    )
    return hiding(command, turn, "OPENCODE_CONFIG_CONTENT", *_NPM)


def _config(login: _Login, provider: str | None, turn: Turn) -> dict[str, object]:
    permission: dict[str, object] = {} if turn.network else {"websearch": "deny"}
    if not any(skill.tree and skill.name == _BUNDLED_SKILL for skill in turn.skills):
        permission["skill"] = {_BUNDLED_SKILL: "deny"}
    chosen = {"enabled_providers": [provider], "provider": {provider: _provider(login, turn)}} if provider else {}
    return {
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        "shell": "bash",
        "permission": permission,
        "skills": {"paths": [str(turn.workspace / folder) for folder in _SKILL_FOLDERS]},
        "instructions": [str(turn.workspace / "AGENTS.md")],
        "mcp": {server.name: _server(server) for server in turn.mcp_servers},
        **chosen,
    }


def _provider(login: _Login, turn: Turn) -> dict[str, object]:
    if not login.endpoint:
        return {"options": {"apiKey": login.key}} if login.key else {}
    endpoint = login.endpoint.behind(turn.gateway)
    return {
        "npm": _PACKAGES[login.path],
        "options": {"baseURL": endpoint.url, "apiKey": endpoint.key},
        "models": {login.model: {}} if login.model else {},
    }


def _server(server: McpLaunch) -> dict[str, object]:
    if server.url:
        return {"type": "remote", "url": server.url, "headers": dict(server.headers), "oauth": False}
    environment = {**dict.fromkeys(("OPENCODE_CONFIG_CONTENT", *_NPM), ""), **server.env}
    return {"type": "local", "command": server.command, "environment": environment}


_CAUSES: dict[str, Cause] = {
    "ProviderAuthError": "credentials",
    "ContentFilterError": "refusal",
    "ContextOverflowError": "context_overflow",
}


class OpenCodeReader:
    """Reads the JSON events, and the log for what they leave out: start-up, requests, retries and subagents."""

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
        self._delegated = self._recovered = False
        self._failure: Broken | None = None
        self._subagent_failures: dict[str, Broken] = {}
        self._other_output: deque[str] = deque(maxlen=8)

    def feed(self, stream: Stream, line: str) -> bool:
        if stream == "stderr" and re.match(r"(timestamp=\S+ )?level=", line):
            fields = log_fields(line)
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
        failed = exit_code and not (self._recovered and self._reason == "stop")
        if not broken and exit_code is not None and (failed or self._reason in (None, "tool-calls", "unknown")):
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
                self._entries += _entries_of(self._turn, tool, call_id, state)
            case {"type": "step_finish", "part": dict(part)}:
                self._on_step_finish(part)
            case {"type": "error", "error": {"name": str(name), **error}}:
                self._on_error(name, error.get("data"))

    def _on_step_finish(self, part: Event) -> None:
        self._reason = part.get("reason")
        self._tokens.append(part.get("tokens"))
        if self._reason == "stop" and self._failure and self._failure.cause == "context_overflow":
            # It has made room by summarising the conversation, and goes on. It will exit with 1 all the same.
            self._failure, self._recovered = None, True
        self._cut_streams = self._cut_streams + 1 if self._reason == "unknown" else 0
        # The log comes by another pipe, and may have told of the next request's failure already.
        self.activity = "retrying" if self._cut_streams or self.activity == "retrying" else "waiting"
        if self._cut_streams >= _MOST_CUT_STREAMS:
            self.fatal = self.fatal or self._connection.broken("provider", "its answers were cut short")

    def _on_error(self, name: str, details: object) -> None:
        text = (text_of(details.get("message")) if isinstance(details, dict) else "") or name
        self._entries.append(TranscriptEntry(role="error", content=text))
        cause = cause_of_text(count_in(details, "statusCode") or None, text, answered=bool(self._tokens))
        cause = _CAUSES.get(name, cause)
        if name == "UnknownError" and cause == "provider" and self.activity != "retrying":
            self._other_output.append(text)
        else:
            self._failure = self._failure or self._connection.broken(cause, text)

    def _on_log(self, fields: dict[str, str]) -> None:
        match fields:
            case {"message": "init", "count": count} if count.isdecimal():
                self._on_skills(int(count) - self._bundled_skills)
            case {"message": "server unavailable", "key": name}:
                down = (server_missing(_AGENT, server) for server in self._turn.mcp_servers if server.name == name)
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
                    # It stands unless the subagent asks again. What the agent asked of it is the agent's own doing.
                    if broken.cause not in ("refusal", "context_overflow"):
                        lost = broken if broken.cause == "spending_cap" else self._connection.broken("provider", text)
                        self._subagent_failures[fields.get("session.id", "")] = lost
                elif broken.cause == "unreachable":
                    self.fatal = self.fatal or broken
            case {"level": "ERROR", "error": text} if "ModelNotFound" in text:
                self.fatal = self.fatal or self._connection.broken("model", text)

    def _on_skills(self, found: int) -> None:
        installed = {skill.name for skill in self._turn.skills if skill.tree and not skill.neighbour} - {_BUNDLED_SKILL}
        if found < len(installed):
            names = ", ".join(map(quote, sorted(installed)))
            which = f"the skill {names}" if len(installed) == 1 else f"all of the skills {names}"
            self.fatal = self.fatal or skill_missing(_AGENT, which, _SKILL_FOLDERS[0])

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


def _entries_of(turn: Turn, tool: str, call_id: str, state: Event) -> tuple[TranscriptEntry, TranscriptEntry]:
    arguments = state.get("input")
    call = ToolCall(name=_name(turn, tool), id=call_id, arguments=arguments if isinstance(arguments, dict) else {})
    # A command that failed is "completed" too.
    failed = state.get("status") != "completed" or count_in(state.get("metadata"), "exit") != 0
    content = text_of(state.get("output") or state.get("error"))
    result = ToolResult(call_id=call_id, status="error" if failed else "success", content=content)
    return (
        TranscriptEntry(role="tool_call", tool_call=call, loads_skill=_loaded(turn, call, result)),
        TranscriptEntry(role="tool_result", tool_result=result),
    )


def _name(turn: Turn, tool: str) -> str:
    """OpenCode's `server_tool` becomes `mcp__server__tool`, so that one rule serves every engine."""
    servers = (re.sub(r"[^a-zA-Z0-9_-]", "_", server.name) for server in turn.mcp_servers)
    server = max((name for name in servers if tool.startswith(f"{name}_")), key=len, default=None)
    return f"mcp__{server}__{tool[len(server) + 1 :]}" if server and tool not in _OWN_WITH_UNDERSCORE else tool


def _loaded(turn: Turn, call: ToolCall, result: ToolResult) -> str | None:
    succeeded = result.status == "success"
    match call.name, call.arguments:
        case "skill", {"name": str(name)} if succeeded:
            return skill_called(turn, name)
        case "read", {"filePath": str(path)} if succeeded:
            return read_from_file(turn, path, result.content)
        case "bash", {"command": str(command)}:
            return read_by_shell(turn, command, result.content.removeprefix("(no output)"), succeeded=succeeded)
    return None
