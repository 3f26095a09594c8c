import json

import pytest

import evalcore
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, make_skill, write


def skill_ups(tmp_path, name, tokens=100, **statuses):
    trials = [
        {"case_id": case_id, "status": status, "input_tokens": tokens, "output_tokens": 0, "grading": None}
        for case_id, status in statuses.items()
    ]
    baseline = {"case_id": "a", "status": "FAIL", "configuration": "without_skill"}
    write(tmp_path, {name: "\ufeff" + json.dumps({"skill_name": "s", "case_results": [*trials, baseline]})})
    return tmp_path / name


@pytest.mark.slow
def test_two_runs_of_the_runner(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"hello": case(GREET), "a|b": case(GREET, expect={"must_contain": ["HI"]})})
    first = run_shell(skill)
    write(skill, {"SKILL.md": SKILL_MD.replace("AHOY", "HI")})
    second = run_shell(skill, repeats=2)
    ran = cli(
        "compare", first.dir, f"{second.dir}/result.json", "--fail-on-regression", "--format=markdown", "--output=c.md"
    )
    assert ran.code == 1 and ran.out.startswith("Too few trials to tell whether iteration-2 is better or worse")
    assert all(said in ran.out for said in ("Regressed: hello.", "Fixed: a|b.", "is +0.00", "regression FAILED"))
    with open("c.md") as written:
        assert "| a\\|b | FAIL | 2/2 passed |" in written.read()
    assert cli("compare", first.dir, second.dir).code == 0


def test_each_kind_of_change(tmp_path):
    before = skill_ups(tmp_path, "1.json", a="PASS", b="PASS", c="FAIL", d="ERROR", e="PASS", f="FAIL")
    after = skill_ups(tmp_path, "2.json", a="FAIL", b="ERROR", c="PASS", d="PASS", g="PASS", f="FAIL")
    [found] = evalcore.compare([before, after]).comparisons
    assert "".join(case_id for ids in found.cases.values() for case_id in ids) == "abcdgef"
    assert (found.difference.cases, found.difference.value) == (3, 0)


@pytest.mark.parametrize(
    ("tokens", "statuses", "passed"),
    [(110, {"a": "PASS"}, [True, True]), (111, {"a": "PASS"}, [True, False]), (0, {"a": "PASS"}, [True, False]),
     (100, {"a": "ERROR"}, [False, False]), (100, {"z": "PASS"}, [False, False])],
)  # fmt: skip
def test_gates(tmp_path, tokens, statuses, passed):
    runs = [skill_ups(tmp_path, "1.json", a="PASS"), skill_ups(tmp_path, "2.json", tokens, **statuses)]
    found = evalcore.compare(runs, fail_on_regression=True, max_token_increase_percent=10)
    assert [gate.passed for gate in found.gates] == passed


def test_another_kind_of_file_is_refused(tmp_path):
    write(tmp_path, {"evals.json": "[]"})
    ran = cli("compare", tmp_path / "evals.json", tmp_path / "evals.json")
    assert ran.code == 2 and "is not a run's result" in ran.err
