"""What a run found against the earlier version, apart from the lift, in plain words."""

from collections import Counter
from collections.abc import Collection, Iterator
from fractions import Fraction
from math import comb

from evalcore.advice import Advice, Either, Message
from evalcore.records.previous import Fall
from evalcore.records.run import RunRecord
from evalcore.records.summary import ArmCounts, Summary
from evalcore.records.trial import PREVIOUS
from evalcore.runs.previous.regressions import ARMS, runs_to_decide
from evalcore.store.results import CaseResults
from evalcore.wording import count, listing

_MOST_CASES = 20
_MOST_FALLS = 5
_SELDOM = Fraction(1, 20)


def changes_in_words(summary: Summary) -> Iterator[str]:
    assert summary.previous
    if summary.previous.state != "differs":
        how = "is the same in" if summary.previous.state == "same" else "did not exist at"
        yield f"The skill {how} {summary.previous.label}, so there was nothing to compare it with."
        return
    yield from verdict_of_check(summary)
    if summary.fixed:
        yield f"Fixed: {listing(summary.fixed, _MOST_CASES)}."
    if summary.improved:
        better = f"Improved, but still failing at times: {listing(summary.improved, _MOST_CASES)}. To see why, "
        yield Message(better, Advice("failures", verb="call"), ".")
    risen = _counts(summary, (*summary.fixed, *summary.improved))
    if doubtful := [key for key, (before, now) in risen.items() if _chance_of_fall(now, before) > _SELDOM]:
        yield f"With so few trials, the rise in {listing(doubtful, _MOST_CASES)} could be chance."
    if summary.regression:
        yield from map(fall_in_words, _falls(summary, "not_confirmed"))
    elif summary.broken:
        yield f"Broken: {listing(summary.broken, _MOST_CASES)}."
        yield from _how_far_they_fell(summary)
    elif _leaves_doubt(summary):
        yield "No case was seen to break."


def _leaves_doubt(summary: Summary) -> bool:
    """Two versions that do alike read as too few trials, and their author mainly wants to know that nothing broke."""
    lift = summary.lift_over_previous
    # A held-out case that broke would not be in `broken`.
    return bool(lift and lift.reading == "too_few_trials" and summary.state == "finished" and not summary.holdout)


def _counts(summary: Summary, case_ids: Collection[str]) -> dict[str, tuple[ArmCounts, ArmCounts]]:
    return {
        case.case_id: (case.arms[PREVIOUS], case.arms["with_skill"])
        for case in summary.cases
        if case.case_id in case_ids
    }


def _how_far_they_fell(summary: Summary) -> Iterator[str]:
    """Only a fall that chance could well have made is put in doubt."""
    counts = _counts(summary, summary.broken)
    falls = [
        f"{key} passed {before.passed} of {count(before.graded, 'trial')} before and {now.passed} of {now.graded} now"
        for key, (before, now) in counts.items()
    ]
    yield f"The case {'; '.join(falls[:_MOST_FALLS])}."
    if doubtful := [key for key, pair in counts.items() if _chance_of_fall(*pair) > _SELDOM]:
        confirm = Either("add --fail-on-regression", "give fail_on_regression")
        doubt = f"With so few trials, the fall in {listing(doubtful)} could be chance."
        yield Message(doubt, " To test that with more trials, ", confirm, ".")


def _chance_of_fall(before: ArmCounts, now: ArmCounts) -> Fraction:
    """Of one at least as large, if the versions were alike: Fisher's exact test, one-sided."""
    passes = before.passed + now.passed
    ways = sum(comb(now.graded, each) * comb(before.graded, passes - each) for each in range(now.passed + 1))
    return Fraction(ways, comb(before.graded + now.graded, passes))


def verdict_of_check(summary: Summary) -> list[str]:
    """Whether `fail_on_regression` passes, and why. It is empty if no two versions were checked."""
    check = summary.regression
    if not check or PREVIOUS not in summary.arms:
        return []
    confirmed, undecided = _falls(summary, "confirmed"), _falls(summary, "undecided")
    if confirmed or summary.state != "stopped":
        if not check.passed:
            return [fall_in_words(fall) for fall in (*confirmed, *undecided)]
        why = "no fall was confirmed" if check.falls else "no case fell far enough to need a second look"
        return [f"The regression check passes: {why}."]
    if not undecided:
        return ["The regression check fails, because the run stopped before its end."]
    cases = listing(dict.fromkeys(map(_case_of, undecided)), _MOST_CASES)
    if all(fall.case_id in summary.broken for fall in undecided):
        return [f"The regression check fails: {cases} did worse than before, and the run stopped before confirming it."]
    return [f"The regression check fails, because the run stopped before it could rule out a regression in {cases}."]


def trials_of_falls(results: CaseResults, summary: Summary) -> Iterator[str]:
    """The passes of each case that fails the check, with the further trials, which no table or score has."""
    falls = (*_falls(summary, "confirmed"), *_falls(summary, "undecided"))
    for case_id in [fall.case_id for fall in falls if fall.case_id and fall.pairs][:_MOST_FALLS]:
        further = [each for each in results.confirming if each.trial.case_id == case_id]
        before, now = (
            Counter(each.status for each in (*results.cell(case_id, arm), *further) if each.trial.arm == arm)
            for arm in ARMS
        )
        yield (
            f'In all, "{case_id}" passed {now["PASS"]} of {count(now["PASS"] + now["FAIL"], "trial")} with this '
            f"version, and {before['PASS']} of {before['PASS'] + before['FAIL']} with the earlier one."
        )


def how_to_finish_check(run: RunRecord, summary: Summary) -> Iterator[str]:
    """CI keeps no folder from which to resume, so the whole run's size is what its owner needs."""
    if not summary.regression or summary.stop_cause != "limit" or _falls(summary, "confirmed"):
        return
    runs = runs_to_decide(run, summary.regression)
    further = runs - sum(not trial.confirming for trial in run.trials)
    of_which = f", of which {further} repeat the cases that did worse" if further else ""
    yield Message(
        f"The whole check takes about {count(runs, 'agent run')}{of_which}. Raise the limit to at least that, as with ",
        Either(f"--max-runs {runs}", f"max_runs {runs}"),
        ".",
    )


def _falls(summary: Summary, verdict: str) -> list[Fall]:
    return [fall for fall in (summary.regression.falls if summary.regression else ()) if fall.verdict == verdict]


def _case_of(fall: Fall) -> str:
    """An id may be an everyday word, such as "both"."""
    return f'"{fall.case_id}"' if fall.case_id else "a held-out case"


def fall_in_words(fall: Fall) -> str:
    case = _case_of(fall)
    seen = f"both versions ran {count(fall.pairs, 'more time')}, and this one did worse in {fall.worse}"
    seen += f" and better in {fall.better}" if fall.better else ""
    if fall.verdict == "confirmed":
        return f"A regression is confirmed in {case}: {seen}."
    if fall.verdict == "not_confirmed":
        return f"No regression is confirmed in {case}: {seen}."
    why = f"{seen}, which is too few to tell" if fall.pairs else "no further trials of both versions were graded"
    return f"A regression could not be ruled out in {case}: {why}."
