"""`--against` on the real CLIs. The model is scripted, so the figures show only that the parts fit."""

import pytest

from tests.plugins.desk import RUNS_SCRIPT, make_plugin, obedient, skill_md, suite
from tests.runs.test_against import commit, git
from tests.support.model_server import LoadSkill, Say, sequence
from tests.support.suites import SKILL_MD, cli, make_skill, write

pytestmark = pytest.mark.slow


def committed(repository):
    git(repository, "init", "-q")
    commit(repository)


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_commit_that_made_it_worse(tmp_path, model, engine):
    model.script = lambda request: sequence(LoadSkill("greeter"), Say("AHOY" if "AHOY" in request.text else "Hi"))(
        request
    )
    skill = make_skill(tmp_path / "skills")
    committed(tmp_path)
    write(skill, {"SKILL.md": SKILL_MD.replace("AHOY", "short")})
    commit(tmp_path)
    ran = cli("run", skill, "--against", "HEAD~1", "--engine", engine, env=model.env())
    assert "Broken: hello." in ran.out
    assert "-The greeting is AHOY.\n  +The greeting is short." in ran.out


def test_a_whole_plugin_has_its_earlier_script_from_git_and_from_a_run(tmp_path, model):
    model.script = obedient
    root = suite(make_plugin(tmp_path), benchmark={"enabled": False})
    committed(tmp_path)
    assert cli("run", root, env=model.env()).code == 0
    write(root, {"scripts/id.sh": "#!/bin/sh\necho QZ-8\n"})
    from_git = cli("run", root, "--against", "HEAD", "--json", env=model.env()).json
    assert (from_git["broken"], from_git["previous"]["changed_files"]) == (["lamp"], ["scripts/id.sh"])
    from_run = cli("run", root, "--against", "iteration-1", "--json", env=model.env()).json
    assert (from_run["broken"], from_run["agent_runs"]) == (["lamp"], {"executed": 1, "reused": 1})


def test_a_skill_of_a_plugin_keeps_that_plugin_around_it(tmp_path, model):
    model.script = obedient
    skill = suite(make_plugin(tmp_path) / "skills/tickets", benchmark={"enabled": False})
    committed(tmp_path)
    write(skill, {"SKILL.md": skill_md("tickets", RUNS_SCRIPT.replace("Get the id with", "Never run"))})
    assert cli("run", skill, "--against", "HEAD", "--json", env=model.env()).json["broken"] == ["lamp"]
