"""What a run with `--against` knows of the earlier version, and what it found."""

from typing import Literal

from evalcore.records.base import Record


class PreviousVersion(Record, frozen=True):
    """The version that `against` named. `ref` is that name, and `commit` what it led to in git.

    Unless its `state` is `differs`, the run has no arm `previous`. `diff` leads from it to today's version.
    """

    ref: str
    source: Literal["git", "folder", "run"]
    commit: str | None = None
    state: Literal["differs", "same", "missing"] = "differs"
    changed_files: tuple[str, ...] = ()
    diff: str = ""

    @property
    def label(self) -> str:
        if not self.commit:
            return self.ref
        return self.commit[:7] if self.commit.startswith(self.ref) else f"{self.ref} ({self.commit[:7]})"


class Fall(Record, frozen=True):
    """A case that did worse than before, and how today's version did in the further `pairs` that were graded.

    `case_id` is None for a held-out case. A fall is `undecided` if trials broke or the run stopped.
    """

    case_id: str | None
    verdict: Literal["confirmed", "not_confirmed", "undecided"]
    pairs: int
    worse: int
    better: int


class RegressionCheck(Record, frozen=True):
    """The outcome of `fail_on_regression`. It has `passed` if no fall is confirmed or undecided."""

    passed: bool
    falls: tuple[Fall, ...] = ()
