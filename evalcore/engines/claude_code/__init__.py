"""The engine `claude_code`: Anthropic's Claude Code CLI, and the command line and settings of one turn."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from evalcore.engines.claude_code.confinement import (
    LITTER,
    TOOLS_ALLOWED_BY_PATH,
    confined_preamble,
    confining_settings,
    missing_start_up_files,
)
from evalcore.engines.claude_code.login import AMBIENT, KEYS, STORAGE_FOLDER, Login, behind, find_login, upstream_of
from evalcore.engines.credentials import public_url
from evalcore.engines.launch import past_proxy, shell_preamble
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Capabilities, CliEngine, EngineRequest, EventReader, Turn
from evalcore.engines.skill_reads import folder_name
from evalcore.events import Progress
from evalcore.obstacles.questions import ANSWER_FOLLOWS
from evalcore.records.command import Command, McpLaunch, Program
from evalcore.records.trial import EngineSpec, SkillSpec, plugin_folder

_SKILL_FOLDER = ".claude/skills"
_SETTINGS_FILE = ".claude/launch-settings.json"
_MCP_FILE = ".claude/launch-mcp.json"
_SHELL_FILE = ".claude/launch-env.sh"
# Claude Code refuses to skip permissions as root. On the host, an allow list gives every user the same rights.
_ALLOWED_TOOLS = "Agent,Task,Bash,Edit,Glob,Grep,NotebookEdit,Read,Skill,WebFetch,WebSearch,Workflow,Write"
# These wait for a person or a later time, or reach the user's other sessions.
_REMOVED_TOOLS = "EnterPlanMode,ListAgents,Monitor,ScheduleWakeup,SendMessage"
_INSTRUCTION_FILES = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    "AGENTS.md",
    ".claude/CLAUDE.md",
    ".claude/AGENTS.md",
    ".claude/rules/**",
)
_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Claude Code does not exit while a background task runs, so a forgotten server would turn an answer into a timeout.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # After an error it would go on with an older model, and the arms would no longer be comparable.
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    # A request that does not stream looks like a silent provider.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "4",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
}


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    program = program_for(request, environ)
    return ClaudeCode(request, program, find_login(request, environ, program), environ)


class ClaudeCode:
    def __init__(self, request: EngineRequest, program: Program, login: Login, environ: Mapping[str, str]) -> None:
        self.program = program
        self._login = login
        self._environ = environ
        self.spec = EngineSpec(
            name="claude_code",
            version=program.version,
            provider=login.provider,
            model=login.model,
            base_url=public_url(login.base_url),
            settings=login.settings,
        )
        # Claude Code has prices for Anthropic's models only.
        self.capabilities = Capabilities(
            skill_folders=(_SKILL_FOLDER,),
            reports_cost=login.provider == "anthropic",
            resumes=True,
            takes_mcp_servers=True,
            takes_plugins=True,
            takes_system_prompt=True,
        )
        upstream = upstream_of(login, environ) if request.isolated else None
        self.access = Access(
            login.source,
            login.secrets,
            login.notices + unused_kwargs(request, ()),
            upstream=upstream,
            possible_secrets=login.possible_secrets,
            model_source=login.choice.source,
        )

    def prepare(self, progress: Progress) -> None:
        """Claude Code needs no preparation."""

    def command(self, turn: Turn) -> Command:
        login = behind(turn.gateway, self._login) if turn.gateway else self._login
        return _build_command(self.program.path, login, turn, self._environ)

    def reader(self, turn: Turn) -> EventReader:
        from evalcore.engines.claude_code.events import ClaudeCodeReader
        from evalcore.engines.failures import Connection

        login_command = "claude auth login" if self._login.refreshable else None
        connection = Connection("Claude Code", self.access.source, self.spec.base_url, login_command)
        return ClaudeCodeReader(turn, connection, _SKILL_FOLDER)


def _build_command(program: str, login: Login, turn: Turn, environ: Mapping[str, str]) -> Command:
    # A confined command cannot read the user's configuration folder, where its shell's start-up files would be.
    # Plugins keep their data there too, which no other trial may find.
    if turn.stores_session or turn.confinement or _plugins(turn):
        login = _with_own_sessions(login, turn)
    argv = (
        program,
        "--print",
        "--output-format=stream-json",
        "--verbose",
        "--include-partial-messages",
        *([] if turn.stores_session else ["--no-session-persistence"]),
        *([f"--resume={turn.session}"] if turn.session else []),
        "--setting-sources=project",
        "--strict-mcp-config",
        *([f"--mcp-config={turn.home / _MCP_FILE}"] if _mcp_servers(turn) else []),
        *(f"--plugin-dir={turn.home / plugin_folder(plugin)}" for plugin in _plugins(turn)),
        f"--settings={turn.home / _SETTINGS_FILE}",
        f"--permission-mode={'bypassPermissions' if turn.gateway else 'dontAsk'}",
        # Without a terminal, Claude Code has AskUserQuestion only if it is told where questions go.
        *(["--permission-prompt-tool=stdio"] if turn.stores_session else []),
        f"--allowedTools={','.join(_allowed_tools(turn))}",
        f"--disallowedTools={','.join(_removed_tools(turn))}",
        *([f"--append-system-prompt={turn.system_prompt}"] if turn.system_prompt else []),
        *([f"--model={login.model}"] if login.model else []),
    )
    env = {**_ENV, **login.env, "CLAUDE_ENV_FILE": str(turn.home / _SHELL_FILE)}
    settings, preamble = _settings(login, turn), _shell_preamble(login, turn)
    if turn.confinement:
        settings |= confining_settings(turn, environ, login.home_links.values())
        preamble += confined_preamble(turn)
    if turn.stores_session:
        settings = _ending_turn_on_question(settings)
    files = {_SETTINGS_FILE: json.dumps(settings), _SHELL_FILE: preamble, **_missing_manifests(turn)}
    if turn.confinement:
        files |= missing_start_up_files(turn)
    if servers := _mcp_servers(turn):
        files[_MCP_FILE] = json.dumps({"mcpServers": servers})
    return Command(
        argv,
        stdin=turn.prompt,
        env=env | past_proxy(turn.mcp_servers, {**environ, **login.env}),
        unset_prefixes=AMBIENT + login.withheld,
        home_files=files,
        home_links=login.home_links,
        litter=LITTER if turn.confinement else (),
    )


def _plugins(turn: Turn) -> list[str]:
    return list(dict.fromkeys(skill.plugin for skill in turn.skills if skill.plugin and skill.tree))


def _missing_manifests(turn: Turn) -> dict[str, str]:
    """For the plugins of which only skills are installed."""
    installed = {skill.target for skill in turn.skills if skill.plugin and skill.tree}
    return {
        f"{plugin_folder(plugin)}/.claude-plugin/plugin.json": json.dumps({"name": plugin})
        for plugin in _plugins(turn)
        if plugin_folder(plugin) not in installed
    }


def _allowed_tools(turn: Turn) -> list[str]:
    by_path = TOOLS_ALLOWED_BY_PATH if turn.confinement else ()
    return [*(tool for tool in _ALLOWED_TOOLS.split(",") if tool not in by_path), *_mcp_tools(turn)]


def _removed_tools(turn: Turn) -> list[str]:
    # Claude Code fetches pages itself, outside its sandbox.
    web = ["WebSearch", "WebFetch"] if turn.confinement else ["WebSearch"]
    # Only a conversation has someone to answer. Leaving plan mode needs a person's approval.
    unanswered = "ExitPlanMode" if turn.stores_session else "AskUserQuestion"
    return [unanswered, _REMOVED_TOOLS, *([] if turn.network else web)]


def _ending_turn_on_question(settings: dict[str, Any]) -> dict[str, Any]:
    """The question becomes the turn's reply, so that the case's next turn or its simulated user answers it."""
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": ANSWER_FOLLOWS}
    output = json.dumps({"continue": False, "stopReason": ANSWER_FOLLOWS, "hookSpecificOutput": denial})
    hook = {"matcher": "AskUserQuestion", "hooks": [{"type": "command", "command": shlex.join(["echo", output])}]}
    hooks = settings.get("hooks", {})
    return settings | {"hooks": hooks | {"PreToolUse": [*hooks.get("PreToolUse", []), hook]}}


def _with_own_sessions(login: Login, turn: Turn) -> Login:
    """Sessions go to the configuration folder, so that moves into the trial. The login stays where it is."""
    folder, real_home = login.env.get("CLAUDE_CONFIG_DIR", ""), login.env.get("HOME")
    if not (folder or real_home):
        return login
    # An empty value means the usual place, which has its own name in the macOS Keychain.
    env = {STORAGE_FOLDER: folder, **login.env, "CLAUDE_CONFIG_DIR": str(turn.home / ".claude")}
    # A Console login's key is in this file.
    state = Path(folder or real_home or "", ".claude.json")
    links = {".claude/.claude.json": str(state)} if login.has_console_key else {}
    return replace(login, env=env, home_links={**login.home_links, **links})


def _settings(login: Login, turn: Turn) -> dict[str, object]:
    above = [f"{_glob_escape(folder)}/{name}" for folder in turn.workspace.parents for name in _INSTRUCTION_FILES]
    settings: dict[str, object] = {"claudeMdExcludes": above}
    # The one bundled skill that outlives the variable. The override would also hide an installed skill of that name.
    if not any(skill.tree and not skill.plugin and folder_name(skill) == "plugin-authoring" for skill in turn.skills):
        settings["skillOverrides"] = {"plugin-authoring": "off"}
    return {**login.own_settings, **settings}


def _glob_escape(folder: PurePosixPath) -> str:
    return re.sub(r"[*?\[\]{}()!+@|]", "?", str(folder).rstrip("/"))


def _shell_preamble(login: Login, turn: Turn) -> str:
    hidden = dict.fromkeys((*KEYS, *login.secret_variables, "CLAUDE_CONFIG_DIR", STORAGE_FOLDER))
    return shell_preamble(turn, *hidden)


def _mcp_servers(turn: Turn) -> dict[str, dict[str, object]]:
    """A strict configuration keeps out the workspace's servers, and a plugin's too, so those are named here."""
    servers = {server.name: _mcp_entry(server) for server in turn.mcp_servers}
    for skill in turn.skills:
        for name, server in skill.named_servers.items():
            root = str(turn.home / skill.target)
            paths = {"CLAUDE_PLUGIN_ROOT": root, "CLAUDE_PLUGIN_DATA": str(turn.home / _plugin_data(skill))}
            # A server of the suite's with this name, such as a mock, takes its place.
            servers.setdefault(name, _plugins_entry(server, paths))
    return servers


def _plugin_data(skill: SkillSpec) -> str:
    return f".claude/plugins/data/{PurePosixPath(skill.target).name}-inline"


def _plugins_entry(server: Mapping[str, object], paths: Mapping[str, str]) -> dict[str, object]:
    text = json.dumps(server)
    for name, path in paths.items():
        text = text.replace(f"${{{name}}}", json.dumps(path)[1:-1])
    entry = {**json.loads(text), "alwaysLoad": True}
    env = entry.get("env", {})
    return entry | {"env": {**paths, **env}} if "command" in entry and isinstance(env, dict) else entry


def _mcp_tools(turn: Turn) -> list[str]:
    return [f"mcp__{re.sub(r'[^a-zA-Z0-9_-]', '_', name)}" for name in _mcp_servers(turn)]


def _mcp_entry(server: McpLaunch) -> dict[str, object]:
    # With alwaysLoad, the first request waits for the server and has its tools.
    if server.url:
        return {"type": "http", "url": server.url, "headers": dict(server.headers), "alwaysLoad": True}
    program, *arguments = server.command
    return {"type": "stdio", "command": program, "args": arguments, "env": dict(server.env), "alwaysLoad": True}
