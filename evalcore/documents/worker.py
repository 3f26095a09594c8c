"""A program that reads one document from its input, within limits, and prints what it holds as JSON.

The agent wrote the file, and a small one can keep a parser busy for hours or fill the memory.
"""

import io
import json
import resource
import sys
import zipfile
from collections.abc import Callable
from contextlib import suppress

from evalcore.documents.model import Damaged, Document, Limits, Unreadable
from evalcore.wording import shorten

# An encrypted Office file is no zip, but a compound file with a stream of this name.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
# It reports that as a syntax error.
_LXML_OUT_OF_MEMORY = 2


def main() -> None:
    kind, limits = sys.argv[1], Limits(*map(int, sys.argv[2:]))
    read = _reader(kind)
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_CPU, limits.cpu_seconds)
    _lower_limit(resource.RLIMIT_AS, limits.memory_bytes)
    print(json.dumps(_reply(kind, read, sys.stdin.buffer.read(), limits)))


def _reader(kind: str) -> Callable[[bytes], Document]:
    """Imported before the file is touched, so that a broken installation is not taken for a damaged document."""
    if kind == "PDF":
        from evalcore.documents.pdf import read_pdf

        return read_pdf
    if kind == "Excel":
        from evalcore.documents.excel import read_workbook

        return read_workbook
    if kind == "Word":
        from evalcore.documents.word import read_word

        return read_word
    from evalcore.documents.powerpoint import read_presentation

    return read_presentation


def _lower_limit(which: int, value: int) -> None:
    # macOS refuses a limit on memory, and the user's own hard limit may be lower already.
    with suppress(ValueError, OSError):
        resource.setrlimit(which, (value, resource.getrlimit(which)[1]))


def _reply(kind: str, read: Callable[[bytes], Document], content: bytes, limits: Limits) -> dict[str, object]:
    try:
        if not content:
            raise Damaged("it is empty")
        if kind != "PDF":
            _inspect_package(content, limits)
        document = read(content)
        formulas = (cell.formula or "" for cells in document.sheets.values() for cell in cells.values())
        if sum(len(part.text) for part in document.parts) + sum(map(len, formulas)) > limits.characters:
            raise Unreadable(f"has more than {limits.characters:,} characters of text, which is the limit")
    except Unreadable as error:
        return {"unreadable": str(error)}
    except Exception as error:
        if isinstance(error, MemoryError | RecursionError) or getattr(error, "code", None) == _LXML_OUT_OF_MEMORY:
            return {"unreadable": f"is too large or too deeply nested to read in {limits.memory_bytes / 10**6:,g} MB"}
        # The libraries meet a malformed file with errors of every type.
        return {"damaged": shorten(" ".join(str(error).split()) or type(error).__name__, 200)}
    return vars(document)


def _inspect_package(content: bytes, limits: Limits) -> None:
    """The sizes that a zip declares can be trusted, since `zipfile` unpacks no more than those."""
    if content.startswith(_COMPOUND_FILE):
        if _ENCRYPTED_STREAM in content:
            raise Unreadable("is encrypted with a password")
        raise Damaged("it is in the binary format of Office 2003")
    if not content.startswith(b"PK"):
        raise Damaged("it only has the name of one")
    try:
        package = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile as error:
        raise Damaged("its zip archive is cut short or broken") from error
    members = package.infolist()
    if len(members) > limits.packed_files:
        raise Unreadable(f"has more than {limits.packed_files:,} files packed in it, which is the limit")
    if sum(member.file_size for member in members) > limits.unpacked_bytes:
        raise Unreadable(f"unpacks to more than {limits.unpacked_bytes / 10**6:,g} MB, which is the limit")
    if any(member.flag_bits & 1 for member in members):
        raise Unreadable("is encrypted with a password")
    if b"purl.oclc.org/ooxml/officeDocument/relationships/officeDocument" in package.read("_rels/.rels"):
        raise Unreadable("is saved as Strict Open XML, which cannot be read")


if __name__ == "__main__":
    main()
