"""A run's figures in plain words: its answer, and the caveats that go with it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import NamedTuple

from evalcore.advice import Advice, Either, FromAgent, Message
from evalcore.checks.grading import checks_of
from evalcore.records.grade import CheckResult
from evalcore.records.obstacle import AGAINST_LOADING, ALWAYS_TOLD, HEADINGS, Obstacle, ObstacleCause, in_order
from evalcore.records.summary import Holdout, Lift, Rate, Summary, Triggering
from evalcore.records.trial import CONTROL_ARMS, PREVIOUS, Arm
from evalcore.runs.previous.tokens import tokens_in_words
from evalcore.runs.previous.wording import changes_in_words, how_to_finish_check, trials_of_falls, verdict_of_check
from evalcore.runs.settling import compared_scores, how_to_settle, is_complete
from evalcore.stats import TimedScores, reading
from evalcore.store.results import CaseResults, Results
from evalcore.wording import and_list, count, listing, quote, shorten, with_arm

_CHOSEN_ON_THE_WAY = "Each was chosen by how the earlier ones went, so they are no fair measure of the skill."
TRY_BASELINE = Message(
    "To learn whether that beats having no skill, ", Either("add --baseline", "give baseline true"), "."
)
ADD_INSTALLED = Either("add --among installed", 'give among ["installed"]')


class _Verdicts(NamedTuple):
    """What to say of each reading of a lift."""

    higher: str
    lower: str
    little_difference: str
    too_few_trials: str


_AGAINST_NO_SKILL = _Verdicts(
    "The skill helps",
    "The skill does harm",
    "The skill makes little difference on these cases",
    "Too few trials to tell whether the skill helps",
)
_AGAINST_NO_PLUGIN = _Verdicts(*(verdict.replace("skill", "plugin") for verdict in _AGAINST_NO_SKILL))
_AGAINST_ONE_SENTENCE = _Verdicts(
    "The skill beats its one sentence",
    "Its one sentence does better than the skill",
    "Its one sentence does about as well as the skill on these cases",
    "Too few trials to tell whether the skill beats its one sentence",
)


class _Figures(str):
    """A sentence that only gives figures. A page draws those instead."""


class Conclusion(NamedTuple):
    """`headline` is the answer, and the first of the `sentences`. Each of those makes one point."""

    headline: str
    sentences: Sequence[str]
    on_triggering: Sequence[str] = ()

    @property
    def text(self) -> str:
        return Message.joined(" ", self.sentences)

    @property
    def details(self) -> str:
        """For a page, which has its own places for the figures and for triggering."""
        rest = (each for each in self.sentences[1:] if each not in self.on_triggering)
        return " ".join(each for each in rest if not isinstance(each, _Figures))


def conclude(results: Results, summary: Summary, *, again: str = "Running it again") -> Conclusion:
    """Words the figures of `summary`, whose own conclusion is not looked at. `again` opens advice to run more."""
    run, holdout = results.run, summary.holdout
    if run.state == "planned":
        return _led_by_first("Nothing was run.")
    if run.chose_its_trials:
        tried = run.edit_id if run.kind == "gate" else "the skill without each of its sections (an ablation)"
        return _led_by_first(f"These trials tried {tried}.", _CHOSEN_ON_THE_WAY)
    if holdout and not results.cases:
        return _led_by_first(_held_out(results, holdout), *(changes_in_words(summary) if run.previous else ()))
    tested = summary.arms["with_skill"]
    with_what = (
        ("With the plugin" if run.tests_plugin else "With the skill") if run.skill_digest else "With no skill installed"
    )
    if PREVIOUS in run.arms:
        with_what = "With this version"
    noun = "planned trial" if results.confirming else "trial"
    noun = "graded trial" if tested.errors or tested.ungraded else noun
    passes = f"{with_what}, {_passes(results, noun)}."
    if verdict_of_check(summary) and not run.leak:
        passes += f" With the earlier one, {_passes(results, noun, arm=PREVIOUS)}."
    # The comparisons lead, since they are what the run was made for.
    comparable = not all(case.trigger_only for case in results.cases)
    sentences = _comparisons(results, summary, again, comparable=comparable)
    nothing_to_compare = run.previous and run.previous.state != "differs" and len(run.arms) == 1
    sentences.insert(0 if nothing_to_compare else len(sentences), _Figures(passes))
    if further := len(results.confirming):
        sentences.append(f"The scores leave out {count(further, 'further trial')} of cases that did worse.")
    sentences += _next_step(results, summary)
    on_triggering = list(_about_triggering(results, summary))
    if _loading_is_the_answer(summary, comparable=comparable):
        sentences.insert(0, on_triggering[0])
    sentences += [each for each in on_triggering if each not in sentences]
    if holdout:
        sentences.append(_held_out(results, holdout))
    return _led_by_first(*filter(None, sentences))._replace(on_triggering=on_triggering)


def _comparisons(results: Results, summary: Summary, again: str, *, comparable: bool) -> list[str]:
    run = results.run
    sentences: list[str] = []
    if run.previous:
        # The regression check is the answer, whatever the mean over all cases does.
        verdict = verdict_of_check(summary)
        sentences += [*verdict, *trials_of_falls(results, summary), *how_to_finish_check(run, summary)]
        if comparable and PREVIOUS in run.arms:
            sentences += _against_previous(results, summary, again)
        sentences += [each for each in changes_in_words(summary) if each not in sentences]
        sentences += tokens_in_words(results, only_if_clear=bool(verdict))
    if comparable and "without_skill" in run.arms:
        verdicts = _AGAINST_NO_PLUGIN if run.tests_plugin else _AGAINST_NO_SKILL
        sentences += _compare(results, "without_skill", summary.lift, verdicts, again)
    if comparable and "one_sentence" in run.arms:
        sentences += _compare(results, "one_sentence", summary.lift_over_sentence, _AGAINST_ONE_SENTENCE, again)
    return sentences


def _loading_is_the_answer(summary: Summary, *, comparable: bool) -> bool:
    """As it is if nothing else was tested, or if the skill never loaded. A regression still comes first."""
    found = summary.triggering
    if not found or (summary.regression and summary.regression.falls):
        return False
    if comparable:
        return bool(found.recall and not found.recall.loaded and not summary.arms["with_skill"].skill_loaded)
    return bool(found.recall or found.false_trigger_rate)


def _next_step(results: Results, summary: Summary) -> Iterator[str]:
    run, score = results.run, summary.arms["with_skill"].score
    if score == 0:
        yield Message("Before you run more, ", Advice("failures", verb="call"), " to see why, which is free.")
    elif score and len(run.arms) == 1 and not run.previous and run.skill_digest:
        yield TRY_BASELINE


def _passes(results: CaseResults, noun: str, where: str = "", arm: Arm = "with_skill") -> str:
    """Cases that only test triggering are in no score, so their trials are not mixed with those that are."""
    scored, triggering = (results.statuses(arm, trigger_only=kind) for kind in (False, True))
    counts = [(each["PASS"], graded) for each in (scored, triggering) if (graded := each["PASS"] + each["FAIL"])]
    if not counts:
        return f"no trial was graded{where}"
    (passed, graded), *apart = counts
    more = "".join(f", and {part} of {whole} in the cases that only test triggering" for part, whole in apart)
    return f"{passed} of {count(graded, noun)} passed{where}{more}"


def _about_triggering(results: Results, summary: Summary) -> Iterator[str]:
    if summary.triggering:
        yield from _triggering_in_words(summary.triggering)
        if any(record.evidence.triggered and not record.evidence.loaded for record in results.trials):
            yield "A load that failed counts as a load here, since the agent chose the skill."


def _against_previous(results: Results, summary: Summary, again: str) -> list[str]:
    assert summary.previous
    earlier, this = summary.previous.label, f"version ({results.run.tag})" if results.run.tag else "version"
    if summary.previous.source == "run":
        # A run's id means nothing to someone whose agent chose it.
        earlier = "the earlier version"
    lift, is_checked = summary.lift_over_previous, bool(verdict_of_check(summary))
    # The check has trials of its own. A mean over the planned ones that shows nothing would seem to doubt it.
    if is_checked and lift and not lift.rests_on and reading(lift.low, lift.high) not in ("higher", "lower"):
        return []
    subject = f"Over all cases, this {this}" if is_checked else f"This {this}"
    verdicts = _Verdicts(
        f"{subject} is better than {earlier}",
        f"{subject} is worse than {earlier}",
        f"This {this} differs little from {earlier} on these cases",
        f"Too few trials to tell whether this {this} is better or worse than {earlier}",
    )
    return _compare(results, PREVIOUS, lift, verdicts, again)


def _led_by_first(*sentences: str) -> Conclusion:
    return Conclusion(sentences[0], sentences)


def _held_out(results: Results, holdout: Holdout) -> str:
    tested = holdout.arms["with_skill"]
    passed = _passes(results.held_out, "trial", " with the skill")
    broke = f", and {tested.errors} broke" if tested.errors else ""
    found = [
        *([f"the score is {tested.score:.2f}"] if tested.score is not None else []),
        *([f"the lift is {figures(holdout.lift)}"] if holdout.lift else []),
        *([f"the lift over the earlier version is {figures(over)}"] if (over := holdout.lift_over_previous) else []),
    ]
    there = f" There {'; '.join(found)}." if found else ""
    return _Figures(f"In {count(holdout.cases, 'held-out case')}, counted separately, {passed}{broke}.{there}")


def figures(lift: Lift) -> str:
    return numbers(lift) + (f" ({lift.remark})" if lift.remark else "")


def decided_by_time_limit(measure: str, lift: Lift, sides: Mapping[str, Sequence[TimedScores]]) -> str:
    """What is said in place of a verdict. `sides` has the compared scores, by words such as "with the skill"."""
    shared = [all(pair) for pair in zip(*sides.values(), strict=True)]
    scores = {name: list(chain.from_iterable(compress(cases, shared))) for name, cases in sides.items()}
    timeouts = " and ".join(
        f"{own.count(None)} of {count(len(own), 'trial')} {name}" for name, own in scores.items() if None in own
    )
    decided = "decided" if any(set(own) == {None} for own in scores.values()) else "may have decided"
    return (
        f"The time limit {decided} this result: {timeouts} ran out of time, and such a trial scores 0. "
        f"{difference_in_words(measure, lift)} Raise timeout_seconds and run again, unless speed is what you test."
    )


def decided_by_obstacles(
    measure: str, lift: Lift, sides: Mapping[str, Sequence[Sequence[tuple[float, ObstacleCause | None]]]]
) -> str:
    """Like `decided_by_time_limit`, for causes that lie in the surroundings."""
    shared = [all(pair) for pair in zip(*sides.values(), strict=True)]
    met = {name: [cause for case in compress(cases, shared) for _, cause in case] for name, cases in sides.items()}
    sentences = [
        "The test setup may have decided this result.",
        *(_how_often(cause, met) for cause in lift.rests_on_obstacles),
        *(["Timeouts may have decided it too."] if lift.rests_on_timeouts else []),
        difference_in_words(measure, lift),
        "Unless that is what you test, fix the setup and run again before you judge the skill.",
    ]
    return " ".join(sentences)


def _how_often(cause: ObstacleCause, met: Mapping[str, Sequence[ObstacleCause | None]]) -> str:
    counts = (f"{own.count(cause)} of {count(len(own), 'trial')} {name}" for name, own in met.items() if own)
    return f"{HEADINGS[cause]} ({cause}): {', '.join(counts)}."


def numbers(lift: Lift) -> str:
    return f"{lift.value:+z.2f}, 95% interval {lift.low:+z.2f} to {lift.high:+z.2f}"


def difference_in_words(measure: str, lift: Lift) -> str:
    return (
        f"The {measure} is {lift.value:+z.2f} over {count(lift.cases, 'case')}. "
        f"Allowing for chance, it is between {lift.low:+z.2f} and {lift.high:+z.2f} (95% interval)."
    )


def _compare(results: Results, control: Arm, lift: Lift | None, verdicts: _Verdicts, again: str) -> list[str]:
    no_result = f"There is no comparison with the trials {with_arm(control)}"
    if leak := results.leak(control):
        return [f"{no_result}, because the skill could reach those too: {leak}."]
    if lost := results.lost(control):
        return [f"{no_result}, because {lost}, which is over a fifth. The rest could mislead."]
    if lift is None:
        return [f"{no_result}, because no case was graded on both sides."]
    measure, arms = "lift" if control == "without_skill" else "difference", ("with_skill", control)
    if lift.rests_on_obstacles:
        return [decided_by_obstacles(measure, lift, {with_arm(arm): results.obstructed_scores(arm) for arm in arms})]
    if lift.rests_on_timeouts:
        return [decided_by_time_limit(measure, lift, {with_arm(arm): results.timed_scores(arm) for arm in arms})]
    verdict = verdicts._asdict()[reading(lift.low, lift.high)]
    before, after = compared_scores(results.scores(control), results.scores("with_skill"))
    ours, theirs = {"without_skill": ("with it", "without it"), PREVIOUS: ("now", "before")}.get(
        control, ("with the skill", with_arm(control))
    )
    if not (before or after):
        verdict = "Every compared trial failed on both sides"
    return [
        f"{verdict}: the score is {after:.2f} {ours} and {before:.2f} {theirs}.",
        _Figures(difference_in_words(measure, lift)),
        *(how_to_settle(lift, again) if after and is_complete(results) else ()),
    ]


def loads_in_words(rate: Rate, *, wanted: bool) -> str:
    return (
        f"{rate.loaded} of {count(rate.trials, 'trial')} where it should{'' if wanted else ' not'} "
        f"({rate.value:.0%}, 95% interval {rate.low:.0%} to {rate.high:.0%})"
    )


def _triggering_in_words(found: Triggering) -> Iterator[str]:
    """The first sentence can stand alone as a run's answer."""
    rates = {"where it should": found.recall, "where it should not": found.false_trigger_rate}
    if loads := {where: rate for where, rate in rates.items() if rate}:
        counts = (f"{rate.loaded} of {count(rate.trials, 'trial')} {where}" for where, rate in loads.items())
        instead = Message(" Loaded in its place: ", _with_times(found.instead), ".") if found.instead else ""
        yield Message(f"The skill loaded in {', and in '.join(counts)}.", instead)
        ranges = (f"{rate.low:.0%} to {rate.high:.0%} of the time {where}" for where, rate in loads.items())
        yield f"Allowing for chance, it loads {', and '.join(ranges)} (95% interval)."
    if loads and found.neighbours:
        yield f"It was tested among {count(found.neighbours, 'other skill')}."
    elif loads and found.neighbours == 0:
        yield Message("It was tested alone. To see whether your other skills take its prompts, ", ADD_INSTALLED, ".")
    if found.errors:
        yield f"That leaves out {count(found.errors, 'trial')} that broke or did not finish."
    if others := Counter(found.other_skills) - Counter(found.instead):
        harmless = "Other skills loaded beside it or on prompts not meant for it, which is no fault: "
        yield Message(harmless, _with_times(others), ".")


def _with_times(skills: Mapping[str, int]) -> str:
    return listing(Message(FromAgent(name), f" ({count(times, 'time')})") for name, times in skills.items())


def caveats(results: Results) -> Iterator[str]:
    """What a reader should know before trusting the run's figures."""
    yield from _obstacles(results.overall)
    yield from _loading(results.overall)
    yield from _losses(results)
    yield from _declined(results.overall)
    yield from trial_notes(results)
    if idle := always_passed(results):
        named = listing(f"{case_id} ({shorten(name, 80)})" for case_id, name in idle)
        yield f"These checks passed every time, with the skill and without, so they show nothing about it: {named}."
    if sources := [
        record.reused_from for record in results.stored if record.reused_from and results.run.kind != "regrade"
    ]:
        reused = f"{count(len(sources), 'trial')} from {listing(dict.fromkeys(sources))}"
        again = Message("To run them again, ", Either("add --fresh", "give fresh true"), ".")
        yield Message(f"Reused {reused} for the comparison, graded by today's checks. ", again)
    if retried := sum(len(record.evidence.discarded) for record in results.overall.trials):
        yield f"{count(retried, 'attempt')} broke or timed out and had a retry. Only a trial's last attempt is graded."
    for arm in CONTROL_ARMS:
        if arm in results.run.arms and (leak := results.overall.leak(arm)):
            # Without a sandbox, the copy may be the author's only one.
            remedy = (
                "To get a lift, choose an environment.type that hides your files, such as sandbox or confined. If "
                "the copy is among the case's files, remove it there."
                if results.run.environment == "none"
                else "Remove that copy to get a lift."
            )
            yield f"The skill could reach the trials {with_arm(arm)} too: {leak}. {remedy}"


def always_passed(results: CaseResults) -> list[tuple[str, str]]:
    """Case ids and names of the checks that cannot tell the skill from no skill. Guards are not meant to."""
    found = []
    for case in results.cases:
        with_skill, without = (_check_results(results, case.id, arm) for arm in ("with_skill", "without_skill"))
        if with_skill and without:
            checks = checks_of(case, "without_skill")
            # The others have no weight, and no result in a control arm.
            trials = [[result for result in each if result.weight] for each in (*with_skill, *without)]
            only_guards = all(check.guard for check in checks)
            found += [
                (case.id, check.name)
                for index, check in enumerate(checks)
                if (only_guards or not check.guard) and all(each[index].passed for each in trials)
            ]
    return found


def _check_results(results: CaseResults, case_id: str, arm: Arm) -> list[tuple[CheckResult, ...]]:
    return [record.grade.checks for record in results.cell(case_id, arm) if record.grade and record.grade.checks]


def trial_notes(results: CaseResults) -> Iterator[str]:
    """A limit that only one arm runs into may be what makes the lift, so each note says which arms it is about."""
    arms = {arm: [each.evidence.notes for each in results.trials if each.trial.arm == arm] for arm in results.run.arms}
    for note in list(dict.fromkeys(note for record in results.trials for note in record.evidence.notes))[:8]:
        counts = (
            f"{sum(note in notes for notes in own)} of {count(len(own), 'trial')} {with_arm(arm)}"
            for arm, own in arms.items()
            if own
        )
        everywhere = all(note in record.evidence.notes for record in results.trials)
        yield note if everywhere else Message(note, f" That applies to {and_list(counts)}.")


def _obstacles(results: CaseResults) -> Iterator[str]:
    """A failed load is told even where the trial passed, as a trigger-only one does. So is an unmatched call."""
    met: dict[str, list[ObstacleCause | None]] = {with_arm(arm): [] for arm in results.run.arms}
    examples: dict[ObstacleCause, Obstacle] = {}
    # A held-out case has no example to give.
    for record in sorted(results.trials, key=lambda each: each.trial.case_id in results.hidden_ids):
        told = [each for each in record.evidence.obstacles if each.cause in ALWAYS_TOLD]
        failed_load = next((each for each in told if each.cause == "load_failed"), None)
        found = failed_load or results.obstacle(record) or next(iter(told), None)
        if record.grade:
            met[with_arm(record.trial.arm)].append(found.cause if found else None)
            if found:
                examples.setdefault(found.cause, found)
    for cause in in_order(examples):
        example = examples[cause]
        stop = "" if example.evidence.endswith((".", "?", "!")) else "."
        seen = Message(" For example: ", FromAgent(quote(example.evidence, 300)), stop) if example.evidence else ""
        yield Message(_how_often(cause, met), seen, " ", example.advice)


def _loading(results: CaseResults) -> Iterator[str]:
    expected = results.only(case.id for case in results.cases if case.should_trigger is not False)
    known = [record for record in expected.of_arm("with_skill") if record.grade and record.evidence.loaded is not None]
    # No description could have helped where an obstacle kept the skill out.
    known = [record for record in known if not any(each.cause in AGAINST_LOADING for each in record.evidence.obstacles)]
    if late := [record for record in known if record.evidence.timed_out and not record.evidence.loaded]:
        yield (
            f"Time ran out before the skill was loaded in {count(len(late), 'trial')}. "
            "Raise timeout_seconds before you judge its name and description."
        )
    known = [record for record in known if record.evidence.loaded or not record.evidence.cut_short]
    loaded_in = {record.trial.case_id for record in known if record.evidence.loaded}
    # A case that passes without the skill may be a near miss, where it should stay unloaded.
    failed = [record.trial.case_id for record in known if record.status == "FAIL"]
    never = dict.fromkeys(case_id for case_id in failed if case_id not in loaded_in)
    if results.run.tests_plugin:
        if never:
            yield f"Nothing of the plugin was loaded in: {listing(never)}. Look at its hooks and its descriptions."
    elif known and not loaded_in:
        yield "The skill was never loaded, so its body had no part in these results. Look at its name and description."
    elif never:
        yield f"The skill was never loaded in: {listing(never)}. Look at its name and description."


def _declined(results: CaseResults) -> Iterator[str]:
    for cause, what in (("refusal", "The provider refused"), ("context_overflow", "The context overflowed in")):
        arms = Counter(
            record.trial.arm
            for record in results.trials
            if record.status == "FAIL" and record.evidence.declined and record.evidence.declined.cause == cause
        )
        if arms:
            trials = listing(f"{count(number, 'trial')} {with_arm(arm)}" for arm, number in arms.items())
            yield f"{what} {trials}. Such trials count as failed."


def _losses(results: Results) -> Iterator[str]:
    run, overall = results.run, results.overall
    missing = len(run.trials) - len(overall.trials) - len(overall.confirming)
    if run.state != "planned" and missing:
        yield f"Partial report: {missing} of {count(len(run.trials), 'trial')} did not finish."
    lost = any(
        record.evidence.broken and record.evidence.broken.transient for record in (*overall.trials, *overall.confirming)
    )
    if run.state != "planned" and (missing or lost) and results.folder and run.kind == "run":
        resume = Either("add --resume", "give resume true")
        where = " That needs this run's folder, which a new CI job lacks." if run.fail_on_regression else ""
        yield Message(
            "To run only the trials that are missing or were lost to an outage or a refused key, ", resume, ".", where
        )
    if ungraded := sum(not record.outcome and not record.reused_from for record in results.stored):
        yield f"{count(ungraded, 'trial')} ended without being graded. To grade them, run skilltrial regrade."
    for arm in run.arms:
        if (broke := results.lost_in(arm)) and any(results.scores(arm)):
            no_lift = ", and no lift is given" if len(run.arms) > 1 else ""
            yield f"{broke}, which is over a fifth. That score comes from the other trials alone{no_lift}."
        if (broke := results.held_out.lost_in(arm)) and len(run.arms) > 1:
            yield f"Among the held-out cases, {broke}, which is over a fifth, so no lift is given there."
    for arm in [arm for arm in run.arms if arm in (*CONTROL_ARMS, PREVIOUS) and not results.lost(arm)]:
        pairs = list(zip(overall.cases, overall.scores("with_skill"), overall.scores(arm), strict=True))
        lopsided = [case.id for case, tested, control in pairs if bool(tested) != bool(control)]
        if lopsided and any(tested and control for _, tested, control in pairs):
            yield (
                f"The comparison with the trials {with_arm(arm)} leaves out the cases that were graded on only one "
                f"side: {listing(lopsided)}."
            )
