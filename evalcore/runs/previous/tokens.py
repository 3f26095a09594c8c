"""How many more tokens a trial takes than with the earlier version."""

from collections.abc import Iterator
from math import sqrt
from statistics import fmean

from evalcore.runs.previous.regressions import ARMS
from evalcore.store.results import CaseResults
from evalcore.wording import count

# A case's counts with the earlier version, and with today's.
_Counts = tuple[list[int], list[int]]


def token_change(results: CaseResults) -> float | None:
    """Mean tokens per trial today less those before, over the cases that tell in both arms."""
    cases = list(_counts(results))
    return round(_change(cases), 1) if cases else None


def like_tokens(results: CaseResults) -> dict[str, float]:
    """The two means whose difference is `token_change`, by arm. It is empty if no trials are alike."""
    cases = list(_counts(results))
    return {arm: fmean(fmean(case[side]) for case in cases) for side, arm in enumerate(ARMS) if cases}


def tokens_in_words(results: CaseResults, *, only_if_clear: bool = False) -> Iterator[str]:
    cases = list(_counts(results))
    if cases and (tokens := round(_change(cases))) and (not only_if_clear or _is_beyond_chance(cases)):
        doubt = "" if _is_beyond_chance(cases) else ", but that may be chance"
        way = "more" if tokens > 0 else "fewer"
        yield f"A trial that loads the skill takes {count(abs(tokens), 'token')} {way} than before{doubt}."


def _counts(results: CaseResults) -> Iterator[_Counts]:
    """A trial that missed the skill or was cut short saves far more than any edit, and would pass for its effect."""
    for case in results.cases:
        before, after = (
            [
                tokens
                for each in results.cell(case.id, arm)
                if each.grade and each.evidence.loaded is not False and not each.evidence.cut_short
                if (tokens := each.evidence.usage.tokens)
            ]
            for arm in ARMS
        )
        if before and after and not case.trigger_only:
            yield before, after


def _change(cases: list[_Counts]) -> float:
    return fmean(fmean(after) - fmean(before) for before, after in cases)


def _is_beyond_chance(cases: list[_Counts]) -> bool:
    """A t test, with the variance between repeats pooled over all cases and both versions."""
    cells = [cell for case in cases for cell in case]
    degrees = sum(len(cell) - 1 for cell in cells)
    if degrees < 2:
        return False
    variance = sum((tokens - fmean(cell)) ** 2 for cell in cells for tokens in cell) / degrees
    error = sqrt(variance * sum(1 / len(cell) for cell in cells)) / len(cases)
    # Within 10% of the t distribution's 97.5th percentile.
    return abs(_change(cases)) > (2 + 4 / degrees) * error
