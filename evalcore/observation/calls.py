"""Reads one system call as strace prints it."""

import posixpath
import re
from dataclasses import dataclass

from evalcore.text import decode

_STRING = r'"((?:[^"\\]++|\\.)*+)"'
_FD_PATH = r"<([^<>]*+)>"
# Strings and paths are taken whole, so that a file's name cannot pose as the end of the call.
_CALL = re.compile(rf'(?P<name>\w+)\((?P<arguments>(?:{_STRING}|{_FD_PATH}|[^"<)]++|<|\)(?! += ))*+)(?P<end>.*)')
_TEXT = re.compile(f"{_STRING}|{_FD_PATH}")
_NUMBER = re.compile(r"(\d+)(?:<.*>)?(?: /\* (\d+) in strace's PID NS)?")


@dataclass(frozen=True)
class Call:
    """`result` starts with `?` if the call never returned."""

    name: str
    arguments: str
    result: str

    @property
    def failed(self) -> bool:
        return self.result.startswith("-1 ") and "EINPROGRESS" not in self.result

    @property
    def flags(self) -> str:
        """The arguments without any text that the caller chose."""
        return _TEXT.sub("", self.arguments)

    @property
    def child(self) -> int | None:
        """The process that a fork made, by the number that its lines start with."""
        found = _NUMBER.match(self.result)
        return int(found[2] or found[1]) if found else None

    @property
    def opened(self) -> str | None:
        """The path of the descriptor that was returned, with links resolved."""
        found = re.match(rf"\d+{_FD_PATH}", self.result)
        return _text(found[1]) if found else None

    @property
    def descriptor(self) -> str | None:
        """The path of the first argument, if that is a descriptor."""
        found = re.match(rf"\w+{_FD_PATH}", self.arguments)
        return _text(found[1]) if found else None

    @property
    def buffers(self) -> list[bytes]:
        return [_bytes(found[1]) for found in _TEXT.finditer(self.arguments) if found[1] is not None]

    @property
    def strings(self) -> list[str]:
        return [decode(buffer) for buffer in self.buffers]

    def paths(self, cwd: str) -> list[str]:
        """Each string as an absolute path, starting from the descriptor before it if there is one."""
        paths, folder = [], cwd
        for found in _TEXT.finditer(self.arguments):
            if found[1] is None:
                folder = _text(found[2])
            else:
                paths.append(absolute(_text(found[1]), folder))
                folder = cwd
        return paths


def parse_call(text: str) -> Call | None:
    found = _CALL.match(text)
    return Call(found["name"], found["arguments"], found["end"].partition("= ")[2] or "?") if found else None


def absolute(path: str, folder: str) -> str:
    # normpath keeps two slashes at the start.
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


def _bytes(escaped: str) -> bytes:
    return escaped.encode().decode("unicode_escape", errors="replace").encode("latin-1", errors="replace")


def _text(escaped: str) -> str:
    return decode(_bytes(escaped)) if "\\" in escaped else escaped
