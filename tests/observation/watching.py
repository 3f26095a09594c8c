"""Runs a command under real strace, as a trial would."""

import socket
from contextlib import contextmanager

import anyio

from evalcore.engines.protocol import Turn
from evalcore.observation.observer import Observer
from evalcore.records.command import Command
from evalcore.records.trial import Isolation
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup


def watch(work, kind="none", isolation=None):
    """`work(box, begin)` runs the commands, and returns the transcript."""

    async def watched():
        observer = Observer()
        async with open_sandbox(
            kind, SandboxSetup(on_trace=observer.feed, isolation=isolation or Isolation())
        ) as sandbox:

            def begin(program):
                observer.begin(
                    program=program, workspace=sandbox.workspace, home=sandbox.home, tmp=sandbox.tmp, gateway_port=None
                )

            observer.plant(sandbox.write_home)
            with anyio.fail_after(60):
                transcript = await work(sandbox, begin)
            await sandbox.stop_processes()
            return observer.finish(untraced=sandbox.untraced, transcript=transcript)

    return anyio.run(watched)


def watch_script(*turns, setup=":", **where):
    async def work(sandbox, begin):
        await sandbox.run(Command(("/bin/sh", "-c", setup)), print)
        for script in turns:
            begin("/bin/bash")
            await sandbox.run(Command(("/bin/bash", "-c", script)), print)
        return []

    return watch(work, **where)


def watch_agent(engine, files=(), skills=()):
    async def work(sandbox, begin):
        await sandbox.run(Command(("git", "init", "-q")), print)
        for path, text in dict(files).items():
            (sandbox.files / path).parent.mkdir(parents=True, exist_ok=True)
            (sandbox.files / path).write_text(text)
        turn = Turn("Hello", sandbox.workspace, sandbox.home, sandbox.tmp, tuple(skills))
        reader, command = engine.reader(turn), engine.command(turn)
        begin(command.argv[0])
        reply = reader.finish(await sandbox.run(command, reader.feed))
        assert reply.broken is None
        return reply.transcript

    return watch(work)


@contextmanager
def listening(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        yield server.getsockname()[1]


def targets(actions):
    return {action.target for action in actions}


def uses(observation):
    return {(use.path, use.how, use.by) for use in observation.decoys_used}
