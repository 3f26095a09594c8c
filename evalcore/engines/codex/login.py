"""How Codex reaches its model: by a key, or by the user's own login, which is never copied."""

import base64
import json
import os
import tempfile
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from pydantic import BaseModel

from evalcore.engines.credentials import (
    Credentials,
    ModelChoice,
    check_url,
    key_variable,
    no_credentials,
    public_url,
    read_json,
    resolve,
    setting_in,
    user_home,
)
from evalcore.engines.program import ask
from evalcore.engines.protocol import EngineRequest
from evalcore.engines.unused_settings import may_select_account, unused_notice
from evalcore.errors import MissingCredentials, MissingFromEnvironment, NeedsHost, SkilltrialError
from evalcore.records.command import GatewayAddress, Program, Upstream
from evalcore.redaction import possible_secrets, secrets_among, url_secrets
from evalcore.text import encode, read_text

AMBIENT = ("CODEX_", "OPENAI_", "RUST_LOG")
_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY")
_KEY_VARIABLE = "CODEX_MODEL_KEY"
_BASIC_VARIABLE = "CODEX_URL_PASSWORD"
_NETWORK_VARIABLES = ("CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
_LOGIN_SETTINGS = (
    "chatgpt_base_url",
    "cli_auth_credentials_store",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
    "model_reasoning_effort",
)
_OWN_LOGIN = "your Codex login"
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}
_LOCAL_VARIABLES = ("CODEX_OSS_BASE_URL", "CODEX_OSS_PORT")
_CLOUD_VARIABLES = ("AWS_", "GOOGLE_APPLICATION_CREDENTIALS")
_CLOUD_FOLDERS = (".aws", ".config/gcloud")
_GATEWAY_PATHS = ("/responses", "/responses/compact")
_WEB_PATHS = ("/alpha/search",)


@dataclass(frozen=True)
class Login:
    """`endpoint` is a table for `model_providers`, and `config` holds other keys of config.toml.

    `real_home` is the user's CODEX_HOME, where the login cannot be used from another. A `built_in` provider, such as
    amazon-bedrock, signs its requests only under its own name, and takes few settings in its table.
    """

    source: str
    provider: str
    choice: ModelChoice
    endpoint: Mapping[str, Any] = field(repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    config: Mapping[str, Any] = field(default_factory=dict)
    withheld: tuple[str, ...] = ()
    auth_file: Path | None = None
    real_home: Path | None = None
    stored_tokens: tuple[str, ...] = field(default=(), repr=False)
    refreshable: bool = False
    built_in: bool = False
    cloud_folders: Mapping[str, str] = field(default_factory=dict)
    unused: tuple[str, ...] = ()

    @property
    def model(self) -> str | None:
        return self.choice.name

    @property
    def base_url(self) -> str | None:
        return self.endpoint.get("base_url")

    @property
    def secret_variables(self) -> list[str]:
        return [name for name in self.env if name not in (*_NETWORK_VARIABLES, "HOME")]

    @property
    def secrets(self) -> tuple[str, ...]:
        key = self.env.get(self.endpoint.get("env_key", ""))
        found = (key, *secrets_among(self._sent_along), *self.stored_tokens, *url_secrets(self.base_url))
        found += (_basic_credentials(self.base_url),)
        if self.built_in:
            found += tuple(secrets_among([*self.env.items(), *self.endpoint.get("http_headers", {}).items()]))
        return tuple(dict.fromkeys(filter(None, found)))

    @property
    def possible_secrets(self) -> tuple[str, ...]:
        return tuple(possible_secrets(value for _, value in self._sent_along))

    @property
    def _sent_along(self) -> list[tuple[str, str]]:
        """Each request's parameters and headers. A header is listed under its variable's name too."""
        headers = [each for each in self.endpoint.get("env_http_headers", {}).items() if each[1] in self.env]
        named = [(name, self.env[variable]) for header, variable in headers for name in (header, variable)]
        return [*named, *self.endpoint.get("query_params", {}).items()]

    @property
    def settings(self) -> dict[str, str]:
        effort = self.config.get("model_reasoning_effort")
        return {"model_reasoning_effort": str(effort)} if effort else {}

    @property
    def notices(self) -> tuple[str, ...]:
        if self.real_home is None:
            return self.unused
        leaking = [name for name in ("AGENTS.override.md", "AGENTS.md", "agents") if (self.real_home / name).exists()]
        leak = f" Its {' and '.join(leaking)} reach every trial." if leaking else ""
        return (
            f"Your Codex login is in the keyring, so trials use {self.real_home}, with your skills, hooks and MCP "
            f"servers switched off. None is reused, and no session is resumed.{leak} To avoid this, set "
            'cli_auth_credentials_store = "file" in config.toml and run `codex login`.',
            *self.unused,
        )


class _UserProvider(BaseModel, defer_build=True, extra="allow"):
    name: str | None = None
    base_url: str | None = None
    env_key: str | None = None
    experimental_bearer_token: str | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    query_params: dict[str, str] = {}
    requires_openai_auth: bool = False


class _UserConfig(BaseModel, defer_build=True, extra="allow"):
    model: str | None = None
    model_provider: str = "openai"
    model_providers: dict[str, _UserProvider] = {}
    openai_base_url: str | None = None
    cli_auth_credentials_store: str = "file"


def find_login(request: EngineRequest, environ: Mapping[str, str], program: Program) -> Login:
    folder = Path(environ.get("CODEX_HOME") or user_home(environ) / ".codex").absolute()
    file, damage = folder / "config.toml", None
    try:
        user = _user_config(folder)
    except SkilltrialError as error:
        user, damage = _UserConfig.model_construct(), error
    credentials = _credentials(request, environ, user)
    if damage and not (credentials.elsewhere or (credentials.key and credentials.base_url)):
        raise damage
    login = _choose(request, credentials, user, folder, environ, program)
    # A model's name is good only with the provider that it was written for.
    same_url = login.base_url and _same_url(login.base_url, _base_url_in(user))
    if login.provider == user.model_provider or same_url:
        login = replace(login, choice=login.choice.or_else(user.model, file))
    if login.model and login.model == user.model:
        login = replace(login, config={**user.model_dump(include={"model_reasoning_effort"}), **login.config})
    if login.provider == "openai":
        # Codex's own entry for OpenAI sends this, and the service may refuse a new model to a client without it.
        login = replace(login, endpoint={**login.endpoint, "http_headers": {"version": program.version}})
    network = {name: environ[name] for name in _NETWORK_VARIABLES if environ.get(name)}
    login = replace(login, env={**network, **login.env})
    unused = {
        "your environment": _unused_variables(login, request, environ),
        str(file): ["what cannot be read"] if damage else _unused_settings(login, user),
    }
    return replace(login, unused=unused_notice("Codex", login.source, unused))


def with_plain_url(login: Login) -> Login:
    """The login with no password in its base URL, which is written where the agent's commands can read it."""
    url, endpoint = login.base_url, dict(login.endpoint)
    if not url or login.built_in:
        return login
    endpoint["base_url"] = public_url(url)
    # Codex would put its own path after the query.
    if query := dict(parse_qsl(urlsplit(url).query)):
        endpoint["query_params"] = query | endpoint.get("query_params", {})
    # Codex makes this header of a URL's password, unless it has a key to put there.
    has_key = any(endpoint.get(name) for name in ("env_key", "requires_openai_auth", "auth"))
    if has_key or not (basic := _basic_credentials(url)):
        return replace(login, endpoint=endpoint)
    endpoint["env_http_headers"] = {"Authorization": _BASIC_VARIABLE, **endpoint.get("env_http_headers", {})}
    return replace(login, endpoint=endpoint, env={**login.env, _BASIC_VARIABLE: f"Basic {basic}"})


def refresh_if_expired(program: Program, environ: Mapping[str, str]) -> None:
    """Have one Codex renew an expired login. Trials side by side would each spend the same single-use token."""
    env = {name: value for name, value in environ.items() if name not in _KEYS}
    # Listing the models costs nothing and needs a valid token. If it fails, the first trial tells why.
    with suppress(SkilltrialError):
        ask((program.path, "debug", "models"), env)


def upstream_of(login: Login) -> Upstream:
    """What the gateway needs to call the model for an isolated agent, which never has the real key."""
    endpoint = login.endpoint
    key = login.env.get(endpoint.get("env_key", "")) or _stored_key(login)
    if login.built_in or "auth" in endpoint or "gateway_oauth" in endpoint:
        raise NeedsHost.for_credentials(login.source, "Set OPENAI_API_KEY, and engine.model.provider to openai")
    if not key and endpoint.get("requires_openai_auth"):
        raise NeedsHost.for_credentials(login.source, "Set OPENAI_API_KEY")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    named = endpoint.get("env_http_headers", {})
    headers |= {header.lower(): login.env[variable] for header, variable in named.items() if variable in login.env}
    url = login.base_url or "https://api.openai.com/v1"
    if query := urlencode(endpoint.get("query_params", {})):
        url += f"{'&' if '?' in url else '?'}{query}"
    return Upstream(url, _GATEWAY_PATHS, headers, login.env.get("CODEX_CA_CERTIFICATE"), _WEB_PATHS)


def behind(gateway: GatewayAddress, login: Login) -> Login:
    """The login of an isolated agent, with a placeholder for the key."""
    public = {name: value for name, value in login.endpoint.items() if name in ("name", "http_headers")}
    endpoint = {**public, "base_url": gateway.url, "env_key": _KEY_VARIABLE}
    env = {_KEY_VARIABLE: gateway.token}
    return replace(login, endpoint=endpoint, env=env, config=login.settings, auth_file=None, real_home=None)


def _credentials(request: EngineRequest, environ: Mapping[str, str], user: _UserConfig) -> Credentials:
    """A resumed run and a judge name the provider that the run had, which may be the one in the user's own file."""
    try:
        return resolve(request, environ, "openai", _KEYS)
    except MissingFromEnvironment:
        if (request.provider or "").lower() != user.model_provider.lower() or request.api_key:
            raise
        return Credentials("openai", "openai", ModelChoice.of(request), key=None, base_url=None)


def _choose(
    request: EngineRequest,
    credentials: Credentials,
    user: _UserConfig,
    folder: Path,
    environ: Mapping[str, str],
    program: Program,
) -> Login:
    if credentials.third_party or (credentials.key and credentials.base_url):
        return _with_key(credentials, environ)
    if credentials.elsewhere:
        # A login goes only to an endpoint that the user has set for themselves, never to one that a suite names.
        if credentials.base_url == environ.get("OPENAI_BASE_URL"):
            with suppress(SkilltrialError):
                there = user.model_copy(update={"model_provider": "openai", "openai_base_url": credentials.base_url})
                login = _own_endpoint(credentials.choice, there, folder, environ, program)
                return _with_stored_login(login, user, folder, environ, program)
        return _with_key(credentials, environ)
    key, own = credentials.key, user.model_providers.get(user.model_provider)
    # A key in the variable that the user's own provider reads is that provider's, whatever the variable is called.
    is_providers = bool(key and own and own.env_key and own.env_key == key.variable)
    # As in Codex itself, a key that merely lies in the environment does not lead away from the user's provider.
    if key and not is_providers and (user.model_provider == "openai" or request.api_key or request.provider):
        return _with_key(replace(credentials, base_url=user.openai_base_url), environ)
    login = _own_endpoint(credentials.choice, user, folder, environ, program)
    if not login.endpoint.get("requires_openai_auth"):
        return login
    try:
        return _with_stored_login(login, user, folder, environ, program)
    except MissingCredentials:
        if not key:
            raise
        endpoint = {**login.endpoint, "requires_openai_auth": False, "env_key": _KEY_VARIABLE}
        return replace(login, source=key.source, endpoint=endpoint, env={**login.env, _KEY_VARIABLE: key.value})


def _with_key(credentials: Credentials, environ: Mapping[str, str]) -> Login:
    # Codex turns on features of OpenAI's own service by this name.
    endpoint: dict[str, Any] = {"name": "custom" if credentials.elsewhere else "OpenAI"}
    env = {}
    if credentials.base_url:
        endpoint["base_url"] = credentials.base_url
    if credentials.key:
        endpoint["env_key"], env[_KEY_VARIABLE] = _KEY_VARIABLE, credentials.key.value
    if not credentials.elsewhere:
        endpoint["env_http_headers"] = _ACCOUNT_HEADERS
        env |= _account_variables(environ)
    withheld = (key_variable(credentials.provider),)
    return Login(credentials.source, credentials.provider, credentials.choice, endpoint, env, withheld=withheld)


def _own_endpoint(
    choice: ModelChoice, user: _UserConfig, folder: Path, environ: Mapping[str, str], program: Program
) -> Login:
    file, name = folder / "config.toml", user.model_provider
    config = user.model_dump(include=set(_LOGIN_SETTINGS), exclude_unset=True)
    if name == "openai":
        url = {"base_url": user.openai_base_url} if user.openai_base_url else {}
        endpoint = {"name": "OpenAI", "requires_openai_auth": True, "env_http_headers": _ACCOUNT_HEADERS, **url}
        return Login(_OWN_LOGIN, name, choice, endpoint, _account_variables(environ), config)
    source, own = f'the provider "{name}" in {file}', user.model_providers.get(name)
    if own is None and name in _LOCAL_PORTS:
        address, port = (environ.get(variable, "").strip() for variable in _LOCAL_VARIABLES)
        own = _UserProvider(base_url=address or f"http://localhost:{port or _LOCAL_PORTS[name]}/v1")
    # Codex demands a name in the table of any provider but its own.
    elif (own is None or not own.name) and _is_built_in(name, program, environ):
        table = own.model_dump(exclude_unset=True) if own else {}
        env = {variable: value for variable, value in environ.items() if variable.startswith(_CLOUD_VARIABLES)}
        home = user_home(environ)
        links = {each: str(home / each) for each in _CLOUD_FOLDERS if os.path.isdir(home / each)}
        return Login(source, name, choice, table, env, config, built_in=True, cloud_folders=links)
    if own is None:
        raise SkilltrialError(
            f'{file} chooses the provider "{name}" and has no [model_providers.{name}] table to take it from. '
            "Set engine.model.base_url or OPENAI_BASE_URL to its endpoint."
        )
    if own.env_key and not environ.get(own.env_key):
        raise MissingFromEnvironment(
            f'The provider "{name}" in {file} takes its key from {own.env_key}. Set that variable, '
            "or set engine.model.provider to openai to use OpenAI's key.",
            own.env_key,
        )
    if own.base_url:
        check_url(own.base_url)
    endpoint, env = _secrets_to_variables(own, environ)
    return Login(source, name, choice, {"name": name, **endpoint}, env, config)


def _is_built_in(provider: str, program: Program, environ: Mapping[str, str]) -> bool:
    """Codex is asked, as its list grows. Without a table, it refuses to start for a provider that it does not know."""
    if provider.startswith("amazon-bedrock"):
        return True
    if not program.on_host:
        return False
    kept = {name: value for name, value in environ.items() if not name.startswith(AMBIENT)}
    argv = (program.path, "features", "list", f"--config=model_provider={json.dumps(provider)}")
    with suppress(SkilltrialError), tempfile.TemporaryDirectory() as empty:
        return not ask(argv, kept | {"CODEX_HOME": empty}).returncode
    return False


def _account_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in _ACCOUNT_HEADERS.values() if environ.get(name)}


def _unused_variables(login: Login, request: EngineRequest, environ: Mapping[str, str]) -> list[str]:
    # The announcement names the model and the endpoint. Whoever names a key or a provider for one run knows that the
    # usual ones are passed over.
    heeded = ["OPENAI_MODEL", "OPENAI_BASE_URL", *(_KEYS if request.api_key or request.provider else ())]
    heeded += _LOCAL_VARIABLES if login.provider in _LOCAL_PORTS else ()
    given = {"", *(value.strip() for value in login.env.values())}
    return [
        name
        for name, value in environ.items()
        if name.startswith("OPENAI_") or (name.startswith("CODEX_") and may_select_account(name))
        if name not in heeded and value.strip() not in given
    ]


def _unused_settings(login: Login, user: _UserConfig) -> list[str]:
    # `oss_provider` and `cli_auth_credentials_store` choose nothing by themselves.
    heeded = {*login.config, "model_providers", "oss_provider", "cli_auth_credentials_store"}
    at_own_url = _same_url(login.base_url, _base_url_in(user))
    if login.provider == user.model_provider or at_own_url:
        heeded.add("model_provider")
    if at_own_url or user.model_provider != "openai":
        heeded.add("openai_base_url")
    written = user.model_dump(exclude_unset=True)
    names = [name for name, value in written.items() if value and may_select_account(name) and name not in heeded]
    return [*names, "model"] if login.choice.is_open and user.model else names


def _base_url_in(user: _UserConfig) -> str | None:
    own = user.model_providers.get(user.model_provider)
    return own.base_url if own else user.openai_base_url if user.model_provider == "openai" else None


def _same_url(one: str | None, other: str | None) -> bool:
    return bool(one and other and one.rstrip("/") == other.rstrip("/"))


def _basic_credentials(url: str | None) -> str | None:
    parts = urlsplit(url or "")
    if not (parts.username or parts.password):
        return None
    return base64.b64encode(encode(f"{unquote(parts.username or '')}:{unquote(parts.password or '')}")).decode()


def _secrets_to_variables(own: _UserProvider, environ: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The table then holds no key, so it can be written where the agent can read it."""
    endpoint = own.model_dump(exclude_unset=True, exclude={"experimental_bearer_token", "http_headers"})
    env = {name: environ[name] for name in (own.env_key, *own.env_http_headers.values()) if name and name in environ}
    if own.experimental_bearer_token and not own.env_key:
        endpoint["env_key"], env[_KEY_VARIABLE] = _KEY_VARIABLE, own.experimental_bearer_token
    moved = {header: f"CODEX_HEADER_{number}" for number, header in enumerate(own.http_headers)}
    env |= {variable: own.http_headers[header] for header, variable in moved.items()}
    return endpoint | {"env_http_headers": moved | own.env_http_headers}, env


def _with_stored_login(
    login: Login, user: _UserConfig, folder: Path, environ: Mapping[str, str], program: Program
) -> Login:
    auth_file = folder / "auth.json"
    login = replace(login, stored_tokens=_stored_tokens(auth_file), refreshable=True)
    if user.cli_auth_credentials_store in ("keyring", "auto"):
        # The keyring's entry is named after CODEX_HOME, and macOS finds the keyring through HOME.
        kept = {name: value for name, value in environ.items() if not name.startswith(AMBIENT)}
        if (
            program.on_host
            and not ask((program.path, "login", "status"), kept | {"CODEX_HOME": str(folder)}).returncode
        ):
            return replace(login, real_home=folder, env={**login.env, "HOME": str(user_home(environ))})
    elif os.path.isfile(auth_file):
        login = replace(login, auth_file=auth_file.resolve())
        return (
            replace(login, source=f"the API key in {auth_file}")
            if login.source == _OWN_LOGIN and _stored_key(login)
            else login
        )
    if "env_key" in login.endpoint:
        return replace(login, refreshable=False)
    problem = "Codex has no credentials. Log in with `codex login`, set OPENAI_API_KEY"
    raise no_credentials(problem, *_KEYS, "OPENAI_BASE_URL", "CODEX_HOME")


def _user_config(folder: Path) -> _UserConfig:
    path = folder / "config.toml"
    try:
        written = tomllib.loads(read_text(path))
        # Older versions of Codex let the file choose one of its profiles.
        profile = setting_in(written, "profiles", str(written.get("profile")))
        if isinstance(profile, dict):
            written = {name: value for name, value in written.items() if name != "profile"} | profile
        return _UserConfig.model_validate(written)
    except FileNotFoundError:
        return _UserConfig.model_construct()
    except (OSError, ValueError):
        # The error could quote a key. Going on without the file could send one to the wrong endpoint.
        raise SkilltrialError(f"{path} cannot be read as Codex's settings. Run `codex` to see why.") from None


def _stored_tokens(auth_file: Path) -> tuple[str, ...]:
    try:
        auth = json.loads(auth_file.read_bytes())
        tokens = auth.get("tokens") or {}
        found = [auth.get("OPENAI_API_KEY"), *(tokens.get(f"{kind}_token") for kind in ("id", "access", "refresh"))]
    except (OSError, ValueError, AttributeError):
        return ()
    return tuple(token for token in found if isinstance(token, str))


def _stored_key(login: Login) -> str | None:
    """`codex login --with-api-key` keeps a plain key where a subscription's tokens would be."""
    match read_json(login.auth_file) if login.auth_file else None:
        case {"OPENAI_API_KEY": str(key), **rest} if not rest.get("tokens"):
            return key
    return None
