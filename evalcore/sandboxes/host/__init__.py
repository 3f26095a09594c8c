"""`environment.type: none`: a temporary folder on this machine. It separates trials, and confines nothing.

Nothing has to be tried before a run, so a dry run does not import the sandbox itself.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from evalcore.events import Progress
from evalcore.records.command import Program
from evalcore.records.trial import Isolation
from evalcore.sandboxes.protocol import Sandbox, SandboxSetup


def probe(isolation: Isolation) -> Isolation:
    return isolation


def find_agent(isolation: Isolation, name: str, package: str, on_host: Callable[[], Program]) -> Program:
    return on_host()


def prepare(isolation: Isolation, agent: Program | None, progress: Progress) -> None:
    from evalcore.sandboxes.folders import reap_folders
    from evalcore.sandboxes.host.sandbox import start_fork_server

    # Its Python starts while the run does the rest of its preparing.
    start_fork_server()
    reap_folders()


def open_sandbox(setup: SandboxSetup) -> AbstractAsyncContextManager[Sandbox]:
    from evalcore.sandboxes.host import sandbox

    return sandbox.open_sandbox(setup)
