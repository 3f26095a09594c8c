"""The places where a trial can run, by their `environment.type`."""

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


def open_sandbox(kind: str, setup: SandboxSetup | None = None) -> AbstractAsyncContextManager[Sandbox]:
    return get_environment(kind).open_sandbox(setup or SandboxSetup())
