"""Whether a cheaper model with the skill reaches a dearer one without it. docs/reference/scores.md gives the method."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import log, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from evalcore import stats
from evalcore.advice import Either, Message
from evalcore.records.batch import ModelComparison, Reach
from evalcore.records.obstacle import in_order
from evalcore.records.summary import Lift, Summary
from evalcore.runs.conclusion import figures
from evalcore.runs.settling import how_to_settle, is_complete, runs_per_repeat, with_reading
from evalcore.runs.trial_cost import TrialCost
from evalcore.store.results import Results
from evalcore.wording import count, dollars

# Student's t at 97.5%, by degrees of freedom from 1. Beyond these, a series in 1 / df is good to 0.01.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571)
# In dollars. It gives a trial that was free a logarithm.
_LEAST_COST = 1e-9
_ADD_BASELINE = Either("add --baseline", "give `baseline` as true")
_VERDICTS: dict[Reach, str] = {
    "beats": "{tested} beats {control}",
    "reaches": f"{{tested}} reaches {{control}}, to within {stats.LITTLE}",
    "falls_short": "{tested} falls short of {control}",
    "too_few_trials": "There were too few trials to tell whether {tested} reaches {control}",
}


class Side(NamedTuple):
    """One model's trials of a skill."""

    name: str
    results: Results
    summary: Summary

    def cost(self, arm: str) -> float | None:
        return self.summary.arms[arm].mean_cost_usd if arm in self.summary.arms else None


def compare_models(sides: Sequence[Side]) -> tuple[list[ModelComparison], list[str]]:
    """With the sentences that say the same. Two of which neither is known to be cheaper are compared both ways."""
    sides = [side for side in sides if any(side.results.scores("with_skill"))]
    with_baseline = [side for side in sides if "without_skill" in side.summary.arms]
    comparisons, sentences = [], list[str]()
    for first, second in combinations(sides, 2):
        cheaper = _cheaper(first, second)
        ordered = (second, first) if cheaper is second else (first, second)
        said = [_about_costs(*ordered, is_clear=cheaper is not None)]
        for tested, control in [ordered] if cheaper else [ordered, ordered[::-1]]:
            if control in with_baseline:
                comparison, sentence = _compare(tested, control, is_cheaper=True if cheaper else None)
                comparisons.append(comparison)
                said.append(sentence)
        sentences.append(Message.joined(" ", said))
    if len(sides) > 1 and not with_baseline:
        sentences.append(
            Message("To learn whether one with the skill reaches another without it, ", _ADD_BASELINE, ".")
        )
    return comparisons, sentences


def _cheaper(first: Side, second: Side) -> Side | None:
    """By a paired t interval on the logarithms of what the same trial cost on each, with the skill."""
    if None in (first.cost("with_skill"), second.cost("with_skill")):
        return None
    ours, theirs = dict(_costs(first)), dict(_costs(second))
    ratios = [
        log((one + _LEAST_COST) / (other + _LEAST_COST))
        for case_id, costs in ours.items()
        for one, other in zip(costs, theirs.get(case_id, ()), strict=False)
    ]
    if (freedom := len(ratios) - 1) < 1:
        return None
    quantile = _T_95[freedom - 1] if freedom <= len(_T_95) else 1.96 + 2.373 / freedom + 3.3 / freedom**2
    mean = fmean(ratios)
    if abs(mean) <= quantile * stdev(ratios) / sqrt(len(ratios)):
        return None
    return first if mean < 0 else second


def _costs(side: Side) -> Iterator[tuple[str, list[float]]]:
    for case in side.results.cases:
        costs = (record.evidence.usage.cost_usd for record in side.results.cell(case.id, "with_skill") if record.grade)
        yield case.id, [] if case.trigger_only else [cost for cost in costs if cost is not None]


def _about_costs(first: Side, second: Side, *, is_clear: bool) -> str:
    one, other = first.cost("with_skill"), second.cost("with_skill")
    if one is None or other is None:
        lacking = "either" if one is other else first.name if one is None else second.name
        return (
            f"It is unknown which of {first.name} and {second.name} is cheaper, since a cost was not reported for "
            f"every trial of {lacking}."
        )
    costs = f"{dollars(one)} against {dollars(other)} per trial with the skill"
    if is_clear:
        return f"{first.name} is cheaper than {second.name}: {costs}."
    return f"These trials do not show which of {first.name} and {second.name} is cheaper: {costs}."


def _compare(tested: Side, control: Side, *, is_cheaper: bool | None) -> tuple[ModelComparison, str]:
    names = {"tested": f"{tested.name} with the skill", "control": f"{control.name} without it"}
    found = ModelComparison(
        skill=tested.summary.skill,
        with_skill=tested.name,
        without_skill=control.name,
        is_cheaper=is_cheaper,
        verdict="unknown",
        difference=None,
    )
    unknown = "It is unknown whether {tested} reaches {control}".format(**names)
    if leak := control.results.leak("without_skill"):
        return found, f"{unknown}, because the skill could reach those trials too: {leak}."
    if lost := tested.results.lost_in("with_skill") or control.results.lost_in("without_skill"):
        return found, f"{unknown}, because {lost}, which is over a fifth."
    if not (difference := _difference(tested.results, control.results)):
        return found, f"{unknown}, because no case was graded on both."
    verdict = "unknown" if difference.rests_on else _reach(difference.low, difference.high)
    sentence = unknown if verdict == "unknown" else _VERDICTS[verdict].format(**names)
    sentence += f": difference {figures(difference)}, over {count(difference.cases, 'case')}."
    one, other = tested.cost("with_skill"), control.cost("without_skill")
    if is_cheaper and one is not None and other is not None:
        sentence += f" Those trials cost {dollars(one)} and {dollars(other)} each."
    if verdict == "too_few_trials":
        difference = _with_settling_run(difference, tested.results, control.results)
        if is_complete(tested.results) and is_complete(control.results):
            sentence = Message.joined(" ", [sentence, *how_to_settle(difference, "Running these two again")])
        else:
            difference = difference.replace(to_settle=None)
    return found.replace(verdict=verdict, difference=difference), sentence


def _difference(tested: Results, control: Results) -> Lift | None:
    shared = {case.id for case in tested.cases} & {case.id for case in control.cases}
    before, after = control.only(shared), tested.only(shared)
    if not (found := stats.lift(before.scores("without_skill"), after.scores("with_skill"))):
        return None
    timed = before.timed_scores("without_skill"), after.timed_scores("with_skill")
    obstructed = before.obstructed_scores("without_skill"), after.obstructed_scores("with_skill")
    return Lift(
        **vars(found),
        rests_on_timeouts=stats.rests_on_timeouts(*timed, _reach_of),
        rests_on_obstacles=in_order(stats.rests_on_obstacles(*obstructed, _reach_of)),
    )


def _with_settling_run(difference: Lift, tested: Results, control: Results) -> Lift:
    shared = {case.id for case in tested.cases} & {case.id for case in control.cases}
    scores = control.only(shared).scores("without_skill"), tested.only(shared).scores("with_skill")
    costs = [TrialCost.of(each.stored).cost_usd for each in (tested, control)]
    return with_reading(
        difference,
        *scores,
        runs_per_repeat(tested) + runs_per_repeat(control),
        None if None in costs else sum(filter(None, costs)) / len(costs),
        lambda low, high: _reach(low, high) != "too_few_trials",
    )


def _reach_of(control: Sequence[stats.Scores], tested: Sequence[stats.Scores]) -> Reach:
    found = stats.lift(control, tested)
    return _reach(found.low, found.high) if found else "unknown"


def _reach(low: float, high: float) -> Reach:
    if low > 0:
        return "beats"
    if high < 0:
        return "falls_short"
    return "reaches" if low >= -stats.LITTLE else "too_few_trials"
