"""What a run may spend, how it retries, and what stops it."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from evalcore.advice import Argument, Message
from evalcore.records.evidence import Evidence, Usage
from evalcore.records.grade import TrialRecord
from evalcore.records.run import INTERRUPTED, Stop
from evalcore.runs.options import require_at_least
from evalcore.trial.rate_limiter import RETRIES_OF_A_TRIAL, RateLimiter
from evalcore.wording import count


class Budget:
    """Usage is known only when a trial ends, so the trials in flight can take a run past a limit on it."""

    def __init__(
        self, max_runs: int | None = None, max_tokens: int | None = None, max_cost: float | None = None
    ) -> None:
        require_at_least(0, max_runs=max_runs, max_tokens=max_tokens)
        self.max_runs, self.max_tokens, self.max_cost = max_runs, max_tokens, max_cost
        self._runs = self._tokens = 0
        self._cost = 0.0
        self._unkept_limit: Argument | None = None

    def reserve_run(self) -> Stop | None:
        """Claims one agent run, or says why there is none left."""
        stop = self._out_of_runs() or self.out_of_usage()
        self._runs += stop is None
        return stop

    def exhausted(self) -> Stop | None:
        """Set if earlier runs have left nothing, so that a further one need not even get a folder."""
        return (self._out_of_runs() or self.out_of_usage()) if self._runs else None

    def out_of_usage(self) -> Stop | None:
        """Set if no tokens or money are left. Model judges heed this, and not the limit on agent runs."""
        if self.max_tokens is not None and self._tokens >= self.max_tokens:
            return _reached("max_tokens", count(self.max_tokens, "token"), used=f"{self._tokens:,}")
        if self.max_cost is not None and self._cost >= self.max_cost:
            return _reached("max_cost", f"${self.max_cost:g}", used=f"${self._cost:.4f}")
        if self._unkept_limit:
            why = "A trial ended without saying what it used, so "
            return Stop("limit", Message(why, self._unkept_limit, " could no longer be kept."))
        return None

    def settle(self, evidence: Evidence, *, may_have_cost: bool) -> None:
        """Books what a reserved run used."""
        usage = evidence.usage
        self._runs += evidence.agent_runs - 1
        self.book([*evidence.simulator_usage, usage])
        if may_have_cost and usage.tokens is None and self.max_tokens is not None:
            self._unkept_limit = Argument("max_tokens")
        if may_have_cost and usage.cost_usd is None and self.max_cost is not None:
            self._unkept_limit = Argument("max_cost")

    def book(self, usages: Iterable[Usage]) -> None:
        """What model judges or a simulated user used. It counts against tokens and cost, not agent runs."""
        for usage in usages:
            self._tokens += usage.tokens or 0
            self._cost += usage.cost_usd or 0.0

    def _out_of_runs(self) -> Stop | None:
        if self.max_runs is not None and self._runs >= self.max_runs:
            return _reached("max_runs", count(self.max_runs, "agent run"))
        return None


def _reached(argument: str, limit: str, *, used: str | None = None) -> Stop:
    ending = f", with {used}." if used else "."
    return Stop("limit", Message(f"The limit of {limit} (", Argument(argument), f") was reached{ending}"))


class Limits:
    """What all the runs of one command share.

    A trial holds `slot` while it works, which bounds the trials of runs that go side by side. `shut_out` says, for
    an engine with its key and endpoint, why they let no agent through.
    """

    def __init__(self, budget: Budget | None = None) -> None:
        self.budget = budget or Budget()
        self.rate_limiter = RateLimiter()
        self.slot: AbstractAsyncContextManager[object] = nullcontext()
        self.shut_out: dict[Hashable, Stop] = {}
        self.interrupted: Stop | None = None
        self._on_interrupt: list[Callable[[Stop], None]] = []

    def exhausted(self) -> Stop | None:
        """Why a further run that needs agents should not even begin."""
        return self.interrupted or self.rate_limiter.given_up or self.budget.exhausted()

    def interrupt(self) -> None:
        self.interrupted = INTERRUPTED
        for abort in self._on_interrupt:
            abort(INTERRUPTED)

    @contextmanager
    def interruptible(self, abort: Callable[[Stop], None]) -> Iterator[None]:
        """Calls `abort` on an interrupt, also on one that has come already."""
        if self.interrupted:
            abort(self.interrupted)
        self._on_interrupt.append(abort)
        try:
            yield
        finally:
            self._on_interrupt.remove(abort)


@dataclass(frozen=True)
class RetryPolicy:
    """`retry_on` holds "error", "timeout" or both. Retries `after_outages` come on top of `max_retries`."""

    max_retries: int = 0
    retry_on: frozenset[str] = frozenset()
    after_outages: bool = True

    def applies_to(self, evidence: Evidence) -> bool:
        if broken := evidence.broken:
            return (
                "error" in self.retry_on and not broken.fatal and broken.cause not in ("skill_not_offered", "rejected")
            )
        return evidence.timed_out and "timeout" in self.retry_on

    def outage_retries(self, trials: int) -> int:
        """The most attempts that a run repeats for the provider's faults, so that its largest cost can be stated."""
        return min(RETRIES_OF_A_TRIAL * trials, max(6, math.ceil(trials / 4))) if self.after_outages else 0

    def largest_runs(self, trials: int) -> int:
        return trials * (1 + (self.max_retries if self.retry_on else 0)) + self.outage_retries(trials)


@dataclass(frozen=True)
class Policy:
    """How a run is worked through. With `kept_in`, each attempt's workspace is kept in that folder.

    `stop_if` is shown the trials so far after each one, and may end the run at once.
    """

    limits: Limits
    parallelism: int = 1
    retries: RetryPolicy = field(default_factory=RetryPolicy)
    kept_in: Path | None = None
    stop_if: Callable[[Collection[TrialRecord]], Stop | None] = lambda _: None
