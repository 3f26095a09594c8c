import os
import sys
from pathlib import Path

import pytest

import evalcore
from tests.support import AGENT_BIN, REAL_HOME, shell_engine
from tests.support.agents import scripted_model  # noqa: F401
from tests.support.browser import chromium, page, serve  # noqa: F401
from tests.support.environments import (  # noqa: F401
    agents_sandbox,
    bubblewrap,
    docker_engine,
    docker_image,
    environment,
    isolated,
    no_other_docker_engine,
)
from tests.support.model_server import ScriptedModel
from tests.support.needs import pytest_collection_modifyitems  # noqa: F401

_USER_SETTINGS = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "SKILL_UP_", "XDG_CONFIG_HOME", "IS_SANDBOX")
_USER_SETTINGS += ("OPENCODE", "QODER", "QWEN_", "XDG_DATA_HOME")


@pytest.fixture(autouse=True)
def home(request, tmp_path_factory, monkeypatch):
    """Every test has an empty HOME and none of the user's keys."""
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(_USER_SETTINGS)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(REAL_HOME / ".cache/huggingface")))
    # Only a marked test finds the pinned agent CLIs, so that `make test` too shows where the marker is missing.
    agents = [str(AGENT_BIN)] if request.node.get_closest_marker("needs") else []
    monkeypatch.setenv("PATH", os.pathsep.join([*agents, str(Path(sys.executable).parent), os.environ["PATH"]]))
    # The pauses after an outage are tested by themselves.
    monkeypatch.setattr("evalcore.trial.rate_limiter.FIRST_PAUSE", 0.001)
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """When a real agent's trial fails on a distant machine, what its tools answered is often the only clue."""
    report = yield
    model = item.funcargs.get("model")
    if report.failed and isinstance(model, ScriptedModel) and model.requests:
        results = [result[:1000] for result in model.requests[-1].tool_results[-6:]]
        report.sections.append(("The last tool results that the scripted model saw", "\n---\n".join(results)))
    return report


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def run_shell(monkeypatch):
    """Runs a skill's suite in this process, on the shell engine."""
    shell_engine.register(setitem=monkeypatch.setitem)
    return lambda skill, **options: evalcore.run(skill, evalcore.RunOptions(engine="shell", **options))
