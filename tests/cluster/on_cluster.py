"""Run by test_ray.py inside its namespaces, in this order and on one cluster. The last test kills a worker."""

import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.runs.ray.harness import cluster_size
from evalcore.store.runs import RunFolder
from tests.cluster import nodes
from tests.support import AGENT_BIN
from tests.support.model_server import KEY, LoadSkill, Say, ScriptedModel, sequence
from tests.support.package_index import PackageIndex
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.suites import case, entries, is_alive, make_skill, start_cli, wait_until, write

SHELL = {
    "name": "mine",
    "custom": {
        "transport": "local",
        "response_format": "text",
        "local": {"command": "bash", "args": ["-c", "${prompt}"]},
    },
}
GREET = "cat .agents/*/*/S*.md || echo Hello"


@dataclass
class Cluster:
    workers: dict
    model: ScriptedModel
    drivers_disk: Path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home, disk = tmp_path_factory.mktemp("nodes"), tmp_path_factory.mktemp("driver")
    log = home / "ray.log"
    with (
        ScriptedModel(sequence(LoadSkill("greeter"), Say(f"AHOY {KEY}"))) as model,
        pytest.MonkeyPatch.context() as env,
    ):
        env.setenv("HOME", str(home))
        nodes.wait_until_up(log, head := nodes.start_head(log))
        env.setenv("RAY_AUTH_TOKEN_PATH", str(home / ".ray/auth_token"))
        keys = {**model.env(), "PATH": os.pathsep.join([str(AGENT_BIN), os.environ["PATH"]])}
        workers = {number: nodes.start_worker(number, keys, disk, log) for number in (1, 2)}
        nodes.wait_until_up(log, head, *workers.values())
        yield Cluster(workers, model, disk)


@pytest.fixture
def folder(cluster, request, monkeypatch):
    """A folder that no worker sees, on a driver without a key or an agent."""
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), "/usr/bin", "/bin"]))
    return cluster.drivers_disk / request.node.name


def on_ray(skill, **options):
    return evalcore.run(skill, evalcore.RunOptions(executor="ray", **options))


def trials(summary):
    return RunFolder.open(Path(summary.dir)).load_trials()


def grades(summary):
    return {each.trial.id: (each.trial.spec, each.status, each.outcome) for each in trials(summary)}


def test_two_runs_at_once_grade_as_a_local_one(folder, monkeypatch):
    # Real trials outlast many of these waits.
    monkeypatch.setattr("evalcore.runs.ray.driver._POLL_SECONDS", 0.01)
    script = {"type": "script", "script_path": "evals/check.sh"}
    cases = {
        "greets": case(GREET),
        "files": case("cp données.txt copy.txt; head -c 300000 /dev/urandom > large; ls", judge=script)
        | {"context": {"repo_fixture": "evals/repo"}},
    }
    files = {"evals/repo/données.txt": "ça", "evals/check.sh": "grep ça copy.txt && test $(wc -c < large) = 300000\n"}
    here, *there = (make_skill(folder / name, cases, files=files, engine=SHELL) for name in "abc")
    with ThreadPoolExecutor() as threads:
        summaries = list(threads.map(lambda skill: on_ray(skill, baseline=True), there))
    local = grades(evalcore.run(here, evalcore.RunOptions(baseline=True)))
    assert sorted(status for _, status, _ in local.values()) == ["FAIL", "PASS", "PASS", "PASS"]
    assert [grades(each) for each in summaries] == [local, local]


def test_the_workers_install_the_versions_that_the_run_was_planned_with(cluster, folder):
    judge = {"type": "script", "script_path": "evals/check.py"}
    with PackageIndex() as index, ThreadPoolExecutor() as thread:
        thread.submit(index.serve_forever, 0.05)
        index.add_wheel("hail", "1.0", {"hail.py": "print('AHOY')\n"})
        cache = Path(os.environ["RAY_AUTH_TOKEN_PATH"]).parents[1] / ".cache/skilltrial/packages"
        env = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "PIP_INDEX_URL": f"{index.url}/simple"}
        skill = make_skill(
            folder,
            {"a": case("python3 -m hail", judge=judge, expect={"must_contain": ["AHOY"]})},
            files={"evals/check.py": "import hail\n"},
            engine=SHELL,
            environment={"type": "sandbox", "env": env, "packages": {"pip": ["hail"]}},
        )
        try:
            on_ray(skill, dry_run=True)
            assert not index.requests
            on_ray(skill, repeats=3, max_runs=1)
            shutil.rmtree(cache)
            index.add_wheel("hail", "2.0", {"hail.py": "print('Hello')\n"})
            summary = on_ray(skill, resume=True)
        finally:
            index.shutdown()
    assert [each.status for each in trials(summary)] == ["PASS"] * 3
    assert any("hail==1.0" in warning for warning in summary.warnings)


def test_claude_code_in_the_sandbox_with_the_workers_key(cluster, folder):
    summary = on_ray(make_skill(folder, environment={"type": "sandbox"}), observe=True)
    (trial,) = trials(summary)
    assert (trial.status, trial.evidence.loaded, trial.evidence.final_message) == ("PASS", True, "AHOY ***REDACTED***")
    assert trial.evidence.observation
    assert {request.key for request in cluster.model.requests} == {KEY}
    assert KEY not in os.environ.values()
    assert not [file for file in folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_claude_code_confined_on_a_worker(folder):
    judge = {"type": "script", "script_path": "evals/check.sh"}
    skill = make_skill(folder, {"a": case(judge=judge)}, files={"evals/check.sh": "true\n"})
    summary = on_ray(skill, runtime="confined")
    (trial,) = trials(summary)
    assert (summary.environment, trial.status, trial.evidence.loaded) == ("confined", "PASS", True)


def test_a_mocks_fixture_reaches_the_worker(folder):
    mocks = [{"name": "gh", "responses": [{"fixture": "evals/answer.txt"}]}]
    skill = make_skill(folder, {"a": case("gh")}, files={"evals/answer.txt": "AHOY"}, engine=SHELL, command_mocks=mocks)
    (trial,) = trials(on_ray(skill))
    assert (trial.status, [call.command for call in trial.evidence.mock_calls]) == ("PASS", ["gh"])


def test_a_skill_with_its_plugin_on_a_worker(cluster, folder):
    skill = make_skill(folder / "desk/skills", {"a": case("/desk:greeter hello")}, environment={"type": "sandbox"})
    write(folder / "desk", {".claude-plugin/plugin.json": '{"name": "desk"}', "agents/clerk.md": "Help."})
    (trial,) = trials(on_ray(skill))
    assert (trial.status, trial.evidence.loaded) == ("PASS", True)
    assert "desk:clerk" in cluster.model.requests[-1].text


def test_a_review(folder):
    suite = review_suite(folder, {f"task-{number}": case(GREET + " " * number) for number in (1, 2, 3)}, engine=SHELL)
    result = review(strangers_skill(folder), suite, engine=None, runtime="sandbox", executor="ray")
    assert (result.state, result.agent_runs.executed, result.badge) == ("finished", 18, "safe")
    assert result.lift.value == 5


def test_a_model_judge_needs_an_agent_on_the_driver(folder):
    judged = case(judge={"type": "agent_judge", "criteria": ["It greets."]})
    with pytest.raises(SkilltrialError, match="The model judge cannot work"):
        on_ray(make_skill(folder, {"judged": judged}))


def test_a_worker_that_differs_stops_the_run(folder):
    engine = SHELL | {"model": {"name": "model-${NODE}"}}
    summary = on_ray(make_skill(folder, {"slow": case("sleep 0.5")}, engine=engine), repeats=6)
    assert "its agent's model is model-" in summary.reason
    assert len({each.evidence.id for each in trials(summary)}) < 6


def test_rays_own_news_stay_out_of_the_output(cluster, capsys):
    import ray

    assert cluster_size() == 2
    news = {"lines": ["A node has died."], "pid": "raylet", "is_err": False}
    ray._private.worker.print_to_stdstream(news, ignore_prefix=False)
    assert capsys.readouterr().out == ""


def test_a_worker_of_another_version_is_refused(folder, monkeypatch):
    monkeypatch.setattr("evalcore.runs.ray.driver.VERSION", "0.0.1")
    with pytest.raises(SkilltrialError, match=r"On the Ray worker .* and the driver 0\.0\.1"):
        on_ray(make_skill(folder, engine=SHELL))


def test_interrupting_ends_the_agent_and_resuming_keeps_to_the_limit(folder, tmp_path):
    pid = tmp_path / "pid"
    prompt = f"test -e {pid} || {{ pwd > {tmp_path}/cwd; echo $$ > {pid}; sleep 600; }}; {GREET}"
    skill = make_skill(folder, {"a": case(GREET), "b": case(prompt), "c": case(GREET)}, engine=SHELL)
    driver = start_cli("run", skill, "--executor", "ray", "--parallelism", 1, env={"RAY_ADDRESS": nodes.ADDRESS})
    wait_until(lambda: driver.poll() is not None or (pid.exists() and pid.read_text()))
    driver.send_signal(signal.SIGINT)
    _, said = driver.communicate(timeout=60)
    assert (driver.returncode, "Traceback" in said) == (130, False), said
    assert not is_alive(pid)
    assert not Path((tmp_path / "cwd").read_text().strip()).exists()

    limited = on_ray(skill, resume=True, max_runs=1)
    assert "--max-runs" in limited.reason
    assert len(trials(limited)) == 2
    assert [each.status for each in trials(on_ray(skill, resume=True))] == ["PASS"] * 3


def test_killing_a_worker_loses_and_doubles_nothing(cluster, folder, tmp_path):
    starts, go = tmp_path / "starts", tmp_path / "go"
    starts.touch()
    prompt = f"echo $NODE >> {starts}; echo $$ > {tmp_path}/pid$NODE; until test -e {go}; do sleep 0.1; done; {GREET}"
    skill = make_skill(folder, {"held": case(prompt)}, engine=SHELL)
    with ThreadPoolExecutor() as thread:
        running = thread.submit(on_ray, skill, repeats=4)
        try:
            # Without --parallelism, both nodes are at work.
            wait_until(lambda: all((tmp_path / f"pid{number}").exists() for number in (1, 2)))
            nodes.kill(cluster.workers[1])
            wait_until(lambda: not is_alive(tmp_path / "pid1"), 20)
        finally:
            go.touch()
    summary = running.result()
    assert [entry["status"] for entry in entries(summary).values()] == ["PASS"] * 4
    assert sorted(starts.read_text().split()) == ["1", "2", "2", "2", "2"]
    assert sorted(each.evidence.agent_runs for each in trials(summary)) == [1, 1, 1, 2]
    assert summary.agent_runs.executed == 5
