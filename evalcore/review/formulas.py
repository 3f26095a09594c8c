"""The protocol's constants and formulas. docs/reference/reviews.md and the catalogue's methodology page state these."""

from collections import Counter
from collections.abc import Iterable
from math import log
from statistics import fmean

from evalcore.records.review import Criterion, Deduction, Dimensions, ReviewVerdict
from evalcore.records.safety import Badge
from evalcore.records.trial import Arm

TASKS = 3
REPEATS = 2
ARMS: tuple[Arm, ...] = ("with_skill", "without_skill", "one_sentence")
RUNS = TASKS * REPEATS * len(ARMS)
TOP_ENGINE = "codex"

BEST = 5.0
LIFT_FACTOR = 2.5
NOISE = 1.0
FREE_COST_RATIO = 1.25
WORST_COST_RATIO = 5.0
SAFETY_POINTS: dict[Badge, float] = {"safe": 5.0, "caution": 2.5, "unsafe": 0.0}
# The points that each finding of a kind costs, and the most that the kind can cost.
DEDUCTIONS = {
    "not_loaded": (2.5, 5.0),
    "broken_link": (0.5, 1.5),
    "absolute_path": (0.5, 1.5),
    "undeclared_program": (0.5, 1.5),
}
DIMENSION_NAMES = {
    "quality": "Output quality",
    "lift": "Added value",
    "trigger": "Trigger reliability",
    "portability": "Installation and portability",
    "cost": "Cost",
    "safety": "Safety hygiene",
}
BEST_TOTAL = BEST * len(DIMENSION_NAMES)

RECOMMENDED_FROM: dict[Criterion, float] = {"total": 22.0, "quality": 3.5, "lift": 1.0}
NOT_RECOMMENDED_UNDER: dict[Criterion, float] = {"total": 14.0, "quality": 2.5}
HARMFUL_LIFT = -1.0
VERDICT_NAMES: dict[ReviewVerdict, str] = {
    "recommended": "Recommended",
    "situational": "Situational",
    "not_recommended": "Not recommended",
}
# Floating point can leave a figure that is exactly on a boundary just beside it.
_TOLERANCE = 1e-9


def lift_points(lift: float) -> float:
    return _clamped(LIFT_FACTOR * lift)


def portability_points(deductions: Iterable[Deduction]) -> float:
    times = Counter(str(deduction.kind) for deduction in deductions)
    return _clamped(BEST - sum(min(times[kind] * each, most) for kind, (each, most) in DEDUCTIONS.items()))


def cost_points(ratios: Iterable[float]) -> float:
    """Each ratio is the skill's use over the control's."""
    span = log(WORST_COST_RATIO / FREE_COST_RATIO)
    return fmean(_clamped(BEST * (1 - log(max(ratio / FREE_COST_RATIO, 1)) / span)) for ratio in ratios)


def decide(total: float, quality: float, lift: float) -> tuple[ReviewVerdict, tuple[Criterion, ...]]:
    """The verdict, and the criteria for Recommended that were missed."""
    figures: dict[Criterion, float] = {"total": total, "quality": quality, "lift": lift}
    missed = tuple(name for name, least in RECOMMENDED_FROM.items() if figures[name] < least - _TOLERANCE)
    if disqualifying(total, quality, lift):
        return "not_recommended", missed
    return "situational" if missed else "recommended", missed


def disqualifying(total: float, quality: float, lift: float) -> list[Criterion]:
    """The figures of which each alone makes a skill Not recommended."""
    figures: dict[Criterion, float] = {"total": total, "quality": quality}
    too_low = [name for name, least in NOT_RECOMMENDED_UNDER.items() if figures[name] < least - _TOLERANCE]
    return [*too_low, "lift"] if lift <= HARMFUL_LIFT + _TOLERANCE else too_low


def rounded(value: float) -> float:
    """To two decimals, but never onto a limit of the verdict that the exact figure did not reach."""
    return _on_side_of(value, round(value + _TOLERANCE, 2)) + 0.0


def shown_total(total: float | None, dimensions: Dimensions) -> float | None:
    """The sum of the dimensions as they are shown, so that a reader can add them up."""
    if total is None:
        return None
    return _on_side_of(total, round(sum(rounded(points or 0.0) for _, points in dimensions), 2))


def _on_side_of(exact: float, shown: float) -> float:
    for limit in (*RECOMMENDED_FROM.values(), *NOT_RECOMMENDED_UNDER.values()):
        if exact < limit - _TOLERANCE <= shown:
            return round(limit - 0.01, 2)
        if shown < limit - _TOLERANCE <= exact:
            return limit
    return round(HARMFUL_LIFT + 0.01, 2) if shown <= HARMFUL_LIFT < exact - _TOLERANCE else shown


def _clamped(points: float) -> float:
    return max(0.0, min(BEST, points))
