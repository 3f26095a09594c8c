"""What an ablation answers."""

from typing import Literal

from evalcore.records.base import Advising, Noting, Record
from evalcore.records.run import State, StopCause
from evalcore.records.summary import AgentRuns, ErrorGroup, Estimate, Spent
from evalcore.records.untrusted import Quoting

SectionVerdict = Literal["needed", "not_needed_by_cases", "undecided"]


class AblatedSection(Record, frozen=True):
    """A section of SKILL.md, which starts at `line`. `why` says what its verdict rests on.

    `broken` has the case that was shown to need it, and `trial_id` that case's worst trial without it. Both stay
    empty if the case is held out.
    """

    heading: str
    line: int
    tokens: int
    verdict: SectionVerdict = "undecided"
    broken: tuple[str, ...] = ()
    trial_id: str | None = None
    why: str = ""


class AblationResult(Record, frozen=True):
    """`cases` are the visible ones that pass with the whole skill, and `held_out_cases` counts the others that do."""

    state: State
    conclusion: Advising = ""
    next_step: Advising = ""
    sections: tuple[AblatedSection, ...] = ()
    cases: tuple[str, ...] = ()
    held_out_cases: int = 0
    agent_runs: AgentRuns = AgentRuns.model_construct(executed=0, reused=0)
    spent: Spent = Spent.model_construct()
    estimate: Estimate | None = None
    run_id: str | None = None
    job_id: str | None = None
    reason: Noting | None = None
    stop_cause: StopCause | None = None
    errors: tuple[ErrorGroup, ...] = ()
    warnings: tuple[Quoting, ...] = ()
    page: str | None = None

    @property
    def all_is_well(self) -> bool:
        """A section that no case needs is a finding, and no failure."""
        if self.state in ("planned", "running"):
            return True
        return self.state == "finished" and all(each.verdict != "undecided" for each in self.sections)
