import anyio
import pytest

import evalcore
from tests.support.shell_engine import GREET
from tests.support.suites import case, entries, is_alive, make_skill, read_json

QUICK = {"defaults": {"timeout_seconds": 1}}


class Recorder(evalcore.Progress):
    def __init__(self):
        self.notes, self.started = [], []

    def note(self, message):
        self.notes.append(message)

    def trial_started(self, trial_id):
        self.started.append(trial_id)


@pytest.fixture
def no_backoff(monkeypatch):
    waits, sleep = [], anyio.sleep
    monkeypatch.setattr(anyio, "sleep", lambda seconds: (waits.append(seconds), sleep(0))[1])
    return waits


@pytest.mark.usefixtures("run_shell")
def test_arms_are_interleaved_and_the_cost_is_said_first(tmp_path):
    skill, seen = make_skill(tmp_path, {"a": case(GREET), "b": case(GREET)}), Recorder()
    evalcore.run(skill, evalcore.RunOptions(engine="shell", baseline=True, repeats=2), progress=seen)
    assert seen.notes[-1].startswith("8 agent runs on shell, without a sandbox")
    order = " ".join(trial_id.replace("/with_skill/", "+").replace("/without_skill/", "-") for trial_id in seen.started)
    assert order == "a+1 a-1 b-1 b+1 a-2 a+2 b+2 b-2"


def test_trials_run_side_by_side(tmp_path, run_shell):
    meet = f"touch {tmp_path}/$$; until [ $(ls {tmp_path} | wc -l) -ge 5 ]; do sleep 0.05; done; echo AHOY"
    skill = make_skill(tmp_path, {"a": case(meet)}, settings={"parallelism": 3, "defaults": {"timeout_seconds": 20}})
    assert run_shell(skill, repeats=3).arms["with_skill"].passed == 3


def test_errors_stay_out_of_every_score(tmp_path, run_shell):
    flaky = f"{GREET}; [ -e .skills ] && echo 'broken: rate_limit' >&2"
    summary = run_shell(make_skill(tmp_path, {**dict.fromkeys("acde", case(GREET)), "b": case(flaky)}), baseline=True)
    tested = summary.arms["with_skill"]
    assert (tested.passed, tested.failed, tested.errors, tested.score) == (4, 0, 1, 1)
    assert (summary.lift.value, summary.lift.cases, summary.all_is_well) == (1, 4, False)
    assert [(group.cause, group.count) for group in summary.errors] == [("rate_limit", 1)]
    assert (summary.spent.tokens, summary.spent.known_tokens) == (None, 900)
    assert any("graded on only one side: b" in warning for warning in summary.warnings)
    assert read_json(summary.dir, "benchmark.json")["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1


def test_the_delta_leaves_out_a_case_that_broke_in_one_arm(tmp_path, run_shell):
    cases = {**dict.fromkeys("acde", case("echo AHOY")), "b": case("[ -e .skills ] && echo 'broken: engine' >&2")}
    summary = run_shell(make_skill(tmp_path, cases), baseline=True)
    assert read_json(summary.dir, "benchmark.json")["run_summary"]["delta"]["pass_rate"] == "+0.00"


@pytest.mark.slow
def test_a_timeout_is_the_agents_failure_only_if_the_provider_was_answering(tmp_path, run_shell):
    activities = ("busy", "starting", "waiting", "retrying")
    cases = {name: case(f"echo AHOY; echo 'activity: {name}' >&2; sleep 60") for name in activities}
    summary = run_shell(make_skill(tmp_path, cases, settings={"defaults": {"timeout_seconds": 2}}), parallelism=4)
    found = [(each["status"], each["score"], each["response"]) for each in entries(summary).values()]
    assert found == [("FAIL", 0, "AHOY")] + [("ERROR", None, "AHOY")] * 3
    assert summary.arms["with_skill"].timeouts == 1


@pytest.mark.parametrize(
    ("step", "said"), [("echo no disk >&2; exit 4", "status 4"), ("sleep 60", "all of the case's")]
)
def test_a_failed_set_up_is_an_error_and_no_agent_run(tmp_path, run_shell, step, said):
    summary = run_shell(
        make_skill(tmp_path, environment={"type": "none", "setup_steps": [{"run": step}]}, settings=QUICK)
    )
    assert (summary.errors[0].cause, summary.agent_runs.executed) == ("setup", 0)
    assert said in summary.errors[0].message


def test_a_daemon_from_set_up_serves_the_agent_and_ends_with_the_trial(tmp_path, run_shell):
    steps = [{"run": f"sleep 300 & echo $! > {tmp_path}/pid"}]
    cases = {"a": case(f"kill -0 $(cat {tmp_path}/pid) && echo AHOY")}
    summary = run_shell(make_skill(tmp_path, cases, environment={"type": "none", "setup_steps": steps}))
    assert summary.all_is_well and not is_alive(tmp_path / "pid")


@pytest.mark.parametrize(
    ("first", "retry_on", "runs", "status"),
    [
        ("echo 'broken: engine' >&2", "ERROR", 2, "PASS"),
        ("echo 'broken: engine' >&2", "timeout", 1, "ERROR"),
        ("echo 'broken: credentials' >&2", "error", 1, "ERROR"),
        ("sleep 60", "timeout", 2, "PASS"),
        ("sleep 60", "error", 1, "FAIL"),
        ("echo wrong", "error", 1, "FAIL"),
    ],
)
def test_retries(tmp_path, run_shell, no_backoff, first, retry_on, runs, status):
    prompt = f"if mkdir {tmp_path}/tried; then touch left; {first}; else test -e left || echo AHOY; fi"
    settings = {**QUICK, "retry_policy": {"max_retries": 3, "retry_on": [retry_on]}}
    summary = run_shell(make_skill(tmp_path, {"a": case(prompt)}, settings=settings))
    assert (summary.agent_runs.executed, entries(summary)["a/with_skill/1"]["status"]) == (runs, status)
    assert [seconds for seconds in no_backoff if seconds] == [2] * (runs - 1)


def test_retries_count_against_the_limit_on_runs(tmp_path, run_shell, no_backoff):
    settings = {"retry_policy": {"max_retries": 9, "retry_on": ["error"]}}
    summary = run_shell(make_skill(tmp_path, {"a": case("echo 'broken: provider' >&2")}, settings=settings), max_runs=3)
    assert (summary.state, summary.agent_runs.executed) == ("stopped", 3)


@pytest.mark.parametrize(
    ("limit", "runs", "state"),
    [
        ({"max_runs": 3, "parallelism": 4}, 3, "stopped"),
        ({"max_runs": 6}, 6, "finished"),
        ({"max_runs": 0}, 0, "stopped"),
        ({"max_tokens": 150}, 2, "stopped"),
        ({"max_cost": 0.75}, 3, "stopped"),
    ],
)
def test_limits_stop_the_spending(tmp_path, run_shell, limit, runs, state):
    skill = make_skill(tmp_path, {"a": case(f"echo >> {tmp_path}/runs; {GREET}")}, files={"../runs": ""})
    summary = run_shell(skill, baseline=True, repeats=3, **limit)
    assert (summary.state, summary.agent_runs.executed, len(entries(summary))) == (state, runs, runs)
    assert len((tmp_path / "runs").read_text()) == runs
    assert state == "finished" or next(iter(limit)).replace("_", "-") in summary.reason


@pytest.mark.slow
def test_a_limit_that_can_no_longer_be_kept_stops_the_run(tmp_path, run_shell):
    summary = run_shell(make_skill(tmp_path, {"a": case("sleep 60")}, settings=QUICK), repeats=3, max_cost=100)
    assert (summary.agent_runs.executed, summary.state) == (1, "stopped")


def test_a_dry_run_spends_and_writes_nothing(tmp_path, run_shell):
    settings = {"repeats": 2, "retry_policy": {"max_retries": 2, "retry_on": ["error"]}}
    skill = make_skill(tmp_path, {"a": case(GREET)}, settings=settings, benchmark={"enabled": True})
    first = run_shell(skill, dry_run=True)
    assert (first.state, first.estimate.expected_runs, first.estimate.largest_runs) == ("planned", 4, 18)
    assert first.estimate.tokens is None and list(tmp_path.iterdir()) == [skill]
    run_shell(skill)
    second = run_shell(skill, dry_run=True)
    assert (second.estimate.expected_runs, second.agent_runs.reused, second.estimate.tokens) == (2, 2, 200)


def test_idle_checks_and_a_skill_that_was_never_loaded_are_named(tmp_path, run_shell):
    idle = case("echo AHOY", expect={"must_contain": ["AHOY"], "exit_code": 0, "files_exist": ["x"]})
    summary = run_shell(make_skill(tmp_path, {"a": idle}), baseline=True)
    assert read_json(summary.dir)["always_passed"] == [{"case_id": "a", "check": "expect.must_contain"}]
    assert "a (expect.must_contain)" in "".join(summary.warnings) and "never loaded" in "".join(summary.warnings)
    assert "Too few trials to tell" in summary.conclusion


def test_a_case_without_checks_has_no_score_and_is_no_failure(tmp_path, run_shell):
    summary = run_shell(make_skill(tmp_path, {"a": case("true", title="x")}), baseline=True)
    assert (summary.arms["with_skill"].score, summary.lift, summary.all_is_well) == (None, None, True)
    assert "no checks" in summary.warnings[0]


def test_only_selected_cases_are_checked_and_run(tmp_path, run_shell):
    cases = {"a1": case(GREET), "a2": case(GREET), "b": case(context={"repo_fixture": "gone"})}
    skill = make_skill(tmp_path, cases)
    assert list(entries(run_shell(skill, cases=["a*"], exclude_cases=["a1"]))) == ["a2/with_skill/1"]
    with pytest.raises(evalcore.SkilltrialError, match='No case matches "c"'):
        run_shell(skill, cases=["a1", "c"])


def test_no_baseline_is_paid_for_once_the_skill_is_not_offered(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case("[ -e .skills ] && echo 'broken: skill_not_offered' >&2")})
    summary = run_shell(skill, baseline=True, repeats=2)
    assert (summary.state, summary.arms["with_skill"].errors, summary.agent_runs.executed) == ("stopped", 2, 2)
