"""The answer of several runs. As with `Summary`, no key may ever be removed or change its meaning."""

from evalcore.records.base import Record
from evalcore.records.summary import Summary


class Flaky(Record, frozen=True):
    """A case that both passed and failed with the skill, on one engine. An error is neither."""

    skill: str
    engine: str
    case_id: str
    passed: int
    failed: int


class Batch(Summary, frozen=True):
    """`runs` has each run's own summary. `agent_runs`, `spent` and `estimate` are what they cost together.

    Scores are never averaged over engines or skills: unless all the runs are iterations of one, `arms` is empty and
    the lifts, `holdout` and `triggering` are None. `run_id` and `dir` always are.
    """

    runs: tuple[Summary, ...] = ()
    flaky: tuple[Flaky, ...] = ()

    @property
    def all_is_well(self) -> bool:
        return self.state != "stopped" and all(run.all_is_well for run in self.runs)
