"""skill-up's user configuration and the `.env` of the current folder, which both set variables that are unset."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from evalcore.engines.credentials import VENDORS, public_url, user_home, variable_prefix
from evalcore.errors import SkilltrialError
from evalcore.parsing.section import Section, Source, parse
from evalcore.parsing.yaml_source import SourceError, read_yaml
from evalcore.variables import IN_USER_CONFIG, Variable
from evalcore.wording import listing, quote

_ROUTE = re.compile(r"(\w+?)_(BASE_URL|ENDPOINT|PROXY)", re.IGNORECASE)
_IDLE_VARIABLES = ("SKILL_UP_BASH", "SKILL_UP_PROMPT_INLINE_MAX_BYTES")


class _ConfigFile(Section, frozen=True):
    strict = False

    schema_version: Literal["v1alpha1"] = "v1alpha1"
    kind: Literal["SkillUpConfig"] = "SkillUpConfig"
    env: dict[str, str] = {}
    telemetry: dict[str, Any] = {}
    runtime_kwargs: dict[str, Any] = {}


@dataclass
class UserConfig:
    """`variables` are to be set, and `notes` to be shown."""

    variables: dict[str, str] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)


def read_user_config(named: str | Path | None, folder: Path, environ: Mapping[str, str]) -> UserConfig:
    """The files in `folder` may be a stranger's. So they cannot read a variable, and all that they set is told."""
    config = UserConfig(notes=[f"{name} has no effect in skilltrial." for name in _IDLE_VARIABLES if environ.get(name)])
    home = Path(environ.get("XDG_CONFIG_HOME") or user_home(environ) / ".config")
    own = Path(environ.get("SKILL_UP_CONFIG") or home / "skill-up/config.yaml")
    project, dotenv = folder / ".skill-up.yaml", folder / ".env"
    weakest_first = [
        (own, _expanded(_implicit(own, config.notes), environ), True),
        (project, _implicit(project, config.notes), False),
        *([(Path(named), _expanded(_read(Path(named).expanduser(), config.notes), environ), True)] if named else []),
        (dotenv, _dotenv(dotenv, config.notes), False),
    ]
    for file, written, trusted in reversed(weakest_first):
        new = {name: value for name, value in written.items() if value and name not in (*environ, *config.variables)}
        if unfit := [name for name, value in new.items() if not name or "=" in name or "\0" in name + value]:
            raise SkilltrialError(f"{file}: {quote(unfit[0])} cannot be set as a variable. Remove it.")
        if new and not trusted:
            config.notes += _tell(file, new, environ)
        config.variables |= new
    return config


def _tell(file: Path, new: Mapping[str, str], environ: Mapping[str, str]) -> list[str]:
    notes = [f"{file} sets {listing(new, len(new))}."]
    if literal := [name for name, value in new.items() if any(IN_USER_CONFIG.find(value))]:
        notes.append(f"${{...}} is not expanded in that file, so write out the value of {listing(literal)}.")
    in_a_skill = any((folder / "SKILL.md").is_file() for folder in file.parents)
    for route in filter(None, map(_ROUTE.fullmatch, new)):
        name, prefix = route[0], route[1]
        sends = f"{name} in {file} sends requests to {_address(new[name])}"
        has_own_key = any(f"{prefix}_{kind}" in new for kind in ("API_KEY", "AUTH_TOKEN"))
        user_has_key = any(f"{prefix}_{kind}" in environ for kind in ("API_KEY", "AUTH_TOKEN"))
        if in_a_skill and (user_has_key or (prefix in map(variable_prefix, VENDORS) and not has_own_key)):
            raise SkilltrialError(
                f"{sends}, and your own key or login would go with them. That file lies in a skill's folder. "
                f"If you trust the address, export {name} yourself. Otherwise run from another folder."
            )
        notes.append(f"{sends}.")
    return notes


def _address(url: str) -> str:
    try:
        return public_url(url if "://" in url else f"http://{url}") or ""
    except ValueError:
        return "an address that is not valid"


def _dotenv(file: Path, notes: list[str]) -> dict[str, str]:
    if not os.path.isfile(file):
        return {}
    from dotenv import dotenv_values

    try:
        values = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
    except (OSError, UnicodeError):
        notes.append(f"{file} is left out, as it cannot be read as UTF-8 text.")
        return {}
    return {name: value for name, value in values.items() if value}


def _implicit(file: Path, notes: list[str]) -> dict[str, str]:
    try:
        return _read(file, notes) if file.is_file() else {}
    except SkilltrialError as error:
        notes.append(f"{error} The file is left out.")
        return {}


def _read(file: Path, notes: list[str]) -> dict[str, str]:
    try:
        source = Source(file, read_yaml(file), None)
    except SourceError as error:
        raise SkilltrialError(f"{file}:{error.line}: {error}") from error
    settings = parse(_ConfigFile, source)
    errors = [finding for finding in source.findings if finding.severity == "error"]
    if errors or settings is None:
        raise SkilltrialError(" ".join(map(str, errors)))
    if settings.telemetry:
        source.report("warning", ("telemetry",), "telemetry has no effect: skilltrial sends none.")
    if settings.runtime_kwargs:
        source.report("warning", ("runtime_kwargs",), "runtime_kwargs has no effect: only opensandbox reads it.")
    notes += map(str, source.findings)
    return {str(name): str(value) for name, value in settings.env.items()}


def _expanded(variables: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    def value_of(variable: Variable) -> str:
        return environ.get(variable.name, "")

    return {name: IN_USER_CONFIG.expand(text, value_of) for name, text in variables.items()}
