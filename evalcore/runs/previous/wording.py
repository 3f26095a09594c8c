"""What a run found against the earlier version, apart from the lift, in plain words."""

from collections.abc import Iterator
from fractions import Fraction
from math import comb

from evalcore.advice import Either, Message
from evalcore.records.previous import Fall
from evalcore.records.summary import ArmCounts, Summary
from evalcore.records.trial import PREVIOUS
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
    if summary.fixed:
        yield f"Fixed: {listing(summary.fixed, _MOST_CASES)}."
    if summary.broken:
        yield f"Broken: {listing(summary.broken, _MOST_CASES)}."
    if (check := summary.regression) and check.passed and not check.falls and summary.state == "finished":
        yield "No regression was found: no case fell far enough to need a second look."
    yield from map(fall_in_words, check.falls if check else ())
    if summary.broken and not check:
        yield from _how_far_they_fell(summary)


def _how_far_they_fell(summary: Summary) -> Iterator[str]:
    """Only a fall that chance could well have made is put in doubt."""
    counts = {
        case.case_id: (case.arms[PREVIOUS], case.arms["with_skill"])
        for case in summary.cases
        if case.case_id in summary.broken
    }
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


def confirmed_in_words(summary: Summary) -> list[str]:
    falls = summary.regression.falls if summary.regression else ()
    return [fall_in_words(fall) for fall in falls if fall.verdict == "confirmed"]


def fall_in_words(fall: Fall) -> str:
    case = fall.case_id or "a held-out case"
    seen = f"both versions ran {count(fall.pairs, 'more time')}, and this one did worse in {fall.worse}"
    seen += f" and better in {fall.better}" if fall.better else ""
    if fall.verdict == "confirmed":
        return f"A regression is confirmed in {case}: {seen}."
    if fall.verdict == "not_confirmed":
        return f"No regression is confirmed in {case}: {seen}."
    why = f"{seen}, which is too few to tell" if fall.pairs else "no further trials of both versions were graded"
    return f"A regression could not be ruled out in {case}: {why}."
