"""Registers the server in Codex's config.toml, by editing its text: `codex mcp add` cannot name variables."""

import json
import os
import re
import shutil
import tempfile
import textwrap
import tomllib
from pathlib import Path
from typing import Any

from installer import NAME, SERVER, BootstrapError
from installer.variables import needed_variables

_HEADER = re.compile(rf"""^[ \t]*\[\s*mcp_servers\s*\.\s*["']?{NAME}["']?\s*\].*\n""", re.M)
_COMMAND = re.compile(r"""^([ \t]*command\s*=\s*)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')""", re.M)
_VARIABLES = re.compile(r"^[ \t]*env_vars\s*=\s*\[", re.M)


def register(server: Path) -> str:
    file = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        config = tomllib.loads(text)
    except ValueError as error:
        raise BootstrapError(f"{file} is not valid TOML: {error}. Once that is fixed, run this again.") from None
    entry = config.get("mcp_servers", {}).get(NAME)
    wanted = _wanted_entry(entry or {}, server, config)
    if entry == wanted:
        return f"already registered in {file}."
    edited = _edited(text, entry, wanted)
    if not _means(edited, {**config, "mcp_servers": {**config.get("mcp_servers", {}), NAME: wanted}}):
        raise BootstrapError(
            f"{file} is laid out in a way that this script cannot edit safely, so it is unchanged. "
            f"It needs these settings:\n{_table(wanted)}"
        )
    _replace(file.resolve(), edited)
    return f"registered in {file}."


def _wanted_entry(entry: dict[str, Any], server: Path, config: dict[str, Any]) -> dict[str, Any]:
    """The user's own settings and variables stay, and so does a command of theirs that wraps the server."""
    named = entry.get("env_vars", [])
    missing = [name for name in dict.fromkeys(needed_variables() + _provider_keys(config)) if name not in named]
    is_ours = Path(entry.get("command", SERVER)).name == SERVER
    return {**entry, "command": str(server) if is_ours else entry["command"], "env_vars": missing + named}


def _provider_keys(config: dict[str, Any]) -> list[str]:
    providers = config.get("model_providers", {}).values()
    return [
        name for own in providers for name in (own.get("env_key"), *own.get("env_http_headers", {}).values()) if name
    ]


def _edited(text: str, entry: dict[str, Any] | None, wanted: dict[str, Any]) -> str:
    plain = text.replace("\r\n", "\n")
    plain += "\n" if plain and not plain.endswith("\n") else ""
    edited = "\n".join(filter(None, (plain, _table(wanted)))) if entry is None else _updated(plain, entry, wanted)
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited


def _updated(text: str, entry: dict[str, Any], wanted: dict[str, Any]) -> str:
    header = _HEADER.search(text)
    if not header:
        return text
    table = _COMMAND.sub(lambda match: match[1] + _quoted(wanted["command"]), text[header.end() :], count=1)
    if "env_vars" not in entry:
        table = f"env_vars = [{_items(wanted['env_vars'])}]\n{table}"
    elif added := wanted["env_vars"][: len(wanted["env_vars"]) - len(entry["env_vars"])]:
        table = _VARIABLES.sub(lambda match: match[0] + _items(added), table, count=1)
    return text[: header.end()] + table


def _table(entry: dict[str, Any]) -> str:
    return f"[mcp_servers.{NAME}]\ncommand = {_quoted(entry['command'])}\nenv_vars = [{_items(entry['env_vars'])}]\n"


def _items(names: list[str]) -> str:
    lines = textwrap.wrap(" ".join(f"{_quoted(name)}," for name in names), 110, break_on_hyphens=False)
    return "".join(f"\n    {line}" for line in lines) + "\n"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _means(text: str, config: dict[str, Any]) -> bool:
    try:
        return tomllib.loads(text) == config
    except tomllib.TOMLDecodeError:
        return False


def _replace(file: Path, text: str) -> None:
    """Codex may read the file at any moment, so it never sees half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        draft.write(text.encode())
    if file.exists():
        shutil.copymode(file, draft.name)
    os.replace(draft.name, file)
