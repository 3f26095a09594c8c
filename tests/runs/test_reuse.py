import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import evalcore
from evalcore.runs import reuse
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, entries, make_skill, write

BASELINE = {"enabled": True}


def runs(summary):
    return summary.agent_runs.executed, summary.agent_runs.reused


@pytest.fixture
def skill(tmp_path, run_shell):
    """Has one run behind it."""
    cases = {"a": case(GREET, context={"repo_fixture": "evals/repo"}, expect={"must_contain": ["AHOY"]})}
    skill = make_skill(tmp_path, cases, files={"evals/repo/f": "1"}, benchmark={**BASELINE, "one_sentence": "true"})
    assert runs(run_shell(skill)) == (3, 0)
    return skill


def edit(skill, file, old, new):
    write(skill, {file: (skill / file).read_text().replace(old, new)})


def test_after_a_skill_edit_only_the_skills_arm_runs(skill, run_shell):
    write(skill, {"SKILL.md": SKILL_MD.replace("AHOY", "YO")})
    summary = run_shell(skill)
    assert (runs(summary), summary.arms["with_skill"].failed, summary.spent.tokens) == ((1, 2), 1, 100)
    assert any("Reused 2 trials from iteration-1" in warning for warning in summary.warnings)
    assert Path(summary.dir, "a/without_skill/outputs/response.md").read_text() == "Hello"


def test_reused_evidence_is_graded_by_todays_checks(skill, run_shell):
    edit(skill, "evals/cases/a.yaml", "- AHOY", "- Hello")
    summary = run_shell(skill)
    assert (runs(summary), summary.lift.value) == ((1, 2), -1)


def test_evidence_never_stands_for_two_repeats(skill, run_shell):
    run_shell(skill)
    assert runs(run_shell(skill, repeats=3)) == (7, 2)
    assert runs(run_shell(skill, repeats=3)) == (3, 6)


@pytest.mark.parametrize(
    ("change", "options", "reused"),
    [
        (("evals/repo/f", "1", "2"), {}, 0),
        (("evals/cases/a.yaml", "Hello", "Hi"), {}, 0),
        (("evals/eval.yaml", "type: none", "type: none\n  env: {A: b}"), {}, 0),
        (("evals/eval.yaml", "'true'", "'false'"), {}, 1),
        (None, {"model": "other"}, 0),
        (None, {"fresh": True}, 0),
    ],
)
def test_any_change_to_the_trial_runs_it_again(skill, run_shell, change, options, reused):
    if change:
        edit(skill, *change)
    assert runs(run_shell(skill, **options)) == (3 - reused, reused)


def test_old_evidence_is_not_made_young_by_reuse(skill, run_shell, monkeypatch):
    first = reuse.datetime.now(reuse.UTC)
    run_shell(skill)
    monkeypatch.setattr(reuse, "MAX_AGE", reuse.datetime.now(reuse.UTC) - first - timedelta(microseconds=1))
    assert runs(run_shell(skill)) == (3, 0)


def test_errors_are_never_reused(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case("echo 'broken: engine' >&2")}, benchmark=BASELINE)
    assert [runs(run_shell(skill)) for _ in range(2)] == [(2, 0), (2, 0)]


@pytest.mark.parametrize("damage", [".blobs", "iteration-1/run.json"])
def test_a_damaged_store_costs_runs_and_nothing_else(skill, run_shell, damage):
    path = skill.with_name("greeter-workspace") / damage
    shutil.rmtree(path) if path.is_dir() else path.write_text("{")
    assert runs(run_shell(skill)) == (3, 0)


def test_regrade_applies_new_file_checks_and_scripts_as_a_new_run(tmp_path, run_shell):
    prompt = f"({GREET}) > out.txt"
    skill = make_skill(tmp_path, {"a": case(prompt)}, benchmark=BASELINE)
    first = run_shell(skill, repeats=2)
    before = Path(first.dir, "result.json").read_bytes()
    checks = {"expect": {"files_exist": ["out.txt"]}, "judge": {"type": "script", "script_path": "evals/j.sh"}}
    write(skill, {"evals/cases/a.yaml": case(prompt, **checks), "evals/j.sh": "grep AHOY out.txt"})
    second = evalcore.regrade(skill)
    assert (first.lift.value, second.lift.value, runs(second), second.run_id) == (0, 0.5, (0, 4), "iteration-2")
    assert Path(first.dir, "result.json").read_bytes() == before


def test_regrade_leaves_out_what_the_evidence_cannot_answer(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"same": case(GREET), "changed": case(GREET), "removed": case(GREET)})
    run_shell(skill)
    make_skill(
        tmp_path, {"same": case(GREET), "changed": case("true"), "new": case()}, files={"SKILL.md": SKILL_MD * 2}
    )
    summary = evalcore.regrade(skill)
    assert list(entries(summary)) == ["same/with_skill/1"]
    for said in ("has changed: changed", "no evidence for them: new", "The skill has changed"):
        assert said in "".join(summary.warnings)


def test_regrade_without_a_run_says_what_to_do(tmp_path):
    with pytest.raises(evalcore.SkilltrialError, match="skilltrial run"):
        evalcore.regrade(make_skill(tmp_path))


def test_an_earlier_run_can_be_regraded(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})
    run_shell(skill, baseline=True)
    run_shell(skill, cases=["a"])
    assert evalcore.regrade(skill, run_id="iteration-1").lift.cases == 2


def test_evidence_behind_a_crashed_judge_is_reused(tmp_path, run_shell):
    cases = {"a": case("true", judge={"type": "script", "script_path": "evals/j"})}
    skill = make_skill(tmp_path, cases, files={"evals/j": "#!/nowhere"}, benchmark=BASELINE)
    assert [runs(run_shell(skill)) for _ in range(2)] == [(2, 0), (1, 1)]
