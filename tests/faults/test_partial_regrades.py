"""A regrade that lacks trials is never what report, failures and trial show in place of a run that has them."""

import os
import signal

import pytest

import evalcore
from tests.jobs.support import held, shell_everywhere  # noqa: F401
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill, start_cli, wait_until, write


def latest(skill):
    summary = evalcore.report(skill)
    assert evalcore.read_failures(skill).run_id == summary.run_id
    return summary.run_id, summary.arms["with_skill"].passed


@pytest.mark.slow
def test_a_regrade_during_a_run_does_not_hide_its_end(held):  # noqa: F811
    running = start_cli("run", held.skill, "--engine=shell")
    try:
        held.reached()
        assert evalcore.regrade(held.skill).arms["with_skill"].passed == 1
    finally:
        held.release()
        running.communicate()
    assert latest(held.skill) == ("iteration-1", 2)
    assert evalcore.read_trial(held.skill, "held/with_skill/1").status == "PASS"
    assert any("iteration-2, a regrade of this run, lacks" in each for each in evalcore.report(held.skill).warnings)
    assert [event.id for event in evalcore.history(held.skill).events] == ["iteration-2", "iteration-1"]
    evalcore.regrade(held.skill)
    assert latest(held.skill) == ("iteration-3", 2)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_regrade_that_is_going_or_was_ended_does_not_hide_its_run(tmp_path, run_shell, ending):
    skill = make_skill(tmp_path, {"a": case(GREET)})
    run_shell(skill)
    slow = {"type": "script", "command": f"touch {tmp_path}/judging; sleep 600"}
    write(skill, {"evals/cases/a.yaml": case(GREET, judge=slow)})
    regrading = start_cli("regrade", skill)
    try:
        wait_until((tmp_path / "judging").exists)
        assert latest(skill) == ("iteration-1", 1)
    finally:
        os.kill(regrading.pid, ending)
        regrading.communicate()
    assert latest(skill) == ("iteration-1", 1)


def test_the_regrade_of_a_stopped_run_stands_for_it_until_it_is_resumed(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})
    run_shell(skill, max_runs=1)
    evalcore.regrade(skill)
    assert latest(skill) == ("iteration-2", 1)
    run_shell(skill, resume=True)
    assert latest(skill) == ("iteration-1", 2)


def test_the_regrade_of_an_old_stopped_run_does_not_hide_a_later_whole_one(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})
    run_shell(skill, max_runs=1)
    run_shell(skill)
    evalcore.regrade(skill, run_id="1")
    assert latest(skill) == ("iteration-2", 2)


def test_a_regrade_with_a_lost_trial_does_not_hide_the_run_that_has_made_up_for_it(tmp_path, run_shell):
    outage = f"[ -e {tmp_path}/over ] || echo 'broken: provider' >&2; echo AHOY"
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(outage)})
    run_shell(skill)
    assert evalcore.regrade(skill).state == "finished"
    assert latest(skill) == ("iteration-2", 1)
    (tmp_path / "over").touch()
    run_shell(skill, resume=True)
    assert latest(skill) == ("iteration-1", 2)
