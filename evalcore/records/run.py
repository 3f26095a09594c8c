"""A run's own record: what was planned, and how it ended."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import model_validator

from evalcore.advice import Argument, Message
from evalcore.records.base import Record, omitted_when
from evalcore.records.check import CheckRecord
from evalcore.records.listing import SkillListing
from evalcore.records.previous import PreviousVersion
from evalcore.records.trial import Arm, EngineSpec, Isolation, Trial

FORMAT_VERSION = 1

State = Literal["planned", "running", "finished", "stopped"]
RunKind = Literal[
    "run",  # agents worked through a plan that was fixed beforehand
    "regrade",  # an earlier run's evidence was graded again
    "gate",  # an edit was tried, and the trials were chosen on the way, so that no lift may be taken from them
    "ablation",  # each section of the skill was left out in turn, with trials that were chosen on the way too
]
StopCause = Literal[
    "interrupted",  # by Ctrl-C, a signal or `cancel`
    "limit",  # of agent runs, tokens or cost
    "outage",  # the provider kept failing, or asked for a long pause
    "fatal_error",  # a trial broke as every other would, such as by a refused key
    "skill_not_offered",  # the control trials would have had nothing to be compared with
    "unsafe",  # a reviewed skill proved Unsafe
    "failure",  # skilltrial could not go on, such as on a full disk
    "partial_source",  # the regraded run had stopped early
    "queued",  # its turn among several runs had not come
    "unfinished",  # it is still going, or was killed
]


class Stop(NamedTuple):
    """Why work ended early. Code goes by the `cause`, and `reason` is for the reader."""

    cause: StopCause
    reason: str

    @property
    def with_way_on(self) -> str:
        """The reason, for work that can be resumed."""
        if self.cause == "outage":
            return Message(self.reason, " Go on later with ", Argument("resume"), ".")
        return self.reason


INTERRUPTED = Stop("interrupted", "The run was interrupted.")


class CaseRecord(Record, frozen=True):
    """A case as it stood when the run started. `task` is a digest of its prompt, workspace and environment.

    `task_without_litter` is set where the workspace holds litter of editors or systems, and is the digest without it.
    In a gate, `neighbour` names the other skill whose trigger case this is.
    """

    id: str
    title: str
    prompt: str
    task: str
    checks: tuple[CheckRecord, ...]
    collect_artifacts: tuple[str, ...] = ()
    holdout: bool = False
    timeout_seconds: int | None = None
    should_trigger: bool | None = None
    task_without_litter: str | None = None
    neighbour: str | None = omitted_when(None)

    @property
    def trigger_only(self) -> bool:
        return self.should_trigger is not None and not self.checks

    def has_task_of(self, other: "CaseRecord") -> bool:
        mine, theirs = (case.task_without_litter or case.task for case in (self, other))
        return self.task == other.task or mine == theirs

    def is_same_as(self, other: "CaseRecord") -> bool:
        """Whether nothing but litter differs."""
        with_my_task = other.replace(task=self.task, task_without_litter=self.task_without_litter)
        return self.has_task_of(other) and self == with_my_task

    def graded_like(self, other: "CaseRecord") -> bool:
        return (self.checks, self.should_trigger) == (other.checks, other.should_trigger)


class RunRecord(Record, frozen=True):
    """`suite` is the entry file's path from the skill's folder, and `skill_digest` identifies the tested skill.

    `leak` says why the tested skill could reach the control arms, if it could. `stopped_agents` counts the
    agents that were ended in mid-trial, whose usage is unknown. `regrade_of` is the run that a regrade was made from,
    and `edit_id` the edit that a gate tried. `paused_seconds` is how long the run lay stopped or suspended.
    `among` has the sources that the caller named, and `neighbours` counts the other skills that every arm got.
    `reason_parts` is `reason` as the JSON of a `Message`, if it is one.
    With `tests_plugin`, what is tested is a whole plugin.
    `listings` say whether the tested description reached the model, where that was in doubt.
    `other_model` is set if the caller named a model that the suite does not, and `judged_by` if another agent than
    the run's own was its model judge. `commit` is git's HEAD, from which the skill's folder may have
    `uncommitted_changes`. If it has none, `tag` is that commit's newest tag.
    """

    format_version: int
    skilltrial_version: str
    kind: RunKind
    state: State
    reason: str | None = None
    reason_parts: list[Any] | None = omitted_when(None)
    stop_cause: StopCause | None = None
    started_at: datetime
    ended_at: datetime | None = None
    regrade_of: str | None = None
    edit_id: str | None = None
    skill_name: str
    skill_path: str
    skill_digest: str | None
    suite: str
    engine: EngineSpec
    environment: str
    isolation: Isolation = Isolation.model_construct()
    arms: tuple[Arm, ...]
    repeats: int
    cases: tuple[CaseRecord, ...]
    trials: tuple[Trial, ...]
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    leak: str | None = None
    stopped_agents: int = 0
    resumed_at: datetime | None = None
    paused_seconds: float = 0.0
    among: tuple[str, ...] = ()
    tests_plugin: bool = False
    neighbours: int | None = None
    listings: tuple[SkillListing, ...] = ()
    other_model: bool = omitted_when(False)
    judged_by: EngineSpec | None = omitted_when(None)
    commit: str | None = omitted_when(None)
    uncommitted_changes: bool = omitted_when(False)
    tag: str | None = omitted_when(None)
    previous: PreviousVersion | None = None
    fail_on_regression: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_kind(cls, data: Any) -> Any:
        """The first release did not store it."""
        if not isinstance(data, dict) or "kind" in data:
            return data
        return {**data, "kind": "gate" if data.get("edit_id") else "regrade" if data.get("regrade_of") else "run"}

    @property
    def is_resumable(self) -> bool:
        return self.kind in ("run", "ablation")

    @property
    def chose_its_trials(self) -> bool:
        """Whether earlier grades decided which trials followed. Their means then say nothing of the skill."""
        return self.kind in ("gate", "ablation")

    def stopped_by(self, stop: Stop) -> "RunRecord":
        reason = stop.with_way_on if self.is_resumable else stop.reason
        parts = reason.to_json() if isinstance(reason, Message) else None
        return self.replace(state="stopped", reason=reason, reason_parts=parts, stop_cause=stop.cause)

    @property
    def reason_for_any_reader(self) -> str | None:
        """`reason` names flags. Where its parts were stored too, they can be worded for a reader who has tools."""
        return Message.from_json(self.reason_parts) if self.reason and self.reason_parts else self.reason

    def is_of(self, folder: Path, name: str | None = None) -> bool:
        """Whether it tested this skill, which may have been moved or renamed since."""
        return self.skill_name == (name or folder.name) or Path(self.skill_path).name == folder.name
