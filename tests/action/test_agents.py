"""The action installs the agents that a run needs."""

import re
import shutil

import pytest

from tests.action.runner import KEY, ROOT, engine, step
from tests.support import REAL_HOME
from tests.support.model_script import Say, sequence
from tests.support.suites import case, make_skill, write

INSTALL = "Install the agent"


def pinned(name):
    return re.search(rf"(?m)^{name}_VERSION := (.*)", (ROOT / "Makefile").read_text())[1]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A PATH without agents, whose npm only records the package that it is asked for."""
    folder = tmp_path / "bin"
    write(folder, {"npm": f'#!/bin/sh\necho "$6" >> "{tmp_path}/asked"\n'})
    (folder / "npm").chmod(0o755)
    (folder / "bash").symlink_to(shutil.which("bash"))
    (tmp_path / "asked").touch()
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "inputs", "packages"),
    [
        ({}, {}, [f"@anthropic-ai/claude-code@{pinned('CLAUDE_CODE')}"]),
        ({"engine": {"name": "codex", "version": "v0.150.1"}}, {}, ["@openai/codex@0.150.1"]),
        ({}, {"engine": "claude-code", "agent-version": "2.1.168"}, ["@anthropic-ai/claude-code@2.1.168"]),
        (
            {"engine": {"name": "claude_code", "version": "2.1.168"}},
            {"engine": "qwen", "skill-up-command": "skilltrial run --engine opencode --engine=qodercli"},
            [
                f"@qwen-code/qwen-code@{pinned('QWEN_CODE')}",
                f"opencode-ai@{pinned('OPENCODE')}",
                f"@qoder-ai/qodercli@{pinned('QODER')}",
            ],
        ),
        (
            {
                "engine": engine(),
                "cases": {"a": case(judge={"type": "agent_judge", "criteria": ["Kind"], "engine": {"name": "codex"}})},
            },
            {},
            [f"@openai/codex@{pinned('CODEX')}"],
        ),
    ],
)
def test_each_agent_gets_the_version_asked_for_or_the_tested_one(tmp_path, programs, suite, inputs, packages):
    make_skill(tmp_path, **suite)
    ran = step(INSTALL, tmp_path, {"skill-target": "greeter"} | inputs)
    assert ran.code == 0, ran.log
    assert (tmp_path / "asked").read_text().split() == packages


@pytest.mark.slow
def test_an_agent_that_an_earlier_step_installed_is_kept(tmp_path, programs):
    (programs / "claude").symlink_to(programs / "bash")
    make_skill(tmp_path)
    ran = step(INSTALL, tmp_path, {"skill-target": "greeter"})
    assert (ran.code, ran.outputs, (tmp_path / "asked").read_text()) == (0, {"path": ""}, "")
    assert "claude is on PATH already" in ran.log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"agent-version": "latest"}, "must be an exact version"),
        ({"agent-version": "1.2.3", "engine": "codex", "skill-up-command": "skilltrial run --engine qwen"}, "several"),
        ({}, "npm could not install @anthropic-ai/claude-code@"),
    ],
)
def test_an_agent_that_cannot_be_installed_is_one_error_and_status_2(tmp_path, programs, inputs, words):
    (programs / "npm").write_text("#!/bin/sh\necho 'No matching version' >&2\nexit 1\n")
    make_skill(tmp_path)
    ran = step(INSTALL, tmp_path, {"skill-target": "greeter"} | inputs)
    [error] = ran.commands
    assert (ran.code, ran.outputs) == (2, {"exit-code": "2"}) and words in error


@pytest.mark.needs("package index")
def test_the_agent_that_npm_installed_is_the_one_that_runs(tmp_path, monkeypatch, request):
    make_skill(tmp_path)
    version = pinned("OLD_CODEX")
    inputs = {"skill-target": "greeter", "engine": "codex", "agent-version": version}
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(REAL_HOME))
        installed = step(INSTALL, tmp_path, inputs)
    assert installed.code == 0, installed.log
    model = request.getfixturevalue("model")
    model.script = sequence(Say("AHOY"))
    inputs |= {"api-key": KEY, "base-url": f"{model.url}/v1", "model": "m1"}
    ran = step("Run the suite", tmp_path, inputs, earlier={"agents.outputs.path": installed.outputs["path"]})
    assert ran.code == 0, ran.log
    assert f"codex {version}" in ran.log
