"""Limits on what a run may spend."""

import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from evalcore.records.evidence import Evidence
from evalcore.records.grade import TrialRecord
from evalcore.records.transcript import Usage
from evalcore.trial.rate_limiter import RateLimiter, outage_retries
from evalcore.wording import count

# Runs in several threads share one budget.
_LOCK = threading.Lock()


@dataclass
class Budget:
    """Usage is known only when a trial ends, so the trials in flight can take a run past a limit on it."""

    max_runs: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    _runs: int = 0
    _tokens: int = 0
    _cost: float = 0.0
    _uncounted: str | None = None

    def reserve(self) -> str | None:
        """Claim one agent run. Returns the reason if there is none left."""
        with _LOCK:
            reason = self._why_empty()
            self._runs += reason is None
        return reason

    def spent_up(self) -> str | None:
        """The reason if earlier runs have left nothing, so that a further one need not even get a folder."""
        return self._why_empty() if self._runs else None

    def _why_empty(self) -> str | None:
        if self.max_runs is not None and self._runs >= self.max_runs:
            return f"The limit of {count(self.max_runs, 'agent run')} (--max-runs) was reached."
        return self.used_up()

    def used_up(self) -> str | None:
        """The reason if no tokens or money are left. Model judges heed this, and not the limit on agent runs."""
        if self.max_tokens is not None and self._tokens >= self.max_tokens:
            return f"The limit of {count(self.max_tokens, 'token')} (--max-tokens) was reached, with {self._tokens:,}."
        if self.max_cost is not None and self._cost >= self.max_cost:
            return f"The limit of ${self.max_cost:g} (--max-cost) was reached, with ${self._cost:.4f}."
        if self._uncounted:
            return f"A trial ended without saying what it used, so {self._uncounted} could no longer be kept."
        return None

    def settle(self, evidence: Evidence, *, may_have_cost: bool) -> None:
        """Book what a reserved run used."""
        usage = evidence.usage
        with _LOCK:
            self._runs += evidence.agent_runs - 1
        self.book([*evidence.simulator_usage, usage])
        if may_have_cost and usage.tokens is None and self.max_tokens is not None:
            self._uncounted = "--max-tokens"
        if may_have_cost and usage.cost_usd is None and self.max_cost is not None:
            self._uncounted = "--max-cost"

    def book(self, usages: Iterable[Usage]) -> None:
        """What model judges or a simulated user used. It counts against tokens and cost, not agent runs."""
        with _LOCK:
            for usage in usages:
                self._tokens += usage.tokens or 0
                self._cost += usage.cost_usd or 0.0


@dataclass(frozen=True)
class Policy:
    """`retry_on` holds "error", "timeout" or both. With a `kept_in`, each attempt's workspace is kept there.

    `stop_if` is shown the trials so far after each one, and may give a reason to end the run at once.
    """

    parallelism: int = 1
    max_retries: int = 0
    retry_on: frozenset[str] = frozenset()
    budget: Budget = field(default_factory=Budget)
    rate_limiter: RateLimiter = field(default_factory=RateLimiter)
    rides_out_outages: bool = True
    kept_in: Path | None = None
    stop_if: Callable[[Collection[TrialRecord]], str | None] = lambda _: None

    def largest_runs(self, trials: int) -> int:
        own = trials * (1 + (self.max_retries if self.retry_on else 0))
        return own + (outage_retries(trials) if self.rides_out_outages else 0)

    def retries(self, evidence: Evidence) -> bool:
        if evidence.broken:
            return (
                "error" in self.retry_on and not evidence.broken.fatal and evidence.broken.cause != "skill_not_offered"
            )
        return evidence.timed_out and "timeout" in self.retry_on
