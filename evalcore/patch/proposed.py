"""A patch on its way to being applied, and the steps that edits of a skill and of its checks share."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from evalcore.advice import Advice, Argument, Message
from evalcore.events import Progress
from evalcore.patch.edits import Patch
from evalcore.patch.files import apply_edit, moved_on
from evalcore.records.history import EditRecord
from evalcore.records.patch import PatchRequest, PatchResult
from evalcore.store.history import History
from evalcore.suite.locate import Location
from evalcore.wording import listing, printable

WITH_KEEP_ALWAYS = Message("patch with ", Argument("keep", "always"))


@dataclass(frozen=True)
class Proposed:
    """`copy` is the skill's folder with the patch applied."""

    location: Location
    copy: Path
    patch: Patch
    request: PatchRequest
    history: History
    progress: Progress

    @property
    def root(self) -> Path:
        return self.location.root

    def record(self, kind: Literal["skill", "checks"], **facts: Any) -> EditRecord:
        for content in self.patch.contents.values():
            self.history.store.blobs.put(content)
        edit = EditRecord(
            kind=kind,
            made_at=datetime.now(UTC),
            reason=printable(self.request.reason.strip()),
            files=self.patch.changes,
            keep=self.request.keep,
            **facts,
        )
        return self.history.add(edit)

    def apply(self, edit: EditRecord, result: PatchResult) -> PatchResult:
        """Applies the edit, unless one of its files has changed since the patch was read."""
        with self.history.locked():
            if stale := moved_on(self.root, edit.files):
                explanation = Message(
                    result.explanation, f" It was not applied: {listing(stale)} changed in the meantime."
                )
                next_step = Message(
                    "Read the skill again, and ",
                    Advice("apply-patch", verb="call"),
                    " with edits for what it holds now.",
                )
                return result.replace(explanation=explanation, next_step=next_step)
            apply_edit(self.root, edit, self.history)
        return result.replace(applied=True)
