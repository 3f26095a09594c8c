"""Commands on the host share the process that forks their guards, and nothing else."""

import anyio
import psutil
import pytest

from evalcore.records.command import Command
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import CannotStart
from tests.support.commands import is_running, new_mark, output, shell

pytestmark = pytest.mark.anyio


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
