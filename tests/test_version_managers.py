"""The agent and its commands work when they come from a version manager, although a trial has another HOME."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import evalcore
from evalcore.engines.program import find_program
from evalcore.records.command import McpLaunch
from evalcore.sandboxes import open_sandbox
from evalcore.version_managers import VARIABLES, behind_shim
from tests.engines.test_mcp_registration import SERVER, take
from tests.support import AGENT_BIN
from tests.support.commands import output
from tests.support.environments import pinned_tool
from tests.support.model_server import Call, Say, Shell, sequence
from tests.support.suites import case, make_skill, write

needs_mise = pytest.mark.needs("mise")


@pytest.fixture
def home(home, monkeypatch):
    """Outside the temporary folder, which `confined` hides."""
    for name in [name for name in os.environ if name in VARIABLES or name.startswith(("MISE_", "__MISE_"))]:
        monkeypatch.delenv(name)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        monkeypatch.setenv("HOME", os.path.realpath(folder))
        yield Path(folder).resolve()


def script(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return path


def install_mise(home, monkeypatch, data=".local/share", config=".config"):
    """The real mise, with its shims on PATH. Its Ruby 3.3.0 is the user's choice, and has the agents and a server."""
    folder = home / data / "mise"
    for version in ("3.2.0", "3.3.0"):
        script(folder / f"installs/ruby/{version}/bin/ruby", f'echo "ruby {version} $FROM_MISE."')
    chosen = folder / "installs/ruby/3.3.0/bin"
    script(chosen / "desk", f'exec {sys.executable} "$@"')
    for agent in ("claude", "codex"):
        (chosen / agent).symlink_to(AGENT_BIN / agent)
    write(home / config, {"mise/config.toml": '[tools]\nruby = "3.3.0"\n[env]\nFROM_MISE = "a key"\n'})
    monkeypatch.setenv("MISE_OFFLINE", "1")
    subprocess.run([pinned_tool("mise"), "reshim"], check=True)
    monkeypatch.setenv("PATH", f"{folder}/shims:{os.environ['PATH'].replace(f'{AGENT_BIN}:', '')}")
    return folder


@pytest.fixture
def mise(home, monkeypatch):
    return install_mise(home, monkeypatch)


@needs_mise
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["none", "confined", pytest.param("sandbox", marks=pytest.mark.needs("sandbox"))])
@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_an_agent_from_mise_runs_commands_from_mise(tmp_path, mise, model, monkeypatch, request, engine, kind):
    if kind != "none":
        request.getfixturevalue("agents_sandbox")
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    # The agent is not installed for this version, and the user has never trusted the file.
    project = {"files": {"old/mise.toml": '[tools]\nruby = "3.2.0"\n[env]\nA = "b"\n'}}
    hello = case(context=project, expect={"must_contain": ["AHOY"]})
    model.script = sequence(Shell("ruby; cd old; ruby"), Say("AHOY"))
    skill = make_skill(tmp_path, {"hello": hello}, engine={"name": engine}, environment={"type": kind})
    assert evalcore.run(skill).arms["with_skill"].passed == 1
    # The sandbox shows the system's programs only.
    assert ("ruby 3.3.0 .\nruby 3.2.0 ." in model.requests[-1].tool_results[-1]) == (kind != "sandbox")


@needs_mise
def test_the_agent_is_the_one_that_the_users_shell_would_start(mise):
    assert find_program("codex", "codex", os.environ).path == str(mise / "installs/ruby/3.3.0/bin/codex")


@needs_mise
def test_a_shim_with_no_version_chosen_leads_to_the_next_program(mise, home, monkeypatch):
    (home / ".config/mise/config.toml").unlink()
    other = script(home / "bin/desk", "")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{other.parent}")
    assert behind_shim(mise / "shims/desk") == other


@needs_mise
@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_an_mcp_server_from_mise_starts(mise, model, engine):
    call = Call("whoami", {}, "mcp__desk") if engine == "codex" else Call("mcp__desk__whoami", {})
    model.script = sequence(call, Say("Done."))
    ended = take(engine, model, McpLaunch("desk", ("desk", "-c", SERVER), {"TOKEN": "served"}))
    assert ended.broken is None and "served" in ended.reply.transcript[2].tool_result.content


@needs_mise
@pytest.mark.anyio
async def test_mise_is_found_where_the_xdg_variables_put_it(home, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "settings"))
    install_mise(home, monkeypatch, "data", "settings")
    async with open_sandbox("none") as sandbox:
        assert await output(sandbox, "ruby") == "ruby 3.3.0 ."


@needs_mise
@pytest.mark.anyio
async def test_the_versions_chosen_in_home_hold_in_a_trial(mise, home):
    (home / ".config/mise/config.toml").unlink()
    write(home, {".tool-versions": "ruby 3.2.0\n"})
    async with open_sandbox("none") as sandbox:
        # Qwen Code has a HOME of its own.
        assert await output(sandbox, "HOME=$TMPDIR ruby; ls -A") == "ruby 3.2.0 ."
        # asdf also looks in HOME.
        assert await output(sandbox, "cat ~/.tool-versions; echo ruby 3.3.0 > ~/.tool-versions") == "ruby 3.2.0"
    assert (home / ".tool-versions").read_text() == "ruby 3.2.0\n"


@pytest.mark.anyio
async def test_other_managers_are_told_where_they_are_installed(home, monkeypatch):
    folders = {"ASDF_DATA_DIR": ".asdf", "NVM_DIR": ".nvm", "PYENV_ROOT": ".pyenv", "RBENV_ROOT": ".rbenv"}
    folders |= {"RUSTUP_HOME": ".rustup", "VOLTA_HOME": "moved"}
    for folder in (*folders.values(), ".volta"):
        (home / folder).mkdir()
    monkeypatch.setenv("VOLTA_HOME", str(home / "moved"))
    async with open_sandbox("none") as sandbox:
        seen = dict(line.partition("=")[::2] for line in (await output(sandbox, "env")).splitlines())
    assert {name: seen[name] for name in VARIABLES if name in seen} == {
        name: str(home / folder) for name, folder in folders.items()
    }
