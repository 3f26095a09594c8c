"""What is particular to `environment.type: sandbox`. The rest is in test_contract.py."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import pytest

from evalcore.engines.program import find_program
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Program
from evalcore.records.trial import Isolation
from evalcore.sandboxes import bubblewrap
from evalcore.sandboxes.bubblewrap import launch, open_sandbox, view
from evalcore.sandboxes.protocol import SandboxSetup
from tests.support import REPOSITORY
from tests.support.commands import is_running, new_mark, output, shell, wait_until
from tests.support.environments import lacking

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("bubblewrap")]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def npm_package(modules, dependency_modules=None):
    """Like Codex, it is a script that needs a second package."""
    write(modules / "@x/agent/package.json", json.dumps({"optionalDependencies": {"@x/core": "1", "@x/mac": "1"}}))
    core = write((dependency_modules or modules) / "@x/core/index.js", "console.log('started')").parent
    if dependency_modules:
        link(modules / "@x/core", core)
    write(modules / "some-skill/private", "")
    return write(modules / "@x/agent/bin/agent.js", "#!/usr/bin/env node\nrequire('@x/core')")


def npm(home):
    return link(home / "my tools/bin/agent", npm_package(home / "my tools/lib/node_modules"))


def pnpm(home):
    store = home / "pnpm/global/5/.pnpm"
    npm_package(store / "agent@1/node_modules", store / "core@1/node_modules")
    link(home / "pnpm/global/5/node_modules/@x/agent", store / "agent@1/node_modules/@x/agent")
    wrapper = (
        '#!/bin/sh\nbasedir=$(dirname "$0")\nexec node "$basedir/global/5/node_modules/@x/agent/bin/agent.js" "$@"'
    )
    return write(home / "pnpm/agent", wrapper)


def volta(home):
    program = npm_package(home / ".volta/tools/image/packages/agent/lib/node_modules")
    write(home / ".volta/bin/volta", f"#!/bin/sh\necho {program}")
    return link(home / ".volta/bin/agent", write(home / ".volta/bin/volta-shim", "#!/bin/sh\nexit 1"))


def native(home):
    write(home / ".agent/private", "")
    write(home / ".agent/releases/1.2.3/share/word", "started")
    script = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../share/word"'
    write(home / ".agent/releases/1.2.3/bin/agent", script)
    link(home / ".agent/current", home / ".agent/releases/1.2.3")
    return link(home / ".local/bin/agent", home / ".agent/current/bin/agent")


@pytest.mark.parametrize("install", [npm, pnpm, volta, native])
async def test_the_agents_program_is_shown_without_its_neighbours(home, install):
    command = install(home)
    write(command.with_name("private"), "")
    async with open_sandbox(SandboxSetup(agent=Program("agent", "@x/agent", str(command), "1.2.3"))) as sandbox:
        assert await output(sandbox, '"$1"; find "$2" -name private; ! touch "$1"', command, home) == "started"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_real_agents_start(name):
    bubblewrap.prepare(Isolation(), find_program(name, name, os.environ), Progress())


def test_an_agent_that_cannot_start_inside_is_refused_before_any_trial(home):
    wrapper = write(home / "bin/agent", f"#!/bin/sh\nexec {write(home / 'real', '#!/bin/sh')}")
    with pytest.raises(SkilltrialError, match=r"does not start in the sandbox.*npm install -g @x/agent"):
        bubblewrap.prepare(Isolation(), Program("agent", "@x/agent", str(wrapper), "1.2.3"), Progress())


async def test_interpreters_that_only_a_version_manager_has(home, monkeypatch):
    node = write(home / ".nodenv/versions/22/bin/node", "#!/bin/sh\necho managed")
    write(home / ".nodenv/bin/nodenv", f"#!/bin/sh\necho {node}")
    shim = write(home / ".nodenv/shims/node", "#!/bin/sh\nexit 1")
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.environ['PATH']}")
    monkeypatch.setattr(view, "_SYSTEM_PATH", str(home / "no-python"))
    async with open_sandbox(SandboxSetup({"PATH": "/run/bin:/usr/bin:/bin"})) as sandbox:
        said = await output(sandbox, "node; python3 -c 'import ssl, sys; print(sys.version)'")
    assert said == f"managed\n{sys.version}"


async def test_the_system_works_and_is_read_only():
    async with open_sandbox(SandboxSetup(isolation=Isolation(memory_mb=64))) as sandbox:
        assert await output(sandbox, "id -u; whoami; grep CapEff /proc/self/status") == f"1000\nagent\nCapEff:\t{0:016}"
        await output(
            sandbox, "git init -q && awk 1 /dev/null && getent hosts localhost && bash -lc 'node -v; python -V'"
        )
        places = ("/", "/usr", "/usr/src", "/etc", "/run", "/dev", "/run/init.py", "/proc/sys/kernel/core_pattern")
        assert await output(sandbox, "for path; do if test -w $path; then echo $path; fi; done", *places) == ""
        assert await output(sandbox, "ls -d /etc/{shadow,ssh,ssl/private,npmrc,pip.conf,resolv.conf} || true") == ""
        await output(sandbox, "echo reopened > /dev/stdout")
        await output(sandbox, "head -c 15M /dev/zero > /tmp/a && ! head -c 2M /dev/zero > /tmp/b")


async def test_a_repository_inside_a_system_folder_is_hidden(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "_SYSTEM", (*view._SYSTEM, str(tmp_path)))
    write(tmp_path / "share/word", "")
    write(tmp_path / "app/.git/HEAD", "")
    monkeypatch.chdir(write(tmp_path / "app/skill/case.yaml", "").parent)
    command = link(tmp_path / "bin/agent", npm(tmp_path / "app"))
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / "tmp/other-trial", "").parent))
    async with open_sandbox(SandboxSetup(agent=Program("agent", "@x/agent", str(command), "1.2.3"))) as sandbox:
        said = await output(sandbox, '$1; cd $2; find . -type f -not -path "*/@x/*"', command, tmp_path)
    assert said == "started\n./share/word"


async def test_with_a_network_the_outer_loopback_and_the_forwarded_port_answer():
    async def greet(connection):
        async with connection:
            await connection.send(b"hello ")

    server = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with (
        server,
        anyio.create_task_group() as group,
        open_sandbox(SandboxSetup(isolation=Isolation(network=True))) as sandbox,
    ):
        group.start_soon(server.serve, greet)
        ports = server.extra(anyio.abc.SocketAttribute.local_port), await sandbox.forward(greet)
        assert await output(sandbox, "for port; do cat < /dev/tcp/127.0.0.1/$port; done", *ports) == "hello hello "
        assert await output(sandbox, "cat /etc/resolv.conf") == Path("/etc/resolv.conf").read_text().removesuffix("\n")
        await output(sandbox, "python3 -c 'import ssl; assert ssl.create_default_context().get_ca_certs()'")
        group.cancel_scope.cancel()


async def test_commands_cannot_reach_the_first_process_or_the_trace():
    script = """
        ls /proc/self/fd
        for name in fd/{0..9} mem environ; do readlink /proc/1/$name || (: < /proc/1/$name && echo $name); done
        for signal in INT TERM KILL; do kill -$signal 1; done
        exit 5
    """
    trace = []
    async with open_sandbox(SandboxSetup(on_trace=trace.append)) as sandbox:
        code, lines = await shell(sandbox, script)
        assert (code, [line for stream, line in lines if stream == "stdout"]) == (5, ["0", "1", "2", "3"])
    assert sandbox.untraced or "execve(" in trace[0]


SUSPENDED = """
import os, sys, anyio
from evalcore.records.command import Command
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
async def main(mark):
    command = Command(("bash", "-c", "kill -STOP 1; echo suspended; sleep 300; true", f"mark-{mark}"))
    async with open_sandbox("sandbox", SandboxSetup(on_trace=len)) as box:
        async with anyio.create_task_group() as group:
            group.start_soon(box.run, command, lambda *_: group.cancel_scope.cancel())
        await box.stop_processes()
        await box.run(command, lambda _, line: print(line, flush=True))
anyio.run(main, sys.argv[1])
"""


def test_a_traced_sandbox_ends_even_if_its_first_process_is_suspended(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    mark = new_mark()
    with subprocess.Popen([sys.executable, "-c", SUSPENDED, mark[5:]], stdout=subprocess.PIPE, cwd=REPOSITORY) as run:
        try:
            assert run.stdout.readline() == b"suspended\n" and is_running(mark)
        finally:
            run.kill()
    wait_until(lambda: not is_running(mark))


@pytest.mark.parametrize(("strace", "reason"), [(None, "install strace"), ("echo no ptrace >&2; exit 1", "no ptrace")])
async def test_without_a_working_strace_commands_run_untraced(tmp_path, monkeypatch, strace, reason):
    link(tmp_path / "bwrap", shutil.which("bwrap"))
    if strace:
        write(tmp_path / "strace", f"#!/bin/sh\n{strace}")
    monkeypatch.setenv("PATH", str(tmp_path))
    async with open_sandbox(SandboxSetup(on_trace=pytest.fail)) as sandbox:
        assert await output(sandbox, "echo ran") == "ran"
    assert reason in sandbox.untraced


@pytest.mark.parametrize(
    ("platform", "said", "apparmor", "fix"),
    [
        ("darwin", None, 0, "needs Linux"),
        ("linux", None, 0, "apt install bubblewrap"),
        ("linux", "loopback: Failed RTM_NEWADDR: Operation not permitted", 1, "apparmor_parser"),
        ("linux", "No permissions to create new namespace", 0, "user.max_user_namespaces"),
    ],
)
def test_where_it_cannot_work_the_probe_says_what_to_do(tmp_path, monkeypatch, platform, said, apparmor, fix):
    if said:
        write(tmp_path / "bwrap", f"#!/bin/sh\necho 'bwrap: {said}' >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(launch, "_APPARMOR_SWITCH", write(tmp_path / "switch", f"{apparmor}\n"))
    with pytest.raises(SkilltrialError, match=f"{fix}.*environment.type: docker"):
        bubblewrap.probe(Isolation())


ORDINARY = """
import anyio
from evalcore.records.trial import Isolation
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from tests.support.commands import output
FORK = "import subprocess; [subprocess.Popen(['sleep', '300']) for _ in range(30)]"
async def main():
    trace = []
    setup = SandboxSetup(isolation=Isolation(max_processes=20), on_trace=trace.append)
    async with open_sandbox("sandbox", setup) as box:
        print(await output(box, "id -u; ! : < /proc/1/mem && mkdir -p a/b && chmod 0 a"))
        await output(box, '! python3 -c "$1"', FORK)
        await box.stop_processes()
        print(await output(box, "/bin/echo again"))
    print(box.files.exists(), any('"mkdir", "-p"' in line for line in trace))
anyio.run(main)
"""


def test_an_ordinary_user_is_traced_and_held_to_the_process_limit():
    python, user = sys.executable, {}
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            # Root's interpreter and checkout may lie where nobody else can read.
            python, user = f"/usr/bin/python3.{sys.version_info.minor}", {"user": 65534, "group": 65534}
            if not os.path.exists(python):
                lacking(f"Running as another user needs {python}.")
            os.chmod(folder, 0o755)
        for part in ("evalcore", "tests/support"):
            shutil.copytree(REPOSITORY / part, Path(folder, part))
        env = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(Path(anyio.__file__).parents[1])}
        ran = subprocess.run([python, "-c", ORDINARY], cwd=folder, env=env, capture_output=True, text=True, **user)
    assert ran.stdout == "1000\nagain\nFalse True\n", ran.stderr
