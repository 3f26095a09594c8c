"""How many repeats a run needs and what it can show, going by stored trials, before any of its own are made."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from evalcore.advice import Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.records.run import CaseRecord
from evalcore.records.summary import Estimate
from evalcore.records.trial import TrialSpec
from evalcore.runs.input_changes import Frozen
from evalcore.runs.plan import Plan
from evalcore.runs.power import AUTO_REPEATS, ENOUGH_CHANCE, Forecast, detectable_lift
from evalcore.runs.reuse import readable_trial
from evalcore.runs.setup import RunSetup
from evalcore.runs.trial_cost import typical_trial
from evalcore.store.blobs import Digests
from evalcore.store.runs import RunFolder
from evalcore.wording import count

_USUAL_REPEATS = 3
# Enough to plan by, and a large store does not slow a dry run down.
_MOST_READ = 20
# A run is planned for each of these that it has.
_COMPARED_WITH = {"without_skill": "no skill", "previous": "the previous version", "one_sentence": "one sentence"}
_EARLIER = "with_skill, in any version"

# By case and arm.
_Scores = Mapping[tuple[str, str], Sequence[float]]


@dataclass(frozen=True)
class _Design:
    """A comparison with the arm `control` over so many `cases`. It has a `forecast` if enough trials are stored."""

    control: str
    cases: int
    forecast: Forecast | None
    by_earlier_version: bool = False

    @classmethod
    def of(cls, control: str, cases: Collection[str], stored: _Scores) -> "_Design":
        before = [stored[key, control] for key in cases]
        after = own = [stored[key, "with_skill"] for key in cases]
        # An earlier version is a fair guess at the lift over no skill, and none at the lift over that very version.
        if control != "previous":
            after = [stored[key, "with_skill"] or stored[key, _EARLIER] for key in cases]
        known = sum(bool(a and b) for a, b in zip(before, after, strict=True))
        return cls(control, len(cases), Forecast.of(before, after) if 2 * known >= len(cases) else None, after != own)


def _designs(setup: RunSetup, plan: Plan) -> list[_Design]:
    """One for each lift that the run gives."""
    controls = [name for name in _COMPARED_WITH if any(arm.name == name for arm in setup.arms)]
    cases = {
        key: case for key, case in plan.cases.items() if case.checks and not case.holdout and key not in plan.unrunnable
    }
    if not (controls and cases):
        return []
    stored = _stored_scores(setup, plan, cases)
    return [_Design.of(control, cases, stored) for control in controls]


def with_chosen_repeats(setups: Sequence[RunSetup]) -> list[RunSetup]:
    """Settles `repeats: auto` for the runs of one command, which share their limits."""
    plans = [replace(setup, repeats=1).plan(Digests()) for setup in setups]
    most = _most_repeats(setups, plans)
    return [
        _chosen(setup, plan, most) if setup.options.repeats == "auto" else setup
        for setup, plan in zip(setups, plans, strict=True)
    ]


def _chosen(setup: RunSetup, plan: Plan, most: int) -> RunSetup:
    usual = min(_USUAL_REPEATS, most)
    designs = _designs(setup, plan)
    if not any(design.forecast for design in designs):
        return replace(setup, repeats=usual)
    needed = [design.forecast.fewest_repeats() if design.forecast else None for design in designs]
    # Controls that did badly by chance would both shorten the run and widen its lift, so none is reused.
    fresh = replace(setup.options, fresh=True)
    return replace(setup, repeats=max(each if each and each <= most else usual for each in needed), options=fresh)


def _most_repeats(setups: Sequence[RunSetup], plans: Sequence[Plan]) -> int:
    """The most that every run can have within the limits, and at least 1. A resumed run counts like a new one."""
    budget = setups[0].policy.limits.budget
    trials = [
        (len(plan.to_execute), typical_trial(s.harness.engine.spec, s.store))
        for s, plan in zip(setups, plans, strict=True)
    ]
    per_repeat = [
        (budget.max_runs, sum(number for number, _ in trials)),
        (budget.max_tokens, sum(number * (each.tokens_with_judges or 0) for number, each in trials)),
        (budget.max_cost, sum(number * (each.cost_usd or 0) for number, each in trials)),
    ]
    allowed = (
        int(limit / used + 1e-9)
        for limit, used in per_repeat
        if limit is not None and used and limit < used * AUTO_REPEATS[-1]
    )
    return max(1, min(allowed, default=AUTO_REPEATS[-1]))


def with_design(estimate: Estimate, setup: RunSetup, plan: Plan) -> Estimate:
    """Adds what a new run of this plan can show."""
    auto, repeats = setup.options.repeats == "auto", setup.repeats
    if not (designs := _designs(setup, plan)):
        no_lift = f"This run has no baseline or earlier version to plan by, so it has {count(repeats, 'repeat')}."
        return estimate.replace(design=no_lift) if auto else estimate
    chances = {design.control: design.forecast.chance_of_answer(repeats) for design in designs if design.forecast}
    estimate = estimate.replace(
        chance_of_answer=min(chances.values()) if len(chances) == len(designs) else None,
        detectable_lift=detectable_lift(designs[0].cases, repeats),
    )
    return estimate.replace(design=Message.joined(" ", _in_words(designs, chances, estimate, repeats, auto=auto)))


def _in_words(
    designs: Sequence[_Design], chances: Mapping[str, float], estimate: Estimate, repeats: int, *, auto: bool
) -> Iterator[str]:
    these = count(repeats, "repeat")
    if any(design.forecast for design in designs):
        for design in sorted(designs, key=lambda each: each.forecast is not None):
            yield from _outlook(design, chances, repeats, auto=auto)
        if auto:
            yield "Those trials were used to choose the repeats, so they are not reused: that would bias the result."
    elif auto:
        limited = ", which is the most that the limits allow" if repeats < _USUAL_REPEATS else ""
        yield f"There are too few earlier trials to choose the repeats by, so the run has {these}{limited}."
    if (estimate.chance_of_answer or 0.0) < ENOUGH_CHANCE:
        if repeats == 1 and not auto:
            yield "One repeat is enough to try the cases and read their outputs, but seldom to measure the skill."
        size = f"With {count(designs[0].cases, 'scored case')} and {these}"
        if estimate.detectable_lift is None:
            yield f"{size}, no difference could be told from chance, however large. Add repeats or cases."
        else:
            yield f"{size}, the scores (0 to 1) must differ by about {estimate.detectable_lift:.2f} to show clearly."


def _outlook(design: _Design, chances: Mapping[str, float], repeats: int, *, auto: bool) -> Iterator[str]:
    showing = f"the chance of showing a difference from {_COMPARED_WITH[design.control]}"
    if not design.forecast:
        yield f"Too few trials are stored to tell {showing}."
        return
    chance = chances[design.control]
    source = "earlier trials, some of an older version" if design.by_earlier_version else "earlier trials"
    percent = "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"about {chance:.0%}"
    yield f"Going by {source}, {showing} with {count(repeats, 'repeat')} is {percent}."
    if chance < ENOUGH_CHANCE:
        yield from _what_would_do(design.forecast.fewest_repeats(), repeats, auto=auto)


def _what_would_do(needed: int | None, repeats: int, *, auto: bool) -> Iterator[str]:
    enough = f"It takes {needed} repeats to reach {ENOUGH_CHANCE:.0%}"
    if needed is None:
        yield f"No number of repeats up to {AUTO_REPEATS[-1]} brings it to {ENOUGH_CHANCE:.0%}."
    elif needed > repeats and auto:
        yield f"{enough}, which the limits do not allow."
    elif needed > repeats:
        yield Message(f"{enough}. To have them chosen for you, use ", Argument("repeats", "auto"), ".")


def _stored_scores(setup: RunSetup, plan: Plan, cases: Mapping[str, CaseRecord]) -> _Scores:
    """The newest scores under today's checks, from every trial whose agent was given what this arm's will be.

    The stored arm's name does not matter, so a gate's trials of the edit that was kept count for `with_skill`.
    They were chosen on the way, which rules them out for a lift and not for a plan.
    """
    arms_given: dict[tuple[str, Hashable], set[str]] = defaultdict(set)
    for trial in plan.trials:
        if trial.arm in (*_COMPARED_WITH, "with_skill"):
            arms_given[trial.case_id, _given(plan.specs[trial.spec])].add(trial.arm)
    frozen = Frozen(setup.store.blobs)

    @cache
    def given_in(digest: str) -> Hashable:
        with suppress(SkilltrialError, OSError, ValueError):
            return _given(frozen.spec(digest))
        return None

    scores: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    read: Counter[tuple[str, str]] = Counter()
    for run, same_cases in _comparable_runs(setup, cases):
        for trial in (each for each in run.record.trials if each.case_id in same_cases):
            arms = arms_given.get((trial.case_id, given_in(trial.spec)), set())
            arms = arms | {_EARLIER} if trial.arm == "with_skill" else arms
            cells = [(trial.case_id, arm) for arm in arms if read[trial.case_id, arm] < _MOST_READ]
            record = readable_trial(run, trial) if cells else None
            if record and record.score is not None and not record.evidence.leak:
                read.update(cells)
                for cell in cells:
                    scores[cell].setdefault(record.evidence.id, record.score)
    return defaultdict(list, {cell: list(by_evidence.values()) for cell, by_evidence in scores.items()})


def _comparable_runs(setup: RunSetup, cases: Mapping[str, CaseRecord]) -> Iterator[tuple[RunFolder, set[str]]]:
    """The runs on this engine and model, each with the ids of the cases that are still as they were in it."""
    engine = setup.harness.engine.spec
    for run in setup.store.runs("run", "regrade", "gate", skill_name=setup.suite.skill_name, skip_damaged=True):
        if (run.record.engine.name, run.record.engine.model) == (engine.name, engine.model):
            pairs = ((then, cases[then.id]) for then in run.record.cases if then.id in cases)
            yield run, {now.id for then, now in pairs if now.has_task_of(then) and now.graded_like(then)}


def _given(spec: TrialSpec) -> Hashable:
    return spec.sentence, frozenset(skill.tree for skill in spec.skills if skill.tree)
