"""Moves files between this machine and a container."""

import io
import os
import shutil
import stat
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from evalcore.errors import SkilltrialError
from evalcore.records.tree import folders_above
from evalcore.sandboxes.docker.container import AGENT_USER, Channel, Container
from evalcore.store import snapshot

_LIST = r"""find "$1/" -mindepth 1 -type d,f,l -printf '%y %m %s %T@ %i:%C@\0%P\0%l\0'; printf 'end %s' $?"""
# Docker's own archive of a folder would send every huge or unchanged file in it.
_READ = 'cd "$1" && head -c "$2" | tar --create --file - --null --no-recursion --hard-dereference --files-from -'
_REMOVE = """cd "$1" && head -c "$2" | while IFS= read -r -d '' path; do
    [[ $(cd -P "./${path%/*}" && echo "$PWD") = "$(pwd -P)${path%/*}" ]] && rm -rf ".$path"
done"""


class RemoteFile(NamedTuple):
    """`kind` is d, f or l. `stamp` changes whenever the file does."""

    kind: str
    mode: int
    size: int
    modified: float
    stamp: str
    target: str


class Archive:
    """What waits to be put into a container.

    An entry replaces whatever has its name. So a folder listed before its files keeps them from passing a link.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[tarfile.TarInfo, bytes | Path]] = []

    def add_folder(self, path: PurePosixPath, mode: int = 0o755, user: int = AGENT_USER) -> None:
        self._add(path, tarfile.DIRTYPE, mode, user)

    def add_link(self, path: PurePosixPath, target: str) -> None:
        self._add(path, tarfile.SYMTYPE, 0o777, AGENT_USER).linkname = target

    def add_read_only(self, path: PurePosixPath, folder: Path) -> None:
        """A copy of the folder that belongs to root, so that no command can change it. It follows no link."""
        self.add_folder(path, user=0)
        for entry in folder.iterdir():
            mode = entry.lstat().st_mode
            if stat.S_ISDIR(mode):
                self.add_read_only(path / entry.name, entry)
            elif stat.S_ISLNK(mode):
                self.add_link(path / entry.name, os.readlink(entry))
            elif stat.S_ISREG(mode):
                self.add_file(path / entry.name, entry, 0o555 if mode & stat.S_IXUSR else 0o444, user=0)

    def add_file(self, path: PurePosixPath, content: bytes | Path, mode: int, user: int = AGENT_USER) -> None:
        entry = self._add(path, tarfile.REGTYPE, mode, user, content)
        if isinstance(content, Path):
            status = content.stat()
            entry.size, entry.mtime = status.st_size, status.st_mtime
        else:
            entry.size = len(content)

    def send(self, container: Container) -> None:
        entries, self._entries = self._entries, []
        if not entries:
            return
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for entry, content in entries:
                    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
                        archive.addfile(entry, source)
            file.seek(0)
            container.put(file)

    def _add(
        self, path: PurePosixPath, kind: bytes, mode: int, user: int, content: bytes | Path = b""
    ) -> tarfile.TarInfo:
        entry = tarfile.TarInfo(str(path.relative_to("/")))
        entry.type, entry.mode, entry.uid, entry.gid, entry.mtime = kind, mode, user, user, int(time.time())
        self._entries.append((entry, content))
        return entry


class WorkspaceSync:
    """Keeps a folder on this machine in step with the workspace in a container.

    Only what changed is moved, since snapshots count a rewritten file against their limits.
    """

    def __init__(self, root: Path, container: Container, inside: PurePosixPath, checkpoint: Callable[[], None]) -> None:
        self._root, self._container, self._inside = root, container, inside
        self._remote = RemoteFolder(container, str(inside), checkpoint)
        # Each side as it was when the two last agreed.
        self._here: dict[str, tuple[int, ...]] = {}
        self._there: dict[str, RemoteFile] = {}

    def push(self, archive: Archive) -> None:
        """Send the archive, with what has been written here."""
        here = self._scan()
        changed = {path for path in here if here[path] != self._here.get(path)}
        gone = self._here.keys() - here.keys()
        self._remote.remove([path for path in gone if gone.isdisjoint(folders_above(path))])
        for path in sorted(changed | {above for each in changed for above in folders_above(each)}):
            mode = here[path][0]
            if stat.S_ISDIR(mode):
                archive.add_folder(self._inside / path, stat.S_IMODE(mode))
            elif stat.S_ISLNK(mode):
                archive.add_link(self._inside / path, os.readlink(self._root / path))
            elif stat.S_ISREG(mode):
                archive.add_file(self._inside / path, self._root / path, stat.S_IMODE(mode))
        archive.send(self._container)
        self._here = here
        self._there = {path: entry for path, entry in self._there.items() if path not in gone}
        if changed:
            self._there |= {path: entry for path, entry in self._remote.listing()[0].items() if path in changed}

    def pull(self, *, limited: bool) -> None:
        there, whole = self._remote.listing()
        # Level by level, so that a huge dependency folder is cut before the files beside it.
        paths = sorted(there, key=lambda path: (path.count("/"), path.split("/")))
        if limited and (surplus := [path for path in paths if path not in self._there][snapshot.MOST_CHANGED_PATHS :]):
            whole = False
            for path in surplus:
                del there[path]
        changed = [path for path in paths if path in there and there[path] != self._there.get(path)]
        try:
            self._set_folder_modes((path, 0o700) for path, entry in sorted(self._there.items()) if entry.kind == "d")
            for path in sorted(self._there.keys() - there.keys(), reverse=True):
                with suppress(OSError):
                    snapshot.remove(self._place(path))
            made = [path for path in changed if self._make(path, there[path])]
            self._fill({path: there[path] for path in made if there[path].kind == "f"}, limited)
            self._set_folder_modes((path, each.mode) for path, each in sorted(there.items())[::-1] if each.kind == "d")
            self._there = there
        finally:
            # What an interrupted pull leaves here must not be taken for a change to send.
            self._here = self._scan()
        if whole and len(made) == len(changed):
            os.utime(self._root)
        else:
            snapshot.mark_as_cut(self._root)

    def _make(self, path: str, entry: RemoteFile) -> bool:
        """A file starts out marked as cut. False if this machine's file system cannot hold the name."""
        try:
            place = self._place(path)
            if path in self._there and (entry.kind, self._there[path].kind) == ("d", "d"):
                return True
            if path in self._there:
                snapshot.remove(place)
            if entry.kind == "d":
                place.mkdir()
            elif entry.kind == "l":
                place.symlink_to(entry.target)
            else:
                place.touch(exist_ok=False)
                place.chmod(entry.mode)
                snapshot.mark_as_cut(place)
        except OSError:
            return False
        return True

    def _fill(self, files: dict[str, RemoteFile], limited: bool) -> None:
        wanted, bytes_left = set(), snapshot.MOST_CHANGED_BYTES
        for path, entry in files.items():
            if not limited or entry.size <= min(snapshot.LARGEST_CHANGED_FILE, bytes_left):
                wanted.add(path)
                bytes_left -= entry.size
        for path, size, content in self._remote.read(wanted):
            # A daemon may have made it grow since the listing.
            if limited and size > min(snapshot.LARGEST_CHANGED_FILE, files[path].size + bytes_left):
                continue
            bytes_left -= size - files[path].size
            place = self._place(path)
            place.unlink()
            with place.open("xb") as file:
                try:
                    shutil.copyfileobj(content, file)
                except BaseException:
                    file.truncate(0)
                    snapshot.mark_as_cut(place)
                    raise
            place.chmod(files[path].mode)
            os.utime(place, (files[path].modified,) * 2)

    def _set_folder_modes(self, modes: Iterable[tuple[str, int]]) -> None:
        for path, mode in modes:
            with suppress(OSError):
                if not (place := self._place(path)).is_symlink():
                    place.chmod(mode)

    def _place(self, path: str) -> Path:
        """Where names differ only by case, a folder there can be a link here."""
        place = f"{self._root}/{path}"
        if os.path.normpath(place) != place or os.path.realpath(parent := os.path.dirname(place)) != parent:
            raise OSError(f"{path} is not in the workspace")
        return Path(place)

    def _scan(self) -> dict[str, tuple[int, ...]]:
        found: dict[str, tuple[int, ...]] = {}
        waiting = [""]
        for prefix in waiting:
            with suppress(PermissionError), os.scandir(self._root / prefix) as entries:
                for entry in entries:
                    path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        found[path] = (status.st_mode,)
                        waiting.append(f"{path}/")
                    else:
                        found[path] = snapshot.signature_of(status)
        return found


class RemoteFolder:
    """Reads and removes files of the workspace in a container, with the agent's own rights."""

    def __init__(self, container: Container, path: str, checkpoint: Callable[[], None]) -> None:
        self._container, self._path, self._checkpoint = container, path, checkpoint

    def listing(self) -> tuple[dict[str, RemoteFile], bool]:
        """The entries by path, and whether every folder could be read."""
        with self._output(_LIST) as output:
            *fields, end = os.fsdecode(output.read()).split("\0")
        if not end.startswith("end "):
            raise SkilltrialError("The container ended before its workspace was read. Check the Docker engine.")
        entries = {}
        for facts, path, target in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            kind, mode, size, modified, stamp = facts.split()
            entries[path] = RemoteFile(kind, int(mode, 8) & 0o777, int(size), float(modified), stamp, target)
        return entries, end == "end 0"

    def read(self, paths: Collection[str]) -> Iterator[tuple[str, int, IO[bytes]]]:
        """The path, size and content of those that are readable files."""
        if not paths:
            return
        with (
            self._output(_READ, paths) as output,
            suppress(tarfile.ReadError),
            tarfile.open(fileobj=output, mode="r|") as archive,
        ):
            for member in archive:
                if member.isreg() and member.name in paths and (content := archive.extractfile(member)):
                    yield member.name, member.size, content

    def remove(self, paths: Collection[str]) -> None:
        """Passes over a path whose folder has become a link."""
        if paths:
            with self._output(_REMOVE, [f"/{path}" for path in paths]) as output:
                output.read()

    @contextmanager
    def _output(self, code: str, paths: Collection[str] = ()) -> Iterator[IO[bytes]]:
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        with closing(self._container.bash(code, self._path, str(len(names)))) as channel:
            # The script answers while it reads, and would stall if the answer were left waiting.
            threading.Thread(target=_write, args=(channel, names), daemon=True).start()
            yield io.BufferedReader(_Stdout(channel, self._checkpoint))


def _write(channel: Channel, data: bytes) -> None:
    with suppress(OSError):
        channel.write(data)


class _Stdout(io.RawIOBase):
    def __init__(self, channel: Channel, checkpoint: Callable[[], None]) -> None:
        self._chunks = (data for stream, data in channel if stream == "stdout")
        self._checkpoint = checkpoint
        self._held = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._checkpoint()
        held = self._held or next(self._chunks, b"")
        size = min(len(buffer), len(held))
        buffer[:size], self._held = held[:size], held[size:]
        return size
