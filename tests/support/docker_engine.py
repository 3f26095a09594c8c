"""The tests' private Docker engine: one for a checkout, shared by every test process that is using it.

Each of those holds a shared lock. A keeper process starts the engine, and stops it once it can have that lock alone,
so the engine also ends when the tests are killed.
"""

import fcntl
import hashlib
import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker

from tests.support import REPOSITORY

# Docker refuses a data folder whose path holds a link.
FOLDER = (REPOSITORY / ".tools/docker").resolve()
IMAGE_FILE = FOLDER / "image.tar"
# Not in the checkout, because a unix socket's path must be short.
_SOCKETS = Path("/run", f"skilltrial-tests-{hashlib.sha256(bytes(REPOSITORY)).hexdigest()[:8]}")
HOST = f"unix://{_SOCKETS}/docker.sock"
# Bubblewrap fails if a mount goes away while it starts, so other tests must not see the containers' mounts. The
# machine's own containerd would not see them either. With that one hidden, the engine starts another.
_WITH_OWN_MOUNTS = (
    *("unshare", "--mount", "sh", "-c"),
    'mkdir -p /run/containerd && mount -t tmpfs none /run/containerd && exec "$0" "$@"',
)


@contextmanager
def running_engine():
    """Gives the name of the test image, in the engine at HOST."""
    with _locked("users", fcntl.LOCK_SH):
        with _locked("start", fcntl.LOCK_EX), closing(_connect() or _start()) as client:
            tag = str(IMAGE_FILE.stat().st_mtime_ns)
            if not client.images.list(f"skilltrial-test:{tag}"):
                client.api.import_image_from_file(str(IMAGE_FILE), repository="skilltrial-test", tag=tag)
        yield f"skilltrial-test:{tag}"


@contextmanager
def _locked(name, mode):
    with open(FOLDER / f"{name}.lock", "w") as file:
        fcntl.flock(file, mode)
        yield


def _connect():
    with suppress(docker.errors.DockerException):
        return docker.DockerClient(base_url=HOST, version="auto", timeout=300)


def _start():
    with open(FOLDER / "engine.log", "w") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=REPOSITORY,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    for _ in range(600):
        if client := _connect():
            return client
        if keeper.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError(f"The tests' Docker engine did not start:\n{(FOLDER / 'engine.log').read_text()[-2000:]}")


def _keep():
    _SOCKETS.mkdir(mode=0o700, exist_ok=True)
    # Without this setting, Docker 20.10 writes to /etc/docker.
    (_SOCKETS / "daemon.json").write_text(json.dumps({"deprecated-key-path": str(_SOCKETS / "key.json")}))
    engine = subprocess.Popen(
        [
            *_WITH_OWN_MOUNTS,
            *("dockerd", "--config-file", _SOCKETS / "daemon.json", "--host", HOST, "--pidfile", _SOCKETS / "pid"),
            *("--data-root", FOLDER / "data", "--exec-root", _SOCKETS / "exec", "--bridge", "none"),
            *("--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"),
        ]
    )
    while engine.poll() is None:
        with suppress(BlockingIOError), _locked("users", fcntl.LOCK_EX | fcntl.LOCK_NB):
            engine.terminate()
            engine.wait()
        time.sleep(0.2)


if __name__ == "__main__":
    _keep()
