"""What a worker tells the driver about the place where trials will run. It holds no secret."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from evalcore.engines.protocol import Access, AgentSandbox, Capabilities, DrivenEngine, Engine, Reply, Turn
from evalcore.events import Progress
from evalcore.records.command import Stream
from evalcore.records.trial import EngineSpec, TrialSpec
from evalcore.runs.plan import Design


@dataclass(frozen=True)
class RemoteEngine:
    """Enough of a worker's engine to plan with. `slots` is how many trials the cluster takes at a time."""

    spec: EngineSpec
    capabilities: Capabilities
    access: Access
    slots: int = 1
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
    access = replace(engine.access, source=f"{engine.access.source} on Ray's workers", secrets=(), upstream=None)
    kind = _RemoteDrivenEngine if isinstance(engine, DrivenEngine) else RemoteEngine
    return kind(engine.spec, engine.capabilities, access)


@dataclass(frozen=True)
class Description:
    """`untraced` says why trials that should be observed cannot be."""

    design: Design
    engine: RemoteEngine
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    untraced: str | None

    def differences(self, planned: "Description", spec: TrialSpec) -> list[str]:
        """What would make this worker's evidence other than its specification and the run's record say."""
        here, there = self._facts(self.engine.spec), planned._facts(spec.engine)
        # An image that had yet to be fetched was not pinned.
        if spec.isolation.image_id:
            here["image"], there["image"] = self.design.isolation.image_id, spec.isolation.image_id
        return [f"its {name} is {here[name]}, not {there[name]}" for name in here if here[name] != there[name]]

    def _facts(self, engine: EngineSpec) -> dict[str, object]:
        access = self.engine.access
        return {
            **{f"agent's {name}": value for name, value in engine.model_dump().items()},
            "environment": self.design.environment,
            "set of skills installed outside the trial": sorted(access.outside_skills),
            "evidence": "reusable" if access.reusable else "unfit for reuse",
            "observation": "impossible" if self.untraced else "possible",
        }
