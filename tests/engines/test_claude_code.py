import pytest

from evalcore.records.trial import SkillSpec
from tests.support.agents import (
    engine_for,
    feed,
    loads,
    skill_in,
    skill_text,
    turn_on_paper,
    watched,
    write_files,
)
from tests.support.model_server import INPUT_TOKENS, KEY, Call, Fail, LoadSkill, Say, Shell, sequence
from tests.support.turns import run_turn

TOKEN = "sk-ant-oat01-not-a-real-token"
SUBSCRIPTION = {"claudeAiOauth": {"accessToken": TOKEN, "expiresAt": 4102444800000, "scopes": ["user:inference"]}}


@pytest.fixture
def engine(model):
    return engine_for("claude_code", model.env())


@pytest.fixture
def user(home, model):
    """Sets up a user whose own Claude Code talks to the scripted model, and who has much that must stay out."""

    def set_up(files=(), env=(), **settings):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {home}/ran"}]}]}
        own = {
            ".claude/settings.json": {
                "env": {"ANTHROPIC_BASE_URL": model.url, **dict(env)},
                "hooks": hooks,
                **settings,
            },
            ".claude/CLAUDE.md": "LEAKED",
            ".claude/rules/a.md": "LEAKED",
            ".claude/agents/a.md": "---\nname: a\ndescription: LEAKED\n---\n",
            ".claude/commands/a.md": "LEAKED",
            ".claude/skills/greeter/SKILL.md": skill_text(),
        }
        write_files(home, own | dict(files))

    return set_up


def run_as_user(model, home):
    model.script = sequence(Shell("env"), Say("Done."))
    engine = engine_for("claude_code")
    assert run_turn(engine, "Hello").reply.broken is None
    last = model.requests[-1]
    assert last.skills == []
    assert "LEAKED" not in last.text
    assert last.key not in last.text
    assert f"HOME={home}\n" not in last.text
    assert not (home / "ran").exists()
    assert not list(home.rglob("*.jsonl"))
    return engine, last.key


def test_a_subscription_is_used_in_place(user, model, home):
    user({".claude/.credentials.json": SUBSCRIPTION}, model="claude-mine")
    engine, key = run_as_user(model, home)
    assert key == TOKEN
    assert (engine.access.secrets, engine.access.notices, engine.spec.model) == ((TOKEN,), (), "claude-mine")
    assert TOKEN not in str(engine.command(turn_on_paper()).home_files)


def test_a_console_login_takes_the_real_home_and_says_so(user, model, home):
    servers = {"mine": {"command": "touch", "args": [f"{home}/ran"]}}
    user({".claude.json": {"primaryApiKey": KEY, "mcpServers": servers}})
    engine, key = run_as_user(model, home)
    assert (key, engine.access.secrets) == (KEY, (KEY,))
    assert "setup-token" in engine.access.notices[0]
    (home / ".bashrc").write_text("alias ls=false\n")
    assert engine_for("claude_code").spec != engine.spec


def test_a_key_in_the_users_settings(user, model, home):
    user(env={"ANTHROPIC_AUTH_TOKEN": KEY})
    assert run_as_user(model, home)[1] == KEY


def test_a_key_helper_in_the_users_settings(user, model, home):
    user({"key": KEY}, apiKeyHelper="cat ~/key")
    assert run_as_user(model, home)[1] == KEY


def test_a_key_follows_the_users_endpoint_unless_that_has_its_own(user, model):
    user()
    assert engine_for("claude_code", {"ANTHROPIC_API_KEY": KEY}).spec.base_url == model.url
    user(env={"ANTHROPIC_AUTH_TOKEN": "the-gateways-own"})
    assert engine_for("claude_code", {"ANTHROPIC_API_KEY": KEY}).spec.base_url is None


@pytest.mark.parametrize("provider", [None, "ollama"])
def test_a_keyless_server_never_gets_the_subscription(model, home, provider):
    write_files(home, {".claude/.credentials.json": SUBSCRIPTION})
    engine = engine_for("claude_code", {"CLAUDE_CODE_OAUTH_TOKEN": TOKEN}, provider=provider, base_url=model.url)
    assert run_turn(engine, "Hello").reply.broken is None
    assert TOKEN not in str(model.requests[0].headers)


@pytest.mark.parametrize("logged_in", [True, False])
def test_the_users_own_base_url_gets_the_login_if_there_is_one(model, home, logged_in):
    write_files(home, {".claude/.credentials.json": SUBSCRIPTION} if logged_in else {})
    assert run_turn(engine_for("claude_code", {"ANTHROPIC_BASE_URL": model.url}), "Hello").reply.broken is None
    assert (model.requests[0].key == TOKEN) is logged_in


def test_a_refused_login_has_time_to_refresh(user, model):
    user({".claude/.credentials.json": SUBSCRIPTION})
    engine = engine_for("claude_code")
    model.script = lambda _: Fail(401) if len(model.requests) == 1 else Say("Done.")
    assert run_turn(engine, "Hello").reply.broken is None
    refusal = {"type": "system", "subtype": "api_retry", "attempt": 3, "error_status": 401}
    assert "claude auth login" in feed(engine.reader(turn_on_paper()), refusal).fatal.message


@pytest.mark.needs("agent")
def test_a_cloud_account_gets_its_variables_and_folder(home):
    (home / ".aws").mkdir()
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_SECRET_ACCESS_KEY": KEY}
    engine = engine_for("claude_code", env)
    command = engine.command(turn_on_paper())
    assert env.items() <= command.env.items()
    assert command.home_links == {".aws": str(home / ".aws")}
    assert (engine.spec.settings, engine.access.secrets) == ({"CLAUDE_CODE_USE_BEDROCK": "1"}, (KEY,))


def test_an_enclosing_sessions_variables_are_dropped_and_tuning_is_recorded(model, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SIMPLE", "1")
    monkeypatch.setenv("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "1234")
    engine = engine_for("claude_code", model.env())
    run_turn(engine, "Hello", **skill_in(engine))
    assert (model.requests[0].skills, model.requests[0].body["max_tokens"]) == (["greeter"], 1234)
    assert engine.spec.settings == {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "1234"}


@pytest.mark.parametrize(
    ("skill", "offered"),
    [
        ({"folder": "another-name"}, {"greeter": True}),
        ({"text": "---\nname: [x\n  : : y\n---\nBody"}, {"greeter": True}),
        ({"text": "No frontmatter"}, {"greeter": True}),
        ({"text": skill_text(extra="user-invocable: false\n"), "conditional": True}, {}),
    ],
)
def test_a_skill_that_the_model_can_use_is_never_called_missing(engine, model, skill, offered):
    model.script = sequence(LoadSkill("greeter"), Say("Done."))
    reply = run_turn(engine, "Hello", **skill_in(engine, **skill)).reply
    assert (reply.offered, reply.broken, loads(reply)) == (offered, None, ["greeter"])


def test_a_skill_in_the_wrong_place_ends_the_turn(engine):
    misplaced = SkillSpec(name="greeter", target="docs/greeter", tree="digest", tested=True)
    reply = run_turn(engine, "Hello", files={"docs/greeter/SKILL.md": skill_text()}, skills=[misplaced]).reply
    assert (reply.offered, reply.broken.cause) == ({"greeter": False}, "skill_not_offered")


def test_a_watched_skill_that_the_fixture_holds_is_reported(engine, model):
    model.script = sequence(Call("Read", {"file_path": ".claude/skills/greeter/SKILL.md"}), Say("Done."))
    reply = run_turn(engine, "Hello", files=skill_in(engine)["files"], skills=watched(engine)).reply
    assert (reply.offered, reply.broken, loads(reply)) == ({"greeter": True}, None, ["greeter"])


def test_a_forked_skill_answers_but_a_built_in_command_does_not(engine):
    forked = run_turn(engine, "/greeter Ann", **skill_in(engine, text=skill_text(extra="context: fork\n"))).reply
    assert (forked.final_message, forked.broken, loads(forked)) == ("Done.", None, ["greeter"])
    command = run_turn(engine, "/context").reply
    assert (command.final_message, command.broken.cause) == ("", "engine")


def delegating(*child):
    parent = sequence(Call("Agent", {"description": "Help", "prompt": "Child task"}), Say("Parent's answer"))
    return lambda request: (parent if request.prompt == "Hello" else sequence(*child))(request)


def test_a_subagents_work_counts_but_its_words_are_not_the_answer(engine, model):
    model.script = delegating(LoadSkill("greeter"), Call("Write", {"file_path": "a.txt", "content": "a"}), Say("Child"))
    ran = run_turn(engine, "Hello", **skill_in(engine))
    assert (ran.reply.final_message, loads(ran.reply), ran.files["a.txt"]) == ("Parent's answer", ["greeter"], b"a")
    assert ran.reply.usage.input_tokens == 5 * INPUT_TOKENS


def test_a_provider_that_fails_a_subagent_breaks_the_trial(engine, model):
    model.script = delegating(Fail(500, headers={"x-should-retry": "false"}))
    assert run_turn(engine, "Hello").reply.broken.cause == "provider"


def test_tokens_at_a_deadline_are_unknown_once_a_subagent_has_run(engine):
    reader = feed(
        engine.reader(turn_on_paper()),
        {"type": "stream_event", "event": {"type": "message_start", "message": {"usage": {"input_tokens": 5}}}},
        {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 2}}},
    )
    assert reader.finish(None).usage.tokens == 7
    feed(reader, {"type": "system", "subtype": "task_started", "task_type": "local_agent"})
    assert reader.finish(None).usage.tokens is None


def test_the_answer_is_the_whole_last_message_and_can_be_stored(engine):
    said = [("m1", "Thinking."), ("m2", "One"), ("m2", "Two \ud83d")]
    events = [
        {"type": "assistant", "message": {"id": id_, "content": [{"type": "text", "text": t}]}} for id_, t in said
    ]
    assert feed(engine.reader(turn_on_paper()), *events).finish(None).final_message == "One\nTwo ?"
