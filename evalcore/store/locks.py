"""Locks between processes. The system lets go of one when its holder is killed."""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.store import open_files
from evalcore.store.runs import Store

_LOCK_FILE = "use.lock"


@contextmanager
def locked(file: Path, mode: int = fcntl.LOCK_EX, *, if_busy: SkilltrialError | None = None) -> Iterator[None]:
    """Waits for the lock, unless there is an error to raise instead."""
    with file.open("a+") as opened:
        try:
            fcntl.flock(opened, mode | fcntl.LOCK_NB if if_busy else mode)
        except BlockingIOError as error:
            raise if_busy or error from error
        yield


@contextmanager
def in_use(stores: Iterable[Store]) -> Iterator[None]:
    """Keeps `clean` away from work that relies on blobs, since no record names those until that work has ended.

    Any number may use a store at once. This waits only for a cleaning that is under way.
    """
    distinct = {store.root: store for store in stores}
    open_files.allow_more(len(distinct))
    with ExitStack() as stack:
        for store in distinct.values():
            store.create()
            stack.enter_context(locked(store.blobs.folder / _LOCK_FILE, fcntl.LOCK_SH))
        yield


def alone_in(store: Store) -> AbstractContextManager[None]:
    busy = SkilltrialError(
        f"A run, a patch or another clean is going on in {store.root}, so nothing was removed. "
        "Try again when it has ended."
    )
    return locked(store.blobs.folder / _LOCK_FILE, if_busy=busy)
