"""The answer of several runs. As with `Summary`, no key may ever be removed or change its meaning."""

from typing import Literal

from evalcore.records.base import Record
from evalcore.records.summary import Lift, Summary

Reach = Literal["beats", "reaches", "falls_short", "too_few_trials", "unknown"]


class Flaky(Record, frozen=True):
    """A case that both passed and failed with the skill, on one engine and model. An error is neither."""

    skill: str
    engine: str
    case_id: str
    passed: int
    failed: int
    model: str | None = None


class ModelComparison(Record, frozen=True):
    """The score of the model `with_skill`, minus that of the model `without_skill`.

    `is_cheaper` is None unless the trials show that the first costs less. Then the two are also compared the other way.
    """

    skill: str
    with_skill: str
    without_skill: str
    is_cheaper: bool | None
    verdict: Reach
    difference: Lift | None


class ModelDifference(Record, frozen=True):
    """The `score` of `model` minus that of `reference`, both with the skill, over the cases that both were graded in.

    `reference` is the one that was named first. In `worse_cases`, the share of passes is lower by a half or more.
    """

    skill: str
    model: str
    reference: str
    verdict: Reach
    score: float | None = None
    reference_score: float | None = None
    difference: Lift | None = None
    worse_cases: tuple[str, ...] = ()


class Batch(Summary, frozen=True):
    """`runs` has each run's own summary. `agent_runs`, `spent` and `estimate` are what they cost together.

    Scores are never averaged over engines, models or skills: unless all the runs are iterations of one, `arms` is
    empty and the lifts, `holdout` and `triggering` are None. `run_id` and `dir` always are.

    If several models were named, `models` has the name under which each of `runs` is shown and compared.
    """

    runs: tuple[Summary, ...] = ()
    flaky: tuple[Flaky, ...] = ()
    models: tuple[str, ...] = ()
    model_comparisons: tuple[ModelComparison, ...] = ()
    model_differences: tuple[ModelDifference, ...] = ()

    @property
    def all_is_well(self) -> bool:
        return self.state != "stopped" and all(run.all_is_well for run in self.runs)
