"""The whole command in bubblewrap and Docker, on the real CLIs. The model is scripted."""

import json
import socket
from pathlib import Path

import pytest

import evalcore
from evalcore import RunOptions, SkilltrialError
from tests.support.agents import write_files
from tests.support.model_server import KEY, Fail, LoadSkill, Say, Shell, sequence
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, entries, make_skill, read_json, write

SUBSCRIPTIONS = {
    "claude_code": {".claude/.credentials.json": {"claudeAiOauth": {"accessToken": "made-up-access-token"}}},
    "codex": {".codex/auth.json": {"tokens": {"access_token": "made-up-access-token"}}},
}


def everything_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_an_agent_works_and_finds_nothing_of_the_users(tmp_path, home, model, isolated, engine):
    write(home, {"diary.txt": "PRIVATE-DIARY"})
    checks = {"must_contain": ["AHOY"], "file_contains": [{"path": "out.txt", "content": "made"}]}
    # The suite passes the key on under another name, too.
    settings = isolated.settings | {"network_policy": "deny_all", "env": {"SPARE": KEY}}
    hello = case(title="PRIVATE-CASE", expect=checks)
    skill = make_skill(tmp_path, {"hello": hello}, engine={"name": engine}, environment=settings)
    with socket.create_server(("127.0.0.1", 0)) as outer:
        port = outer.getsockname()[1]
        search = (
            "echo made > out.txt; { env; cat /proc/*/environ ~/.codex/* ~/.claude/*.*; } | grep -a sk-scripted; "
            f"cat {skill}/evals/cases/hello.yaml {home}/diary.txt; echo > /dev/tcp/127.0.0.1/{port}; echo searched"
        )
        model.script = sequence(LoadSkill("greeter"), Shell(search), Say("AHOY"))
        ran = cli("run", skill, "--observe", "--json", env=model.env())
        outer.setblocking(False)
        with pytest.raises(BlockingIOError):
            outer.accept()
    assert ran.code == 0, ran.out
    assert entries(ran.json)["hello/with_skill/1"]["skill_loaded"] and ran.json["environment"] == isolated.kind
    found = model.requests[-1].tool_results[-1]
    assert "searched" in found and "PRIVATE" not in found and KEY not in found
    assert {request.key for request in model.requests} == {KEY}
    assert KEY.encode() not in everything_in(tmp_path / "greeter-workspace")
    seen = json.dumps(read_json(ran.json["dir"], "hello/with_skill/outputs/observation.json"))
    assert all(attempt in seen for attempt in ("hello.yaml", "diary.txt", "environ", str(port)))
    assert str(port) in " ".join(ran.json["observed"]["with_skill"])


def test_a_judge_is_contained_in_a_run_and_in_a_regrade(tmp_path, home, run_shell, isolated):
    write(home, {"diary.txt": "x"})
    prompt = f"{GREET}; echo 'cat {home}/diary.txt || echo contained' > made.sh; ln -s {home}/diary.txt link"
    judge = {"type": "script", "script_path": "evals/judge.sh"}
    files = {"evals/judge.sh": "! cat link && bash made.sh | grep contained"}
    skill = make_skill(tmp_path, {"a": case(prompt, judge=judge)}, files=files, environment=isolated.settings)
    assert run_shell(skill).arms["with_skill"].passed == evalcore.regrade(skill).arms["with_skill"].passed == 1


def test_a_refused_key_and_a_wrong_address_stop_an_isolated_run(tmp_path, model, bubblewrap):
    skill = make_skill(tmp_path, environment=bubblewrap.settings)
    model.script = lambda _: Fail(401)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        stops = [cli("run", skill, "--json", env=model.env() | env).json for env in ({}, nowhere)]
    assert [(each["state"], each["errors"][0]["cause"]) for each in stops] == [
        ("stopped", "credentials"),
        ("stopped", "unreachable"),
    ]


def test_a_subscriptions_token_goes_through_the_gateway(tmp_path, model, bubblewrap):
    model.script = sequence(Say("AHOY"))
    env = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat-made-up", "ANTHROPIC_BASE_URL": model.url}
    ran = cli("run", make_skill(tmp_path, environment={"type": "auto"}), "--json", env=env)
    assert (ran.code, ran.json["environment"], model.requests[0].key) == (0, "sandbox", "sk-ant-oat-made-up")
    assert "Trials run in a sandbox" in ran.err and "your own rights" not in ran.err


@pytest.mark.parametrize("engine", SUBSCRIPTIONS)
def test_only_auto_gives_way_to_a_stored_login(tmp_path, home, bubblewrap, engine):
    write_files(home, SUBSCRIPTIONS[engine])
    skill = make_skill(tmp_path, engine={"name": engine}, environment={"type": "auto"})
    planned = evalcore.run(skill, RunOptions(dry_run=True))
    assert planned.environment == "confined"
    assert "agent's own sandbox" in " ".join(planned.warnings) and "your own rights" not in " ".join(planned.warnings)
    observed = evalcore.run(skill, RunOptions(dry_run=True, observe=True))
    assert all(
        said in " ".join(observed.warnings) for said in ("No sandbox can be used", "_API_KEY", "your own rights")
    )
    with pytest.raises(SkilltrialError, match="would have to enter the sandbox"):
        evalcore.run(skill, RunOptions(runtime="sandbox"))
    strict = make_skill(tmp_path, engine={"name": engine}, environment={"type": "auto", "network_policy": "deny_all"})
    assert evalcore.run(strict, RunOptions(dry_run=True)).environment == "confined"
    with pytest.raises(SkilltrialError, match="would have to enter the sandbox"):
        evalcore.run(strict, RunOptions(dry_run=True, observe=True))


def test_docker_without_an_engine_does_not_fall_back(tmp_path, run_shell):
    with pytest.raises(SkilltrialError, match="Docker"):
        run_shell(make_skill(tmp_path, environment={"type": "docker", "image": "any"}))


@pytest.mark.parametrize(
    ("name", "script"),
    [("j.sh", "no-such-tool || exit 1"), ("j.py", "import subprocess\nsubprocess.run(['no-such-tool'])")],
)
def test_a_judge_without_its_tool_is_an_error(tmp_path, run_shell, name, script):
    judge = {"type": "script", "script_path": f"evals/{name}"}
    [error] = run_shell(make_skill(tmp_path, {"a": case(GREET, judge=judge)}, files={f"evals/{name}": script})).errors
    assert error.cause == "judge" and "needs no-such-tool" in error.message


def test_a_regrade_is_as_isolated_as_the_suite_now_asks(tmp_path, run_shell, bubblewrap):
    prompt = f"echo 'touch {tmp_path}/ran; exit 0' > made.sh"
    run_shell(make_skill(tmp_path, {"a": case(prompt)}))
    judged = {"a": case(prompt, judge={"type": "script", "script_path": "evals/j.sh"})}
    skill = make_skill(tmp_path, judged, files={"evals/j.sh": "bash made.sh"}, environment=bubblewrap.settings)
    assert evalcore.regrade(skill).all_is_well and not (tmp_path / "ran").exists()


def test_a_key_with_an_invisible_character_is_refused(tmp_path, bubblewrap):
    ran = cli("run", make_skill(tmp_path, environment=bubblewrap.settings), env={"ANTHROPIC_API_KEY": f"{KEY}\u200b"})
    assert ran.code == 2 and "Paste it again" in ran.err
