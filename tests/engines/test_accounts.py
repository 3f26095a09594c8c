"""Which account and model a trial gets from the user's own settings. Every cloud here is the scripted model."""

import base64
import json
import os
import subprocess
from dataclasses import replace

import pytest

import evalcore
from evalcore.engines.claude_code import login as claude_login
from evalcore.errors import MissingCredentials, NeedsHost, SkilltrialError
from evalcore.records.command import GatewayAddress
from tests.support.agents import URL, engine_for, on_paper, turn_on_paper, write_files
from tests.support.model_server import KEY, Say, Shell, sequence
from tests.support.suites import make_skill
from tests.support.turns import run_turn

TOKEN = "sk-ant-oat01-not-a-real-token"
CLOUD_KEY = "made-up-cloud-key-0123456789"
SUBSCRIPTION = {"claudeAiOauth": {"accessToken": TOKEN, "expiresAt": 4102444800000, "scopes": ["user:inference"]}}
STORED_TOKEN = {".skill-up/credentials.yaml": f"providers: {{anthropic: {{api_key: {TOKEN}}}}}"}
CLAUDE, CODEX = ".claude/settings.json", ".codex/config.toml"
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
IN_CONVERSATION = replace(turn_on_paper(), keep_session=True)
ISOLATED = replace(turn_on_paper(), gateway=GatewayAddress("http://127.0.0.1:2", "placeholder"))


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def keychain(tmp_path, monkeypatch):
    """A stand-in for macOS's `security`, which leaves a mark if it is run."""
    write_files(tmp_path, {"security": f"#!/bin/sh\ntouch {tmp_path}/asked\n"})
    (tmp_path / "security").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "asked"


def answered(engine, model):
    assert run_turn(engine, "Hello").reply.broken is None
    return model.requests[-1]


def notices(engine):
    return " ".join(engine.access.notices)


def test_beside_a_keychain_a_stored_file_does_not_move_the_login(keychain, model, home):
    write_files(home, {".claude/.credentials.json": SUBSCRIPTION})
    engine = engine_for("claude_code", {"ANTHROPIC_BASE_URL": model.url})
    env = engine.command(turn_on_paper()).env
    assert (env["HOME"], "CLAUDE_CONFIG_DIR" in env, keychain.exists()) == (str(home), False, False)
    assert engine.command(IN_CONVERSATION).env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] == ""
    assert TOKEN in engine.access.secrets
    assert answered(engine, model).key == TOKEN


@pytest.mark.slow
def test_beside_a_keychain_a_confined_agent_has_its_login_and_cannot_read_it(
    keychain, model, home, bubblewrap, tmp_path
):
    write_files(home, {".claude/.credentials.json": SUBSCRIPTION, CLAUDE: {"env": {"ANTHROPIC_BASE_URL": model.url}}})
    model.script = sequence(Shell(f"echo it ran; cat {home}/.claude/.credentials.json"), Say("AHOY"))
    summary = evalcore.run(make_skill(tmp_path, environment={"type": "confined"}))
    last = model.requests[-1]
    assert (summary.arms["with_skill"].passed, last.key) == (1, TOKEN)
    assert "it ran" in last.tool_results[0] and TOKEN not in last.text


@pytest.mark.parametrize("variable", ["CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR"])
def test_the_folder_that_names_the_keychains_entry_is_passed_as_it_is_written(keychain, home, variable):
    write_files(home, {"work/.credentials.json": SUBSCRIPTION})
    engine = on_paper("claude_code", {variable: f"{home}/work/"})
    assert engine.command(turn_on_paper()).env[variable] == f"{home}/work/"
    assert engine.command(IN_CONVERSATION).env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] == f"{home}/work/"


def test_the_advised_place_for_a_token_works_without_any_variable(model, home):
    write_files(home, {".claude/.credentials.json": SUBSCRIPTION, CLAUDE: {"env": {"ANTHROPIC_BASE_URL": model.url}}})
    with pytest.raises(NeedsHost, match="setup-token") as raised:
        engine_for("claude_code", isolated=True)
    *_, advised = (part for part in str(raised.value).split("`") if part.startswith("providers:"))
    write_files(home, {".skill-up/credentials.yaml": advised.replace("TOKEN", f"{TOKEN}-saved")})
    assert engine_for("claude_code", isolated=True).access.upstream.headers == {
        "authorization": f"Bearer {TOKEN}-saved"
    }
    assert answered(engine_for("claude_code"), model).headers["authorization"] == f"Bearer {TOKEN}-saved"


def test_a_stored_token_goes_neither_to_a_suites_endpoint_nor_to_another_agent(home):
    write_files(home, STORED_TOKEN)
    assert TOKEN not in str(on_paper("claude_code", {}, base_url=URL).command(turn_on_paper()).env)
    with pytest.raises(MissingCredentials):
        on_paper("opencode", {}, provider="anthropic", model="m")


@pytest.mark.parametrize(
    ("name", "file", "settings"), [("claude_code", CLAUDE, {"model": "mine"}), ("codex", CODEX, 'model = "mine"')]
)
def test_with_a_key_the_users_model_is_used(name, file, settings, model, home):
    write_files(home, {file: settings})
    engine = engine_for(name, model.env())
    assert (answered(engine, model).model, engine.access.model_source) == ("mine", str(home / file))
    assert engine.access.notices == ()
    assert "--model=mine" in engine_for(name, model.env(), isolated=True).command(ISOLATED).argv


@pytest.mark.parametrize(
    ("name", "env", "file", "settings"),
    [
        ("claude_code", KEYS, CLAUDE, '\ufeff{"model": "mine", "env": {"RATIO": 0.5, "NONE": null}}'),
        (
            "claude_code",
            {"CLAUDE_CODE_OAUTH_TOKEN": TOKEN},
            CLAUDE,
            {"model": "no", "env": {"ANTHROPIC_MODEL": "mine"}},
        ),
        ("claude_code", {"CLAUDE_CODE_USE_BEDROCK": "1"}, CLAUDE, {"model": "mine"}),
        ("codex", KEYS, CODEX, '\ufeffmodel = "mine"\r\n'),
        ("codex", KEYS, CODEX, 'model = "no"\nprofile = "p"\n[profiles.p]\nmodel = "mine"'),
        ("opencode", KEYS, ".config/opencode/opencode.jsonc", '{"a": "//", // Mine\n"model": "anthropic/mine",}'),
        ("qwen_code", KEYS, ".qwen/settings.json", {"model": {"name": "mine"}}),
        ("qodercli", {"QODER_PERSONAL_ACCESS_TOKEN": KEY}, ".qoder/settings.json", {"model": {"name": "mine"}}),
    ],
)
def test_the_users_model_counts_only_where_none_is_named(name, env, file, settings, home):
    write_files(home, {file: settings})
    engine = on_paper(name, env)
    assert (engine.spec.model, engine.access.model_source) == ("mine", str(home / file))
    assert any(part.startswith("--model=") and part.endswith("mine") for part in engine.command(turn_on_paper()).argv)
    named = on_paper(name, env, model="named", model_source="the suite")
    assert (named.spec.model, named.access.model_source) == ("named", "the suite")


def test_an_alias_keeps_the_meaning_that_the_settings_give_it(model, home):
    write_files(home, {CLAUDE: {"model": "sonnet", "env": {"ANTHROPIC_DEFAULT_SONNET_MODEL": "claude-pinned"}}})
    assert answered(engine_for("claude_code", model.env()), model).model == "claude-pinned"


@pytest.mark.parametrize(
    ("name", "file", "settings", "passed_over"),
    [
        (
            "claude_code",
            CLAUDE,
            {"model": "arn", "env": {"CLAUDE_CODE_USE_BEDROCK": 1}},
            "CLAUDE_CODE_USE_BEDROCK, model",
        ),
        ("codex", CODEX, 'model = "llama"\nmodel_provider = "ollama"', "model, model_provider"),
    ],
)
def test_a_model_of_another_provider_is_passed_over_aloud(name, file, settings, passed_over, home):
    write_files(home, {file: settings})
    engine = on_paper(name, {}, api_key=KEY)
    assert engine.spec.model is None
    assert f"{passed_over} in {home / file}" in notices(engine)


@pytest.mark.parametrize("cloud", ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"])
@pytest.mark.parametrize("in_settings", [False, True])
def test_a_cloud_that_is_switched_on_pays_and_not_the_key(cloud, in_settings, home):
    chosen = {f"CLAUDE_CODE_USE_{cloud}": "1", f"ANTHROPIC_{cloud.removeprefix('ANTHROPIC_')}_WORKSPACE_ID": "w"}
    write_files(home, {CLAUDE: {"env": chosen}} if in_settings else {})
    env = KEYS if in_settings else KEYS | chosen
    engine = on_paper("claude_code", env)
    given = engine.command(turn_on_paper()).env
    assert chosen.items() <= given.items() and KEY not in given.values()
    assert "account" in engine.access.source and "ANTHROPIC_API_KEY in your environment" in notices(engine)
    with pytest.raises(NeedsHost, match=f"Unset CLAUDE_CODE_USE_{cloud}"):
        on_paper("claude_code", env, isolated=True)


def mantle(model):
    return {"CLAUDE_CODE_USE_MANTLE": "1", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": model.url, "AWS_REGION": "us-east-1"}


def test_claude_code_is_asked_about_a_switch_that_is_not_known(model, monkeypatch):
    monkeypatch.delitem(claude_login._CLOUDS, "CLAUDE_CODE_USE_MANTLE")
    engine = engine_for("claude_code", {**KEYS, **mantle(model), "AWS_BEARER_TOKEN_BEDROCK": CLOUD_KEY})
    assert engine.access.source == "the provider that CLAUDE_CODE_USE_MANTLE selects"
    assert answered(engine, model).key == CLOUD_KEY
    feature = engine_for("claude_code", {**model.env(), "CLAUDE_CODE_USE_NEW_THING": "1"})
    assert feature.access.source == "the key in ANTHROPIC_API_KEY"
    assert "CLAUDE_CODE_USE_NEW_THING" in notices(feature)


def test_the_users_command_for_cloud_credentials_is_run(model, home):
    exported = {"Credentials": {"AccessKeyId": "AKIAMADEUP", "SecretAccessKey": CLOUD_KEY, "SessionToken": "made-up"}}
    settings = {"env": mantle(model), "awsCredentialExport": "cat ~/exported.json"}
    write_files(home, {CLAUDE: settings, "exported.json": exported})
    assert "Credential=AKIAMADEUP/" in answered(engine_for("claude_code"), model).headers["authorization"]


def test_a_clouds_other_settings_are_passed_on(home):
    own = {"awsAuthRefresh": "aws sso login", "gcpAuthRefresh": "true", "modelOverrides": {"claude-a": "arn"}}
    write_files(home, {CLAUDE: {**own, "theme": "dark"}})
    engine = on_paper("claude_code", {"CLAUDE_CODE_USE_BEDROCK": "1"})
    given = json.loads(engine.command(turn_on_paper()).home_files[".claude/launch-settings.json"])
    assert own.items() <= given.items() and "theme" not in given
    assert "not given" not in notices(engine)


@pytest.mark.parametrize(
    ("name", "env", "files", "named"),
    [
        ("claude_code", {"ANTHROPIC_NOT_YET_INVENTED": CLOUD_KEY}, {}, "ANTHROPIC_NOT_YET_INVENTED"),
        ("claude_code", {"CLAUDE_CODE_NEXT_PROVIDER": CLOUD_KEY}, {}, "CLAUDE_CODE_NEXT_PROVIDER"),
        ("claude_code", {"CLAUDE_CODE_OAUTH_TOKEN": CLOUD_KEY}, {}, "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude_code", {}, {CLAUDE: {"env": {"ANTHROPIC_API_KEY": CLOUD_KEY}}}, "ANTHROPIC_API_KEY in /"),
        ("claude_code", {}, {CLAUDE: {"oracleAuthRefresh": CLOUD_KEY}}, "oracleAuthRefresh"),
        ("claude_code", {}, {CLAUDE: {"apiKeyHelper": CLOUD_KEY}}, "apiKeyHelper"),
        ("claude_code", {}, {CLAUDE: f'{{"env": {CLOUD_KEY}'}, "what cannot be read"),
        ("claude_code", {}, {"project/.claude/settings.local.json": {"env": {"CLAUDE_CODE_USE_VERTEX": 1}}}, "VERTEX"),
        ("codex", {"CODEX_ACCESS_TOKEN": CLOUD_KEY}, {}, "CODEX_ACCESS_TOKEN"),
        ("codex", {"OPENAI_NOT_YET_INVENTED": CLOUD_KEY}, {}, "OPENAI_NOT_YET_INVENTED"),
        (
            "codex",
            {},
            {CODEX: f'forced_login_method = "chatgpt"\nbilling_id = "{CLOUD_KEY}"'},
            "billing_id, forced_login",
        ),
        ("opencode", {"OPENCODE_CONFIG_CONTENT": CLOUD_KEY}, {}, "OPENCODE_CONFIG_CONTENT"),
        ("qwen_code", {"OPENAI_MODEL": "m", "QWEN_DEFAULT_AUTH_TYPE": CLOUD_KEY}, {}, "QWEN_DEFAULT_AUTH_TYPE"),
        ("qodercli", {"QODER_PERSONAL_ACCESS_TOKEN": KEY, "QODER_ORG": CLOUD_KEY}, {}, "given QODER_ORG in"),
        ("opencode", {}, {".config/opencode/opencode.json": {"provider": {"openai": CLOUD_KEY}}}, "provider in"),
        (
            "qwen_code",
            {"OPENAI_MODEL": "m"},
            {".qwen/settings.json": {"security": {"auth": {"apiKey": CLOUD_KEY}}}},
            "apiKey",
        ),
    ],
)
def test_whatever_may_select_an_account_and_is_left_out_is_named(name, env, files, named, home, monkeypatch):
    write_files(home, {"project/README.md": "", **files})
    monkeypatch.chdir(home / "project")
    said = notices(on_paper(name, KEYS | env))
    assert named in said and CLOUD_KEY not in said


def test_what_a_conversation_sets_for_its_commands_is_not_named(model, home):
    model.script = sequence(Shell("env > env.txt"), Say("Done."))
    for name in ("claude_code", "codex"):
        lines = run_turn(engine_for(name, model.env()), "Hello").files["env.txt"].decode().splitlines()
        inherited = dict(line.split("=", 1) for line in lines if line.startswith(("CLAUDE", "CODEX")))
        assert inherited
        assert on_paper(name, inherited | KEYS).access.notices == ()


def test_codex_sends_the_headers_of_its_own_provider(model, home):
    account = {"OPENAI_ORGANIZATION": "org-mine", "OPENAI_PROJECT": "project-mine"}
    write_files(home, {CODEX: f'openai_base_url = "{model.url}/v1"', ".codex/auth.json": {"OPENAI_API_KEY": KEY}})
    engine = engine_for("codex", account)
    in_trial = answered(engine, model).headers
    argv = ("codex", "exec", "--skip-git-repo-check", "--ephemeral", "Hello")
    subprocess.run(argv, env=os.environ | account, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    own = model.requests[-1].headers
    assert own.keys() - in_trial.keys() == set()
    assert (in_trial["version"], in_trial["openai-organization"]) == (own["version"], "org-mine")
    assert engine.access.source == f"the API key in {home}/.codex/auth.json"
    isolated = engine_for("codex", {"OPENAI_API_KEY": KEY}, isolated=True).command(ISOLATED)
    assert f'version = "{own["version"]}"' in isolated.home_files[CODEX]


@pytest.mark.parametrize("provider", ["ollama", "lmstudio"])
def test_codexs_local_providers_are_used_and_not_a_key_that_lies_around(provider, model, home):
    write_files(home, {CODEX: f'model_provider = "{provider}"\nmodel = "llama"'})
    env = {"CODEX_OSS_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": KEY}
    engine = engine_for("codex", env)
    request = answered(engine, model)
    assert (request.model, request.key) == ("llama", "")
    assert "given OPENAI_API_KEY in your environment," in notices(engine)
    # As a resumed run asks for it.
    assert engine_for("codex", env, provider=provider, model="llama").spec == engine.spec
    assert on_paper("codex", {"CODEX_OSS_PORT": "1"}, isolated=True).access.upstream.base_url == "http://localhost:1/v1"


@pytest.mark.parametrize("provider", ["amazon-bedrock", "amazon-bedrock-runtime"])
def test_codex_signs_for_bedrock_with_the_users_profile(provider, model, home):
    table = f'base_url = "{model.url}/v1"\naws = {{ profile = "work", region = "us-east-1" }}'
    files = {
        CODEX: f'model_provider = "{provider}"\n[model_providers.{provider}]\n{table}',
        ".aws/credentials": f"[work]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = {CLOUD_KEY}\n",
    }
    write_files(home, files)
    assert "Credential=AKIAMADEUP/" in answered(engine_for("codex", KEYS), model).headers["authorization"]
    with pytest.raises(NeedsHost, match=provider):
        engine_for("codex", KEYS, isolated=True)


@pytest.mark.needs("agent")
def test_a_provider_that_codex_does_not_know_is_refused(home):
    write_files(home, {CODEX: 'model_provider = "misspelt"'})
    with pytest.raises(SkilltrialError, match=r"no \[model_providers\.misspelt\] table"):
        engine_for("codex", KEYS)


def test_a_password_in_codexs_url_reaches_the_server_and_not_the_agents_commands(model):
    basic = base64.b64encode(b"ann:very-secret@1").decode()
    model.script = sequence(Shell("env | grep -viE 'sandbox|seccomp|landlock'; cat ~/.codex/config.toml"), Say("Done."))
    engine = engine_for("codex", base_url=f"{model.url}/v1".replace("//", "//ann:very-secret%401@"))
    last = answered(engine, model)
    assert last.headers["authorization"] == f"Basic {basic}"
    assert "base_url" in last.text and "very-secret" not in last.text and basic not in last.text
    assert basic in engine.access.secrets
