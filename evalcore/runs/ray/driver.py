"""Hands attempts to Ray, and takes their evidence into the driver's store."""

import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import anyio
import ray
from anyio import to_thread
from ray.exceptions import RayError, RayTaskError

from evalcore.errors import SkilltrialError
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.trial import TrialSpec
from evalcore.runs.ray import worker
from evalcore.runs.ray.connection import NO_WORKERS, expect_a_worker, slots
from evalcore.runs.ray.description import Description
from evalcore.runs.ray.parcels import inputs_of, pack_input, unpack
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.trial.run_trial import Executor, new_evidence
from evalcore.version import VERSION
from evalcore.wording import quote

_POLL_SECONDS = 10
_CLEAN_UP_SECONDS = 30
# Ray must not repeat an attempt by itself: no budget would know of it.
_attempt: Any = ray.remote(num_cpus=1, max_retries=0, scheduling_strategy="SPREAD")(worker.attempt)
_describe: Any = ray.remote(num_cpus=1)(worker.describe)


class Order:
    """One run's business with the cluster. `make_station` is called on the workers, and must hold no secret."""

    def __init__(self, make_station: Callable[[], worker.Station]) -> None:
        if not (size := slots()):
            raise SkilltrialError(NO_WORKERS)
        self.pickled = pickle.dumps(make_station)
        try:
            asked = _describe.remote(VERSION, self.pickled)
            while not ray.wait([asked], timeout=_POLL_SECONDS)[0]:
                expect_a_worker()
            answer = ray.get(asked)
        except RayError as error:
            raise _fault(error) from error
        if not isinstance(answer, Description):
            raise SkilltrialError(answer[1])
        self.description = replace(answer, engine=replace(answer.engine, slots=size))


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


@dataclass(frozen=True, kw_only=True)
class RayExecutor(Executor):
    order: Order
    shipped: _Shipped = field(default_factory=_Shipped)

    async def execute(self, spec: TrialSpec, on_agent_start: Callable[[], None] = lambda: None) -> Evidence:
        """A worker's death is in the evidence, and the schedule decides whether to try again."""
        stream, started = await to_thread.run_sync(self._submit, spec), False
        try:
            while True:
                match await _next_message(stream):
                    case "started":
                        started = True
                        on_agent_start()
                    case float(seconds):
                        self.on_back_off(seconds)
                    case dict(parcel):
                        await to_thread.run_sync(unpack, parcel, self.blobs)
                    case Evidence() as evidence:
                        return _whole(evidence, self.blobs)
                    case (_, str(refusal)):
                        raise SkilltrialError(refusal)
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
        order = self.shipped.once(self.order, lambda: self.order.pickled)
        parcels = [
            self.shipped.once((digest, is_tree), partial(pack_input, digest, self.blobs, is_tree=is_tree))
            for digest, is_tree in inputs_of(spec).items()
        ]
        return _attempt.remote(VERSION, order, pickle.dumps((self.order.description, spec)), *parcels)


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
