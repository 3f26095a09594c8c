"""A review's figures, from one run of the protocol."""

from collections.abc import Callable, Sequence
from statistics import fmean

from evalcore import stats
from evalcore.records.evidence import Evidence
from evalcore.records.review import Deduction, Dimensions, Figures
from evalcore.records.safety import Badge
from evalcore.records.summary import Lift
from evalcore.records.trial import Arm
from evalcore.review import formulas
from evalcore.store.results import Results
from evalcore.wording import count, listing


def without_runs(deductions: Sequence[Deduction], badge: Badge, withheld: str) -> Figures:
    known = Dimensions(portability=formulas.portability_points(deductions), safety=formulas.SAFETY_POINTS[badge])
    return Figures(dimensions=known, withheld=withheld)


def figures_of(results: Results, deductions: Sequence[Deduction], badge: Badge) -> Figures:
    if withheld := _why_withheld(results, badge):
        return without_runs(deductions, badge, withheld)
    means = {arm: formulas.BEST * (stats.mean_score(results.scores(arm)) or 0.0) for arm in formulas.ARMS}
    lift = _lift(results, "without_skill")
    tokens, time = _ratio(results, lambda each: each.usage.tokens), _ratio(results, lambda each: each.seconds)
    loads = [record.evidence.loaded for record in results.of_arm("with_skill") if record.grade]
    dimensions = Dimensions(
        quality=means["with_skill"],
        lift=formulas.lift_points(lift.value),
        trigger=None if None in loads else formulas.BEST * fmean(map(bool, loads)),
        portability=formulas.portability_points(deductions),
        cost=None if tokens is None or time is None else formulas.cost_points((tokens, time)),
        safety=formulas.SAFETY_POINTS[badge],
    )
    figures = Figures(
        dimensions=dimensions,
        lift=lift,
        lift_over_sentence=None if results.lost("one_sentence") else _lift(results, "one_sentence"),
        means=means,
        token_ratio=tokens,
        time_ratio=time,
    )
    if unknown := [formulas.DIMENSION_NAMES[name].lower() for name, points in dimensions if points is None]:
        return _without_total(figures, results, unknown)
    total = sum(points for _, points in dimensions)
    verdict, missed = formulas.decide(total, means["with_skill"], lift.value)
    return figures.replace(total=total, verdict=verdict, missed=missed)


def _without_total(figures: Figures, results: Results, unknown: list[str]) -> Figures:
    """A skill that not even the best total could save is Not recommended, as when all its runs run out of time."""
    assert figures.lift and figures.dimensions.quality is not None
    verdict, missed = formulas.decide(formulas.BEST_TOTAL, figures.dimensions.quality, figures.lift.value)
    withheld = f"The engine did not tell enough to score {listing(unknown)}."
    if timeouts := sum(record.evidence.timed_out for record in results.of_arm("with_skill")):
        withheld = f"With the skill, {count(timeouts, 'run')} ran out of time. {withheld}"
    decided = {"verdict": verdict, "missed": missed} if verdict == "not_recommended" else {}
    return figures.replace(withheld=withheld, **decided)


def _why_withheld(results: Results, badge: Badge) -> str | None:
    if badge == "unsafe":
        return "The skill proved Unsafe while it ran."
    if len(results.run.cases) != formulas.TASKS:
        return f"Only {len(results.run.cases)} of the {formulas.TASKS} tasks were graded."
    empty = [
        f"{case.id} ({arm})"
        for arm in formulas.ARMS
        for case, scores in zip(results.run.cases, results.scores(arm), strict=True)
        if not scores
    ]
    if empty:
        return f"There is no graded run of {listing(empty, 4)}."
    if lost := results.lost("without_skill"):
        return f"The lift is withheld, because {lost}, which is over a fifth."
    leak = results.leak("without_skill") or results.leak("one_sentence")
    return leak and f"The skill could reach a control arm: {leak}."


def _lift(results: Results, control: Arm) -> Lift:
    found = stats.lift(results.scores(control), results.scores("with_skill"))
    assert found
    value, low, high = (formulas.BEST * figure for figure in (found.value, found.low, found.high))
    return Lift(value=value, low=low, high=high, cases=found.cases)


def _ratio(results: Results, measure: Callable[[Evidence], float | None]) -> float | None:
    """Over the tasks for which both arms have a figure, each task counting once."""
    tested = control = 0.0
    arms: tuple[Arm, Arm] = ("with_skill", "without_skill")
    for case in results.run.cases:
        measured = ([measure(each.evidence) for each in results.cell(case.id, arm) if each.grade] for arm in arms)
        with_skill, without = ([value for value in values if value is not None] for values in measured)
        if with_skill and without:
            tested, control = tested + fmean(with_skill), control + fmean(without)
    return tested / control if control else None
