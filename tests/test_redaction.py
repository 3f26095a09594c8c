import pytest

import evalcore
from evalcore.redaction import MASK, Redactor, possible_secrets, secrets_among, secrets_in
from tests.engines.test_custom import local
from tests.mcp_servers.support import real
from tests.mcp_servers.test_runs import SERVER
from tests.support.model_script import Say, sequence
from tests.support.model_server import KEY
from tests.support.suites import case, entries, make_skill

PROJECT = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
GENERATED = "9f8A7b6C5d4E3f2a1B0c"


@pytest.mark.parametrize("size", [1, 3, 7, 100])
def test_a_key_is_masked_wherever_the_chunks_end(size):
    data = b"a sk-0123456789 b sk-0123456789"
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert b"".join(Redactor(["sk-0123456789"]).chunks(chunks)) == f"a {MASK} b {MASK}".encode()


@pytest.mark.parametrize("key", ["test", "ollama", "anything", "placeholder", "lm-studio", "not-needed", "dummy-key"])
def test_a_placeholder_key_does_not_rewrite_answers(key):
    assert Redactor([key]).text(f"It takes {key}.") == f"It takes {key}."


def test_json_is_masked_at_any_depth_and_can_be_encoded():
    assert Redactor(["sk-0123456789"]).json({"a": [{"b": "sk-0123456789 \ud800"}, 1]}) == {"a": [{"b": f"{MASK} ?"}, 1]}


def test_only_long_values_with_a_secrets_name_are_guessed():
    environment = {"GITHUB_TOKEN": "g" * 30, "DB_PASSWORD": "password", "SSH_KEY": "/a/long/path/to/key", "A": "a" * 30}
    environment["JIRA_PROJECT_KEY"] = "engineering-platform"
    assert secrets_in(environment) == {"GITHUB_TOKEN": "g" * 30}


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("x-team", "platform-engineering", None),
        ("anthropic-beta", "context-1m-2025-08-07", None),
        ("AWS_REGION", "eu-central-1", None),
        ("SORT_KEY", "customer_account_id", None),
        ("AUTH_MODE", "client-credentials", None),
        ("TOKEN_URL", "https://login.example.com/oauth2/token", None),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, None),
        ("url", "https://llm.example.com/v1?api-version=2024-10-21", None),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app", None),
        ("DATABASE_URL", "postgres://app:s3cret-pw@db/app", f"postgres://app:{MASK}@db/app"),
        (
            "url",
            "https://a.example/?team=engineering&sig=s3cret-pw",
            f"https://a.example/?team=engineering&sig={MASK}",
        ),
        ("CONNECTION", "Server=db.internal;Password=s3cret-pw", f"Server=db.internal;Password={MASK}"),
        ("PGPASSWORD", "correct-horse-battery", MASK),
        ("Helicone-Auth", "Bearer some-words", MASK),
        ("x-portkey-api-key", "some-words", MASK),
        ("AWS_SECRET_ACCESS_KEY", "/K7MDENG+bPx", MASK),
        ("x-anything", "ghp_" + "a" * 30, MASK),
        ("SLACK_WEBHOOK", f"https://hooks.example.com/T0/{GENERATED}", MASK),
    ],
)
def test_secrets_are_told_from_settings(name, value, shown):
    assert Redactor([*secrets_among([(name, value)]), *possible_secrets([value])]).text(value) == (shown or value)


def _only_trial(skill, **options):
    [trial] = entries(evalcore.run(skill, evalcore.RunOptions(**options))).values()
    return trial["status"], trial["response"]


@pytest.mark.needs("agent")
def test_only_the_secrets_among_claude_codes_headers_are_masked(tmp_path, model, monkeypatch):
    headers = {"x-team": "platform-engineering", "x-project": PROJECT, "x-auth": "Bearer s3cret-pw", "x-a": GENERATED}
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "\n".join(f"{name}: {value}" for name, value in headers.items()))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    model.script = sequence(Say(f"x-team: platform-engineering {PROJECT} s3cret-pw {GENERATED} {KEY}"))
    skill = make_skill(tmp_path, {"hello": case(expect={"must_contain": ["engineering", PROJECT]})})
    assert _only_trial(skill) == ("PASS", f"x-team: platform-engineering {PROJECT} {MASK} {MASK} {MASK}")


def test_a_custom_engines_settings_and_placeholder_key_stay_in_its_answer(tmp_path):
    env = {"TEAM": "platform-engineering", "SORT_KEY": "customer_id", "PROJECT": PROJECT, "AUTH": "${api_key}"}
    env |= {"DB_PASS": "s3cret-pw", "OTHER": GENERATED}
    prompt = f"result['final_message'] = ' '.join(os.environ[name] for name in {list(env)})"
    cases = {"hello": case(prompt, expect={"must_contain": ["engineering", "customer_id", PROJECT, "anything"]})}
    assert _only_trial(make_skill(tmp_path, cases, engine=local(env=env)), api_key="anything") == (
        "PASS",
        f"platform-engineering customer_id {PROJECT} anything {MASK} {MASK}",
    )


@pytest.mark.needs("agent")
def test_only_the_secrets_among_an_mcp_servers_variables_are_masked(tmp_path, model, monkeypatch):
    variables = {"TEAM": "platform-engineering", "DESK": "s3cret-pw", "DESK_TOKEN": "other-pw-1", "PROJECT": PROJECT}
    for name, value in (variables | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}).items():
        monkeypatch.setenv(name, value)
    server = real(command="python3", args=["-c", SERVER], required_env=["DESK_TOKEN", "PROJECT"])
    server["env"] = {"TEAM": "${TEAM}", "PASSWORD": "${DESK}"}
    model.script = sequence(Say(" ".join(variables.values())))
    cases = {"hello": case(expect={"must_contain": ["engineering", PROJECT]})}
    skill = make_skill(tmp_path, cases, mcp={"servers": [server]})
    assert _only_trial(skill) == ("PASS", f"platform-engineering {MASK} {MASK} {PROJECT}")
