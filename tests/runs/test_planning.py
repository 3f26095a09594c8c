from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill


def test_a_dry_run_gives_money_only_once_stored_trials_tell_it(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})
    assert run_shell(skill, dry_run=True).estimate.cost_usd is None
    run_shell(skill)
    assert run_shell(skill, dry_run=True, repeats=3).estimate.cost_usd == 1.5
    assert run_shell(skill, dry_run=True, iterations=2).estimate.cost_usd == 1
    assert run_shell(skill, dry_run=True, model="another").estimate.cost_usd is None
