"""What bubblewrap adds to a trial over the host."""

import os
import statistics
import time

import anyio

from evalcore.engines.program import find_program
from evalcore.records.command import Command
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from tests.benchmarks.measuring import Row


async def hang_up(connection):
    pass


async def trial_ms(kind, agent):
    """All that a trial asks of its sandbox, with `true` in place of the agent's turn."""
    started = time.perf_counter()
    async with open_sandbox(kind, SandboxSetup(agent=agent)) as sandbox:
        sandbox.write_home(".gitconfig", b"")
        if kind == "sandbox":
            await sandbox.forward(hang_up)
        assert await sandbox.run(Command(("true",)), print) == 0
        await sandbox.stop_processes()
        await sandbox.pull()
    return (time.perf_counter() - started) * 1000


def rows(folder, quick):
    agent = find_program("codex", "@openai/codex", os.environ)

    async def take_turns():
        return [(await trial_ms("none", agent), await trial_ms("sandbox", agent)) for _ in range(11 if quick else 51)]

    # The first round fills caches.
    _, *pairs = anyio.run(take_turns)
    yield Row("An empty trial on the host", statistics.median(outside for outside, _ in pairs), "{:.0f} ms")
    added = statistics.median(inside - outside for outside, inside in pairs)
    yield Row("What the sandbox adds to it", added, "{:.0f} ms", 100)
