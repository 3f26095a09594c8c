"""Limits, resuming, regrading and refused keys, where they meet trigger cases, model judges and each other."""

from pathlib import Path

import evalcore
from tests.checks.test_model_judges import judge, stand_in  # noqa: F401
from tests.cli.test_many_skills import named
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill

REFUSED = "echo 'broken: credentials' >&2"


def judged(tmp_path, criterion):
    return make_skill(tmp_path, {name: case(f"echo {name}", judge=judge(criterion)) for name in "abc"})


def test_trigger_trials_tell_their_cost_under_a_limit_on_it(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case("echo 'load: greeter' >&2; sleep 0.05", should_trigger=True)})
    summary = run_shell(skill, repeats=3, max_cost=0.5)
    assert (summary.triggering.recall.loaded, summary.spent.cost_usd) == (2, 0.5)
    assert "$0.5 (--max-cost) was reached" in summary.reason


def test_a_run_of_trigger_cases_with_one_sentence_can_be_resumed(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case("true", should_trigger=False)})
    run_shell(skill, one_sentence="Say AHOY.", max_runs=0)
    assert run_shell(skill, resume=True).all_is_well


def test_judging_reused_evidence_keeps_to_the_limit_on_tokens(tmp_path, run_shell, stand_in):  # noqa: F811
    run_shell(judged(tmp_path, "It is old."), baseline=True)
    skill = judged(tmp_path, "It is new.")
    stopped = run_shell(skill, baseline=True, max_tokens=100)
    assert (stopped.state, stopped.spent.judge_runs, stopped.spent.tokens) == ("stopped", 1, 100)
    summary = run_shell(skill, resume=True)
    assert (summary.state, summary.spent.judge_runs, summary.agent_runs.executed) == ("finished", 6, 3)


def test_a_judges_refused_key_stops_the_grading_of_stored_evidence(tmp_path, run_shell, stand_in):  # noqa: F811
    run_shell(judged(tmp_path, "It is old."), baseline=True)
    skill = judged(tmp_path, "It is new.")
    stand_in.before, stand_in.says = REFUSED, lambda _: ""
    for summary in (evalcore.regrade(skill), run_shell(skill, baseline=True)):
        assert (summary.state, summary.spent.judge_runs, summary.agent_runs.executed) == ("stopped", 1, 0)


def test_a_regrade_does_not_turn_a_stopped_run_green(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})
    run_shell(skill, max_runs=1)
    for run_id in (None, "2"):
        partial = evalcore.regrade(skill, run_id=run_id)
        assert (partial.state, partial.arms["with_skill"].passed, partial.all_is_well) == ("stopped", 1, False)
    run_shell(skill, max_runs=1)
    evalcore.regrade(skill)
    assert any("iteration-5 regraded this run" in each for each in run_shell(skill, resume=True).warnings)
    assert evalcore.regrade(skill).all_is_well


def test_a_lost_trial_keeps_its_outputs_until_it_is_tried_again(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(f"echo so far; {REFUSED}")})
    run_shell(skill)
    summary = run_shell(skill, resume=True, max_runs=0)
    assert "so far" in Path(summary.dir, "a/with_skill/outputs/response.md").read_text()


def test_a_refused_key_is_not_tried_for_every_skill(tmp_path, run_shell):
    same = [named(make_skill(tmp_path, {"x": case(REFUSED)}), name) for name in "abcde"]
    elsewhere = {"name": "claude_code", "model": {"name": "other"}}
    other = named(make_skill(tmp_path, {"x": case("echo AHOY")}, engine=elsewhere), "f")
    batch = run_shell([*same, other], event_log=tmp_path / "events")
    assert [run.agent_runs.executed for run in batch.runs] == [1, 0, 0, 0, 0, 1]
    assert {run.reason for run in batch.runs} == {"Broke with credentials.", None}
