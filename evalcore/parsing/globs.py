"""Globs as skill-up has them: `**` crosses folders, `{a,b}` chooses, and dot files are not special."""

from collections.abc import Sequence
from pathlib import Path


def matches(path: str, patterns: Sequence[str]) -> bool:
    if not patterns:
        return False
    from wcmatch import glob

    return glob.globmatch(path, patterns, flags=_flags())


def find_files(root: Path, pattern: str) -> list[Path]:
    from wcmatch import glob

    return [root / path for path in sorted(glob.glob(pattern, root_dir=root, flags=_flags() | glob.NODIR))]


def is_glob(text: str) -> bool:
    return any(symbol in text for symbol in "*?[{")


def _flags() -> int:
    from wcmatch import glob

    return glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.CASE
