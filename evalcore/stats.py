"""The lift and its interval, for suites of a few cases and a few repeats. See docs/reference/scores.md."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, variance
from typing import Literal, NamedTuple, TypeVar

_Z_95 = 1.96
# An interval within this much of 0, on both sides, rules out a difference that matters.
LITTLE = 0.15

Scores = Sequence[float]
# None stands for a trial that ran out of time.
TimedScores = Sequence[float | None]
# For each case, each trial's score and whether something other than the skill may have lowered it.
_Doubted = Sequence[Sequence[tuple[float, bool]]]
Cause = TypeVar("Cause", bound=str)
Reading = Literal["higher", "lower", "little_difference", "too_few_trials"]


class Adjusted(NamedTuple):
    """An arm's mean and its variance, once a made-up pass and a made-up failure are added."""

    centre: float
    variance: float


@dataclass(frozen=True)
class Difference:
    """`value` is never shrunk; `low` and `high` bound it at 95%. `cases` is how many it rests on."""

    value: float
    low: float
    high: float
    cases: int


def lift(control: Sequence[Scores], treated: Sequence[Scores]) -> Difference | None:
    """Treated minus control, by a stratified Agresti-Caffo interval.

    Each arm lists the scores of each case, in the same order. A case counts only if both arms have a score for
    it; with no such case there is no lift.
    """
    shared = [(a, b) for a, b in zip(control, treated, strict=True) if a and b]
    if not shared:
        return None
    mean_a, adjusted_a = _estimate([a for a, _ in shared])
    mean_b, adjusted_b = _estimate([b for _, b in shared])
    return Difference(mean_b - mean_a, *interval(adjusted_a, adjusted_b), len(shared))


def interval(control: Adjusted, treated: Adjusted) -> tuple[float, float]:
    margin = _Z_95 * sqrt(control.variance + treated.variance)
    centre = treated.centre - control.centre
    return max(-1.0, centre - margin), min(1.0, centre + margin)


def reading(low: float, high: float) -> Reading:
    """What the interval of a difference of scores allows one to say."""
    if low > 0 or high < 0:
        return "higher" if low > 0 else "lower"
    return "little_difference" if max(-low, high) <= LITTLE else "too_few_trials"


def direction(control: Sequence[Scores], treated: Sequence[Scores]) -> int:
    """1 if the lift's whole interval lies above 0, -1 if it lies below, and otherwise 0."""
    found = lift(control, treated)
    return (found.low > 0) - (found.high < 0) if found else 0


def rests_on_timeouts(
    control: Sequence[TimedScores],
    treated: Sequence[TimedScores],
    conclude: Callable[[Sequence[Scores], Sequence[Scores]], object] = direction,
) -> bool:
    """Whether an arm never finished, or the conclusion would be another had either arm's timeouts passed, or both's."""
    before, after = ([[(score or 0.0, score is None) for score in case] for case in arm] for arm in (control, treated))
    return _rests_on_doubtful(before, after, conclude)


def rests_on_obstacles(
    control: Sequence[Sequence[tuple[float, Cause | None]]],
    treated: Sequence[Sequence[tuple[float, Cause | None]]],
    conclude: Callable[[Sequence[Scores], Sequence[Scores]], object] = direction,
) -> set[Cause]:
    """The same for trials whose score comes with the cause of their failure. Returns those causes, or none."""
    before, after = (
        [[(score, bool(cause) and score < 1) for score, cause in case] for case in arm] for arm in (control, treated)
    )
    if not _rests_on_doubtful(before, after, conclude):
        return set()
    shared = [case for pair in zip(control, treated, strict=True) if all(pair) for case in pair]
    return {cause for case in shared for score, cause in case if cause and score < 1}


def _rests_on_doubtful(
    control: _Doubted, treated: _Doubted, conclude: Callable[[Sequence[Scores], Sequence[Scores]], object]
) -> bool:
    shared = [pair for pair in zip(control, treated, strict=True) if all(pair)]
    arms = [[pair[side] for pair in shared] for side in (0, 1)]
    doubts = [[doubtful for case in arm for _, doubtful in case] for arm in arms]
    if not any(map(any, doubts)):
        return False
    controls, treateds = ([_with_doubtful_at_least(least, arm) for least in (0.0, 1.0)] for arm in arms)
    return any(map(all, doubts)) or len({conclude(a, b) for a in controls for b in treateds}) > 1


def _with_doubtful_at_least(least: float, cases: _Doubted) -> list[Scores]:
    return [[max(least, score) if doubtful else score for score, doubtful in case] for case in cases]


def share(cases: Sequence[Scores]) -> tuple[float, float, float]:
    """The mean of the cases' means, and its Wilson interval at 95%. Unequal repeats count for fewer trials."""
    mean = fmean(map(fmean, cases))
    size = len(cases) ** 2 / sum(1 / len(scores) for scores in cases)
    spread = _Z_95**2 / size
    centre, margin = mean + spread / 2, sqrt(spread * (mean * (1 - mean) + spread / 4))
    return mean, max(0.0, (centre - margin) / (1 + spread)), min(1.0, (centre + margin) / (1 + spread))


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def mean_score(cases: Sequence[Scores]) -> float | None:
    """The mean of the case means, so that a case with more graded repeats weighs no more."""
    means = [fmean(scores) for scores in cases if scores]
    return fmean(means) if means else None


def adjusted(mean: float, size: float, within: float) -> Adjusted:
    """Of an arm that is worth `size` trials, and whose scores have the variance `within` inside a case."""
    centre = (size * mean + 1) / (size + 2)
    between = (size - 1) / (size + 2) * max(0.0, mean * (1 - mean) - within)
    return Adjusted(centre, (centre * (1 - centre) - between) / (size + 2))


def _estimate(cases: Sequence[Scores]) -> tuple[float, Adjusted]:
    mean = fmean(fmean(scores) for scores in cases)
    widest = mean * (1 - mean)
    inverse_sizes = sum(1 / len(scores) for scores in cases)
    within = sum((variance(scores) if len(scores) > 1 else widest) / len(scores) for scores in cases) / inverse_sizes
    return mean, adjusted(mean, len(cases) ** 2 / inverse_sizes, within)
