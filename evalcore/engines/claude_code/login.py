"""How Claude Code reaches its model: by a key, a cloud account, or the user's own login, which is never copied."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, Field

from evalcore.engines.credentials import (
    PLACEHOLDER_KEY,
    Credentials,
    check_url,
    key_variable,
    no_credentials,
    read_json,
    resolve,
    user_home,
)
from evalcore.engines.program import ask
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.records.command import GatewayAddress, Program, Upstream
from evalcore.redaction import possible_secrets, secrets_among

# The variables that are kept from a trial unless a pattern below lets them in. Those of a Claude Code session that
# started skilltrial are among them.
AMBIENT = (
    "CLAUDE",
    "ANTHROPIC_",
    "MAX_THINKING_TOKENS",
    "MAX_MCP_OUTPUT_TOKENS",
    "BASH_DEFAULT_TIMEOUT_MS",
    "BASH_MAX_",
    "DISABLE_AUTO_COMPACT",
    "DISABLE_COMPACT",
    "DISABLE_INTERLEAVED_THINKING",
    "DISABLE_PROMPT_CACHING",
    "ENABLE_PROMPT_CACHING",
    "ENABLE_TOOL_SEARCH",
    "SLASH_COMMAND_TOOL_CHAR_BUDGET",
)
KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}
_MODEL_ALIASES = tuple(f"ANTHROPIC_DEFAULT_{alias}_MODEL" for alias in ("HAIKU", "SONNET", "OPUS"))

_TUNING = re.compile(
    r"MAX_THINKING_TOKENS|DISABLE_PROMPT_CACHING|ENABLE_TOOL_SEARCH"
    r"|CLAUDE_CODE_(EFFORT_LEVEL|MAX_OUTPUT_TOKENS|DISABLE_EXPERIMENTAL_BETAS)"
)
# These describe the endpoint that the user has set up, and are wrong for any other.
_ENDPOINT = re.compile(
    r"ANTHROPIC_(DEFAULT_\w+_MODEL|SMALL_FAST_MODEL|BETAS|CUSTOM_HEADERS)|CLAUDE_CODE_(SUBAGENT_MODEL|CLIENT_(CERT|KEY)\w*)"
)
_CLOUD = re.compile(
    r"CLAUDE_CODE_(USE_(BEDROCK|VERTEX|FOUNDRY)|SKIP_\w+_AUTH)|ANTHROPIC_(BEDROCK|VERTEX|FOUNDRY)_\w+|(AWS|AZURE)_\w+"
    r"|CLOUD_ML_REGION|VERTEX_REGION_\w+|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)|GCLOUD_PROJECT"
)
_NETWORK = re.compile(r"(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS", re.IGNORECASE)
_SECRET = re.compile(r"KEY|TOKEN($|_)|SECRET|PASS|HEADERS")
_BEHAVIOUR = re.compile(rf"{_TUNING.pattern}|ANTHROPIC_\w*(MODEL|BETAS)|CLAUDE_CODE_(SUBAGENT_MODEL|USE_\w+)")

_OWN_LOGIN = "your Claude Code login"
_CLOUD_FOLDERS = (".aws", ".config/gcloud", ".azure")
_SHELL_FILES = (".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile")
_REAL_HOME_NOTICE = (
    "This login needs your real HOME, so your shell's start-up files (such as ~/.zshrc) reach the agent's commands, "
    "and your account's e-mail address reaches the model, in every arm. Your own skills, instructions, hooks and MCP "
    "servers stay out. To avoid this, run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN."
)
_GATEWAY_PATHS = ("/v1/messages", "/v1/messages/count_tokens")
_TO_ISOLATE = "Run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN, or set ANTHROPIC_API_KEY"


@dataclass(frozen=True)
class Login:
    """`env` is given to Claude Code, and `withheld` is taken from it."""

    source: str
    provider: str
    model: str | None
    env: Mapping[str, str] = field(repr=False)
    withheld: tuple[str, ...] = ()
    key_helper: str | None = field(default=None, repr=False)
    home_links: Mapping[str, str] = field(default_factory=dict)
    stored_tokens: tuple[str, ...] = field(default=(), repr=False)
    shell_files_digest: str | None = None
    refreshable: bool = False

    @property
    def base_url(self) -> str | None:
        return next((value for name, value in self.env.items() if name.endswith("_BASE_URL")), None)

    @property
    def secret_variables(self) -> list[str]:
        return [name for name in self.env if _SECRET.search(name)]

    @property
    def headers(self) -> dict[str, str]:
        lines = (line.partition(":") for line in self.env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
        return {name.strip().lower(): value.strip() for name, _, value in lines if value}

    @property
    def secrets(self) -> tuple[str, ...]:
        variables = [(name, value) for name, value in self.env.items() if name != "ANTHROPIC_CUSTOM_HEADERS"]
        found = (*secrets_among([*variables, *self.headers.items()]), *self.stored_tokens)
        return tuple(dict.fromkeys(secret for secret in found if secret != PLACEHOLDER_KEY))

    @property
    def possible_secrets(self) -> tuple[str, ...]:
        return tuple(possible_secrets(self.headers.values()))

    @property
    def settings(self) -> dict[str, str]:
        shell = {"shell_files": self.shell_files_digest} if self.shell_files_digest else {}
        return _select(self.env, _BEHAVIOUR) | shell

    @property
    def notices(self) -> tuple[str, ...]:
        return (_REAL_HOME_NOTICE,) if "HOME" in self.env else ()


class _UserSettings(BaseModel, defer_build=True):
    env: dict[str, str | int | bool] = {}
    model: str | None = None
    key_helper: str | None = Field(None, alias="apiKeyHelper")

    @property
    def variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.env.items()}


def find_login(request: EngineRequest, environ: Mapping[str, str], program: Program) -> Login:
    credentials = resolve(request, environ, "anthropic", KEYS)
    if credentials.third_party:
        return _third_party(credentials, environ)
    if _cloud_in(environ) and not (request.api_key or request.base_url):
        return _cloud(credentials.model, environ, environ)
    user = _user_settings(environ)
    own_url = user.variables.get("ANTHROPIC_BASE_URL")
    # A subscription's token is a login: it goes only where the user's own Claude Code would send it.
    foreign = credentials.elsewhere and credentials.base_url not in (environ.get("ANTHROPIC_BASE_URL"), own_url)
    if foreign and credentials.key and credentials.key.variable == "CLAUDE_CODE_OAUTH_TOKEN":
        credentials = resolve(request, environ, "anthropic", KEYS[:2])
    if credentials.key and own_url and not credentials.base_url and _fits_own_endpoint(credentials.key.value, user):
        check_url(own_url)
        credentials = replace(credentials, base_url=own_url)
    if credentials.key or foreign:
        return _with_key(credentials, environ, foreign=foreign)
    try:
        return _own_login(credentials, environ, user, program)
    except SkilltrialError:
        if credentials.elsewhere:
            return _with_key(credentials, environ, foreign=False)
        raise


def upstream_of(login: Login, environ: Mapping[str, str]) -> Upstream:
    """What the gateway needs to call the model for an isolated agent, which never has the real key."""
    env = login.env
    if _cloud_in(env) or not any(name in env for name in KEYS):
        raise NeedsHost.for_credentials(login.source, _TO_ISOLATE)
    if "CLAUDE_CODE_CLIENT_CERT" in env:
        raise NeedsHost.for_credentials("your client certificate", "Use an endpoint that takes a key alone")
    headers = {"x-api-key": env["ANTHROPIC_API_KEY"]} if "ANTHROPIC_API_KEY" in env else {}
    if token := env.get("ANTHROPIC_AUTH_TOKEN") or env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        headers["authorization"] = f"Bearer {token}"
    headers |= login.headers
    certificates = env.get("NODE_EXTRA_CA_CERTS") or environ.get("NODE_EXTRA_CA_CERTS")
    return Upstream(login.base_url or "https://api.anthropic.com", _GATEWAY_PATHS, headers, certificates)


def behind(gateway: GatewayAddress, login: Login) -> Login:
    """The login of an isolated agent. A placeholder takes the key's own variable, which decides the headers."""
    placeholders = {name: gateway.token for name in KEYS if name in login.env}
    env = _select(login.env, _BEHAVIOUR) | placeholders | {"ANTHROPIC_BASE_URL": gateway.url}
    return replace(login, env=env)


def _fits_own_endpoint(key: str, user: _UserSettings) -> bool:
    """An endpoint that the settings give its own key has no claim on another."""
    own_keys = [user.variables[name] for name in KEYS if user.variables.get(name)]
    return key in own_keys or not (own_keys or user.key_helper)


def _third_party(credentials: Credentials, environ: Mapping[str, str]) -> Login:
    login = _with_key(credentials, environ, foreign=True)
    # Subagents and web tools would otherwise ask this provider for Anthropic's models.
    aliases = dict.fromkeys(_MODEL_ALIASES, credentials.model) if credentials.model else {}
    return replace(login, env={**login.env, **aliases}, withheld=(key_variable(credentials.provider),))


def _with_key(credentials: Credentials, environ: Mapping[str, str], *, foreign: bool) -> Login:
    env = _select(environ, _TUNING) | _key_variables(credentials, environ)
    if not foreign:
        env |= _select(environ, _ENDPOINT)
    if credentials.base_url:
        # Claude Code adds /v1 itself, and one base URL often serves both protocols.
        env["ANTHROPIC_BASE_URL"] = credentials.base_url.rstrip("/").removesuffix("/v1")
    return Login(credentials.source, credentials.provider, credentials.model, env)


def _key_variables(credentials: Credentials, environ: Mapping[str, str]) -> dict[str, str]:
    key = credentials.key
    if key is None:
        return {"ANTHROPIC_API_KEY": PLACEHOLDER_KEY}
    if key.variable == "ANTHROPIC_AUTH_TOKEN":
        # A gateway may want its own token and Anthropic's key.
        return {name: environ[name] for name in KEYS[:2] if environ.get(name)}
    if key.variable in KEYS:
        return {key.variable: key.value}
    if key.value.startswith("sk-ant-oat"):
        return {"CLAUDE_CODE_OAUTH_TOKEN": key.value}
    # Providers differ in the header that they read.
    return dict.fromkeys(KEYS[:2] if credentials.elsewhere else ("ANTHROPIC_API_KEY",), key.value)


def _cloud(model: str | None, given: Mapping[str, str], environ: Mapping[str, str]) -> Login:
    env = _passed_on(given) | _select(given, _CLOUD)
    home = user_home(environ)
    links = {folder: str(home / folder) for folder in _CLOUD_FOLDERS if os.path.isdir(home / folder)}
    return Login(f"your {_cloud_in(given)} account", "anthropic", model, env, home_links=links)


def _own_login(credentials: Credentials, environ: Mapping[str, str], user: _UserSettings, program: Program) -> Login:
    given = {**environ, **user.variables}
    if credentials.base_url:
        given["ANTHROPIC_BASE_URL"] = credentials.base_url
    model = credentials.model or user.variables.get("ANTHROPIC_MODEL") or user.model
    if _cloud_in(user.variables):
        return _cloud(model, given, environ)
    keys = {name: given[name] for name in KEYS if user.variables.get(name)}
    env = _passed_on(given) | keys
    if base_url := given.get("ANTHROPIC_BASE_URL"):
        check_url(base_url)
        env["ANTHROPIC_BASE_URL"] = base_url
    folder = _config_folder(environ)
    if keys:
        return Login(f"the key in {folder / 'settings.json'}", "anthropic", model, env)
    if user.key_helper:
        source = f"the apiKeyHelper in {folder / 'settings.json'}"
        return _in_real_home(Login(source, "anthropic", model, env, key_helper=user.key_helper), environ)
    login = Login(_OWN_LOGIN, "anthropic", model, env, refreshable=True)
    if tokens := _stored_tokens(folder):
        return replace(login, env=env | {"CLAUDE_CONFIG_DIR": str(folder)}, stored_tokens=tokens)
    return _checked(_in_real_home(login, environ), environ, program)


def _in_real_home(login: Login, environ: Mapping[str, str]) -> Login:
    """The macOS Keychain, ~/.claude.json and a helper's own files are all found through HOME."""
    home = user_home(environ)
    moved = {"CLAUDE_CONFIG_DIR": str(_config_folder(environ))} if environ.get("CLAUDE_CONFIG_DIR") else {}
    shell_files = b"\0".join((home / name).read_bytes() for name in _SHELL_FILES if os.access(home / name, os.R_OK))
    match read_json(Path(moved.get("CLAUDE_CONFIG_DIR", home), ".claude.json")):
        case {"primaryApiKey": str(key)}:
            login = replace(login, stored_tokens=(key,))
    env = {**login.env, **moved, "HOME": str(home)}
    return replace(login, env=env, shell_files_digest=hashlib.sha256(shell_files).hexdigest())


def _checked(login: Login, environ: Mapping[str, str], program: Program) -> Login:
    kept = {name: value for name, value in environ.items() if not name.startswith(AMBIENT)}
    env = {**kept, **login.env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    if not program.on_host or ask((program.path, "auth", "status"), env).returncode:
        raise no_credentials(
            "Claude Code has no credentials. Log in with `claude auth login`, set ANTHROPIC_API_KEY",
            *KEYS,
            "ANTHROPIC_BASE_URL",
            "CLAUDE_CONFIG_DIR",
        )
    return login


def _passed_on(given: Mapping[str, str]) -> dict[str, str]:
    patterns = (_TUNING, _ENDPOINT, _NETWORK)
    return {name: value for pattern in patterns for name, value in _select(given, pattern).items()}


def _config_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or user_home(environ) / ".claude").absolute()


def _user_settings(environ: Mapping[str, str]) -> _UserSettings:
    if settings := read_json(_config_folder(environ) / "settings.json"):
        # Claude Code too ignores settings that are not valid.
        with suppress(ValueError):
            return _UserSettings.model_validate(settings)
    return _UserSettings.model_construct()


def _stored_tokens(folder: Path) -> tuple[str, ...]:
    """The file can exist without a login: it also holds the tokens of MCP servers."""
    match read_json(folder / ".credentials.json"):
        case {"claudeAiOauth": dict(login)}:
            return tuple(str(login[name]) for name in ("accessToken", "refreshToken") if login.get(name))
    return ()


def _select(environ: Mapping[str, str], pattern: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if value and pattern.fullmatch(name)}


def _cloud_in(environ: Mapping[str, str]) -> str | None:
    return next((cloud for name, cloud in _CLOUDS.items() if environ.get(name, "").lower() in ("1", "true")), None)
