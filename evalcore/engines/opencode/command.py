"""The command line, configuration and environment of one OpenCode turn."""

import json
import re

from evalcore.engines.credentials import key_variable
from evalcore.engines.launch import hiding
from evalcore.engines.opencode.login import Login
from evalcore.engines.protocol import Turn
from evalcore.records.command import Command, McpLaunch

SKILL_FOLDERS = (".opencode/skills", ".claude/skills", ".agents/skills")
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


def build_command(program: str, login: Login, turn: Turn) -> Command:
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


def _config(login: Login, provider: str | None, turn: Turn) -> dict[str, object]:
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
        "skills": {"paths": [str(turn.workspace / folder) for folder in SKILL_FOLDERS]},
        "instructions": [str(turn.workspace / "AGENTS.md")],
        "mcp": {server.name: _server(server) for server in turn.mcp_servers},
        **chosen,
    }


def _provider(login: Login, turn: Turn) -> dict[str, object]:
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
