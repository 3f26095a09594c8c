"""`make install` in a clone gives every agent on PATH the skill and the server, and asks nothing."""

import os

import pytest

from tests.bundled.conversation import ENGINES, Driver
from tests.bundled.machine import bootstrap, small_wheel
from tests.support.model_server import LoadSkill
from tests.support.suites import cli, write


def make_install(repository, *arguments, **env):
    # `make test ARGS=...` would hand pytest's arguments down to this make.
    return cli("install", *arguments, command=["make"], cwd=repository, env={"ARGS": "", "MAKEFLAGS": "", **env})


@pytest.fixture
def quickly(machine, model, repository, tmp_path):
    """Installs a wheel without dependencies. `model` keeps the agents on loopback."""
    machine.add_installer("uv")
    wheel = str(small_wheel(tmp_path))
    return lambda *arguments: make_install(repository, *arguments, SKILLTRIAL_SOURCE=wheel)


def use_the_skill(driver, model, example):
    yield LoadSkill("skilltrial")
    assert "references/" in model.requests[-1].text
    assert (yield from driver.call("validate", example))["valid"]


def test_one_command_serves_three_agents(machine, repository, model, monkeypatch):
    monkeypatch.setenv("PATH", f"{machine.path}:{os.defpath}")
    machine.add_installer("uv")
    machine.add_opencode()
    drivers = [Driver(agent, model, on_trial=None) for agent in ENGINES]
    ran = make_install(repository)
    assert ran.code == 0 and ran.out.count("MCP server: registered") == 3, ran.out + ran.err
    assert cli("status", "--porcelain", command=["git"], cwd=repository).out == ""

    for driver in drivers:
        driver.approve_server()
        driver.converse(use_the_skill(driver, model, repository / "examples/branch-names"))
    assert "connected" in cli("mcp", "list", command=["opencode"]).out
    assert '"name": "skilltrial"' in cli("debug", "skill", command=["opencode"]).out
    for folder in (".claude", ".agents"):
        assert bootstrap(machine.home / folder / "skills/skilltrial", "--source").out == f"{repository.resolve()}\n"


def test_a_second_install_keeps_what_the_user_changed(home, quickly):
    assert quickly("ARGS=--agent=codex").code == 0 and not (home / ".claude/skills").exists()
    skill = home / ".agents/skills/skilltrial"
    assert not (skill / "evals").exists()
    assert "Skill: already in" in quickly("ARGS=--agent=codex").out

    write(skill, {"notes.md": "Mine."})
    printed = quickly("ARGS=--agent=codex").out
    (kept,) = home.rglob("notes.md")
    assert str(kept.parent) in printed and not kept.is_relative_to(home / ".agents")
    assert (skill / "SKILL.md").is_file()


def test_one_agents_broken_settings_do_not_stop_the_others(home, quickly):
    write(home, {".codex/config.toml": "model = "})
    ran = quickly()
    assert ran.code != 0 and "not valid TOML" in ran.err and "registered with Claude Code" in ran.out
    assert (home / ".claude/skills/skilltrial/SKILL.md").is_file()
