"""`engine.custom` as a suite writes it, with its variables, which are looked up only when a run starts.

Reading any suite needs this module, so it lies outside the package `custom`, which only a custom engine needs.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, field_validator, model_validator

from evalcore.parsing.fields import Glob, Text
from evalcore.parsing.section import Section
from evalcore.parsing.yaml_source import as_json
from evalcore.redaction import looks_like_key
from evalcore.variables import IN_CUSTOM_ENGINE, Variable

STRUCTURES = ("session_input", "messages", "kwargs")
BUILT_IN = frozenset(
    {*STRUCTURES, *(f"{name}_json" for name in STRUCTURES)}
    | {"workspace", "prompt", "session_id", "input_file", "output_file", "case_id", "variant"}
    | {"model", "model_provider", "model_name", "api_key", "max_turns", "timeout_seconds"}
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORDS = {"KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "CREDENTIALS", "AUTHORIZATION"}
SECRETS_GO = "Pass secrets in custom.env or http.headers."
_MAY_HOLD_SECRETS = ("kwargs", "kwargs_json", "session_input", "session_input_json")


def variables_in(value: object) -> Iterator[Variable]:
    return IN_CUSTOM_ENGINE.find(value)


def fill(template: str, values: Mapping[str, str]) -> str:
    return IN_CUSTOM_ENGINE.expand(template, lambda variable: values.get(variable.name) or variable.fallback or "")


def is_from_environment(variable: Variable) -> bool:
    return variable.name not in BUILT_IN and not variable.name.startswith("kwargs.")


def is_secret_name(name: str) -> bool:
    return any(word.upper() in _SECRET_WORDS for word in _WORD.findall(name))


def _public(text: str) -> str:
    for name, _, _ in variables_in(text):
        if name in _MAY_HOLD_SECRETS or is_secret_name(name):
            raise ValueError(f"${{{name}}} may hold a secret, and any process can read a command line. {SECRETS_GO}")
    if looks_like_key(text):
        raise ValueError(f"this looks like a key, and any process can read a command line. {SECRETS_GO}")
    return text


Public = Annotated[str, AfterValidator(_public)]


class Local(Section, frozen=True):
    command: Annotated[Text, AfterValidator(_public)]
    args: list[Public] = []
    cwd: Public | None = None
    input_file: Public | None = None
    output_file: Public | None = None


class Upload(Section, frozen=True):
    path: Glob
    required: bool = True


class Http(Section, frozen=True):
    url: Text
    method: Annotated[Literal["POST"], BeforeValidator(lambda method: str(method).upper())] = "POST"
    headers: dict[str, str] = {}
    request_body: Annotated[Any, BeforeValidator(as_json)] = "${session_input}"
    files: list[Upload] = []

    @field_validator("url")
    @classmethod
    def _without_key(cls, url: str) -> str:
        if any(variable.name == "api_key" for variable in variables_in(url)):
            raise ValueError("servers log their URLs, so ${api_key} cannot be in one. Pass it in http.headers.")
        return url


class Custom(Section, frozen=True):
    transport: Literal["local", "http"]
    response_format: Literal["session_result", "text"] = "session_result"
    conversation_mode: Literal["batch", "stateful"] = "batch"
    timeout_seconds: NonNegativeInt = 0
    env: dict[str, str] = {}
    kwargs: dict[str, Public] = {}
    local: Local | None = None
    http: Http | None = None

    @property
    def active(self) -> dict[str, Any]:
        """The settings that the transport uses."""
        return self.model_dump(exclude={"http"} if self.transport == "local" else {"local", "env"})

    @field_validator("kwargs")
    @classmethod
    def _own_names(cls, kwargs: dict[str, str]) -> dict[str, str]:
        if taken := sorted(BUILT_IN & kwargs.keys()):
            raise ValueError(f'"{taken[0]}" is the name of a built-in variable. Rename it.')
        if any(variable.name.startswith("kwargs.") for variable in variables_in(kwargs)):
            raise ValueError("one kwarg cannot use another. Write the value out.")
        return kwargs

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not getattr(self, self.transport):
            needed = "local.command" if self.transport == "local" else "http.url"
            raise ValueError(f"the transport {self.transport} needs {needed}. Add it.")
        if self.conversation_mode == "stateful" and self.response_format == "text":
            raise ValueError("a stateful engine returns a session_id, which text cannot. Use session_result.")
        settings = self.active
        for name, fallback, _ in variables_in(settings):
            if name.startswith("kwargs.") and name.removeprefix("kwargs.") not in self.kwargs and fallback is None:
                raise ValueError(f"${{{name}}} is not among custom.kwargs. Add it there.")
        settings.get("http", {}).pop("request_body", None)
        if any(variable.name == "session_id" for variable in variables_in(settings)):
            raise ValueError("${session_id} works only in http.request_body. Read session_id from the input.")
        return self
