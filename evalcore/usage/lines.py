"""Streams the records of a conversation's file, which may be huge, damaged, compressed or still being written."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pydantic_core import from_json

from evalcore.engines.json_lines import Event
from evalcore.text import decode
from evalcore.usage.turns import Skipped

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Parsing can take 15 times a line's size. A longer one holds images or a document, and counts as broken.
LONGEST_LINE = 8_000_000


def entries_in(folder: Path, skipped: Skipped) -> list[Path]:
    """A folder that cannot be listed counts as one unreadable file, so that it is not taken for an empty one."""
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError:
        skipped.unreadable_files += 1
        return []


def files_below(folder: Path, skipped: Skipped) -> Iterator[Path]:
    for entry in entries_in(folder, skipped):
        if os.path.isfile(entry):
            yield entry
        elif not os.path.islink(entry):
            yield from files_below(entry, skipped)


def records_in(file: Path, skipped: Skipped) -> Iterator[Event]:
    """Each has a `type` that is a string. A file that fails halfway gives what came before."""
    try:
        with zstd.open(file) if file.suffix == ".zst" else file.open("rb", buffering=1 << 16) as stream:
            for line in _lines(partial(stream.readline, LONGEST_LINE)):
                record = _parse(line)
                if not isinstance(record, dict):
                    skipped.broken_lines += 1
                elif isinstance(record.get("type"), str):
                    yield record
                else:
                    skipped.unknown_records += 1
    except (OSError, EOFError, zstd.ZstdError):
        skipped.unreadable_files += 1


def first_record(file: Path, wanted: Callable[[Event], bool], skipped: Skipped) -> Event | None:
    """Counts no lines, since the file may turn out to be another project's."""
    faults = Skipped()
    found = next(filter(wanted, records_in(file, faults)), None)
    if found is None and faults != Skipped():
        skipped.unreadable_files += 1
    return found


def string_in(record: object, name: str) -> str:
    value = record.get(name) if isinstance(record, dict) else None
    return value if isinstance(value, str) else ""


def time_of(record: Event) -> datetime | None:
    try:
        time = datetime.fromisoformat(string_in(record, "timestamp"))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _lines(read: Callable[[], bytes]) -> Iterator[bytes]:
    """A line that is too long is given as an empty one, and blank lines not at all."""
    while line := read():
        if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = read()
            yield b""
        elif not line.isspace():
            yield line


def _parse(line: bytes) -> object:
    try:
        return from_json(line, cache_strings="keys")
    except ValueError:
        pass
    # The fast parser refuses a byte order mark, and the half of a surrogate pair that an agent's cut can leave.
    try:
        return json.loads(decode(line))
    except (ValueError, RecursionError):
        return None
