"""Cases with should_trigger, through the runner."""

from pathlib import Path

import pytest

import evalcore
from evalcore import Edit, PatchRequest, stats
from tests.support.model_server import Hang, LoadSkill, Say, sequence
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import SKILL_MD, case, cli, entries, make_skill, write

LOAD = "echo 'load: greeter' >&2; echo loaded"


def trigger(prompt, should):
    return {"input": {"prompt": prompt}, "should_trigger": should}


@pytest.mark.slow
def test_rates_count_loads_and_nothing_that_broke(tmp_path, run_shell):
    cases = {
        # A load is looked for at each line on stdout, which can overtake this engine's stderr.
        "hit": trigger(f"{LOAD}; while sleep 0.1; do echo more; done", True),
        "miss": trigger("echo 'load: waver' >&2", True),
        "quiet": trigger("true", False),
        "eager": trigger(LOAD, False),
        "crash": trigger("echo 'broken: engine' >&2", False),
        "slow": trigger("sleep 200", False) | {"constraints": {"timeout_seconds": 1}},
        "both": case(GREET) | {"should_trigger": False},
    }
    skill = make_skill(tmp_path, cases, settings={"parallelism": 4})
    summary = run_shell(skill, baseline=True)
    found, trials = summary.triggering, entries(summary)
    assert (found.recall.loaded, found.recall.trials, found.errors, found.instead) == (1, 2, 2, {"waver": 1})
    assert (found.false_trigger_rate.loaded, found.false_trigger_rate.trials) == (2, 3)
    assert summary.agent_runs.executed == 8 and not trials["hit/with_skill/1"]["timed_out"]
    assert (summary.lift.value, summary.lift.cases, summary.arms["with_skill"].score) == (1, 1, 1)
    statuses = " ".join(trials[f"{name}/with_skill/1"]["status"] for name in cases)
    assert statuses == "PASS FAIL PASS FAIL ERROR FAIL FAIL"
    failures = {each.case_id: each for each in evalcore.read_failures(skill).failures}
    assert [failures[name].cause for name in ("miss", "eager", "both")] == [
        "not_loaded",
        "false_trigger",
        "false_trigger",
    ]
    assert failures["miss"].check == "should_trigger" and "waver" in failures["miss"].next_step


def test_the_interval_is_wilsons():
    assert stats.share([[1, 1, 1], [1, 1, 0]]) == pytest.approx((5 / 6, 0.4365, 0.9699), abs=1e-4)


@pytest.mark.slow
def test_the_gate_tries_a_description_on_trigger_cases_and_a_body_without_them(tmp_path, run_shell):
    cases = {"wave": trigger(f"if grep -q waves {SKILL}; then {LOAD}; fi", True), "hello": case(GREET)}
    skill = make_skill(tmp_path, cases, settings={"parallelism": 2})

    def patch(old, new):
        edits = [Edit(path="SKILL.md", old=old, new=new)]
        return evalcore.apply_patch(skill, PatchRequest(reason="Because.", edits=edits, engine="shell"))

    assert patch("Greets people.", "Greets and waves.").fixed == ("wave",)
    assert patch("The greeting", "Our greeting").agent_runs.executed == 1


def test_a_trial_that_was_stopped_at_the_load_is_explained(tmp_path, run_shell):
    hit = trigger(f"{LOAD}; while sleep 0.1; do echo more; done", True)
    skill = make_skill(tmp_path, {"hit": hit, "quiet": trigger("true", False)})
    _, summary = run_shell(skill), run_shell(skill)
    spent = summary.spent
    assert (spent.cost_usd, spent.known_cost_usd, spent.stopped_on_load) == (None, 0.25, 1)
    page = Path(summary.page).read_text()
    assert "at least $0.25 (1 run stopped once the skill loaded, and reported no cost)" in page
    assert page.count("Loaded in 1 of 1 trial where it should<") == 2 and "Not measured" not in page


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_real_agent_is_ended_at_the_load_and_a_neighbour_is_named(tmp_path, model, engine):
    write(tmp_path, {"waver/SKILL.md": SKILL_MD.replace("greeter", "waver")})
    scripts = {"Hail me.": sequence(LoadSkill("greeter"), Hang()), "Wave.": sequence(LoadSkill("waver"), Say("o/"))}
    model.script = lambda request: scripts[request.prompt.strip()](request)
    cases = {"hail": trigger("Hail me.", True), "wave": trigger("Wave.", True)}
    skill = make_skill(tmp_path, cases, engine={"name": engine}, skills=[{"path": "."}, {"path": "../waver"}])
    ran = cli("run", skill, "--baseline", "--parallelism", 2, env=model.env())
    assert "loads 9% to 91% of the time" in ran.out and "which is no fault" not in ran.out
    page = next(tmp_path.glob("*/iteration-1/report.html")).read_text()
    assert 'id="answer">The skill loaded in 1 of 2 trials where it should. Loaded in its place: waver (1 time).' in page
    assert "chose the skill and was stopped there" in next(tmp_path.glob("*-workspace/*/report.html")).read_text()
    assert (ran.code, "only a skill's name" in ran.err, "Spent: 2 agent runs" in ran.out) == (
        1,
        engine == "codex",
        True,
    )
