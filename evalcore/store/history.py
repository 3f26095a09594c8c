"""The store's `history` folder: one file for each edit, and the checks as they were last seen."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from evalcore.advice import Advice
from evalcore.errors import SkilltrialError
from evalcore.records.base import Record, omitted_when
from evalcore.records.patch import EditRecord, FileChange
from evalcore.records.run import CaseRecord
from evalcore.store.atomic import flush_to_disk
from evalcore.store.checksum import read_checked, write_record
from evalcore.store.locks import in_use, locked
from evalcore.store.runs import Store

_EDIT_FILE = re.compile(r"edit-([0-9]+)\.json")
R = TypeVar("R", bound=Record)


class _SeenCases(Record, frozen=True):
    suites: dict[str, dict[str, CaseRecord]] = {}
    unread: dict[str, tuple[str, ...]] = omitted_when({})


class History:
    """Hold `locked` around anything that writes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._folder = store.root / "history"
        self._is_locked = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """It may be taken again while it is held."""
        if self._is_locked:
            yield
            return
        self._create()
        with locked(self._folder / "write.lock"):
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    @contextmanager
    def patching(self) -> Iterator[None]:
        """One patch at a time: a second would be tried against a skill that the first is about to replace."""
        another = "Another patch is being tried on this skill. Let it end, or if it is a job "
        busy = SkilltrialError(another, Advice("cancel", verb="call"), ". Then try again.")
        self._create()
        with locked(self._folder / "patch.lock", if_busy=busy), in_use([self.store]):
            yield

    def edits(self) -> list[EditRecord]:
        """Oldest first."""
        return [_read(EditRecord, self._folder / f"edit-{number}.json") for number in self._numbers()]

    def last_try(self, files: tuple[FileChange, ...]) -> EditRecord | None:
        """The latest edit with just these changes for which the gate ran."""
        return next((edit for edit in reversed(self.edits()) if edit.files == files and edit.run_id), None)

    def add(self, edit: EditRecord) -> EditRecord:
        with self.locked():
            return self.save(edit.replace(id=f"edit-{max(self._numbers(), default=0) + 1}"))

    def save(self, edit: EditRecord) -> EditRecord:
        file = self._folder / f"{edit.id}.json"
        write_record(file, edit)
        flush_to_disk(file)
        return edit

    def pending(self) -> EditRecord | None:
        """An edit as it will stand once its files, which are being written, are in place."""
        file = self.store.pending_edit_file
        return _read(EditRecord, file) if file.is_file() else None

    def set_pending(self, edit: EditRecord | None) -> None:
        if edit:
            write_record(self.store.pending_edit_file, edit)
            flush_to_disk(self.store.pending_edit_file)
        else:
            self.store.pending_edit_file.unlink(missing_ok=True)

    def seen_cases(self, suite: str) -> dict[str, CaseRecord] | None:
        return self._seen().suites.get(self._key(suite))

    def unread_cases(self, suite: str) -> frozenset[str]:
        """The ids of the cases that the suite had when it was first seen, and that no command has selected since."""
        return frozenset(self._seen().unread.get(self._key(suite), ()))

    def set_seen_cases(self, suite: str, cases: dict[str, CaseRecord], unread: Collection[str] = ()) -> None:
        before, key = self._seen(), self._key(suite)
        all_unread = {**before.unread, key: tuple(sorted(unread))}
        seen = _SeenCases(
            suites={**before.suites, key: cases}, unread={each: ids for each, ids in all_unread.items() if ids}
        )
        write_record(self._folder / "checks.json", seen, indent=None)

    def _create(self) -> None:
        if not self._folder.is_dir():
            self.store.create()
            self.store.mark(self._folder)

    def _key(self, suite: str) -> str:
        return f"{self.store.guest.name}:{suite}" if self.store.guest else suite

    def _seen(self) -> _SeenCases:
        file = self._folder / "checks.json"
        return _read(_SeenCases, file) if file.is_file() else _SeenCases()

    def _numbers(self) -> list[int]:
        return sorted(
            int(found[1]) for file in self._folder.glob("edit-*") if (found := _EDIT_FILE.fullmatch(file.name))
        )


def _read(model: type[R], file: Path) -> R:
    try:
        return model.model_validate_json(read_checked(file))
    except ValueError as error:
        raise SkilltrialError(f"{file} is damaged. Restore it, or move it out of the store.") from error
