"""The command works when installed away from the checkout."""

import os
import shutil
import subprocess

import pytest

from tests.support import REAL_HOME, REPOSITORY
from tests.support.model_server import Say, sequence
from tests.support.suites import cli, make_skill

pytestmark = pytest.mark.needs("agent", "package index")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_command_runs_a_suite(tmp_path, request, source):
    copy = tmp_path / "clone"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__", "*-workspace"))
    # The real HOME has the machine's settings for its package index, and uv's cache.
    env = {
        **os.environ,
        "HOME": str(REAL_HOME),
        "UV_TOOL_DIR": f"{tmp_path}/tools",
        "UV_TOOL_BIN_DIR": f"{tmp_path}/bin",
    }
    commit = "git -c user.name=T -c user.email=t@example.com -c commit.gpgsign=false commit -qm All"
    scripts = {
        "wheel": "uv build -q --wheel && uv tool install -q -c constraints.txt dist/*.whl",
        "git": f'git init -q && git add -A && {commit} && uv tool install -q -c constraints.txt "git+file://$PWD"',
    }
    subprocess.run(scripts[source], shell=True, cwd=copy, env=env, check=True)
    shutil.rmtree(copy)

    model = request.getfixturevalue("model")
    model.script = sequence(Say("AHOY"))
    installed, skill = [f"{tmp_path}/bin/skilltrial"], make_skill(tmp_path)
    assert cli("run", skill, "--json", command=installed, env=model.env()).json["arms"]["with_skill"]["passed"] == 1
    without_extra = cli("run", skill, "--engine", "local", command=installed)
    assert without_extra.code == 2 and "[local]" in without_extra.err
