"""All that a trial left."""

import shlex
from datetime import datetime
from typing import Any, Literal

from evalcore.records.base import Record, omitted_when
from evalcore.records.broken import Broken
from evalcore.records.obstacle import Obstacle


class ToolCall(Record, frozen=True):
    """`name` is the engine's own name for the tool."""

    name: str
    id: str | None = None
    arguments: dict[str, Any] = {}


class ToolResult(Record, frozen=True):
    call_id: str | None = None
    status: Literal["success", "error"] = "success"
    content: str = ""


class TranscriptEntry(Record, frozen=True):
    """`turn` counts user turns. `loads_skill` names the skill that this entry brought into the conversation."""

    role: Literal["user", "assistant", "tool_call", "tool_result", "error"]
    content: str | None = None
    turn: int = 1
    tool_call: ToolCall | None = None
    tool_result: ToolResult | None = None
    loads_skill: str | None = None


class MockCall(Record, frozen=True):
    """A call of a mocked command, by the agent or by anything that it started. `times` counts those just like it."""

    name: str
    args: tuple[str, ...]
    matched: bool
    exit_code: int
    times: int = 1

    @property
    def command(self) -> str:
        return shlex.join((self.name, *self.args))


class Usage(Record, frozen=True):
    """Totals over every model request. None is unknown, never 0. `input_tokens` includes the cached ones."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class WorkspaceRecord(Record, frozen=True):
    """`start` and `changes` are digests of trees, without the installed skills.

    `complete` is false when some paths could not even be listed. `sandbox` and `path` say where it lay.
    """

    sandbox: str
    path: str
    start: str
    changes: str
    complete: bool = True


class TurnRecord(Record, frozen=True):
    """One user message of a conversation, and the agent's reply. `reason` says why it did not complete."""

    turn_number: int
    content: str
    response: str
    status: Literal["completed", "failed", "skipped", "error"]
    source: Literal["fixed", "simulated"] = "fixed"
    reason: str | None = None
    stop_reason: str | None = None


class Declined(Record, frozen=True):
    """The provider would not go on, because of what the conversation held. The skill may have put it there."""

    cause: Literal["refusal", "context_overflow"]
    message: str


class Evidence(Record, frozen=True):
    """Immutable. `transcript`, `stdout`, `stderr` and `observation` are digests. `id` stays the same in reuse.

    `loaded` and `offered` concern the tested skill. `leak` says how it reached a control arm, if it did.
    `agent_runs` counts the attempts that started an agent, and `discarded` has the usage of all but the last.
    `turns` is empty for a plain prompt. `halted` says which post-condition, or which expectation of a mock,
    failed the trial. `notes` are for the user.
    `obstacles` are what the surroundings put in the agent's way, whether or not the trial then failed.
    `mock_calls_cut` means that there were too many calls of mocked commands to keep them all.
    """

    id: str
    recorded_at: datetime
    broken: Broken | None = None
    timed_out: bool = False
    final_message: str = ""
    exit_code: int | None = None
    usage: Usage = Usage.model_construct()
    seconds: float | None = None
    model: str | None = None
    loaded: bool | None = None
    offered: bool | None = None
    leak: str | None = None
    transcript: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    workspace: WorkspaceRecord | None = None
    observation: str | None = None
    turns: tuple[TurnRecord, ...] = ()
    halted: str | None = None
    other_skills_loaded: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    simulator_usage: tuple[Usage, ...] = ()
    agent_runs: int = 0
    discarded: tuple[Usage, ...] = ()
    declined: Declined | None = None
    mock_calls: tuple[MockCall, ...] = omitted_when(())
    mock_calls_cut: bool = omitted_when(False)
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def triggered(self) -> bool | None:
        """Whether the agent chose the tested skill. A load that failed counts: the description did its work."""
        return any(obstacle.cause == "load_failed" for obstacle in self.obstacles) or self.loaded

    @property
    def stopped_on_load(self) -> bool:
        """Whether the agent was stopped because it had chosen the skill, which is all that a trigger-only case asks."""
        return bool(self.triggered) and self.exit_code is None and not (self.broken or self.cut_short)

    @property
    def cut_short(self) -> bool:
        """Whether the time limit or the provider ended the agent's work. That fails a trial, and does not break it."""
        return self.timed_out or self.declined is not None

    @property
    def usages(self) -> tuple[Usage, ...]:
        """One for each agent run. That of a worker which died is there too, and unknown."""
        return (*self.discarded, self.usage) if self.agent_runs > len(self.discarded) else self.discarded
