"""Keeps the paths of the reviewer's machine out of a site."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from urllib.parse import quote

from markupsafe import escape

from evalcore.records.observation import Observation

_START = r"(?:file://|(?<=\\[nt])|(?<![\w./~-]))"
_REST = r"(?![\w-])(?P<rest>(?:/[^\s\"'`<>&,;:()\\]*)?)"
_ANY_PATH = re.compile(r"(?<![\w./~:$-])/(?:[^\s\"'`/]+/)+")
_ON_EVERY_MACHINE = ("/bin/", "/sbin/", "/usr/", "/lib/", "/etc/", "/run/", "/proc/", "/dev/")


class PathMask:
    """`workspaces` are where agents worked, and become ".". Of a path near `folders`, only the last name stays.

    It knows each path as it stands in text, JSON, a URL and HTML, so it can be run over a whole page.
    """

    def __init__(self, folders: Iterable[str], workspaces: Iterable[str] = ()) -> None:
        self._workspaces = _pattern(map(PurePosixPath, workspaces))
        paths = map(PurePosixPath, folders)
        self._folders = _pattern(each for path in paths for each in (path, *path.parents))

    def __call__(self, text: str) -> str:
        text = self._workspaces.sub(lambda found: f".{found['rest']}", text)
        return self._folders.sub(lambda found: f"…/{PurePosixPath(found['rest']).name}".rstrip("/"), text)


def agent_paths(observation: Observation) -> Iterator[str]:
    """The folders of the reviewer's agent: those of its programs, and of the scripts that an interpreter was given."""
    for program in observation.housekeeping.programs:
        named = (program.target, *program.detail.split()[:2])
        private = (path for path in named if path.startswith("/") and not path.startswith(_ON_EVERY_MACHINE))
        yield from (str(PurePosixPath(path).parent) for path in private)


def without_paths(message: str) -> str:
    """For skilltrial's own messages, in which every absolute path is the reviewer's."""
    return _ANY_PATH.sub("…/", message)


def _pattern(paths: Iterable[PurePosixPath]) -> re.Pattern[str]:
    # One name, such as /tmp or /workspace, is on every machine.
    plain = {str(path) for path in paths if path.is_absolute() and (len(path.parts) > 2 or path.name == "root")}
    spellings = {each for path in plain for each in (path, str(escape(path)), quote(path), json.dumps(path)[1:-1])}
    either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
    return re.compile(f"{_START}(?:{either}){_REST}")
