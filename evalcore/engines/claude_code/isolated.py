"""Splits a login in two: the real key for the gateway, and a placeholder for an isolated Claude Code."""

from collections.abc import Mapping
from dataclasses import replace

from evalcore.engines.claude_code import variables
from evalcore.engines.claude_code.login import Login
from evalcore.errors import NeedsHost
from evalcore.records.command import GatewayAddress, Upstream

_PATHS = ("/v1/messages", "/v1/messages/count_tokens")
_WAY_OUT = "Run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN, or set ANTHROPIC_API_KEY"


def upstream_of(login: Login, environ: Mapping[str, str]) -> Upstream:
    env = login.env
    if variables.cloud_in(env) or not any(name in env for name in variables.KEYS):
        raise NeedsHost.for_credentials(login.source, _WAY_OUT)
    if "CLAUDE_CODE_CLIENT_CERT" in env:
        raise NeedsHost.for_credentials("your client certificate", "Use an endpoint that takes a key alone")
    headers = {"x-api-key": env["ANTHROPIC_API_KEY"]} if "ANTHROPIC_API_KEY" in env else {}
    if token := env.get("ANTHROPIC_AUTH_TOKEN") or env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        headers["authorization"] = f"Bearer {token}"
    for name, _, value in (line.partition(":") for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()):
        headers |= {name.strip().lower(): value.strip()} if value else {}
    certificates = env.get("NODE_EXTRA_CA_CERTS") or environ.get("NODE_EXTRA_CA_CERTS")
    return Upstream(login.base_url or "https://api.anthropic.com", _PATHS, headers, certificates)


def behind(gateway: GatewayAddress, login: Login) -> Login:
    """The placeholder takes the key's own variable, which decides the headers that Claude Code sends."""
    placeholders = {name: gateway.token for name in variables.KEYS if name in login.env}
    env = variables.select(login.env, variables.BEHAVIOUR) | placeholders | {"ANTHROPIC_BASE_URL": gateway.url}
    return replace(login, env=env)
