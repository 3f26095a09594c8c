"""Content by its SHA-256 digest. Equal files are kept once, and none keeps a name that an agent would load."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.records.tree import Node, Tree
from evalcore.redaction import Redactor
from evalcore.store.atomic import write_atomically

_CHUNK = 2**20


class DamagedBlob(SkilltrialError):
    def __init__(self, file: Path) -> None:
        super().__init__(
            f"{file} is damaged: it does not match its digest, so it was not used. "
            "Restore it from a backup. A new run does not need it."
        )
        self.file = file

    @property
    def note(self) -> str:
        """For a page, which may be published, and so names the file from the store's folder."""
        return f"The stored file {'/'.join(self.file.parts[-3:])} is damaged: it does not match its digest."

    def __reduce__(self) -> tuple[type["DamagedBlob"], tuple[Path]]:
        # It may be raised in a cluster's worker.
        return DamagedBlob, (self.file,)


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, digest: str) -> bool:
        return self._place(digest).is_file()

    def is_intact(self, digest: str) -> bool:
        return self.has(digest) and not self.is_damaged(digest)

    def is_damaged(self, digest: str) -> bool:
        """Whether it does not match its digest, as after a power cut. Raises SkilltrialError if it is missing."""
        with self._existing(digest).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() != digest

    def path(self, digest: str) -> Path:
        """Like `get` and `copy`, it checks the whole content, and raises SkilltrialError if that is not intact."""
        if self.is_damaged(digest):
            raise DamagedBlob(self._place(digest))
        return self._place(digest)

    def get(self, digest: str) -> bytes:
        content = self._existing(digest).read_bytes()
        if hashlib.sha256(content).hexdigest() != digest:
            raise DamagedBlob(self._place(digest))
        return content

    def copy(self, digest: str, target: Path) -> None:
        shutil.copyfile(self.path(digest), target)

    def put(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not self.is_intact(digest):
            write_atomically(self._place(digest), content)
        return digest

    def put_file(self, file: Path, redactor: Redactor, checkpoint: Callable[[], None] = lambda: None) -> str:
        """`checkpoint` is called between chunks, and may raise to give up."""

        def chunks() -> Iterator[bytes]:
            with file.open("rb") as source:
                for chunk in redactor.chunks(iter(lambda: source.read(_CHUNK), b"")):
                    checkpoint()
                    yield chunk

        hasher = hashlib.sha256()
        for chunk in chunks():
            hasher.update(chunk)
        digest = hasher.hexdigest()
        if not self.is_intact(digest):
            write_atomically(self._place(digest), chunks())
        return digest

    def put_record(self, record: Record, redactor: Redactor) -> str:
        """Keys are sorted, so that equal records have one digest."""
        return self.put(json.dumps(redactor.json(record.model_dump(mode="json")), sort_keys=True).encode())

    def put_tree(self, tree: Tree) -> str:
        # ASCII escapes also carry file names that are not UTF-8.
        return self.put(json.dumps(tree, sort_keys=True).encode())

    def get_tree(self, digest: str) -> Tree:
        return {path: Node(*node) for path, node in json.loads(self.get(digest)).items()}

    def _existing(self, digest: str) -> Path:
        path = self._place(digest)
        if not self.has(digest):
            raise SkilltrialError(
                f"Stored evidence is missing: {path}. Restore it, or run again with ", Argument("fresh"), "."
            )
        return path

    def _place(self, digest: str) -> Path:
        # A review may come from a stranger, and must not name a file outside its store.
        if not digest.isalnum():
            raise SkilltrialError(f"A record in {self.folder.parent} is damaged: {digest!r} is no digest. Restore it.")
        return self.folder / digest[:2] / digest[2:]


class Digests(Blobs):
    """Gives the same digests and stores nothing."""

    def __init__(self) -> None:
        super().__init__(Path(os.devnull))

    def has(self, digest: str) -> bool:
        return True

    def is_intact(self, digest: str) -> bool:
        return True
