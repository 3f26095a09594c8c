"""Reads strace's output: each system call, the addresses in it, and the process that made it."""

import posixpath
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from evalcore.text import decode

_STRING = r'"((?:[^"\\]++|\\.)*+)"'
_FD_PATH = r"<([^<>]*+)>"
# Strings and paths are taken whole, so that a file's name cannot pose as the end of the call.
_CALL = re.compile(rf'(?P<name>\w+)\((?P<arguments>(?:{_STRING}|{_FD_PATH}|[^"<)]++|<|\)(?! += ))*+)(?P<end>.*)')
_TEXT = re.compile(f"{_STRING}|{_FD_PATH}")
_NUMBER = re.compile(r"(\d+)(?:<.*>)?(?: /\* (\d+) in strace's PID NS)?")

# The quotes of these patterns cannot occur in a caller's own text, where strace escapes them.
_INTERNET = re.compile(r'sin6?_port=htons\((\d+)\), [^"{}]*(?:inet_addr\(|AF_INET6, )"([0-9a-f.:]+)"')
_UNIX = re.compile(r'sun_path=(@?)"')
_DNS_QUERY = re.compile(
    rb"..[\x00\x01].\x00\x01\x00\x00\x00\x00\x00[\x00\x01]([\x01-\x3f][^\x00]+)\x00..\x00\x01", re.S
)
_PROXY_REQUEST = re.compile(rb"(?:CONNECT |[A-Z]+ http://)([\w.:\[\]-]+)[ /]")

# `cli` is the agent's program, and `helper` one that it starts unasked. `other` is no descendant of the agent.
Role = Literal["other", "cli", "helper", "command"]

_LINE = re.compile(r"(?:\[pid +)?(\d{1,10})\]? +(.*)")
_UNFINISHED = re.compile(r" ?<(?:unfinished|pid changed to \d+) \.\.\.>$")
_SUPERSEDED = re.compile(r"\+\+\+ superseded by execve in pid (\d+)")
_FORKS = ("clone(", "clone3(", "fork(", "vfork(")
_MOST_PROCESSES = 20_000
_MOST_WAITING_CHARACTERS = 8 * 2**20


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


def addresses(call: Call) -> list[tuple[str, int]]:
    found = _INTERNET.findall(call.arguments)
    return [(host.removeprefix("::ffff:") if "." in host else f"[{host}]", int(port)) for port, host in found]


def unix_socket(call: Call) -> str | None:
    """A path, or a name that starts with `@`."""
    found = _UNIX.search(call.arguments) if call.name == "connect" else None
    return found[1] + call.strings[0] if found and call.strings else None


def names_asked_for(call: Call) -> list[tuple[str, str]]:
    """The hosts that a message asks a name server or a proxy for, and which of the two it asks."""
    names = []
    for message in call.buffers:
        if query := _DNS_QUERY.match(message):
            names.append((_dotted(query[1]), "DNS lookup"))
        elif request := _PROXY_REQUEST.match(message):
            names.append((request[1].decode(), "through a proxy"))
    return names


def _dotted(name: bytes) -> str:
    labels = []
    while name:
        labels.append(name[1 : 1 + name[0]])
        name = name[1 + name[0] :]
    return decode(b".".join(labels))


@dataclass
class Process:
    """Threads share one. `forked` is false for the process that the sandbox started as the agent."""

    role: Role = "other"
    program: str = ""
    cwd: str = "/"
    forked: bool = False


class Processes:
    """Puts strace's interleaved lines back together, and says which process made each call.

    `overwhelmed` says that some calls may have been put down to the wrong process.
    """

    def __init__(self, on_call: Callable[[Process, Call], None]) -> None:
        self.overwhelmed = False
        self._on_call = on_call
        self._known: dict[int, Process] = {}
        self._unfinished: dict[int, str] = {}
        self._forking: set[int] = set()
        # A child often speaks before its parent's fork has returned its number.
        self._early: dict[int, list[str]] = {}
        self._stranger: Role = "other"
        self._waiting = 0
        self._queue: deque[tuple[int, str]] = deque()

    def feed(self, line: str) -> None:
        if found := _LINE.match(line):
            self._queue.append((int(found[1]), found[2]))
            self._work()
        if self._waiting > _MOST_WAITING_CHARACTERS:
            self.overwhelmed = True
            self.flush()

    def flush(self) -> None:
        """Pass on the calls that have not returned. An attempt counts, whatever came of it."""
        while self._unfinished:
            self._abandon(next(iter(self._unfinished)))
            self._work()

    def _work(self) -> None:
        while self._queue or (self._early and not self._forking):
            if self._queue:
                self._take(*self._queue.popleft())
            else:
                self._adopt(next(iter(self._early)), Process(self._stranger, forked=True))
        if not self._forking:
            self._stranger = "other"

    def _take(self, pid: int, text: str) -> None:
        if pid not in self._known:
            if self._forking:
                self._early.setdefault(pid, []).append(text)
                self._waiting += len(text)
                return
            self._adopt(pid, Process("command" if self.overwhelmed else "other"))
        if superseded := _SUPERSEDED.match(text):
            self._abandon(pid)
            thread = int(superseded[1])
            self._begin(pid, self._resume(thread))
            self._known.pop(thread, None)
        elif text.startswith("+++"):
            self._abandon(pid)
            self._known.pop(pid, None)
        elif text.startswith("<... "):
            self._complete(pid, self._resume(pid) + text.partition(" resumed>")[2])
        elif text.endswith("...>"):
            self._begin(pid, _UNFINISHED.sub("", text))
        else:
            self._complete(pid, text)

    def _begin(self, pid: int, text: str) -> None:
        self._abandon(pid)
        self._unfinished[pid] = text
        self._waiting += len(text)
        if text.startswith(_FORKS):
            self._forking.add(pid)

    def _resume(self, pid: int) -> str:
        self._forking.discard(pid)
        text = self._unfinished.pop(pid, "")
        self._waiting -= len(text)
        return text

    def _abandon(self, pid: int) -> None:
        self._complete(pid, self._resume(pid))

    def _complete(self, pid: int, text: str) -> None:
        process = self._known.get(pid) or Process("command")
        if (call := parse_call(text)) is None:
            return
        if not text.startswith(_FORKS):
            self._on_call(process, call)
        elif call.child:
            self._adopt(call.child, process if "CLONE_THREAD" in call.arguments else replace(process, forked=True))
        elif call.result == "?" and process.role != "other":
            # The parent died in the fork, so nothing will name the child.
            self._stranger = "command"

    def _adopt(self, pid: int, process: Process) -> None:
        self._known[pid] = process
        if len(self._known) > _MOST_PROCESSES:
            self.overwhelmed = True
            del self._known[next(iter(self._known))]
        early = self._early.pop(pid, [])
        self._waiting -= sum(map(len, early))
        self._queue.extendleft((pid, text) for text in reversed(early))
