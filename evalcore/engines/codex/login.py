"""How Codex reaches its model: by a key, or by the user's own login, which is never copied."""

import json
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel

from evalcore.engines.credentials import (
    Credentials,
    key_variable,
    no_credentials,
    read_json,
    resolve,
    user_home,
)
from evalcore.engines.program import ask
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import MissingFromEnvironment, NeedsHost, SkilltrialError
from evalcore.records.command import GatewayAddress, Program, Upstream
from evalcore.redaction import possible_secrets, secrets_among, url_secrets

AMBIENT = ("CODEX_", "OPENAI_", "RUST_LOG")
_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY")
_KEY_VARIABLE = "CODEX_MODEL_KEY"
_NETWORK_VARIABLES = ("CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
_LOGIN_SETTINGS = (
    "chatgpt_base_url",
    "cli_auth_credentials_store",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
    "model_reasoning_effort",
)
_GATEWAY_PATHS = ("/responses", "/responses/compact")


@dataclass(frozen=True)
class Login:
    """`endpoint` is a table for `model_providers`, and `config` holds other keys of config.toml.

    `real_home` is the user's CODEX_HOME, where the login cannot be used from another.
    """

    source: str
    provider: str
    model: str | None
    endpoint: Mapping[str, Any] = field(repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    config: Mapping[str, Any] = field(default_factory=dict)
    withheld: tuple[str, ...] = ()
    auth_file: Path | None = None
    real_home: Path | None = None
    stored_tokens: tuple[str, ...] = field(default=(), repr=False)
    refreshable: bool = False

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
            return ()
        leaking = [name for name in ("AGENTS.override.md", "AGENTS.md", "agents") if (self.real_home / name).exists()]
        leak = f" Its {' and '.join(leaking)} reach every arm." if leaking else ""
        return (
            f"Your Codex login is in the keyring, so trials use {self.real_home}, with your skills, hooks and MCP "
            f"servers switched off. None is reused, and no session is resumed.{leak} To avoid this, set "
            'cli_auth_credentials_store = "file" in config.toml and run `codex login`.',
        )


class _UserProvider(BaseModel, defer_build=True, extra="allow"):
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
    credentials = resolve(request, environ, "openai", _KEYS)
    login = _choose(credentials, environ, program)
    network = {name: environ[name] for name in _NETWORK_VARIABLES if environ.get(name)}
    return replace(login, env={**network, **login.env})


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
    if not key and (endpoint.get("requires_openai_auth") or "auth" in endpoint):
        raise NeedsHost.for_credentials(login.source, "Set OPENAI_API_KEY")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    named = endpoint.get("env_http_headers", {})
    headers |= {header.lower(): login.env[variable] for header, variable in named.items() if variable in login.env}
    url = login.base_url or "https://api.openai.com/v1"
    if query := urlencode(endpoint.get("query_params", {})):
        url += f"{'&' if '?' in url else '?'}{query}"
    return Upstream(url, _GATEWAY_PATHS, headers, login.env.get("CODEX_CA_CERTIFICATE"))


def behind(gateway: GatewayAddress, login: Login) -> Login:
    """The login of an isolated agent, with a placeholder for the key."""
    endpoint = {"name": login.endpoint["name"], "base_url": gateway.url, "env_key": _KEY_VARIABLE}
    env = {_KEY_VARIABLE: gateway.token}
    return replace(login, endpoint=endpoint, env=env, config=login.settings, auth_file=None, real_home=None)


def _choose(credentials: Credentials, environ: Mapping[str, str], program: Program) -> Login:
    folder = Path(environ.get("CODEX_HOME") or user_home(environ) / ".codex").absolute()
    if credentials.third_party or (credentials.key and credentials.base_url):
        return _with_key(credentials, environ)
    if credentials.elsewhere:
        # A login goes only to an endpoint that the user has set for themselves, never to one that a suite names.
        if credentials.base_url == environ.get("OPENAI_BASE_URL"):
            with suppress(SkilltrialError):
                user = _user_config(folder)
                user.model_provider, user.openai_base_url = "openai", credentials.base_url
                login = _own_endpoint(credentials.model or user.model, user, folder, environ)
                return _with_stored_login(login, user, folder, environ, program)
        return _with_key(credentials, environ)
    user = _user_config(folder)
    own = user.model_providers.get(user.model_provider)
    # A key in the variable that the user's own provider reads is that provider's, whatever the variable is called.
    if credentials.key and not (own and own.env_key and own.env_key == credentials.key.variable):
        return _with_key(replace(credentials, base_url=user.openai_base_url), environ)
    login = _own_endpoint(credentials.model or user.model, user, folder, environ)
    return (
        _with_stored_login(login, user, folder, environ, program)
        if login.endpoint.get("requires_openai_auth")
        else login
    )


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
        env |= {name: environ[name] for name in _ACCOUNT_HEADERS.values() if environ.get(name)}
    withheld = (key_variable(credentials.provider),)
    return Login(credentials.source, credentials.provider, credentials.model, endpoint, env, withheld=withheld)


def _own_endpoint(model: str | None, user: _UserConfig, folder: Path, environ: Mapping[str, str]) -> Login:
    file, name = folder / "config.toml", user.model_provider
    config = user.model_dump(include=set(_LOGIN_SETTINGS), exclude_unset=True)
    if name == "openai":
        url = {"base_url": user.openai_base_url} if user.openai_base_url else {}
        return Login(
            "your Codex login", name, model, {"name": "OpenAI", "requires_openai_auth": True, **url}, config=config
        )
    own = user.model_providers.get(name)
    if own is None:
        raise SkilltrialError(
            f'{file} chooses the provider "{name}" and has no [model_providers.{name}] table to take it from. '
            "Set engine.model.base_url or OPENAI_BASE_URL to its endpoint."
        )
    if own.env_key and not environ.get(own.env_key):
        raise MissingFromEnvironment(
            f'The provider "{name}" in {file} takes its key from {own.env_key}. Set that variable.', own.env_key
        )
    endpoint, env = _secrets_to_variables(own, environ)
    return Login(f'the provider "{name}" in {file}', name, model, {"name": name, **endpoint}, env, config)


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
        return replace(login, auth_file=auth_file.resolve())
    if "env_key" in login.endpoint:
        return replace(login, refreshable=False)
    problem = "Codex has no credentials. Log in with `codex login`, set OPENAI_API_KEY"
    raise no_credentials(problem, *_KEYS, "OPENAI_BASE_URL", "CODEX_HOME")


def _user_config(folder: Path) -> _UserConfig:
    path = folder / "config.toml"
    try:
        return _UserConfig.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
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
