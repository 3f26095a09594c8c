"""A real Ray cluster on loopback, started as docs/reference/running.md says. Needs its own network namespace."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.suites import wait_until

ADDRESS = "127.0.0.1:6379"
_PROGRAM = str(Path(sys.executable).with_name("ray"))
_RAY = [_PROGRAM, "start", "--block", "--disable-usage-stats", "--num-gpus=0", "--include-log-monitor=false"]
_RAY += ["--node-ip-address=127.0.0.1", f"--object-store-memory={100 * 2**20}"]


def start_head(log):
    assert _start([_PROGRAM, "get-auth-token", "--generate"], {}, Path(os.devnull)).wait() == 0
    return _start([*_RAY, "--head", "--num-cpus=0", "--include-dashboard=false", "--no-monitor"], {}, log)


def start_worker(number, env, hidden, log):
    """It sees an empty folder in place of `hidden`, and of Ray's own, where two nodes would race for a socket."""
    ports = [f"--min-worker-port={20000 + number * 1000}", f"--max-worker-port={20999 + number * 1000}"]
    mounts = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$RAY_TMPDIR" && exec "$@"'
    blind = ["unshare", "--mount", "sh", "-c", mounts, str(hidden)]
    return _start([*blind, *_RAY, f"--address={ADDRESS}", "--num-cpus=1", *ports], {**env, "NODE": str(number)}, log)


def kill(node):
    """Ray's own processes die at once. Ending the agent is left to skilltrial."""
    family = [psutil.Process(node.pid), *psutil.Process(node.pid).children()]
    family += [worker for each in family if each.name() == "raylet" for worker in each.children()]
    for process in family:
        process.kill()
    node.wait()


def wait_until_up(log, *nodes):
    def are_up():
        return log.read_text().count("Ray runtime started") == len(nodes)

    wait_until(lambda: are_up() or any(node.poll() is not None for node in nodes))
    assert are_up(), log.read_text()


def _start(argv, env, log):
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
    with log.open("a") as file:
        environ = {**os.environ, **env, "PYTHONUNBUFFERED": "1"}
        return subprocess.Popen(argv, env=environ, cwd="/", stdout=file, stderr=file, stdin=subprocess.DEVNULL)
