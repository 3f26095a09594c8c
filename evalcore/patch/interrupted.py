"""Finishes a patch that a kill cut short, before a command reads the skill."""

from pathlib import Path

from evalcore.store.runs import Store
from evalcore.suite.locate import Location, locate


def locate_after_patches(path: str | Path | None, output_dir: str | Path | None = None) -> Location:
    location = locate(path)
    store = Store.of_skill(location.root, output_dir)
    if not store.pending_edit_file.is_file():
        return location
    from evalcore.patch.files import finish_interrupted
    from evalcore.store.history import History

    finish_interrupted(location.root, History(store))
    return locate(path)
