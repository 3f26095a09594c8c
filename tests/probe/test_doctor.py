"""`doctor` tries each installed agent against the stub model."""

import json
import os
import shutil

import pytest

import evalcore
from tests.support import AGENT_BIN, MORE_AGENT_BIN
from tests.support.model_server import KEY
from tests.support.suites import cli, write

pytestmark = pytest.mark.needs("agent")
SUBSCRIPTION = {"claudeAiOauth": {"accessToken": "sk-ant-oat01-made-up", "refreshToken": "sk-ant-ort01-made-up"}}


def engines_of(**env):
    return {item["name"]: item for item in cli("doctor", "--json", env=env).json["engines"]}


def wrapped(folder, name, script):
    """A PATH on which `name` first runs the script, as a version manager's shim does."""
    write(folder, {name: f'#!/bin/sh\n{script}\nexec {AGENT_BIN / name} "$@"\n'})
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def test_both_agents_pass_without_the_users_key_or_endpoint(model, bubblewrap):
    # The user's endpoint is also the proxy, and no exception is made for loopback.
    found = engines_of(**model.env(), no_proxy="", NO_PROXY="")
    commands = [found[name]["probe"]["traits"].pop("commands") for name in ("claude_code", "codex")]
    assert "compact" in commands[0] and commands[1] == []
    assert [(found[name]["ready"], found[name]["probe"]) for name in ("claude_code", "codex")] == [
        (True, {"environment": "sandbox", "passed": True, "traits": {"shows_descriptions": shows, "own_skills": []}})
        for shows in (True, False)
    ]
    assert "skill_descriptions" in found["codex"]["notices"][-1]
    assert model.requests == [] and found["local"]["probe"] is None


def test_the_model_in_the_users_settings_is_named(home, model):
    write(home, {".claude/settings.json": json.dumps({"model": "claude-haiku-4-5"})})
    [notice, *_] = engines_of(**model.env())["claude_code"]["notices"]
    assert "runs the model claude-haiku-4-5, from" in notice and "settings.json" in notice


def test_an_agent_without_an_account_is_tried_too(model, bubblewrap):
    found = engines_of(PATH=f"{MORE_AGENT_BIN}{os.pathsep}{os.environ['PATH']}")
    for name in ("claude_code", "codex", "opencode", "qwen_code"):
        assert (found[name]["ready"], found[name]["probe"]["passed"]) == (False, True), found[name]
    assert found["qodercli"]["probe"] is None and "was not tried" in found["qodercli"]["notices"][-1]


def test_a_login_decides_the_environment_and_is_not_used(home, model, tmp_path):
    write(home, {".claude/.credentials.json": json.dumps(SUBSCRIPTION)})
    seen = tmp_path / "seen"
    path = wrapped(tmp_path / "bin", "claude", f'[ "$1" = --print ] && env > {seen}')
    claude = engines_of(PATH=path)["claude_code"]
    assert claude["ready"] and claude["probe"]["environment"] in ("confined", "none")
    variables = dict(line.partition("=")[::2] for line in seen.read_text().splitlines())
    assert variables["ANTHROPIC_API_KEY"] == "no-key" and variables["HOME"] != str(home)
    assert str(home) not in variables.get("CLAUDE_CONFIG_DIR", "")


def test_a_sandbox_that_does_not_work_is_not_advised(home, tmp_path):
    write(home, {".claude/.credentials.json": json.dumps(SUBSCRIPTION)})
    script = 'grep -qs failIfUnavailable ~/.claude/*.json && { echo "socat not installed" >&2; exit 1; }'
    claude = engines_of(PATH=wrapped(tmp_path / "bin", "claude", script))["claude_code"]
    notices = " ".join(claude["notices"])
    assert (claude["ready"], claude["probe"]["environment"]) == (True, "none")
    assert "acts with your rights" in notices and "--runtime confined" not in notices


def test_an_agent_that_starts_only_outside_a_trial_is_not_ready(home, tmp_path, model):
    write(home, {".claude/.credentials.json": json.dumps(SUBSCRIPTION), ".which-claude": "2"})
    path = wrapped(tmp_path / "bin", "claude", '[ -f ~/.which-claude ] || { echo "No version is set." >&2; exit 1; }')
    said = cli("doctor", env={"PATH": path}).out
    claude = said[said.index("claude_code") : said.index("codex")]
    assert "NOT READY" in claude and "No version is set." in claude and "Uses your Claude Code login" in claude


def test_an_agent_whose_commands_fail_is_not_ready(tmp_path, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setattr("evalcore.runs.harness._strongest_first", lambda *_: ["none"])
    refuses = f"export CLAUDE_CODE_SHELL_PREFIX={shutil.which('false')}"
    monkeypatch.setenv("PATH", wrapped(tmp_path / "bin", "claude", refuses))
    claude = next(each for each in evalcore.doctor().engines if each.name == "claude_code")
    assert (claude.ready, claude.probe.passed) == (False, False)
    assert "cannot write a file in its workspace" in claude.detail and "Exit code 1" in claude.detail
