"""Lets other processes, such as a job's worker, run the shell engine, and holds trials until a test lets them go."""

import pytest

from evalcore.store.jobs import jobs_in
from evalcore.store.runs import Store
from tests.support import REPOSITORY
from tests.support.suites import case, make_skill, wait_until

_SITECUSTOMIZE = f"""\
import sys
sys.path.append({str(REPOSITORY)!r})
if {{"evalcore", "evalcore.jobs", "skilltrial_mcp"}} & set(sys.orig_argv):
    from tests.support.shell_engine import register
    register()
"""


@pytest.fixture(autouse=True)
def shell_everywhere(tmp_path, tmp_path_factory, monkeypatch, run_shell):
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    yield
    for job in jobs_in(Store(tmp_path / "greeter-workspace")):
        job.cancel()


class Held:
    """A skill whose first case passes at once, and whose second waits for `release`."""

    def __init__(self, folder):
        self.pid_file, self._go = folder / "pid", folder / "go"
        script = f"echo $$ > {folder}/new; mv {folder}/new {self.pid_file}; until [ -e {self._go} ]; do sleep .05; done"
        self.skill = make_skill(folder, {"quick": case("echo AHOY"), "held": case(f"{script}; echo AHOY")})

    def reached(self):
        wait_until(self.pid_file.exists)

    def release(self):
        self._go.touch()


@pytest.fixture
def held(tmp_path):
    return Held(tmp_path)
