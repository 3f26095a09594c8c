"""Writing a file so that a reader, or a crash, sees all of it or none."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from evalcore.text import encode


def write_atomically(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    if isinstance(content, str):
        content = encode(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(file: Path) -> None:
    """So that a power cut loses neither its content nor its name. It is slow, so most files go without."""
    for path in (file, file.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
