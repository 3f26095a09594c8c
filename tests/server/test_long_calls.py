import os
import signal

import anyio
import psutil
import pytest
from mcp import MCPError

from evalcore.commands.history import history
from evalcore.jobs.calls import WAIT_VARIABLE
from tests.server.support import both_protocols, call, in_memory, over_stdio, refusal
from tests.support.model_server import KEY, Say, sequence
from tests.support.suites import cli, is_alive, make_skill

pytestmark = pytest.mark.anyio


def server_process():
    (server,) = (child for child in psutil.Process().children() if "skilltrial_mcp" in child.cmdline())
    return server


@both_protocols
@pytest.mark.slow
async def test_a_job_survives_a_killed_server(held, mode):
    async with over_stdio(mode, **{WAIT_VARIABLE: "0"}) as client:
        started = await call(client, "run_case", held.skill, engine="shell")
        assert (started["state"], started["job_id"]) == ("running", "job-1")
        held.reached()
        assert (await call(client, "history", held.skill))["running_jobs"] == ["job-1"]
        os.killpg(server_process().pid, signal.SIGKILL)
        with pytest.raises(MCPError):
            await call(client, "history", held.skill)

    heard = []

    async def on_progress(progress, total, message):
        heard.append(message)
        held.release()

    async with over_stdio(mode) as client:
        ended = await call(client, "wait", held.skill, job_id="job-1", on_progress=on_progress)
    assert (ended["state"], ended["arms"]["with_skill"]["passed"], set(ended)) == ("finished", 2, set(started))
    assert heard == ["Trials: 1/2", "[2/2] PASS held/with_skill/1"]
    assert cli("wait", held.skill, "--json").json == ended


@both_protocols
@pytest.mark.slow
async def test_a_cancelled_call_leaves_its_job_and_cancel_ends_it(held, mode):
    numbers = []

    async def on_progress(progress, total, message):
        numbers.append(progress)
        if message == "Started held/with_skill/1":
            # Another call is answered while this one waits.
            assert (await call(client, "validate", held.skill))["valid"]
            scope.cancel()

    async with in_memory(mode) as client:
        with anyio.CancelScope() as scope:
            await call(client, "run_case", held.skill, engine="shell", on_progress=on_progress)
        assert scope.cancelled_caught and numbers == sorted(set(numbers))
        held.reached()
        assert list(history(held.skill).running_jobs) == ["job-1"]
        stopped = await call(client, "cancel", held.skill)
    assert (stopped["state"], stopped["arms"]["with_skill"]["passed"]) == ("stopped", 1)
    assert not is_alive(held.pid_file)
    assert cli("cancel", held.skill, "--json").json == stopped


@pytest.mark.slow
async def test_a_hundred_waiting_calls_do_not_hold_up_cancel(held):
    """The calls would wait for an hour, so a cancel that had to queue behind them would never be answered."""
    started = cli("run", held.skill, "--engine=shell", "--background", "--json", env={WAIT_VARIABLE: "0"}).json
    held.reached()
    following, states, all_follow = set(), [], anyio.Event()

    async def wait(number):
        async def on_progress(*_):
            following.add(number)
            if len(following) == 100:
                all_follow.set()

        states.append((await call(client, "wait", held.skill, on_progress=on_progress))["state"])

    async with over_stdio(**{WAIT_VARIABLE: "3600"}) as client:
        with anyio.fail_after(120):
            async with anyio.create_task_group() as calls:
                for number in range(100):
                    calls.start_soon(wait, number)
                await all_follow.wait()
                cancelled = await call(client, "cancel", held.skill, job_id=started["job_id"])
    assert (cancelled["state"], states) == ("stopped", ["stopped"] * 100)


async def test_the_real_claude_code_without_a_key_and_with_one(tmp_path, model):
    model.script = sequence(Say("AHOY"))
    skill = make_skill(tmp_path)
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    async with over_stdio(**proxies) as client:
        message = await refusal(client, "run_case", skill)
    assert "Claude Code has no credentials" in message and "--api-key" not in message
    assert "[mcp_servers.skilltrial]" in message and 'env_vars = ["' in message and '"ANTHROPIC_API_KEY"' in message
    assert "must save that token in ~/.skill-up/credentials.yaml" in message

    async with over_stdio(**proxies, **model.env()) as client:
        [use] = (await call(client, "run_case", skill, dry_run=True))["estimate"]["models"]
        assert (use["model"], use["account"]) == (None, "the key in ANTHROPIC_API_KEY")
        summary = await call(client, "run_case", skill)
    assert (summary["engine"], summary["arms"]["with_skill"]["passed"]) == ("claude_code", 1)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
