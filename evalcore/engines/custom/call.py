"""The input of a custom engine: its settings with the user's variables looked up, and the values of one call."""

import json
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evalcore.advice import Either, Message
from evalcore.engines import Vendor, credentials
from evalcore.engines.custom_settings import (
    BUILT_IN,
    SECRETS_GO,
    Custom,
    fill,
    is_from_environment,
    is_secret_name,
    variables_in,
)
from evalcore.engines.protocol import AgentSandbox, Brief, EngineRequest, Turn
from evalcore.errors import MissingCredentials, MissingFromEnvironment, SkilltrialError
from evalcore.records.broken import Cause
from evalcore.records.command import Stream
from evalcore.records.trial import DEFAULT_MAX_TURNS
from evalcore.redaction import looks_like_key, possible_secrets, secrets_among

LARGEST_RESULT = 64 * 2**20
_FILES = {"input_file": "inputs/messages.json", "output_file": "outputs/session-result.json"}


class Failed(Exception):
    """The call is an ERROR. The message goes on from the engine's name."""

    def __init__(
        self, message: str, cause: Cause = "engine", exit_code: int = 1, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.cause: Cause = cause
        self.exit_code, self.retry_after = exit_code, retry_after


class Skipped(Exception):
    """Why an artifact is left out."""


def too_large() -> Failed:
    return Failed(f"returned over {LARGEST_RESULT >> 20} MiB. Return large files by path or url.")


@dataclass(frozen=True)
class Settings:
    """`values` are the variables that no trial changes. `secret_env` names the entries of `env` that are secrets.

    `secrets` and `possible_secrets` are those of `Access`.
    """

    custom: Custom = field(repr=False)
    values: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    possible_secrets: tuple[str, ...] = field(repr=False)
    secret_env: tuple[str, ...]


def resolve_settings(request: EngineRequest, environ: Mapping[str, str]) -> Settings:
    custom = request.custom
    assert custom
    values = _model_values(request, environ)
    for variable in variables_in(custom.active):
        if is_from_environment(variable):
            values[variable.name] = environ.get(variable.name, "")
        if values.get(variable.name) or variable.fallback is not None:
            continue
        if is_from_environment(variable):
            message = f"engine.custom uses the variable {variable.name}, which is not set."
            raise MissingFromEnvironment(f"{message} {variable.hint or 'Export it.'}", variable.name)
        if variable.name == "api_key":
            name = credentials.key_variable(request.provider or "<provider>")
            problem = "engine.custom uses ${api_key}, and there is no key. "
            verb = Either(with_commands="Pass --api-key, or set", with_tools="Set")
            raise MissingCredentials(Message(problem, verb, f" engine.model.provider and {name}."), name)

    _refuse_keys_in_public(custom, values)
    env = custom.env if custom.transport == "local" else {}
    given = {name: value for name, value in values.items() if name not in BUILT_IN}
    handed = [*given.items(), *_fixed(env, values).items(), *_http_settings(custom, values)]
    secrets = tuple(filter(None, (values["api_key"], *secrets_among(handed))))
    keys = [value for name, value in [*values.items(), *handed] if _is_key(name, value) and value in secrets]
    secret_env = [name for name, text in env.items() if any(key in fill(text, values) for key in keys)]
    return Settings(custom, values, secrets, tuple(possible_secrets(value for _, value in handed)), tuple(secret_env))


def _model_values(request: EngineRequest, environ: Mapping[str, str]) -> dict[str, str]:
    key, model = request.api_key, request.model
    if request.provider:
        # Only the key and the model are wanted, and a provider without an endpoint would be refused.
        anywhere = replace(request, base_url="http://unused.invalid")
        vendor: Vendor = "anthropic" if request.provider.lower() == "anthropic" else "openai"
        found = credentials.resolve(anywhere, environ, vendor, (f"{vendor.upper()}_API_KEY",))
        key, model = found.key.value if found.key else None, found.model
    return {
        "api_key": key or "",
        "model": "/".join(filter(None, (request.provider, model))) if model else "",
        "model_provider": request.provider or "",
        "model_name": model or "",
    }


def _fixed(templates: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    """The entries that are the same in every trial, filled in."""
    return {
        name: fill(text, values)
        for name, text in templates.items()
        if all(variable.name in values for variable in variables_in(text))
    }


def _is_key(name: str, value: str) -> bool:
    """Whether it must stay out of a sandbox. Less is kept out than is masked, such as a test database's URL."""
    return is_secret_name(name) or looks_like_key(value)


def _refuse_keys_in_public(custom: Custom, values: Mapping[str, str]) -> None:
    for name, _, _ in variables_in([custom.active.get("local"), custom.kwargs]):
        value = values.get(name, "")
        if value and (looks_like_key(value) or value == values["api_key"]):
            raise SkilltrialError(f"The variable {name} holds a key, and local and kwargs are no secret. {SECRETS_GO}")


def _http_settings(custom: Custom, values: Mapping[str, str]) -> list[tuple[str, str]]:
    """The URL and the headers. Raises SkilltrialError if the URL cannot be used."""
    if custom.transport != "http":
        return []
    assert custom.http
    url = fill(custom.http.url, values)
    try:
        credentials.check_url(url)
    except SkilltrialError:
        raise SkilltrialError("custom.http.url is not valid. Write it like https://agent.example.com/run.") from None
    if values["api_key"] and values["api_key"] in url:
        raise SkilltrialError("custom.http.url holds the model's key, and servers log their URLs. Use http.headers.")
    return [("url", url), *_fixed(custom.http.headers, values).items()]


class Call:
    def __init__(self, settings: Settings, turn: Turn, place: AgentSandbox, log: Callable[[Stream, str], None]) -> None:
        self.custom, self.turn, self.place, self.log = settings.custom, turn, place, log
        brief = turn.brief or Brief("", "", DEFAULT_MAX_TURNS, None)
        self.prompts = (self.custom.conversation_mode == "batch" and brief.messages) or (turn.prompt,)
        messages = [{"role": "user", "content": prompt} for prompt in self.prompts]
        facts = {
            "case_id": brief.case_id,
            "variant": brief.variant,
            "workspace": str(turn.workspace),
            "model": settings.values["model"],
            **({"session_id": turn.session} if turn.session else {}),
            "max_turns": brief.max_turns,
            "timeout_seconds": min(filter(None, (brief.timeout_seconds, self.custom.timeout_seconds)), default=0),
        }
        skills = [{"name": each.name, "path": str(turn.workspace / each.target)} for each in turn.skills if each.tree]
        self.values = {**settings.values, **{name: str(fact) for name, fact in facts.items()}}
        self.values["prompt"] = self.prompts[0] if len(self.prompts) == 1 else ""
        self.structures: dict[str, Any] = {}
        self._add_structure("messages", messages)
        self._add_structure("session_input", {**facts, "messages": messages, "skills": skills})
        for name, default in _FILES.items():
            written = getattr(self.custom.local, name) if self.custom.local else None
            self.values[name] = posixpath.join(turn.workspace, self.fill(written or "") or default)
        kwargs = {name: self.fill(text) for name, text in self.custom.kwargs.items()}
        self.values |= {f"kwargs.{name}": text for name, text in kwargs.items()}
        self._add_structure("kwargs", kwargs)

    def fill(self, template: str) -> str:
        return fill(template, self.values)

    def inner(self, path: str) -> str | None:
        """The path from the workspace's root, or None if it leads outside."""
        relative = posixpath.relpath(posixpath.join(self.turn.workspace, path), self.turn.workspace)
        return None if relative.split("/")[0] == ".." or "\0" in relative else relative

    def _add_structure(self, name: str, structure: Any) -> None:
        self.structures[name] = structure
        self.values[name] = self.values[f"{name}_json"] = json.dumps(structure, ensure_ascii=False)
