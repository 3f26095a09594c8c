"""The scan and the real Claude Code agree on what is an inline command."""

import pytest

import evalcore
from tests.support.model_script import LoadSkill, Say, sequence
from tests.support.suites import SKILL_MD, case, make_skill

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("body", "runs"),
    [
        ("Negate with `if !` no-such-program `fi`.", False),
        ("Write `a !` or `b !`, then !`no-such-program`.", True),
        ("Write `` !`no-such-program` `` in a skill.", True),
    ],
)
def test_the_scan_finds_the_commands_that_run_on_loading(tmp_path, model, monkeypatch, body, runs):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    model.script = sequence(LoadSkill("greeter"), Say("Hello."))
    skill = make_skill(tmp_path, {"a": case()}, files={"SKILL.md": f"{SKILL_MD}{body}\n"})
    evalcore.run(skill, evalcore.RunOptions(engine="claude_code"))
    [failure] = evalcore.read_failures(skill).failures
    assert (failure.cause == "load_failed") == runs
    assert evalcore.scan_skill(skill).badge == ("caution" if runs else "safe")
