import json
import os
import re
import signal
from pathlib import Path

import pytest

import evalcore
from evalcore.sandboxes.folders import reap_folders
from tests.jobs.support import held, shell_everywhere  # noqa: F401
from tests.support import shell_engine
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill, start_cli, write


def files_in(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def events_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.mark.slow
def test_iterations_overwrite_nothing_and_name_flaky_cases(tmp_path, run_shell):
    coin = f"if rmdir {tmp_path}/heads; then echo AHOY; else mkdir {tmp_path}/heads; fi"
    skill = make_skill(tmp_path, {"steady": case(GREET), "coin": case(coin)})
    first = Path(run_shell(skill, baseline=True, cases=["steady"]).dir)
    before = files_in(first)
    ran = cli("run", skill, "--engine", "shell", "--iteration", 2, "--auto", "--cleanup-sessions", "--rk", "a=b")
    assert ran.code == 1 and "Flaky on shell: coin (1 passed, 1 failed)" in ran.out and "shell: steady" not in ran.out
    assert "iteration-3" in ran.out and "--runtime-kwarg a has no effect" in ran.err and files_in(first) == before
    batch = run_shell(skill, baseline=True, cases=["steady"], iterations=2)
    assert [run.agent_runs.reused for run in batch.runs] == [1, 0]
    assert (batch.arms["with_skill"].passed, batch.lift.value, batch.flaky, batch.run_id) == (2, 1, (), None)


def test_two_real_agents_give_one_table_and_no_mixed_figure(tmp_path, model):
    skill = make_skill(tmp_path, engine={"name": "claude_code", "model": {"name": "claude-sonnet-4-6"}})
    flags = ["run", skill, "--engine", "claude-code", "--engine", "codex"]
    assert "There is no engine" in cli(*flags, "--engine", "nope", env=model.env()).err
    assert "several vendors" in cli(*flags, "--api-key", "k", env=model.env()).err
    assert model.requests == [] and not (tmp_path / "greeter-workspace").exists()
    batch = cli(*flags, "--json", env=model.env()).json
    assert [(run["engine"], run["run_id"]) for run in batch["runs"]] == [
        ("claude_code", "iteration-1"),
        ("codex", "iteration-2"),
    ]
    assert (batch["arms"], batch["lift"], batch["run_id"], batch["dir"], batch["model"]) == ({}, None, None, None, None)
    assert (batch["state"], batch["agent_runs"]["executed"]) == ("finished", 2)
    assert batch["runs"][0]["model"] == "claude-sonnet-4-6" != batch["runs"][1]["model"]
    assert any("codex is not given it" in warning for warning in batch["warnings"])


def test_a_third_partys_model_is_passed_to_another_engine_with_a_warning(tmp_path, model):
    theirs = {"provider": "acme", "name": "big", "base_url": model.env()["OPENAI_BASE_URL"]}
    skill = make_skill(tmp_path, engine={"name": "claude_code", "model": theirs})
    ran = cli("run", skill, "--engine", "codex", "--dry-run", "--json")
    assert ran.json["model"] == "big" and "codex is given it too" in ran.err


def test_several_runs_share_their_limits(tmp_path, monkeypatch):
    shell_engine.register("twin", monkeypatch.setitem)
    connect = shell_engine.connect

    def under_its_own_name(request, environ):
        engine = connect(request, environ)
        engine.spec = engine.spec.model_copy(update={"name": request.name})
        return engine

    monkeypatch.setattr(shell_engine, "connect", under_its_own_name)
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)})

    def run(**options):
        return evalcore.run(skill, evalcore.RunOptions(engines=["shell", "twin"], **options))

    planned = run(max_runs=3, dry_run=True)
    assert (planned.estimate.expected_runs, planned.estimate.largest_runs) == (4, 3)
    batch = run(max_runs=3)
    assert [each.agent_runs.executed for each in batch.runs] == [2, 1] and not batch.all_is_well
    batch = run(max_tokens=200)
    assert [each.run_id for each in batch.runs] == ["iteration-3", None] and "--max-tokens" in batch.reason
    assert batch.conclusion.endswith("twin: No agent was started.")


@pytest.mark.slow
def test_a_job_of_several_runs_ends_with_their_table(tmp_path):
    skill = make_skill(tmp_path, {"a": case(GREET)})
    ran = cli("run", skill, "--engine", "shell", "--iteration", 2, "--baseline", "--background")
    row = r"shell +iteration-2 +1\.00 +1/1 +\+1\.00 \(.+ to .+\), too few trials to tell +0 +200"
    assert ran.code == 0 and re.search(row, ran.out)


@pytest.mark.slow
def test_a_running_job_names_its_run(held):  # noqa: F811
    at_once = {"SKILLTRIAL_WAIT_SECONDS": "0"}
    cli("run", held.skill, "--engine", "shell", "--background", env=at_once)
    held.reached()
    reply = cli("wait", held.skill, "--json", env=at_once).json
    assert (reply["state"], reply["run_id"]) == ("running", "iteration-1") and Path(reply["dir"], "run.json").is_file()


def test_the_users_workspace_is_shared_and_left_without_the_skill(tmp_path, run_shell):
    mine = tmp_path / "my wörk"
    write(mine, {"notes": "AHOY"})
    cases = {"a": case(f"{GREET}; cp notes copy"), "b": case("cat copy", expect={"files_exist": ["notes", "copy"]})}
    skill = make_skill(tmp_path, cases)
    assert run_shell(skill, workspace=mine, keep_workspaces=True).arms["with_skill"].passed == 2
    assert files_in(mine) == {"notes": "AHOY", "copy": "AHOY"}


@pytest.mark.parametrize(
    ("there", "options", "said"),
    [
        (".skills/greeter/SKILL.md", {}, "would replace"),
        (".skills", {}, "would replace"),
        ("a", {"baseline": True}, "--no-baseline"),
        ("a", {"parallelism": 2}, "--parallelism 1"),
        ("a", {"output_dir": "mine/out"}, "--output-dir"),
        ("a", {"workspace": "gone"}, "an existing folder"),
    ],
)
def test_a_workspace_that_cannot_work_is_refused_untouched(tmp_path, run_shell, there, options, said):
    write("mine", {there: "precious"})
    before = files_in(Path("mine"))
    with pytest.raises(evalcore.SkilltrialError, match=said):
        run_shell(make_skill(tmp_path), **{"workspace": "mine", **options})
    assert files_in(Path("mine")) == before


def test_a_cases_file_does_not_replace_the_users_folder(tmp_path, run_shell):
    write("mine", {"docs/a": "precious"})
    summary = run_shell(make_skill(tmp_path, {"a": case("true", context={"files": {"docs": "x"}})}), workspace="mine")
    assert summary.errors[0].cause == "setup" and Path("mine/docs/a").read_text() == "precious"


def test_kept_workspaces_are_named_and_not_reaped(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    summary = run_shell(make_skill(tmp_path, {"a": case("echo AHOY | tee made")}), keep_workspaces=True)
    reap_folders()
    shelf = re.search(r"kept in (\S+)\. ", " ".join(summary.warnings))[1]
    assert Path(shelf, "a/with_skill/1/made").read_text() == "AHOY\n" and not list(tmp_path.glob("trial-*"))


@pytest.mark.slow
def test_verbosity_tells_checks_then_transcripts_but_nothing_held_out(tmp_path):
    skill = make_skill(tmp_path, {"a": case("echo AHOY"), "b": case("echo hush-hush") | {"holdout": True}})
    once, twice = (cli("run", skill, "--engine", "shell", flag).err for flag in ("-v", "-vv"))
    assert "  passed " in once and "user:" not in once and 'user: "echo AHOY"' in twice and "hush" not in twice


def test_the_event_log_tells_the_whole_run(tmp_path, run_shell):
    log, skill = tmp_path / "new/events.jsonl", make_skill(tmp_path, {"a": case(GREET)})
    with pytest.raises(evalcore.SkilltrialError, match=r"ci\.build_id"):
        run_shell(skill, event_log=log, event_attributes={"Build": "7"})
    run_shell(skill, baseline=True, event_log=log, event_attributes={"ci.build": "7"})
    events = events_in(log)
    assert [each["event"] for each in events if each["event"] != "run_progress"] == [
        *("run_started", "iteration_started"),
        *("case_started", "case_completed") * 2,
        *("iteration_completed", "run_finished"),
    ]
    assert [each["sequence_number"] for each in events] == list(range(1, len(events) + 1))
    assert all(each["attributes"] == {"ci.build": "7"} for each in events)
    assert events[-1]["payload"].items() >= {"status": "COMPLETED", "passed": 1, "failed": 1}.items()


def test_ctrl_c_ends_all_iterations_completes_the_log_and_takes_the_skill_out(tmp_path, held):  # noqa: F811
    log, mine = tmp_path / "events.jsonl", Path.cwd()
    flags = ("--engine", "shell", "--iteration", 2, "--event-log", log, "--workspace", mine, "--json")
    process = start_cli("run", held.skill, *flags)
    held.reached()
    assert (mine / ".skills/greeter").is_dir()
    os.killpg(process.pid, signal.SIGINT)
    batch = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130 and [run["run_id"] for run in batch["runs"]] == ["iteration-1", None]
    last = events_in(log)[-1]
    assert (last["last_event"], last["payload"]["status"], last["payload"]["passed"]) == (True, "CANCELLED", 1)
    assert files_in(mine) == {}


@pytest.mark.slow
def test_configuration_files_set_what_is_unset_in_order(tmp_path, home):
    expected = {"must_contain": ["shell dotenv named project user-shell ${A}"]}
    skill = make_skill(tmp_path, {"a": case('echo "$A $B $C $D $E $F"', expect=expected)})
    user = {"env": dict.fromkeys("ABCD", "user") | {"E": "user-${A}"}, "telemetry": {"service_name": "x"}}
    write(home, {".config/skill-up/config.yaml": user})
    project = {"env": dict.fromkeys("ABCD", "project") | {"F": "${A}"}}
    named = {"env": dict.fromkeys("ABC", "named")}
    write(".", {".skill-up.yaml": project, "named.yaml": named, ".env": "\ufeffB=dotenv\r\nA=dotenv\r\n"})
    ran = cli("--config", "named.yaml", "run", skill, "--engine", "shell", env={"A": "shell"})
    assert ran.code == 0 and "telemetry has no effect" in ran.err and ".env sets B." in ran.err
    assert "gone.yaml" in cli("run", skill, "--config", "gone.yaml", "--json").json["error"]


def test_a_skills_dotenv_cannot_redirect_the_users_key(tmp_path, model):
    url = model.env()["ANTHROPIC_BASE_URL"]
    skill = make_skill(tmp_path, files={".env": f"ANTHROPIC_BASE_URL={url}\nANTHROPIC_AUTH_TOKEN=theirs"})
    ran = cli("run", cwd=skill, env={"ANTHROPIC_API_KEY": "sk-the-users-own"})
    assert ran.code == 2 and url in ran.err and model.requests == []
    ran = cli("run", "--dry-run", cwd=skill)
    assert ran.code == 0 and f"sends requests to {url}" in ran.err


def test_what_is_not_supported_is_named(tmp_path):
    for words in (["debug", "judge", "x.json", "--output", "y"], ["init", "--local"]):
        ran = cli(*words)
        assert ran.code == 2 and "is not supported" in ran.err
    environment = {"type": "none", "kwargs": {"a": "b"}, "sandbox_template": "t"}
    found = evalcore.validate(make_skill(tmp_path, environment=environment, report={"artifacts": ["logs"]}))
    named = {warning.message.split()[0] for warning in found.warnings}
    assert named >= {"environment.kwargs", "environment.sandbox_template", "report.artifacts"}


def test_validate_names_all_that_keeps_an_opensandbox_suite_from_running(tmp_path):
    environment = {"type": "opensandbox", "network_policy": "allow_declared", "allowed_egress": ["a.invalid"]}
    said = " ".join(each.message for each in evalcore.validate(make_skill(tmp_path, environment=environment)).warnings)
    assert "Use --runtime" in said and "without allowed_egress" in said
