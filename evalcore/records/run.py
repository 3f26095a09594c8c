"""A run's own record: what was planned, and how it ended."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from evalcore.checks.check import Check
from evalcore.records.base import Record
from evalcore.records.trial import Arm, EngineSpec, Isolation, Trial

FORMAT_VERSION = 1

State = Literal["planned", "running", "finished", "stopped"]


class CaseRecord(Record, frozen=True):
    """A case as it stood when the run started. `task` is a digest of its prompt, workspace and environment."""

    id: str
    title: str
    prompt: str
    task: str
    checks: tuple[Check, ...]
    collect_artifacts: tuple[str, ...] = ()
    holdout: bool = False
    timeout_seconds: int | None = None
    should_trigger: bool | None = None

    @property
    def trigger_only(self) -> bool:
        return self.should_trigger is not None and not self.checks

    def graded_like(self, other: "CaseRecord") -> bool:
        return (self.checks, self.should_trigger) == (other.checks, other.should_trigger)


class RunRecord(Record, frozen=True):
    """`suite` is the entry file's path from the skill's folder, and `skill_digest` identifies the tested skill.

    `leak` says why the tested skill could reach the control arms, if it could. `stopped_agents` counts the
    agents that were ended in mid-trial, whose usage is unknown. `edit_id` is set on a run of the edit gate, whose
    trials were chosen as it went, so that no lift may be taken from them. `paused_seconds` is how long the run lay
    stopped before it was resumed.
    """

    format_version: int
    skilltrial_version: str
    state: State
    reason: str | None = None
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

    def is_of(self, folder: Path, name: str | None = None) -> bool:
        """Whether it tested this skill, which may have been moved or renamed since."""
        return self.skill_name == (name or folder.name) or Path(self.skill_path).name == folder.name
