"""The names of the environment variables that the server needs. No value is ever written."""

import os

_FIXED = """
ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL ANTHROPIC_CUSTOM_HEADERS ANTHROPIC_MODEL
CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CONFIG_DIR
OPENAI_API_KEY OPENAI_BASE_URL OPENAI_MODEL OPENAI_ORGANIZATION OPENAI_PROJECT CODEX_API_KEY CODEX_HOME
DOCKER_HOST DOCKER_CERT_PATH DOCKER_TLS_VERIFY
HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY https_proxy http_proxy all_proxy no_proxy
SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CODEX_CA_CERTIFICATE
HF_ENDPOINT HF_HOME SKILLTRIAL_CACHE_DIR XDG_CACHE_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS
"""
_OF_AWS = ("AWS_",)
_OF_GOOGLE = ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_", "CLOUD_ML_", "VERTEX_")
_CLOUD_SWITCHES = {
    "CLAUDE_CODE_USE_BEDROCK": _OF_AWS,
    "CLAUDE_CODE_USE_MANTLE": _OF_AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": _OF_AWS,
    "CLAUDE_CODE_USE_VERTEX": _OF_GOOGLE,
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": _OF_GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_",),
}


def needed_variables() -> list[str]:
    """What is named here reaches the trials, so a key for something other than a model is left out."""
    return list(dict.fromkeys([*_FIXED.split(), *_provider_variables(), *_claude_variables(), *_codex_variables()]))


def _provider_variables() -> list[str]:
    providers = sorted(name.removesuffix("_BASE_URL") for name in os.environ if name.endswith("_BASE_URL"))
    return [f"{provider}_{part}" for provider in providers for part in ("API_KEY", "BASE_URL", "MODEL")]


def _codex_variables() -> list[str]:
    """Those of AWS tell the provider amazon-bedrock which account pays, and open nothing else."""
    prefixes = ("OPENAI_", "CODEX_OSS_", "CODEX_ACCESS_TOKEN", "AWS_PROFILE", "AWS_REGION", "AWS_BEARER_TOKEN_BEDROCK")
    return sorted(name for name in os.environ if name.startswith(prefixes))


def _claude_variables() -> list[str]:
    # A switch that is not known here may choose a provider too, and the server must see it to say so.
    prefixes = ["ANTHROPIC_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_", "CLAUDE_SECURESTORAGE_"]
    for switch, of_cloud in _CLOUD_SWITCHES.items():
        if os.environ.get(switch):
            prefixes += of_cloud
    return sorted(name for name in os.environ if name.startswith(tuple(prefixes)))
