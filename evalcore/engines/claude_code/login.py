"""How Claude Code reaches its model: by a key, a cloud account, or the user's own login, which is never copied."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalcore.engines.credentials import (
    FILE,
    PLACEHOLDER_KEY,
    SUBSCRIPTION_TOKEN,
    Credentials,
    ModelChoice,
    check_url,
    key_variable,
    no_credentials,
    read_json,
    resolve,
    setting_in,
    user_home,
)
from evalcore.engines.json_lines import parse_event
from evalcore.engines.program import ask
from evalcore.engines.protocol import EngineRequest
from evalcore.engines.unused_settings import may_select_account, unused_notice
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
KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", SUBSCRIPTION_TOKEN)
STORAGE_FOLDER = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
    "CLAUDE_CODE_USE_MANTLE": "Amazon Bedrock (Mantle)",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "Claude Platform on AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "Claude Platform on Google Cloud",
}
# A provider is chosen by such a switch, and so are a few features.
_SWITCH = re.compile(r"CLAUDE_CODE_USE_(?!(POWERSHELL_TOOL|NATIVE_FILE_SEARCH|COWORK_PLUGINS|CCR_V2)$)\w+")
_MODEL_ALIASES = tuple(f"ANTHROPIC_DEFAULT_{alias}_MODEL" for alias in ("HAIKU", "SONNET", "OPUS"))

_TUNING = re.compile(
    r"MAX_THINKING_TOKENS|DISABLE_PROMPT_CACHING|ENABLE_TOOL_SEARCH"
    r"|CLAUDE_CODE_(EFFORT_LEVEL|MAX_OUTPUT_TOKENS|DISABLE_EXPERIMENTAL_BETAS)"
)
_ALIAS = re.compile(r"ANTHROPIC_(DEFAULT_\w+_MODEL|SMALL_FAST_MODEL)|CLAUDE_CODE_SUBAGENT_MODEL")
# These describe the endpoint that the user has set up, and are wrong for any other.
_ENDPOINT = re.compile(rf"{_ALIAS.pattern}|ANTHROPIC_(BETAS|CUSTOM_HEADERS)|CLAUDE_CODE_CLIENT_(CERT|KEY)\w*")
_CLOUD = re.compile(
    r"CLAUDE_CODE_SKIP_\w+_AUTH|ANTHROPIC_(?!MODEL$)\w+|(AWS|AZURE|CLOUDSDK)_\w+|CLOUD_ML_REGION|VERTEX_REGION_\w+"
    r"|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_\w+)|GCLOUD_PROJECT"
)
# In settings.json: the commands that fetch or renew a cloud's credentials, and the cloud's names for the models.
_CLOUD_SETTING = re.compile(r"(aws|azure|gcp)[A-Z]\w+|modelOverrides")
_NETWORK = re.compile(r"(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS", re.IGNORECASE)
_SECRET = re.compile(r"KEY|TOKEN($|_)|SECRET|PASS|HEADERS")
_BEHAVIOUR = re.compile(rf"{_TUNING.pattern}|ANTHROPIC_\w*(MODEL|BETAS)|CLAUDE_CODE_(SUBAGENT_MODEL|USE_\w+)")

_OWN_LOGIN = "your Claude Code login"
_CLOUD_FOLDERS = (".aws", ".config/gcloud", ".azure")
_SHELL_FILES = (".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile")
# Claude Code withholds the token's variable from the commands and MCP servers of a conversation.
_SET_UP_TOKEN = (
    f"`claude setup-token` and save the token in {FILE} as `providers: {{anthropic: {{api_key: TOKEN}}}}` "
    f"(outside a Claude Code conversation, {SUBSCRIPTION_TOKEN} works too)"
)
_REAL_HOME_NOTICE = (
    "This login needs your real HOME, so your shell's start-up files (such as ~/.zshrc) reach the agent's commands, "
    "and your account's e-mail address reaches the model, in every trial. Your own skills, instructions, hooks and MCP "
    "servers stay out."
)
_GATEWAY_PATHS = ("/v1/messages", "/v1/messages/count_tokens")
_TO_ISOLATE = f"Set ANTHROPIC_API_KEY, or run {_SET_UP_TOKEN}"


@dataclass(frozen=True)
class Login:
    """`env` is given to Claude Code, and `withheld` is taken from it. `own_settings` are from the user's file."""

    source: str
    provider: str
    choice: ModelChoice
    env: Mapping[str, str] = field(repr=False)
    withheld: tuple[str, ...] = ()
    own_settings: Mapping[str, object] = field(default_factory=dict, repr=False)
    home_links: Mapping[str, str] = field(default_factory=dict)
    stored_tokens: tuple[str, ...] = field(default=(), repr=False)
    shell_files_digest: str | None = None
    refreshable: bool = False
    has_console_key: bool = False
    unused: tuple[str, ...] = ()

    @property
    def model(self) -> str | None:
        return self.choice.name

    @property
    def cloud_switches(self) -> list[str]:
        return _switches(self.env)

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
        overrides = self.own_settings.get("modelOverrides")
        return _select(self.env, _BEHAVIOUR) | shell | ({"modelOverrides": str(overrides)} if overrides else {})

    @property
    def notices(self) -> tuple[str, ...]:
        way_out = "" if self.cloud_switches else f" To avoid this, run {_SET_UP_TOKEN}."
        return (*([_REAL_HOME_NOTICE + way_out] if "HOME" in self.env else []), *self.unused)


@dataclass(frozen=True)
class _UserSettings:
    """A value of the wrong kind costs only itself, so that a provider beside it is still seen."""

    file: Path
    written: Mapping[str, object] = field(repr=False)
    is_damaged: bool = False

    @classmethod
    def read(cls, file: Path) -> "_UserSettings":
        if isinstance(written := read_json(file), dict):
            return cls(file, written)
        return cls(file, {}, is_damaged=os.path.isfile(file) and os.path.getsize(file) > 0)

    @property
    def variables(self) -> dict[str, str]:
        env = self.written.get("env")
        return {name: str(value) for name, value in env.items() if value is not None} if isinstance(env, dict) else {}

    @property
    def model(self) -> object:
        return self.variables.get("ANTHROPIC_MODEL") or self.written.get("model")

    @property
    def key_helper(self) -> object:
        return self.written.get("apiKeyHelper")


def find_login(request: EngineRequest, environ: Mapping[str, str], program: Program) -> Login:
    user = _UserSettings.read(_config_folder(environ) / "settings.json")
    login = _choose(request, environ, user, program)
    if _is_described_by(user, login):
        # The model may be an alias such as "sonnet", whose meaning the settings give beside it.
        aliases = _select(user.variables, _ALIAS)
        login = replace(login, choice=login.choice.or_else(user.model, user.file), env={**aliases, **login.env})
    return replace(login, unused=_unused(login, request, environ, user))


def _choose(request: EngineRequest, environ: Mapping[str, str], user: _UserSettings, program: Program) -> Login:
    credentials = resolve(request, environ, "anthropic", KEYS)
    if credentials.third_party:
        return _third_party(credentials, environ)
    # As in Claude Code itself, a cloud that is switched on comes before any key.
    if not (request.api_key or request.base_url) and (cloud := _cloud(credentials.choice, environ, user, program)):
        return cloud
    own_url = user.variables.get("ANTHROPIC_BASE_URL")
    foreign = credentials.elsewhere and credentials.base_url not in (environ.get("ANTHROPIC_BASE_URL"), own_url)
    # A subscription's token is a login: it goes only where the user's own Claude Code would send it, or to the address
    # that is stored beside it.
    key = credentials.key
    if foreign and key and key.is_subscription and not request.api_key and (key.variable or request.base_url):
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


def _is_described_by(user: _UserSettings, login: Login) -> bool:
    """A model's name is good only with the provider that it was written for."""
    if any(switch in _CLOUDS and switch not in login.env for switch in _switches(user.variables)):
        return False
    own_url = user.variables.get("ANTHROPIC_BASE_URL")
    if own_url and not login.cloud_switches:
        return _without_version(own_url) == _without_version(login.base_url or "https://api.anthropic.com")
    return login.provider == "anthropic"


def upstream_of(login: Login, environ: Mapping[str, str]) -> Upstream:
    """What the gateway needs to call the model for an isolated agent, which never has the real key."""
    env = login.env
    if switches := login.cloud_switches:
        raise NeedsHost.for_credentials(login.source, f"Unset {' and '.join(switches)}, and set ANTHROPIC_API_KEY")
    if not any(name in env for name in KEYS):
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
        env["ANTHROPIC_BASE_URL"] = _without_version(credentials.base_url)
    return Login(credentials.source, credentials.provider, credentials.choice, env)


def _key_variables(credentials: Credentials, environ: Mapping[str, str]) -> dict[str, str]:
    key = credentials.key
    if key is None:
        return {"ANTHROPIC_API_KEY": PLACEHOLDER_KEY}
    if key.variable == "ANTHROPIC_AUTH_TOKEN":
        # A gateway may want its own token and Anthropic's key.
        return {name: environ[name] for name in KEYS[:2] if environ.get(name)}
    if key.variable in KEYS:
        return {key.variable: key.value}
    if key.is_subscription:
        return {SUBSCRIPTION_TOKEN: key.value}
    # Providers differ in the header that they read.
    return dict.fromkeys(KEYS[:2] if credentials.elsewhere else ("ANTHROPIC_API_KEY",), key.value)


def _cloud(choice: ModelChoice, environ: Mapping[str, str], user: _UserSettings, program: Program) -> Login | None:
    given = {**environ, **user.variables}
    env = _passed_on(given) | _select(given, _CLOUD)
    if switches := [name for name in _switches(given) if name in _CLOUDS]:
        source = f"your {_CLOUDS[switches[0]]} account"
        # These are for Anthropic's own API. A gateway in front of a cloud takes the token too.
        via_gateway = any(name.startswith("CLAUDE_CODE_SKIP_") for name in env)
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", *([] if via_gateway else ["ANTHROPIC_AUTH_TOKEN"])):
            env.pop(name, None)
    elif switches := [name for name in _switches(given) if _selects_provider(name, env, environ, program)]:
        source = f"the provider that {switches[0]} selects"
    else:
        return None
    env |= {name: given[name] for name in switches}
    home = user_home(environ)
    links = {folder: str(home / folder) for folder in _CLOUD_FOLDERS if os.path.isdir(home / folder)}
    settings = {name: value for name, value in user.written.items() if _CLOUD_SETTING.fullmatch(name)}
    login = Login(source, "anthropic", choice, env, own_settings=settings, home_links=links)
    runs_commands = any(isinstance(value, str) for value in settings.values())
    return _in_real_home(login, environ) if runs_commands else login


def _selects_provider(switch: str, env: Mapping[str, str], environ: Mapping[str, str], program: Program) -> bool:
    """Whether a switch that is newer than this code leads away from Anthropic's API. The user's Claude Code knows."""
    if not program.on_host:
        return False
    status = _auth_status(program, {**env, switch: "1"}, environ).stdout
    return setting_in(parse_event(status), "apiProvider") not in (None, "firstParty")


def _own_login(credentials: Credentials, environ: Mapping[str, str], user: _UserSettings, program: Program) -> Login:
    given = {**environ, **user.variables}
    if credentials.base_url:
        given["ANTHROPIC_BASE_URL"] = credentials.base_url
    keys = {name: given[name] for name in KEYS if user.variables.get(name)}
    env = _passed_on(given) | keys
    if base_url := given.get("ANTHROPIC_BASE_URL"):
        check_url(base_url)
        env["ANTHROPIC_BASE_URL"] = base_url
    if keys:
        return Login(f"the key in {user.file}", "anthropic", credentials.choice, env)
    if user.key_helper:
        source, helper = f"the apiKeyHelper in {user.file}", {"apiKeyHelper": user.key_helper}
        return _in_real_home(Login(source, "anthropic", credentials.choice, env, own_settings=helper), environ)
    folder = user.file.parent
    if (storage := environ.get(STORAGE_FOLDER)) is not None:
        env[STORAGE_FOLDER] = storage
    tokens = _stored_tokens(folder if storage is None else Path(storage or user_home(environ) / ".claude"))
    # They say which of the user's accounts may be used.
    forced = {name: user.written[name] for name in ("forceLoginMethod", "forceLoginOrgUUID") if name in user.written}
    login = Login(
        _OWN_LOGIN, "anthropic", credentials.choice, env, own_settings=forced, stored_tokens=tokens, refreshable=True
    )
    if not tokens:
        return _checked(_in_real_home(login, environ), environ, program)
    if _has_keychain(environ):
        # Claude Code prefers the Keychain, and the file is often an old copy. Renewing that could log the user out.
        return _in_real_home(login, environ)
    return replace(login, env=env | {"CLAUDE_CONFIG_DIR": str(folder)})


def _has_keychain(environ: Mapping[str, str]) -> bool:
    """Claude Code reaches the macOS Keychain through this program. It is not run here, as it may ask for a password."""
    return bool(shutil.which("security", path=os.pathsep.join([environ.get("PATH", ""), os.defpath])))


def _in_real_home(login: Login, environ: Mapping[str, str]) -> Login:
    """The macOS Keychain, ~/.claude.json and a helper's own files are all found through HOME."""
    home = user_home(environ)
    # The Keychain's entry is named after the variable's very text, and has another name if that is not set.
    folder = environ.get("CLAUDE_CONFIG_DIR")
    moved = {"CLAUDE_CONFIG_DIR": os.path.join(os.getcwd(), folder)} if folder else {}
    shell_files = b"\0".join((home / name).read_bytes() for name in _SHELL_FILES if os.access(home / name, os.R_OK))
    match read_json(Path(moved.get("CLAUDE_CONFIG_DIR", home), ".claude.json")):
        case {"primaryApiKey": str(key)}:
            login = replace(login, stored_tokens=(*login.stored_tokens, key), has_console_key=True)
    env = {**login.env, **moved, "HOME": str(home)}
    return replace(login, env=env, shell_files_digest=hashlib.sha256(shell_files).hexdigest())


def _checked(login: Login, environ: Mapping[str, str], program: Program) -> Login:
    if not program.on_host or _auth_status(program, login.env, environ).returncode:
        raise no_credentials(
            "Claude Code has no credentials. Log in with `claude auth login`, set ANTHROPIC_API_KEY",
            *KEYS,
            "ANTHROPIC_BASE_URL",
            "CLAUDE_CONFIG_DIR",
        )
    return login


def _auth_status(
    program: Program, env: Mapping[str, str], environ: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    kept = {name: value for name, value in environ.items() if not name.startswith(AMBIENT)}
    return ask((program.path, "auth", "status"), {**kept, **env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})


def _unused(login: Login, request: EngineRequest, environ: Mapping[str, str], user: _UserSettings) -> tuple[str, ...]:
    """A notice of all that may choose an account or a model for the user's own Claude Code, and not for the trials."""

    def left_out(settings: _UserSettings) -> list[str]:
        variables = [name for name, value in settings.variables.items() if _may_select(name, value)]
        names = [name for name in variables if not is_given(name, settings.variables[name])]
        others = (name for name, value in settings.written.items() if value and login.own_settings.get(name) != value)
        names += filter(may_select_account, others)
        return [*names, "model"] if login.choice.is_open and settings.model else names

    def is_given(name: str, value: str) -> bool:
        if name == "ANTHROPIC_BASE_URL":
            return _without_version(value) == _without_version(login.base_url or "")
        # The announcement says where the model is from, if it is from anywhere else.
        return (
            not login.choice.is_open if name == "ANTHROPIC_MODEL" else login.env.get(name, "").strip() == value.strip()
        )

    # Whoever names a key or a provider for one run knows that the usual ones are passed over.
    named = request.api_key or login.provider != "anthropic"
    overruled = (*(KEYS if named else ()), *(["ANTHROPIC_BASE_URL"] if named or request.base_url else []))
    exported = {name: value for name, value in environ.items() if name.startswith(AMBIENT) and name not in overruled}
    unused = {"your environment": left_out(_UserSettings(Path(), {"env": exported}))}
    in_project = (Path(".claude", name).absolute() for name in ("settings.json", "settings.local.json"))
    for settings in (user, *(_UserSettings.read(file) for file in in_project if file != user.file)):
        unused[str(settings.file)] = ["what cannot be read"] if settings.is_damaged else left_out(settings)
    return unused_notice("Claude Code", login.source, unused)


def _may_select(name: str, value: str) -> bool:
    if _SWITCH.fullmatch(name):
        return _is_on(value)
    is_own = name.startswith(AMBIENT)
    return bool(value.strip()) and is_own and (name.startswith("ANTHROPIC_") or may_select_account(name))


def _without_version(url: str) -> str:
    """Claude Code adds /v1 itself, and one base URL often serves both protocols."""
    return url.strip().rstrip("/").removesuffix("/v1")


def _passed_on(given: Mapping[str, str]) -> dict[str, str]:
    patterns = (_TUNING, _ENDPOINT, _NETWORK)
    return {name: value for pattern in patterns for name, value in _select(given, pattern).items()}


def _config_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or user_home(environ) / ".claude").absolute()


def _stored_tokens(folder: Path) -> tuple[str, ...]:
    """The file can exist without a login: it also holds the tokens of MCP servers."""
    match read_json(folder / ".credentials.json"):
        case {"claudeAiOauth": dict(login)}:
            return tuple(str(login[name]) for name in ("accessToken", "refreshToken") if login.get(name))
    return ()


def _select(environ: Mapping[str, str], pattern: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if value and pattern.fullmatch(name)}


def _switches(environ: Mapping[str, str]) -> list[str]:
    return sorted(name for name, value in environ.items() if _SWITCH.fullmatch(name) and _is_on(value))


def _is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "true", "yes", "on")
