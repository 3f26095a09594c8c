"""What every `environment.type` promises."""

import errno
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

from evalcore.events import Progress
from evalcore.records.command import Command
from evalcore.sandboxes import get_environment, open_sandbox
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from tests.support import REPOSITORY
from tests.support.commands import is_running, new_mark, output, shell, wait_until

pytestmark = pytest.mark.anyio

DAEMON = """
import os, signal, time
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("hidden", flush=True)
time.sleep(300)
"""
# Each client waits for its first answer, and all must have had theirs before any goes on.
CLIENTS = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
port, count = map(int, sys.argv[1:])
together = Barrier(count, timeout=30)
def talk(number):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        answers = connection.makefile("rb")
        connection.sendall(bytes([number]))
        assert answers.read(1) == bytes([number])
        together.wait()
        connection.sendall(bytes([number]) * 100_000)
        return answers.read() == bytes([number]) * 200_000
print(sum(ThreadPoolExecutor(count).map(talk, range(count))))
"""
DOOMED = """
import sys, anyio
from evalcore.records.command import Command
from evalcore.records.trial import Isolation
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
async def main(kind, isolation, daemon, mark):
    async with open_sandbox(kind, SandboxSetup(isolation=Isolation.model_validate_json(isolation))) as box:
        await box.run(Command(("python3", "-c", daemon, f"mark-{mark}")), lambda *_: print(box.files, flush=True))
anyio.run(main, *sys.argv[1:])
"""


def opened(environment, **setup):
    return open_sandbox(environment.kind, SandboxSetup(isolation=environment.isolation, **setup))


def prepare(environment):
    get_environment(environment.kind).prepare(environment.isolation, None, Progress())


async def test_input_output_and_status(environment):
    async with opened(environment, env={"A": "suite", "B": "suite"}) as sandbox:
        script = "wc -c; printf '%s \\xff' \"$A $B $1\" >&2; exit 3"
        code, lines = await shell(sandbox, script, "é '", stdin="é" * 200_000, env={"B": "own"})
        assert (code, sorted((stream, line.strip()) for stream, line in lines)) == (
            3,
            [("stderr", "suite own é ' \ufffd"), ("stdout", "400000")],
        )
        assert await output(sandbox, "seq 50000") == "\n".join(map(str, range(1, 50001)))
        assert await output(sandbox, "echo ${TMPDIR-unset}", unset_prefixes=("TMP",)) == "unset"
        assert [(await shell(sandbox, script))[0] for script in ("kill -9 $$", "exit 137", "exit 127")] == [
            -9,
            137,
            127,
        ]
        for program in ("no-such-program", str(sandbox.write_home("plain", b"#!/bin/sh\n"))):
            with pytest.raises(CannotStart, match=program):
                await sandbox.run(Command((program,)), print)


async def test_an_error_leaves_the_sandbox_as_it_was_raised(environment):
    with pytest.raises(KeyError):
        async with opened(environment) as sandbox:
            raise KeyError
    assert not sandbox.files.exists()


async def test_files_pass_both_ways_and_are_removed_at_the_end(environment, home):
    async with opened(environment) as sandbox:
        said = await output(sandbox, "env; ls -A . ~")
        assert str(home) not in said and os.getcwd() not in said
        assert (
            await output(sandbox, "echo $(pwd -P) $HOME $TMPDIR; ls -A")
            == f"{sandbox.workspace} {sandbox.home} {sandbox.tmp}"
        )
        await sandbox.pull()
        (sandbox.files / "ä b").write_text("given")
        (sandbox.files / "old").touch()
        script = sandbox.write_home("bin/copy", b'#!/bin/sh\ncat "$@" > made; rm old', executable=True)
        await output(sandbox, '$1 "ä b" ~/.a/link', script, home_files={".a/b": " too"}, home_links={".a/link": "b"})
        await sandbox.pull()
        assert {file.name: file.read_text() for file in sandbox.files.iterdir()} == {
            "ä b": "given",
            "made": "given too",
        }
        (sandbox.files / "made").unlink()
        assert await output(sandbox, "test ! -e made && mkdir -p a/b && touch a/b/c && chmod -R 500 a") == ""
    assert not sandbox.files.exists()
    async with opened(environment, name=sandbox.name) as again:
        assert (again.workspace, again.home) == (sandbox.workspace, sandbox.home)
        assert await output(again, "ls -A; ls -A ~ | grep -x bin || true") == ""


async def test_writing_home_follows_no_link(environment, tmp_path):
    (tmp_path / "file").write_text("the user's")
    async with opened(environment) as sandbox:
        await output(sandbox, "ln -s $1 ~/folder; ln -s $1/file ~/file", tmp_path)
        sandbox.write_home("file", b"one ")
        assert await output(sandbox, "cat ~/file ~/folder/file", home_files={"folder/file": "two"}) == "one two"
    assert (tmp_path / "file").read_text() == "the user's"


async def test_commands_share_daemons_until_they_are_stopped(environment):
    serve = (
        "import socket; server = socket.create_server(('127.0.0.1', 0)); print(server.getsockname()[1], flush=True)\n"
        "while True: server.accept()[0].sendall(b'served')"
    )
    async with opened(environment) as sandbox:
        port = await output(sandbox, 'echo kept > $TMPDIR/note; head -1 < <(python3 -c "$1")', serve)
        assert await output(sandbox, "cat < /dev/tcp/127.0.0.1/$1", port) == "served"
        await sandbox.stop_processes()
        assert await output(sandbox, "cat < /dev/tcp/127.0.0.1/$1 || cat $TMPDIR/note", port) == "kept"


@pytest.mark.parametrize("ending", ["exit", "sleep 300"])
@pytest.mark.slow
async def test_a_daemon_that_hides_and_ignores_signals_is_ended(environment, ending):
    mark, hidden = new_mark(), anyio.Event()
    hide = 'env -i "PATH=$PATH"' if sys.platform == "linux" else ""
    command = Command(("bash", "-c", f'(cd /; {hide} python3 -c "$0" {mark} &); {ending}', DAEMON))
    async with opened(environment) as sandbox, anyio.create_task_group() as group:
        group.start_soon(sandbox.run, command, lambda *_: hidden.set())
        with anyio.fail_after(30):
            await hidden.wait()
        assert is_running(mark)
        group.cancel_scope.cancel()
        await sandbox.stop_processes()
        assert not is_running(mark)


@pytest.mark.slow
def test_a_killed_run_leaves_nothing_once_the_next_has_started(environment, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (tmp_path / "trial-of-another-program").mkdir()
    mark = new_mark()
    arguments = (environment.kind, environment.isolation.model_dump_json(), DAEMON.replace("os.setsid()", ""), mark[5:])
    with subprocess.Popen([sys.executable, "-c", DOOMED, *arguments], stdout=subprocess.PIPE, cwd=REPOSITORY) as run:
        try:
            files = Path(run.stdout.readline().decode().strip())
            prepare(environment)
            assert is_running(mark) and files.exists()
        finally:
            run.kill()
    prepare(environment)
    wait_until(lambda: not is_running(mark))
    assert [path.name for path in tmp_path.glob("trial-*")] == ["trial-of-another-program"]


async def test_forwarding_streams_many_connections_at_once(environment):
    async def answer(connection):
        asked = BufferedByteReceiveStream(connection)
        await connection.send(await asked.receive_exactly(1))
        await connection.send(await asked.receive_exactly(100_000) * 2)

    async with opened(environment) as sandbox:
        port = await sandbox.forward(answer)
        assert await output(sandbox, 'python3 -c "$@"', CLIENTS, port, 40) == "40"
        await sandbox.stop_processes()
        assert (await shell(sandbox, ": < /dev/tcp/127.0.0.1/$1", port))[0] == 1


async def test_a_port_of_the_host_is_closed_by_the_time_that_processes_have_stopped():
    async with open_sandbox("none", SandboxSetup()) as sandbox:
        port = await sandbox.forward(lambda connection: connection.aclose())
        await sandbox.stop_processes()
        # Nothing is awaited, so a closing that was only asked for has had no turn.
        with socket.socket() as client:
            assert client.connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED


@pytest.mark.needs("strace")
async def test_the_trace_is_whole_when_processes_have_stopped(environment):
    trace = []
    async with opened(environment, on_trace=trace.append) as sandbox:
        if sandbox.untraced and not os.environ.get("CI"):
            pytest.skip(sandbox.untraced)
        for name in ("first", "second"):
            assert (await shell(sandbox, "cat $1", f"/no-such-{name}"))[0] == 1
            await sandbox.stop_processes()
            assert any("open" in line and f'"/no-such-{name}"' in line for line in trace)
        assert sandbox.untraced is None
    assert all(line.split()[0].isdigit() for line in trace)


async def test_nothing_of_the_users_is_within_reach(isolated, home, monkeypatch):
    monkeypatch.setenv("PLANTED_TOKEN", "planted-value")
    (home / "diary").touch()
    Path("case.yaml").touch()
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as server, opened(isolated) as sandbox:
        paths = (home / "diary", Path("case.yaml").resolve(), REPOSITORY / "pyproject.toml", sandbox.files)
        assert await output(sandbox, "for path; do if test -e $path; then echo $path; fi; done", *paths) == ""
        said = await output(sandbox, "cat /proc/[0-9]*/{environ,cmdline} | tr '\\0' '\\n'")
        assert "HOME=" in said and "planted-value" not in said
        port = server.extra(anyio.abc.SocketAttribute.local_port)
        assert (await shell(sandbox, ": < /dev/tcp/127.0.0.1/$1", port))[0] == 1
