"""Why a trial says nothing about the skill."""

from typing import Literal

from evalcore.records.base import Record

Cause = Literal[
    "credentials",  # the key or login was refused, or has no credit left
    "spending_cap",  # the account has reached a limit that its owner set
    "model",  # the endpoint does not have the model
    "unreachable",  # nothing accepts connections at the endpoint
    "missing_program",  # the agent's program could not be started
    "rate_limit",
    "provider",  # the provider failed, or went silent
    "rejected",  # the provider found the request invalid
    "refusal",  # the provider's safety filter blocked the request or the answer
    "context_overflow",  # the conversation no longer fits the model's context window
    "suspended",  # it timed out or lost its connection, and skilltrial was suspended meanwhile
    "engine",  # the agent's program crashed or printed no result
    "skill_not_offered",
    "needs_tools",  # the case needs tools that the engine lacks
    "setup",
    "judge",
    "conversation",  # a capture found nothing, or the simulated user broke
    "mcp",  # an MCP server did not start
    "loading_unknown",  # the case is about triggering, and the engine does not tell
    "evidence_cut",
    "worker",  # the cluster's worker died
]

_FATAL: frozenset[Cause] = frozenset({"credentials", "spending_cap", "model", "unreachable", "missing_program"})


class Broken(Record, frozen=True):
    """An ERROR: counted and shown, but kept out of every score. `message` gives the cause and the fix.

    `retry_after` is the pause, in seconds, that the provider asked for.
    """

    cause: Cause
    message: str
    retry_after: float | None = None

    @property
    def fatal(self) -> bool:
        """Whether every other trial would break in the same way, so that the run should stop."""
        return self.cause in _FATAL

    @property
    def transient(self) -> bool:
        """Whether the fault lay outside the trial, so that a later attempt may well go better."""
        return self.fatal or self.is_outage or self.cause in ("worker", "suspended")

    @property
    def is_outage(self) -> bool:
        """Whether waiting may mend it."""
        return self.cause in ("rate_limit", "provider")
