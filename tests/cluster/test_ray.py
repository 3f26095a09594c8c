"""Ray probes outside addresses, so whatever starts or joins it runs in a network that has only loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.runs.ray.worker import unpack
from evalcore.store.blobs import Blobs
from tests.support.environments import lacking
from tests.support.model_server import KEY
from tests.support.suites import SKILLTRIAL, cli, make_skill

# With process ids of its own, no node outlives the command, and no other Ray on this machine is found.
APART = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
APART += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


@pytest.fixture
def apart(monkeypatch):
    if sys.platform != "linux" or subprocess.run([*APART, "true"], capture_output=True).returncode:
        lacking("Ray is tested only in a network namespace, which needs Linux, root, unshare and ip.")
    for name in [
        name for name in os.environ if name.startswith(("RAY_", "PYTEST_")) or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        yield APART


def test_on_a_cluster_of_two_workers(apart, bubblewrap, tmp_path):
    inner = [sys.executable, "-m", "pytest", Path(__file__).with_name("on_cluster.py")]
    inner += ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner"]
    done = subprocess.run([*apart, *inner], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("address", "said"), [("", "No Ray cluster runs"), ("127.0.0.1:6379", "No Ray cluster answers")]
)
def test_without_a_cluster_it_says_how_to_start_one(apart, tmp_path, address, said):
    ran = cli(
        "run", make_skill(tmp_path), "--executor", "ray", env={"RAY_ADDRESS": address}, command=apart + SKILLTRIAL
    )
    assert said in ran.err
    assert "ray start --head" in ran.err


@pytest.mark.parametrize(
    ("options", "entry", "said"),
    [
        ({"executor": "rey"}, {}, 'no executor "rey"'),
        ({"api_key": KEY}, {}, "--api-key does not go"),
        ({"workspace": "."}, {}, "--workspace needs a disk"),
        ({"keep_workspaces": True}, {}, "--no-delete needs a disk"),
        ({"base_url": "http://me:password@127.0.0.1:1"}, {}, "an endpoint's URL"),
        ({}, {"environment": {"type": "none", "env": {"MY_TOKEN": "0123456789abcdef"}}}, "environment.env.MY_TOKEN"),
    ],
)
def test_what_cannot_travel_is_refused(tmp_path, monkeypatch, options, entry, said):
    # Outside the namespace, a refusal that broke must not go on to Ray.
    monkeypatch.setitem(sys.modules, "evalcore.runs.ray.driver", None)
    with pytest.raises(SkilltrialError, match=said):
        evalcore.run(make_skill(tmp_path, **entry), evalcore.RunOptions(**{"executor": "ray", **options}))


def test_a_damaged_file_is_not_taken_for_its_digest(tmp_path):
    digest = Blobs(tmp_path / "worker").put(b"answer")
    with pytest.raises(SkilltrialError, match="does not match its digest"):
        unpack({digest: b"answe"}, blobs := Blobs(tmp_path / "driver"))
    assert not blobs.has(digest)
