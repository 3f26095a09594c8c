"""Where to install from. Never a bare name: whoever publishes a package of that name is not this project."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from installer import NAME, SKILL_FOLDER, SOURCE_NOTE, BootstrapError

_ASK = (
    "Ask the user for the folder or git URL of the skilltrial repository, then run this again with "
    "SKILLTRIAL_SOURCE set to it. Do not install skilltrial by name: it is on no package index."
)
_GIT_URL = re.compile(r"(?:git\+)?((?:https?|ssh|git|file)://.+)")
_SCP_ADDRESS = re.compile(r"([\w.-]+@[\w.-]+):/?(.+)")


def find_source() -> str:
    """A requirement that uv, pipx and pip all take, and that can only mean one place."""
    if given := os.environ.get("SKILLTRIAL_SOURCE", "").strip():
        return _requirement(given, "SKILLTRIAL_SOURCE", Path.cwd())
    if folder := checkout():
        return str(folder)
    if (note := SKILL_FOLDER / SOURCE_NOTE).is_file():
        return _requirement(note.read_text("utf-8").strip(), f"The source in {note}", note.parent)
    for lock in _lock_files():
        if location := _locked_location(lock):
            return _requirement(location, f"The source in {lock}", lock.parent)
    raise BootstrapError(f"Nothing here says where this skill came from, so nothing was installed. {_ASK}")


def checkout() -> Path | None:
    """The copy of the project that this skill lies in. Other projects have a skills folder too."""
    root = SKILL_FOLDER.parent.parent
    return root if _is_project(root) else None


def location_of(source: str) -> str:
    """The folder, wheel or git URL of a source, in a form that can be shown, stored and installed from again."""
    return without_login(source.removeprefix(f"{NAME} @ git+"))


def without_login(source: str) -> str:
    return re.sub(r"(https?://)[^/@]*@", r"\1", source)


def _is_project(folder: Path) -> bool:
    try:
        return bool(tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]["name"] == NAME)
    except (OSError, ValueError, KeyError):
        return False


def _requirement(location: str, origin: str, base: Path) -> str:
    if url := _git_url(location):
        return f"{NAME} @ git+{url}"
    path = (base / os.path.expanduser(location)).resolve()
    if _is_project(path) or (path.is_file() and path.match(f"{NAME}-*.whl")):
        return str(path)
    raise BootstrapError(
        f'{origin} is "{without_login(location)}", which is not a git URL, nor a folder or wheel of skilltrial. {_ASK}'
    )


def _git_url(location: str) -> str | None:
    """The skills installer writes a branch or tag as URL#REF, and pip as URL@REF."""
    address, _, ref = location.partition("#")
    if match := _GIT_URL.fullmatch(address):
        url = match[1]
    elif match := _SCP_ADDRESS.fullmatch(address):
        url = f"ssh://{match[1]}/{match[2]}"
    else:
        return None
    return f"{url}@{ref}" if ref else url


def _lock_files() -> Iterator[Path]:
    """That of a project with the skill in .agents/skills or the like, then that of `skills add -g`."""
    yield SKILL_FOLDER.parent.parent.parent / "skills-lock.json"
    if state := os.environ.get("XDG_STATE_HOME"):
        yield Path(state, "skills/.skill-lock.json")
    yield Path.home() / ".agents/.skill-lock.json"


def _locked_location(lock: Path) -> str | None:
    try:
        entry: dict[str, Any] = json.loads(lock.read_bytes())["skills"][NAME]
        location = entry.get("sourceUrl") or _project_location(entry)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return f"{location}#{entry['ref']}" if entry.get("ref") else str(location)


def _project_location(entry: dict[str, Any]) -> str:
    """A project's lock file has no sourceUrl for a folder or for GitHub's OWNER/NAME."""
    source = str(entry["source"])
    is_shorthand = entry.get("sourceType") == "github" and not _git_url(source)
    return f"https://github.com/{source}.git" if is_shorthand else source
