"""Where the cases of `claude plugin eval` lie. Finding a suite needs only this module, so it stays light."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.skill.plugin import is_plugin, manifest_of
from evalcore.text import decode_as_displayed

CASE_FILE, PROMPT_FILE, GRADERS, MOCKS = "case.yaml", "prompt.md", "graders", "mocks"
_NOT_CASES = (MOCKS, "results", "node_modules")
_OWN_KEY = re.compile(r"""(^|[{,] *)["']?(execution|graders)["']? *:""", re.MULTILINE)


def eval_folder(root: Path) -> Path:
    """A plugin's manifest may move it."""
    with suppress(SkilltrialError):
        match manifest_of(root) if is_plugin(root) else None:
            case {"experimental": {"evals": str(path)}} if path and not os.path.isabs(path) and ".." not in path:
                return root / path
    return root / "evals"


def is_case_folder(folder: Path) -> bool:
    """A case of skilltrial's may be called case.yaml too, and a fixture may have a prompt.md."""
    has_case, has_prompt = (os.path.isfile(folder / name) for name in (CASE_FILE, PROMPT_FILE))
    if (has_case or has_prompt) and os.path.isdir(folder / GRADERS):
        return True
    with suppress(OSError):
        return has_case and (
            has_prompt or bool(_OWN_KEY.search(decode_as_displayed((folder / CASE_FILE).read_bytes())))
        )
    return False


def is_part_of_case(path: Path) -> bool:
    """As against the fixtures and scripts that lie in the same folder."""
    return path.name in (CASE_FILE, PROMPT_FILE, GRADERS, MOCKS) and is_case_folder(path.parent)


def holds_cases(path: Path) -> bool:
    """Whether this is a case's file, its folder, or a folder above such folders."""
    if path.name in (CASE_FILE, PROMPT_FILE) and os.path.isfile(path):
        return is_case_folder(path.parent)
    return os.path.isdir(path) and any(map(is_case_folder, case_folders(path)))


def case_folders(path: Path) -> Iterator[Path]:
    """Also those that lack graders, which must be reported and not passed over."""
    if os.path.isfile(path):
        yield path.parent
        return
    seen: set[str] = set()
    for folder, below, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in seen or "SKILL.md" in names:
            below.clear()
        elif PROMPT_FILE in names or (CASE_FILE in names and (is_case_folder(Path(folder)) or not _is_ours(folder))):
            below.clear()
            yield Path(folder)
        seen.add(real)
        below[:] = sorted(name for name in below if name not in _NOT_CASES and not name.startswith("."))


def _is_ours(folder: str) -> bool:
    with suppress(OSError):
        return bool(re.search(rb"^input *:", Path(folder, CASE_FILE).read_bytes(), re.MULTILINE))
    return False


def owner_of(path: Path) -> Path | None:
    """The nearest skill or plugin above a suite's folder or file."""
    return next((above for above in path.parents if os.path.isfile(above / "SKILL.md") or is_plugin(above)), None)


def suite_folder(path: Path, owner: Path) -> Path:
    """The folder of the whole suite, with its mocks, where `path` may be only a part of it."""
    usual = eval_folder(owner)
    if path.is_relative_to(usual) or not path.is_relative_to(owner) or path == owner:
        return usual
    # It was moved with --eval-dir, which leaves no record.
    inside = [folder for folder in (path, *path.parents) if folder.is_relative_to(owner) and folder != owner]
    return next((folder for folder in reversed(inside) if os.path.isdir(folder / MOCKS)), inside[-1])
