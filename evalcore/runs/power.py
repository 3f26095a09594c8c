"""What a run of a given size can show, worked out before it is made. docs/reference/scores.md gives the method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import exp, lgamma, log, sqrt
from random import Random

from evalcore import stats
from evalcore.stats import Scores

ENOUGH_CHANCE = 0.8
AUTO_REPEATS = range(1, 11)
# Advice may name a larger run than `auto` would start by itself.
_ADVISED_REPEATS = (*AUTO_REPEATS, 15, 20, 30, 50)
_SIMULATED_RUNS = 400
_Z_80 = 0.84

# Given an interval's ends, it says whether the question is answered.
Answered = Callable[[float, float], bool]


def is_settled(low: float, high: float) -> bool:
    """To show that there is little difference settles the question too."""
    return stats.reading(low, high) != "too_few_trials"


@dataclass(frozen=True)
class Forecast:
    """Each case's chance of passing in the two arms."""

    control: Sequence[float]
    treated: Sequence[float]

    @classmethod
    def of(cls, control: Sequence[Scores], treated: Sequence[Scores]) -> "Forecast":
        """From each case's scores so far. The small prior keeps a few equal scores from passing for certainty."""
        return cls(*([(sum(scores) + 0.1) / (len(scores) + 0.2) for scores in arm] for arm in (control, treated)))

    def chance_of_answer(self, repeats: int, answered: Answered = lambda low, high: low > 0 or high < 0) -> float:
        """For a new run. Unless told otherwise, an answer is an interval that leaves out 0."""
        random = Random(0)
        control, treated = (_simulated(arm, repeats, random) for arm in (self.control, self.treated))
        return sum(answered(*stats.interval(a, b)) for a, b in zip(control, treated, strict=True)) / _SIMULATED_RUNS

    def fewest_repeats(self) -> int | None:
        return next((each for each in AUTO_REPEATS if self.chance_of_answer(each) >= ENOUGH_CHANCE), None)


def repeats_to_settle(
    control: Sequence[Scores], treated: Sequence[Scores], answered: Answered = is_settled
) -> int | None:
    """For a new run of the cases whose scores left the question open. None if no run of a sensible size would do."""
    shared = [(a, b) for a, b in zip(control, treated, strict=True) if a and b]
    tried = min(len(scores) for pair in shared for scores in pair)
    forecast = Forecast.of(*zip(*shared, strict=True))
    larger = (each for each in _ADVISED_REPEATS if each > tried)
    return next((each for each in larger if forecast.chance_of_answer(each, answered) >= ENOUGH_CHANCE), None)


def detectable_lift(cases: int, repeats: int) -> float | None:
    """The smallest lift that a run shows four times in five, where scores are at their noisiest, around 0.5.

    It is None if even a lift of 1 would not show.
    """
    size = cases * repeats
    for hundredths in range(1, 101):
        lift = hundredths / 100
        chances = (0.5 - lift / 2, 0.5 + lift / 2)
        low, _ = stats.interval(*(stats.adjusted(each, size, each * (1 - each)) for each in chances))
        if low > _Z_80 * sqrt(2 * chances[0] * chances[1] * size) / (size + 2):
            return lift
    return None


def _simulated(chances: Sequence[float], repeats: int, random: Random) -> Iterable[stats.Adjusted]:
    """One arm of each simulated run. Counts of passes are drawn, and not single trials, to keep a dry run quick."""
    size = len(chances) * repeats
    by_case = [
        random.choices(range(repeats + 1), cum_weights=_binomial_cdf(repeats, chance), k=_SIMULATED_RUNS)
        for chance in chances
    ]
    for passes in zip(*by_case, strict=True):
        mean = sum(passes) / size
        if repeats == 1:
            within = mean * (1 - mean)
        else:
            within = sum(each * (repeats - each) for each in passes) / (size * (repeats - 1))
        yield stats.adjusted(mean, size, within)


def _binomial_cdf(trials: int, chance: float) -> list[float]:
    def mass(passes: int) -> float:
        ways = lgamma(trials + 1) - lgamma(passes + 1) - lgamma(trials - passes + 1)
        return exp(ways + passes * log(chance) + (trials - passes) * log(1 - chance))

    return list(accumulate(map(mass, range(trials + 1))))
