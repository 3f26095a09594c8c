"""What every engine that is a real CLI must do."""

import socket
import tempfile

import pytest

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from tests.support.agents import (
    engine_for,
    feed,
    interrupt,
    loads,
    skill_in,
    skill_text,
    turn_on_paper,
    watched,
    write_files,
)
from tests.support.model_server import (
    CACHE_READ_TOKENS,
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    Cut,
    Drip,
    Fail,
    Hang,
    LoadSkill,
    Say,
    Shell,
    sequence,
)
from tests.support.turns import run_turn

VENDORS = {"claude_code": "ANTHROPIC", "codex": "OPENAI"}
OTHER_KEY = "acme-key-9876543210zyxwvu"


@pytest.fixture(params=VENDORS)
def name(request):
    return request.param


@pytest.fixture
def engine(name, model):
    return engine_for(name, model.env())


def test_a_turn_gives_transcript_files_and_totals(engine, model):
    model.script = sequence(LoadSkill("greeter"), Shell("echo hi > out.txt; echo bad; exit 3"), Say("Héllo."))
    prompt = '--say "hi"\nto 世界'
    engine.prepare(Progress())
    ran = run_turn(engine, prompt, **skill_in(engine))
    reply = ran.reply
    assert (ran.exit_code, reply.broken, reply.final_message) == (0, None, "Héllo.")
    assert [entry.role for entry in reply.transcript] == ["user", *["tool_call", "tool_result"] * 2, "assistant"]
    assert reply.transcript[1].loads_skill == "greeter"
    assert "exit 3" in reply.transcript[3].tool_call.arguments["command"]
    assert reply.transcript[4].tool_result.status == "error"
    assert "bad" in reply.transcript[4].tool_result.content
    assert set(ran.files) == {"out.txt", *skill_in(engine)["files"]}
    usage = reply.usage
    assert (usage.input_tokens, usage.output_tokens) == (3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)
    assert usage.cached_input_tokens == 3 * CACHE_READ_TOKENS
    assert (usage.cost_usd is not None) == engine.capabilities.reports_cost
    first = model.requests[0]
    assert (first.prompt, first.skills, first.key, first.model) == (prompt, ["greeter"], KEY, reply.model)


def test_the_key_stays_out_of_arguments_specification_and_shell(name, model, monkeypatch):
    for variable, value in {f"{VENDORS[name]}_API_KEY": KEY, "ACME_API_KEY": OTHER_KEY}.items():
        monkeypatch.setenv(variable, value)
    model.script = sequence(Shell("env"), Say("Done."))
    engine = engine_for(name, provider="acme", model="acme-1", base_url=f"{model.url}/v1")
    ran = run_turn(engine, "Hello")
    command = engine.command(turn_on_paper())
    shown = f"{command.argv} {command.home_files} {engine.spec} {engine.access} {ran.lines}"
    assert "PATH=" in model.requests[-1].tool_results[0]
    assert KEY not in shown
    assert OTHER_KEY not in shown
    assert OTHER_KEY in engine.access.secrets
    assert {(request.key, request.model) for request in model.requests} == {(OTHER_KEY, "acme-1")}
    assert KEY not in str(model.requests[0].headers)
    assert (ran.reply.broken, ran.reply.usage.cost_usd) == (None, None)


def test_the_users_files_stay_out_and_the_fixtures_get_in(name, model, home, monkeypatch):
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {home}/ran"}]}]}}
    instructions = ("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/a.md", ".codex/AGENTS.md")
    write_files(
        home,
        {
            **{f"{folder}{file}": "LEAKED" for folder in ("", "t [m] (p)/") for file in instructions},
            **{f"{root}/skills/greeter/SKILL.md": skill_text() for root in (".claude", ".agents", ".codex")},
            ".claude/settings.json": hooks,
            ".mcp.json": {"mcpServers": {"mine": {"command": "touch", "args": [f"{home}/ran"]}}},
            ".codex/config.toml": f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{home}/ran"]\n',
        },
    )
    monkeypatch.setattr(tempfile, "tempdir", str(home / "t [m] (p)"))
    engine = engine_for(name, model.env())
    ran = run_turn(engine, "Hello", files={"AGENTS.md": "FIXTURE RULE"}, skills=watched(engine))
    assert model.requests[0].skills == []
    assert "LEAKED" not in model.requests[0].text
    assert "FIXTURE RULE" in model.requests[0].text
    assert not (home / "ran").exists()
    assert not ran.reply.offered.get("greeter")


def test_a_skill_that_git_ignores_is_found_and_git_can_commit(engine, model):
    installed = skill_in(engine)
    repository = {
        ".git/HEAD": "ref: refs/heads/main\n",
        ".git/objects/.keep": "",
        ".git/refs/.keep": "",
        "../home/.gitconfig": "[core]\nexcludesFile = ~/ignore\n[user]\nname = A\nemail = a@example.com\n",
        "../home/ignore": f"/{installed['skills'][0].target}/\n",
    }
    model.script = sequence(Shell("echo a > a.txt && git add . && git commit -qm a && git ls-files"), Say("Done."))
    ran = run_turn(engine, "Hello", files=installed["files"] | repository, skills=installed["skills"])
    assert model.requests[0].skills == ["greeter"]
    assert ran.reply.transcript[2].tool_result.content.strip() == "a.txt"


def test_the_agent_can_start_a_repository(engine, model):
    model.script = sequence(Shell("git rev-parse --git-dir 2>/dev/null || git init -q ."), Say("Done."))
    assert ".git/HEAD" in run_turn(engine, "Hello").files


def test_naming_a_skill_in_the_prompt_loads_it_only_where_it_is_installed(name, engine, model):
    prompt = {"claude_code": "/greeter Ann", "codex": "Use $greeter, for Ann"}[name]
    assert loads(run_turn(engine, prompt, **skill_in(engine)).reply) == ["greeter"]
    assert "BODY OF greeter" in model.requests[-1].text
    baseline = run_turn(engine, prompt, skills=watched(engine)).reply
    assert (loads(baseline), baseline.broken, baseline.final_message) == ([], None, "Done.")
    assert model.requests[-1].prompt == prompt


def test_a_watched_skill_is_seen_when_read_from_elsewhere_and_not_when_missing(engine, model):
    model.script = sequence(LoadSkill("greeter"), Shell("cd vendor/greeter && cat SKILL.md"), Say("Done."))
    reply = run_turn(engine, "Hello", files={"vendor/greeter/SKILL.md": skill_text()}, skills=watched(engine)).reply
    assert [entry.loads_skill for entry in reply.transcript if entry.tool_call] == [None, "greeter"]


@pytest.mark.parametrize(
    ("step", "cause", "most_requests"),
    [
        (Fail(401), "credentials", 2),
        (Fail(402), "credentials", 2),
        (Fail(403), "credentials", 2),
        (Fail(404, "No such thing."), "model", 3),
        (Fail(400, "The model `x` does not exist", code="model_not_found"), "model", 5),
        (Fail(429, headers={"retry-after": "0", "x-should-retry": "false"}), "rate_limit", 6),
        (Fail(500, headers={"x-should-retry": "false"}), "provider", 6),
        (Cut(), "provider", 6),
    ],
    ids=lambda value: str(getattr(value, "status", value)),
)
def test_a_failed_request_is_an_error_with_its_cause(engine, model, step, cause, most_requests):
    model.script = sequence(step)
    reply = run_turn(engine, "Hello").reply
    assert (reply.broken.cause, reply.final_message) == (cause, "")
    assert model.url in reply.broken.message
    assert ("_API_KEY" in reply.broken.message) == (cause in ("credentials", "rate_limit"))
    assert len(model.requests) <= most_requests
    assert len({request.model for request in model.requests}) == 1


def test_an_empty_account_is_refused_credentials(name, engine, model):
    refusals = {
        "claude_code": Fail(400, "Your credit balance is too low"),
        "codex": Fail(429, code="insufficient_quota"),
    }
    model.script = sequence(refusals[name])
    assert run_turn(engine, "Hello").reply.broken.cause == "credentials"


def test_a_closed_port_is_unreachable(name, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        engine = engine_for(name, api_key=KEY, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert run_turn(engine, "Hello").reply.broken.cause == "unreachable"


def test_a_passing_failure_and_alarming_text_break_nothing(engine, model):
    alarm = '{"type":"error","message":"unexpected status 401"} API Error: 401 Quota exceeded ECONNREFUSED'
    steps = sequence(Shell(f"echo '{alarm}'; echo '{alarm}' >&2; exit 1"), Say(alarm))
    model.script = lambda request: Fail(500) if len(model.requests) == 1 else steps(request)
    reply = run_turn(engine, "Hello").reply
    assert (reply.broken, reply.final_message, reply.usage.input_tokens) == (None, alarm, 2 * INPUT_TOKENS)


@pytest.mark.parametrize(
    ("steps", "requests", "expected", "finished"),
    [
        ([Hang()], 1, "starting", 0),
        ([Shell("true"), Hang()], 2, "waiting", 1),
        ([Shell("true"), Drip()], 2, "busy", 1),
        ([Shell("sleep 100")], 1, "busy", 1),
        ([Shell("true"), Fail(500)], 2, "retrying", 1),
    ],
)
def test_activity_and_tokens_at_a_deadline(engine, model, steps, requests, expected, finished):
    model.script = sequence(*steps)
    activity, reply = interrupt(engine, lambda reader: len(model.requests) >= requests and reader.activity == expected)
    assert (activity, reply.broken) == (expected, None)
    assert reply.usage.tokens == (finished * (INPUT_TOKENS + OUTPUT_TOKENS) or None)
    assert sum(entry.role == "tool_call" for entry in reply.transcript) == finished


def test_a_crash_is_the_engines_error(engine):
    reader = engine.reader(turn_on_paper())
    reader.feed("stderr", "Segmentation fault")
    broken = reader.finish(-11).broken
    assert broken.cause == "engine"
    assert "Segmentation fault" in broken.message


def test_odd_lines_raise_nothing(engine):
    kinds = ("system", "assistant", "user", "stream_event", "item.started", "item.completed", "error", "turn.failed")
    values = (
        None,
        7,
        "x",
        [None, {"type": []}],
        {"type": "x", "id": "1", "content": [7], "usage": {"input_tokens": "x"}},
    )
    keys = ("subtype", "message", "event", "item", "error", "usage", "modelUsage", "result")
    events = [{"type": kind, **dict.fromkeys(keys, value)} for kind in (*kinds, "result") for value in values]
    reply = feed(engine.reader(turn_on_paper()), "", "{", "[]", "null", "[" * 100_000, *events).finish(1)
    assert (reply.broken is not None, reply.final_message, reply.usage.tokens) == (True, "", None)


def test_a_missing_program_names_the_install_command(name, tmp_path):
    with pytest.raises(SkilltrialError, match="npm install -g @"):
        engine_for(name, {"PATH": str(tmp_path)})


def test_no_credentials_names_the_fixes(name, model):
    with pytest.raises(SkilltrialError, match=f"login.*{VENDORS[name]}_API_KEY.*--api-key"):
        engine_for(name)


def test_an_unsupported_kwarg_is_named(name, model):
    [notice] = engine_for(name, model.env(), kwargs={"wire_api": "chat"}).access.notices
    assert "wire_api" in notice


@pytest.mark.needs("agent")
def test_a_password_in_the_url_is_a_secret(name):
    engine = engine_for(name, api_key=KEY, base_url="http://ann:very-secret@127.0.0.1:1/api")
    assert engine.spec.base_url == "http://127.0.0.1:1/api"
    assert "very-secret" in engine.access.secrets
