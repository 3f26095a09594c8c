"""Installing on a Mac needs no compiler.

An installer takes the newest release whether or not it has a wheel, so uv is not told to prefer those that have.
"""

import importlib
import os
import re
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.specifiers import SpecifierSet

from tests.support import REAL_HOME, REPOSITORY

pytestmark = pytest.mark.needs("package index")

# google-re2 has no wheel for Python 3.15 on earlier ones.
OLDEST_MACOS = {"3.11": "13.0", "3.12": "13.0", "3.13": "13.0", "3.14": "13.0", "3.15": "15.0"}
PINNED = ("--constraint", "constraints.txt")
MACS = [(processor, python) for processor in ("x86_64", "aarch64") for python in OLDEST_MACOS]


def without_wheels(processor, python, *options, source="pyproject.toml"):
    command = ["uv", "pip", "compile", source, *options, "--quiet", "--format=pylock.toml", "--no-python-downloads"]
    command += [f"--python-platform={processor}-apple-darwin", f"--python-version={python}"]
    # The real HOME has the machine's settings for its package index, and uv's cache.
    env = {**os.environ, "HOME": str(REAL_HOME), "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS[python]}
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    packages = tomllib.loads(done.stdout)["packages"]
    return [f"{package['name']}=={package['version']}" for package in packages if not package.get("wheels")]


def without_wheels_on_any_mac(*options):
    # All at once, since uv mostly waits for the index.
    with ThreadPoolExecutor(len(MACS)) as threads:
        found = threads.map(lambda mac: without_wheels(*mac, *options), MACS)
    return {mac: packages for mac, packages in zip(MACS, found, strict=True) if packages}


@pytest.mark.parametrize("options", [(), PINNED], ids=["newest", "pinned"])
def test_the_base_install_has_wheels(options):
    assert without_wheels_on_any_mac(*options) == {}


def test_what_the_makefile_installs_has_wheels():
    lists = re.findall(r"EXTRAS := (\S+)", (REPOSITORY / "Makefile").read_text())
    extras = {extra for listed in lists for extra in listed.split(",")}
    assert {"local", "dev"} <= extras
    assert without_wheels_on_any_mac(*PINNED, *(f"--extra={extra}" for extra in extras)) == {}


def test_a_release_without_a_wheel_for_that_mac_is_noticed(tmp_path):
    (source := tmp_path / "requirements.in").write_text("google-re2==1.1.20261208")
    assert without_wheels("aarch64", "3.12", source=source) == ["google-re2==1.1.20261208"]


@pytest.mark.parametrize("macos", ["13.7", "14.0", "15.1", "26.0"])
def test_the_bootstrap_lets_uv_choose_only_a_python_that_has_wheels(monkeypatch, macos):
    monkeypatch.syspath_prepend(REPOSITORY / "skills/skilltrial/scripts")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setattr("platform.mac_ver", lambda: (macos, ("", "", ""), "arm64"))
    allowed = SpecifierSet(importlib.import_module("installer.environment")._pythons())
    with_wheels = [python for python, oldest in OLDEST_MACOS.items() if float(oldest) <= float(macos)]
    assert list(allowed.filter(OLDEST_MACOS)) == with_wheels
