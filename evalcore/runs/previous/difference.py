"""The diff between two versions, over the files that trials install."""

import difflib
import filecmp
import posixpath
from collections.abc import Iterator
from pathlib import Path

from evalcore.engines.protocol import Engine
from evalcore.redaction import Redactor
from evalcore.suite.model import Suite
from evalcore.suite.skill_files import skill_files
from evalcore.text import decode_as_displayed
from evalcore.wording import count, printable

_LARGEST_SHOWN_FILE = 500_000
_LONGEST_DIFF = 20_000


def difference(before: Suite, after: Suite, engine: Engine) -> tuple[tuple[str, ...], str]:
    """The paths that differ, and their unified diff. SKILL.md comes first, so that a cut spares it."""
    redactor = Redactor(engine.access.secrets)
    old, new = (_files(each, takes_plugins=engine.capabilities.takes_plugins) for each in (before, after))
    paths = sorted(old.keys() | new.keys(), key=lambda path: (posixpath.basename(path) != "SKILL.md", path))
    changed = [path for path in paths if not _is_same(old.get(path), new.get(path), redactor)]
    lines = [printable(line) for path in changed for line in _diff(path, old.get(path), new.get(path), redactor)]
    diff = "".join(f"{line}\n" for line in lines)
    if len(diff) > _LONGEST_DIFF:
        kept = diff[: diff.rindex("\n", 0, _LONGEST_DIFF) + 1]
        diff = kept + f"... and {count(len(lines) - len(kept.splitlines()), 'more line')}\n"
    return tuple(map(printable, changed)), diff


def _files(suite: Suite, *, takes_plugins: bool) -> dict[str, Path]:
    tested = [each for each in suite.skills if each.tested and (takes_plugins or not each.is_plugin)]
    files: dict[str, Path] = {}
    for each in tested:
        in_plugin = each.plugin.path if takes_plugins and each.plugin and each.of_plugin else None
        place = in_plugin or (f"skills/{each.skill.install_name}" if len(tested) > 1 or each.of_plugin else ".")
        files |= {posixpath.normpath(f"{place}/{path}"): file for path, file in skill_files(suite, each).files.items()}
    return files


def _is_same(old: Path | None, new: Path | None, redactor: Redactor) -> bool:
    """A run's copy has the model's keys masked."""
    if not (old and new) or _is_executable(old) != _is_executable(new):
        return False
    return filecmp.cmp(old, new, shallow=False) or _masked(old, redactor) == _masked(new, redactor)


def _diff(path: str, old: Path | None, new: Path | None, redactor: Redactor) -> Iterator[str]:
    yield f"--- a/{path}" if old else "--- /dev/null"
    yield f"+++ b/{path}" if new else "+++ /dev/null"
    if old and new and _is_executable(old) != _is_executable(new):
        yield "(The file became executable.)" if _is_executable(new) else "(The file is no longer executable.)"
        if filecmp.cmp(old, new, shallow=False):
            return
    if any(file and file.stat().st_size > _LARGEST_SHOWN_FILE for file in (old, new)):
        yield "(The file is too large to show.)"
        return
    before, after = (redactor.text(decode_as_displayed(file.read_bytes())) if file else "" for file in (old, new))
    if "\0" in before + after:
        yield "(The file is not text.)"
    elif hunks := list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]:
        yield from hunks
    else:
        yield "(Only the line ends or the encoding differ.)" if old and new else "(The file is empty.)"


def _masked(file: Path, redactor: Redactor) -> bytes:
    return b"".join(redactor.chunks([file.read_bytes()]))


def _is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & 0o100)
