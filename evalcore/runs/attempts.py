"""Has the agent attempt a trial, and again after an outage or as the suite's retry_policy says."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import anyio

from evalcore.events import Progress
from evalcore.records.evidence import Evidence
from evalcore.records.trial import Trial
from evalcore.runs.limits import Policy
from evalcore.runs.plan import Plan
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import RunFolder
from evalcore.trial.lent_folder import borrowing
from evalcore.trial.rate_limiter import RETRIES_OF_A_TRIAL, outage_retries
from evalcore.trial.run_trial import Executor


class Attempts:
    """Those of one run. `refused` says why one that was due could not be made."""

    def __init__(
        self, run: RunFolder, plan: Plan, policy: Policy, executor: Executor | None, progress: Progress
    ) -> None:
        self._run, self._plan, self._policy, self._executor, self._progress = run, plan, policy, executor, progress
        self._outage_retries = outage_retries(len(plan.to_execute)) if policy.rides_out_outages else 0
        self.refused: str | None = None
        self.agents_started = 0

    async def make(
        self, trial: Trial, earlier: Evidence | None, on_first: Callable[[], None], keep: Callable[[Evidence], None]
    ) -> Evidence | None:
        """The last attempt's evidence, or None if no attempt was allowed. `keep` is given each as it ends."""
        evidence: Evidence | None = None
        after_outages = by_policy = 0
        while await self._may_start():
            if evidence is None:
                on_first()
            evidence = _after(evidence or earlier, await self._attempt(trial, after_outages + by_policy))
            keep(evidence)
            if after_outages < RETRIES_OF_A_TRIAL and self._takes_outage_retry(trial, evidence):
                after_outages += 1
            elif by_policy < self._policy.max_retries and self._policy.retries(evidence):
                by_policy += 1
                await anyio.sleep(0 if self._policy.rate_limiter.given_up else 2**by_policy)
            else:
                break
        return evidence

    async def _may_start(self) -> bool:
        await self._policy.rate_limiter.wait(self._progress.note)
        why = self._policy.rate_limiter.given_up or self._policy.budget.reserve()
        self.refused = self.refused or why
        return not why

    def _takes_outage_retry(self, trial: Trial, evidence: Evidence) -> bool:
        """A provider that was silent or failing for a trial's whole time is not given that time again."""
        if not (evidence.broken and self._outage_retries):
            return False
        if not (evidence.broken.is_outage or evidence.broken.cause == "worker"):
            return False
        limit = self._plan.specs[trial.spec].timeout_seconds or math.inf
        if evidence.broken.cause == "provider" and evidence.exit_code is None and (evidence.seconds or 0) > limit / 2:
            return False
        self._outage_retries -= 1
        return True

    async def _attempt(self, trial: Trial, attempt: int) -> Evidence:
        assert self._executor
        self._progress.trial_started(trial.id)
        spec, kept_in = self._plan.specs[trial.spec], self._policy.kept_in
        if self._policy.budget.max_cost is not None:
            # An agent that is ended at the load tells no cost, and the limit could then no longer be kept.
            spec = spec.replace(task=spec.task.replace(until_loaded=False))
        keep_as = kept_in and kept_in / (f"{trial.id}-retry-{attempt}" if attempt else trial.id)
        rate_limiter, started = self._policy.rate_limiter, time.monotonic()
        with borrowing(spec):
            executor = replace(self._executor, keep_as=keep_as, on_back_off=rate_limiter.hold)
            evidence = await executor.execute(spec, self._count_agent)
        rate_limiter.attempt_ended(evidence.broken, started)
        self._policy.budget.settle(evidence, may_have_cost=_may_have_cost(evidence, self._executor.blobs))
        return evidence

    def _count_agent(self) -> None:
        self._run.count_agent()
        self.agents_started += 1


def _may_have_cost(evidence: Evidence, blobs: Blobs) -> bool:
    if not evidence.broken:
        return True
    if evidence.broken.cause == "worker":
        return evidence.agent_runs > 0
    return any(entry.role in ("assistant", "tool_call") for entry in StoredEvidence(evidence, blobs).transcript)


def _after(earlier: Evidence | None, latest: Evidence) -> Evidence:
    if earlier is None:
        return latest
    totals = {name: getattr(earlier, name) + getattr(latest, name) for name in ("agent_runs", "simulator_usage")}
    return latest.replace(**totals, discarded=earlier.usages)
