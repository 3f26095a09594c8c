"""The one place where bytes become text and text becomes bytes. Neither way raises, whatever it is given."""

import codecs
import os
import sys
from pathlib import Path

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def use_utf8_file_names() -> None:
    """Starts this program anew if its locale, such as C or Latin-1, cannot name every file. Nothing less helps."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execve(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"})


def decode(data: bytes | bytearray) -> str:
    """UTF-8 without its byte order mark. What is not UTF-8 becomes U+FFFD."""
    return data.decode(errors="replace").removeprefix("\ufeff")


def read_text(file: Path) -> str:
    """Line endings become LF."""
    return file.read_text("utf-8-sig", errors="replace")


def decode_start(data: bytes, size: int) -> str:
    """The text of the first `size` bytes, without a character that the cut would split."""
    return data[:size].decode(errors="ignore")


def decode_by_mark(data: bytes) -> str:
    """UTF-8, unless a byte order mark names UTF-16 or UTF-32, as in a file from Windows. Line endings are kept."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    return data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig", "replace")


def decode_as_displayed(data: bytes) -> str:
    """What an editor would show of a file, which Windows may have saved as UTF-16. Line endings become LF."""
    return decode_by_mark(data).replace("\r\n", "\n")


def as_plain_text(data: bytes) -> bytes:
    """A text file as a program would print it, which is UTF-8 with LF. Any other file stays as it is."""
    is_text = data.startswith(UTF16_MARKS) or (b"\0" not in data and data.decode(errors="ignore").encode() == data)
    return encode(decode_as_displayed(data)) if is_text else data


def encode(text: str) -> bytes:
    """UTF-8. Half a surrogate pair, which JSON and file names allow and UTF-8 does not, becomes "?"."""
    return text.encode(errors="replace")


def well_formed(text: str) -> str:
    """The text as `encode` would leave it."""
    return text if text.isascii() else encode(text).decode()


def decode_losslessly(data: bytes) -> str:
    """For a user's file that will be written back: `encode_losslessly` gives the very same bytes."""
    return data.decode(errors="surrogateescape")


def encode_losslessly(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode_with_escapes(data: bytes) -> str:
    """What is not UTF-8 is spelt out, as in \\xff, so that different bytes never give the same text."""
    return data.decode(errors="backslashreplace")


def encode_with_escapes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
