"""The temporary folder on this machine that holds a trial's files."""

import fcntl
import os
import re
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path, PurePosixPath

import anyio

_PREFIX = "trial-"
# A folder is ours if it holds this file, and in use while it is locked. The kernel drops a killed run's locks.
_MARK = ".skilltrial"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# A socket's path has at most 104 bytes on macOS, where programs count on what a TMPDIR of this length leaves them.
_LONGEST_TMPDIR = 48
_SHORT_PARENT = Path("/tmp")
_locks: dict[Path, int] = {}
_to_keep: dict[Path, tuple[Path, Path]] = {}


def trial_parents() -> tuple[Path, ...]:
    """The folders in which trials' own folders lie: the user's temporary folder, and then that of `short_tmp`."""
    return tuple(dict.fromkeys(folder.resolve() for folder in (Path(tempfile.gettempdir()), _SHORT_PARENT)))


def is_in_trial(path: Path) -> bool:
    """Whether the path is in a trial's workspace, which may be long gone."""
    below = (path.relative_to(parent).as_posix() for parent in trial_parents() if path.is_relative_to(parent))
    return any(re.match(rf"{_PREFIX}\w+/workspace(/|$)", each) for each in below)


def make_root(name: str | None, parent: Path | None = None) -> Path:
    root = _new_folder(name, parent or trial_parents()[0])
    _locks[root] = os.open(root, _FOLDER)
    # Where the file system has no locks, the folder stays unmarked and is never reaped.
    with suppress(OSError):
        fcntl.flock(_locks[root], fcntl.LOCK_EX)
        (root / _MARK).touch()
    return root


def remove_root(root: Path) -> None:
    lock = _locks.pop(root, None)
    try:
        if root in _to_keep:
            _move_out(*_to_keep.pop(root))
        _remove(root)
    finally:
        if lock is not None:
            os.close(lock)


@asynccontextmanager
async def scratch_root(name: str | None, parent: Path | None = None) -> AsyncIterator[Path]:
    root = make_root(name, parent)
    try:
        yield root
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(remove_root, root)


@asynccontextmanager
async def short_tmp(root: Path) -> AsyncIterator[Path]:
    """The path for a trial's TMPDIR. It is in `root`, unless that leaves no room for the names of sockets."""
    if len(bytes(root / "tmp")) <= _LONGEST_TMPDIR or not os.access(_SHORT_PARENT, os.W_OK):
        yield root / "tmp"
        return
    async with scratch_root(root.name, _SHORT_PARENT.resolve()) as short:
        yield short / "tmp"


def new_folder_for_kept_workspaces() -> Path:
    """A folder for workspaces that are kept. It has neither the prefix nor the mark, so it is never reaped."""
    return Path(tempfile.mkdtemp(prefix="skilltrial-kept-")).resolve()


def keep_workspace(files: Path, destination: Path) -> None:
    """Move a sandbox's `files` there when it closes. Its HOME, which may hold a key, goes, and its name is free."""
    _to_keep[files.parent] = (files, destination)


def reap_folders() -> None:
    """Remove the folders that this user's killed runs left."""
    for root in (root for parent in trial_parents() for root in parent.glob(f"{_PREFIX}*")):
        with suppress(OSError), ExitStack() as stack:
            folder = os.open(root, _FOLDER)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(folder).st_uid == os.geteuid() and _MARK in os.listdir(folder):
                _remove(root)


def write_beneath(top: Path, path: str, content: bytes, *, executable: bool = False) -> None:
    """Replaces whatever is in the way, and follows no link, even one that a running command makes meanwhile."""
    with _cleared(top, path) as (folder, name):
        mode = 0o700 if executable else 0o600
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
            file.write(content)


def link_beneath(top: Path, path: str, target: str) -> None:
    with _cleared(top, path) as (folder, name):
        os.symlink(target, name, dir_fd=folder)


@contextmanager
def _cleared(top: Path, path: str) -> Iterator[tuple[int, str]]:
    """The open folder that is to hold `path`, and the name in it, which is now free."""
    *above, name = parts = PurePosixPath(path).parts
    if path.startswith("/") or ".." in parts:
        raise ValueError(f"{path} does not stay within its folder")
    with ExitStack() as stack:
        folder = os.open(top, _FOLDER)
        stack.callback(os.close, folder)
        for part in above:
            if not _unlink_unless_folder(folder, part):
                os.mkdir(part, dir_fd=folder)
            folder = os.open(part, _FOLDER, dir_fd=folder)
            stack.callback(os.close, folder)
        if _unlink_unless_folder(folder, name):
            shutil.rmtree(name, dir_fd=folder)
        yield folder, name


def _unlink_unless_folder(parent: int, name: str) -> bool:
    """Whether a real folder is there."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            return True
        os.unlink(name, dir_fd=parent)
    return False


def _new_folder(name: str | None, parent: Path) -> Path:
    if name and re.fullmatch(rf"{_PREFIX}\w+", name):
        with suppress(FileExistsError):
            (parent / name).mkdir(mode=0o700)
            return parent / name
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))


def _move_out(files: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # The agent may have deleted its own workspace.
    with suppress(FileNotFoundError):
        files.rename(destination)


def _remove(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    if not root.exists():
        return
    # Some tools, such as Go's module cache, leave read-only folders.
    for parent, folders, _ in os.walk(root):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                with suppress(OSError):
                    folder.chmod(stat.S_IRWXU)
    shutil.rmtree(root, ignore_errors=True)
