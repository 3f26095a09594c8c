"""A model judge's verdicts, kept so that no question about the same evidence is paid for twice."""

from pydantic import ValidationError

from evalcore.records.base import Record
from evalcore.store.atomic import write_atomically
from evalcore.store.blobs import Blobs


class ModelVerdict(Record, frozen=True):
    """On one criterion. `changes` is the tree of what the judge wrote, and `files` its own files by digest."""

    passed: bool
    found: str
    judged_by: str
    changes: str
    files: dict[str, str] = {}
    recovery: str | None = None


class Verdicts:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs, self._folder = blobs, blobs.folder / "verdicts"

    def get(self, key: str) -> ModelVerdict | None:
        try:
            verdict = ModelVerdict.model_validate_json((self._folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        return verdict if all(map(self._blobs.is_intact, (verdict.changes, *verdict.files.values()))) else None

    def put(self, key: str, verdict: ModelVerdict) -> None:
        write_atomically(self._folder / f"{key}.json", verdict.model_dump_json())
