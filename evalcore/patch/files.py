"""Writes a patch to disk, all or nothing."""

import errno
import fcntl
import hashlib
import os
import stat
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from evalcore.patch import swap
from evalcore.patch.edits import Patch, state_of
from evalcore.records.patch import EditRecord, FileChange, FileState
from evalcore.records.tree import folders_above
from evalcore.store.atomic import flush_to_disk
from evalcore.store.blobs import Blobs
from evalcore.store.history import History


def moved_on(root: Path, changes: Sequence[FileChange]) -> list[str]:
    """The files that no longer hold what the changes start from, or that a link now leads away from."""
    real = root.resolve()
    return [
        change.path
        for change in changes
        if Path(os.path.realpath(real / change.path)) != Path(os.path.normpath(real / change.path))
        or _digest(real / change.path) != (change.before and change.before.digest)
    ]


def apply_edit(root: Path, edit: EditRecord, history: History) -> EditRecord:
    above = {folder for change in edit.files for folder in folders_above(change.path)}
    new_folders = tuple(sorted(folder for folder in above if not (root / folder).exists()))
    return _carry_out(root, edit.replace(applied_at=datetime.now(UTC), new_folders=new_folders), history)


def undo_edit(root: Path, edit: EditRecord, history: History) -> EditRecord:
    return _carry_out(root, edit.replace(undone_at=datetime.now(UTC)), history)


def write_patch(root: Path, patch: Patch) -> None:
    """For a copy that is thrown away if this fails."""
    _write_drafts(root, patch)
    swap.swap(_moves(root, patch))


def _write_whole(root: Path, patch: Patch) -> None:
    """Every file is written in full before any takes its place, so that a full disk changes nothing."""
    command = [sys.executable, "-I", "-S", swap.__file__, *(path for move in _moves(root, patch) for path in move)]
    folder = os.open(root, os.O_RDONLY)
    try:
        # The child shares the lock, so the command after a kill cannot write drafts while it moves or removes them.
        fcntl.flock(folder, fcntl.LOCK_EX)
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[folder], start_new_session=True) as child:
            _write_drafts(root, patch)
            child.communicate(swap.GO)
    finally:
        os.close(folder)
    if child.returncode:
        code = child.returncode if child.returncode > 0 else errno.EINTR
        raise OSError(code, os.strerror(code), str(root))


def _moves(root: Path, patch: Patch) -> list[tuple[str, str]]:
    return [(str(_draft(root, change)) if change.after else "", str(root / change.path)) for change in patch.changes]


def _draft(root: Path, change: FileChange) -> Path:
    """Named after its file, so that finishing a patch takes up the drafts that were left."""
    return (root / change.path).with_name(f".patch-{hashlib.sha256(os.fsencode(change.path)).hexdigest()[:16]}.tmp")


def _write_drafts(root: Path, patch: Patch) -> None:
    for change in patch.changes:
        if change.after:
            draft = _draft(root, change)
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            draft.write_bytes(patch.contents[change.after.digest])
            draft.chmod(_mode(root / change.path, change.before, change.after))


def _carry_out(root: Path, edit: EditRecord, history: History) -> EditRecord:
    changes = [change.reversed() for change in edit.files] if edit.undone_at else edit.files
    stale = moved_on(root, changes)
    patch = Patch.stored([change for change in changes if change.path not in stale], history.store.blobs)
    _keep_what_is_replaced(root, patch, history.store.blobs)
    history.set_pending(edit)
    try:
        _write_whole(root, patch)
    except OSError:
        if not moved_on(root, changes):
            history.set_pending(None)
        raise
    for folder in reversed(edit.new_folders) if edit.undone_at else ():
        with suppress(OSError):
            (root / folder).rmdir()
    history.save(edit)
    history.set_pending(None)
    return edit


def _keep_what_is_replaced(root: Path, patch: Patch, blobs: Blobs) -> None:
    """An undo needs it. Storing it again mends a blob that has been damaged since the edit was proposed."""
    for change in patch.changes:
        if change.before:
            flush_to_disk(blobs.path(blobs.put((root / change.path).read_bytes())))


def _digest(file: Path) -> str | None:
    state = state_of(file)
    return state.digest if state else None


def _mode(file: Path, before: FileState | None, after: FileState) -> int:
    """A patch that is not about the mode leaves it as the user has it now."""
    return stat.S_IMODE(file.stat().st_mode) if before and before.mode == after.mode else after.mode


def finish_interrupted(root: Path, history: History) -> None:
    """After a kill, a patch may be on its way but not in place, or not on record. This does the rest."""
    if history.pending():
        with history.locked():
            if edit := history.pending():
                _carry_out(root, edit, history)
