"""`--workspace`: a folder of the user's, in which a skill may take only a place that is free, and only for a trial."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.tree import Tree, folders_above
from evalcore.records.trial import TrialSpec
from evalcore.store.snapshot import remove


def check_room_for_skills(spec: TrialSpec) -> None:
    folder = Path(spec.workspace or "")
    for skill in spec.skills:
        taken = _not_folders(folder, folders_above(skill.target))
        if taken or os.path.lexists(folder / skill.target):
            raise SkilltrialError(
                f"Installing the skill would replace {folder / (taken[0] if taken else skill.target)}. "
                "Move that away, or give another --workspace."
            )


def check_room_for_files(folder: Path, tree: Tree) -> None:
    """A case's file may replace a file. It may not cost the user a whole folder, or a link to one."""
    files = [path for path, node in tree.items() if node.kind != "folder"]
    folders = {above for path in tree for above in folders_above(path)} | (tree.keys() - set(files))
    if taken := [*_not_folders(folder, sorted(folders)), *(path for path in files if (folder / path).is_dir())]:
        raise SkilltrialError(
            f"A case's files would replace {folder / taken[0]} with something of another kind. "
            "Move that away, or give another --workspace."
        )


@contextmanager
def borrowing(spec: TrialSpec) -> Iterator[None]:
    """Takes the skills out again however the trial ends, with the folders that were made to hold them."""
    if not spec.workspace:
        yield
        return
    check_room_for_skills(spec)
    folder, targets = Path(spec.workspace), [skill.target for skill in spec.skills]
    made = {above for target in targets for above in folders_above(target) if not (folder / above).exists()}
    try:
        yield
    finally:
        # A link that the agent has put on the way leads to files that were never ours.
        for target in targets:
            if not _not_folders(folder, folders_above(target)):
                remove(folder / target)
        for path in sorted(made, reverse=True):
            if not _not_folders(folder, folders_above(path)):
                with suppress(OSError):
                    (folder / path).rmdir()


def _not_folders(folder: Path, paths: Iterable[str]) -> list[str]:
    present = [path for path in paths if os.path.lexists(folder / path)]
    return [path for path in present if (folder / path).is_symlink() or not (folder / path).is_dir()]
