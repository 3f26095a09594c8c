"""`run` and `review` on several skills at once."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import accumulate

import evalcore
from tests.support.reviews import review_suite, strangers_skill
from tests.support.shell_engine import ShellEngine
from tests.support.suites import SKILL_MD, case, cli, make_skill, start_cli, wait_until


def named(skill, name):
    (skill / "SKILL.md").write_text(SKILL_MD.replace("greeter", name))
    return skill.rename(skill.with_name(name))


def test_one_limit_holds_across_skills(tmp_path, run_shell):
    log = tmp_path / "log"
    # No trial ends before three have started, which takes two skills.
    prompt = f"echo 1 >> {log}; until [ $(grep -c ^1 {log}) -ge 3 ]; do sleep 0.02; done; echo -1 >> {log}; echo AHOY"
    skills = [named(make_skill(tmp_path, {"x": case(prompt), "y": case(prompt)}), name) for name in "abcd"]
    batch = run_shell(skills, parallelism=3, max_runs=5, output_dir=tmp_path / "out")
    assert max(accumulate(map(int, log.read_text().split()))) == 3
    assert (batch.state, batch.agent_runs.executed, batch.arms, len(batch.runs)) == ("stopped", 5, {}, 4)
    assert batch.runs[0].dir == str(tmp_path / "out/a/iteration-1")
    resumed = run_shell(skills, parallelism=3, resume=True, output_dir=tmp_path / "out")
    assert resumed.all_is_well and len(log.read_text().split()) == 16


def test_resuming_takes_up_the_command_and_no_older_run(tmp_path, run_shell):
    for name in "abcd":
        named(make_skill(tmp_path / "skills", {"x": case("echo AHOY")}), name)
    run_shell(sorted(tmp_path.glob("skills/*")))
    (tmp_path / "skills/d/notes.md").write_text("Changed.")
    with_stores = sorted(tmp_path.glob("skills/*"))
    assert run_shell(with_stores, repeats=2, parallelism=1, max_runs=1).runs[-1].run_id is None
    resumed = run_shell(with_stores, resume=True)
    assert [(each.run_id, each.arms["with_skill"].passed) for each in resumed.runs] == [("iteration-2", 2)] * 4
    assert (resumed.agent_runs.executed, resumed.spent.seconds) == (8, None)


def test_ctrl_c_stops_them_all(tmp_path):
    local = {"command": "sh", "args": ["-c", f"echo >> {tmp_path}/started; sleep 200"]}
    engine = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": local}}
    skills = [named(make_skill(tmp_path, engine=engine), name) for name in "abcde"]
    process = start_cli("run", *skills, "--parallelism", 2)
    wait_until(lambda: (tmp_path / "started").exists() and (tmp_path / "started").read_text() == "\n\n")
    os.kill(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, (tmp_path / "started").read_text()) == (130, "\n\n")
    assert "iteration-1 (stopped)" in out and "not run" in out
    assert "\ne: 1 agent run on mine" in err and "In all: 5 agent runs, 2 at a time." in err


CTRL_C_WHILE_WRITING_THE_PAGE = """
import os, signal, evalcore.cli, evalcore.reports.files as files
write_html = files.write_html
files.write_html = lambda *args: os.kill(os.getpid(), signal.SIGINT) or write_html(*args)
evalcore.cli.main()
"""


def test_ctrl_c_after_the_last_trial_loses_no_report_and_still_ends_a_shell_loop(tmp_path):
    engine = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": {"command": "pwd"}}}
    arguments = ["run", make_skill(tmp_path, engine=engine), "--format", "html"]
    ended = subprocess.run([sys.executable, "-c", CTRL_C_WHILE_WRITING_THE_PAGE, *arguments], capture_output=True)
    assert ended.returncode == 130, ended.stderr
    assert (tmp_path / "greeter-workspace/iteration-1/report.html").exists()


def test_a_folder_whose_name_is_not_utf8_stops_no_other_review(tmp_path, run_shell, bubblewrap):
    request = evalcore.ReviewRequest(suite=str(review_suite(tmp_path)), engine="shell", dry_run=True)
    batch = evalcore.review_skills([strangers_skill(tmp_path), tmp_path / os.fsdecode(b"no\xffpe")], request)
    assert [each.state for each in batch.reviews] == ["planned", "stopped"]


def test_ctrl_c_is_a_reviews_exit_status_too(tmp_path, bubblewrap):
    local = {"command": "sleep", "args": ["200"]}
    engine = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": local}}
    process = start_cli("review", strangers_skill(tmp_path), "--suite", review_suite(tmp_path, engine=engine))
    wait_until(lambda: process.poll() is not None or any(tmp_path.glob("*-workspace/reviews/*/*/.agents-started")))
    os.kill(process.pid, signal.SIGINT)
    _, said = process.communicate(timeout=60)
    assert process.returncode == 130, said


def test_reviews_take_turns_on_an_engine_that_serves_one_trial(tmp_path, run_shell, bubblewrap, monkeypatch):
    monkeypatch.setattr(ShellEngine, "capabilities", replace(ShellEngine.capabilities, most_at_once=1))
    steps = []

    class Counting(evalcore.Progress):
        def trial_started(self, *_):
            steps.append(1)

        def trial_ended(self, *_):
            steps.append(-1)

    skills = [strangers_skill(tmp_path), named(strangers_skill(tmp_path / "more"), "waver")]
    request = evalcore.ReviewRequest(suite=str(review_suite(tmp_path)), engine="shell", max_runs=20)
    assert evalcore.review_skills(skills, request, Counting()).agent_runs.executed == 20
    assert max(accumulate(steps)) == 1


def test_a_skill_that_cannot_be_reviewed_stops_no_other(tmp_path, run_shell, bubblewrap):
    skills = [strangers_skill(tmp_path), named(strangers_skill(tmp_path / "more"), "waver")]
    review_suite(tmp_path / "suites/greeter")
    suite = str(tmp_path / "suites/{name}/suite/review.yaml")

    def review(**options):
        request = evalcore.ReviewRequest(suite=suite, engine="shell", output_dir=str(tmp_path / "reviews"), **options)
        return evalcore.review_skills(skills, request)

    assert review(max_runs=4).agent_runs.executed == 4
    first, second = review(resume=True).reviews
    assert (first.verdict, first.run_id, first.changes) == ("recommended", "iteration-1", ())
    assert second.state == "stopped" and "waver/suite/review.yaml is not a file" in second.reason
    evalcore.publish(first.dir)
    assert review(resume=True).reviews[0].status == "published"
    (skills[0] / "notes.md").write_text("A new version.")
    assert review(resume=True, max_runs=1).reviews[0].run_id == "iteration-2"
    ran = cli("review", *skills, "--suite", suite, "--dry-run", env={"OPENAI_API_KEY": "made-up-key"})
    assert ran.code == 1 and "1 planned, 1 without a verdict. A dry run: it would take 18 agent runs." in ran.out
