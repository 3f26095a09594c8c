"""The whole command on the real CLIs. The model is scripted, so the lifts here show only that the parts fit."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import REPOSITORY
from tests.support.local_model import TEST_MODEL, local_model_env
from tests.support.model_server import (
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    Drip,
    Fail,
    Hang,
    LoadSkill,
    Say,
    Shell,
    sequence,
)
from tests.support.suites import SKILLTRIAL, case, cli, entries, is_alive, make_skill, read_json, start_cli, wait_until

both_engines = pytest.mark.parametrize("engine", ["claude_code", "codex"])


def example(tmp_path, name):
    return shutil.copytree(REPOSITORY / "examples" / name, tmp_path / name)


def following(skill, *steps):
    """Takes the steps if the skill is on offer, and otherwise does not know."""
    informed = sequence(LoadSkill(skill), *steps)
    return lambda request: informed(request) if skill in request.skills else Say("I do not know.")


@both_engines
def test_the_first_example(tmp_path, model, engine):
    def script(request):
        numbers = [word for word in request.prompt.replace(".", " ").replace("?", " ").split() if word.isdigit()]
        knows = "ZEB-42-QX" in request.text
        return following("ticket-ids", Say(" ".join(f"ZEB-{n}-QX" for n in numbers if knows)))(request)

    model.script = script
    skill = example(tmp_path, "ticket-ids")
    ran = cli("run", skill, "--engine", engine, "--repeats", 1, "--parallelism", 2, env=model.env())
    assert ran.code == 0, ran.out
    assert "8 agent runs" in ran.err and "Trials run in" in ran.err and "[8/8]" in ran.err
    assert "The skill helps: the score is 1.00 with it" in ran.out and "between +0.24 and +1.00" in ran.out
    result = read_json(tmp_path / "ticket-ids-workspace/iteration-1")
    assert result["total_tokens"] == len(model.requests) * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert [each["skill_loaded"] for each in result["case_results"]] == [True, False] * 4


@both_engines
def test_the_second_example_then_reuse_and_regrade(tmp_path, model, engine):
    def script(request):
        version = "3.0.0" if "3.0.0" in request.prompt else "2.4.0"
        release = Shell(f"python3 .*/skills/release-notes/scripts/cut_release.py {version}")
        return following("release-notes", release, Say("Released."))(request)

    model.script = script
    skill = example(tmp_path, "release-notes")
    arguments = ("run", skill, "--engine", engine, "--repeats", 1, "--json")
    first = cli(*arguments, env=model.env()).json
    assert (first["state"], first["arms"]["with_skill"]["passed"], first["lift"]["value"]) == ("finished", 2, 1)
    assert "[SHOP-530]" in Path(first["dir"], "breaking-change/with_skill/outputs/workspace/CHANGELOG.md").read_text()

    bundled = skill / "scripts/cut_release.py"
    bundled.write_text(bundled.read_text().replace("[SHOP-", "[#"))
    second = cli(*arguments, env=model.env())
    assert (second.code, second.json["agent_runs"]) == (1, {"executed": 2, "reused": 2})
    assert second.json["arms"]["with_skill"]["score"] == 0.5

    model.requests.clear()
    judge = skill / "evals/judges/check_release.py"
    judge.write_text(judge.read_text().replace(r"\[SHOP-", r"\[#"))
    third = cli("regrade", skill, "--json")
    assert (third.code, third.json["agent_runs"]["executed"], model.requests) == (0, 0, [])


@both_engines
def test_a_refused_key_stops_the_whole_run(tmp_path, model, engine):
    model.script = sequence(Fail(401, f"The key {KEY} is not valid."))
    ran = cli("run", make_skill(tmp_path), "--engine", engine, "--repeats", 20, "--json", env=model.env())
    assert (ran.code, ran.json["state"], ran.json["errors"][0]["cause"]) == (1, "stopped", "credentials")
    assert ran.json["arms"]["with_skill"]["score"] is None and "_API_KEY" in ran.json["reason"]
    assert len(model.requests) <= 2 and KEY not in ran.out + ran.err


@both_engines
def test_a_slow_answer_fails_and_a_silent_provider_is_an_error(tmp_path, model, engine):
    slow = sequence(Shell("echo so far"), Drip())
    model.script = lambda request: slow(request) if "slow" in request.prompt else Hang()
    settings = {"parallelism": 2, "defaults": {"timeout_seconds": 10}}
    skill = make_skill(tmp_path, {"slow": case("slow"), "silent": case("silent")}, settings=settings)
    summary = cli("run", skill, "--engine", engine, "--json", env=model.env()).json
    found = [(each["status"], each["score"], each["timed_out"]) for each in entries(summary).values()]
    assert found == [("FAIL", 0, True), ("ERROR", None, False)]
    assert "so far" in Path(summary["dir"], "slow/with_skill/outputs/transcript.json").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_keeps_finished_trials_and_leaves_no_process(tmp_path, model, stop):
    busy = Shell(f"(sleep 300 & echo $! > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid); sleep 300")
    model.script = lambda request: busy if "long" in request.prompt else Say("AHOY")
    skill = make_skill(tmp_path, {"quick": case(), "long": case("long"), "never": case()})
    with start_cli("run", skill, env={**model.env(), "TMPDIR": str(tmp_path)}) as process:
        wait_until((tmp_path / "pid").exists)
        os.killpg(process.pid, stop)
        out, _ = process.communicate(timeout=60)
    if stop == signal.SIGINT:
        assert (process.returncode, is_alive(tmp_path / "pid")) == (130, False) and "Partial report" in out
        assert list(entries({"dir": tmp_path / "greeter-workspace/iteration-1"})) == ["quick/with_skill/1"]
    wait_until(lambda: not is_alive(tmp_path / "pid"))
    summary = cli("report", skill, "--json").json
    arm = summary["arms"]["with_skill"]
    assert (summary["state"], arm["passed"], arm["failed"], arm["errors"]) == ("stopped", 1, 0, 0)


@pytest.mark.needs("model")
def test_the_embedded_model(tmp_path):
    cases = {"talk": case("Say hello."), "files": case(expect={"files_exist": ["a"]})}
    engine = {"name": "local", "model": {"name": TEST_MODEL}, "kwargs": {"max_tokens": "8"}}
    summary = cli("run", make_skill(tmp_path, cases, engine=engine), "--baseline", "--json", env=local_model_env()).json
    assert (summary["agent_runs"]["executed"], summary["lift"]["cases"]) == (2, 1)
    assert [(group["cause"], group["count"]) for group in summary["errors"]] == [("needs_tools", 2)]
    assert summary["spent"]["tokens"] > 0 and "predict nothing" in "".join(summary["warnings"])


@both_engines
@pytest.mark.skipif(os.geteuid() != 0, reason="All the other tests are run by an ordinary user already.")
@pytest.mark.needs("user namespace")
def test_an_ordinary_user_runs_on_the_host(tmp_path, model, engine):
    # A user namespace, since root's interpreter and checkout may lie where nobody else can read.
    as_user = ("unshare", "--map-user=1234", "--map-group=1234", *SKILLTRIAL)
    model.script = following("greeter", Shell("id -u > user.txt"), Say("AHOY"))
    checks = {"must_contain": ["AHOY"], "file_contains": [{"path": "user.txt", "content": "1234"}]}
    skill = make_skill(tmp_path, {"greet": {"input": {"prompt": "Greet me."}, "expect": checks}})
    ran = cli("run", skill, "--engine", engine, "--json", env=model.env(), command=as_user)
    assert (ran.code, ran.json["environment"], ran.json["arms"]["with_skill"]["score"]) == (0, "none", 1), ran.out
