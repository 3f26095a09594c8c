"""How OpenCode reaches its model: at an endpoint that it is told of, or through a provider that it knows itself."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalcore.advice import Argument
from evalcore.engines import Vendor
from evalcore.engines.credentials import (
    Credentials,
    Endpoint,
    find_key,
    key_variable,
    no_credentials,
    no_model,
    resolve,
    user_home,
)
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import MissingFromEnvironment, NeedsHost, SkilltrialError
from evalcore.records.command import Upstream

_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")


@dataclass(frozen=True)
class Login:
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


def find_login(request: EngineRequest, environ: Mapping[str, str]) -> Login:
    prefix, _, name = (request.model or "").partition("/")
    if name and not (request.provider or request.base_url or environ.get("OPENAI_BASE_URL")):
        # OpenCode's own way to name a model. At an endpoint, the slash is part of the name.
        request = replace(request, provider=prefix, model=name)
    credentials = _credentials(request, environ)
    if credentials and (credentials.key or credentials.elsewhere):
        return _at_endpoint(credentials)
    provider, model = request.provider and request.provider.lower(), None if request.model == "auto" else request.model
    if provider and (key := find_key(request, environ, provider)):
        return Login(key.source, provider, model, (key.value,), key=key.value)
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


def _at_endpoint(credentials: Credentials) -> Login:
    if credentials.elsewhere and not credentials.model:
        raise no_model("OpenCode needs a model's name at this endpoint.", credentials.provider)
    path = "/chat/completions" if credentials.elsewhere else "/responses"
    endpoint = Endpoint.of(credentials)
    path = "/messages" if credentials.vendor == "anthropic" else path
    return Login(endpoint.source, credentials.provider, credentials.model, endpoint.secrets, endpoint, path)


def _own_login(provider: str | None, model: str | None, environ: Mapping[str, str]) -> Login:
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
    return Login("your OpenCode login", provider, model, secrets, auth_file=file.resolve())
