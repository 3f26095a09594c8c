"""Finds the strings, comments and other parts of shell code with tree-sitter-bash, in a process of its own.

The parser is native code, and a skill is untrusted: forty kilobytes of `a|a|` take it gigabytes, and other text takes
it minutes. So it has limits, and its end is not the scan's.
"""

import atexit
import contextlib
import json
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalcore.errors import SkilltrialError

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MOST_SECONDS = 3
_MOST_BYTES = 1 << 30
_MOST_APOSTROPHES = 20
_OPENS_A_PART = re.compile(r"""['"`#()]|<<""")
_APOSTROPHE = re.compile(rb"(?<=[A-Za-z]{2})'")

Kind = Literal["comment", "string", "substitution", "array", "heredoc", "pattern"]
_KINDS: dict[str, Kind] = {
    "comment": "comment",
    "string": "string",
    "raw_string": "string",
    "ansi_c_string": "string",
    "command_substitution": "substitution",
    "process_substitution": "substitution",
    "array": "array",
}


class Part(NamedTuple):
    """`opener` is where the `<<` of a here-document stands."""

    kind: Kind
    start: int
    end: int
    opener: int = 0


class _Spent(threading.local):
    seconds = 0.0


_spent = _Spent()
_lock = threading.Lock()
_running: list[subprocess.Popen[str]] = []


def processor_time() -> float:
    """That of this thread, with what the parser has spent for it."""
    return time.thread_time() + _spent.seconds


def parts_of(text: str) -> list[Part] | None:
    """In the text's order, an outer part before those within it. None if the parser went past its limits."""
    if not _OPENS_A_PART.search(text):
        return []
    with _lock:
        worker, reply = _running[0] if _running else _start(), ""
        assert worker.stdin and worker.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                # Some characters beyond ASCII crash the parser. Without them, its offsets are also those of the text.
                print(json.dumps(re.sub(r"[^\t\n -~]", "_", text)), file=worker.stdin, flush=True)
                reply = worker.stdout.readline()
        finally:
            if not reply:
                _stop()
    seconds, parts = json.loads(reply) if reply else (_MOST_SECONDS, None)
    _spent.seconds += seconds
    return None if parts is None else [Part(*part) for part in parts]


def _start() -> subprocess.Popen[str]:
    # -P keeps modules in the working folder from being imported. In its own session, Ctrl-C cannot pass for a crash.
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)
    assert worker.stdout
    # A broken installation must not be laid to the skill.
    if not worker.stdout.readline():
        worker.communicate()
        raise SkilltrialError("The scan's parser for shell code did not start. Reinstall the package.")
    _running.append(worker)
    return worker


@atexit.register
def _stop() -> None:
    while _running:
        with contextlib.suppress(BrokenPipeError), _running.pop() as worker:
            worker.kill()


def _serve() -> None:
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    parser = Parser(Language(tree_sitter_bash.language()))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS refuses this limit, and so does a machine that has a lower one.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    print("ready", flush=True)
    for request in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
        began = time.process_time()
        parts = _parse(parser, bytearray(json.loads(request), "ascii"))
        print(json.dumps([time.process_time() - began, parts]), flush=True)


def _parse(parser: "Parser", source: bytearray) -> list[Part]:
    """A code block often has prose in it, where the apostrophe of "it's" would hide the commands that follow."""
    for _ in range(_MOST_APOSTROPHES):
        nodes = list(_nodes(parser.parse(bytes(source)).root_node))
        stray = next((at for node in nodes if (at := _apostrophe(node, source)) is not None), None)
        if stray is None:
            break
        source[stray] = ord("_")
    parts = (part for node in nodes if _apostrophe(node, source) is None for part in _parts(node, source))
    return sorted(parts, key=lambda part: (part.start, -part.end))


def _apostrophe(node: "Node", source: bytearray) -> int | None:
    if node.type == "raw_string":
        found = _APOSTROPHE.match(source, node.start_byte)
    else:
        found = _APOSTROPHE.search(source, node.start_byte, node.end_byte) if _is_unparsed(node) else None
    return found.start() if found else None


def _is_unparsed(node: "Node") -> bool:
    return node.is_error and not node.child_count


def _nodes(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def _parts(node: "Node", source: bytearray) -> Iterator[Part]:
    """What has an error in it is no part, so that it is read as commands and can hide none."""
    if (kind := _KINDS.get(node.type)) and not node.has_error:
        yield Part(kind, node.start_byte, node.end_byte)
    elif node.type == "heredoc_redirect":
        body, end = node.children[-2:]
        names = [child.text or b"" for child in node.children if child.type == "heredoc_start"]
        # The grammar also ends one with the text, or at a line that only begins with its name.
        closing = source[end.start_byte : end.end_byte + 1].rstrip(b"\n)")
        if body.type == "heredoc_body" and [closing] == [name.strip(b"'\"\\") for name in names]:
            yield Part("heredoc", body.start_byte, end.end_byte, node.start_byte)
    elif node.type == "case_item":
        close = next((child for child in node.children if child.type == ")"), None)
        if close and not close.is_missing:
            yield Part("pattern", node.start_byte, close.end_byte)


if __name__ == "__main__":
    _serve()
