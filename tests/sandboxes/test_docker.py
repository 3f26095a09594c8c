"""What is particular to containers. The rest is in test_contract.py."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from anyio import to_thread

from evalcore.engines.program import find_program
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Command
from evalcore.records.trial import Isolation
from evalcore.redaction import Redactor
from evalcore.sandboxes import docker
from evalcore.sandboxes.docker import container, relay
from evalcore.sandboxes.protocol import SandboxSetup
from evalcore.store.blobs import Blobs
from evalcore.store.snapshot import Snapshots
from tests.support.commands import output, shell

pytestmark = pytest.mark.anyio


def opened(image, agent=None, **options):
    return docker.open_sandbox(SandboxSetup(isolation=Isolation(image=image, **options), agent=agent))


@pytest.mark.parametrize("use", [list, lambda channel: channel.write(b"input")], ids=["reading", "writing"])
def test_a_channel_keeps_its_descriptor_until_a_waiting_thread_has_left(use):
    waiting, may_go_on = threading.Event(), threading.Event()

    class SlowToWake(socket.socket):
        def recv(self, _):
            waiting.set()
            may_go_on.wait()
            return b""

        sendall = recv

    near, far = socket.socketpair()
    with far, SlowToWake(fileno=near.detach()) as slow, ThreadPoolExecutor(1) as thread:
        channel = container.Channel(slow)
        far.sendall(b"output")
        used = thread.submit(use, channel)
        waiting.wait()
        channel.close()
        was_kept = slow.fileno() != -1
        may_go_on.set()
        used.result()
        assert was_kept and slow.fileno() == -1


def test_the_probe_says_what_to_do(docker_image):
    for options, advice in [
        ({}, "docker build -t skilltrial-agents "),
        ({"image": "absent:1"}, "docker pull absent:1"),
        ({"image": docker_image, "workspace_mount": "/usr"}, "such as /workspace"),
        ({"image": docker_image, "entrypoint": ("absent",)}, "Fix environment.entrypoint"),
    ]:
        with pytest.raises(SkilltrialError, match=advice):
            docker.probe(Isolation(**options))
    assert not docker.default_image_present()


async def test_the_settings_and_limits_hold(docker_image):
    async with opened(docker_image, workspace_mount="/my app", entrypoint=("touch", "up"), memory_mb=64) as sandbox:
        said = await output(sandbox, "pwd; ls; whoami; grep CapBnd /proc/self/status")
        assert said.split("\n") == ["/my app", "up", "agent", "CapBnd:\t0000000000000000"]
        code, lines = await shell(sandbox, "exec python3 -c 'b\"x\" * 2**28'")
        assert code == -9 and lines[-1][1].startswith("Out of memory")


async def test_links_pipes_and_huge_files_are_not_copied_out(docker_image, tmp_path):
    async with opened(docker_image) as sandbox:
        snapshots = Snapshots(sandbox.files, Blobs(tmp_path), Redactor([]), lambda: None)
        (sandbox.files / "given").write_text("one")
        start = await to_thread.run_sync(snapshots.take)
        await output(sandbox, "printf two > given; ln -s /etc link; mkfifo pipe; truncate -s 500G huge; touch ./-empty")
        await sandbox.pull()
        end = snapshots.take()
        assert set(end) == {"given", "link", "huge", "-empty"} and snapshots.complete
        assert (end["link"].content, end["huge"].content) == ("/etc", None)
        assert end["-empty"].content and end["given"].content not in (None, start["given"].content)


@pytest.mark.parametrize(("name", "package"), [("claude", "@anthropic-ai/claude-code"), ("codex", "@openai/codex")])
async def test_a_real_agent_is_added_and_starts(docker_image, name, package):
    isolation = docker.probe(Isolation(image=docker_image))
    agent = docker.find_agent(isolation, name, package, lambda: find_program(name, package, os.environ))
    docker.prepare(isolation, agent, Progress())
    lines = []
    async with opened(docker_image, agent) as sandbox:
        assert await sandbox.run(Command((agent.path, "--version")), lambda _, line: lines.append(line)) == 0
    assert agent.version in "".join(lines)


@pytest.mark.parametrize("interpreter", ["python3", "node"])
async def test_an_image_without_perl_can_relay(docker_image, monkeypatch, interpreter):
    monkeypatch.setattr(relay, "INTERPRETERS", {interpreter: relay.INTERPRETERS[interpreter]})
    # The test image has node only where it was added for Codex.
    agent = find_program("codex", "@openai/codex", os.environ) if interpreter == "node" else None

    async def answer(connection):
        await connection.send(await connection.receive() * 100_000)

    async with opened(docker_image, agent) as sandbox:
        sandbox._container.programs["node"] = "/opt/skilltrial/bin/node"
        script = "exec 3<> /dev/tcp/127.0.0.1/$1; printf x >&3; wc -c <&3"
        assert await output(sandbox, script, await sandbox.forward(answer)) == "100000"


def test_only_a_dead_runs_container_is_reaped(docker_image):
    live = container.owner()
    owners = [live, f"99999999@{live.partition('@')[2]}", "99999999@another-machine"]
    with container.connected() as api:
        made = [
            api.create_container(docker_image, "true", labels={container.OWNER_LABEL: each})["Id"] for each in owners
        ]
        container.remove_abandoned(api)
        left = [each for each in made if api.containers(all=True, filters={"id": each})]
        for each in left:
            api.remove_container(each)
    assert left == [made[0], made[2]]


def test_an_image_without_bash_is_refused(docker_image):
    with container.connected() as api:
        api.import_image_from_data(bytes(10240), repository="skilltrial-test-empty")
    with pytest.raises(SkilltrialError, match="has no bash"):
        docker.probe(Isolation(image="skilltrial-test-empty"))
