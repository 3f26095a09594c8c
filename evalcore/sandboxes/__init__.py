"""The environments in which a trial can run, by their `environment.type`. Each opens a sandbox for one trial."""

import importlib
from contextlib import AbstractAsyncContextManager
from typing import cast

from evalcore.sandboxes.protocol import Environment, Sandbox, SandboxSetup

ENVIRONMENTS = {
    "sandbox": "evalcore.sandboxes.bubblewrap",
    "docker": "evalcore.sandboxes.docker",
    "confined": "evalcore.sandboxes.confined",
    "none": "evalcore.sandboxes.host",
}
# These start the agent on this machine, with the user's own login. The others isolate it behind the gateway.
ON_HOST = ("confined", "none")


def get_environment(name: str) -> Environment:
    return cast("Environment", importlib.import_module(ENVIRONMENTS[name]))


def is_weaker(environment: str, than: str) -> bool:
    """Whether it lacks some protection of the type `than`. `auto` promises none."""
    strength = {"sandbox": 2, "docker": 2, "confined": 1}
    return strength.get(environment, 0) < strength.get(than, 0)


def open_sandbox(environment: str, setup: SandboxSetup | None = None) -> AbstractAsyncContextManager[Sandbox]:
    return get_environment(environment).open_sandbox(setup or SandboxSetup())
