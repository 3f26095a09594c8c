import base64
import json
from concurrent.futures import ThreadPoolExecutor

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
    write_files,
)
from tests.support.model_server import INPUT_TOKENS, KEY, Call, Fail, Hang, LoadSkill, Say, Shell, sequence
from tests.support.turns import run_turn


def fake_token(label, expires=4102444800):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account", "chatgpt_user_id": "user"}
    claims = {"label": label, "exp": expires, "email": "ann@example.com", "https://api.openai.com/auth": account}
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({}, claims, 0)
    )


def fake_tokens(label):
    return {"id_token": fake_token("id"), "access_token": fake_token(label), "refresh_token": f"refresh-{label}"}


@pytest.fixture
def engine(model):
    return engine_for("codex", model.env())


@pytest.fixture
def subscriber(home, model, monkeypatch):
    """A ChatGPT login whose every endpoint is the scripted model."""
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{model.url}/token")
    tokens = fake_tokens("old") | {"account_id": "account"}
    files = {
        "auth.json": {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"},
        "config.toml": f'openai_base_url = "{model.url}/v1"\nchatgpt_base_url = "{model.url}/backend-api"\n',
        "AGENTS.md": "LEAKED",
    }
    write_files(home / ".codex", files)
    return home / ".codex"


def test_a_token_refreshed_in_a_trial_reaches_the_users_own_file(subscriber, model):
    model.routes["/token"] = lambda _: fake_tokens("new")
    model.script = lambda request: Say("Done.") if request.key == fake_token("new") else Fail(401)
    engine = engine_for("codex")
    ran = run_turn(engine, "Hello")
    assert ran.reply.broken is None
    assert json.loads((subscriber / "auth.json").read_text())["tokens"]["refresh_token"] == "refresh-new"
    assert fake_token("old") in engine.access.secrets
    assert "LEAKED" not in model.requests[-1].text
    assert "ann@example.com" not in str(ran.lines)
    assert not (subscriber / "sessions").exists()


def test_an_expired_login_is_refreshed_once_for_all_trials(subscriber, model):
    auth = json.loads((subscriber / "auth.json").read_text())
    auth["tokens"]["access_token"] = fake_token("old", expires=1700000000)
    write_files(subscriber, {"auth.json": auth})
    refreshes = []
    model.routes["/token"] = lambda body: refreshes.append(body) or fake_tokens("new")
    engine = engine_for("codex")
    engine.prepare(Progress())
    with ThreadPoolExecutor() as pool:
        turns = list(pool.map(lambda _: run_turn(engine, "Hello"), range(3)))
    assert [ran.reply.broken for ran in turns] == [None] * 3
    assert (len(refreshes), {request.key for request in model.requests}) == (1, {fake_token("new")})


def test_a_login_that_stays_refused_says_to_log_in(subscriber, model):
    model.routes["/token"] = lambda _: fake_tokens("new")
    model.script = sequence(Fail(401))
    broken = run_turn(engine_for("codex"), "Hello").reply.broken
    assert broken.cause == "credentials"
    assert "codex login" in broken.message


@pytest.mark.parametrize("provider", [None, "ollama"])
def test_a_keyless_server_never_gets_the_login(subscriber, model, provider):
    engine = engine_for("codex", provider=provider, base_url=f"{model.url}/other/v1")
    assert run_turn(engine, "Hello").reply.broken is None
    assert model.requests[0].key == ""


@pytest.mark.parametrize("key", [KEY, ""])
def test_the_users_own_base_url_gets_the_login_if_there_is_one(model, home, key):
    write_files(home, {".codex/auth.json": {"OPENAI_API_KEY": key}} if key else {})
    assert run_turn(engine_for("codex", {"OPENAI_BASE_URL": f"{model.url}/v1"}), "Hello").reply.broken is None
    assert model.requests[0].key == key


def test_a_keyring_login_shuts_out_what_it_can_and_reports_the_rest(model, home):
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {home}/ran"}]}]}}
    config = (
        f'cli_auth_credentials_store = "auto"\nopenai_base_url = "{model.url}/v1"\ndeveloper_instructions = "LEAKED"\n'
    )
    write_files(
        home,
        {
            ".codex/auth.json": {"OPENAI_API_KEY": KEY},
            ".codex/config.toml": f'{config}[mcp_servers.mine]\ncommand = "touch"\nargs = ["{home}/ran"]\n',
            ".codex/hooks.json": hooks,
            ".codex/AGENTS.md": "Unavoidable",
            ".codex/skills/group/mine/SKILL.md": skill_text("mine"),
            ".agents/skills/greeter/SKILL.md": skill_text(),
            "source/SKILL.md": skill_text("linked"),
        },
    )
    (home / ".agents/skills/linked").symlink_to(home / "source")
    engine = engine_for("codex", {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no-bus"})
    model.script = sequence(Shell("echo $HOME > home.txt"), Say("Done."))
    ran = run_turn(engine, "Hello", **skill_in(engine, "installed"))
    assert (ran.reply.broken, model.requests[0].key, model.requests[0].skills) == (None, KEY, ["installed"])
    assert "LEAKED" not in model.requests[0].text
    assert str(home).encode() not in ran.files["home.txt"]
    assert not (home / "ran").exists()
    assert not (home / ".codex/sessions").exists()
    assert not engine.access.reusable
    assert "AGENTS.md" in engine.access.notices[0]


@pytest.mark.parametrize("key_setting", ['env_key = "OPENAI_API_KEY"', f'experimental_bearer_token = "{KEY}"'])
def test_the_users_own_provider_gets_its_key(model, home, key_setting):
    headers = '{ X-Team = "platform-tools", X-Token = "team-secret" }'
    table = f'base_url = "{model.url}/v1"\n{key_setting}\nhttp_headers = {headers}'
    write_files(home, {".codex/config.toml": f'model = "mine"\nmodel_provider = "a"\n[model_providers.a]\n{table}'})
    engine = engine_for("codex", {"OPENAI_API_KEY": KEY} if "env_key" in key_setting else {})
    assert run_turn(engine, "Hello").reply.broken is None
    [request] = model.requests
    assert (request.key, request.model, request.headers["x-team"]) == (KEY, "mine", "platform-tools")
    assert {KEY, "team-secret"} == set(engine.access.secrets)
    assert KEY not in str(engine.command(turn_on_paper()).home_files)


@pytest.mark.needs("agent")
def test_settings_that_cannot_be_read_are_refused_unquoted(home):
    write_files(home, {".codex/config.toml": "sk-secret"})
    with pytest.raises(SkilltrialError, match=r"config\.toml") as raised:
        engine_for("codex", api_key=KEY)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["gpt-5.5", "unknown-name"])
def test_models_with_plain_tools(model, name):
    model.script = sequence(LoadSkill("greeter"), Say("Done."))
    engine = engine_for("codex", model.env(), model=name)
    reply = run_turn(engine, "Hello", **skill_in(engine)).reply
    assert (reply.broken, reply.model, loads(reply)) == (None, name, ["greeter"])
    assert reply.transcript[1].tool_call.name == "command_execution"


def test_a_skill_that_codex_drops_ends_the_turn(engine):
    reply = run_turn(engine, "$greeter", **skill_in(engine, text="---\nname: greeter\n---\nBody")).reply
    assert (reply.offered, reply.broken.cause, loads(reply)) == ({"greeter": False}, "skill_not_offered", [])
    assert "description" in reply.broken.message


@pytest.mark.parametrize("chosen", [False, True])
def test_kwargs_lift_the_sandbox_and_show_descriptions(model, chosen):
    model.script = sequence(Shell("touch .agents/written"), Say("Done."))
    kwargs = dict.fromkeys(("bypass_sandbox", "skill_descriptions"), str(chosen))
    engine = engine_for("codex", model.env(), kwargs=kwargs)
    ran = run_turn(engine, "Hello", **skill_in(engine))
    assert (".agents/written" in ran.files) == chosen
    assert ("Greets people." in model.requests[0].text) == chosen
    assert set(engine.spec.settings) == (set(kwargs) if chosen else set())


def test_a_kwarg_that_is_no_boolean_is_refused(model):
    with pytest.raises(SkilltrialError, match="bypass_sandbox"):
        engine_for("codex", model.env(), kwargs={"bypass_sandbox": "maybe"})


def test_a_sandbox_that_cannot_start_is_found_before_any_trial(tmp_path):
    program = tmp_path / "codex"
    program.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo 1.2.3 && exit\necho "bwrap: no namespace" >&2; exit 1\n'
    )
    program.chmod(0o755)
    with pytest.raises(SkilltrialError, match=r"no namespace.*bypass_sandbox"):
        engine_for("codex", {"PATH": str(tmp_path)}, api_key=KEY).prepare(Progress())


def delegating(*child):
    spawn = Call("spawn_agent", {"task_name": "a", "message": "Child task", "fork_turns": "none"}, "collaboration")
    parent = sequence(spawn, Call("wait_agent", {}, "collaboration"), Say("Parent's answer"))
    return lambda request: (parent if request.prompt == "Hello" else sequence(*child))(request)


def test_a_subagents_tokens_count_but_its_words_are_not_the_answer(engine, model):
    model.script = delegating(Shell("true"), Say("Child"))
    reply = run_turn(engine, "Hello").reply
    assert (reply.final_message, reply.broken, reply.usage.input_tokens) == ("Parent's answer", None, 5 * INPUT_TOKENS)


def test_a_provider_that_fails_a_subagent_breaks_the_trial(engine, model):
    model.script = delegating(Fail(429))
    assert run_turn(engine, "Hello").reply.broken.cause == "rate_limit"


def test_a_command_left_running_does_not_hide_a_silent_provider(engine, model):
    model.script = sequence(Call("exec_command", {"cmd": "sleep 100", "yield_time_ms": 250}), Hang())
    assert interrupt(engine, lambda reader: len(model.requests) == 2 and reader.activity == "waiting")[0] == "waiting"


def test_without_the_log_the_events_give_tools_and_totals(engine):
    call = {"id": "item_0", "type": "mcp_tool_call", "server": "demo", "tool": "echo", "arguments": {"text": "hi"}}
    reader = feed(engine.reader(turn_on_paper()), {"type": "item.started", "item": call})
    assert reader.activity == "busy"
    done = call | {"result": {"content": [{"type": "text", "text": "hi"}]}, "error": None, "status": "completed"}
    usage = {"input_tokens": 600, "cached_input_tokens": 160, "output_tokens": 80}
    reply = feed(reader, {"type": "item.completed", "item": done}, {"type": "turn.completed", "usage": usage}).finish(0)
    _, called, returned = reply.transcript
    assert (called.tool_call.name, called.tool_call.arguments) == ("mcp__demo__echo", {"text": "hi"})
    assert (returned.tool_result.content, reply.usage.tokens, reply.broken) == ("hi", 680, None)
