"""Reads the parts of a trial's evidence that lie in blobs."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from evalcore.records.evidence import Evidence, TranscriptEntry
from evalcore.records.tree import Tree, with_changes
from evalcore.records.trial import EngineSpec
from evalcore.store.blobs import Blobs

if TYPE_CHECKING:
    from evalcore.records.observation import Observation

TRANSCRIPT = TypeAdapter(list[TranscriptEntry], config={"defer_build": True})


class StoredEvidence:
    """`judged_by` is the agent that judges it where a suite names none, if that is not the one that left it."""

    def __init__(self, evidence: Evidence, blobs: Blobs, judged_by: EngineSpec | None = None) -> None:
        self.judged_by = judged_by
        self.record = evidence
        self.blobs = blobs

    @cached_property
    def transcript(self) -> list[TranscriptEntry]:
        return TRANSCRIPT.validate_json(self.blobs.get(self.record.transcript)) if self.record.transcript else []

    @cached_property
    def observation(self) -> "Observation | None":
        from evalcore.records.observation import Observation

        digest = self.record.observation
        return Observation.model_validate_json(self.blobs.get(digest)) if digest else None

    @cached_property
    def start(self) -> Tree:
        return self.blobs.get_tree(self.record.workspace.start) if self.record.workspace else {}

    @cached_property
    def changes(self) -> Tree:
        return self.blobs.get_tree(self.record.workspace.changes) if self.record.workspace else {}

    @cached_property
    def files(self) -> Tree:
        """The workspace as the agent left it, without the installed skills."""
        return with_changes(self.start, self.changes)

    @property
    def all_listed(self) -> bool:
        return self.record.workspace is None or self.record.workspace.complete

    @property
    def cut_files(self) -> list[str]:
        return [path for path, node in self.files.items() if node.kind == "file" and node.content is None]

    def digests(self) -> Iterator[str]:
        """Of every blob that grading could ask for. A tree's own comes before those in it."""
        record = self.record
        yield from filter(None, (record.transcript, record.stdout, record.stderr, record.observation))
        if record.workspace:
            yield from (record.workspace.start, record.workspace.changes)
            for tree in (self.blobs.get_tree(record.workspace.start), self.changes):
                yield from (node.content for node in tree.values() if node.kind == "file" and node.content)

    def is_intact(self) -> bool:
        return all(map(self.blobs.is_intact, self.digests()))

    def require_intact(self) -> None:
        """Raises SkilltrialError, with the name of the first blob that is missing or damaged."""
        for digest in self.digests():
            self.blobs.path(digest)
