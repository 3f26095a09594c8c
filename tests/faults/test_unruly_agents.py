import json
import os
import subprocess
import sys
import tempfile

import pytest

import evalcore
from tests.faults.support import ANSWER, skill_with_agent, starts
from tests.support.needs import linux_only
from tests.support.suites import SKILLTRIAL, case, cli, is_alive, make_skill, start_cli

RUN = """
import sys, evalcore
from tests.support.shell_engine import register
register()
print(evalcore.run(sys.argv[1], evalcore.RunOptions(engine=sys.argv[2])).model_dump_json())
"""
FLOODS = {"lines": f"yes | head -c {2**30}", "no newline": f"head -c {2**30} /dev/zero"}


@pytest.mark.parametrize("engine", ["mine", "shell"])
@pytest.mark.parametrize("flood", FLOODS)
@pytest.mark.slow
def test_an_agent_that_prints_a_gigabyte_takes_bounded_memory(tmp_path, request, engine, flood):
    script = f"{FLOODS[flood]}; echo AHOY"
    skill = skill_with_agent(tmp_path, script) if engine == "mine" else make_skill(tmp_path, {"loud": case(script)})
    argv = [sys.executable, "-c", RUN, skill, engine]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=request.config.rootpath) as process:
        summary = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    assert [error["cause"] for error in summary["errors"]] == ["evidence_cut"]
    assert (summary["state"], summary["arms"]["with_skill"]["failed"]) == ("finished", 0)
    assert usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) < 600 * 2**20
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < 2**20


@pytest.mark.slow
def test_an_agent_that_writes_100_000_files_is_graded_and_cleared_away(tmp_path, monkeypatch):
    skill = skill_with_agent(tmp_path, f"mkdir many; cd many; seq 100000 | xargs touch; {ANSWER}")
    # In memory if that can be, since a disk takes several times as long.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as temporary:
        monkeypatch.setattr("tempfile.tempdir", temporary)
        assert evalcore.run(skill).arms["with_skill"].passed == 1
        assert not os.listdir(temporary)


@pytest.mark.slow
@linux_only("setsid, and a guard that adopts orphans")
def test_daemons_end_with_their_trial(tmp_path):
    daemon = f"setsid sh -c 'trap \"\" TERM; echo $$ > {tmp_path}/pid; exec sleep 600' &"
    skill = skill_with_agent(tmp_path, f"({daemon}); until [ -s {tmp_path}/pid ]; do sleep 0.01; done; {ANSWER}")
    assert evalcore.run(skill).arms["with_skill"].passed == 1
    assert not is_alive(tmp_path / "pid")


@pytest.mark.slow
def test_many_trials_at_a_time_under_a_low_limit_on_open_files(tmp_path):
    limited = ["sh", "-c", 'ulimit -Sn 30 && exec "$@"', "sh", *SKILLTRIAL]
    skill = skill_with_agent(tmp_path, f"until [ $(wc -l < $STARTS) = 12 ]; do sleep 0.05; done; {ANSWER}", cases=12)
    assert cli("run", skill, "--parallelism", 12, command=limited).code == 0


@pytest.mark.slow
def test_two_runs_at_once_on_one_skill_keep_apart(tmp_path):
    both_are_going = 'until [ "$(wc -l < "$STARTS")" -ge 2 ]; do sleep 0.01; done'
    skill = skill_with_agent(tmp_path, f"{both_are_going}; {ANSWER}", cases=3)
    processes = [start_cli("run", skill, "--json") for _ in range(2)]
    summaries = [json.loads(process.communicate()[0]) for process in processes]
    assert {summary["run_id"] for summary in summaries} == {"iteration-1", "iteration-2"}
    assert [evalcore.report(summary["dir"]).arms["with_skill"].passed for summary in summaries] == [3, 3]
    assert len(starts(tmp_path)) == 6
