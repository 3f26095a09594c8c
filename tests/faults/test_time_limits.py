"""A result that the time limit decided says so, wherever it is shown."""

from pathlib import Path

import pytest

import evalcore
from evalcore import stats
from evalcore.commands.compare import compare
from evalcore.patch.rule import Outcome
from evalcore.review.compose import figures_of
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder
from tests.patch.test_gate import FAIL, PASS, play
from tests.patch.test_patch import FIX, patch
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import case, make_skill

TIMEOUT = Outcome(False, 0.0, timed_out=True)
QUICK = {"parallelism": 6, "defaults": {"timeout_seconds": 3}}


@pytest.mark.parametrize(
    ("control", "treated", "rests"),
    [
        ([[0, 0, 0]] * 3, [[1, 1, 1]] * 3, False),
        ([[None]], [[1]], True),
        ([[None]] * 3, [[None]] * 3, True),
        # One timeout among many changes nothing, and two among few do.
        ([[None, 0, 0], [0, 0, 0], [0, 0, 0]], [[1, 1, 1]] * 3, False),
        ([[None], [None], [0]], [[1]] * 3, True),
        ([[1]] * 3, [[None], [None], [0]], True),
        # They can hide a difference too.
        ([[0]] * 3, [[None], [None], [1]], True),
        # A case that only one arm has is no part of the lift.
        ([[0], [None]], [[1], []], False),
    ],
)
def test_timeouts_count_if_they_could_change_the_conclusion(control, treated, rests):
    assert stats.rests_on_timeouts(control, treated) is rests


@pytest.mark.slow
def test_a_lift_over_timeouts_is_marked_and_they_are_not_reused(run_shell, tmp_path):
    slow = tmp_path / "slow"
    slow.touch()
    prompt = f"[ -e {slow} ] && [ ! -e {SKILL} ] && sleep 60; echo AHOY #"
    skill = make_skill(tmp_path, {name: case(prompt + name) for name in "abc"}, settings=QUICK)
    first = run_shell(skill, baseline=True, one_sentence="# Greet.", formats=("html",))

    assert (first.lift.value, first.lift.rests_on_timeouts) == (1, True)
    assert first.conclusion.startswith("The time limit decided this result") and "lift is +1.00" in first.conclusion
    assert "3 of 3 trials without the skill ran out of time" in first.conclusion
    assert "helps" not in first.conclusion and "beats" not in first.conclusion
    assert "The time limit decided" in Path(first.dir, "benchmark.md").read_text()
    page = Path(first.dir, "report.html").read_text()
    assert "rests on timeouts" in page and "lift good" not in page
    assert evalcore.history(skill).events[0].lift.rests_on_timeouts
    assert figures_of(Results.of(RunFolder.open(Path(first.dir))), (), "safe").lift.rests_on_timeouts

    slow.unlink()
    second = run_shell(skill, baseline=True)
    assert (second.agent_runs.reused, second.lift.value, second.lift.rests_on_timeouts) == (0, 0, False)


@pytest.mark.slow
def test_a_timeout_is_not_laid_to_the_description_or_an_instruction(run_shell, tmp_path):
    prompts = {"both": "sleep 60", "one": f"[ -e {SKILL} ] && sleep 60; echo AHOY"}
    skill = make_skill(tmp_path, {name: case(prompt) for name, prompt in prompts.items()}, settings=QUICK)
    warnings = " ".join(run_shell(skill, baseline=True).warnings)
    assert "Time ran out before the skill was loaded" in warnings and "never loaded" not in warnings
    steps = {each.case_id: each.next_step for each in evalcore.read_failures(skill).failures}
    assert steps["both"].startswith("Time ran out, as it did without the skill. Raise timeout_seconds")
    assert steps["one"].startswith("Time ran out") and "timeout_seconds" in steps["one"]


@pytest.mark.slow
def test_a_comparison_with_timeouts_is_marked(run_shell, tmp_path):
    slow = tmp_path / "slow"
    cases = {name: case(f"[ -e {slow} ] && sleep 60; echo AHOY # {name}") for name in "abc"}
    skill = make_skill(tmp_path, cases, settings=QUICK)
    before = run_shell(skill)
    slow.touch()
    [contrast] = compare([before.dir, run_shell(skill).dir]).comparisons
    assert contrast.difference.rests_on_timeouts
    assert "time limit" in contrast.conclusion and "is worse" not in contrast.conclusion


def test_the_gate_names_only_the_cases_that_timeouts_moved():
    before = {"sped": lambda: TIMEOUT, "fixed": lambda: FAIL, "stuck": lambda: TIMEOUT, "same": lambda: PASS}
    after = {"sped": lambda: PASS, "fixed": lambda: PASS, "stuck": lambda: TIMEOUT, "same": lambda: PASS}
    cached = {name: [run()] for name, run in before.items()} | {"fixed": [TIMEOUT, FAIL]}
    gate, _ = play(before, after, cached=cached)
    assert (gate.verdict, gate.time_limited) == ("better", ["sped", "stuck"])


@pytest.mark.slow
def test_an_old_timeout_does_not_hide_what_an_edit_breaks(run_shell, tmp_path):
    slow = tmp_path / "slow"
    slow.touch()
    skill = make_skill(tmp_path, {"a": case(f"[ -e {slow} ] && sleep 60; {GREET}")}, settings=QUICK)
    assert run_shell(skill).arms["with_skill"].timeouts == 1
    stuck = patch(skill, FIX, keep="unless_worse")
    assert (stuck.agent_runs.reused, stuck.time_limited) == (0, ("a",))
    assert "The time limit may have decided this" in stuck.explanation
    assert "Timeouts may have decided: a" in evalcore.history(skill).events[0].summary
