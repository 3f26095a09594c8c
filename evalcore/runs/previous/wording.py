"""What a run found against the earlier version, apart from the lift, in plain words."""

from collections.abc import Iterator

from evalcore.advice import Either, Message
from evalcore.records.previous import Fall
from evalcore.records.summary import Summary
from evalcore.wording import count, listing

_MOST_CASES = 20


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
        confirm = Either("add --fail-on-regression", "give fail_on_regression")
        yield Message("A few trials can differ by chance. To test that with more trials, ", confirm, ".")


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
