"""Joins a running Ray cluster, hands it attempts, and takes their evidence into the driver's store."""

import logging
import os
import pickle
import signal
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import anyio
import ray
from anyio import to_thread
from ray.exceptions import RayError, RayTaskError

from evalcore.errors import SkilltrialError
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.trial import TrialSpec
from evalcore.runs.ray import worker
from evalcore.runs.ray.worker import Description, inputs_of, pack_input, unpack
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.trial.run_trial import Attempt, new_evidence
from evalcore.version import VERSION
from evalcore.wording import quote

HOW_TO_START = (
    "To start one: `ray get-auth-token --generate`, then `ray start --head --disable-usage-stats`. To join one: "
    "copy its ~/.ray/auth_token, then `ray start --address HOST:PORT --num-cpus 0`."
)
NO_WORKERS = "The Ray cluster has no worker with a CPU. Add one with `ray start --address HOST:PORT`."
_ANSWER_SECONDS = 5
_LONGEST_WITHOUT_WORKERS = 60
_CONNECTING = threading.Lock()
_POLL_SECONDS = 10
_CLEAN_UP_SECONDS = 30
# Ray must not repeat an attempt by itself: no budget would know of it.
_attempt: Any = ray.remote(num_cpus=1, max_retries=0, scheduling_strategy="SPREAD")(worker.attempt)
_describe: Any = ray.remote(num_cpus=1)(worker.describe)
_call: Any = ray.remote(num_cpus=1)(worker.call)
_Result = TypeVar("_Result")


class _WithoutWorkers:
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
    _WithoutWorkers.since = None if number else _WithoutWorkers.since or time.monotonic()
    return number


def expect_a_worker() -> None:
    """Ray would wait for ever for one to come back."""
    if not slots() and (since := _WithoutWorkers.since) and time.monotonic() - since > _LONGEST_WITHOUT_WORKERS:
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


class Cluster:
    """The cluster as one run uses it. `set_up_worker` is called on the workers, and must hold no secret."""

    def __init__(self, set_up_worker: Callable[[], worker.WorkerSetup]) -> None:
        if not (size := slots()):
            raise SkilltrialError(NO_WORKERS)
        self.pickled = pickle.dumps(set_up_worker)
        self.description, self.slots = cast("Description", _answer(_describe, VERSION, self.pickled)), size

    def call(self, function: Callable[[], _Result]) -> _Result:
        """On any one worker."""
        return cast("_Result", _answer(_call, pickle.dumps(function)))


def _answer(task: Any, *arguments: object) -> object:
    try:
        asked = task.remote(*arguments)
        while not ray.wait([asked], timeout=_POLL_SECONDS)[0]:
            expect_a_worker()
        answer = ray.get(asked)
    except RayError as error:
        raise _fault(error) from error
    match answer:
        case ("refused", str(message)):
            raise SkilltrialError(message)
    return answer


class _Shipped:
    """What a run has put into Ray's object store. Ray frees it along with this."""

    def __init__(self) -> None:
        self._references: dict[object, Any] = {}
        self._lock = threading.Lock()

    def once(self, key: object, make: Callable[[], object]) -> Any:
        with self._lock:
            if key not in self._references:
                self._references[key] = ray.put(make())
            return self._references[key]


@dataclass(frozen=True)
class RayExecutor:
    cluster: Cluster
    blobs: Blobs
    shipped: _Shipped = field(default_factory=_Shipped)

    async def __call__(self, spec: TrialSpec, attempt: Attempt) -> Evidence:
        """A worker's death is in the evidence, and the schedule decides whether to try again."""
        stream, started = await to_thread.run_sync(self._submit, spec), False
        try:
            while True:
                match await _next_message(stream):
                    case "started":
                        started = True
                        attempt.on_agent_start()
                    case float(seconds):
                        attempt.on_back_off(seconds)
                    case dict(bundle):
                        await to_thread.run_sync(unpack, bundle, self.blobs)
                    case Evidence() as evidence:
                        return _whole(evidence, self.blobs)
                    case (_, str(message)):
                        raise SkilltrialError(message)
        except RayTaskError as error:
            raise _fault(error) from error
        except RayError as error:
            message = f"The Ray worker was lost ({type(error).__name__}). Check the cluster with `ray status`."
            return new_evidence(broken=Broken(cause="worker", message=message), agent_runs=int(started))
        except BaseException:
            with anyio.CancelScope(shield=True):
                await _end(stream)
            raise

    def _submit(self, spec: TrialSpec) -> Any:
        expect_a_worker()
        setup = self.shipped.once(self.cluster, lambda: self.cluster.pickled)
        bundles = [
            self.shipped.once((digest, is_tree), partial(pack_input, digest, self.blobs, is_tree=is_tree))
            for digest, is_tree in inputs_of(spec).items()
        ]
        return _attempt.remote(VERSION, setup, pickle.dumps((self.cluster.description, spec)), *bundles)


async def _next_message(stream: Any) -> worker.Message:
    while True:
        with anyio.move_on_after(_POLL_SECONDS):
            reference = await anext(stream)
            break
        await to_thread.run_sync(expect_a_worker)
    message: worker.Message = await reference
    return message


async def _end(stream: Any) -> None:
    """Asked first, so that the worker removes its sandbox."""
    ray.cancel(stream)
    with anyio.move_on_after(_CLEAN_UP_SECONDS):
        while not ray.wait([stream.completed()], timeout=0)[0]:  # noqa: ASYNC110
            await anyio.sleep(0.05)
        return
    ray.cancel(stream, force=True)


def _whole(evidence: Evidence, blobs: Blobs) -> Evidence:
    if not StoredEvidence(evidence, blobs).is_intact():
        raise SkilltrialError("A Ray worker's evidence came without some of its files. Check the worker's disk.")
    return evidence


def _fault(error: RayError) -> SkilltrialError:
    last_line = str(error).strip().rpartition("\n")[2]
    return SkilltrialError(
        f"A Ray worker failed: {quote(last_line, 400)}. Check that every node has skilltrial {VERSION} installed."
    )
