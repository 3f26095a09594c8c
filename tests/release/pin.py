"""Pins a release: python -m tests.release.pin CLONE

CLONE is a checkout of the release, with its own .venv. It is only read. The tests in this folder run on its code, with
its fixtures, and write what they find to pinned/COMMIT. A pin stands for what users have, so it is never edited.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release.pins import PIN_INTO, PINNED


def pin(clone):
    commit = subprocess.check_output(["git", "-C", clone, "rev-parse", "--short=7", "HEAD"], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        tests, found = Path(folder, "tests"), Path(folder, "found")
        shutil.copytree(clone / "tests", tests, ignore=shutil.ignore_patterns("release", "__pycache__"))
        shutil.copytree(Path(__file__).parent, tests / "release")
        shutil.copy(clone / "pyproject.toml", folder)
        found.mkdir()
        # With CI set, a test that lacks a program fails, where a skip would leave a hole in the pin.
        env = {**os.environ, PIN_INTO: str(found), "CI": "1"}
        pytest = [clone / ".venv/bin/python", "-m", "pytest", "-q", "--tb=short", "tests/release"]
        subprocess.run(pytest, cwd=folder, env=env, check=True)
        shutil.copytree(found, PINNED / commit, dirs_exist_ok=True)


if __name__ == "__main__":
    pin(Path(sys.argv[1]).resolve())
