"""OpenCode, Qwen Code and Qoder CLI: how they are connected, and how rare events are read, without a run."""

import json
import os
from dataclasses import replace

import pytest

from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.records.command import Program
from evalcore.records.evidence import Usage
from tests.support.agents import URL, WORKING, engine_for, feed, on_paper, skill_in, turn_on_paper, write_files
from tests.support.model_server import KEY

AUTH_FILE = ".local/share/opencode/auth.json"


def reader_of(name, **turn):
    return on_paper(name).reader(replace(turn_on_paper(), **turn))


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (403, "No.", "credentials"),
        (404, "No.", "model"),
        (429, "Slow down.", "rate_limit"),
        (429, "You exceeded your current quota", "credentials"),
        (500, "Oops.", "provider"),
        (None, "Connection error. (cause: ECONNREFUSED)", "unreachable"),
    ],
)
def test_a_failed_request_has_its_cause(status, text, cause):
    qwen = {"type": "result", "is_error": True, "error": {"message": f"[API Error: {status or ''} {text}]"}}
    opencode = {"type": "error", "error": {"name": "APIError", "data": {"message": text, "statusCode": status}}}
    assert feed(reader_of("qwen_code"), qwen).finish(1).broken.cause == cause
    assert feed(reader_of("opencode"), opencode).finish(1).broken.cause == cause


@pytest.mark.parametrize("name", ["opencode", "qwen_code"])
def test_an_endpoint_needs_a_model_and_no_key(name):
    with pytest.raises(SkilltrialError, match="--model"):
        on_paper(name, {}, base_url=URL)
    assert on_paper(name, {}, base_url=URL, model="m").access.source.startswith("no key")


def test_qwen_codes_tokens_after_a_resume_are_unknown_if_the_earlier_ones_are():
    result = {"type": "result", "subtype": "success", "usage": {"input_tokens": 300, "output_tokens": 40}}
    assert feed(reader_of("qwen_code", session="s", used_before=Usage()), result).finish(0).usage == Usage()


def test_opencode_is_stopped_when_it_would_ask_for_ever():
    cut = {"type": "step_finish", "part": {"reason": "unknown"}}
    reader = feed(reader_of("opencode"), cut, cut)
    assert (reader.fatal, reader.activity) == (None, "retrying")
    assert feed(reader, cut).fatal.cause == "provider"


def test_an_opencode_subagent_makes_tokens_and_loads_unknown_and_its_failure_counts():
    reader = feed(reader_of("opencode"), {"type": "step_finish", "part": {"reason": "stop", "tokens": {"input": 5}}})
    asks = "level=INFO message=stream modelID=m session.id=s mode=subagent"
    reader.feed("stderr", asks)
    reader.feed("stderr", 'level=ERROR message="stream error" session.id=s mode=subagent error.error="Oops"')
    assert reader.finish(0).broken.cause == "provider"
    reader.feed("stderr", asks)
    reply = reader.finish(0)
    assert (reply.broken, reply.usage, reply.tells_loads) == (None, Usage(), False)


@pytest.mark.parametrize(
    ("env", "model", "url", "path"),
    [
        ({"OPENAI_API_KEY": KEY}, "openai/gpt", "https://api.openai.com/v1", "/responses"),
        ({"ANTHROPIC_API_KEY": KEY}, None, "https://api.anthropic.com/v1", "/messages"),
        ({"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": KEY}, "claude-x", "https://api.anthropic.com/v1", "/messages"),
        ({"ACME_API_KEY": KEY, "ACME_BASE_URL": URL}, "acme/m", URL, "/chat/completions"),
    ],
)
def test_opencodes_protocol_follows_the_provider(env, model, url, path):
    upstream = on_paper("opencode", env, model=model, isolated=True).access.upstream
    assert (upstream.base_url, upstream.paths) == (url, (path,))
    assert KEY in str(upstream.headers)


def test_opencodes_own_providers_and_login_work_on_the_host_alone(home):
    write_files(home, {AUTH_FILE: {"acme": {"type": "api", "key": "stored-key"}}})
    engine = on_paper("opencode", {"OPENAI_API_KEY": KEY}, model="acme/org/m")
    command = engine.command(turn_on_paper())
    assert (engine.access.secrets, command.home_links) == (("stored-key",), {AUTH_FILE: str(home / AUTH_FILE)})
    assert "--model=acme/org/m" in command.argv
    assert KEY not in str(command.env)
    by_key = on_paper("opencode", {"ACME_API_KEY": KEY}, model="acme/m").command(turn_on_paper())
    assert json.loads(by_key.env["OPENCODE_CONFIG_CONTENT"])["provider"] == {"acme": {"options": {"apiKey": KEY}}}
    with pytest.raises(NeedsHost):
        on_paper("opencode", {}, model="acme/m", isolated=True)
    with pytest.raises(SkilltrialError, match="OTHER_API_KEY"):
        on_paper("opencode", {}, model="other/m")


def test_opencode_without_ripgrep_is_refused(tmp_path):
    program = Program("opencode", "opencode-ai", os.fspath(tmp_path / "opencode"), "1.19.5")
    with pytest.raises(SkilltrialError, match="ripgrep"):
        engine_for("opencode", {**WORKING, "PATH": str(tmp_path)}, find_program=lambda *_: program)


def test_qoder_names_what_it_cannot_do():
    with pytest.raises(NeedsHost):
        on_paper("qodercli", isolated=True)
    with pytest.raises(SkilltrialError, match='edition "cn"'):
        on_paper("qodercli", kwargs={"edition": "cn"})
    assert "engine.model.base_url has no effect on qodercli." in on_paper("qodercli", base_url=URL).access.notices
    engine = on_paper("qodercli")
    init = {"type": "system", "subtype": "init", "skills": [], "slash_commands": []}
    message = feed(engine.reader(turn_on_paper(skills=skill_in(engine)["skills"])), init).fatal.message
    assert (message.startswith("Qoder CLI"), ".qoder/skills/NAME" in message) == (True, True)
