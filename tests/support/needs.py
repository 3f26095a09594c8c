"""Marks each test with what it `needs` beyond Python's packages, bash and git, as far as its fixtures tell.

`make test-fast` leaves those out. A test that starts such a program by itself has to carry the marker.
What only Linux has is skipped elsewhere, in CI too.
"""

import sys

import pytest

ON_LINUX = sys.platform == "linux"
_OF_LINUX = {"cluster", "localedef", "mount namespace", "sandbox", "strace", "user namespace"}
_BY_FIXTURE = {
    "agents_sandbox": "agent",
    "apart": "cluster",
    "bubblewrap": "sandbox",
    "chromium": "browser",
    "docker_engine": "sandbox",
    "isolated": "sandbox",
    "machine": "agent",
    "model": "agent",
    "strace": "strace",
}


# First, since `-m` selects in the same hook.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if needs := _needs_of(item):
            item.add_marker(pytest.mark.needs(*sorted(needs)))
        if of_linux := _OF_LINUX & {need for marker in item.iter_markers("needs") for need in marker.args}:
            item.add_marker(linux_only(", ".join(sorted(of_linux))))


def linux_only(need):
    return pytest.mark.skipif(not ON_LINUX, reason=f"Only on Linux: it needs {need}.")


def _needs_of(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    # A parameter may have the name of a fixture.
    fixtures = set(item.fixturenames) - (given.keys() & {"model"})
    if item.get_closest_marker("model_without_agent"):
        fixtures.discard("model")
    needs = {_BY_FIXTURE[name] for name in fixtures & _BY_FIXTURE.keys()}
    return needs | {"sandbox"} if given.get("environment") in ("sandbox", "docker") else needs
