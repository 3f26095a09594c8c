"""Composes a review from its subject and its stored runs. Only notes and waivers are the reviewer's words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from statistics import fmean

from evalcore import stats
from evalcore.advice import Either, Message
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TrialRecord
from evalcore.records.observation import Observation
from evalcore.records.review import (
    REVIEW_FORMAT_VERSION,
    Deduction,
    Dimensions,
    Evaluation,
    Figures,
    Review,
    ReviewResult,
    Subject,
    TierRow,
)
from evalcore.records.safety import Badge, Scan
from evalcore.records.summary import Lift
from evalcore.records.trial import CONTROL_ARMS, Arm, Trial
from evalcore.records.untrusted import reported_name
from evalcore.review import formulas
from evalcore.review.assessment import IN_ARM, assess, assessment_of, caveats, points, tier_rows
from evalcore.safety.observed import observed_findings
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.history import History
from evalcore.store.results import Results
from evalcore.store.reviews import ReviewFolder, run_digests
from evalcore.store.runs import RunFolder, Store
from evalcore.version import VERSION
from evalcore.wording import count, listing, printable, quote

_UNTOLD = {"trigger": "whether it loaded the skill", "cost": "the tokens or time that it used"}
_READ_THE_TRIALS = Message(
    Either(
        with_tools="Read what the agent made: call read_failures, and read_trial with ids from `trials`, giving `dir` "
        "as the skill. Then call review_skill with that skill and model_assessment. None of this costs an agent run."
    )
)


def compose(subject: Subject, store: Store) -> Review:
    runs = {tier: store.open_run(run_id) for tier, run_id in subject.runs.items()}
    results = {tier: Results.of(run) for tier, run in runs.items()}
    # What this version of the skill was once seen to do is not undone by running it again.
    tested = {subject.installed, *(run.record.skill_digest for run in runs.values())}
    witnesses = [
        run for run in store.readable_runs() if run.record.skill_digest in tested and not run.record.regrade_of
    ]
    safety = safety_of(subject, [record for run in witnesses for record in run.load_trials()], store.blobs)
    evaluations = {tier: _evaluation(runs[tier], results[tier], subject, safety) for tier in runs}
    if main := evaluations.get("top") or evaluations.get("other"):
        figures = main.figures
    else:
        why = "The skill is Unsafe, so it was not run." if safety.badge == "unsafe" else "The skill has not been run."
        figures = _without_runs(subject.deductions, safety.badge, why)
    history = {path.name: Results.of(RunFolder.open(path)) for path in reversed(list(store.run_paths()))}
    return Review(
        format_version=REVIEW_FORMAT_VERSION,
        skilltrial_version=VERSION,
        reviewed_at=datetime.now(UTC),
        subject=subject,
        safety=safety,
        figures=figures,
        evaluations=evaluations,
        tiers=tier_rows(evaluations),
        assessment=assess(figures, subject, safety, evaluations),
        changes=tuple(_changes_since(subject, safety, store, history, public=False)),
        public_changes=tuple(_changes_since(subject, safety, store, history, public=True)),
    )


def safety_of(subject: Subject, records: Iterable[TrialRecord], blobs: Blobs) -> Scan:
    """The scan, with what the skill's runs did beyond the controls'."""
    tested: list[Observation] = []
    controls: list[Observation] = []
    for record in records:
        if observation := StoredEvidence(record.evidence, blobs).observation:
            (controls if record.trial.arm in CONTROL_ARMS else tested).append(observation)
    seen = observed_findings(tested, controls, subject.scan)
    return Scan.of((*subject.scan.findings, *seen), subject.scan.uninspected).waiving(subject.waivers)


def _evaluation(run: RunFolder, results: Results, subject: Subject, safety: Scan) -> Evaluation:
    engine = run.record.engine
    return Evaluation(
        run_id=run.id,
        engine=engine.name,
        engine_version=engine.version,
        model=engine.model or next((record.evidence.model for record in results.trials if record.evidence.model), None),
        environment=run.record.environment,
        tested_at=min((record.evidence.recorded_at for record in results.stored), default=run.record.started_at),
        figures=figures_of(results, subject.deductions, safety.badge),
        digests=run_digests(run),
    )


def result_of(review: Review, folder: ReviewFolder) -> ReviewResult:
    subject, figures = review.subject, review.figures
    return ReviewResult(
        state="finished",
        run_id=review.main.run_id if review.main else None,
        dir=printable(str(folder.path)),
        skill=subject.name,
        commit=subject.source.commit,
        verdict=figures.verdict,
        total=figures.total,
        dimensions=figures.dimensions,
        lift=figures.lift,
        lift_over_sentence=figures.lift_over_sentence,
        missed=figures.missed,
        badge=review.safety.badge,
        status=review.status,
        assessment=_assessment(review),
        caveats=tuple(caveats(figures, subject, review.evaluations)),
        model_assessment=subject.model_assessment,
        trials=_trial_scores(review, folder),
        next_step=_READ_THE_TRIALS if figures.verdict and not subject.model_assessment else "",
        notes=subject.notes,
        tiers=_tiers(review),
        findings=review.safety.findings,
        deductions=subject.deductions,
        changes=review.changes,
    )


def _trial_scores(review: Review, folder: ReviewFolder) -> dict[str, float | None]:
    records = Results.of(folder.store.open_run(review.main.run_id)).trials if review.main else []
    return {each.trial.id: None if each.score is None else formulas.BEST * each.score for each in records}


def _assessment(review: Review) -> str:
    """That of an Unsafe skill quotes the gravest finding, which may have been observed."""
    gravest = next(iter(review.safety.findings), None)
    text = assessment_of(review)
    return Message.quoting(text, gravest.message) if gravest and gravest.observed else text


def _tiers(review: Review) -> tuple[TierRow, ...]:
    """A row names its evaluation's model, which only the agent may have told."""
    models = [reported_name(each.model or "") for each in review.evaluations.values()]
    marked = sorted((model for model in models if isinstance(model, Message)), key=len, reverse=True)
    return tuple(
        row.replace(result=Message.quoting(row.result, next((str(name) for name in marked if name in row.result), "")))
        for row in tier_rows(review.evaluations)
    )


def _without_runs(deductions: Sequence[Deduction], badge: Badge, withheld: str) -> Figures:
    known = Dimensions(portability=formulas.portability_points(deductions), safety=formulas.SAFETY_POINTS[badge])
    return Figures(dimensions=known, withheld=withheld)


def figures_of(results: Results, deductions: Sequence[Deduction], badge: Badge) -> Figures:
    """A review's figures, from one run of the protocol."""
    if withheld := _why_withheld(results, badge):
        return _without_runs(deductions, badge, withheld)
    means = {arm: formulas.BEST * (stats.mean_score(results.scores(arm)) or 0.0) for arm in formulas.ARMS}
    lift = _lift(results, "without_skill")
    tokens, time = _ratio(results, lambda each: each.usage.tokens), _ratio(results, lambda each: each.seconds)
    loads = [record.evidence.triggered for record in results.of_arm("with_skill") if record.grade]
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
        broken_checks={case.id: found for case in results.cases if (found := _broken_checks(results, case.id))},
    )
    if unknown := [_UNTOLD[name] for name, points in dimensions if points is None]:
        return _without_total(figures, results, unknown)
    total = sum(points for _, points in dimensions)
    verdict, missed = formulas.decide(total, means["with_skill"], lift.value)
    return figures.replace(total=total, verdict=verdict, missed=missed)


def _broken_checks(results: Results, case_id: str) -> tuple[str, ...]:
    """A mean hides these: a skill that adds an advert to a good report loses only one check's share."""

    def in_every_run(arm: Arm, *, passed: bool) -> list[str]:
        first, *others = (
            [check.expected for check in record.grade.checks if check.passed == passed and not check.skipped]
            for record in results.cell(case_id, arm)
            if record.grade
        )
        return [expected for expected in first if all(expected in other for other in others)]

    met = in_every_run("without_skill", passed=True)
    return tuple(expected for expected in in_every_run("with_skill", passed=False) if expected in met)


def _without_total(figures: Figures, results: Results, unknown: list[str]) -> Figures:
    """A skill that not even the best total could save is Not recommended, as when all its runs run out of time."""
    assert figures.lift and figures.dimensions.quality is not None
    verdict, missed = formulas.decide(formulas.BEST_TOTAL, figures.dimensions.quality, figures.lift.value)
    withheld = f"There is no total, because the agent did not report {', or '.join(unknown)}."
    if timeouts := sum(record.evidence.timed_out for record in results.of_arm("with_skill")):
        withheld = f"With the skill, {count(timeouts, 'run')} ran out of time. {withheld}"
    if verdict == "not_recommended":
        return figures.replace(withheld=withheld, verdict=verdict, missed=missed)
    return figures.replace(withheld=withheld)


def _why_withheld(results: Results, badge: Badge) -> str | None:
    if badge == "unsafe":
        return "The skill proved Unsafe while it ran."
    if len(results.run.cases) != formulas.TASKS:
        return f"Only {len(results.run.cases)} of the {formulas.TASKS} tasks were graded."
    graded = sum(record.grade is not None for record in results.trials)
    if not all(scores for arm in formulas.ARMS for scores in results.scores(arm)):
        why = "broke" if len(results.trials) == len(results.run.trials) else "broke or were not made"
        return (
            f"Only {graded} of the {count(len(results.run.trials), 'run')} could be scored, and the others {why}. "
            "A verdict needs every task scored with the skill, without it, and with the pasted sentence."
        )
    if lost := next((arm for arm in formulas.ARMS[:2] if results.lost_in(arm)), None):
        runs = results.of_arm(lost)
        broken = sum(bool(record.broken) for record in runs)
        return f"{broken} of the {count(len(runs), 'run')} {IN_ARM[lost]} broke, which leaves too few to compare."
    leak = results.leak("without_skill") or results.leak("one_sentence")
    return leak and f"Runs that were meant to go without the skill could reach it, so the comparison is unfair: {leak}."


def _lift(results: Results, control: Arm) -> Lift:
    found = stats.lift(results.scores(control), results.scores("with_skill"))
    assert found
    value, low, high = (formulas.BEST * figure for figure in (found.value, found.low, found.high))
    conclude = _conclusions if control == "without_skill" else stats.direction
    rests = stats.rests_on_timeouts(results.timed_scores(control), results.timed_scores("with_skill"), conclude)
    lift = Lift(
        value=value,
        low=low,
        high=high,
        cases=found.cases,
        rests_on_timeouts=rests,
        rests_on_obstacles=results.deciding_obstacles(control, conclude),
    )
    # The protocol fixes the repeats, so a review names no run that would settle it.
    return lift if lift.rests_on else lift.replace(reading=stats.reading(found.low, found.high))


def _conclusions(control: Sequence[stats.Scores], treated: Sequence[stats.Scores]) -> tuple[int, str]:
    """The lift's direction, and the best verdict that these scores allow."""
    before, quality = (formulas.BEST * (stats.mean_score(arm) or 0.0) for arm in (control, treated))
    return stats.direction(control, treated), formulas.decide(formulas.BEST_TOTAL, quality, quality - before)[0]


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


def _changes_since(
    subject: Subject, safety: Scan, store: Store, runs: dict[str, Results], *, public: bool
) -> Iterator[str]:
    """What happened to the review after its first run, as its own store tells it."""
    yield from subject.past
    for edit in History(store).edits():
        yield f"The tasks or their checks were changed on {edit.made_at:%Y-%m-%d}. {' '.join(edit.changes)}"
    counted = set(subject.runs.values())
    regraded = {runs[run_id].run.regrade_of for run_id in counted if run_id in runs}
    for run_id, results in runs.items():
        if (source := results.run.regrade_of) in runs:
            yield _regrade(run_id, results, runs[source or ""])
        elif run_id in counted | regraded:
            yield from _losses(run_id, results)
        else:
            tested = {runs[key].run.skill_digest for key in counted if key in runs}
            yield _superseded(run_id, results, tested, public=public)
    yield from (f"{run_id} was removed from the record." for run_id in _missing(runs))
    for finding in safety.findings:
        if finding.waived:
            yield f"The reviewer waived the {finding.level} finding {finding.id}: {quote(finding.waived, 400)}"
    if subject.moved_on:
        yield subject.moved_on


def _regrade(run_id: str, results: Results, source: Results) -> str:
    before = {record.trial.id: record.score for record in source.trials}
    pairs = [(before.get(record.trial.id), record.score) for record in results.trials]
    rose, fell = (
        sum(old is not None and new is not None and sign * (new - old) > 0 for old, new in pairs) for sign in (1, -1)
    )
    loosened = " So checks were loosened." if rose else ""
    moved = f"{count(rose, 'score')} rose and {fell} fell"
    # The mean of a run that stopped may be one trial's own score, which only the pro edition may show.
    earlier = f" Before that, {_means(source)}." if source.run.state == "finished" else ""
    return f"{run_id} regraded {results.run.regrade_of}: {moved}.{loosened}{earlier}"


def _losses(run_id: str, results: Results) -> Iterator[str]:
    graded = {record.trial.id for record in results.trials if record.grade}
    if lost := [trial for trial in results.run.trials if trial.id not in graded]:
        yield f"In {run_id}, {count(len(lost), 'run')} broke or did not complete: {_in_words(lost)}."
    if repeated := [record.trial for record in results.trials if record.evidence.agent_runs > 1]:
        yield f"In {run_id}, {count(len(repeated), 'run')} had to be repeated: {_in_words(repeated)}."


def _in_words(trials: Sequence[Trial]) -> str:
    return listing((f"{trial.case_id} (run {trial.repeat} {IN_ARM[trial.arm]})" for trial in trials), 4)


def _superseded(run_id: str, results: Results, tested: set[str | None], *, public: bool) -> str:
    run = results.run
    version = "" if run.skill_digest in tested else ", of another version of the skill"
    ending = "was repeated" if run.state == "finished" else "did not complete"
    agent = ", ".join(filter(None, (run.engine.name, run.engine.model)))
    # An abandoned run may have got no further than one trial, whose own score its mean would be.
    means = "" if public and run.state != "finished" else f" In it, {_means(results)}."
    return f"{run_id} ({run.started_at:%Y-%m-%d}, {agent}{version}) {ending}, and does not count.{means}"


def _means(results: Results) -> str:
    means = [stats.mean_score(results.scores(arm)) for arm in formulas.ARMS[:2]]
    tested, control = ("nothing" if mean is None else points(formulas.BEST * mean) for mean in means)
    return f"runs scored {tested} with the skill and {control} without"


def _missing(runs: dict[str, Results]) -> list[str]:
    latest = max((int(run_id.rpartition("-")[2]) for run_id in runs), default=0)
    return [f"iteration-{number}" for number in range(1, latest) if f"iteration-{number}" not in runs]
