"""A skill that has the name of one of the agent's own commands."""

import pytest

import evalcore
from evalcore.skill.lint import lint_skill
from tests.support.agents import skill_text
from tests.support.model_server import Say
from tests.support.suites import case, cli, make_skill, write


def test_the_lint_warns_unless_a_plugin_sets_the_name_apart(tmp_path):
    write(tmp_path, {f"{path}/SKILL.md": skill_text(path[-6:]) for path in ("status", "p/skills/status", "s")})
    write(tmp_path, {"p/.claude-plugin/plugin.json": '{"name": "p"}'})
    [found] = lint_skill(tmp_path / "status")
    assert (found.severity, found.line) == ("warning", 2) and "built-in command /status" in found.message
    assert lint_skill(tmp_path / "p/skills/status") == lint_skill(tmp_path / "s") == []
    assert "built-in command" in evalcore.validate(tmp_path / "status").model_dump_json()


# The first needs a terminal, the second answers by itself, and the third sends the model a prompt of its own.
@pytest.mark.parametrize("name", ["status", "context", "init"])
def test_the_baseline_asks_the_model_and_the_other_arm_loads_the_skill(tmp_path, model, name):
    made = make_skill(tmp_path, {"call": case(f"/{name}")}, files={"SKILL.md": skill_text(name)})
    model.script = lambda request: Say("AHOY" if f"BODY OF {name}" in request.text else "What?")
    summary = cli("run", made.rename(tmp_path / name), "--baseline", "--repeats=1", "--json", env=model.env()).json
    assert (summary["errors"], summary["lift"]["value"], summary["arms"]["with_skill"]["skill_loaded"]) == ([], 1, 1)
    assert [each.prompt.strip() for each in model.requests if "BODY OF" not in each.text] == [f"/{name}"]
