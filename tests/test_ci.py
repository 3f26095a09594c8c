"""The repository's own workflow, and what the tests do on its Macs."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import REPOSITORY
from tests.support.environments import pinned_tool

AS_ON_A_MAC = """
import sys, pytest
from tests.support import needs
needs.ON_LINUX = False
sys.exit(pytest.main(["-q", "-rs", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


@pytest.mark.needs("actionlint")
def test_actionlint_accepts_the_workflow():
    def lint(text):
        return subprocess.run([pinned_tool("actionlint"), "-"], input=text, capture_output=True, text=True)

    workflow = (REPOSITORY / ".github/workflows/ci.yml").read_text()
    done = lint(workflow)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "macos-51" in lint(workflow.replace("macos-15-intel", "macos-51")).stdout


@pytest.mark.slow
def test_what_needs_linux_is_skipped_elsewhere_even_in_ci():
    tests = (
        "tests/sandboxes/test_bubblewrap.py",
        "tests/sandboxes/test_contract.py::test_nothing_of_the_users_is_within_reach",
        "tests/observation/test_commands.py",
        "tests/cluster/test_ray.py::test_without_a_cluster_it_says_how_to_start_one",
        "tests/trial/test_workspace.py::test_a_path_that_is_not_utf8",
    )
    command = [sys.executable, "-c", AS_ON_A_MAC, *tests]
    done = subprocess.run(command, cwd=REPOSITORY, env={**os.environ, "CI": "1"}, capture_output=True, text=True)
    assert re.search(r"^\d+ skipped in ", done.stdout, re.MULTILINE), done.stdout + done.stderr
    assert "Only on Linux: it needs strace" in done.stdout
