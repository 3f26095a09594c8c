import os
from pathlib import Path

import pytest

import evalcore
from evalcore.store.runs import Store
from tests.support.model_server import Say, Shell, sequence
from tests.support.needs import ON_LINUX
from tests.support.suites import case, entries, make_skill, write

GH = {
    "name": "gh",
    "responses": [
        {"args": "pr list --state open", "stdout": "12 Mend the lamp\n"},
        {"args": ["pr", "view", 12], "fixture": "answers/pr.json"},
        {"args_regex": "^pr merge", "stderr": "no\\way\n100%s\n", "exit_code": 3},
        {"args_regex": "--title Mend it$", "stdout": "made\n"},
        {"args": "", "stdout": "usage\n"},
    ],
}
PULL_REQUEST = '{"title": "Zürich, in a fixture"}\n'


def mocked_skill(parent, script, *, fixture=PULL_REQUEST, files=(), keys=(), **entry):
    cases = {"one": case(script, **{"expect": {"exit_code": 0}, **dict(keys)})}
    return make_skill(
        parent, cases, files={"answers/pr.json": fixture, **dict(files)}, **{"command_mocks": [GH], **entry}
    )


def answers(summary):
    return [entry["response"] for entry in entries(summary).values()]


def calls_of(summary):
    (record,) = Store(Path(summary.dir).parent).open_run(summary.run_id).load_trials()
    return record.evidence.mock_calls


@pytest.fixture
def real_gh(tmp_path, monkeypatch):
    """A file that is there once the real program has run."""
    write(tmp_path, {"bin/gh": f"#!/bin/sh\necho REAL\n: > {tmp_path}/ran\n"})
    (tmp_path / "bin/gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return tmp_path / "ran"


def test_each_call_gets_its_response_in_every_arm(tmp_path, run_shell, environment, real_gh):
    script = """
        gh pr list --state open
        python3 -c 'import subprocess; subprocess.run(["gh", "pr", "view", "12"])'
        gh pr merge 12 2>&1; echo "status $?"
        gh issue create --title 'Mend it'
        gh
        gh repo delete 'a b' '' 2>&1; echo "status $?"
    """
    skill = mocked_skill(tmp_path, script, environment=environment.settings, benchmark={"enabled": True})
    expected = (
        f"12 Mend the lamp\n{PULL_REQUEST}no\\way\n100%s\nstatus 3\nmade\nusage\n"
        "gh: this command is mocked, and has no response for: gh repo delete 'a b' ''\nstatus 125"
    )
    assert answers(run_shell(skill)) == [expected, expected]
    assert not real_gh.exists()


def test_calls_at_once_and_a_reader_that_leaves_early(tmp_path, run_shell, environment):
    script = "gh pr view 12 | head -c 1; for n in {1..12}; do gh pr view 12 | wc -c | tr -d ' ' & done; wait"
    skill = mocked_skill(tmp_path, script, fixture="x" * 1_000_000, environment=environment.settings)
    assert answers(run_shell(skill)) == ["x" + "\n".join(["1000000"] * 12)]


def test_responses_are_nowhere_in_the_trial(tmp_path, run_shell, environment):
    script = """
        gh pr view 12 > /dev/null
        grep -rl -D skip -e "Mend the [l]amp" -e "in a [f]ixture" . ~ "$TMPDIR"
        ls .skills/greeter
    """
    skill = mocked_skill(tmp_path, script, environment=environment.settings)
    assert answers(run_shell(skill)) == ["SKILL.md"]


def test_command_ran_sees_the_calls_of_a_script(tmp_path, run_shell):
    rules = [{"command_ran": pattern} for pattern in ("^gh issue create --title Mend it$", "--title 'Mend it'")]
    keys = {"judge": {"type": "rule_based", "success": rules, "failure": [{"command_ran": "gh pr merge"}]}}
    script = "sh .skills/greeter/file.sh"
    skill = mocked_skill(tmp_path, script, files={"file.sh": "gh issue create --title 'Mend it'\n"}, keys=keys)
    assert [entry["status"] for entry in entries(run_shell(skill)).values()] == ["PASS"]
    write(skill, {"file.sh": "gh issue create --title 'Mend it'\ngh pr merge || :\n"})
    assert [entry["status"] for entry in entries(run_shell(skill)).values()] == ["FAIL"]


def test_a_cases_responses_come_before_the_suites(tmp_path, run_shell):
    own = [{"name": "gh", "responses": [{"args_regex": "^pr list", "stdout": "none\n"}]}, {"name": "cat"}]
    script = "gh pr list --state open; gh; cat 2> /dev/null; echo $?"
    assert answers(run_shell(mocked_skill(tmp_path, script, keys={"command_mocks": own}))) == ["none\nusage\n125"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["claude_code", "codex"])
@pytest.mark.parametrize("kind", ["none", "confined", "sandbox"])
def test_real_agents_get_the_mock(engine, kind, model, agents_sandbox, real_gh, tmp_path, monkeypatch):
    if kind == "sandbox" and not ON_LINUX:
        pytest.skip("Only on Linux: it needs sandbox.")
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    model.script = sequence(Shell("gh pr view 12; sh .*/skills/greeter/list.sh; bash -lc gh"), Say("Done."))
    files = {"list.sh": "gh pr list --state open\n"}
    skill = mocked_skill(tmp_path, "Go.", files=files, engine={"name": engine}, environment={"type": kind})
    summary = evalcore.run(skill)
    assert f"{PULL_REQUEST}12 Mend the lamp\nusage" in model.requests[-1].tool_results[0]
    assert [call.command for call in calls_of(summary)] == ["gh pr view 12", "gh pr list --state open", "gh"]
    assert not real_gh.exists()
