"""The server is registered by the names of its variables, and the user's own settings stay."""

import json
import tomllib

import pytest

from tests.bundled.machine import bootstrap
from tests.support.suites import cli, write

SECRET = "a-value-that-must-not-be-written"
OWN_SETTINGS = """# Grüße
model = "mine"  # keep

[model_providers.acme]
name = "Acme"
env_key = "ACME_TOKEN"
"""


@pytest.fixture
def server(machine, model):
    """Stands where a plain venv's would, so that nothing needs installing. `model` keeps the agents on loopback."""
    folder = machine.home / ".local/share/skilltrial/venv/bin"
    for name in ("skilltrial", "skilltrial-mcp"):
        write(folder, {name: "#!/bin/sh\necho 0.1.0\n"})
        (folder / name).chmod(0o755)
    return str(folder / "skilltrial-mcp")


@pytest.fixture
def skill(machine, server):
    return machine.copy_skill()


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_codex_gets_names_and_keeps_its_settings(home, skill, server, start, line_end):
    own = OWN_SETTINGS.replace("\n", line_end)
    write(home, {".codex/config.toml": start + own})
    keys = dict.fromkeys(("OPENAI_API_KEY", "ACME_TOKEN", "KIMI_BASE_URL", "BANK_API_KEY"), SECRET)
    providers = ("CLAUDE_CODE_USE_MANTLE", "AWS_SESSION_TOKEN", "CLAUDE_CODE_USE_NEXT_CLOUD", "CODEX_OSS_PORT")
    keys |= dict.fromkeys(providers, "1")
    ran = bootstrap(skill, CODEX_THREAD_ID="1", **keys)
    saved = (home / ".codex/config.toml").read_bytes().decode()
    assert saved.startswith(own) and saved.count("\n") == saved.count(line_end)
    assert SECRET not in saved + ran.out + ran.err
    seen = cli("mcp", "get", "skilltrial", "--json", command=["codex"]).json["transport"]
    assert seen["command"] == server
    assert {"OPENAI_API_KEY", "ACME_TOKEN", "KIMI_API_KEY", *providers} <= set(seen["env_vars"])
    assert "BANK_API_KEY" not in seen["env_vars"]


@pytest.mark.parametrize("variables", ["", 'env_vars = ["MINE"]\n'])
def test_an_older_codex_entry_is_mended(home, skill, server, variables):
    entry = f'[mcp_servers.skilltrial]\ncommand = "/gone/skilltrial-mcp"\n{variables}tool_timeout_sec = 99\n'
    write(home, {".codex/config.toml": f'{entry}[mcp_servers.other]\ncommand = "other"\nenv_vars = ["THEIRS"]\n'})
    assert bootstrap(skill, "--agent=codex").code == 0
    servers = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]
    assert servers["other"] == {"command": "other", "env_vars": ["THEIRS"]}
    ours = servers["skilltrial"]
    assert (ours["command"], ours["tool_timeout_sec"]) == (server, 99)
    assert "OPENAI_API_KEY" in ours["env_vars"] and ("MINE" in ours["env_vars"]) == bool(variables)


@pytest.mark.parametrize(
    ("saved", "advice"),
    [
        (b"model = ", "not valid TOML"),
        (b"# \xff\n", "not valid TOML"),
        (b'mcp_servers = {other = {command = "other"}}\n', "[mcp_servers.skilltrial]"),
    ],
)
def test_codex_settings_that_cannot_be_edited_are_left_alone(home, skill, saved, advice):
    write(home, {".codex/config.toml": saved})
    ran = bootstrap(skill, "--agent=codex")
    assert ran.code == 1 and advice in ran.err and "Command: " in ran.out
    assert (home / ".codex/config.toml").read_bytes() == saved


def test_claude_code_has_its_entry_mended_once(home, skill, server):
    old = {"type": "stdio", "command": "/gone/skilltrial-mcp", "env": {"MINE": "1"}}
    write(home, {".claude.json": json.dumps({"mcpServers": {"skilltrial": old}})})
    assert "for all projects" in bootstrap(skill, CLAUDECODE="1", ANTHROPIC_API_KEY=SECRET).out
    assert "already registered" in bootstrap(skill, CLAUDECODE="1").out
    saved = (home / ".claude.json").read_text()
    entry = json.loads(saved)["mcpServers"]["skilltrial"]
    assert (entry["command"], entry["env"]) == (server, old["env"]) and SECRET not in saved


@pytest.mark.parametrize(
    ("markers", "key"),
    [({"OPENCODE": "1"}, "mcp"), ({}, "mcpServers"), ({"CLAUDECODE": "1", "CODEX_THREAD_ID": "1"}, "mcpServers")],
)
def test_another_or_an_unclear_agent_gets_text_to_paste(machine, skill, server, markers, key):
    before = machine.files()
    printed = bootstrap(skill, **markers).out
    config, _ = json.JSONDecoder().raw_decode(printed, printed.index("{"))
    assert config[key]["skilltrial"]["command"] in (server, [server])
    assert machine.files() == before


def opencode_servers():
    return cli("debug", "config", command=["opencode"]).json["mcp"]


@pytest.mark.parametrize("name", ["opencode.json", "opencode.jsonc"])
def test_opencode_keeps_its_settings_and_comments(machine, home, skill, server, name):
    machine.add_opencode()
    file = home / ".config/opencode" / name
    other = {"type": "local", "command": ["other", "https://example.com/a"]}
    old = {"type": "local", "command": ["/gone/skilltrial-mcp"]}
    servers = json.dumps({"other": other} | ({"skilltrial": old} if name.endswith("c") else {}))
    write(home, {file: f'{{\n  // Grüße\n  "model": "{{env:MINE}}", /* keep */\n  "mcp": {servers},\n}}\n'})
    ran = bootstrap(skill, OPENCODE="1", MINE=SECRET)
    saved = file.read_text()
    assert "registered with OpenCode, for all projects" in ran.out
    assert '// Grüße\n  "model": "{env:MINE}", /* keep */\n' in saved and SECRET not in saved + ran.out + ran.err
    assert opencode_servers() == {"other": other, "skilltrial": {"type": "local", "command": [server]}}
    assert "already registered" in bootstrap(skill, OPENCODE="1").out and file.read_text() == saved


@pytest.mark.parametrize(
    ("entry", "code", "advice"),
    [
        (f'"{SECRET}" oops', 1, "`opencode debug config` failed"),
        ('{"type": "local", "command": ["/gone/skilltrial-mcp"], "timeout": 99}', 1, 'Set "command"'),
        ('{"type": "local", "command": ["with-keys", "skilltrial-mcp"]}', 0, "already registered"),
    ],
)
def test_an_opencode_entry_that_is_the_users_own_or_broken_is_left_alone(machine, home, skill, entry, code, advice):
    machine.add_opencode()
    saved = f'{{"$schema": "https://opencode.ai/config.json", "mcp": {{"skilltrial": {entry}}}}}'
    write(home, {".config/opencode/opencode.json": saved})
    ran = bootstrap(skill, "--agent=opencode")
    assert ran.code == code and advice in ran.out + ran.err and SECRET not in ran.out + ran.err
    assert (home / ".config/opencode/opencode.json").read_text() == saved
