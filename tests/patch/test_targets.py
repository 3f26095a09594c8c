"""Targets, limits and the figures in the gate's reply, on the shell engine, whose trials cost 100 tokens and $0.25."""

import pytest

import evalcore
from evalcore import SkilltrialError
from tests.patch.test_patch import FIX, HARM, USELESS, patch, skill_with, text
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, make_skill, write

pytestmark = pytest.mark.usefixtures("run_shell")


def counts(result):
    return {each.case_id: [(side.passed, side.trials) for side in (each.before, each.after)] for each in result.cases}


@pytest.mark.slow
def test_a_fix_reports_its_counts_cost_and_size(tmp_path, run_shell):
    skill = skill_with(tmp_path, hello={"holdout": True})
    run_shell(skill)
    planned, kept = (patch(skill, FIX, targets=["bye"], dry_run=dry_run) for dry_run in (True, False))
    assert (kept.verdict, kept.applied, kept.agent_runs.executed) == ("better", True, 11)
    assert counts(kept) == {"bye": [(0, 5), (5, 5)]} and "hello" not in kept.model_dump_json()
    assert (kept.spent.tokens, kept.spent.cost_usd) == (1100, 2.75)
    assert (kept.size.before, kept.size.after) == (23, 25) and planned.size == kept.size
    assert planned.estimate.expected_runs >= 11 and planned.estimate.cost_usd == planned.estimate.expected_runs / 4
    assert f"${planned.estimate.cost_usd:.2f}" in planned.explanation


def test_an_edit_that_missed_its_target_is_not_taken_for_harmless(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    run_shell(skill)
    missed = patch(skill, HARM, targets=["bye"])
    assert (missed.verdict, counts(missed)) == ("no_clear_difference", {"bye": [(0, 1), (0, 2)]})
    assert "The other case was not run" in missed.explanation and "free" not in missed.next_step
    tidied = patch(skill, candidate=missed.edit_id, keep="unless_worse")
    assert (tidied.verdict, tidied.applied, tidied.broken) == ("worse", False, ("hello",))


@pytest.mark.parametrize(
    ("target", "why"), [("byee", 'Did you mean "bye"'), ("hidden", "held out"), ("picked", "only tests triggering")]
)
def test_a_target_that_could_show_nothing_is_refused(tmp_path, target, why):
    picked = {"input": {"prompt": GREET}, "should_trigger": True}
    skill = make_skill(tmp_path, {"bye": case(GREET), "hidden": case(f"{GREET} ", holdout=True), "picked": picked})
    with pytest.raises(SkilltrialError, match=why):
        patch(skill, FIX, targets=[target])
    assert not evalcore.history(skill).events


@pytest.mark.parametrize("limit", [{"max_cost": 0.75}, {"max_tokens": 300}])
def test_limits_on_money_and_tokens_hold(tmp_path, run_shell, limit):
    skill = skill_with(tmp_path)
    run_shell(skill)
    assert "may be too low" in patch(skill, FIX, targets=["bye"], dry_run=True, **limit).explanation
    stopped = patch(skill, FIX, targets=["bye"], **limit)
    assert (stopped.verdict, stopped.stop_cause, stopped.agent_runs.executed) == ("unfinished", "limit", 3)
    assert text(skill) == SKILL_MD and "a higher limit" in stopped.next_step
    assert "fixes bye" in patch(skill, candidate=stopped.edit_id, dry_run=True).explanation


def test_an_estimate_says_when_it_cannot_know_that_cases_are_flaky(tmp_path, run_shell):
    skill, doubt = skill_with(tmp_path), "No trial is stored for 2 cases, so expect more runs if results vary."
    assert doubt in patch(skill, FIX, dry_run=True).explanation
    run_shell(skill)
    assert "No trial is stored" not in patch(skill, FIX, dry_run=True).explanation


@pytest.mark.parametrize("max_runs", [0, 11])
def test_a_dry_run_over_its_limit_gives_the_whole_cost_and_a_cheaper_way(tmp_path, run_shell, max_runs):
    skill = skill_with(tmp_path)
    run_shell(skill)
    whole, cut = (patch(skill, FIX, targets=["bye"], dry_run=True, max_runs=limit) for limit in (None, max_runs))
    assert cut.estimate == whole.estimate.replace(largest_runs=max_runs) and "at most" not in cut.explanation
    assert (
        f"is {max_runs}, which may be too low for a verdict: allow {whole.estimate.expected_runs}." in cut.explanation
    )
    assert ("11 are enough" in cut.explanation) == ("unless" in cut.explanation) == bool(max_runs)
    assert "Raise the limit" in cut.next_step and "Raise" not in whole.next_step


def test_unless_worse_says_how_little_it_checked(tmp_path):
    tidied = patch(skill_with(tmp_path), USELESS, keep="unless_worse", targets=["bye"])
    assert tidied.applied and "ran only once on each case" in tidied.explanation
    assert any("targets are ignored" in warning for warning in tidied.warnings)


@pytest.mark.slow
def test_failures_after_a_kept_edit_are_those_of_the_new_version(tmp_path, run_shell):
    cases = {word.lower(): case(f"{GREET} # {word}", expect={"must_contain": [word]}) for word in ("BYE", "THANKS")}
    skill = make_skill(tmp_path, cases)

    def failures():
        page = evalcore.read_failures(skill)
        return page.run_id, [each.case_id for each in page.failures], page.skill_changed

    first = run_shell(skill).run_id
    kept = patch(skill, FIX, targets=["bye"])
    assert "the failed trials of thanks" in kept.next_step
    assert not patch(skill, USELESS, targets=["thanks"]).applied
    assert failures() == (kept.run_id, ["thanks"], False)
    assert "AHOY, and BYE" in evalcore.read_failures(skill).failures[0].excerpt
    edited = text(skill)
    write(skill, {"SKILL.md": f"{edited}More."})
    assert failures() == (kept.run_id, ["thanks"], True)
    write(skill, {"SKILL.md": edited})
    evalcore.undo_patch(skill)
    assert failures() == (first, ["bye", "thanks"], False)
    patch(skill, candidate=kept.edit_id, keep="always")
    assert failures() == (kept.run_id, ["thanks"], False)
    assert run_shell(skill).run_id == failures()[0]


def test_a_limit_that_ends_the_gate_before_any_bet_does_not_raise_the_bar(tmp_path):
    skill = skill_with(tmp_path)
    assert patch(skill, FIX, targets=["bye"], max_tokens=0).verdict == "unfinished"
    assert counts(patch(skill, FIX, targets=["bye"]))["bye"] == [(0, 5), (5, 5)]
