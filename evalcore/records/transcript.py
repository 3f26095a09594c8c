"""One shape of conversation for every engine. It is skill-up's, which script judges read."""

from typing import Any, Literal

from evalcore.records.base import Record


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
