"""How a file is to be looked at, and what came of it."""

from dataclasses import dataclass, field
from typing import Self

from evalcore.checks.check import Check
from evalcore.suite.render_file import Medium

MOST_PIXELS = 36_000_000


@dataclass(frozen=True)
class View:
    path: str
    medium: Medium
    language: str
    viewport: tuple[int, int]
    frames: int
    seconds: int

    @classmethod
    def of(cls, check: Check) -> Self:
        given = check.value["view"]
        return cls(**{**given, "viewport": tuple(given["viewport"])})


@dataclass(frozen=True)
class Shots:
    """`pictures` are PNG files. `measures` are what the pictures do not tell, by the suite's keys."""

    pictures: list[bytes]
    measures: dict[str, float] = field(default_factory=dict)
    crop: tuple[int, int] | None = None


class Unviewable(Exception):
    """The file's own fault, and so a FAIL. The message follows its name."""
