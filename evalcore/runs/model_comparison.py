"""Whether a skill does as well on one model as on another, and whether the cheaper with it reaches the dearer without.

docs/reference/scores.md gives the method.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from math import log, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from evalcore import stats
from evalcore.advice import Message
from evalcore.records.batch import ModelComparison, ModelDifference, Reach
from evalcore.records.obstacle import in_order
from evalcore.records.summary import Lift, Summary
from evalcore.records.trial import Arm
from evalcore.runs.conclusion import difference_in_words, figures
from evalcore.runs.settling import compared_scores, how_to_settle, is_complete, runs_per_repeat, with_reading
from evalcore.runs.trial_cost import TrialCost
from evalcore.store.results import CaseResults, Results
from evalcore.wording import count, dollars, listing

# Student's t at 97.5%, by degrees of freedom from 1. Beyond these, a series in 1 / df is good to 0.01.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571)
# In dollars. It gives a trial that was free a logarithm.
_LEAST_COST = 1e-9
_VERDICTS: dict[Reach, str] = {
    "beats": "{tested} beats {control}",
    "reaches": f"{{tested}} reaches {{control}}, to within {stats.LITTLE}",
    "falls_short": "{tested} falls short of {control}",
    "too_few_trials": "There were too few trials to tell whether {tested} reaches {control}",
    "unknown": "It is unknown whether {tested} reaches {control}",
}
_ON_EACH: dict[Reach, str] = {
    "beats": "The skill does better on {tested} than on {control}",
    "reaches": f"The skill does as well on {{tested}} as on {{control}}, to within {stats.LITTLE}",
    "falls_short": "The skill does worse on {tested} than on {control}",
    "too_few_trials": "Too few trials to tell whether the skill does as well on {tested} as on {control}",
    "unknown": "It is unknown whether the skill does as well on {tested} as on {control}",
}


class Side(NamedTuple):
    """One model's trials of a skill."""

    name: str
    results: Results
    summary: Summary

    def cost(self, arm: str) -> float | None:
        return self.summary.arms[arm].mean_cost_usd if arm in self.summary.arms else None


def differences_with_skill(sides: Sequence[Side]) -> list[tuple[ModelDifference, str]]:
    """Each against those that were named before it, with the same in words."""
    if not any(any(side.results.scores("with_skill")) for side in sides):
        return []
    return [_both_with_skill(tested, reference) for reference, tested in combinations(sides, 2)]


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
    costs = f"{dollars(one, [other])} against {dollars(other, [one])} per trial with the skill"
    if is_clear:
        return f"{first.name} is cheaper than {second.name}: {costs}."
    return f"These trials do not show which of {first.name} and {second.name} is cheaper: {costs}."


def _both_with_skill(tested: Side, reference: Side) -> tuple[ModelDifference, str]:
    names = {"tested": tested.name, "control": reference.name}
    verdict, difference, why_unknown = _measure(tested, reference, "with_skill")
    found = ModelDifference(skill=tested.summary.skill, model=tested.name, reference=reference.name, verdict=verdict)
    answer = _ON_EACH[verdict].format(**names)
    if not difference:
        return found, f"{answer}, because {why_unknown}."
    before, after = compared_scores(*_scores(tested, reference, "with_skill"))
    if not (before or after):
        answer = f"Every compared trial failed on both {tested.name} and {reference.name}"
    worse = dict(_worse_cases(tested, reference))
    said = [f"{answer}: the score is {after:.2f} on {tested.name} and {before:.2f} on {reference.name}."]
    said.append(difference_in_words("difference", difference))
    if difference.rests_on:
        said.append(f"That rests on {difference.rests_on}, so fix those before you judge either.")
    if worse:
        said.append(f"It passed less often on {tested.name} in: {listing(f'{k} ({v})' for k, v in worse.items())}.")
    if before or after:
        said += _how_to_settle(verdict, difference, tested, reference)
    found = found.replace(score=after, reference_score=before, difference=difference, worse_cases=tuple(worse))
    return found, Message.joined(" ", said)


def _worse_cases(tested: Side, reference: Side) -> Iterator[tuple[str, str]]:
    """Each with its counts in words."""
    theirs = {case.case_id: case.arms.get("with_skill") for case in reference.summary.cases}
    for case in tested.summary.cases:
        own, other = case.arms.get("with_skill"), theirs.get(case.case_id)
        if not (own and own.graded and other and other.graded):
            continue
        if Fraction(other.passed, other.graded) - Fraction(own.passed, own.graded) >= Fraction(1, 2):
            yield case.case_id, f"{own.passed} of {own.graded} against {other.passed} of {other.graded}"


def _compare(tested: Side, control: Side, *, is_cheaper: bool | None) -> tuple[ModelComparison, str]:
    names = {"tested": f"{tested.name} with the skill", "control": f"{control.name} without it"}
    verdict, difference, why_unknown = _measure(tested, control, "without_skill")
    found = ModelComparison(
        skill=tested.summary.skill,
        with_skill=tested.name,
        without_skill=control.name,
        is_cheaper=is_cheaper,
        verdict=verdict,
        difference=difference,
    )
    sentence = _VERDICTS[verdict].format(**names)
    if not difference:
        return found, f"{sentence}, because {why_unknown}."
    sentence += f": difference {figures(difference)}, over {count(difference.cases, 'case')}."
    one, other = tested.cost("with_skill"), control.cost("without_skill")
    if is_cheaper and one is not None and other is not None:
        sentence += f" Those trials cost {dollars(one, [other])} and {dollars(other, [one])} each."
    return found, Message.joined(" ", [sentence, *_how_to_settle(verdict, difference, tested, control)])


class _Measured(NamedTuple):
    verdict: Reach
    difference: Lift | None
    why_unknown: str = ""


def _measure(tested: Side, control: Side, arm: Arm) -> _Measured:
    """The trials of `tested` with the skill, against those of `control` in `arm`."""
    if arm != "with_skill" and (leak := control.results.leak(arm)):
        return _Measured("unknown", None, f"the skill could reach those trials too: {leak}")
    sides: tuple[tuple[Side, Arm], ...] = ((tested, "with_skill"), (control, arm))
    for side, compared in sides:
        if lost := side.results.lost_in(compared):
            return _Measured("unknown", None, f"on {side.name} {lost}, which is over a fifth")
    if not (difference := _difference(tested, control, arm)):
        return _Measured("unknown", None, "no case was graded on both")
    verdict = "unknown" if difference.rests_on else _reach(difference.low, difference.high)
    if verdict == "too_few_trials":
        difference = _with_settling_run(difference, tested, control, arm)
    return _Measured(verdict, difference)


def _how_to_settle(verdict: Reach, difference: Lift, *sides: Side) -> list[str]:
    is_open = verdict == "too_few_trials" and all(is_complete(side.results) for side in sides)
    return how_to_settle(difference, "Running these two again") if is_open else []


def _shared(tested: Side, control: Side) -> tuple[CaseResults, CaseResults]:
    """The control's results and then the tested one's, for the cases that both ran."""
    shared = {case.id for case in tested.results.cases} & {case.id for case in control.results.cases}
    return control.results.only(shared), tested.results.only(shared)


def _scores(tested: Side, control: Side, arm: Arm) -> tuple[Sequence[stats.Scores], Sequence[stats.Scores]]:
    before, after = _shared(tested, control)
    return before.scores(arm), after.scores("with_skill")


def _difference(tested: Side, control: Side, arm: Arm) -> Lift | None:
    if not (found := stats.lift(*_scores(tested, control, arm))):
        return None
    before, after = _shared(tested, control)
    timed = before.timed_scores(arm), after.timed_scores("with_skill")
    obstructed = before.obstructed_scores(arm), after.obstructed_scores("with_skill")
    return Lift(
        **vars(found),
        rests_on_timeouts=stats.rests_on_timeouts(*timed, _reach_of),
        rests_on_obstacles=in_order(stats.rests_on_obstacles(*obstructed, _reach_of)),
    )


def _with_settling_run(difference: Lift, tested: Side, control: Side, arm: Arm) -> Lift:
    both = tested.results, control.results
    costs = [TrialCost.of(each.stored).cost_usd for each in both]
    difference = with_reading(
        difference,
        *_scores(tested, control, arm),
        sum(map(runs_per_repeat, both)),
        None if None in costs else sum(filter(None, costs)) / len(costs),
        lambda low, high: _reach(low, high) != "too_few_trials",
    )
    return difference if all(map(is_complete, both)) else difference.replace(to_settle=None)


def _reach_of(control: Sequence[stats.Scores], tested: Sequence[stats.Scores]) -> Reach:
    found = stats.lift(control, tested)
    return _reach(found.low, found.high) if found else "unknown"


def _reach(low: float, high: float) -> Reach:
    if low > 0:
        return "beats"
    if high < 0:
        return "falls_short"
    return "reaches" if low >= -stats.LITTLE else "too_few_trials"
