"""What `apply_patch` is asked and answers, and the record of each edit."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from evalcore.records.base import Advising, Noting, Record
from evalcore.records.obstacle import ObstacleCause
from evalcore.records.run import State, StopCause
from evalcore.records.summary import AgentRuns, Estimate, Spent

Keep = Literal["if_better", "unless_worse", "always", "if_no_worse"]
Verdict = Literal["better", "worse", "trade_off", "no_clear_difference", "unfinished", "unverified"]
_VERDICT_WORDS: dict[Verdict, str] = {
    "better": "it was better",
    "worse": "it was worse",
    "trade_off": "it fixed some cases and broke others",
    "no_clear_difference": "it made no clear difference",
    "unfinished": "its test did not finish",
    "unverified": "it was not verified",
}


def fell_on_mean_alone(verdict: Verdict | None, broken: Sequence[str]) -> bool:
    """`if_no_worse` refuses an edit whose mean score fell, also where no case was shown to break."""
    return verdict == "worse" and not broken


def verdict_in_words(verdict: Verdict, *, on_mean_alone: bool) -> str:
    return "it was not shown to be safe" if on_mean_alone else _VERDICT_WORDS[verdict]


class Edit(Record, frozen=True, extra="forbid"):
    """`path` starts at the skill's folder. `old` must occur exactly once in the file; an empty one makes a new file."""

    path: str
    old: str = ""
    new: str


class PatchRequest(Record, frozen=True):
    """Exactly one of `edits`, `diff` and `candidate`, which is the id of an earlier edit.

    `targets` are the ids of the cases that the edit is meant to fix. Only a candidate may come without a
    `reason`, and then keeps the one that it had.
    """

    reason: str = ""
    edits: tuple[Edit, ...] | None = None
    diff: str | None = None
    candidate: str | None = None
    keep: Keep = "if_better"
    max_runs: int | None = None
    dry_run: bool = False
    engine: str | None = None
    model: str | None = None
    runtime: str | None = None
    output_dir: str | None = None
    among: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    max_tokens: int | None = None
    max_cost: float | None = None


class Tally(Record, frozen=True):
    """The graded trials of one case with one version of the skill, and their mean score."""

    passed: int
    trials: int
    score: float | None


class TriedCase(Record, frozen=True):
    """`before` is the skill as it was, with its stored trials too, and `after` the edited skill."""

    case_id: str
    before: Tally
    after: Tally


class SizeChange(Record, frozen=True):
    """The estimated tokens of SKILL.md, without the edit and with it."""

    before: int
    after: int


class Flip(Record, frozen=True):
    """Stored trials of one case and arm whose status a change of checks turns from `before` to `after`."""

    case_id: str
    arm: str
    before: str
    after: str
    trials: int


class PatchResult(Record, frozen=True):
    """`verdict` is None while nothing is decided. `kind` says whether the patch edits the skill or its checks.

    `time_limited` has the cases that the time limit may have decided, and `obstructed` those that a cause in the
    surroundings may have. `removed_from` names the sections and files from which the edit removes text.
    """

    state: State
    applied: bool = False
    verdict: Verdict | None = None
    agent_runs: AgentRuns = AgentRuns.model_construct(executed=0, reused=0)
    judge_runs: int = 0
    kind: Literal["skill", "checks"] | None = None
    edit_id: str | None = None
    run_id: str | None = None
    job_id: str | None = None
    reason: Noting | None = None
    estimate: Estimate | None = None
    files: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    time_limited: tuple[str, ...] = ()
    obstructed: dict[str, ObstacleCause] = {}
    flips: tuple[Flip, ...] = ()
    explanation: Advising = ""
    next_step: Advising = ""
    warnings: tuple[Advising, ...] = ()
    stop_cause: StopCause | None = None
    removed_from: tuple[str, ...] = ()
    cases: tuple[TriedCase, ...] = ()
    size: SizeChange | None = None
    spent: Spent = Spent.model_construct()
    page: str | None = None


class FileState(Record, frozen=True):
    digest: str
    mode: int


class FileChange(Record, frozen=True):
    """`path` starts at the skill's folder, with links resolved. A state of None is a file that does not exist.

    The path of a neighbour's SKILL.md leads out of that folder, as in ../other/SKILL.md.
    """

    path: str
    before: FileState | None
    after: FileState | None

    @property
    def of_neighbour(self) -> bool:
        return self.path.startswith("../")

    def reversed(self) -> "FileChange":
        return FileChange(path=self.path, before=self.after, after=self.before)


class CaseChanges(Record, frozen=True):
    """How the cases of a suite differ, by their ids. `changed` has a phrase for each difference within a case."""

    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    changed: dict[str, tuple[str, ...]] = {}


class EditRecord(Record, frozen=True):
    """A patch, or a change of checks that was noticed afterwards, which has no `files` and no `keep`.

    `run_id` is the gate's run, and `basis` a digest of all that the gate's verdict rests on.
    `case_changes` is how the checks differ, and `changes` says it in words. The first release stored only the words.
    `new_folders` were made for the patch's files. `among` has the sources of other skills that the caller named.
    `lost` is set where an outage, a refused key or a limit left the gate without a bet or a verdict.
    `not_run` has the cases on which the gate never tried the edit. `skill_digest` is the edited skill's, where the
    gate's run has that of the skill before.
    """

    format_version: int = 1
    id: str = ""
    kind: Literal["skill", "checks"]
    made_at: datetime
    reason: str
    files: tuple[FileChange, ...] = ()
    new_folders: tuple[str, ...] = ()
    among: tuple[str, ...] = ()
    keep: Keep | None = None
    verdict: Verdict | None = None
    run_id: str | None = None
    basis: str | None = None
    agent_runs: int = 0
    lost: bool = False
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    time_limited: tuple[str, ...] = ()
    obstructed: dict[str, ObstacleCause] = {}
    changes: tuple[str, ...] = ()
    case_changes: CaseChanges | None = None
    flips: tuple[Flip, ...] = ()
    applied_at: datetime | None = None
    undone_at: datetime | None = None
    targets: tuple[str, ...] = ()
    cases: tuple[TriedCase, ...] = ()
    not_run: tuple[str, ...] = ()
    skill_digest: str | None = None

    @property
    def in_force(self) -> bool:
        return self.applied_at is not None and self.undone_at is None

    @property
    def finding(self) -> str:
        """The verdict as a clause, such as "it was better"."""
        verdict = self.verdict or "unfinished"
        return verdict_in_words(verdict, on_mean_alone=fell_on_mean_alone(verdict, self.broken))

    @property
    def status(self) -> Literal["kept", "rejected", "undone", "undecided"]:
        decided = self.verdict not in (None, "unfinished", "unverified")
        return "undone" if self.undone_at else "kept" if self.applied_at else "rejected" if decided else "undecided"
