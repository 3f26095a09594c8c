"""What the user's stored conversations say about a skill. It is returned, and never stored."""

from datetime import datetime
from typing import Literal

from evalcore.records.base import Advising, Record
from evalcore.records.listing import Listed
from evalcore.records.untrusted import AgentName, Excerpt

# The most telling comes first.
Signal = Literal["called_by_hand_later", "ran_script", "resembles", "corrected", "loaded"]


class UsagePrompt(Record, frozen=True):
    """`offered` is None where the conversation does not tell. `times` counts the turns that had this same prompt.

    `followed_by` is the later prompt that gave the signal, and `case_id` the case that has this prompt already.
    """

    id: str
    text: Excerpt
    engine: str
    signal: Signal
    loaded: bool
    offered: Listed | None
    time: datetime | None
    times: int
    other_skills: tuple[AgentName, ...]
    shared_words: tuple[str, ...]
    followed_by: Excerpt | None
    case_id: str | None


class OfferedCounts(Record, frozen=True):
    """For how many prompts the model was shown the description whole, a part of it, only the name, or nothing."""

    full: int = 0
    cut: int = 0
    name_only: int = 0
    absent: int = 0
    unknown: int = 0


class LoadedCounts(Record, frozen=True):
    by_model: int = 0
    by_hand: int = 0


class SkippedCounts(Record, frozen=True):
    broken_lines: int = 0
    unknown_records: int = 0
    unreadable_files: int = 0
    own_trials: int = 0


class UsagePage(Record, frozen=True):
    """`project` is None for all projects. `total` counts the prompts on all pages, and `prompts_read` every prompt."""

    skill: str
    project: str | None
    conversations: int
    prompts_read: int
    offered: OfferedCounts
    loaded: LoadedCounts
    signals: dict[Signal, int]
    skipped: SkippedCounts
    prompts: tuple[UsagePrompt, ...]
    total: int
    next_offset: int | None
    warnings: tuple[Advising, ...]
    next_step: Advising
