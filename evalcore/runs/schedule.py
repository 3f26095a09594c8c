"""Works through a run's trials, so many at a time: it attempts, retries and grades each, and knows when to stop."""

import math
import time
from collections.abc import Iterator, Sequence

import anyio

from evalcore.errors import SkilltrialError
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TrialRecord
from evalcore.records.run import Stop
from evalcore.records.trial import CONTROL_ARMS, PREVIOUS, Trial
from evalcore.runs.limits import Policy
from evalcore.runs.listeners import Listener
from evalcore.runs.plan import Plan
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import RunFolder
from evalcore.store.snapshot import remove
from evalcore.trial.grade import Grader
from evalcore.trial.rate_limiter import RETRIES_OF_A_TRIAL
from evalcore.trial.run_trial import Attempt, Executor, new_evidence


class Schedule:
    """`records` has the stored trials by id, and `stop` says why the rest were not run.

    `fatal` is the agent's fault that stopped the run, if one did. A plan that needs no agent needs no `executor`.
    """

    def __init__(
        self,
        folder: RunFolder,
        plan: Plan,
        policy: Policy,
        executor: Executor | None,
        grader: Grader,
        listeners: Sequence[Listener],
    ) -> None:
        self._folder, self._plan, self._policy = folder, plan, policy
        self._executor, self._grader, self._listeners = executor, grader, listeners
        self._budget, self._rate_limiter = policy.limits.budget, policy.limits.rate_limiter
        self._outage_retries = policy.retries.outage_retries(len(plan.to_execute))
        self._scope = anyio.CancelScope()
        self._done = self._total = 0
        self._not_offered: Broken | None = None
        self.records = {record.trial.id: record for record in plan.earlier}
        self.agents_started = 0
        self.stop: Stop | None = None
        self.fatal: Broken | None = None

    async def run_round(self, trials: Sequence[Trial]) -> None:
        self._total += len(trials)
        for listener in self._listeners:
            listener.round_started(self._done, self._total)
        # Stored evidence is graded first: it costs nothing, and a broken judge then shows before more is spent.
        waiting = iter(sorted(trials, key=self._plan.needs_agent))
        self._scope = anyio.CancelScope()
        with self._scope, self._policy.limits.interruptible(self._abort):
            async with anyio.create_task_group() as workers:
                for _ in range(min(self._policy.parallelism, len(trials))):
                    workers.start_soon(self._work, waiting)

    async def _work(self, waiting: Iterator[Trial]) -> None:
        for trial in waiting:
            await anyio.lowlevel.checkpoint()
            try:
                async with self._policy.limits.slot:
                    if record := await self._evidence_for(trial):
                        await self._grade(record)
            except (OSError, SkilltrialError) as error:
                self._abort(Stop("failure", f"Trial {trial.id} could not go on: {error}"))

    async def _evidence_for(self, trial: Trial) -> TrialRecord | None:
        """From the store if it is there, or else from an agent. None if the trial has to be left out."""
        stored, earlier = self._plan.stored.get(trial.id), self.records.get(trial.id)
        case = self._plan.cases[trial.case_id]
        if (
            stored
            and (stop := self._budget.out_of_usage())
            and self._grader.open_questions(stored.evidence, case, trial.arm)
        ):
            self._leave_out(stop)
            return None
        if not self._plan.needs_agent(trial):
            self._tell_started(trial)
        if earlier and not earlier.evidence.broken:
            return earlier
        if stored:
            return TrialRecord(trial=trial, evidence=stored.evidence, reused_from=stored.run_id)
        if broken := self._plan.unrunnable.get(trial.case_id):
            return TrialRecord(trial=trial, evidence=new_evidence(broken=broken))
        if self._not_offered and trial.arm in CONTROL_ARMS:
            why = f"The control trials were not worth running. {self._not_offered.message}"
            self._leave_out(Stop("skill_not_offered", why))
            return None
        return await self._attempt_with_retries(trial, earlier.evidence if earlier else None)

    async def _attempt_with_retries(self, trial: Trial, earlier: Evidence | None) -> TrialRecord | None:
        """Again after an outage, and as the suite's retry_policy says. `earlier` is a resumed run's lost attempt."""
        record, retries = None, self._policy.retries
        after_outages = by_policy = 0
        while await self._may_start_agent():
            if record is None:
                self._tell_started(trial)
            evidence = earlier = _with_totals(earlier, await self._attempt(trial, after_outages + by_policy))
            # Stored before it is graded, so that stopping now loses nothing that was paid for.
            record = self.records[trial.id] = TrialRecord(trial=trial, evidence=evidence)
            self._folder.save_trial(record)
            if after_outages < RETRIES_OF_A_TRIAL and self._takes_outage_retry(trial, evidence):
                after_outages += 1
            elif by_policy < retries.max_retries and retries.applies_to(evidence):
                by_policy += 1
                await anyio.sleep(0 if self._rate_limiter.given_up else 2**by_policy)
            else:
                break
        return record

    async def _attempt(self, trial: Trial, retry: int) -> Evidence:
        assert self._executor
        for listener in self._listeners:
            listener.attempt_started(trial)
        spec, kept_in = self._plan.specs[trial.spec], self._policy.kept_in
        if self._budget.max_cost is not None:
            # An agent that is ended at the load tells no cost, and the limit could then no longer be kept.
            spec = spec.replace(task=spec.task.replace(until_loaded=False))
        keep_as = kept_in and kept_in / (f"{trial.id}-retry-{retry}" if retry else trial.id)
        started = time.monotonic()
        evidence = await self._executor(spec, Attempt(self._count_agent, self._rate_limiter.hold, keep_as))
        self._rate_limiter.attempt_ended(evidence.broken, started)
        self._budget.settle(evidence, may_have_cost=_may_have_cost(evidence, self._grader.blobs))
        return evidence

    async def _grade(self, ungraded: TrialRecord) -> None:
        trial = ungraded.trial
        # What a resumed run's earlier attempt left goes only now, since a limit may keep it from getting this far.
        remove(self._folder.trial_folder(trial) / "outputs")
        case, spec = self._plan.cases[trial.case_id], self._plan.specs[trial.spec]
        record = await self._grader.grade(ungraded, case, spec, self._folder, self._rate_limiter, self._note)
        self.records[trial.id] = record
        self._budget.book(record.judge_usage[len(ungraded.judge_usage) :])
        self._done += 1
        for listener in self._listeners:
            listener.trial_graded(record, self._done, self._total)
        self._stop_if_useless(record)

    def _stop_if_useless(self, record: TrialRecord) -> None:
        broken = record.broken
        # A fault in stored evidence says nothing of the provider today. That of its judge does.
        is_old = record.trial.id in self._plan.stored and record.evidence.broken
        if broken and broken.cause == "skill_not_offered" and record.trial.arm != PREVIOUS:
            self._not_offered = broken
        if broken and broken.fatal and not is_old:
            self._abort(Stop("fatal_error", broken.message), record.evidence.broken)
        if broken and broken.is_outage and not is_old:
            self._rate_limiter.trial_lost()
            self._leave_out(self._rate_limiter.given_up)
        if stop := self._policy.stop_if(self.records.values()):
            self._abort(stop)

    async def _may_start_agent(self) -> bool:
        await self._rate_limiter.wait(self._note)
        stop = self._rate_limiter.given_up or self._budget.reserve_run()
        self._leave_out(stop)
        return not stop

    def _takes_outage_retry(self, trial: Trial, evidence: Evidence) -> bool:
        """A provider that was silent or failing for a trial's whole time is not given that time again."""
        if not (evidence.broken and self._outage_retries):
            return False
        if not (evidence.broken.is_outage or evidence.broken.cause in ("worker", "suspended")):
            return False
        limit = self._plan.specs[trial.spec].timeout_seconds or math.inf
        if evidence.broken.cause == "provider" and evidence.exit_code is None and (evidence.seconds or 0) > limit / 2:
            return False
        self._outage_retries -= 1
        return True

    def _leave_out(self, stop: Stop | None) -> None:
        """Some trials will not be run. Those under way go on."""
        self.stop = self.stop or stop

    def _abort(self, stop: Stop, fatal: Broken | None = None) -> None:
        """Ends the trials under way too."""
        if not self._scope.cancel_called:
            self.stop, self.fatal = stop, fatal
            self._scope.cancel()

    def _count_agent(self) -> None:
        self._folder.count_agent()
        self.agents_started += 1

    def _tell_started(self, trial: Trial) -> None:
        for listener in self._listeners:
            listener.trial_started(trial)

    def _note(self, message: str) -> None:
        for listener in self._listeners:
            listener.note(message)


def _may_have_cost(evidence: Evidence, blobs: Blobs) -> bool:
    if not evidence.broken:
        return True
    if evidence.broken.cause == "worker":
        return evidence.agent_runs > 0
    return any(entry.role in ("assistant", "tool_call") for entry in StoredEvidence(evidence, blobs).transcript)


def _with_totals(earlier: Evidence | None, latest: Evidence) -> Evidence:
    """Only the last attempt is graded, but all were paid for."""
    if earlier is None:
        return latest
    return latest.replace(
        agent_runs=earlier.agent_runs + latest.agent_runs,
        simulator_usage=earlier.simulator_usage + latest.simulator_usage,
        discarded=earlier.usages,
    )
