"""How the files of a skill differ between two versions, with the changed words of each line marked."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Literal, NamedTuple

from evalcore.documents.reading import HEAD, is_binary
from evalcore.errors import SkilltrialError
from evalcore.records.patch import FileChange
from evalcore.records.run import RunRecord
from evalcore.records.tree import Tree
from evalcore.reports.html.excerpts import Diff, DiffLine, diff
from evalcore.runs.input_changes import Frozen
from evalcore.skill.leftovers import without_litter
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.results import Results
from evalcore.store.runs import Store
from evalcore.text import decode_as_displayed
from evalcore.wording import listing

_MOST_FILES = 20
_CHARACTERS_OF_A_FILE = 30_000
# A paragraph of a skill is often one line, and the edit may lie anywhere in it.
_LONGEST_LINE = 4000
# Lines that are less alike were rewritten, and marks would only pick out their few common words.
_ALIKE = 0.5


class Version(NamedTuple):
    """One file in two versions, by its digests. None is a file that does not exist."""

    path: str
    before: str | None
    after: str | None

    @classmethod
    def of(cls, change: FileChange) -> "Version":
        before, after = (state.digest if state else None for state in (change.before, change.after))
        return cls(change.path, before, after)


class MarkedLine(NamedTuple):
    """`pieces` are its text, each with whether it changed."""

    line: DiffLine
    pieces: list[tuple[str, bool]]


@dataclass(frozen=True)
class ChangedFile:
    path: str
    change: Literal["new", "changed", "deleted"]
    diff: Diff | None = None
    note: str = ""

    @property
    def lines(self) -> list[MarkedLine]:
        return list(_marked(self.diff.lines)) if self.diff else []


@dataclass(frozen=True)
class Changes:
    files: Sequence[ChangedFile] = ()
    note: str = ""


def changes_of(
    versions: Iterable[Version], before: Blobs, after: Blobs, characters: int = _CHARACTERS_OF_A_FILE
) -> Changes:
    """Each version is read from its own store. SKILL.md comes first."""
    ordered = sorted(versions, key=lambda each: (each.path.rpartition("/")[2] != "SKILL.md", each.path))
    rest = [each.path for each in ordered[_MOST_FILES:]]
    files = [_changed_file(each, before, after, characters) for each in ordered[:_MOST_FILES]]
    return Changes(files, f"These changed too: {listing(rest)}." if rest else "")


def changes_between(before: Results, after: Results) -> Changes:
    """Between the skills that two stored runs tested."""
    assert before.folder and after.folder, "Only a stored run has its skill."
    if before.run.skill_digest == after.run.skill_digest:
        return Changes()
    stores = Store(before.folder.parent).blobs, Store(after.folder.parent).blobs
    try:
        old, new = _tested_files(before.run, stores[0]), _tested_files(after.run, stores[1])
    except DamagedBlob as error:
        return Changes(note=f"The difference cannot be shown. {error.note}")
    except SkilltrialError:
        return Changes(note="The skill's files differ, but are no longer stored.")
    differing = [path for path in old.keys() | new.keys() if old.get(path) != new.get(path)]
    versions = [
        Version(path, *(side[path].content if path in side else None for side in (old, new))) for path in differing
    ]
    return changes_of(versions, *stores)


def _tested_files(run: RunRecord, blobs: Blobs) -> Tree:
    """Where a suite tests several skills, each path starts with its skill's name."""
    specs = (Frozen(blobs).spec(trial.spec) for trial in run.trials if trial.arm == "with_skill")
    skills = [skill for spec in islice(specs, 1) for skill in spec.skills if skill.tested]
    return {
        f"{skill.name}/{path}" if len(skills) > 1 else path: node
        for skill in skills
        for path, node in without_litter(blobs.get_tree(skill.tree) if skill.tree else {}).items()
        if node.kind == "file"
    }


def _changed_file(version: Version, before: Blobs, after: Blobs, characters: int) -> ChangedFile:
    file = ChangedFile(version.path, "new" if not version.before else "changed" if version.after else "deleted")
    if version.before == version.after:
        return replace(file, note="Only its permissions changed.")
    try:
        old = before.get(version.before) if version.before else b""
        new = after.get(version.after) if version.after else b""
    except DamagedBlob as error:
        return replace(file, note=error.note)
    except SkilltrialError:
        return replace(file, note="Its content is no longer stored.")
    if is_binary(old[:HEAD]) or is_binary(new[:HEAD]):
        return replace(file, note="It is not text.")
    found = diff(decode_as_displayed(old), decode_as_displayed(new), characters, _LONGEST_LINE)
    if found.lines or found.rest:
        return replace(file, diff=found)
    return replace(file, note="Only its line ends or its encoding changed." if old and new else "It is empty.")


def _marked(lines: Sequence[DiffLine]) -> Iterator[MarkedLine]:
    for _, group in groupby(lines, lambda line: line.kind in ("removed", "added")):
        stretch = list(group)
        pieces = {line: [(line.text, False)] for line in stretch}
        removed, added = ([line for line in stretch if line.kind == kind] for kind in ("removed", "added"))
        for old, new in zip(removed, added, strict=False):
            if marked := _changed_words(old.text, new.text):
                pieces[old], pieces[new] = marked
        yield from (MarkedLine(line, pieces[line]) for line in stretch)


def _changed_words(before: str, after: str) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]] | None:
    old, new = (re.findall(r"\s*(?:\w+|\S)|\s+", text) for text in (before, after))
    matcher = difflib.SequenceMatcher(None, old, new)
    if matcher.ratio() < _ALIKE:
        return None
    steps = matcher.get_opcodes()
    return (
        [("".join(old[start:end]), step != "equal") for step, start, end, _, _ in steps if start < end],
        [("".join(new[start:end]), step != "equal") for step, _, _, start, end in steps if start < end],
    )
