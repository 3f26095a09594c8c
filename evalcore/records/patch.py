"""What `apply_patch` is asked, and what it answers."""

from typing import Literal

from evalcore.records.base import Advising, Record
from evalcore.records.run import State, StopCause
from evalcore.records.summary import AgentRuns, Estimate

Keep = Literal["if_better", "unless_worse", "always"]
Verdict = Literal["better", "worse", "trade_off", "no_clear_difference", "unfinished", "unverified"]


class Edit(Record, frozen=True, extra="forbid"):
    """`path` starts at the skill's folder. `old` must occur exactly once in the file; an empty one makes a new file."""

    path: str
    old: str = ""
    new: str


class PatchRequest(Record, frozen=True):
    """Exactly one of `edits`, `diff` and `candidate`, which is the id of an earlier edit."""

    reason: str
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


class Flip(Record, frozen=True):
    """Stored trials of one case and arm whose status a change of checks turns from `before` to `after`."""

    case_id: str
    arm: str
    before: str
    after: str
    trials: int


class PatchResult(Record, frozen=True):
    """`verdict` is None while nothing is decided. `kind` says whether the patch edits the skill or its checks."""

    state: State
    applied: bool = False
    verdict: Verdict | None = None
    agent_runs: AgentRuns = AgentRuns.model_construct(executed=0, reused=0)
    judge_runs: int = 0
    kind: Literal["skill", "checks"] | None = None
    edit_id: str | None = None
    run_id: str | None = None
    job_id: str | None = None
    reason: str | None = None
    estimate: Estimate | None = None
    files: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    flips: tuple[Flip, ...] = ()
    explanation: Advising = ""
    next_step: Advising = ""
    warnings: tuple[Advising, ...] = ()
    stop_cause: StopCause | None = None
