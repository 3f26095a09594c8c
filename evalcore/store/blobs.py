"""Content by its SHA-256 digest. Equal files are kept once, and none keeps a name that an agent would load."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.records.tree import Node, Tree
from evalcore.redaction import Redactor
from evalcore.store.atomic import write_atomically

_CHUNK = 2**20


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, digest: str) -> bool:
        return self._place(digest).is_file()

    def path(self, digest: str) -> Path:
        path = self._place(digest)
        if not self.has(digest):
            raise SkilltrialError(
                f"Stored evidence is missing: {path}. Restore it, or run again with ", Argument("fresh"), "."
            )
        return path

    def get(self, digest: str) -> bytes:
        return self.path(digest).read_bytes()

    def put(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not self.has(digest):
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
        if not self.has(digest):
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
