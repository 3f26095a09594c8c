"""The tasks that a Ray worker is given: to describe itself, to install packages, and to make one attempt at a trial."""

import pickle
import queue
import socket
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Literal

from anyio.from_thread import start_blocking_portal

from evalcore.engines.protocol import Access, AgentSandbox, Capabilities, DrivenEngine, Engine, Reply, Turn
from evalcore.errors import SkilltrialError, explain
from evalcore.events import Progress
from evalcore.records.command import Stream
from evalcore.records.evidence import Evidence
from evalcore.records.trial import EngineSpec, Isolation, TrialSpec
from evalcore.sandboxes.folders import make_root, remove_root
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.trial.clock import BACKEND_OPTIONS
from evalcore.trial.run_trial import Attempt, Executor
from evalcore.version import VERSION

_POLL_SECONDS = 0.02
# An error is plain text, so that a driver of any version can read it. A float is a pause that the provider asks for.
WorkerError = tuple[Literal["refused"], str]
BlobBundle = dict[str, bytes]
_BUNDLE_BYTES = 8 * 2**20
Message = Literal["started"] | float | BlobBundle | Evidence | WorkerError


@dataclass(frozen=True)
class RemoteEngine:
    """Enough of a worker's engine to plan with."""

    spec: EngineSpec
    capabilities: Capabilities
    access: Access
    program: None = None

    def prepare(self, progress: Progress) -> None:
        """Each worker prepares its own."""


class _RemoteDrivenEngine(RemoteEngine):
    """A plan tells the two kinds of engine apart, and must come out as it does on one machine."""

    async def answer(
        self, turn: Turn, place: AgentSandbox, log: Callable[[Stream, str], None]
    ) -> tuple[Reply, int | None]:
        raise TypeError("Only a worker's own engine can answer.")


def stand_in_for(engine: Engine) -> RemoteEngine:
    source = f"{engine.access.source} on Ray's workers"
    access = replace(engine.access, source=source, secrets=(), possible_secrets=(), upstream=None)
    kind = _RemoteDrivenEngine if isinstance(engine, DrivenEngine) else RemoteEngine
    return kind(engine.spec, engine.capabilities, access)


@dataclass(frozen=True)
class Description:
    """What a worker tells the driver about the place where trials will run. It holds no secret.

    `untraced` says why trials that should be observed cannot be.
    """

    environment: str
    isolation: Isolation
    engine: RemoteEngine
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    untraced: str | None

    def differences(self, planned: "Description", spec: TrialSpec) -> list[str]:
        """What would make this worker's evidence other than its specification and the run's record say."""
        here, there = self._facts(self.engine.spec), planned._facts(spec.engine)
        # An image that had yet to be fetched was not pinned.
        if spec.isolation.image_id:
            here["image"], there["image"] = self.isolation.image_id, spec.isolation.image_id
        return [f"its {name} is {here[name]}, not {there[name]}" for name in here if here[name] != there[name]]

    def _facts(self, engine: EngineSpec) -> dict[str, object]:
        access = self.engine.access
        return {
            **{f"agent's {name}": value for name, value in engine.model_dump().items()},
            "environment": self.environment,
            "set of skills installed outside the trial": sorted(access.outside_skills),
            "evidence": "reusable" if access.reusable else "unfit for reuse",
            "observation": "impossible" if self.untraced else "possible",
        }


@dataclass(frozen=True)
class WorkerSetup:
    """A run's engine and environment, connected with this machine's own keys."""

    description: Description
    executor: Callable[[Blobs], Executor]
    prepare: Callable[[], None]


def describe(version: str, pickled_setup: bytes) -> Description | WorkerError:
    """`pickled_setup` is a function that makes the WorkerSetup. It stays unopened until the versions agree."""
    try:
        return _set_up_worker(version, pickled_setup).description
    except (SkilltrialError, OSError) as error:
        return _worker_error(error)


def call(pickled_function: bytes) -> object:
    """Its result, or a WorkerError."""
    try:
        return pickle.loads(pickled_function)()
    except (SkilltrialError, OSError) as error:
        return _worker_error(error)


def attempt(version: str, pickled_setup: bytes, trial: bytes, *bundles: BlobBundle) -> Iterator[Message]:
    """`trial` has the specification, and the description that it was planned with. The evidence comes last."""
    try:
        setup = _set_up_worker(version, pickled_setup)
        planned, spec = pickle.loads(trial)
        if differences := setup.description.differences(planned, spec):
            raise SkilltrialError(
                f"It differs from the worker that the run was planned on: {'; '.join(differences)}. "
                "Set all workers up alike."
            )
        setup.prepare()
        yield from _with_own_store(setup, spec, bundles)
    except (SkilltrialError, OSError) as error:
        yield _worker_error(error)


@lru_cache(maxsize=16)
def _set_up_worker(version: str, pickled_setup: bytes) -> WorkerSetup:
    if version != VERSION:
        raise SkilltrialError(f"It has skilltrial {VERSION}, and the driver {version}. Install the same on all.")
    setup: WorkerSetup = pickle.loads(pickled_setup)()
    return replace(setup, prepare=cache(setup.prepare))


def _with_own_store(setup: WorkerSetup, spec: TrialSpec, bundles: tuple[BlobBundle, ...]) -> Iterator[Message]:
    """Nothing is kept between trials, so a control arm cannot find the skill there."""
    root = make_root(None)
    try:
        blobs = Blobs(root / "blobs")
        for bundle in bundles:
            unpack(bundle, blobs)
        news: queue.SimpleQueue[Message] = queue.SimpleQueue()
        relayed = Attempt(lambda: news.put("started"), lambda seconds: news.put(float(seconds)))
        # Ray cancels with a KeyboardInterrupt here. The portal then cancels the trial, and waits for its clean-up.
        with start_blocking_portal(backend_options=BACKEND_OPTIONS) as portal:
            running = portal.start_task_soon(setup.executor(blobs), spec, relayed)
            yield from _until_done(news, running)
        evidence = running.result()
        yield from pack_evidence(StoredEvidence(evidence, blobs), {digest for each in bundles for digest in each})
        yield evidence
    finally:
        remove_root(root)


def _until_done(news: queue.SimpleQueue[Message], running: Future[Evidence]) -> Iterator[Message]:
    # Polled, because a blocking wait would not notice the interrupt.
    while not (running.done() and news.empty()):
        with suppress(queue.Empty):
            yield news.get(timeout=_POLL_SECONDS)


def _worker_error(error: Exception) -> WorkerError:
    return "refused", f"On the Ray worker {socket.gethostname()}: {explain(error)}"


def inputs_of(spec: TrialSpec) -> dict[str, bool]:
    """The digests that a specification names, and whether each is a tree's."""
    script = spec.task.setup_script
    trees = (
        spec.task.fixture,
        spec.task.files,
        script.tree if script else None,
        *(skill.tree for skill in spec.skills),
    )
    files = (spec.task.git.diff, *(fixture for mock in spec.task.command_mocks for fixture in mock.fixtures))
    return dict.fromkeys(filter(None, files), False) | dict.fromkeys(filter(None, trees), True)


def pack_input(digest: str, blobs: Blobs, *, is_tree: bool) -> BlobBundle:
    nodes = blobs.get_tree(digest).values() if is_tree else ()
    files = (node.content for node in nodes if node.kind == "file" and node.content)
    return {each: blobs.get(each) for each in (digest, *files)}


def pack_evidence(evidence: StoredEvidence, known: Container[str]) -> Iterator[BlobBundle]:
    """All of its blobs that the other side lacks, a few megabytes at a time."""
    bundle: BlobBundle = {}
    size = 0
    for digest in dict.fromkeys(evidence.digests()):
        if digest not in known:
            bundle[digest] = evidence.blobs.get(digest)
            size += len(bundle[digest])
        if size >= _BUNDLE_BYTES:
            yield bundle
            bundle, size = {}, 0
    yield bundle


def unpack(bundle: BlobBundle, blobs: Blobs) -> None:
    for digest, content in bundle.items():
        if blobs.put(content) != digest:
            raise SkilltrialError(f"The file {digest[:12]} does not match its digest. Check the machines' disks.")
