"""The environments in which a trial can run, by their `environment.type`. Each opens a sandbox for one trial."""

import importlib
from contextlib import AbstractAsyncContextManager
from typing import cast

from evalcore.sandboxes.protocol import Environment, Sandbox, SandboxSetup

ENVIRONMENTS = {
    "sandbox": "evalcore.sandboxes.bubblewrap",
    "docker": "evalcore.sandboxes.docker",
    "none": "evalcore.sandboxes.host",
}


def get_environment(name: str) -> Environment:
    return cast("Environment", importlib.import_module(ENVIRONMENTS[name]))


def open_sandbox(environment: str, setup: SandboxSetup | None = None) -> AbstractAsyncContextManager[Sandbox]:
    return get_environment(environment).open_sandbox(setup or SandboxSetup())
