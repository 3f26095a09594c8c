"""How a suite's script is started."""

import codecs
from pathlib import Path

from evalcore.text import decode

_BY_SUFFIX = {".py": ("python3",), ".sh": ("bash",), ".bash": ("bash",), ".js": ("node",), ".ps1": ("pwsh",)}


def read_script(path: Path) -> bytes:
    """Without the byte-order mark and CRLF of a Windows editor, either of which stops a script from starting."""
    content = path.read_bytes()
    return content if b"\0" in content else content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def interpreter_of(name: str, content: bytes) -> tuple[str, ...] | None:
    """The words before the script's path: none for a compiled program. None if there is no telling."""
    if not content.startswith(b"#!"):
        return () if b"\0" in content else _BY_SUFFIX.get(Path(name).suffix)
    words = decode(content[2:].partition(b"\n")[0]).split()
    # Without `env` in between, a missing interpreter is a script that could not start, and not one that said FAIL.
    if len(words) > 1 and Path(words[0]).name == "env":
        rest = words[2:] if words[1] == "-S" else words[1:]
        words = words if not rest or "=" in rest[0] or rest[0].startswith("-") else rest
    return tuple(words) or None
