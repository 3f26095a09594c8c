"""What a trial's surroundings, and not the skill's wording, put in the agent's way.

To add a cause, name it in `ObstacleCause` and `HEADINGS`, and put an `Obstacle` into `Evidence.obstacles`. One that
the stored evidence shows is found in store/obstacles.py, and any other is added in trial/run_trial.py.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from evalcore.advice import Message
from evalcore.records.base import Record
from evalcore.records.untrusted import reported_name

# Where a trial met several, the earliest in this order stands for them.
ObstacleCause = Literal[
    "load_failed",
    "not_listed",
    "manual_only",
    "missing_plugin",
    "missing_dependency",
    "tool_denied",
    "unmatched_command",
    "asked_user",
]
HEADINGS: Mapping[ObstacleCause, str] = {
    "load_failed": "The agent chose the skill, but loading it failed",
    "not_listed": "The model was not shown the skill's description",
    "manual_only": "The skill loads only when the user names it",
    "missing_plugin": "The agent ran without the skill's plugin",
    "missing_dependency": "A package or program was missing",
    "tool_denied": "The agent was denied a tool",
    "unmatched_command": "A mocked command had no response for a call",
    "asked_user": "The agent asked a question that nobody answered",
}
# These keep the skill out of the conversation. The others hinder the work.
AGAINST_LOADING: frozenset[ObstacleCause] = frozenset({"load_failed", "not_listed", "manual_only"})
# These are told even where the trial passed.
ALWAYS_TOLD: frozenset[ObstacleCause] = frozenset({"load_failed", "unmatched_command"})


class Obstacle(Record, frozen=True):
    """`evidence` quotes what the trial showed, and `remedy` gives the exact change to the suite or the setting.

    `name` is the word in `remedy` that came from the agent, such as a package's name.
    """

    cause: ObstacleCause
    evidence: str
    remedy: str
    name: str | None = None

    @property
    def advice(self) -> Message:
        """The remedy, in which the name is marked as the agent's unless it is an ordinary one."""
        if not self.name:
            return Message(self.remedy)
        return Message.joined(reported_name(self.name), self.remedy.split(self.name))


def in_order(causes: Iterable[ObstacleCause | None]) -> tuple[ObstacleCause, ...]:
    present = set(causes)
    return tuple(cause for cause in get_args(ObstacleCause) if cause in present)
