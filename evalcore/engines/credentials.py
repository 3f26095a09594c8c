"""Which model, key and endpoint a request means: by the flags, then the environment, then skill-up's file."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from evalcore.advice import Argument, Message
from evalcore.engines import Vendor
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import PASS_API_KEY, MissingCredentials, MissingFromEnvironment, SkilltrialError
from evalcore.records.command import GatewayAddress, Upstream
from evalcore.redaction import url_secrets
from evalcore.text import decode_as_displayed

if TYPE_CHECKING:
    from evalcore.engines.credentials_file import Provider


class Api(NamedTuple):
    """Where a vendor serves its API, and how the names of its models begin."""

    host: str
    model_prefix: str


VENDORS: dict[Vendor, Api] = {"anthropic": Api("api.anthropic.com", "claude-"), "openai": Api("api.openai.com", "gpt-")}
FILE = "~/.skill-up/credentials.yaml"
# Without some key, an agent would offer the user's login to a server that needs none.
PLACEHOLDER_KEY = "no-key"
SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
# Each matches a whole string first, so that nothing inside one is touched.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.S)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[]}])')


@dataclass(frozen=True)
class Key:
    """`source` reads as the end of "using ...". `variable` is where the environment had it."""

    value: str = field(repr=False)
    source: str
    variable: str | None = None

    @property
    def is_subscription(self) -> bool:
        """Whether it is what `claude setup-token` prints, which only Claude Code can use."""
        return self.variable == SUBSCRIPTION_TOKEN or self.value.startswith("sk-ant-oat")


class ModelChoice(NamedTuple):
    """`source` reads as the end of "the model is from ...". A source without a name settles on the agent's default."""

    name: str | None = None
    source: str | None = None

    @classmethod
    def of(cls, request: EngineRequest) -> "ModelChoice":
        return cls() if request.model == "auto" else cls(request.model or None, request.model_source)

    @property
    def is_open(self) -> bool:
        return not (self.name or self.source)

    def or_else(self, name: object, source: str | Path) -> "ModelChoice":
        """A weaker source, which counts only while the choice is open. `name` is whatever the user's file holds."""
        if self.is_open and isinstance(name, str) and name.strip() not in ("", "auto"):
            return ModelChoice(name.strip(), str(source))
        return self


@dataclass(frozen=True)
class Credentials:
    vendor: Vendor
    provider: str
    choice: ModelChoice
    key: Key | None
    base_url: str | None = field(repr=False)

    @property
    def model(self) -> str | None:
        return self.choice.name

    @property
    def third_party(self) -> bool:
        return self.provider != self.vendor

    @property
    def elsewhere(self) -> bool:
        """Whether requests go to an endpoint that is not the vendor's."""
        return self.base_url is not None and urlsplit(self.base_url).hostname != VENDORS[self.vendor].host

    @property
    def source(self) -> str:
        return self.key.source if self.key else f"no key, as none is set for {public_url(self.base_url)}"


@dataclass(frozen=True)
class Endpoint:
    """A model behind a URL and a key, for agents that are told of both and keep no login of their own for it.

    `url` is what the protocol's own path, such as /chat/completions, is added to.
    """

    vendor: Vendor
    url: str = field(repr=False)
    key: str = field(repr=False)
    source: str
    key_variable: str

    @classmethod
    def of(cls, credentials: Credentials) -> "Endpoint":
        url = (credentials.base_url or f"https://{VENDORS[credentials.vendor].host}/v1").rstrip("/")
        if credentials.vendor == "anthropic":
            # ANTHROPIC_BASE_URL is written without it, by custom.
            url = url.removesuffix("/v1") + "/v1"
        key = credentials.key
        source = key.source if key else f"no key, as none is set for {public_url(url)}"
        return cls(
            credentials.vendor, url, key.value if key else PLACEHOLDER_KEY, source, key_variable(credentials.provider)
        )

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(secret for secret in (self.key, *url_secrets(self.url)) if secret != PLACEHOLDER_KEY)

    def upstream(self, path: str, environ: Mapping[str, str]) -> Upstream:
        headers = {"x-api-key": self.key} if self.vendor == "anthropic" else {"authorization": f"Bearer {self.key}"}
        return Upstream(self.url, (path,), headers, environ.get("NODE_EXTRA_CA_CERTS"))

    def behind(self, gateway: GatewayAddress | None) -> "Endpoint":
        return replace(self, url=gateway.url, key=gateway.token) if gateway else self


def resolve(
    request: EngineRequest, environ: Mapping[str, str], vendor: Vendor, key_variables: tuple[str, ...]
) -> Credentials:
    """`key_variables` may hold the vendor's key, strongest first. No other provider is given that key."""
    provider = (request.provider or vendor).lower()
    prefix = variable_prefix(provider)
    stored_key, stored_url = _stored_endpoint(provider, vendor, environ)
    key = _find_key(request, environ, key_variables if provider == vendor else (key_variable(provider),), stored_key)
    base_url = request.base_url or environ.get(f"{prefix}_BASE_URL", "").strip() or stored_url
    if base_url:
        check_url(base_url)
    elif provider != vendor:
        raise MissingFromEnvironment(
            f'The provider "{provider}" has no endpoint for {request.name}, which speaks the {vendor} protocol. '
            f"Set engine.model.base_url, {prefix}_BASE_URL, or its base_url in {FILE}.",
            f"{prefix}_BASE_URL",
            key_variable(provider),
        )
    choice = ModelChoice.of(request)
    if not request.model:
        choice = choice.or_else(environ.get(f"{prefix}_MODEL"), f"{prefix}_MODEL")
    return Credentials(vendor, provider, choice, key, base_url or None)


def find_key(request: EngineRequest, environ: Mapping[str, str], provider: str) -> Key | None:
    """The key of a provider whose endpoint the agent knows itself."""
    stored_key, _ = _stored_endpoint(provider, "openai", environ)
    return _find_key(request, environ, (key_variable(provider),), stored_key)


def split_model(model: str, environ: Mapping[str, str]) -> tuple[str | None, str]:
    """`--model p/name` as (provider, name). A prefix that is no known provider stays part of the model's name."""
    prefix, _, name = model.partition("/")
    if not (prefix and name):
        return None, model
    provider = prefix.lower()
    in_environment = any(environ.get(f"{variable_prefix(provider)}_{part}") for part in ("API_KEY", "BASE_URL"))
    known = provider in VENDORS or in_environment or provider in _stored_providers(environ)
    return (provider, name) if known else (None, model)


def is_vendors(base_url: str | None) -> bool:
    return base_url is None or urlsplit(base_url).hostname in [api.host for api in VENDORS.values()]


def variable_prefix(provider: str) -> str:
    return provider.upper().replace("-", "_")


def key_variable(provider: str) -> str:
    return f"{variable_prefix(provider)}_API_KEY"


def no_credentials(problem: str, *variables: str) -> MissingCredentials:
    """`problem` ends with the agent's own remedies, to which those of every agent are added."""
    return MissingCredentials(Message(f"{problem},", PASS_API_KEY, f" or put a key in {FILE}."), *variables)


def no_model(problem: str, provider: str) -> MissingFromEnvironment:
    variable = f"{variable_prefix(provider)}_MODEL"
    message = Message(f"{problem} Pass ", Argument("model"), f", or set engine.model.name or {variable}.")
    return MissingFromEnvironment(message, variable)


def read_json(path: Path) -> object:
    """One of an agent's own files, or None if it is missing or damaged. Several agents allow comments in theirs."""
    try:
        text = decode_as_displayed(path.read_bytes())
        with suppress(ValueError):
            return json.loads(text)
        for extra in (_COMMENT, _TRAILING_COMMA):
            text = extra.sub(r"\1", text)
        return json.loads(text)
    except (OSError, ValueError):
        return None


def setting_in(settings: object, *path: str) -> object:
    """The value under these keys, or None if the settings have another shape."""
    for key in path:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def user_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SkilltrialError("The model's base URL is not valid. Write it like https://llm.example.com/v1.")


def public_url(url: str | None) -> str | None:
    """The URL without the parts that can hold a secret."""
    if not url:
        return None
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _find_key(
    request: EngineRequest, environ: Mapping[str, str], variables: tuple[str, ...], stored_key: str | None
) -> Key | None:
    if request.api_key:
        return Key(request.api_key, "the key from --api-key")
    for variable in variables:
        if value := environ.get(variable, "").strip():
            return Key(value, f"the key in {variable}", variable)
    stored = Key(stored_key, f"the key in {FILE}") if stored_key else None
    if stored and stored.is_subscription:
        return Key(stored.value, f"the subscription's token in {FILE}") if SUBSCRIPTION_TOKEN in variables else None
    return stored


def _stored_endpoint(provider: str, vendor: Vendor, environ: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The key and the base URL that skill-up's file has for this provider."""
    stored = _stored_providers(environ).get(provider)
    return stored.key_and_url(vendor) if stored else (None, None)


def _stored_providers(environ: Mapping[str, str]) -> "dict[str, Provider | None]":
    path = user_home(environ) / FILE.removeprefix("~/")
    if not os.path.lexists(path.parent):
        return {}
    from evalcore.engines.credentials_file import read_providers

    return read_providers(path)
