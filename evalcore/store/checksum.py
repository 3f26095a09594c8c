"""A checksum in the first line of a stored JSON file, so that a changed digit cannot pass for a result.

The line is `{"checksum": "0badf00d",`, with the CRC-32 of all the lines after it. This finds damage, and is no defence
against an edit. A file without that line is read unchecked: the first release wrote none, and a program that formats
JSON anew does not keep it.
"""

import re
import zlib
from pathlib import Path

from evalcore.records.base import Record
from evalcore.store.atomic import write_atomically
from evalcore.text import encode

_FIRST_LINE = re.compile(rb'\{"checksum": "([0-9a-f]{8})",\r?\n')


class ChecksumMismatch(ValueError):
    """A ValueError, as is JSON that does not parse or validate, so that a reader meets all damage in one place."""


def checksum(content: bytes) -> str:
    # Git may change the line ends of a committed review.
    with_lf = content.replace(b"\r\n", b"\n")
    return f"{zlib.crc32(with_lf):08x}"


def with_checksum(json_object: str) -> bytes:
    """The object must have a key."""
    members = encode(json_object).removeprefix(b"{").removeprefix(b"\n")
    return encode(f'{{"checksum": "{checksum(members)}",\n') + members


def write_record(file: Path, record: Record, *, indent: int | None = 2) -> None:
    write_atomically(file, with_checksum(record.model_dump_json(indent=indent)))


def read_checked(file: Path) -> bytes:
    """Raises ChecksumMismatch if the file is not as it was written."""
    content = file.read_bytes()
    if (line := _FIRST_LINE.match(content)) and line[1].decode() != checksum(content[line.end() :]):
        raise ChecksumMismatch(file)
    return content
