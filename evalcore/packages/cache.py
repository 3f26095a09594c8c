"""Keeps each installed set of packages in the user's cache. A folder there is whole, or it is not used."""

import fcntl
import hashlib
import json
import os
import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio import to_thread
from anyio.from_thread import start_blocking_portal

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.packages.runtimes import Place, Runtimes, find_runtimes
from evalcore.records.base import Record
from evalcore.records.packages import Packages
from evalcore.sandboxes import ON_HOST
from evalcore.store.cache import cache_folder
from evalcore.text import encode
from evalcore.wording import listing

# Raise it when the contents of a folder change, as install.py lays them out.
_LAYOUT = 1
_MANIFEST = "installed.json"
# A folder is checked once for a run. On the host its trials may write there, and it must not be replaced under them.
_checked: set[Path] = set()


class Installed(NamedTuple):
    folder: Path
    packages: Packages
    runtimes: Runtimes


class _Manifest(Record, frozen=True):
    packages: Packages
    fingerprint: str


def resolve(packages: Packages, place: Place, progress: Progress, *, dry_run: bool, exactly: bool = True) -> Packages:
    """With their versions, which a dry run knows only if they are installed already. It blocks."""

    async def resolved() -> Packages:
        _checked.clear()
        runtimes = await find_runtimes(packages, place, anew=True)
        if not dry_run:
            return (await installed(packages, place, progress, exactly=exactly)).packages
        found = _look_up(packages, runtimes, place)
        return found.packages if found else packages

    # The caller's thread may have an event loop of its own. On Ctrl-C, the portal ends the install.
    with start_blocking_portal() as portal:
        return portal.call(resolved)


async def installed(packages: Packages, place: Place, progress: Progress, *, exactly: bool) -> Installed:
    """Installs them unless the cache has them. Known versions are asked for, and with `exactly` insisted on."""
    runtimes = await find_runtimes(packages, place, anew=False)
    look_up = partial(_look_up, packages, runtimes, place)
    if not (found := await to_thread.run_sync(look_up)):
        folder = _folder(packages, runtimes, place)
        async with _alone_with(folder, progress):
            found = await to_thread.run_sync(look_up) or await _install(packages, runtimes, place, folder, progress)
    if exactly and packages.versions is not None and found.packages != packages:
        planned, here = ({*(each.versions or ()), *each.runtimes} for each in (packages, found.packages))
        raise SkilltrialError(
            f"The run was planned with {listing(sorted(planned - here)) or 'fewer packages'}, and installing here "
            f"gave {listing(sorted(here - planned)) or 'fewer'}. One run must not mix the two. Use the same Python "
            "and Node everywhere, or start a new run."
        )
    return found


def _folder(packages: Packages, runtimes: Runtimes, place: Place) -> Path:
    """What was installed in isolation is never run on the host, so each has folders of its own."""
    kind = "host" if place.environment in ON_HOST else place.environment
    facts = [_LAYOUT, kind, place.isolation.image_id, packages.model_dump(), runtimes.model_dump()]
    return cache_folder(os.environ) / "packages" / hashlib.sha256(encode(json.dumps(facts))).hexdigest()[:16]


def _look_up(packages: Packages, runtimes: Runtimes, place: Place) -> Installed | None:
    """The usual folder is the one for the names alone. Other versions than it holds have a folder of their own."""
    usual = _read(_folder(packages.as_named, runtimes, place), runtimes)
    if packages.versions is None or (usual and usual.packages == packages):
        return usual
    return _read(_folder(packages, runtimes, place), runtimes)


def _read(folder: Path, runtimes: Runtimes) -> Installed | None:
    with suppress(OSError, ValueError):
        manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        if folder in _checked or manifest.fingerprint == _fingerprint(folder):
            _checked.add(folder)
            return Installed(folder, manifest.packages, runtimes)
    return None


async def _install(packages: Packages, runtimes: Runtimes, place: Place, folder: Path, progress: Progress) -> Installed:
    from evalcore.packages.install import install

    names = listing((*packages.pip, *packages.npm))
    progress.note(f"Installing {names} for {' and '.join(runtimes.names)}. This is done once, and kept in {folder}.")
    draft = folder.with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        versions = await install(packages, runtimes, place, draft)
        resolved = packages.replace(versions=versions, runtimes=runtimes.names)
        await to_thread.run_sync(_publish, draft, folder, resolved)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Installed(folder, resolved, runtimes)


def _publish(draft: Path, folder: Path, packages: Packages) -> None:
    """Folders stay writable, so that the user can delete the cache."""
    for path, status in _files(draft):
        if stat.S_ISREG(status.st_mode):
            os.chmod(draft / path, 0o555 if status.st_mode & stat.S_IXUSR else 0o444)
    manifest = _Manifest(packages=packages, fingerprint=_fingerprint(draft))
    (draft / _MANIFEST).write_bytes(encode(manifest.model_dump_json(indent=2)))
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
    _checked.add(folder)


def _fingerprint(folder: Path) -> str:
    """Shows a file that a cleaner of caches has removed, or that an agent without a sandbox has changed."""
    files = sorted((path, status.st_size, int(status.st_mtime)) for path, status in _files(folder) if path != _MANIFEST)
    return hashlib.sha256(encode(json.dumps(files))).hexdigest()


def _files(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder / prefix) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, entry.stat(follow_symlinks=False)
            elif entry.name != "__pycache__":
                yield from _files(folder, f"{prefix}{entry.name}/")


@asynccontextmanager
async def _alone_with(folder: Path, progress: Progress) -> AsyncIterator[None]:
    """The system lets go of the lock if its holder is killed. It is polled, so that waiting can be interrupted."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("a") as lock:

        def take() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        if not take():
            progress.note("Another run is installing the same packages, so this one waits for it.")
            while not take():  # noqa: ASYNC110
                await anyio.sleep(0.1)
        yield
