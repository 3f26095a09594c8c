"""One call of a custom engine: its input, and the variables that describe it."""

import json
import posixpath
from collections.abc import Callable
from typing import Any

from evalcore.engines.custom.settings import Settings
from evalcore.engines.custom_settings import fill
from evalcore.engines.protocol import AgentSandbox, Brief, Turn
from evalcore.records.broken import Cause
from evalcore.records.command import Stream
from evalcore.records.dialogue import DEFAULT_MAX_TURNS

LARGEST_RESULT = 64 * 2**20
_FILES = {"input_file": "inputs/messages.json", "output_file": "outputs/session-result.json"}


class Failed(Exception):
    """The call is an ERROR. The message goes on from the engine's name."""

    def __init__(
        self, message: str, cause: Cause = "engine", exit_code: int = 1, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.cause: Cause = cause
        self.exit_code, self.retry_after = exit_code, retry_after


def too_large() -> Failed:
    return Failed(f"returned over {LARGEST_RESULT >> 20} MiB. Return large files by path or url.")


class Call:
    def __init__(self, settings: Settings, turn: Turn, place: AgentSandbox, log: Callable[[Stream, str], None]) -> None:
        self.custom, self.turn, self.place, self.log = settings.custom, turn, place, log
        brief = turn.brief or Brief("", "", DEFAULT_MAX_TURNS, None)
        self.prompts = (self.custom.conversation_mode == "batch" and brief.messages) or (turn.prompt,)
        messages = [{"role": "user", "content": prompt} for prompt in self.prompts]
        facts = {
            "case_id": brief.case_id,
            "variant": brief.variant,
            "workspace": str(turn.workspace),
            "model": settings.values["model"],
            **({"session_id": turn.session} if turn.session else {}),
            "max_turns": brief.max_turns,
            "timeout_seconds": min(filter(None, (brief.timeout_seconds, self.custom.timeout_seconds)), default=0),
        }
        skills = [{"name": each.name, "path": str(turn.workspace / each.target)} for each in turn.skills if each.tree]
        self.values = {**settings.values, **{name: str(fact) for name, fact in facts.items()}}
        self.values["prompt"] = self.prompts[0] if len(self.prompts) == 1 else ""
        self.structures: dict[str, Any] = {}
        self._add_structure("messages", messages)
        self._add_structure("session_input", {**facts, "messages": messages, "skills": skills})
        for name, default in _FILES.items():
            written = getattr(self.custom.local, name) if self.custom.local else None
            self.values[name] = posixpath.join(turn.workspace, self.fill(written or "") or default)
        kwargs = {name: self.fill(text) for name, text in self.custom.kwargs.items()}
        self.values |= {f"kwargs.{name}": text for name, text in kwargs.items()}
        self._add_structure("kwargs", kwargs)

    def fill(self, template: str) -> str:
        return fill(template, self.values)

    def inner(self, path: str) -> str | None:
        """The path from the workspace's root, or None if it leads outside."""
        relative = posixpath.relpath(posixpath.join(self.turn.workspace, path), self.turn.workspace)
        return None if relative.split("/")[0] == ".." or "\0" in relative else relative

    def _add_structure(self, name: str, structure: Any) -> None:
        self.structures[name] = structure
        self.values[name] = self.values[f"{name}_json"] = json.dumps(structure, ensure_ascii=False)
