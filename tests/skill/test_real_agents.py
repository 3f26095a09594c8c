"""Holds lint's model of each agent against the catalogue that the real CLI sends to its model."""

import json
import os
import re
import subprocess

import pytest

from evalcore.skill.arguments import PLACEHOLDER
from evalcore.skill.lint import read_as_agents
from tests.skill.samples import PLAIN, READABLE, TOO_LARGE, Sample
from tests.support.model_server import ScriptedModel

CODEX_CONFIG = """
model_provider = "scripted"
model_context_window = 2000000
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
skills.bundled.enabled = false
features = {{ plugins = false, apps = false, omit_skill_descriptions = false, unbounded_connection_retries = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", env_key = "OPENAI_API_KEY" }}
"""
CLAUDE_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
}


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


def install(skills, agent):
    subprocess.run(["git", "init", "-q", skills.parents[1]], check=True)
    Sample("grouped", PLAIN).install(skills / "group")
    wrong_case = Sample("wrong-case", PLAIN).install(skills)
    (wrong_case / "SKILL.md").rename(wrong_case / "skill.md")
    for sample in TOO_LARGE:
        sample.install(skills)
    return {sample.name: read_as_agents(sample.install(skills))[agent] for sample in READABLE}


def first_request(command, workspace, model, env):
    env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **model.env(), **env}
    subprocess.run(command, cwd=workspace, env=env, input=b"Hello", capture_output=True, timeout=60, check=True)
    return model.requests[0].text


def finds_any_case(skills):
    return (skills / "wrong-case/SKILL.md").exists()


def test_claude_code(tmp_path, model):
    skills = tmp_path / ".claude/skills"
    readings = install(skills, "Claude Code")
    settings = json.dumps({"skillListingBudgetFraction": 0.5, "skillOverrides": {"plugin-authoring": "off"}})
    command = ["claude", "-p", "--setting-sources", "project", "--strict-mcp-config", "--settings", settings]

    text = first_request([*command, "--tools", "Skill"], tmp_path, model, CLAUDE_ENV)

    catalogue = text.partition("available for use with the Skill tool:\n\n")[2].partition("\n\n")[0]
    listed = dict(re.findall(r"^- ([^\s:]+)(?: \(\S+\))?: (.*)$", catalogue, re.MULTILINE))
    if finds_any_case(skills):
        listed.pop("wrong-case", None)
    assert set(listed) == {name for name, reading in readings.items() if not reading.hidden}
    for name, description in listed.items():
        if readings[name].loads:
            assert " ".join(description.split()) == readings[name].description, name
        else:
            assert is_stand_in(description, skills / name / "SKILL.md"), name


def test_claude_code_replaces_the_placeholders_that_lint_expects(tmp_path, model):
    line = r"$0 $1. $2, x$1 $$1 $1/mo $1,5 $1é \\$1 $1.50 $1,000 $10 $01 $1x ${1} $(1)"
    Sample("probe", f"{PLAIN}{line}").install(tmp_path / ".claude/skills")

    text = first_request(["claude", "-p", "/probe" + " ARG" * 12], tmp_path, model, CLAUDE_ENV)

    assert re.sub(PLACEHOLDER, "ARG", line) in text


def is_stand_in(description, file):
    """For a lost description it lists the first line that it takes for the body."""
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    after_frontmatter = re.sub(r"\A---\s*\n.*?---", "", text, flags=re.DOTALL)
    first_line = after_frontmatter.strip().partition("\n")[0] or "Skill"
    return description.replace("&lt;", "<")[:3].strip() == first_line[:3].strip()


def test_codex(tmp_path, model, home):
    skills = tmp_path / ".agents/skills"
    readings = install(skills, "Codex")
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=model.url))

    text = first_request(["codex", "exec", "--json", "-"], tmp_path, model, {})

    entries = re.findall(r"^- \S+?: (.*) \(file: \S*/([^/]+)/SKILL\.md\)$", text, re.MULTILINE)
    listed = {folder: description for description, folder in entries}
    if finds_any_case(skills):
        listed.pop("wrong-case", None)
    expected = {name: reading.description for name, reading in readings.items() if reading.loads and not reading.hidden}
    assert listed == expected | dict.fromkeys(["grouped", *(sample.name for sample in TOO_LARGE)], "Sorts lists.")
