"""Questions about an environment that only trying can answer."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import anyio

from evalcore.records.command import Command
from evalcore.records.trial import Isolation
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import SandboxSetup
from evalcore.suite.entry_file import EnvironmentSettings

_FIRST_MISSING = 'for each; do [[ -f $each ]] || type -P -- "$each" > /dev/null || { echo "$each"; break; }; done'
_ANSWER_SECONDS = 60


def why_unobservable(environment: str, isolation: Isolation) -> str | None:
    async def try_tracing() -> str | None:
        async with open_sandbox(environment, SandboxSetup(isolation=isolation, on_trace=lambda _: None)) as sandbox:
            await sandbox.run(Command(("bash", "-c", ":")), lambda *_: None)
            return sandbox.untraced

    return anyio.run(try_tracing)


def first_missing(
    needed: Sequence[str], settings: EnvironmentSettings, environment: str, isolation: Isolation
) -> str | None:
    """The first of these programs or files that it lacks. Set-up steps may install any, so with them none counts."""

    async def look() -> str | None:
        said: dict[str, str] = {}
        command = Command(("bash", "-c", _FIRST_MISSING, "bash", *needed))
        async with open_sandbox(environment, SandboxSetup(settings.env, isolation=isolation)) as sandbox:
            with anyio.move_on_after(_ANSWER_SECONDS):
                await sandbox.run(command, said.__setitem__)
        return said.get("stdout")

    if settings.setup_steps or not needed:
        return None
    # The caller's thread may have an event loop of its own.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(anyio.run, look).result()
