"""Finishes a patch that a kill cut short, before anything reads the skill."""

from pathlib import Path

from evalcore.store.history import History
from evalcore.store.runs import Store
from evalcore.suite.locate import Location, locate


def finish_interrupted(root: Path, history: History) -> None:
    """After a kill, a patch may be on its way but not in place, or not on record. This does the rest."""
    if history.pending():
        from evalcore.patch.files import carry_out

        with history.locked():
            if edit := history.pending():
                carry_out(root, edit, history)


def locate_after_patches(path: str | Path | None, output_dir: str | Path | None = None) -> Location:
    """For a command that reads the skill: a patch that a kill cut short is finished first."""
    root = locate(path).root
    finish_interrupted(root, History(Store.of_skill(root, output_dir)))
    return locate(path)
