"""The two tasks that a worker is given: to describe itself, and to execute one attempt at a trial."""

import pickle
import queue
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Literal

from anyio.from_thread import start_blocking_portal

from evalcore.errors import SkilltrialError, explain
from evalcore.records.evidence import Evidence
from evalcore.records.trial import TrialSpec
from evalcore.runs.ray.description import Description
from evalcore.runs.ray.parcels import Parcel, pack_evidence, unpack
from evalcore.sandboxes.folders import make_root, remove_root
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.trial.run_trial import Executor
from evalcore.version import VERSION

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Station:
    """A run's engine and environment, connected with this machine's own keys."""

    description: Description
    executor: Callable[[Blobs], Executor]
    prepare: Callable[[], None]


# A refusal is plain text, so that a driver of any version can read it. A float is a pause that the provider asks for.
Refusal = tuple[Literal["refused"], str]
Message = Literal["started"] | float | Parcel | Evidence | Refusal


def describe(version: str, order: bytes) -> Description | Refusal:
    """`order` is a pickled function that makes the Station. It stays unopened until the versions are known to agree."""
    try:
        return _station(version, order).description
    except (SkilltrialError, OSError) as error:
        return _refusal(error)


def attempt(version: str, order: bytes, trial: bytes, *parcels: Parcel) -> Iterator[Message]:
    """`trial` has the specification, and the description that it was planned with. The evidence comes last."""
    try:
        station = _station(version, order)
        planned, spec = pickle.loads(trial)
        if differences := station.description.differences(planned, spec):
            raise SkilltrialError(
                f"It differs from the worker that the run was planned on: {'; '.join(differences)}. "
                "Set all workers up alike."
            )
        station.prepare()
        yield from _with_own_store(station, spec, parcels)
    except (SkilltrialError, OSError) as error:
        yield _refusal(error)


@lru_cache(maxsize=16)
def _station(version: str, order: bytes) -> Station:
    if version != VERSION:
        raise SkilltrialError(f"It has skilltrial {VERSION}, and the driver {version}. Install the same on all.")
    station: Station = pickle.loads(order)()
    return replace(station, prepare=cache(station.prepare))


def _with_own_store(station: Station, spec: TrialSpec, parcels: tuple[Parcel, ...]) -> Iterator[Message]:
    """Nothing is kept between trials, so a control arm cannot find the skill there."""
    root = make_root(None)
    try:
        blobs = Blobs(root / "blobs")
        for parcel in parcels:
            unpack(parcel, blobs)
        news: queue.SimpleQueue[Message] = queue.SimpleQueue()
        executor = replace(station.executor(blobs), on_back_off=lambda seconds: news.put(float(seconds)))
        # Ray cancels with a KeyboardInterrupt here. The portal then cancels the trial, and waits for its clean-up.
        with start_blocking_portal() as portal:
            running = portal.start_task_soon(executor.execute, spec, lambda: news.put("started"))
            yield from _until_done(news, running)
        evidence = running.result()
        yield from pack_evidence(StoredEvidence(evidence, blobs), {digest for each in parcels for digest in each})
        yield evidence
    finally:
        remove_root(root)


def _until_done(news: queue.SimpleQueue[Message], running: Future[Evidence]) -> Iterator[Message]:
    # Polled, because a blocking wait would not notice the interrupt.
    while not (running.done() and news.empty()):
        with suppress(queue.Empty):
            yield news.get(timeout=_POLL_SECONDS)


def _refusal(error: Exception) -> Refusal:
    return "refused", f"On the Ray worker {socket.gethostname()}: {explain(error)}"
