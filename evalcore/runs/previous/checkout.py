"""Copies a skill out of a commit of the user's own repository, whose files, index and refs stay as they are."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.git import LINK, SUBMODULE, GitFailed, commit_of, git
from evalcore.records.tree import folders_above
from evalcore.wording import printable, shorten


@dataclass(frozen=True)
class Repository:
    top: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        real = folder.resolve()
        top = next((each for each in (real, *real.parents) if os.path.exists(each / ".git")), None)
        return cls(top) if top else None

    def commit(self, revision: str) -> str | None:
        """Raises SkilltrialError if git will not read the repository, as when another user owns it."""
        self._git("rev-parse", "--git-dir")
        with suppress(GitFailed):
            return commit_of(self.top, revision)
        return None

    @property
    def is_shallow(self) -> bool:
        return self._git("rev-parse", "--is-shallow-repository").strip() == b"true"

    def remote_branches(self, name: str) -> list[str]:
        return os.fsdecode(self._git("for-each-ref", "--format=%(refname:short)", f"refs/remotes/*/{name}")).split()

    def path_of(self, file: Path) -> str:
        if not file.resolve().is_relative_to(self.top):
            raise SkilltrialError(f"{file} lies outside the repository {self.top}. Compare with a folder or a run.")
        return file.resolve().relative_to(self.top).as_posix()

    def former_place(self, folder: str, commit: str) -> str | None:
        """Where git finds that a skill's folder has been moved from."""
        fields = _split(self._git("diff-index", "-M", "--diff-filter=R", "--name-status", "-z", commit, "--"))
        moves = {Path(new): Path(old) for old, new in zip(fields[1::3], fields[2::3], strict=True)}
        old = moves.get(Path(folder, "SKILL.md"))
        return old.parent.as_posix() if old and old.name == "SKILL.md" else None

    def ignored(self, folder: str) -> set[Path]:
        found = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", folder)
        return {self.top / path for path in _split(found)}

    def copy_out(self, commit: str, paths: Sequence[str], target: Path) -> None:
        """These paths and whatever their links lead to, as a checkout would write them, with filters and line ends."""
        target.mkdir(parents=True, exist_ok=True)
        # It holds the index. It also marks the copy as a repository, within which a skill's links are followed.
        (target / ".git").mkdir(exist_ok=True)
        index = target / ".git/index"
        self._git("read-tree", "--no-sparse-checkout", commit, index=index)
        entries = {}
        for line in _split(self._git("ls-files", "--stage", "-z", index=index)):
            facts, _, path = line.partition("\t")
            entries[path] = facts.split()[:2]
        while wanted := _within(entries, paths):
            taken = {path: entries.pop(path) for path in wanted}
            files = b"".join(os.fsencode(path) + b"\0" for path, (mode, _) in taken.items() if mode != SUBMODULE)
            self._git("checkout-index", "--force", f"--prefix={target}/", "-z", "--stdin", index=index, given=files)
            for path, (mode, object_id) in taken.items():
                if mode == SUBMODULE and (self.top / path / ".git").exists():
                    Repository(self.top / path).copy_out(object_id, ["."], target / path)
            links = [target / path for path, (mode, _) in taken.items() if mode == LINK]
            reached = [Path(os.path.realpath(each)) for each in (*links, *(target / path for path in paths))]
            paths = [each.relative_to(target).as_posix() for each in reached if each.is_relative_to(target)]

    def _git(self, *arguments: str, index: Path | None = None, given: bytes = b"") -> bytes:
        settings = ("--literal-pathspecs", "-c", "core.splitIndex=false", "-c", "index.sparse=false")
        try:
            return git(self.top, *settings, *arguments, index=index, given=given)
        except GitFailed as error:
            said = printable(shorten(" ".join(str(error).split()), 400))
            raise SkilltrialError(
                f"git could not read the earlier version in {self.top}: {said}\n"
                "Fix that, such as by fetching what the clone lacks, or compare with a folder or a run."
            ) from None


def add_files(files: Iterable[tuple[Path, Path]]) -> None:
    """Each from its source to its target, unless something is there, or the way there leads through a link."""
    for source, target in files:
        with suppress(FileExistsError, NotADirectoryError):
            if target.resolve() == target and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)


def _within(entries: Iterable[str], paths: Sequence[str]) -> list[str]:
    """An entry above a path is a link or a submodule on the way to it."""
    on_the_way = {above for path in paths for above in folders_above(path)}
    below = tuple("" if path == "." else f"{path}/" for path in paths)
    return [entry for entry in entries if entry in on_the_way or f"{entry}/".startswith(below)]


def _split(output: bytes) -> list[str]:
    return [os.fsdecode(field) for field in output.split(b"\0") if field]
