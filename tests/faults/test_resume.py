import random
import time
from collections import Counter

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.runs.limits import Limits
from evalcore.runs.resume import load_as_it_ran
from evalcore.runs.run import plan_run
from evalcore.runs.setup import set_up_run
from evalcore.store.runs import Store
from tests.faults.support import ANSWER, skill_with_agent, starts
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, make_skill, start_cli, wait_until, write


def run(skill, **options):
    return evalcore.run(skill, evalcore.RunOptions(**options))


def stored(skill, run_id="1"):
    return {record.trial.id: record for record in Store.of_skill(skill).open_run(run_id).load_trials()}


@pytest.mark.slow
def test_kills_at_random_moments_lose_and_repeat_no_finished_trial(tmp_path):
    skill, chance = skill_with_agent(tmp_path, f"sleep 0.05; {ANSWER}", cases=12, parallelism=2), random.Random(8)
    finished, started_by_then = {}, {}
    for flags in (["--baseline"], ["--resume"], ["--resume"]):
        goal = len(starts(tmp_path)) + chance.randint(1, 4)
        process = start_cli("run", skill, *flags)
        wait_until(lambda goal=goal: len(starts(tmp_path)) >= goal)
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        process.communicate()
        assert evalcore.report(skill).spent.cost_usd is None
        evalcore.history(skill)
        evalcore.read_failures(skill)
        for key, record in stored(skill).items():
            finished.setdefault(key, record.evidence.id)
            started_by_then.setdefault(key, Counter(starts(tmp_path))[key.removesuffix("/1")])

    summary = run(skill, resume=True)

    assert (summary.run_id, summary.state, summary.lift.value) == ("iteration-1", "finished", 1)
    assert (summary.arms["with_skill"].passed, summary.arms["without_skill"].failed) == (12, 12)
    assert finished
    assert finished.items() <= {key: record.evidence.id for key, record in stored(skill).items()}.items()
    assert started_by_then == {key: Counter(starts(tmp_path))[key.removesuffix("/1")] for key in finished}
    assert 24 <= len(starts(tmp_path)) <= summary.agent_runs.executed <= 24 + 3 * 2
    assert len(list(skill.parent.glob("greeter-workspace/iteration-1/*/*/grading.json"))) == 24


@pytest.mark.slow
def test_a_live_run_is_refused_and_its_killed_agent_is_not_free(tmp_path, run_shell):
    skill = skill_with_agent(tmp_path, "sleep 600")
    process = start_cli("run", skill)
    try:
        wait_until(lambda: starts(tmp_path))
        with pytest.raises(SkilltrialError, match="iteration-1 is still going"):
            run(skill, resume=True)
    finally:
        process.kill()
        process.communicate()
    assert evalcore.report(skill).agent_runs.executed == evalcore.history(skill).events[0].agent_runs == 1
    write(tmp_path, {"agent.sh": ANSWER})
    summary = run(skill, resume=True)
    assert (summary.agent_runs.executed, summary.spent.tokens, summary.arms["with_skill"].passed) == (2, None, 1)
    assert Store.of_skill(skill).open_run("1").record.stopped_agents == 1


@pytest.mark.slow
def test_the_run_keeps_its_cases_arms_repeats_and_reused_evidence(tmp_path):
    skill = skill_with_agent(tmp_path, cases=3)
    run(skill, baseline=True, cases=["c0"])
    stopped = run(skill, baseline=True, one_sentence="Say it.", repeats=2, exclude_cases=["c2"], max_runs=3, model="m")
    assert any("--resume" in warning for warning in stopped.warnings)

    planned = cli("run", skill, "--resume", "--dry-run")
    assert "Resuming iteration-2. 9 agent runs on" in planned.err and "3 trials finished earlier." in planned.err
    assert run(skill, resume=True, max_runs=4).agent_runs.executed == 7
    summary = run(skill, resume=True)
    assert (summary.run_id, summary.state, summary.model, len(starts(tmp_path))) == ("iteration-2", "finished", "m", 14)
    assert run(skill, resume=True) == summary
    assert len(starts(tmp_path)) == 14

    assert run(skill, baseline=True, max_runs=1).agent_runs.reused == 1
    assert run(skill, resume=True).agent_runs.model_dump() == {"executed": 5, "reused": 1}


def test_an_ungraded_trial_is_only_graded(tmp_path):
    skill = skill_with_agent(tmp_path, cases=2)
    run(skill, max_runs=1)
    [record] = stored(skill).values()
    Store.of_skill(skill).open_run("1").save_trial(record.model_copy(update={"outcome": None}))
    assert run(skill, resume=True).arms["with_skill"].passed == 2
    assert starts(tmp_path) == ["c0/with_skill", "c1/with_skill"]


@pytest.mark.parametrize(("cause", "passed"), [("provider", 2), ("credentials", 2), ("engine", 1)])
def test_only_what_was_lost_from_outside_is_tried_again(tmp_path, run_shell, cause, passed):
    flaky = f"if [ -e {tmp_path}/mended ]; then {GREET}; else echo 'broken: {cause}' >&2; fi"
    skill = make_skill(tmp_path, {"sound": case(GREET), "flaky": case(flaky)})
    assert run_shell(skill).arms["with_skill"].errors == 1
    before = stored(skill)
    (tmp_path / "mended").touch()
    summary = run(skill, resume=True)
    assert (summary.run_id, summary.engine, summary.arms["with_skill"].passed) == ("iteration-1", "shell", passed)
    assert stored(skill)["sound/with_skill/1"] == before["sound/with_skill/1"]


def test_another_experiment_is_refused(tmp_path):
    skill = skill_with_agent(tmp_path, cases=2)
    run(skill, max_runs=1)
    entry = (skill / "evals/eval.yaml").read_text()
    for name, content, said in [
        ("SKILL.md", f"{SKILL_MD}More.", "The skill has changed"),
        ("evals/cases/c1.yaml", case("Wave."), 'The task of "c1"'),
        ("evals/cases/c0.yaml", case(expect={"must_contain": ["Hi"]}), 'The checks of "c0"'),
        ("evals/eval.yaml", entry.replace("version: '1'", "version: '2'"), "It ran on mine 1, and this is 2"),
        ("evals/eval.yaml", entry.replace("- evals/cases/c1.yaml", ""), "Restore its cases"),
    ]:
        before = (skill / name).read_bytes()
        write(skill, {name: content})
        with pytest.raises(SkilltrialError, match=f"(?s){said}.*leave out --resume"):
            run(skill, resume=True)
        write(skill, {name: before})
    for flag, said in [
        ({"repeats": 2}, "--repeats 1, not 2"),
        ({"baseline": True}, "Its arms"),
        ({"cases": ["c1"]}, "Its cases"),
        ({"model": "other"}, "no --model"),
        ({"iterations": 2}, "--iteration"),
    ]:
        with pytest.raises(SkilltrialError, match=said):
            run(skill, resume=True, **flag)
    assert len(starts(tmp_path)) == 1
    assert run(skill, resume=True).state == "finished"


@pytest.mark.slow
def test_of_two_resumes_that_planned_together_one_spends(tmp_path):
    skill = skill_with_agent(tmp_path, cases=2)
    run(skill, max_runs=1)
    store = Store.of_skill(skill)
    suite, _, options = load_as_it_ran(skill, evalcore.RunOptions(resume=True), store)
    first, second = (plan_run(set_up_run(suite, options, store, Limits())) for _ in range(2))
    with first.resumed.folder.claimed():
        with pytest.raises(SkilltrialError, match="still going"):
            second.execute_alone(Progress())
        first.execute_alone(Progress())
    with pytest.raises(SkilltrialError, match="Another process went on"):
        second.execute_alone(Progress())
    assert len(starts(tmp_path)) == 2


@pytest.mark.slow
def test_a_folder_without_its_record_is_no_run(tmp_path):
    skill = skill_with_agent(tmp_path)
    write(Store.of_skill(skill).root, {"iteration-1/.lock": ""})
    evalcore.history(skill)
    assert "There is no run to resume" in (ran := cli("run", skill, "--resume")).out + ran.err
    write(Store.of_skill(skill).root, {"iteration-3/.lock": ""})
    assert evalcore.report(skill).run_id == run(skill, resume=True).run_id == "iteration-2"
