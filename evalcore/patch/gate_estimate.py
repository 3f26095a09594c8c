"""How many agent runs a rule is likely to take, found by playing it on outcomes that are drawn from the stored ones."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean

from evalcore.patch.rule import FAIL, PASS, Outcome, Rule

Stored = Mapping[str, Sequence[Outcome]]

_PLAYS = 100
# People set their limits by the estimate, and a limit that is a little too low wastes all that was spent.
_SHARE_COVERED = 0.8
# The weight of a coin toss among a case's stored runs, since a few that agree do not show that the next one will.
_DOUBT = 0.2
_FIX_HOLDS = 0.95


def runs_if_nothing_changes(
    new_rule: Callable[[], Rule], stored: Stored, failing: Collection[str] = ()
) -> tuple[int, int]:
    """The mean, and a number that is probably enough. A case with nothing stored passes, unless it is `failing`."""
    rng = random.Random(0)
    runs = [_play(new_rule(), stored, failing, (), rng).runs for _ in range(_PLAYS)]
    return round(fmean(runs)), _covering(runs)


def runs_to_confirm_a_fix(new_rule: Callable[[], Rule], stored: Stored, fixes: Sequence[Collection[str]]) -> int:
    """Each of `fixes` has cases that the edit may fix. A gate that misses the fix ends early, and is left out."""
    rng = random.Random(0)
    played = [_play(new_rule(), stored, fix, fix, rng) for fix in rng.choices(fixes, k=_PLAYS)]
    confirming = [rule for rule in played if rule.verdict in ("better", "unfinished")]
    return _covering([rule.runs for rule in confirming or played])


def runs_without_chance(rule: Rule, stored: Stored, fixed: Collection[str]) -> int:
    """If the cases in `fixed` always fail before the edit and pass with it, and no other case ever varies."""

    def outcomes(cases: Sequence[str], if_fixed: Outcome) -> list[Outcome]:
        return [if_fixed if case in fixed else next(iter(stored[case]), PASS) for case in cases]

    for step in rule.steps():
        rule.record(step, outcomes(step.incumbent, FAIL), outcomes(step.candidate, PASS))
    return rule.runs


def _covering(runs: Sequence[int]) -> int:
    return sorted(runs)[int(_SHARE_COVERED * len(runs))]


def _play(rule: Rule, stored: Stored, failing: Collection[str], fixed: Collection[str], rng: random.Random) -> Rule:
    def before(case: str) -> Outcome:
        runs = stored[case] or [FAIL if case in failing else PASS]
        return rng.choice([PASS, FAIL] if rng.random() < _DOUBT / (len(runs) + _DOUBT) else runs)

    def after(case: str) -> Outcome:
        return (PASS if rng.random() < _FIX_HOLDS else FAIL) if case in fixed else before(case)

    for step in rule.steps():
        rule.record(step, list(map(before, step.incumbent)), list(map(after, step.candidate)))
    return rule
