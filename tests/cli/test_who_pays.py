"""Before anything is spent, the model, where it was chosen and the account are named."""

import json

import pytest

import evalcore
from evalcore import RunOptions
from tests.support.agents import write_files
from tests.support.model_server import KEY
from tests.support.reviews import review_suite, strangers_skill
from tests.support.suites import case, cli, make_skill

SETTINGS = ".claude/settings.json"
ACCOUNT = "the key in ANTHROPIC_API_KEY"


@pytest.fixture(autouse=True)
def keys(model, monkeypatch):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)


def planned(skill, **options):
    return evalcore.run(skill, RunOptions(dry_run=True, **options)).estimate.models


def test_the_strongest_choice_of_a_model_is_named_with_its_source(tmp_path, home, monkeypatch):
    def choice(skill, **options):
        [use] = planned(skill, **options)
        return use.model, use.model_source

    skill = make_skill(tmp_path)
    assert choice(skill) == (None, None)
    assert "The agent runs its own default model" in cli("run", skill, "--dry-run").err
    write_files(home, {SETTINGS: {"model": "default"}})
    assert "its own default model (which may be an expensive one)" in cli("run", skill, "--dry-run").err
    write_files(home, {SETTINGS: {"model": "mine"}})
    assert choice(skill) == choice(skill, model="auto") == ("mine", str(home / SETTINGS))
    monkeypatch.setenv("ANTHROPIC_MODEL", "exported")
    assert choice(skill) == ("exported", "ANTHROPIC_MODEL")
    skill = make_skill(tmp_path, engine={"name": "claude_code", "model": {"name": "written"}})
    assert choice(skill) == ("written", "the suite")
    assert choice(skill, model="asked") == ("asked", "the model option")


def test_a_run_says_at_its_start_what_it_then_uses(tmp_path, home, model):
    write_files(home, {SETTINGS: {"model": "mine"}})
    ran = cli("run", make_skill(tmp_path))
    assert f"The agent runs the model mine (from {home / SETTINGS}), using {ACCOUNT}, at {model.url}." in ran.err
    assert {(request.model, request.key) for request in model.requests} == {("mine", KEY)}


def test_judges_and_the_simulated_user_are_named_too(tmp_path, home, model):
    write_files(home, {".codex/config.toml": 'model = "gpt-mine"\nforced_login_method = "chatgpt"'})
    judge = {"type": "agent_judge", "criteria": ["It greets."]}
    cases = {
        "same": case(judge=judge),
        "named": case(judge=judge | {"model": "claude-judge"}),
        "other": case(judge=judge | {"engine": {"name": "codex"}}),
        "talk": case(user_simulator={"scenario": "Ask again."}, constraints={"max_turns": 2}),
    }
    simulator = {"provider": "openai", "protocol": "openai", "model": "gpt-user"}
    ran = cli("run", make_skill(tmp_path, cases, user_simulator=simulator), "--model=asked", "--dry-run", "--json")
    keys = ("role", "engine", "model", "model_source", "account")
    assert [tuple(use[key] for key in keys) for use in ran.json["estimate"]["models"]] == [
        ("agent", "claude_code", "asked", "the model option", ACCOUNT),
        ("judge", "claude_code", "asked", "the model option", ACCOUNT),
        ("judge", "claude_code", "claude-judge", "the suite", ACCOUNT),
        ("judge", "codex", "gpt-mine", str(home / ".codex/config.toml"), "the key in OPENAI_API_KEY"),
        ("simulated_user", None, "gpt-user", "the suite", "the key in OPENAI_API_KEY"),
    ]
    assert "A judge on codex runs the model gpt-mine" in ran.err and "forced_login_method" in ran.err
    assert model.requests == []


@pytest.mark.parametrize("before", [{}, {"model": "earlier"}])
def test_a_resumed_run_keeps_its_model_when_the_settings_change(tmp_path, home, before):
    skill = make_skill(tmp_path)
    write_files(home, {SETTINGS: before})
    evalcore.run(skill, RunOptions(max_runs=0))
    write_files(home, {SETTINGS: {"model": "later"}})
    assert [use.model for use in planned(skill, resume=True)] == [before.get("model")]


def test_an_edit_names_them_in_its_dry_run_and_at_its_start(tmp_path, home):
    write_files(home, {SETTINGS: {"model": "mine", "oracleAuthRefresh": "true"}})
    write_files(tmp_path, {"edits.json": json.dumps([{"path": "SKILL.md", "old": "AHOY", "new": "HELLO"}])})
    argv = ("apply-patch", make_skill(tmp_path), "--reason=Try", "--edits", tmp_path / "edits.json", "--max-runs=2")
    dry = cli(*argv, "--dry-run", "--json").json
    assert [(use["model"], use["account"]) for use in dry["estimate"]["models"]] == [("mine", ACCOUNT)]
    for said in (dry["explanation"], cli(*argv).err):
        assert "the model mine" in said and ACCOUNT in said and "oracleAuthRefresh" in said


def test_a_review_names_them_and_is_resumed_on_the_model_that_it_began_with(tmp_path, home, bubblewrap):
    argv = ("review", strangers_skill(tmp_path), "--suite", review_suite(tmp_path), "--engine=codex")
    assert "its own default model" in cli(*argv, "--max-runs=0").err
    write_files(home, {".codex/config.toml": 'model = "mine"'})
    for flags, expected in (((), "mine"), (("--resume",), None)):
        [use] = cli(*argv, *flags, "--dry-run", "--json").json["estimate"]["models"]
        assert (use["model"], use["account"]) == (expected, "the key in OPENAI_API_KEY")
