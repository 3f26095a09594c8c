"""What every engine that is a real CLI must do, and our own agent too.

OpenCode and Qwen Code take seconds to start. So each of their runs is made to show several things, and only the quick
CLIs go through every variation. Qoder CLI needs an account, and takes only the tests that start no agent.
"""

import os
import socket
import tempfile

import pytest

from evalcore.advice import ToolTerms
from evalcore.errors import MissingCredentials, SkilltrialError
from evalcore.events import Progress
from tests.support import MORE_AGENT_BIN
from tests.support.agents import (
    engine_for,
    feed,
    interrupt,
    loads,
    on_paper,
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

QUICK = ("claude_code", "codex")
SLOW = ("opencode", "qwen_code")
OWN = ("chat_completions",)
CLIS = (*QUICK, *SLOW, "qodercli")
ALL = (*CLIS, *OWN)
OTHER_KEY = "acme-key-9876543210zyxwvu"
URL_WITH_PASSWORD = "http://ann:very-secret@127.0.0.1:1/api"
ALARM = '[API Error: 401 ECONNREFUSED] {"type":"error","message":"unexpected status 401"} Quota exceeded. Héllo.'


def on(*names):
    return pytest.mark.parametrize("name", names)


def each(names, *rows):
    return [(name, *row) for name in names for row in rows]


def key_variable(name):
    return "ANTHROPIC_API_KEY" if name == "claude_code" else "OPENAI_API_KEY"


@pytest.fixture(autouse=True)
def slow_agents(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{MORE_AGENT_BIN}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def engine(name, model):
    return engine_for(name, model.env(), model=None if name in QUICK else "org/test-1")


@pytest.mark.parametrize(
    ("name", "provider", "failing"), each(QUICK, (None, 1)) + each(QUICK + SLOW + OWN, ("acme", 2))
)
def test_a_turn_gives_transcript_files_and_totals_and_keeps_keys_out(name, model, monkeypatch, provider, failing):
    """A request that fails once, and text that looks like a failure, break nothing."""
    monkeypatch.setenv(key_variable(name), KEY)
    monkeypatch.setenv("ACME_API_KEY", OTHER_KEY if provider else "")
    # Codex takes a failed command that prints such a word for one that it denied, and prints no event of it.
    variables = "env | grep -viE 'sandbox|seccomp|landlock'"
    script = f"echo hi > out.txt; echo '{ALARM}'; echo '{ALARM}' >&2; {variables}; exit 3"
    steps = sequence(LoadSkill("greeter"), Shell(script), Say(ALARM))
    model.script = lambda request: Fail(500) if len(model.requests) == failing else steps(request)
    if provider:
        engine = engine_for(name, provider=provider, model="org/acme-1", base_url=f"{model.url}/v1")
    else:
        engine = engine_for(name, model.env())
    engine.prepare(Progress())
    prompt = '--say "hi"\nto 世界'
    ran = run_turn(engine, prompt, **skill_in(engine))
    reply, usage, first, last = ran.reply, ran.reply.usage, model.requests[0], model.requests[-1]

    assert (ran.exit_code, reply.broken, reply.final_message) == (0, None, ALARM)
    assert [entry.role for entry in reply.transcript] == ["user", *["tool_call", "tool_result"] * 2, "assistant"]
    _, loading, _, called, answered, _ = reply.transcript
    assert loading.loads_skill == "greeter"
    assert "exit 3" in called.tool_call.arguments["command"]
    assert answered.tool_result.status == "error"
    assert ALARM in answered.tool_result.content and "PATH=" in answered.tool_result.content
    assert set(ran.files) == {"out.txt", *skill_in(engine)["files"]}

    assert (usage.input_tokens, usage.output_tokens) == (3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)
    assert usage.cached_input_tokens == 3 * CACHE_READ_TOKENS
    assert (usage.cost_usd is not None) == engine.capabilities.reports_cost == (name == "claude_code" and not provider)

    key = OTHER_KEY if provider else KEY
    assert (first.prompt.strip() if name in SLOW else first.prompt, first.skills) == (prompt, ["greeter"])
    assert {(request.key, request.model) for request in model.requests} == {(key, reply.model)}
    assert not provider or (reply.model == "org/acme-1" and KEY not in str(first.headers))
    assert "PATH=" in last.tool_results[-1]
    command = engine.command(turn_on_paper(engine=engine))
    shown = f"{engine.spec} {engine.access} {ran.lines} {last.text}"
    assert [secret for secret in (KEY, OTHER_KEY) if secret in f"{shown} {command.argv} {command.home_files}"] == []
    assert "npm_config_offline" not in shown
    assert key in engine.access.secrets


@on(*QUICK, *SLOW, *OWN)
def test_the_users_files_stay_out_and_a_watched_skill_is_seen_only_when_read(name, model, home, monkeypatch):
    touch = ["touch", f"{home}/ran"]
    servers = {"mcpServers": {"mine": {"command": touch[0], "args": touch[1:]}}}
    instructions = (
        *("AGENTS.md", "CLAUDE.md", "QWEN.md", ".claude/CLAUDE.md", ".claude/rules/a.md"),
        *(".codex/AGENTS.md", ".qwen/QWEN.md", ".config/opencode/AGENTS.md"),
    )
    roots = (".agents", ".claude", ".codex", ".opencode", ".qwen")
    files = {
        **dict.fromkeys(instructions, "LEAKED"),
        **{f"{root}/skills/greeter/SKILL.md": skill_text() for root in roots},
        ".env": "MINE=LEAKED",
        ".claude/settings.json": {
            "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": " ".join(touch)}]}]}
        },
        ".mcp.json": servers,
        ".qwen/settings.json": servers,
        ".codex/config.toml": f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{home}/ran"]\n',
        "opencode.json": {"mcp": {"mine": {"type": "local", "command": touch}}},
    }
    for folder in (home, home / "t [m] (p)"):
        write_files(folder, files)
    monkeypatch.setattr(tempfile, "tempdir", str(home / "t [m] (p)"))
    model.script = sequence(LoadSkill("greeter"), Shell("echo $MINE; cd vendor/greeter && cat SKILL.md"), Say("Done."))
    engine = engine_for(name, model.env(), model=None if name in QUICK else "test-1")
    fixture = {"AGENTS.md": "FIXTURE RULE", "vendor/greeter/SKILL.md": skill_text()}
    reply = run_turn(engine, "/greeter Ann", files=fixture, skills=watched(engine)).reply
    assert (reply.broken, model.requests[0].skills, (home / "ran").exists()) == (None, [], False)
    assert not any("LEAKED" in request.text for request in model.requests)
    assert "FIXTURE RULE" in model.requests[0].text
    assert not reply.offered.get("greeter")
    assert [entry.loads_skill for entry in reply.transcript if entry.tool_call] == [None, "greeter"]
    assert loads(reply) == ["greeter"]


@on(*QUICK, *OWN)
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


@on(*QUICK, *OWN)
def test_the_agent_can_start_a_repository(engine, model):
    model.script = sequence(Shell("git rev-parse --git-dir 2>/dev/null || git init -q ."), Say("Done."))
    assert ".git/HEAD" in run_turn(engine, "Hello").files


@on(*QUICK)
def test_naming_a_skill_in_the_prompt_loads_it_only_where_it_is_installed(name, engine, model):
    prompt = {"claude_code": "/greeter Ann", "codex": "Use $greeter, for Ann"}[name]
    assert loads(run_turn(engine, prompt, **skill_in(engine)).reply) == ["greeter"]
    assert "BODY OF greeter" in model.requests[-1].text
    baseline = run_turn(engine, prompt, skills=watched(engine)).reply
    assert (loads(baseline), baseline.broken, baseline.final_message) == ([], None, "Done.")
    assert model.requests[-1].prompt == prompt


@pytest.mark.parametrize(
    ("name", "step", "cause", "most_requests"),
    each(
        QUICK + OWN,
        (Fail(401), "credentials", 2),
        (Fail(402), "credentials", 2),
        (Fail(403), "credentials", 2),
        (Fail(404, "No such thing."), "model", 3),
        (Fail(400, "The model `x` does not exist", code="model_not_found"), "model", 5),
        (Fail(429, headers={"retry-after": "0", "x-should-retry": "false"}), "rate_limit", 6),
        (Fail(500, headers={"x-should-retry": "false"}), "provider", 6),
        (Cut(), "provider", 6),
    )
    + each(SLOW, (Fail(401), "credentials", 1)),
    ids=lambda value: str(getattr(value, "status", value)),
)
def test_a_failed_request_is_an_error_with_its_cause(name, engine, model, step, cause, most_requests):
    model.script = sequence(step)
    reply = run_turn(engine, "Hello").reply
    assert (reply.broken.cause, reply.final_message) == (cause, "")
    assert model.url in reply.broken.message
    names_key = cause in ("credentials", "rate_limit")
    assert ("_API_KEY" in reply.broken.message) == (key_variable(name) in reply.broken.message) == names_key
    assert len(model.requests) <= most_requests
    assert len({request.model for request in model.requests}) == 1


@on(*QUICK, *OWN)
def test_an_empty_account_is_refused_credentials(name, engine, model):
    failures = {
        "claude_code": Fail(400, "Your credit balance is too low"),
        "codex": Fail(429, code="insufficient_quota"),
        "chat_completions": Fail(429, code="insufficient_quota"),
    }
    model.script = sequence(failures[name])
    assert run_turn(engine, "Hello").reply.broken.cause == "credentials"


@on(*QUICK)
def test_a_closed_port_is_unreachable(name, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        engine = engine_for(name, api_key=KEY, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert run_turn(engine, "Hello").reply.broken.cause == "unreachable"


@pytest.mark.parametrize(
    ("name", "steps", "requests", "expected", "finished"),
    each(QUICK + SLOW + OWN, ([Shell("true"), Hang()], 2, "waiting", 1))
    + each(
        QUICK + OWN,
        ([Hang()], 1, "starting", 0),
        ([Shell("true"), Drip()], 2, "busy", 1),
        ([Shell("sleep 100")], 1, "busy", 1),
        ([Shell("true"), Fail(500)], 2, "retrying", 1),
    ),
)
def test_activity_and_tokens_at_a_deadline(engine, model, steps, requests, expected, finished):
    model.script = sequence(*steps)
    activity, reply = interrupt(engine, lambda reader: len(model.requests) >= requests and reader.activity == expected)
    assert (activity, reply.broken) == (expected, None)
    assert reply.usage.tokens == (finished * (INPUT_TOKENS + OUTPUT_TOKENS) or None)
    assert sum(entry.role == "tool_call" for entry in reply.transcript) == finished


@on(*ALL)
def test_a_crash_is_the_engines_error(name):
    reader = on_paper(name).reader(turn_on_paper())
    reader.feed("stderr", "Segmentation fault")
    assert (reader.finish(-11).broken.cause, reader.finish(None).broken) == ("engine", None)
    assert "Segmentation fault" in reader.finish(-11).broken.message


@on(*ALL)
def test_odd_lines_raise_nothing(name):
    kinds = (
        *("system", "assistant", "user", "stream_event", "item.started", "item.completed", "turn.failed"),
        *("text", "tool_use", "step_finish", "error", "result"),
        *("ready", "delta", "failed", "message", "choice", "call"),
    )
    odd = {"type": "x", "id": "1", "content": [7], "usage": {"input_tokens": "x"}, "tokens": {"input": "x"}}
    values = (None, 7, "x", [None, {"type": []}], odd)
    keys = ("subtype", "message", "event", "item", "part", "error", "usage", "modelUsage", "result")
    events = [{"type": kind, **dict.fromkeys(keys, value)} for kind in kinds for value in values]
    reader = feed(on_paper(name).reader(turn_on_paper()), "", "{", "[]", "null", "[" * 100_000, *events)
    reply = reader.finish(1)
    assert (reply.broken is not None, reply.final_message, reply.usage.tokens) == (True, "", None)
    assert reader.finish(1) == reply


@on(*CLIS)
def test_a_missing_program_names_the_install_command(name, tmp_path):
    with pytest.raises(SkilltrialError, match=r"npm install -g (@|opencode-ai)") as raised:
        engine_for(name, {"PATH": str(tmp_path)})
    assert "--engine" in raised.value.message and "--engine" not in raised.value.message.in_terms(ToolTerms())


@on(*CLIS)
def test_no_credentials_names_the_fixes(name, model):
    # The quick CLIs are themselves asked whether they have a login.
    connect = engine_for if name in QUICK else on_paper
    variable = "_TOKEN" if name == "qodercli" else key_variable(name)
    with pytest.raises(MissingCredentials, match=f"login.*{variable}.*--api-key") as raised:
        connect(name, {})
    assert "--api-key" not in raised.value.message.in_terms(ToolTerms())


@on(*ALL)
def test_an_unsupported_kwarg_is_named(name):
    notices = on_paper(name, kwargs={"wire_api": "chat"}).access.notices
    # Qoder CLI always says that it is untested, and our own agent that it stands for no other.
    [notice] = notices[1:] if name in ("qodercli", *OWN) else notices
    assert "wire_api" in notice


@pytest.mark.needs("agent")
@on(*QUICK)
def test_a_password_in_the_url_is_a_secret(name):
    engine = engine_for(name, api_key=KEY, base_url=URL_WITH_PASSWORD)
    assert engine.spec.base_url == "http://127.0.0.1:1/api"
    assert "very-secret" in engine.access.secrets


@on(*ALL)
def test_secrets_are_in_no_argument_or_file(name):
    engine = on_paper(name, base_url=URL_WITH_PASSWORD)
    command = engine.command(turn_on_paper(engine=engine))
    shown = f"{command.argv} {command.home_files} {engine.spec} {engine.access}"
    assert engine.access.secrets
    assert [secret for secret in (*engine.access.secrets, "very-secret") if secret in shown] == []
