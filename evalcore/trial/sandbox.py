"""Opens the sandbox of a trial or a judge, with the suite's packages if it names any."""

from contextlib import AbstractAsyncContextManager

from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import Sandbox, SandboxSetup


def open_equipped(environment: str, setup: SandboxSetup, *, for_judge: bool) -> AbstractAsyncContextManager[Sandbox]:
    """A judge may run on another machine, or months later, so it makes do with another Python or Node."""
    if not setup.isolation.packages:
        return open_sandbox(environment, setup)
    from evalcore.packages.lending import open_with_packages

    return open_with_packages(environment, setup, exactly=not for_judge)
