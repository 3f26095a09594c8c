"""Splits a login in two: the real key for the gateway, and a placeholder for an isolated Codex."""

import json
from dataclasses import replace
from urllib.parse import urlencode

from evalcore.engines.codex.login import KEY_VARIABLE, Login
from evalcore.errors import NeedsHost
from evalcore.records.command import GatewayAddress, Upstream

_PATHS = ("/responses", "/responses/compact")


def upstream_of(login: Login) -> Upstream:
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
    return Upstream(url, _PATHS, headers, login.env.get("CODEX_CA_CERTIFICATE"))


def behind(gateway: GatewayAddress, login: Login) -> Login:
    endpoint = {"name": login.endpoint["name"], "base_url": gateway.url, "env_key": KEY_VARIABLE}
    env = {KEY_VARIABLE: gateway.token}
    return replace(login, endpoint=endpoint, env=env, config=login.settings, auth_file=None, real_home=None)


def _stored_key(login: Login) -> str | None:
    """`codex login --with-api-key` keeps a plain key where a subscription's tokens would be."""
    try:
        auth = json.loads(login.auth_file.read_bytes()) if login.auth_file else {}
    except (OSError, ValueError):
        return None
    key = auth.get("OPENAI_API_KEY") if isinstance(auth, dict) and not auth.get("tokens") else None
    return key if isinstance(key, str) else None
