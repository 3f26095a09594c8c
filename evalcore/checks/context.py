"""What a check is given to work with: before a run, to freeze its files, and after a trial, to be decided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, Protocol

from evalcore.records.check import JudgeSkill, ModelJudge
from evalcore.records.command import Command
from evalcore.records.grade import CheckResult
from evalcore.records.tree import Node
from evalcore.records.trial import Isolation
from evalcore.redaction import Redactor
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence

if TYPE_CHECKING:
    from evalcore.checks.check import Check
    from evalcore.store.verdicts import ModelVerdict


class Freezer(NamedTuple):
    """Stores a suite's files, with secrets masked. `root` is the skill's folder, where the suite's paths start."""

    root: Path
    blobs: Blobs
    redactor: Redactor
    skill: Callable[[JudgeSkill], JudgeSkill]

    def digest(self, path: str) -> str:
        return self.blobs.put_file(self.root / path, self.redactor)

    def node(self, file: Path) -> Node:
        mode = 0o755 if file.stat().st_mode & 0o100 else 0o644
        return Node("file", mode, self.blobs.put_file(file, self.redactor))


class TrialEnvironment(NamedTuple):
    """Where the trial ran. Its judges run in a new sandbox of the same type."""

    name: str
    isolation: Isolation


class Finished(NamedTuple):
    """`exit_code` is None after a timeout, and negative after a signal."""

    exit_code: int | None
    stdout: str
    stderr: str


class Question(NamedTuple):
    """One start of a model judge. `criteria` are by the key under which each verdict is stored."""

    judge: ModelJudge
    criteria: dict[str, str]
    sees_loading: bool


class AddFile(Protocol):
    def __call__(self, path: str, content: bytes, *, executable: bool = False) -> PurePosixPath: ...


class Workspace(Protocol):
    """The trial's workspace, which is rebuilt from the evidence for each call. Both calls raise CannotJudge."""

    @property
    def environment(self) -> TrialEnvironment: ...

    async def run(self, build: Callable[[AddFile], Command], seconds: int, *, keep: bool) -> Finished:
        """With `keep`, the evidence's `files` then show what the command wrote."""

    async def ask(self, question: Question) -> "list[ModelVerdict]": ...


@dataclass
class JudgeContext:
    """For one judge on one trial. `earlier` are the checks of the judges before it.

    The judge adds its logs to `files`, by digest, and sets `recovery` to a fault that its answer survived.
    """

    evidence: StoredEvidence
    workspace: Workspace
    earlier: Sequence["Check"]
    is_last: bool
    files: dict[str, str] = field(default_factory=dict)
    recovery: str | None = None


class Judgement(NamedTuple):
    """What one judge made of its checks."""

    passed: bool
    results: list[CheckResult]

    @classmethod
    def requiring_all(cls, results: list[CheckResult]) -> "Judgement":
        return cls(all(result.passed for result in results), results)
