import fcntl
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from evalcore.commands.history import history
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.events import Progress
from evalcore.jobs.calls import WAIT_VARIABLE, cancel, start_patch, start_run, wait
from evalcore.records.patch import Edit, PatchRequest
from evalcore.runs.options import RunOptions
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, is_alive, make_skill, wait_until, write

SHELL = RunOptions(engine="shell")


class Heard(Progress):
    def __init__(self):
        self.notes, self.ended = [], []

    def note(self, message):
        self.notes.append(message)

    def trial_ended(self, trial_id, status, done, total):
        self.ended.append((trial_id, status, done, total))


def at_once(call, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(WAIT_VARIABLE, "0")
        return call(*arguments)


def pid_file(skill, job_id="job-1"):
    return Path(f"{skill}-workspace/jobs/{job_id}/pid")


def test_a_short_job_answers_as_the_run_does_and_can_be_asked_again(tmp_path):
    skill, heard = make_skill(tmp_path, {"hello": case(GREET)}), Heard()
    write(Path.cwd(), {"yaml.py": "raise SystemExit('the current folder was imported')"})
    summary = start_run(skill, RunOptions(engine="shell", baseline=True), heard)
    assert (summary.state, summary.job_id, summary.lift.value) == ("finished", None, 1)
    assert heard.ended == [("hello/with_skill/1", "PASS", 1, 2), ("hello/without_skill/1", "FAIL", 2, 2)]
    assert any(note.startswith("2 agent runs") for note in heard.notes)
    assert wait(skill) == wait(skill, "job-1") == cancel(skill, "1") == summary
    with pytest.raises(SkilltrialError, match="The latest are: job-1"):
        wait(skill, "../iteration-1")


@pytest.mark.slow
def test_a_long_job_goes_on_by_itself_and_stores_no_key(held, tmp_path):
    started = at_once(start_run, held.skill, RunOptions(engine="shell", api_key="sk-very-secret"))
    assert (started.state, started.job_id, started.skill, started.engine) == ("running", "job-1", "greeter", "shell")
    held.reached()
    worker = psutil.Process(int(pid_file(held.skill).read_text()))
    assert os.getsid(worker.pid) != os.getsid(0) and worker not in psutil.Process().children(recursive=True)
    assert "sk-very-secret" not in f"{worker.cmdline()} {worker.environ()}"
    assert "1 of 2 done" in at_once(wait, held.skill).conclusion

    # A later job that is over does not hide the one that runs.
    assert start_run(held.skill, RunOptions(engine="shell", cases=["quick"])).state == "finished"
    assert list(history(held.skill).running_jobs) == [at_once(wait, held.skill).job_id] == ["job-1"]

    held.release()
    assert wait(held.skill, "job-1").arms["with_skill"].passed == 2
    assert wait(held.skill) == wait(held.skill, "job-1")
    assert list(history(held.skill).running_jobs) == []
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"sk-very-secret" in file.read_bytes()]


def test_cancel_keeps_finished_trials_and_ends_the_agent(held):
    at_once(start_run, held.skill, SHELL)
    held.reached()
    ran = cli("cancel", held.skill, "--json")
    assert (ran.code, ran.json["state"], ran.json["arms"]["with_skill"]["passed"]) == (0, "stopped", 1)
    assert not is_alive(held.pid_file)
    waited = cli("wait", held.skill, "job-1", "--json")
    assert (waited.code, waited.json) == (1, ran.json)


def test_cancel_before_any_trial(held):
    at_once(start_run, held.skill, SHELL)
    assert cancel(held.skill).state == "stopped"
    assert list(history(held.skill).running_jobs) == []


def test_cancel_signals_no_other_process_and_still_stops_before_the_next_trial(held):
    at_once(start_run, held.skill, RunOptions(engine="shell", repeats=2))
    held.reached()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        pid_file(held.skill).write_text(str(bystander.pid))
        assert "is stopping" in at_once(cancel, held.skill).conclusion
        held.release()
        summary = wait(held.skill)
    assert (bystander.returncode, summary.state) == (0, "stopped")
    assert summary.arms["with_skill"].passed < 4


@pytest.mark.slow
def test_ctrl_c_while_starting_cancels_the_job(held):
    class Interrupting(Progress):
        def trial_ended(self, **_):
            raise KeyboardInterrupt

    assert start_run(held.skill, SHELL, Interrupting()).state == "stopped"


@pytest.mark.slow
def test_a_killed_worker_is_told_from_a_live_one(held):
    at_once(start_run, held.skill, SHELL)
    held.reached()
    os.kill(int(pid_file(held.skill).read_text()), signal.SIGKILL)
    summary = wait(held.skill)
    assert (summary.state, summary.agent_runs.executed) == ("stopped", 2) and "It was killed" in summary.reason
    assert list(history(held.skill).running_jobs) == []
    wait_until(lambda: not is_alive(held.pid_file))
    ran = cli("wait", held.skill)
    assert ran.code == 1 and "It was killed" in ran.out and "--resume" in ran.out
    held.release()
    resumed = start_run(held.skill, RunOptions(resume=True))
    assert (resumed.run_id, resumed.arms["with_skill"].passed) == (summary.run_id, 2)


@pytest.mark.needs("agent")
def test_a_refusal_in_the_worker_keeps_its_type(tmp_path):
    with pytest.raises(MissingFromEnvironment, match="Codex has no credentials") as raised:
        start_run(make_skill(tmp_path), RunOptions(engine="codex"))
    assert "OPENAI_API_KEY" in raised.value.variables


def test_a_crash_in_the_worker_names_its_log(tmp_path):
    with pytest.raises(SkilltrialError, match=r"(?s)fault in skilltrial.*TypeError.*worker\.log"):
        start_run(make_skill(tmp_path), RunOptions(engine="shell", max_runs="two"))
    assert "Traceback" in (tmp_path / "greeter-workspace/jobs/job-1/worker.log").read_text()


def test_dry_runs_and_mistaken_paths_leave_nothing(tmp_path, monkeypatch):
    skill = make_skill(tmp_path)
    before = set(tmp_path.rglob("*"))
    assert start_run(skill, RunOptions(engine="shell", dry_run=True)).estimate.expected_runs == 1
    edit = Edit(path="SKILL.md", old="AHOY", new="HELLO")
    assert (
        start_patch(skill, PatchRequest(reason="Why not.", edits=[edit], keep="always", dry_run=True)).state
        == "planned"
    )
    with pytest.raises(SkilltrialError, match=r"has no SKILL\.md"):
        start_patch(skill / "evals/cases", PatchRequest(reason="Why not.", edits=[edit]))
    with pytest.raises(SkilltrialError, match="There is no job"):
        wait(skill)
    monkeypatch.setenv(WAIT_VARIABLE, "soon")
    with pytest.raises(SkilltrialError, match="a number of seconds"):
        start_run(skill, SHELL)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_job_in_another_store(tmp_path):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    summary = start_run(skill, RunOptions(engine="shell", output_dir="my résults"))
    assert wait(skill, output_dir="my résults") == summary
    assert not (tmp_path / "greeter-workspace").exists()


@pytest.mark.parametrize("ending", ["cancel", "kill"])
@pytest.mark.slow
def test_a_patch_that_is_stopped_changes_nothing(held, ending):
    before = (held.skill / "SKILL.md").read_bytes()
    request = PatchRequest(reason="Shorter.", edits=[Edit(path="SKILL.md", old="The ", new="")], engine="shell")
    assert at_once(start_patch, held.skill, request).job_id == "job-1"
    held.reached()
    if ending == "kill":
        os.kill(int(pid_file(held.skill).read_text()), signal.SIGKILL)
    result = cancel(held.skill) if ending == "cancel" else wait(held.skill)
    assert (result.state, result.verdict, result.applied) == ("stopped", "unfinished", False)
    assert (held.skill / "SKILL.md").read_bytes() == before
    assert history(held.skill).events[0].agent_runs == result.agent_runs.executed > 0


@pytest.mark.slow
def test_a_cancel_after_the_last_trial_does_not_lose_the_result(tmp_path):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    edits = [Edit(path="SKILL.md", old="The ", new="")]
    # The patch waits for this lock before it writes, which holds the worker between its verdict and its result.
    folder = os.open(skill, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        at_once(start_patch, skill, PatchRequest(reason="Shorter.", edits=edits, keep="unless_worse", engine="shell"))
        wait_until(Path(f"{skill}-workspace/history/pending.json").exists)
        at_once(cancel, skill)
    finally:
        os.close(folder)
    result = wait(skill)
    assert (result.state, result.applied) == ("finished", True)


@pytest.mark.slow
def test_an_error_that_quotes_bytes_which_are_not_utf8_reaches_the_caller(tmp_path):
    request = PatchRequest(reason="Again.", candidate=os.fsdecode(b"edit-\xff"), engine="shell")
    with pytest.raises(SkilltrialError, match=r"edit-\?"):
        start_patch(make_skill(tmp_path), request, Progress())
