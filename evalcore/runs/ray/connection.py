"""Joins a running Ray cluster, once for the process. It never starts one."""

import logging
import os
import signal
import socket
import threading
import time
from urllib.parse import urlsplit

import ray

from evalcore.errors import SkilltrialError

HOW_TO_START = (
    "To start one: `ray get-auth-token --generate`, then `ray start --head --disable-usage-stats`. To join one: "
    "copy its ~/.ray/auth_token, then `ray start --address HOST:PORT --num-cpus 0`."
)
NO_WORKERS = "The Ray cluster has no worker with a CPU. Add one with `ray start --address HOST:PORT`."
_ANSWER_SECONDS = 5
_LONGEST_VACANCY = 60
_CONNECTING = threading.Lock()


class _Vacancy:
    """Since when the cluster has had no worker. All runs of the process share the time that one is waited for."""

    since: float | None = None


def connect() -> None:
    with _CONNECTING:
        if not ray.is_initialized():
            _join(os.environ.get("RAY_ADDRESS") or "auto")


def slots() -> int:
    """How many trials the cluster takes at a time: one for each CPU that its nodes declare."""
    connect()
    number = int(ray.cluster_resources().get("CPU", 0))
    _Vacancy.since = None if number else _Vacancy.since or time.monotonic()
    return number


def expect_a_worker() -> None:
    """Ray would wait for ever for one to come back."""
    if not slots() and (since := _Vacancy.since) and time.monotonic() - since > _LONGEST_VACANCY:
        raise SkilltrialError(f"{NO_WORKERS} Then go on with --resume.")


def _join(address: str) -> None:
    if address != "auto":
        _knock(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Ray prints news of dead nodes to standard output, into the midst of --json, and has no public switch for that.
    ray._private.worker._worker_logs_enabled = False
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:
        found = "No Ray cluster runs on this machine." if address == "auto" else f"{address} cannot be joined: {error}"
        raise SkilltrialError(f"{found} {HOW_TO_START}") from error
    except (RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise SkilltrialError(f"The Ray cluster cannot be joined: {error} {HOW_TO_START}") from error
    finally:
        # Ray's own handler would exit without saving the run.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)


def _knock(address: str) -> None:
    """Ray itself tries a dead address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except ValueError:
        raise SkilltrialError(f'RAY_ADDRESS is "{address}". Give the head\'s HOST:PORT, without ray://.') from None
    except OSError as error:
        raise SkilltrialError(f"No Ray cluster answers at {address} (RAY_ADDRESS). {HOW_TO_START}") from error
