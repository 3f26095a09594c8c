"""A conversation as the runner holds it. It is part of a trial's specification, so its JSON is part of a digest."""

from typing import Literal

from evalcore.records.base import Record

DEFAULT_MAX_TURNS = 10


class PostConditionSpec(Record, frozen=True):
    must_contain_all: tuple[str, ...] = ()
    must_contain_any: tuple[str, ...] = ()
    must_not_contain: tuple[str, ...] = ()
    on_fail: Literal["fail", "skip_remaining"] = "fail"


class CaptureSpec(Record, frozen=True):
    """It has either a `pattern` or a `jsonpath`."""

    variable: str
    pattern: str | None = None
    jsonpath: str | None = None


class TurnSpec(Record, frozen=True):
    """It has either `content`, the message, or `respond`, an instruction to the simulated user."""

    role: Literal["user"]
    content: str | None = None
    respond: str | None = None
    post_condition: PostConditionSpec | None = None
    capture: tuple[CaptureSpec, ...] = ()
    timeout_seconds: int = 0


class SimulatorSpec(Record, frozen=True):
    """The model that plays the user."""

    provider: str
    model: str
    protocol: Literal["openai", "anthropic"]
    timeout_seconds: int = 0


class Dialogue(Record, frozen=True):
    """`opening` is the first message, or the instruction for it.

    Without `turns`, the simulated user goes on from the opening until it stops. `simulator` is set only if it speaks.
    """

    opening: str
    turns: tuple[TurnSpec, ...] = ()
    scenario: str | None = None
    simulator: SimulatorSpec | None = None

    @property
    def needs_resuming(self) -> bool:
        return len(self.turns) != 1
