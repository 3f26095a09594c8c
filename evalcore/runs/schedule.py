"""Works through a plan. It decides which trials run, how many at a time, and when to stop."""

import signal
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

import anyio

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TrialRecord
from evalcore.records.trial import CONTROL_ARMS, Trial
from evalcore.runs.attempts import Attempts
from evalcore.runs.limits import Policy
from evalcore.runs.listeners import Listener
from evalcore.runs.plan import Plan
from evalcore.store import open_files
from evalcore.store.runs import RunFolder
from evalcore.store.snapshot import remove
from evalcore.trial.grade import Grader
from evalcore.trial.rate_limiter import POLL_SECONDS, stop_signals
from evalcore.trial.run_trial import Executor, new_evidence

INTERRUPTED = "The run was interrupted."
_FILES_OF_A_TRIAL = 20


class Schedule:
    """Afterwards `records` has the stored trials, `reason` why the run stopped early, and `agents_started` its cost.

    `executor` is None for a plan that needs no agent. `earlier` are the trials that a resumed run has stored: one
    that is given again is attempted anew if the agent's part broke, and otherwise only graded.
    """

    def __init__(
        self,
        run: RunFolder,
        plan: Plan,
        policy: Policy,
        executor: Executor | None,
        grader: Grader,
        progress: Progress,
        listeners: Sequence[Listener] = (),
        earlier: Iterable[TrialRecord] = (),
    ) -> None:
        self._run, self._plan, self._policy, self._grader = run, plan, policy, grader
        self._attempts = Attempts(run, plan, policy, executor, progress)
        self._progress, self._listeners = progress, listeners
        self._total = 0
        self._ended = 0
        self._not_offered: str | None = None
        self.records = {record.trial.id: record for record in earlier}
        self._started_before = run.record.stopped_agents + self._recorded_runs()
        # A run can be known to be partial before it begins.
        self.reason = run.record.reason

    @property
    def agents_started(self) -> int:
        return self._attempts.agents_started

    async def run(self, rounds: Iterable[Sequence[Trial]]) -> None:
        """Each round is taken once the one before has ended, so it can depend on `records`."""
        open_files.allow_more(_FILES_OF_A_TRIAL * self._policy.parallelism)
        with self._run.claimed(), ExitStack() as stack:
            async with anyio.create_task_group() as everything:
                self._scope = everything.cancel_scope
                if threading.current_thread() is threading.main_thread():
                    signals = stack.enter_context(anyio.open_signal_receiver(*stop_signals()))
                    everything.start_soon(self._stop_on, signals)
                else:
                    everything.start_soon(self._stop_when_interrupted)
                for trials in rounds:
                    await self._round(trials)
                    if self.reason:
                        break
                self._scope.cancel()
            self._save_ending()

    async def _round(self, trials: Sequence[Trial]) -> None:
        self._total += len(trials)
        self._progress.advance("Trials", self._ended, self._total)
        # Stored evidence is graded first: it costs nothing, and a broken judge then shows before more is spent.
        waiting = iter(sorted(trials, key=self._plan.needs_agent))
        async with anyio.create_task_group() as workers:
            for _ in range(min(self._policy.parallelism, len(trials))):
                workers.start_soon(self._work, waiting)

    def _recorded_runs(self) -> int:
        return sum(trial.evidence.agent_runs for trial in self.records.values() if not trial.reused_from)

    def _save_ending(self) -> None:
        ending = {
            "state": "stopped" if self.reason else "finished",
            "reason": self.reason,
            "ended_at": datetime.now(UTC),
            "stopped_agents": self._started_before + self.agents_started - self._recorded_runs(),
        }
        self._run.save(self._run.record.replace(**ending))

    async def _stop_on(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for _ in signals:
            self._abort(INTERRUPTED)

    async def _stop_when_interrupted(self) -> None:
        """Signals reach only the main thread."""
        while not self._policy.rate_limiter.interrupted.is_set():  # noqa: ASYNC110
            await anyio.sleep(POLL_SECONDS)
        self._abort(INTERRUPTED)

    def _abort(self, reason: str) -> None:
        if not self._scope.cancel_called:
            self.reason = reason
            self._scope.cancel()

    async def _work(self, trials: Iterator[Trial]) -> None:
        for trial in trials:
            await anyio.lowlevel.checkpoint()
            try:
                async with self._policy.rate_limiter.slot():
                    await self._settle(trial)
            except (OSError, SkilltrialError) as error:
                self._abort(f"Trial {trial.id} could not go on: {error}")

    async def _settle(self, trial: Trial) -> None:
        stored, earlier = self._plan.stored.get(trial.id), self.records.get(trial.id)
        case, spec = self._plan.cases[trial.case_id], self._plan.specs[trial.spec]
        if stored and (why := self._policy.budget.used_up()) and self._grader.open_questions(stored.evidence, case):
            self.reason = self.reason or why
            return
        if not self._plan.needs_agent(trial):
            self._begin(trial)
        if earlier and not earlier.evidence.broken:
            record = earlier
        elif stored:
            record = TrialRecord(trial=trial, evidence=stored.evidence, reused_from=stored.run_id)
        elif refusal := self._plan.refused.get(trial.case_id):
            record = TrialRecord(trial=trial, evidence=new_evidence(broken=refusal))
        elif self._not_offered and trial.arm in CONTROL_ARMS:
            self.reason = self.reason or f"The control trials were not worth running. {self._not_offered}"
            return
        elif evidence := await self._execute(trial, earlier.evidence if earlier else None):
            record = TrialRecord(trial=trial, evidence=evidence)
        else:
            return
        if earlier:
            # Not sooner, since a limit may keep a resumed run from getting to this trial.
            remove(self._run.trial_folder(trial) / "outputs")
        booked_before = len(record.judge_usage)
        record = await self._grader.grade(record, case, spec, self._run, self._policy.rate_limiter, self._progress.note)
        self.records[trial.id] = record
        self._policy.budget.book(record.judge_usage[booked_before:])
        self._ended += 1
        self._progress.trial_ended(trial.id, record.status, self._ended, self._total)
        self._progress.advance("Trials", self._ended, self._total)
        for listener in self._listeners:
            listener.trial_graded(record)
        self._stop_if_useless(record, old_fault=bool(stored and stored.evidence.broken))

    def _stop_if_useless(self, record: TrialRecord, *, old_fault: bool) -> None:
        """A fault in stored evidence says nothing of the provider today. That of its judge does."""
        if record.broken and record.broken.cause == "skill_not_offered":
            self._not_offered = record.broken.message
        if record.broken and record.broken.fatal and not old_fault:
            self._abort(record.broken.message)
        if record.broken and record.broken.is_outage and not old_fault:
            self._policy.rate_limiter.trial_lost()
            self.reason = self.reason or self._policy.rate_limiter.given_up
        if reason := self._policy.stop_if(self.records.values()):
            self._abort(reason)

    async def _execute(self, trial: Trial, earlier: Evidence | None) -> Evidence | None:
        def keep(evidence: Evidence) -> None:
            # Stored before it is graded, so that stopping now loses nothing that was paid for.
            self.records[trial.id] = TrialRecord(trial=trial, evidence=evidence)
            self._run.save_trial(self.records[trial.id])

        last = await self._attempts.make(trial, earlier, lambda: self._begin(trial), keep)
        self.reason = self.reason or self._attempts.refused
        return last

    def _begin(self, trial: Trial) -> None:
        for listener in self._listeners:
            listener.trial_began(trial)
