"""What the finders of obstacles know of a trial."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from evalcore.records.evidence import Evidence, ToolCall, ToolResult, TranscriptEntry
from evalcore.records.tree import Tree, with_changes
from evalcore.records.trial import SkillSpec, TrialSpec
from evalcore.wording import shorten

_WRITING_TOOL = re.compile(r"(?i)(notebook_?|multi)?edit|write(_file)?|file_change|apply_patch|mcp__.*")
_WRAPPING_SHELL = re.compile(r"^\S*sh -l?c ")
# Commands that look round or try to install something, and so do not get on with the task.
_PREPARING = re.compile(
    r"(\S*/)?(cd|ls|pwd|cat|head|tail|find|grep|rg|wc|file|stat|which|whereis|type|test|\["
    r"|true|mkdir|sleep|id|uname)( .*)?"
    r"|sed -n .*|command -v .*|git (status|log|diff).*|\S+ --(version|help)"
    r"|(sudo )?(\S+ -m |uv )?(\S*/)?(pip[\dx.]*|venv|ensurepip|apt|apt-get|brew|conda)( .*)?"
    r"|npm (i|install|ls|root)\b.*"
)


class Step(NamedTuple):
    """A tool call with its result. `position` is the result's, in the transcript."""

    position: int
    call: ToolCall
    result: ToolResult

    @property
    def command(self) -> str:
        command = self.call.arguments.get("command")
        return command if isinstance(command, str) else ""

    @property
    def only_prepares(self) -> bool:
        # Quotes are dropped, not parsed: Codex wraps every command in another shell's.
        line = re.sub(r"""["'\\]|[\d&]?> ?(/dev/null|&\d)""", "", _WRAPPING_SHELL.sub("", self.command))
        parts = [part.strip() for part in re.split(r"[;&|\n]", line) if part.strip()]
        # An echo among other commands only labels their output.
        parts = [part for part in parts if not part.startswith("echo")] or parts
        return ">" not in line and all(map(_PREPARING.fullmatch, parts))

    @property
    def did_work(self) -> bool:
        if self.result.status == "error" or re.search(r"(?m)^(Exit Code: [1-9]|Traceback \()", self.result.content):
            return False
        return not self.only_prepares if self.command else bool(_WRITING_TOOL.fullmatch(self.call.name))

    def quoted(self, output: str) -> str:
        path = self.call.arguments.get("file_path") or self.call.arguments.get("filePath") or ""
        action = f"$ {self.command}" if self.command else f"{self.call.name} {path}".strip()
        return f"{shorten(action, 200)}\n{shorten(output.strip(), 300)}"


def steps_of(transcript: Sequence[TranscriptEntry]) -> Iterator[Step]:
    calls: dict[str | None, ToolCall] = {}
    for position, entry in enumerate(transcript):
        if entry.tool_call:
            calls[entry.tool_call.id] = entry.tool_call
        elif entry.tool_result and (call := calls.get(entry.tool_result.call_id)):
            yield Step(position, call, entry.tool_result)


@dataclass(frozen=True)
class TrialView:
    """`read_tree` and `read` give what a digest stands for."""

    spec: TrialSpec
    evidence: Evidence
    transcript: Sequence[TranscriptEntry]
    read_tree: Callable[[str], Tree]
    read: Callable[[str], bytes]

    @cached_property
    def steps(self) -> list[Step]:
        return list(steps_of(self.transcript))

    @property
    def changes(self) -> Tree:
        return self.read_tree(self.evidence.workspace.changes) if self.evidence.workspace else {}

    @property
    def files(self) -> Tree:
        """The workspace as the agent left it."""
        workspace = self.evidence.workspace
        return with_changes(self.read_tree(workspace.start), self.changes) if workspace else {}

    @property
    def installed(self) -> list[SkillSpec]:
        """The tested skills. A control arm has none."""
        return [skill for skill in self.spec.skills if skill.tested and skill.tree and not skill.is_plugin]

    def files_of(self, skill: SkillSpec) -> Mapping[str, str]:
        """The digest of each of its files, by path."""
        tree = self.read_tree(skill.tree) if skill.tree else {}
        return {path: node.content for path, node in tree.items() if node.kind == "file" and node.content}

    def worked_on_after(self, position: int) -> bool:
        """Whether the agent found another way to get on with the task."""
        return any(step.did_work for step in self.steps if step.position > position)


def command_name(skill: SkillSpec) -> str:
    """What follows the slash when a user calls the skill."""
    folder = posixpath.basename(skill.target)
    return f"{skill.plugin}:{folder}" if skill.plugin else folder
