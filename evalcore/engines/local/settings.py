"""What `engine.kwargs` can set."""

from collections.abc import Mapping

import psutil
from pydantic import Field, ValidationError

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.wording import quote, suggest


def _usable_cores() -> int:
    """Physical cores, since a second thread on a core only slows llama.cpp down."""
    cores = psutil.cpu_count(logical=False) or 1
    # macOS has no affinity.
    allowed = getattr(psutil.Process(), "cpu_affinity", None)
    return min(cores, len(allowed())) if allowed else cores


class Settings(Record, frozen=True):
    temperature: float = Field(default=0.4, ge=0, le=2, allow_inf_nan=False, description="a number from 0 to 2")
    max_tokens: int = Field(default=512, ge=1, description="a whole number from 1 up")
    context_size: int = Field(default=8192, ge=256, le=2**20, description="a whole number from 256 to 1048576")
    threads: int = Field(default_factory=_usable_cores, ge=1, le=512, description="a whole number from 1 to 512")
    tools: bool | None = Field(default=None, description="true or false")


def read_settings(kwargs: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """The settings, and what the user should know about them."""
    settings = _validate(kwargs)
    notices = [
        f"The engine local ignores engine.kwargs.{name}. {suggest(name, Settings.model_fields)}"
        for name in kwargs
        if name not in Settings.model_fields
    ]
    if settings.temperature == 0:
        notices.append("At temperature 0 the repeats of a case are identical, so the lift's interval is too narrow.")
    return settings, notices


def _validate(kwargs: Mapping[str, str]) -> Settings:
    try:
        settings = Settings.model_validate(dict(kwargs))
    except ValidationError as error:
        names = [str(problem["loc"][0]) for problem in error.errors()]
        problems = [
            f"engine.kwargs.{name} is {quote(kwargs[name])}. Give {Settings.model_fields[name].description}."
            for name in names
            if name in kwargs
        ]
        raise SkilltrialError(" ".join(problems)) from error
    if settings.max_tokens >= settings.context_size:
        raise SkilltrialError(
            f"An answer of {settings.max_tokens} tokens leaves no room for a prompt in a context of "
            f"{settings.context_size}. Lower engine.kwargs.max_tokens or raise engine.kwargs.context_size."
        )
    return settings
