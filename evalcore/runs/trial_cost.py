"""What one trial usually takes, going by stored ones."""

from collections.abc import Iterable
from typing import NamedTuple

from evalcore.records.evidence import Usage
from evalcore.records.grade import TrialRecord
from evalcore.records.trial import EngineSpec
from evalcore.stats import mean_of_known
from evalcore.store.runs import Store


class TrialCost(NamedTuple):
    """Means for one trial. None is unknown. The money includes model judges and a simulated user, as `spent` does."""

    tokens: float | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    tokens_with_judges: float | None = None

    @classmethod
    def of(cls, records: Iterable[TrialRecord]) -> "TrialCost":
        graded = [record for record in records if record.grade]
        # A stored verdict was free this time, but a new trial would pay its judge as the others did.
        paid = next((record.judge_usage for record in graded if record.judge_usage), (Usage(),))
        graded = [record.replace(judge_usage=paid) if _has_stored_verdict(record) else record for record in graded]
        judges_unpriced = paid[0].cost_usd is None and any(record.judge_usage for record in graded)
        return cls(
            tokens=mean_of_known(record.evidence.usage.tokens or None for record in graded),
            seconds=mean_of_known(record.evidence.seconds for record in graded),
            cost_usd=None if judges_unpriced else mean_of_known(map(_whole_cost, graded)),
            tokens_with_judges=mean_of_known(sum(each.tokens or 0 for each in _usages(one)) or None for one in graded),
        )


def typical_trial(engine: EngineSpec, store: Store) -> TrialCost:
    """From the latest run of this engine and model that tells what its trials used."""
    from evalcore.runs.reuse import readable_trial

    for run in store.readable_runs():
        if (run.record.engine.name, run.record.engine.model) == (engine.name, engine.model):
            found = TrialCost.of(filter(None, (readable_trial(run, trial) for trial in run.record.trials)))
            if found.tokens is not None or found.cost_usd is not None:
                return found
    return TrialCost()


def _has_stored_verdict(record: TrialRecord) -> bool:
    return not record.judge_usage and any(check.judged_by for check in (record.grade.checks if record.grade else ()))


def _usages(record: TrialRecord) -> tuple[Usage, ...]:
    return (record.evidence.usage, *record.evidence.simulator_usage, *record.judge_usage)


def _whole_cost(record: TrialRecord) -> float | None:
    costs = [usage.cost_usd for usage in _usages(record)]
    return None if None in costs else sum(filter(None, costs))
