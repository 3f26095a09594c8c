"""Tells text, documents and other files apart, and has a document read in a process with limits."""

import hashlib
import json
import posixpath
import re
import sys
import threading

from evalcore.documents.model import Binary, Cell, Damaged, Document, Format, Limits, Part, Unreadable
from evalcore.text import decode, decode_by_mark
from evalcore.wording import count, shorten

LIMITS = Limits()
HEAD = 8192

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".docx", ".docm", ".dotx"), "Word"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xltx"), "Excel"),
    **dict.fromkeys((".pptx", ".pptm"), "PowerPoint"),
    ".pdf": "PDF",
}
# Without those of a terminal's log, such as the bell, backspace and escape.
_CONTROL_CHARACTER = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f]")
_CACHED_BYTES = 64 * 2**20

# Several checks, a judge and the report ask for the same document. The oldest reply goes first.
_replies: dict[tuple[Format, bytes, Limits], bytes] = {}
_replies_lock = threading.Lock()


def format_of(path: str) -> Format | None:
    """The name decides, as it does for whoever opens the file. So text that is named .docx is a damaged document."""
    return _FORMATS.get(posixpath.splitext(path)[1].lower())


def is_binary(content: bytes) -> bool:
    """By its first `HEAD` bytes. Text may begin like a format ("BM", "MZ"), and need not be valid UTF-8."""
    start = decode_by_mark(content[:HEAD])
    if start.count("\0") * 20 > len(start) or re.match(r"%PDF-\d\.\d\s*[\r\n]", start):
        return True
    # One sign is not enough: an export can have a stray zero, and Latin-1 is not UTF-8.
    many_controls = len(_CONTROL_CHARACTER.findall(start)) * 50 > len(start)
    return sum(("\0" in start, "\ufffd" in start, many_controls)) > 1


def read_document(path: str, content: bytes) -> Document:
    """Plain text is a document too. Raises Damaged or Unreadable."""
    if (kind := format_of(path)) is None:
        if is_binary(content):
            raise Binary("is a binary file, and not a Word, Excel, PowerPoint or PDF document")
        return Document(None, [Part("", decode_by_mark(content))])
    reply = json.loads(_cached_reply(kind, content))
    if "damaged" in reply:
        raise Damaged(f"is not a valid {kind} file ({reply['damaged']})")
    if "unreadable" in reply:
        raise Unreadable(reply["unreadable"])
    sheets = {name: {at: Cell(*cell) for at, cell in cells.items()} for name, cells in reply["sheets"].items()}
    return Document(kind, [Part(*part) for part in reply["parts"]], sheets, reply["pages_without_text"])


def _cached_reply(kind: Format, content: bytes) -> bytes:
    key = (kind, hashlib.sha256(content).digest(), LIMITS)
    if (reply := _replies.get(key)) is None:
        reply = _ask_worker(kind, content)
        with _replies_lock:
            _replies[key] = reply
            while sum(map(len, _replies.values())) > _CACHED_BYTES:
                del _replies[next(iter(_replies))]
    return reply


def _ask_worker(kind: Format, content: bytes) -> bytes:
    # A dry run starts no process, and need not import these.
    import signal
    import subprocess

    # -P keeps modules in the working folder from being imported. In its own session, Ctrl-C cannot pass for a crash.
    command = [sys.executable, "-P", "-m", "evalcore.documents.worker", kind, *map(str, LIMITS)]
    try:
        ended = subprocess.run(command, input=content, capture_output=True, start_new_session=True, check=False)
    except OSError as error:
        raise Unreadable(f"could not be read, since the reader did not start ({error})") from error
    if ended.returncode == -signal.SIGXCPU:
        why = f"takes more than {count(LIMITS.cpu_seconds, 'second')} to read, which is the limit"
        return json.dumps({"unreadable": why}).encode()
    if ended.returncode:
        said = decode(ended.stderr).strip().rpartition("\n")[2] or f"status {ended.returncode}"
        raise Unreadable(f"could not be read, since the reader crashed ({shorten(said, 200)})")
    return ended.stdout
