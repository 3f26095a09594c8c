"""The places where a trial can run, as fixtures. A test that lacks one is skipped, except in CI, where it fails."""

import os
import shutil
from dataclasses import dataclass

import pytest

from evalcore.errors import SkilltrialError
from evalcore.records.trial import Isolation
from evalcore.sandboxes import get_environment
from tests.support import REPOSITORY
from tests.support.needs import ON_LINUX


@dataclass(frozen=True)
class Environment:
    """`isolation` has been probed. `settings` is what a suite has under `environment:`."""

    kind: str
    isolation: Isolation
    settings: dict


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pinned_tool(name):
    """A program that `make test` installs with micromamba, or else the one on PATH."""
    found = shutil.which(name, path=f"{REPOSITORY}/.tools/{name}/bin:{os.environ['PATH']}")
    return found or lacking(f"This needs {name}. Put it on PATH, or install micromamba and run `make test`.")


@pytest.fixture(autouse=True)
def no_other_docker_engine(monkeypatch, tmp_path_factory):
    """`auto` and `doctor` look for an engine. They must not find the one that this machine may have."""
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.getbasetemp()}/no-engine.sock")


@pytest.fixture(scope="session")
def docker_engine():
    """The private engine's address, and the test image's name."""
    from tests.support.docker_engine import HOST, IMAGE_FILE, running_engine

    if os.geteuid() != 0 or not shutil.which("dockerd") or not IMAGE_FILE.exists():
        lacking("This needs the tests' private Docker engine and image. Run `make test` as root.")
    with running_engine() as image:
        yield HOST, image


@pytest.fixture
def docker_image(docker_engine, no_other_docker_engine, monkeypatch):
    """The name of an image with bash, perl, python3, git and strace. DOCKER_HOST leads to the engine that has it."""
    host, image = docker_engine
    monkeypatch.setenv("DOCKER_HOST", host)
    return image


@pytest.fixture
def bubblewrap():
    try:
        return Environment("sandbox", get_environment("sandbox").probe(Isolation()), {"type": "sandbox"})
    except SkilltrialError as error:
        return lacking(str(error))


@pytest.fixture
def agents_sandbox(request):
    """What `confined` needs: bubblewrap on Linux, and nothing on macOS."""
    if ON_LINUX:
        request.getfixturevalue("bubblewrap")


@pytest.fixture(params=["none", "sandbox", "docker"])
def environment(request):
    return _environment(request)


@pytest.fixture(params=["sandbox", "docker"])
def isolated(request):
    return _environment(request)


def _environment(request):
    if request.param == "sandbox":
        return request.getfixturevalue("bubblewrap")
    options = {"image": request.getfixturevalue("docker_image")} if request.param == "docker" else {}
    isolation = get_environment(request.param).probe(Isolation(**options))
    return Environment(request.param, isolation, {"type": request.param, **options})
