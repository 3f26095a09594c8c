"""What the rules make of an agent that only says a given text, and touches nothing."""

import os
import posixpath
from datetime import datetime
from functools import cached_property
from pathlib import Path

from evalcore.checks.check import Check, Rule
from evalcore.checks.rules.files import paths_matching
from evalcore.parsing import globs
from evalcore.records.evidence import Evidence, TurnRecord, WorkspaceRecord
from evalcore.records.tree import FOLDER, Node, Tree, folders_above
from evalcore.store.blobs import Digests
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.model import Case


class IdleAgent:
    def __init__(self, root: Path, case: Case, *, has_setup_steps: bool) -> None:
        self._root, self._case, self._has_setup_steps = root, case, has_setup_steps

    def passes(self, check: Check, answer: str = "") -> bool | None:
        """None where only running something could tell."""
        if not isinstance(check, Rule):
            return None
        if check.holds_when_idle:
            return check.stage != "failure"
        paths = [posixpath.normpath(path) for path in check.paths]
        if check.reads == "files" and (not paths or self._is_unknown(paths)):
            return None
        if check.paths_are_globs:
            paths += [path for pattern in paths for path in self._matching(pattern)]
        files = _Files()
        record = Evidence.model_construct(
            id="",
            recorded_at=datetime.min,
            final_message=answer,
            exit_code=0,
            turns=(TurnRecord(turn_number=check.turn or 1, content="", response=answer, status="completed"),),
            workspace=WorkspaceRecord.model_construct(sandbox="", path="/workspace", start="", changes=""),
        )
        evidence = StoredEvidence(record, files)
        evidence.changes, evidence.files = {}, self._start(paths, files)
        if check.file:
            check = check.replace(content=files.add(self._root / check.file))
        try:
            return check.decide(evidence).holds != (check.stage == "failure")
        except OSError:
            return None

    def never_there(self, check: Check) -> list[str]:
        """The paths that the check needs at the start, and that the workspace is known to start without."""
        paths = map(posixpath.normpath, check.paths_needed_at_start if isinstance(check, Rule) else ())
        return [
            path
            for path in paths
            if path != "." and not (self._is_unknown([path]) or self._start([path], _Files()) or self._matching(path))
        ]

    def _is_unknown(self, paths: list[str]) -> bool:
        context = self._case.context
        if context.git.apply_diff or (context.git.checkout and context.repo_fixture):
            return True
        # Set-up steps come before the fixture, so they can add to it and take nothing away.
        may_be_made = self._has_setup_steps or (context.git.init and any(path.startswith(".git") for path in paths))
        return may_be_made and not self._start(paths, _Files()).keys() >= set(paths)

    @cached_property
    def _inputs(self) -> dict[str, Path]:
        """Each file of `context.inputs`, by its path in the workspace."""
        return {
            posixpath.normpath(f"{place}/{file.relative_to(source).as_posix()}"): file
            for place, path in self._case.context.inputs.items()
            for source in [self._root / path]
            for file in (globs.find_files(source, "**") if source.is_dir() else [source])
        }

    def _matching(self, pattern: str) -> list[str]:
        context = self._case.context
        known = [*context.files, *self._inputs]
        if context.repo_fixture:
            fixture = self._root / context.repo_fixture
            found = [file for glob in (pattern, f"{pattern}/**") for file in globs.find_files(fixture, glob)]
            known += [file.relative_to(fixture).as_posix() for file in found]
        paths = [path for file in known for path in (*folders_above(file), file)]
        return paths_matching(pattern, dict.fromkeys(paths))

    def _start(self, paths: list[str], files: "_Files") -> Tree:
        """Only the paths that a check names, since a fixture may be a whole repository."""
        context = self._case.context
        tree: Tree = {}
        folders = {above for path in (*context.files, *self._inputs) for above in folders_above(path)}
        for path in paths:
            in_fixture = self._root / context.repo_fixture / path if context.repo_fixture else None
            if path in context.files:
                tree[path] = Node("file", content=files.add(context.files[path].encode()))
            elif path in self._inputs:
                tree[path] = Node("file", content=files.add(self._inputs[path]))
            elif in_fixture and os.path.isfile(in_fixture):
                tree[path] = Node("file", content=files.add(in_fixture))
            elif (in_fixture and os.path.isdir(in_fixture)) or path in folders:
                tree[path] = FOLDER
        return {above: FOLDER for path in tree for above in folders_above(path)} | tree


class _Files(Digests):
    """Stands for the store, and reads a file only when a rule asks for it."""

    def __init__(self) -> None:
        super().__init__()
        self._contents: list[bytes | Path] = []

    def add(self, content: bytes | Path) -> str:
        self._contents.append(content)
        return str(len(self._contents) - 1)

    def get(self, digest: str) -> bytes:
        content = self._contents[int(digest)]
        return content.read_bytes() if isinstance(content, Path) else content
