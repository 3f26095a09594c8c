"""A conversation as the runner holds it. It is part of a trial's specification."""

from pydantic import BaseModel

from evalcore.suite.turn_file import Simulator, TurnEntry

DEFAULT_MAX_TURNS = 10


class Dialogue(BaseModel, frozen=True, defer_build=True):
    """`opening` is the first message, or the instruction for it.

    Without `turns`, the simulated user goes on from the opening until it stops. `simulator` is set only if it speaks.
    """

    opening: str
    turns: tuple[TurnEntry, ...] = ()
    scenario: str | None = None
    simulator: Simulator | None = None

    @property
    def needs_resuming(self) -> bool:
        return len(self.turns) != 1
