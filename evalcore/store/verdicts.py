"""A model judge's verdicts, kept so that no question about the same evidence is paid for twice."""

from evalcore.records.base import Record
from evalcore.store.blobs import Blobs
from evalcore.store.checksum import read_checked, write_record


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
            verdict = ModelVerdict.model_validate_json(read_checked(self._folder / f"{key}.json"))
        except (FileNotFoundError, ValueError):
            return None
        return verdict if all(map(self._blobs.is_intact, (verdict.changes, *verdict.files.values()))) else None

    def put(self, key: str, verdict: ModelVerdict) -> None:
        write_record(self._folder / f"{key}.json", verdict, indent=None)
