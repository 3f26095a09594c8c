import shutil
from pathlib import Path
from random import Random

import pytest

import evalcore
from evalcore import stats
from evalcore.runs.power import Forecast, detectable_lift, repeats_to_settle
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import case, make_skill

ALWAYS = "echo AHOY"


def skill_with(tmp_path, helped, idle=0):
    cases = {f"helped-{n}": case(f"{GREET} # {n}") for n in range(helped)}
    cases |= {f"idle-{n}": case(f"{ALWAYS} # {n}") for n in range(idle)}
    return make_skill(tmp_path, cases, benchmark={"enabled": True})


def test_a_dry_run_gives_money_only_once_stored_trials_tell_it(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})
    assert run_shell(skill, dry_run=True).estimate.cost_usd is None
    run_shell(skill)
    assert run_shell(skill, dry_run=True, repeats=3).estimate.cost_usd == 1.5
    assert run_shell(skill, dry_run=True, iterations=2).estimate.cost_usd == 1
    assert run_shell(skill, dry_run=True, model="another").estimate.cost_usd is None


@pytest.mark.parametrize("repeats", [1, 3, 6])
def test_the_quick_simulation_agrees_with_the_interval_of_single_trials(repeats):
    forecast, random = Forecast([0.1, 0.1, 0.5, 0.9], [0.9, 0.7, 0.9, 0.9]), Random(1)

    def draw(chances):
        return [[float(random.random() < chance) for _ in range(repeats)] for chance in chances]

    shown = sum(stats.direction(draw(forecast.control), draw(forecast.treated)) != 0 for _ in range(600)) / 600
    assert forecast.chance_of_answer(repeats) == pytest.approx(shown, abs=0.08)


@pytest.mark.parametrize(("cases", "repeats"), [(5, 1), (5, 3), (10, 3), (30, 5)])
def test_the_detectable_lift_shows_about_four_times_in_five(cases, repeats):
    lift = detectable_lift(cases, repeats)
    forecast = Forecast([0.5 - lift / 2] * cases, [0.5 + lift / 2] * cases)
    assert forecast.chance_of_answer(repeats) == pytest.approx(0.8, abs=0.12)


def test_two_trials_an_arm_can_show_nothing():
    assert detectable_lift(2, 1) is None


def test_a_run_that_would_show_little_difference_settles_the_question_too():
    same = [[1.0] * 3] * 5
    assert Forecast.of(same, same).fewest_repeats() is None
    assert 3 < repeats_to_settle(same, same) <= 10


def test_auto_takes_three_while_nothing_is_stored_and_says_what_that_shows(tmp_path, run_shell):
    skill = skill_with(tmp_path, 5)
    estimate = run_shell(skill, repeats="auto", dry_run=True).estimate
    assert (estimate.repeats, estimate.expected_runs, estimate.chance_of_answer) == (3, 30, None)
    assert f"must differ by about {estimate.detectable_lift:.2f}" in estimate.design
    assert run_shell(skill, repeats="auto", dry_run=True, max_runs=25).estimate.repeats == 2
    assert list(tmp_path.iterdir()) == [skill]


@pytest.mark.slow
def test_auto_takes_the_fewest_repeats_and_reuses_no_trial_that_chose_them(tmp_path, run_shell):
    skill = skill_with(tmp_path, 2, 1)
    assert run_shell(skill).lift.low < 0
    planned = run_shell(skill, repeats="auto", dry_run=True).estimate
    fewer = run_shell(skill, repeats=planned.repeats - 1, dry_run=True).estimate
    assert fewer.chance_of_answer < 0.8 <= planned.chance_of_answer
    assert f"It takes {planned.repeats} repeats" in fewer.design
    ran = run_shell(skill, repeats="auto")
    assert (ran.agent_runs.executed, ran.agent_runs.reused) == (6 * planned.repeats, 0)
    assert ran.lift.low > 0 and ran.spent.cost_usd == planned.cost_usd


@pytest.mark.parametrize("limit", [{"max_runs": 13}, {"max_tokens": 1200}, {"max_cost": 3.1}])
def test_auto_stays_within_each_limit(tmp_path, run_shell, limit):
    skill = skill_with(tmp_path, 2, 1)
    run_shell(skill)
    estimate = run_shell(skill, repeats="auto", dry_run=True, **limit).estimate
    assert estimate.repeats == 2 and "which the limits do not allow" in estimate.design
    assert run_shell(skill, repeats="auto", dry_run=True, iterations=2, **limit).estimate.repeats == 1


def test_a_resumed_run_keeps_its_repeats(tmp_path, run_shell):
    skill = skill_with(tmp_path, 1)
    assert run_shell(skill, repeats=2, max_runs=3).state == "stopped"
    ran = run_shell(skill, repeats="auto", resume=True)
    assert (ran.run_id, ran.state, ran.agent_runs.executed) == ("iteration-1", "finished", 4)


def test_scores_under_other_checks_or_models_are_no_basis_for_a_plan(tmp_path, run_shell):
    skill = skill_with(tmp_path, 1)
    run_shell(skill)
    assert run_shell(skill, dry_run=True).estimate.chance_of_answer is not None
    assert run_shell(skill, dry_run=True, model="another").estimate.chance_of_answer is None
    [file] = skill.glob("evals/**/helped-0.yaml")
    file.write_text(file.read_text().replace("AHOY", "Hello"))
    assert run_shell(skill, dry_run=True).estimate.chance_of_answer is None


@pytest.mark.slow
def test_the_gates_trials_of_a_kept_edit_inform_the_plan(tmp_path, run_shell):
    skill = skill_with(tmp_path, 3)
    file = skill / "SKILL.md"
    file.write_text(file.read_text().replace("AHOY", "Howdy"))
    run_shell(skill)
    assert run_shell(skill, repeats=3, dry_run=True).estimate.chance_of_answer < 0.1
    edit = evalcore.Edit(path="SKILL.md", old="Howdy", new="AHOY")
    assert evalcore.apply_patch(skill, evalcore.PatchRequest(edits=[edit], reason="Greet.", engine="shell")).applied
    estimate = run_shell(skill, repeats=3, dry_run=True).estimate
    assert estimate.chance_of_answer > 0.9 and "earlier version" not in estimate.design


def test_repeats_that_are_no_number_are_refused(tmp_path, run_shell):
    with pytest.raises(evalcore.SkilltrialError, match='Give a number, or "auto"'):
        run_shell(skill_with(tmp_path, 1), repeats="many")


@pytest.mark.slow
def test_too_few_trials_come_with_a_run_that_settles_it(tmp_path, run_shell):
    skill = skill_with(tmp_path, 2, 1)
    first = run_shell(skill, formats=["markdown", "html"])
    advised = first.lift.to_settle
    assert first.lift.reading == "too_few_trials" and "1.00 with it and 0.33 without" in first.conclusion
    size = f"would probably settle that ({6 * advised.repeats} agent runs, about ${1.5 * advised.repeats:.2f})"
    assert f"repeats {advised.repeats} and fresh true {size}" in first.conclusion
    for name in ("benchmark.md", "report.html"):
        assert f"--repeats {advised.repeats} --fresh {size}" in Path(first.dir, name).read_text().replace("\\", "")
    second = run_shell(skill, repeats=advised.repeats, fresh=True)
    assert (second.lift.reading, second.lift.to_settle) == ("higher", None)
    assert (second.agent_runs.executed, second.spent.cost_usd) == (advised.agent_runs, advised.cost_usd)


def test_a_pilot_in_which_everything_fails_leads_to_the_failures_and_not_to_more_runs(tmp_path, run_shell):
    expect = {"must_contain": ["5 days"], "must_not_contain": ["30 days"]}
    skill = make_skill(tmp_path, {"a": case("echo 30 days") | {"expect": expect}}, benchmark={"enabled": True})
    assert run_shell(skill, dry_run=True).estimate.design.startswith("One repeat is enough to try the cases")
    summary = run_shell(skill)
    assert summary.conclusion.startswith("Every compared trial failed on both sides") and not summary.lift.to_settle
    assert "read_failures to see why" in summary.conclusion and "settle" not in summary.conclusion
    (failure,) = evalcore.read_failures(skill).failures
    (other,) = failure.also_failed
    assert (failure.check, other.check) == ("expect.must_not_contain", "expect.must_contain")
    assert 'lacks "5 days"' in other.evidence


@pytest.mark.parametrize(("cases", "reading"), [(15, "too_few_trials"), (16, "little_difference")])
def test_little_difference_takes_an_interval_within_the_bounds(cases, reading):
    found = stats.lift([[1.0]] * cases, [[1.0]] * cases)
    assert stats.reading(found.low, found.high) == reading


@pytest.mark.slow
def test_a_skill_that_makes_little_difference_is_told_so(tmp_path, run_shell):
    summary = run_shell(skill_with(tmp_path, 0, 1), repeats=16, parallelism=4)
    assert (summary.lift.reading, summary.lift.to_settle) == ("little_difference", None)
    assert "The skill makes little difference on these cases" in summary.conclusion
    assert "settle" not in summary.conclusion


def test_compare_names_the_runs_that_would_settle_it(tmp_path, run_shell):
    skill = skill_with(tmp_path, 2)
    runs = [run_shell(skill, baseline=False).dir for _ in range(2)]
    [contrast] = evalcore.compare(runs).comparisons
    advised = contrast.difference.to_settle
    assert (advised.agent_runs, advised.cost_usd) == (4 * advised.repeats, advised.repeats)
    assert f"--repeats {advised.repeats} --fresh" in contrast.conclusion


@pytest.mark.slow
def test_the_lift_over_an_earlier_version_is_read_and_planned_for(tmp_path, run_shell):
    skill = skill_with(tmp_path, 2, 1)
    file = skill / "SKILL.md"
    file.write_text(file.read_text().replace("AHOY", "Howdy"))
    run_shell(skill, baseline=False)
    against = {"against": str(shutil.copytree(skill, tmp_path / "old" / skill.name)), "baseline": False}
    file.write_text(file.read_text().replace("Howdy", "AHOY"))
    assert run_shell(skill, dry_run=True, **against).estimate.chance_of_answer is None
    first = run_shell(skill, **against)
    assert first.conclusion.count(f"repeats {first.lift_over_previous.to_settle.repeats} and fresh true") == 1
    second = run_shell(skill, repeats="auto", **against)
    assert (second.lift_over_previous.reading, second.agent_runs.reused) == ("higher", 0)


@pytest.mark.slow
def test_two_models_that_too_few_trials_compared_get_a_run_that_settles_it(tmp_path, run_shell):
    skill = skill_with(tmp_path, 2, 1)
    advised = run_shell(skill, models=["a", "b"]).model_comparisons[0].difference.to_settle
    second = run_shell(skill, models=["a", "b"], repeats=advised.repeats, fresh=True)
    assert (second.model_comparisons[0].verdict, second.agent_runs.executed) == ("beats", advised.agent_runs)


@pytest.mark.slow
def test_auto_plans_for_the_comparison_that_needs_the_most_repeats(tmp_path, run_shell):
    parting = case(f"cat {SKILL}; true", expect={"must_contain": ["ADIEU"]})
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(f"{GREET} # b"), "parting": parting})
    run_shell(skill, baseline=True)
    file = skill / "SKILL.md"
    file.write_text(file.read_text().replace("AHOY", "AHOY or ADIEU"))
    both = {"against": "iteration-1", "baseline": True, "repeats": "auto"}
    unknown = run_shell(skill, dry_run=True, **both).estimate
    assert (unknown.repeats, unknown.chance_of_answer) == (3, None)
    assert "Too few trials are stored to tell the chance of showing a difference from the previous" in unknown.design

    run_shell(skill, repeats=3, against="iteration-1", baseline=False)
    for_lift = run_shell(skill, dry_run=True, baseline=True, repeats="auto").estimate
    for_gain = run_shell(skill, dry_run=True, **both | {"baseline": False}).estimate
    planned = run_shell(skill, dry_run=True, **both).estimate
    assert for_lift.repeats < for_gain.repeats == planned.repeats
    assert planned.chance_of_answer == for_gain.chance_of_answer >= 0.8
    assert "from no skill with" in planned.design and "from the previous version with" in planned.design
    limited = run_shell(skill, dry_run=True, max_runs=27, **both).estimate
    assert limited.expected_runs == 27 and f"It takes {planned.repeats} repeats to reach 80%, which" in limited.design
    ran = run_shell(skill, **both)
    assert (ran.lift.reading, ran.lift_over_previous.reading, ran.agent_runs.reused) == ("higher", "higher", 0)
