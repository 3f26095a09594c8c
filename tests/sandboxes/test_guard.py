"""Commands on the host share the process that forks their guards, and nothing else."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import anyio
import psutil
import pytest

from evalcore.records.command import Command
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.folders import reap_folders
from evalcore.sandboxes.host import guard as guard_module
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from tests.support.commands import is_running, new_mark, output, shell, wait_until

pytestmark = pytest.mark.anyio

WITHOUT_SUBREAPER = """
import os, sys
sys.path.insert(0, sys.argv[1])
import guard
guard.become_subreaper = lambda: False
guard.guard(int(sys.argv[2]), os.dup(1), [*map(os.fsencode, sys.argv[3:])], dict(os.environb))
"""


async def test_commands_start_and_end_after_the_source_of_guards_is_killed():
    mark = new_mark()
    async with open_sandbox("none") as sandbox:
        guard = psutil.Process(int(await output(sandbox, f"(exec -a {mark} sleep 300) & echo $PPID")))
        source = guard.parent()
        assert source.parent() == psutil.Process()
        source.kill()
        while source.status() != psutil.STATUS_ZOMBIE or not is_running(mark):  # noqa: ASYNC110
            await anyio.sleep(0.01)
        assert await output(sandbox, "echo again") == "again"
    assert not is_running(mark)


async def test_a_command_that_kills_its_guard_counts_as_killed():
    async with open_sandbox("none") as sandbox:
        assert await shell(sandbox, "kill -9 $PPID") == (-9, [])


async def test_a_command_has_its_own_path_and_none_of_the_guards_descriptors():
    async with open_sandbox("none") as sandbox:
        folder = sandbox.write_home("bin/greet", b"#!/bin/sh\nexit 7\n", executable=True).parent
        assert await sandbox.run(Command(("greet",), env={"PATH": str(folder)}), print) == 7
        with pytest.raises(CannotStart, match="greet"):
            await sandbox.run(Command(("greet",)), print)
        with pytest.raises(CannotStart, match="null"):
            await sandbox.run(Command(("echo", "\0")), print)
        assert await output(sandbox, "for n in {3..20}; do [ ! -e /dev/fd/$n ] || echo $n; done") == ""


@pytest.fixture
def long_tmpdir(tmp_path, monkeypatch):
    """At least as long as that of a Mac."""
    folder = tmp_path.resolve() / "private/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


async def test_a_long_temporary_folder_leaves_room_for_sockets(long_tmpdir):
    manager = "import multiprocessing; print(multiprocessing.get_context('fork').Manager().list([7])[0])"
    async with open_sandbox("none") as sandbox:
        reap_folders()
        assert await output(sandbox, '"$1" -c "$2"', sys.executable, manager) == "7"
        assert await output(sandbox, "cd $TMPDIR; pwd -P") == str(sandbox.tmp)
        assert sandbox.files.is_relative_to(long_tmpdir)
        assert Path(sandbox.tmp).parent.stat().st_mode & 0o777 == 0o700
    assert not Path(sandbox.tmp).parent.exists() and not os.listdir(long_tmpdir)
    async with open_sandbox("none", SandboxSetup(name=sandbox.name)) as again:
        assert again.tmp == sandbox.tmp


def test_the_short_folder_of_a_killed_run_is_removed(long_tmpdir):
    left = Path(tempfile.mkdtemp(prefix="trial-", dir="/tmp"))
    (left / ".skilltrial").touch()
    reap_folders()
    wait_until(lambda: not left.exists())


async def test_a_command_survives_a_kernel_that_closes_sockets_in_flight(monkeypatch):
    """This stands in for macOS, which shuts down a socket in a message if no process has it open."""
    send, held_back = socket.send_fds, []

    def hold_back(channel, data, descriptors):
        held_back.append((channel, data, descriptors[0], [*map(os.dup, descriptors)]))

    async def collect_then_deliver():
        while not held_back:  # noqa: ASYNC110
            await anyio.sleep(0.01)
        channel, data, original, copies = held_back[0]
        if not (os.path.exists(f"/dev/fd/{original}") and os.path.sameopenfile(original, copies[0])):
            with socket.socket(fileno=os.dup(copies[0])) as in_flight:
                in_flight.shutdown(socket.SHUT_RD)
        send(channel, data, copies)
        for copy in copies:
            os.close(copy)

    monkeypatch.setattr(socket, "send_fds", hold_back)
    async with open_sandbox("none") as sandbox, anyio.create_task_group() as tasks:
        tasks.start_soon(collect_then_deliver)
        assert await shell(sandbox, "sleep 0.3; echo done") == (0, [("stdout", "done")])


@contextmanager
def guarded_without_subreaper(script, workspace, env=None):
    """The script has ended when the block starts, and its guard has cleaned up when the block ends."""
    ours, theirs = socket.socketpair()
    arguments = (Path(guard_module.__file__).parent, str(theirs.fileno()), "bash", "-c", script)
    with theirs:
        guard = subprocess.Popen(
            [sys.executable, "-c", WITHOUT_SUBREAPER, *arguments],
            cwd=workspace,
            env=env,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    with guard, ours:
        assert ours.recv(99) == b"exit 0\n"
        yield
    assert guard.returncode == 0


# `env -i` stands in for macOS, which hides the environment of its own programs.
@pytest.mark.parametrize(
    ("script", "in_own_folder"),
    [
        pytest.param("$HIDDEN &", False, id="in the command's process group"),
        pytest.param("set -m; $HIDDEN &", False, id="in a group of its own"),
        pytest.param("""$DETACH bash -c '($HIDDEN &); sleep 300' &""", False, id="beside a marked daemon"),
        pytest.param("""$DETACH bash -c '$HIDDEN &' & wait""", True, id="left by a detached shell"),
    ],
)
def test_without_a_subreaper_an_orphan_with_a_hidden_environment_is_ended(script, in_own_folder, tmp_path):
    mark = new_mark()
    (workspace := tmp_path / "workspace").mkdir()
    if in_own_folder:
        (tmp_path / ".skilltrial").touch()
    (workspace / "wait").write_text("while sleep 1; do [ $((++n)) -lt 100 ] || exit; done")
    (workspace / "detach").write_text("import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])")
    env = {**os.environ, "HIDDEN": f"env -i /bin/bash wait {mark}", "DETACH": "python detach"}
    with guarded_without_subreaper(script, workspace, env):
        wait_until(lambda: is_running(mark))
    assert not is_running(mark)


# It starts `cat` for each line of a folder and settings. Each `cat` ends when the descriptor in the argument is closed.
USERS_SESSION = """
import json, os, subprocess, sys
if sys.argv[2] == "gone" and os.fork():
    sys.exit()
print(flush=True)
for folder, env in map(json.loads, sys.stdin):
    print(subprocess.Popen(["/bin/cat"], cwd=folder, env=env, stdin=int(sys.argv[1])).pid, flush=True)
"""


@contextmanager
def users_session(leader):
    """Gives a function that starts a process in a session that no trial made. `nohup` leaves one with no leader."""
    kept_open, keeper = os.pipe()
    command = [sys.executable, "-c", USERS_SESSION, str(kept_open), leader]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [kept_open]}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as session, open(keeper):
        os.close(kept_open)

        def start(folder, **env):
            print(json.dumps([str(folder), env]), file=session.stdin, flush=True)
            return psutil.Process(int(session.stdout.readline()))

        session.stdout.readline()
        if leader == "gone":
            session.wait()
        # Linux gives the start of a process in hundredths of a second.
        time.sleep(0.02)
        yield start


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def own_workspace(tmp_path):
    (tmp_path / ".skilltrial").touch()
    (workspace := tmp_path / "workspace").mkdir()
    return workspace


@pytest.mark.parametrize("leader", ["present", "gone"])
def test_without_a_subreaper_a_users_process_in_the_workspace_is_left_alone(leader, own_workspace):
    with users_session(leader) as start:
        with guarded_without_subreaper("true", own_workspace):
            inside, outside = start(own_workspace), start("/")
        assert is_alive(inside) and is_alive(outside)


@pytest.mark.parametrize("leader", ["present", "gone"])
def test_without_a_subreaper_a_process_started_for_the_command_ends_without_the_users_session(leader, own_workspace):
    with users_session(leader) as start:
        with guarded_without_subreaper(f"printf %s ${guard_module.MARK} > mark", own_workspace):
            marked = start("/", **{guard_module.MARK: (own_workspace / "mark").read_text()})
            users_own = start("/")
        assert not is_alive(marked) and is_alive(users_own)


def test_without_a_subreaper_working_in_the_workspace_does_not_end_a_whole_session(own_workspace):
    with ExitStack() as later:
        with guarded_without_subreaper("true", own_workspace):
            start = later.enter_context(users_session("gone"))
            inside, outside = start(own_workspace), start("/")
        assert not is_alive(inside) and is_alive(outside)
