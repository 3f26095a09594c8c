"""What a stored conversation tells, turn by turn. Nothing in here is masked, and all of its text is untrusted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from evalcore.records.listing import Listed


class Load(NamedTuple):
    """`skill` is the agent's name for it, such as "greeter" or "plugin:greeter"."""

    skill: str
    by_hand: bool = False


@dataclass(slots=True)
class UserTurn:
    """One prompt of the user's, and what the agent and its subagents did until the next.

    `offered` has each listed skill's description as it was shown, and is None where the file does not tell.
    `loaded_before` are the skills that the model still had from earlier turns. `scripts` are absolute paths.
    """

    prompt: str
    time: datetime | None = None
    offered: Mapping[str, str] | None = None
    loads: list[Load] = field(default_factory=list)
    loaded_before: frozenset[str] = frozenset()
    scripts: list[str] = field(default_factory=list)
    interrupted: bool = False

    def listed(self, skill: str, description: str) -> Listed | None:
        """The description may have been edited since, so another wording counts as whole."""
        if self.offered is None:
            return None
        shown = self.offered.get(skill)
        if shown is None:
            shown = next((text for name, text in self.offered.items() if is_same_skill(name, skill)), None)
        if not shown:
            return "absent" if shown is None else "name_only"
        return "cut" if _is_cut(" ".join(shown.split()), " ".join(description.split())) else "full"

    def load_of(self, skill: str) -> Load | None:
        loads = (load for load in self.loads if is_same_skill(load.skill, skill))
        return max(loads, key=lambda load: load.by_hand, default=None)

    def had_loaded(self, skill: str) -> bool:
        return any(is_same_skill(name, skill) for name in self.loaded_before)


@dataclass
class Conversation:
    """`project` is the folder in which it began. Turns that it copied from an older conversation are left out."""

    engine: str
    id: str
    project: str
    turns: list[UserTurn]


@dataclass
class Skipped:
    broken_lines: int = 0
    unknown_records: int = 0
    unreadable_files: int = 0
    own_trials: int = 0


def is_same_skill(one: str, other: str) -> bool:
    """A bare name stands for any plugin's skill of that name, but two plugins' skills differ."""
    return one == other or one.endswith(f":{other}") or other.endswith(f":{one}")


def _is_cut(shown: str, written: str) -> bool:
    if shown.startswith(written):
        return False
    # Claude Code marks a cut, and Codex may not. Whole sentences are more likely an older, shorter description.
    return shown.endswith(("…", "...")) or (written.startswith(shown) and not shown.endswith((".", "!", "?", "。")))
