"""Copies the skill to where an agent looks for it, with a note of the source that it came from."""

import shutil
import tempfile
from pathlib import Path

from installer import NAME, SKILL_FOLDER, SOURCE_NOTE
from installer.environment import data_folder


def copy_skill(skills: Path, source: str) -> str:
    """What was in its place is kept, since the user may have edited it."""
    target = skills / NAME
    if target.resolve() == SKILL_FOLDER:
        return f"already in {target}."
    data_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_folder()) as folder:
        # With its suite, the skill would add its own cases to the user's runs among their installed skills.
        ignored = shutil.ignore_patterns("evals", "__pycache__", ".DS_Store")
        draft = shutil.copytree(SKILL_FOLDER, Path(folder, NAME), ignore=ignored)
        (draft / SOURCE_NOTE).write_text(f"{source}\n", "utf-8")
        if _contents(target) == _contents(draft):
            return f"already in {target}."
        kept = _move_away(target) if target.exists() or target.is_symlink() else None
        skills.mkdir(parents=True, exist_ok=True)
        shutil.move(draft, target)
    return f"installed in {target}." + (f" What was there before is now in {kept}." if kept else "")


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _move_away(target: Path) -> Path:
    kept = Path(tempfile.mkdtemp(prefix="replaced-", dir=data_folder()), NAME)
    shutil.move(target, kept)
    return kept
