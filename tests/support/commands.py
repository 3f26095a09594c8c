"""Commands in a sandbox, and their processes as this machine sees them."""

import time
import uuid
from contextlib import suppress

import psutil

from evalcore.records.command import Command


async def shell(sandbox, script, *arguments, **more):
    """The exit code, and each line with its stream."""
    lines = []
    command = Command(("bash", "-c", script, "bash", *map(str, arguments)), **more)
    return await sandbox.run(command, lambda *line: lines.append(line)), lines


async def output(sandbox, script, *arguments, **more):
    """What a script that must succeed writes to stdout."""
    code, lines = await shell(sandbox, script, *arguments, **more)
    assert code == 0, lines
    return "\n".join(line for stream, line in lines if stream == "stdout")


def new_mark():
    """A word for a command line. Process ids are no use, as they differ inside a sandbox."""
    return f"mark-{uuid.uuid4().hex}"


def is_running(mark):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if mark in process.cmdline():
                return True
    return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
