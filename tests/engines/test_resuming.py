"""A conversation with Claude Code and Codex, through the runner. The model is scripted."""

import json

import pytest

import evalcore
from tests.support.agents import write_files
from tests.support.model_server import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Say, Shell
from tests.support.suites import entries, make_skill

SUBSCRIPTION = {"claudeAiOauth": {"accessToken": KEY, "expiresAt": 4102444800000, "scopes": ["user:inference"]}}
MODELS = {"claude_code": "claude-sonnet-5-6", "codex": None}
TURNS = [
    {"role": "user", "content": "FIRST-MESSAGE", "capture": [{"variable": "id", "pattern": r"(T-\d+)"}]},
    {"role": "user", "content": "Close {{id}}."},
    {"role": "user", "content": "Thanks."},
]


def converse(tmp_path, model, engine, environment, **options):
    steps = [Shell("echo one"), Say("Opened T-7."), Shell("echo two"), Say("Closed."), Say("AHOY")]
    model.script = lambda _: steps[len(model.requests) - 1]
    case = {"input": {"turns": TURNS}, "expect": {"must_contain": ["AHOY"]}}
    skill = make_skill(tmp_path, {"talk": case}, engine={"name": engine}, environment=environment)
    summary = evalcore.run(skill, evalcore.RunOptions(model=MODELS[engine], **options))
    entry = entries(summary)["talk/with_skill/1"]
    assert entry["status"] == "PASS", entry
    assert all(said in model.requests[-1].text for said in ("FIRST-MESSAGE", "Opened T-7.", "Close T-7."))
    assert summary.spent.tokens == 5 * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert {request.key for request in model.requests} == {KEY}
    return summary


@pytest.mark.parametrize(
    ("engine", "login"),
    [
        ("claude_code", {".claude/.credentials.json": SUBSCRIPTION}),
        ("claude_code", {".claude.json": {"primaryApiKey": KEY}}),
        ("codex", {".codex/auth.json": {"OPENAI_API_KEY": KEY}}),
    ],
)
@pytest.mark.parametrize("kind", ["none", "confined"])
def test_a_stored_login_resumes_and_keeps_no_session(tmp_path, home, model, monkeypatch, engine, login, kind):
    write_files(home, login)
    for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, model.env()[name])
    summary = converse(tmp_path, model, engine, {"type": kind})
    assert not [path for path in home.rglob("*") if path.is_file() and b"FIRST-MESSAGE" in path.read_bytes()]
    assert not list(home.rglob("*.jsonl"))
    [file] = tmp_path.rglob("transcript.json")
    transcript = json.loads(file.read_text())
    assert [entry["turn"] for entry in transcript] == [1] * 4 + [2] * 4 + [3] * 2
    assert len({entry["tool_call"]["id"] for entry in transcript if "tool_call" in entry}) == 2
    if engine == "claude_code":
        # Claude Code's price for one scripted request.
        assert summary.spent.cost_usd == pytest.approx(5 * 0.000429)


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_resuming_behind_the_gateway(tmp_path, model, monkeypatch, isolated, engine):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    converse(tmp_path, model, engine, isolated.settings, observe=True)
