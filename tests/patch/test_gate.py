"""The gate's arithmetic: fixed vectors, then a seeded simulation against the figures in docs/gate.md."""

import random
from statistics import fmean

import pytest

from evalcore.patch.gate import Gate, Outcome, usual_budget

PASS, FAIL = Outcome(True, 1.0), Outcome(False, 0.0)
BASE = [0.05] * 3 + [0.5] * 2 + [0.95] * 5
FLAKY = [0.5] * 10


def play(before, after, *, attempt=1, budget=None, veto_only=(), cached=None):
    """`before` and `after` give a case's outcome, or None for a run that broke. Also returns UP after each round."""
    cached = cached or {case: [outcome()] for case, outcome in before.items()}
    gate, ups = Gate(cached, attempt, budget or usual_budget(len(before)), veto_only), []
    for step in gate.steps():
        gate.record(
            step, {case: before[case]() for case in step.incumbent}, {case: after[case]() for case in step.candidate}
        )
        ups += [gate.up] if step.kind == "round" else []
    return gate, ups


def fixed(*changes, **options):
    pairs = [*changes, *[(PASS, PASS)] * (10 - len(changes))]
    sides = [{str(case): (lambda outcome=pair[side]: outcome) for case, pair in enumerate(pairs)} for side in (0, 1)]
    return play(*sides, **options)


@pytest.mark.parametrize(
    ("changes", "verdict", "runs", "ups"),
    [
        ([], "no_clear_difference", 10, []),
        ([(FAIL, PASS)], "better", 44, [1.5, 2.5, 4.375, 7.875, 14.4375, 26.8125, 50.2734]),
        ([(PASS, FAIL)], "worse", 22, []),
        ([(FAIL, PASS), (PASS, FAIL)], "trade_off", 36, [1.5]),
        ([(Outcome(False, 0.6), Outcome(False, 0.8))], "better", 50, [1.32, 1.8832]),
    ],
)
def test_vectors(changes, verdict, runs, ups):
    gate, seen = fixed(*changes)
    assert (gate.verdict, gate.runs) == (verdict, runs)
    assert seen[: len(ups)] == pytest.approx(ups, abs=1e-4)


def test_a_case_that_may_only_veto_never_vouches():
    assert [
        (gate.verdict, gate.runs)
        for gate, _ in (fixed((FAIL, PASS), veto_only={"0"}), fixed((PASS, FAIL), veto_only={"0"}))
    ] == [
        ("no_clear_difference", 10),
        ("worse", 22),
    ]


def test_a_sweep_that_does_not_fit_leaves_the_gain_unfinished():
    gate, _ = fixed((FAIL, PASS), budget=43)
    assert (gate.verdict, gate.runs, gate.gain_shown) == ("unfinished", 24, True)


def test_a_case_that_always_breaks_with_the_edit_makes_a_gain_unverified():
    gate, _ = fixed((FAIL, PASS), (PASS, None))
    assert (gate.verdict, gate.uncompared) == ("unverified", ["1"])


def test_a_broken_pair_costs_runs_and_is_not_bet_on():
    outcomes = iter([PASS, None, *[PASS] * 20])
    gate, ups = play({"a": lambda: FAIL}, {"a": lambda: next(outcomes)})
    assert (ups[:3], gate.runs) == ([1, 1.5, 2.5], 19)


def simulate(rng, before, after, *, unlucky=False, attempt=1):
    def arm(chances):
        return {str(case): (lambda p=p: PASS if rng.random() < p else FAIL) for case, p in enumerate(chances)}

    incumbent = arm(before)
    cached = {case: [FAIL if unlucky and before[int(case)] <= 0.5 else run()] for case, run in incumbent.items()}
    return play(incumbent, arm(after), attempt=attempt, cached=cached)[0]


def fix(chances, cases=1):
    return [0.95] * cases + chances[cases:]


@pytest.mark.parametrize(
    ("before", "after", "options", "verdict", "percent", "runs"),
    [
        pytest.param(BASE, BASE, {}, "better", 0.1, 23, id="no-op"),
        pytest.param(BASE, BASE, {"unlucky": True}, "better", 0.2, 23, id="no-op, unlucky"),
        pytest.param(FLAKY, FLAKY, {"unlucky": True}, "better", 0.5, 51, id="no-op, flaky"),
        pytest.param(BASE, fix(BASE), {}, "better", 88, 58, id="fix 1"),
        pytest.param(BASE, fix(BASE, 3), {}, "better", 98.5, 63, id="fix 3"),
        pytest.param(BASE, [*fix(BASE)[:9], 0.05], {}, "better", 1, 52, id="fix 1, break 1"),
        pytest.param(BASE, [*BASE[:9], 0.05], {}, "better", 0, 35, id="break 1"),
        pytest.param(BASE, [*BASE[:9], 0.05], {}, "worse", 89, 35, id="break 1 is worse"),
        pytest.param(FLAKY, [0.65] * 10, {}, "better", 4, 61, id="diffuse"),
        pytest.param(BASE, [*BASE[:3], 0.95, *BASE[4:]], {}, "better", 26, 40, id="one flaky case fixed"),
        pytest.param(BASE, fix(BASE)[:3] + [p - 0.9 / 7 for p in BASE[3:]], {}, "better", 70, 71, id="erode"),
        pytest.param(BASE, fix(BASE), {"attempt": 5}, "better", 87, 68, id="fix 1, fifth attempt"),
    ],
)
@pytest.mark.slow
def test_simulation(before, after, options, verdict, percent, runs):
    rng = random.Random(1)
    gates = [simulate(rng, before, after, **options) for _ in range(2000)]
    seen = 100 * fmean(gate.verdict == verdict for gate in gates), fmean(gate.runs for gate in gates)
    print(f"{verdict} {seen[0]:.1f}%, {seen[1]:.0f} runs")
    assert seen == pytest.approx((percent, runs), abs=3)


@pytest.mark.slow
def test_simulation_of_five_useless_edits_in_a_row():
    rng, series = random.Random(1), []
    for _ in range(1000):
        gates = []
        while len(gates) < 5 and not (gates and gates[-1].verdict == "better"):
            gates.append(simulate(rng, BASE, BASE, unlucky=True, attempt=len(gates) + 1))
        series.append((gates[-1].verdict == "better", sum(gate.runs for gate in gates)))
    seen = 100 * fmean(kept for kept, _ in series), fmean(runs for _, runs in series)
    print(f"better {seen[0]:.1f}%, {seen[1]:.0f} runs")
    assert seen == pytest.approx((0.5, 113), abs=3)
