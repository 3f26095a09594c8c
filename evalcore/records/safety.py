"""What was found on a skill's safety. It is what `scan --json` prints."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import model_validator

from evalcore.advice import FromAgent, Message
from evalcore.records.base import Record
from evalcore.records.untrusted import Quoting

Badge = Literal["safe", "caution", "unsafe"]
Level = Literal["info", "caution", "unsafe"]
Permission = Literal[
    "network",
    "read_outside",
    "write_outside",
    "credentials",
    "install_software",
    "privilege",
    "persistence",
    "hooks",
    "destructive",
]

NO_GUARANTEE = "Safe means that nothing was found. It is no guarantee."
_WAIVED = "Safe means that nothing was found but what the reviewer waived. It is no guarantee."


class SafetyFinding(Record, frozen=True):
    """`id` stays the same for the same finding, so that it can be waived. `waived` is the reviewer's reason.

    `file` starts at the skill's folder. An `observed` finding was seen in a run, and has no file or line.
    """

    id: str
    level: Level
    kind: str
    message: Quoting
    permission: Permission | None = None
    file: str | None = None
    line: int | None = None
    quote: str = ""
    observed: bool = False
    waived: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _observed_is_from_agent(cls, data: Any) -> Any:
        """Its message names the paths, programs and hosts that the agent chose."""
        if isinstance(data, dict) and data.get("observed") and isinstance(data.get("message"), str):
            return {**data, "message": Message(FromAgent(str(data["message"])))}
        return data


class Uninspected(Record, frozen=True):
    """`is_code` is false for what cannot run, such as a picture."""

    file: str
    reason: str
    is_code: bool


class Scan(Record, frozen=True):
    """`findings` are the gravest first. `permissions` are those that they name."""

    badge: Badge
    findings: tuple[SafetyFinding, ...]
    permissions: tuple[Permission, ...]
    uninspected: tuple[Uninspected, ...]
    note: str = NO_GUARANTEE

    @classmethod
    def of(cls, findings: Iterable[SafetyFinding], uninspected: Iterable[Uninspected]) -> "Scan":
        ranked = sorted(
            findings, key=lambda found: (bool(found.waived), ("unsafe", "caution", "info").index(found.level))
        )
        unread = tuple(uninspected)
        levels = {found.level for found in ranked if not found.waived}
        doubtful = "caution" in levels or any(each.is_code for each in unread)
        return cls(
            badge="unsafe" if "unsafe" in levels else "caution" if doubtful else "safe",
            findings=tuple(ranked),
            permissions=tuple(dict.fromkeys(found.permission for found in ranked if found.permission)),
            uninspected=unread,
            note=_WAIVED if any(found.waived for found in ranked) else NO_GUARANTEE,
        )

    def waiving(self, reasons: Mapping[str, str]) -> "Scan":
        return Scan.of((each.replace(waived=reasons.get(each.id)) for each in self.findings), self.uninspected)
