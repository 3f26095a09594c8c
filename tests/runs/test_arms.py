"""`Run` takes any versions of a skill as its arms, and any rounds, with no driver of their own."""

from dataclasses import replace

import pytest

import evalcore
from evalcore.records.run import Stop
from evalcore.reports.files import report_writer
from evalcore.runs.limits import Limits
from evalcore.runs.load import load_runnable
from evalcore.runs.plan import Arm
from evalcore.runs.run import plan_run
from evalcore.runs.setup import set_up_run
from evalcore.store.runs import Store
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, make_skill


@pytest.fixture
def run(tmp_path, run_shell):
    def version(folder, greeting):
        files = {"SKILL.md": SKILL_MD.replace("AHOY", greeting)}
        return load_runnable(make_skill(tmp_path / folder, {"hello": case(GREET)}, files=files))[0]

    suite = version("today", "AHOY")
    arms = [
        Arm("with_skill", suite),
        Arm("older", version("older", "HOWDY")),
        Arm("oldest", version("oldest", "AHOY there")),
        Arm("without_skill"),
    ]
    options = evalcore.RunOptions(engine="shell", repeats=2)
    return plan_run(set_up_run(suite, options, Store.of_skill(suite.root), Limits(), arms=arms))


def test_each_arm_has_its_own_version(run):
    summary = run.execute_alone(evalcore.Progress(), write_reports=report_writer(["junit", "markdown", "html"])).summary
    scores = {name: arm.score for name, arm in summary.arms.items()}
    assert scores == {"with_skill": 1, "older": 0, "oldest": 1, "without_skill": 0}
    assert (summary.lift.value, summary.agent_runs.executed) == (1, 8)
    assert not any("could not be written" in warning for warning in summary.warnings)
    assert "HOWDY" in evalcore.read_trial(run.suite.root, "hello/older/2").text


def test_rounds_can_follow_from_the_last_ones_grades(run):
    def again_while_failing(last_round):
        if not last_round:
            return [("hello", "older"), ("hello", "oldest")]
        return [("hello", each.trial.arm) for each in last_round if each.status == "FAIL" and each.trial.repeat < 3]

    chosen = replace(run, record=run.record.replace(trials=(), repeats=3), choose_round=again_while_failing)
    results = chosen.execute_alone(evalcore.Progress()).results
    assert [trial.id for trial in results.run.trials] == [
        "hello/older/1",
        "hello/oldest/1",
        "hello/older/2",
        "hello/older/3",
    ]
    assert results.run.state == "finished"


def test_a_rule_stops_the_run_with_its_cause(run):
    def at_first_failure(records):
        return Stop("unsafe", "One failed.") if any(record.status == "FAIL" for record in records) else None

    summary = (
        replace(run, policy=replace(run.policy, stop_if=at_first_failure)).execute_alone(evalcore.Progress()).summary
    )
    assert (summary.state, summary.stop_cause, summary.reason) == ("stopped", "unsafe", "One failed.")
    assert summary.agent_runs.executed == 2
