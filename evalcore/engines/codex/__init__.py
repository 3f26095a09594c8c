"""The engine `codex`: OpenAI's Codex CLI, and the command line and configuration of one turn."""

import glob
import os
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from evalcore import version_managers
from evalcore.engines import CannotConfine
from evalcore.engines.codex.events import CodexReader
from evalcore.engines.codex.login import (
    AMBIENT,
    Login,
    behind,
    find_login,
    refresh_if_expired,
    upstream_of,
    with_plain_url,
)
from evalcore.engines.confinement import hidden_around, hidden_paths, own_folders, shown_paths
from evalcore.engines.credentials import public_url
from evalcore.engines.failures import Connection
from evalcore.engines.launch import past_proxy
from evalcore.engines.program import ask, program_for, unused_kwargs
from evalcore.engines.protocol import Access, Capabilities, CliEngine, EngineRequest, EventReader, Turn
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Command, McpLaunch, Program
from evalcore.records.trial import EngineSpec
from evalcore.wording import quote

_PROFILE = "trial"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False, "": False}
# The two kinds of retry multiply, to six requests. The log reports each event only over HTTP.
_TRANSPORT = {"wire_api": "responses", "supports_websockets": False, "request_max_retries": 1, "stream_max_retries": 2}
_FEATURES_OFF = (
    "apps",
    "enable_request_compression",
    "memories",
    "plugins",
    "shell_snapshot",
    "unbounded_connection_retries",
)
# It turns on the log that the reader follows, and admits no line that quotes a tool's output.
_LOG_FILTER = "codex_core::session=error,codex_otel.trace_safe=info,codex_otel.log_only[{event.kind}]=info"
# Codex waits for a required server, and does not go on without it. Deferred tools would have to be searched for.
_SERVER_SETTINGS = {
    "required": True,
    "default_tools_approval_mode": "approve",
    "startup_timeout_sec": 60,
    "omit_tools_from": ["deferred"],
}


@dataclass(frozen=True)
class _Options:
    bypass_sandbox: bool = False
    skill_descriptions: bool = False

    @classmethod
    def from_kwargs(cls, kwargs: Mapping[str, str]) -> Self:
        given = {name: kwargs[name].lower() for name in _KWARGS if name in kwargs}
        for name, value in given.items():
            if value not in _BOOLEANS:
                raise SkilltrialError(f'engine.kwargs.{name} is {quote(kwargs[name])}. Write "true" or "false".')
        return cls(**{name: _BOOLEANS[value] for name, value in given.items()})

    @property
    def settings(self) -> dict[str, str]:
        return {name: "true" for name, chosen in asdict(self).items() if chosen}


_KWARGS = tuple(option.name for option in fields(_Options))


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    program = program_for(request, environ)
    return Codex(request, program, find_login(request, environ, program), environ)


class Codex:
    def __init__(self, request: EngineRequest, program: Program, login: Login, environ: Mapping[str, str]) -> None:
        self.program = program
        self._login = login
        self._environ = environ
        self._options = _Options.from_kwargs(request.kwargs)
        if request.isolated:
            # Codex's own sandbox cannot start inside ours.
            self._options = replace(self._options, bypass_sandbox=True)
        if request.confined and self._options.bypass_sandbox:
            raise CannotConfine("engine.kwargs.bypass_sandbox switches off Codex's own sandbox.")
        self._confined = request.confined
        # On the host, Codex's sandbox keeps commands off the network unless the suite asks for it.
        self._network = request.asks_for_network and not (request.confined or self._options.bypass_sandbox)
        self.capabilities = Capabilities(
            skill_folders=(".agents/skills", ".codex/skills"),
            shows_descriptions=self._options.skill_descriptions,
            # Codex keeps sessions in the folder by which it finds a login in the keyring.
            resumes=login.real_home is None,
            takes_mcp_servers=True,
            takes_system_prompt=True,
        )
        self.spec = EngineSpec(
            name="codex",
            version=program.version,
            provider=login.provider,
            model=login.model,
            base_url=public_url(login.base_url),
            settings=self._options.settings | login.settings | ({"network": "true"} if self._network else {}),
        )
        # Codex speaks no other protocol, so asking for this one changes nothing.
        supported = (*_KWARGS, "wire_api") if request.kwargs.get("wire_api") == "responses" else _KWARGS
        notices = login.notices + unused_kwargs(request, supported)
        upstream = upstream_of(login) if request.isolated else None
        self.access = Access(
            login.source,
            login.secrets,
            notices,
            reusable=login.real_home is None,
            upstream=upstream,
            possible_secrets=login.possible_secrets,
            model_source=login.choice.source,
        )

    def prepare(self, progress: Progress) -> None:
        # A confined agent's sandbox was tried when the environment was chosen.
        if not (self._options.bypass_sandbox or self._confined):
            _check_sandbox(self.program.path, self._environ)
        if self._login.refreshable and not self.access.upstream:
            refresh_if_expired(self.program, self._environ)

    def command(self, turn: Turn) -> Command:
        login = behind(turn.gateway, self._login) if turn.gateway else with_plain_url(self._login)
        config = self._sandbox_config(login, turn)
        return _build_command(self.program.path, login, self._options, config, turn, self._environ)

    def _sandbox_config(self, login: Login, turn: Turn) -> dict[str, Any]:
        if turn.confinement:
            return _confined_permissions(login, turn, self._environ)
        if self._options.bypass_sandbox:
            return {"sandbox_mode": "danger-full-access"}
        return _permissions(own_home=login.real_home is None, network=self._network)

    def reader(self, turn: Turn) -> EventReader:
        login_command = "codex login" if self._login.refreshable else None
        return CodexReader(turn, Connection("Codex", self.access.source, self.spec.base_url, login_command))


@dataclass
class _Servers:
    """`tables` can end up on the command line, so headers go in `env`, and a server's variables in `files`."""

    tables: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    files: dict[str, str] = field(default_factory=dict, repr=False)


def _build_command(
    program: str, login: Login, options: _Options, sandbox: dict[str, Any], turn: Turn, environ: Mapping[str, str]
) -> Command:
    argv = (
        *(program, "exec", "--json", "--color=never", "--skip-git-repo-check"),
        *([] if turn.stores_session else ["--ephemeral"]),
        *([f"--model={login.model}"] if login.model else []),
    )
    servers = _servers_of(turn)
    config, files = _config(login, options, turn, servers) | sandbox, dict(servers.files)
    if login.real_home:
        argv += ("--ignore-user-config", "--ignore-rules", *_as_arguments(_without_user_extras(config, login)))
    else:
        files[".codex/config.toml"] = _as_toml(config)
    env = {**login.env, **servers.env, **past_proxy(turn.mcp_servers, environ)}
    return Command(
        (*argv, *(["resume", turn.session] if turn.session else []), "-"),
        stdin=turn.prompt,
        env={**env, "CODEX_HOME": str(login.real_home or turn.home / ".codex"), "RUST_LOG": _LOG_FILTER},
        unset_prefixes=AMBIENT + login.withheld,
        home_files=files,
        # Codex writes a refreshed token through the link. With a copy, the user's own would go stale.
        home_links={".codex/auth.json": str(login.auth_file)} if login.auth_file else login.cloud_folders,
    )


def _check_sandbox(program: str, environ: Mapping[str, str]) -> None:
    """Where Codex's sandbox cannot start, every command fails and the turn still ends well."""
    with tempfile.TemporaryDirectory() as root:
        workspace, home, tmp = (Path(root, name).resolve() for name in ("workspace", "home", "tmp"))
        for folder in (workspace, home / ".codex", tmp):
            folder.mkdir(parents=True)
        config = _permissions(own_home=False)
        (home / ".codex/config.toml").write_text(_as_toml(config), encoding="utf-8")
        env = {name: value for name, value in environ.items() if not name.startswith(AMBIENT)}
        env |= {"CODEX_HOME": str(home / ".codex"), "TMPDIR": str(tmp)}
        answer = ask((program, "sandbox", "--", "/bin/sh", "-c", ": > written"), env, str(workspace))
        if not (workspace / "written").exists():
            raise SkilltrialError(
                f"Codex's own sandbox does not work here, so none of its commands would: {quote(answer.stderr, 400)}. "
                "On Linux it needs user namespaces, and it cannot start inside another Codex. To run without it, "
                'with all your rights, set `bypass_sandbox: "true"` in engine.kwargs.'
            )


def _config(login: Login, options: _Options, turn: Turn, servers: _Servers) -> dict[str, Any]:
    features = dict.fromkeys(_FEATURES_OFF, False)
    if options.skill_descriptions:
        features["omit_skill_descriptions"] = False
    hidden = [*login.secret_variables, *servers.env, "CODEX_HOME", "RUST_LOG"]
    return {
        **login.config,
        **({} if turn.network else {"web_search": "disabled"}),
        # Codex would otherwise look for the servers' tokens in the user's keyring.
        **({"mcp_servers": servers.tables, "mcp_oauth_credentials_store": "file"} if servers.tables else {}),
        **({"developer_instructions": turn.system_prompt} if turn.system_prompt else {}),
        **_provider(login),
        "approval_policy": "never",
        "allow_login_shell": False,
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": features,
        "skills": {"bundled": {"enabled": False}},
        "shell_environment_policy": {"exclude": hidden, "set": {"HOME": str(turn.home)}},
    }


def _provider(login: Login) -> dict[str, Any]:
    name, table = (
        (login.provider, {**login.endpoint}) if login.built_in else (_PROFILE, {**login.endpoint, **_TRANSPORT})
    )
    return {"model_provider": name, "model_providers": {name: table} if table else {}}


def _permissions(*, own_home: bool, network: bool = False) -> dict[str, Any]:
    """Codex's workspace-write, in which git can also commit, and tools can keep caches in the trial's own HOME."""
    writable = {":workspace_roots": {".git": "write"}, **({"~": "write"} if own_home else {})}
    return _profile({"extends": ":workspace", "filesystem": writable}, network=network)


def _confined_permissions(login: Login, turn: Turn, environ: Mapping[str, str]) -> dict[str, Any]:
    """It does not extend `:workspace`, which may write in the system's temporary folders, where other trials lie."""
    hidden = hidden_paths(
        turn, environ, filter(None, (login.auth_file, login.real_home, *login.cloud_folders.values()))
    )
    # Codex's helper programs are in its folder.
    shown = shown_paths(turn, hidden, [login.real_home / "tmp"] if login.real_home else ())
    filesystem = {
        ":root": "read",
        **dict.fromkeys(hidden_around(turn, hidden, shown), "deny"),
        **dict.fromkeys(own_folders(turn), "write"),
        # Rules in there could let a command leave the sandbox.
        **({} if login.real_home else {os.path.realpath(turn.home / ".codex"): "read"}),
        ":workspace_roots": {".git": "write"},
    }
    return _profile({"filesystem": filesystem}, network=turn.network)


def _profile(rules: dict[str, Any], *, network: bool) -> dict[str, Any]:
    profile = rules | ({"network": {"enabled": True}} if network else {})
    return {"default_permissions": _PROFILE, "permissions": {_PROFILE: profile}}


def _without_user_extras(config: dict[str, Any], login: Login) -> dict[str, Any]:
    roots = (f"{login.real_home}/skills", f"{login.env['HOME']}/.agents/skills")
    # Codex follows links, and looks this deep.
    patterns = [f"{glob.escape(root)}/{'*/' * depth}SKILL.md" for root in roots for depth in range(7)]
    files = sorted({os.path.realpath(file) for pattern in patterns for file in glob.glob(pattern)})
    skills = {**config["skills"], "config": [{"path": file, "enabled": False} for file in files]}
    return {**config, "skills": skills, "features": {**config["features"], "hooks": False}}


def _as_toml(config: dict[str, Any]) -> str:
    # It is slow to import, and a dry run writes no configuration.
    import tomlkit

    return tomlkit.dumps(config)


def _as_arguments(config: dict[str, Any]) -> list[str]:
    import tomlkit

    table = tomlkit.inline_table()
    table.update(config)
    return [f"--config={key.key}={value.as_string()}" for key, value in table.value.body if key]


def _servers_of(turn: Turn) -> _Servers:
    servers = _Servers()
    for number, server in enumerate(turn.mcp_servers):
        table: dict[str, Any]
        if server.url:
            variables = {header: f"CODEX_MCP_{number}_{index}" for index, header in enumerate(server.headers)}
            servers.env |= {variable: server.headers[header] for header, variable in variables.items()}
            table = {"url": server.url, "env_http_headers": variables}
        else:
            launcher = f".codex/mcp-{number}.sh"
            servers.files[launcher] = _launcher(server)
            # Codex gives a server few variables, and `npx` may be a version manager's shim.
            table = {"command": "/bin/sh", "args": [str(turn.home / launcher)], "env_vars": version_managers.VARIABLES}
        servers.tables[server.name] = table | _SERVER_SETTINGS
    return servers


def _launcher(server: McpLaunch) -> str:
    exports = [f"export {shlex.quote(f'{name}={value}')}\n" for name, value in server.env.items()]
    return f"{''.join(exports)}exec {shlex.join(server.command)}\n"
