"""The gate's arithmetic: fixed vectors, then a seeded simulation against the figures in docs/reference/editing.md."""

import os
import random
from functools import partial
from itertools import product
from statistics import fmean

import pytest

from evalcore.patch.gate import Gate, Guard
from evalcore.patch.gate_estimate import runs_to_confirm_a_fix
from evalcore.patch.rule import FAIL, PASS, Outcome

BASE = [0.05] * 3 + [0.5] * 2 + [0.95] * 5
FLAKY = [0.5] * 10
FIVE = [0.05] + [0.95] * 4
UPS = [2.25, 6.25, 19.1406, 62.0156]
# The table in docs/reference/editing.md takes 5,000.
EDITS = int(os.environ.get("GATE_EDITS", "1000"))


def play(before, after, *, cached=None, rule=Gate, **options):
    """`before` and `after` give a case's outcome, or None for a run that broke. Also returns each new value of UP."""
    gate, ups = rule(cached or {case: [outcome()] for case, outcome in before.items()}, **options), [1]
    for step in gate.steps():
        gate.record(step, [before[case]() for case in step.incumbent], [after[case]() for case in step.candidate])
        ups += [gate.up] if rule is Gate and gate.up != ups[-1] else []
    return gate, ups[1:]


def fixed(*changes, **options):
    pairs = [*changes, *[(PASS, PASS)] * (10 - len(changes))]
    sides = [{str(case): (lambda outcome=pair[side]: outcome) for case, pair in enumerate(pairs)} for side in (0, 1)]
    return play(*sides, **options)


@pytest.mark.parametrize(
    ("changes", "targets", "verdict", "runs", "ups"),
    [
        ([], [], "no_clear_difference", 10, []),
        ([(FAIL, FAIL)], ["0"], "no_clear_difference", 2, []),
        ([(FAIL, PASS)], ["0"], "better", 27, UPS),
        ([(Outcome(False, 0.6), Outcome(False, 0.8))], ["0"], "better", 27, UPS),
        ([(FAIL, PASS)], [], "better", 27, UPS),
        ([(PASS, FAIL)], [], "worse", 18, []),
        ([(FAIL, PASS), (PASS, FAIL)], ["0"], "trade_off", 26, UPS),
    ],
)
def test_vectors(changes, targets, verdict, runs, ups):
    gate, seen = fixed(*changes, targets=targets)
    assert (gate.verdict, gate.runs) == (verdict, runs)
    assert seen == pytest.approx(ups, abs=1e-4)


@pytest.mark.parametrize("chance", [0.05, 0.5, 0.8])
@pytest.mark.parametrize("stored", [[FAIL], [FAIL] * 9, [FAIL, FAIL, PASS]])
def test_a_bet_on_an_edit_that_does_nothing_gains_nothing_on_average(stored, chance):
    expected = 0
    for pair in product([PASS, FAIL], repeat=2):
        gate = Gate({"a": stored})
        steps = gate.steps()
        gate.record(next(steps), [], [PASS])
        gate.record(next(steps), [pair[0]], [pair[1]])
        assert gate.has_bet
        first, second = (chance if run.passed else 1 - chance for run in pair)
        expected += first * second * gate.up
    assert expected <= 1 + 1e-9


def test_a_missed_target_says_that_the_other_cases_were_not_run():
    gate, _ = fixed((FAIL, FAIL), (PASS, FAIL), targets=["0"])
    assert gate.findings(2) == [
        "The edit makes no clear difference in 0.",
        "The other 9 cases were not run, so nothing is known of what the edit does there.",
    ]


def test_the_guard_alone_proves_no_gain_and_says_how_little_it_checked():
    harmless, harmful = fixed((FAIL, PASS), rule=Guard)[0], fixed((PASS, FAIL), rule=Guard)[0]
    assert (harmless.verdict, harmless.runs, harmless.fixed) == ("no_clear_difference", 10, ())
    assert "ran only once on each case" in harmless.findings(10)[0]
    assert (harmful.verdict, harmful.runs, harmful.broken) == ("worse", 18, ["0"])


def test_a_case_that_may_only_veto_never_vouches():
    gates = [fixed(change, veto_only={"0"})[0] for change in ((FAIL, PASS), (PASS, FAIL))]
    assert [(gate.verdict, gate.runs) for gate in gates] == [("no_clear_difference", 10), ("worse", 18)]


@pytest.mark.parametrize(("limit", "runs"), [(26, 18), (17, 9)])
def test_a_guard_that_does_not_fit_leaves_the_gain_unfinished(limit, runs):
    gate, _ = fixed((FAIL, PASS), targets=["0"], max_runs=limit)
    assert (gate.verdict, gate.runs, gate.gain_shown) == ("unfinished", runs, True)


@pytest.mark.parametrize("targets", [[], ["0"]])
def test_a_case_that_always_breaks_with_the_edit_makes_a_gain_unverified(targets):
    gate, _ = fixed((FAIL, PASS), (PASS, None), targets=targets)
    assert (gate.verdict, gate.uncompared) == ("unverified", ["1"])


def test_a_broken_pair_costs_runs_and_is_not_bet_on():
    outcomes = iter([PASS, None, *[PASS] * 20])
    gate, ups = play({"a": lambda: FAIL}, {"a": lambda: next(outcomes)})
    assert (ups, gate.runs) == (pytest.approx(UPS, abs=1e-4), 11)


def arm(rng, chances):
    return {case: (lambda p=p: PASS if rng.random() < p else FAIL) for case, p in enumerate(chances)}


def simulate(rng, before, after, targets=(), attempt=1):
    incumbent = arm(rng, before)
    cached = {case: [FAIL if case in targets else run()] for case, run in incumbent.items()}
    return play(incumbent, arm(rng, after), attempt=attempt, cached=cached, targets=targets)[0]


def fix(chances, cases=1):
    return [0.95] * cases + chances[cases:]


# The chances before and after, the targets, and the percent called better and mean runs with and without targets.
TABLE = {
    "no-op": (BASE, BASE, [0], (0, 3), (0.6, 23)),
    "no-op, aimed at a flaky case": (BASE, BASE, [3], (0.5, 7), None),
    "no-op, flaky suite": (FLAKY, FLAKY, [0], (0.7, 7), (1.1, 44)),
    "fix 1": (BASE, fix(BASE), [0], (97, 37), (88, 36)),
    "fix 1 of five": (FIVE, fix(FIVE), [0], (99, 21), (91, 19)),
    "fix 3": (BASE, fix(BASE, 3), [0, 1, 2], (99, 34), (99, 35)),
    "fix 1, break 1": (BASE, [*fix(BASE)[:9], 0.05], [0], (1.6, 33), (1.5, 33)),
    "break 1": (BASE, [*BASE[:9], 0.05], [0], (0, 2), (0, 28)),
    "one flaky case fixed": (BASE, [*BASE[:3], 0.95, *BASE[4:]], [3], (61, 38), (29, 32)),
    "diffuse": (FLAKY, [0.65] * 10, [0], (4, 12), (6, 43)),
    "erode": (BASE, fix(BASE)[:3] + [p - 0.9 / 7 for p in BASE[3:]], [0], (82, 52), (74, 49)),
}


@pytest.mark.parametrize(
    ("before", "after", "targets", "expected"),
    [
        pytest.param(before, after, targets, expected, id=f"{name}, {'with' if targets else 'without'} targets")
        for name, (before, after, named, *figures) in TABLE.items()
        for targets, expected in zip((named, []), figures, strict=True)
        if expected
    ],
)
@pytest.mark.slow
def test_simulation(request, before, after, targets, expected):
    rng = random.Random(1)
    gates = [simulate(rng, before, after, targets) for _ in range(EDITS)]
    seen = 100 * fmean(gate.verdict == "better" for gate in gates), fmean(gate.runs for gate in gates)
    print(f"{request.node.callspec.id}: better {seen[0]:.1f}%, {seen[1]:.0f} runs")
    assert seen == pytest.approx(expected, abs=3)


@pytest.mark.slow
def test_simulation_of_five_useless_edits_in_a_row():
    rng, series = random.Random(1), []
    for _ in range(EDITS):
        gates = []
        while len(gates) < 5 and not (gates and gates[-1].verdict == "better"):
            gates.append(simulate(rng, BASE, BASE, [3], attempt=len(gates) + 1))
        series.append((gates[-1].verdict == "better", sum(gate.runs for gate in gates)))
    seen = 100 * fmean(kept for kept, _ in series), fmean(runs for _, runs in series)
    print(f"five in a row: better {seen[0]:.1f}%, {seen[1]:.0f} runs")
    assert seen == pytest.approx((1, 35), abs=3)


def test_a_case_that_moved_in_one_run_is_not_said_to_be_improved():
    gate, _ = fixed((FAIL, PASS), (FAIL, PASS))
    assert gate.findings(gate.runs) == [
        "The edit is better: it improves 0, and no case was seen to break.",
        "It looked better in 1, but that may be chance.",
    ]


@pytest.mark.parametrize(("before", "fixes"), [(FIVE, 1), (BASE, 1), (BASE, 3)])
@pytest.mark.parametrize("aimed", [True, False])
@pytest.mark.slow
def test_the_estimate_covers_most_fixes_without_being_far_off(before, fixes, aimed):
    rng, targets, estimates, runs = random.Random(1), range(fixes if aimed else 0), [], []
    for _ in range(15):
        cached = {case: [PASS if rng.random() < p and case >= fixes else FAIL] for case, p in enumerate(before)}
        failing = [targets] if aimed else [[case] for case, (run,) in cached.items() if not run.passed]
        estimate = runs_to_confirm_a_fix(partial(Gate, cached, targets=targets), cached, failing)
        for _ in range(20):
            gate = play(arm(rng, before), arm(rng, fix(before, fixes)), cached=cached, targets=targets)[0]
            estimates.append(estimate)
            runs.append(gate.runs)
    covered = fmean(estimate >= taken for estimate, taken in zip(estimates, runs, strict=True))
    print(f"estimated {fmean(estimates):.0f} for {fmean(runs):.0f} runs, enough for {covered:.0%}")
    assert covered >= 0.7 and 1 < fmean(estimates) / fmean(runs) < 1.4
