"""Time in which skilltrial is suspended is not the skill's."""

import json
import signal
import threading
import time
from contextlib import contextmanager

import anyio
import pytest

from evalcore.trial import clock
from tests.support.model_server import Say
from tests.support.suites import case, entries, make_skill, start_cli, wait_until

LIMIT = 6


@contextmanager
def running(skill, env=()):
    with start_cli("run", skill, "--json", env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def suspend(process, seconds):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


def summary_of(process):
    out, err = process.communicate(timeout=120)
    assert out, err
    return json.loads(out)


@pytest.mark.needs
@pytest.mark.slow
def test_trials_in_flight_are_graded_on_their_merits(environment, model, tmp_path):
    """The limit leaves a real agent room to start on a loaded machine."""
    limit, continued = 15, threading.Event()
    model.script = lambda _: continued.wait(120) and Say("AHOY")
    settings = {"parallelism": 2, "defaults": {"timeout_seconds": limit}}
    skill = make_skill(tmp_path, settings=settings, environment=environment.settings, benchmark={"enabled": True})
    began = time.monotonic()
    with running(skill, model.env()) as process:
        wait_until(lambda: len(model.requests) >= 2)
        suspend(process, limit)
        continued.set()
        summary = summary_of(process)

    assert [(each["status"], each["duration_ms"]) for each in entries(summary).values()] == [("PASS", None)] * 2
    assert (summary["lift"]["value"], summary["agent_runs"]["executed"]) == (0, 2)
    assert summary["spent"]["seconds"] < time.monotonic() - began - limit + 1
    assert any("was suspended" in warning for warning in summary["warnings"])


@pytest.mark.slow
def test_set_up_steps_and_judges_keep_their_time(tmp_path):
    """One case is in its set-up and the other with its judge. Both go on only once skilltrial does."""
    wait = f"touch {tmp_path}/$NAME; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    agent = {"transport": "local", "response_format": "text", "local": {"command": "echo", "args": ["AHOY"]}}
    judge = {"type": "script", "script_path": "evals/judge.sh", "timeout_seconds": LIMIT}
    step = f"if mkdir {tmp_path}/first; then NAME=setup; {wait}; fi"
    skill = make_skill(
        tmp_path,
        {"a": case(judge=judge), "b": case(judge=judge)},
        files={"evals/judge.sh": f"#!/bin/sh\nNAME=judge; {wait}\n"},
        settings={"parallelism": 2, "defaults": {"timeout_seconds": LIMIT}},
        environment={"type": "none", "setup_steps": [{"run": step}]},
        engine={"name": "echo", "custom": agent},
    )
    with running(skill) as process:
        wait_until(lambda: process.poll() is not None or all((tmp_path / name).exists() for name in ("setup", "judge")))
        suspend(process, LIMIT)
        (tmp_path / "go").touch()
        summary = summary_of(process)
    assert (summary["arms"]["with_skill"]["passed"], summary["agent_runs"]["executed"]) == (2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(("second_try", "status"), [("echo AHOY", "PASS"), ("sleep 60", "FAIL")])
def test_a_timeout_after_the_machine_slept_is_run_again(second_try, status, run_shell, tmp_path, monkeypatch):
    """Sleep can leave the agent waiting on a dead connection. A timeout that comes again is real."""
    slept = tmp_path / "slept"
    monkeypatch.setattr(clock, "_seconds_slept", lambda: 3600 * slept.exists())
    prompt = f"if mkdir {slept}; then sleep 60; else {second_try}; fi"
    summary = run_shell(make_skill(tmp_path, {"a": case(prompt)}, settings={"defaults": {"timeout_seconds": 3}}))
    [entry] = entries(summary).values()
    assert (entry["status"], entry["timed_out"], summary.agent_runs.executed) == (status, status == "FAIL", 2)


async def stall(seconds):
    """What the loop's clock counted, and what it took for a suspension."""
    timer, started = clock.SuspensionTimer(), anyio.current_time()
    time.sleep(seconds)  # noqa: ASYNC251
    return anyio.current_time() - started, timer.seconds


@pytest.mark.slow
def test_a_stall_as_on_a_loaded_machine_is_no_suspension():
    async def after_a_stray_signal():
        signal.raise_signal(signal.SIGCONT)
        return await stall(1.5)

    counted, suspended = clock.run_awake(after_a_stray_signal)
    assert counted >= 1.5 and suspended == 0
    assert signal.getsignal(signal.SIGCONT) == signal.SIG_DFL


@pytest.mark.slow
def test_a_long_freeze_without_a_signal_is_one(monkeypatch):
    monkeypatch.setattr(clock, "_LONGEST_STALL", 1.2)
    assert clock.run_awake(stall, 1.5)[1] >= 1.5
