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
        paid = [record.judge_usage for record in graded if record.judge_usage]
        # A stored verdict was free this time, but a new trial would pay its judge as the others did.
        usual_cost, usual_tokens = mean_of_known(map(_cost, paid)), mean_of_known(map(_tokens, paid)) or 0
        judges_unpriced = usual_cost is None and (paid or any(map(_has_stored_verdict, graded)))

        def cost(record: TrialRecord) -> float | None:
            own, judges = _cost(_usages(record)), usual_cost if _has_stored_verdict(record) else 0.0
            return None if own is None or judges is None else own + judges

        def tokens(record: TrialRecord) -> float | None:
            return _tokens(_usages(record)) + (usual_tokens if _has_stored_verdict(record) else 0) or None

        return cls(
            tokens=mean_of_known(record.evidence.usage.tokens or None for record in graded),
            seconds=mean_of_known(record.evidence.seconds for record in graded),
            cost_usd=None if judges_unpriced else mean_of_known(map(cost, graded)),
            tokens_with_judges=mean_of_known(map(tokens, graded)),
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


def _cost(usages: Iterable[Usage]) -> float | None:
    costs = [usage.cost_usd for usage in usages]
    return None if None in costs else sum(filter(None, costs))


def _tokens(usages: Iterable[Usage]) -> int:
    return sum(usage.tokens or 0 for usage in usages)
