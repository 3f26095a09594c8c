"""Several runs of one command: a skill's in turn, and skills side by side under one limit on the trials."""

import math
import threading
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from typing import TypeVar

import anyio

from evalcore.events import Progress
from evalcore.records.run import Stop
from evalcore.runs.event_loop import run_on_loop
from evalcore.runs.limits import Limits
from evalcore.runs.run import Run, RunOutcome

Answer = TypeVar("Answer")


async def in_turn(runs: Sequence[Run], execute: Callable[[Run], Awaitable[RunOutcome]]) -> list[RunOutcome]:
    """A run that would only stop as an earlier one did is not started."""
    outcomes: list[RunOutcome] = []
    for run in runs:
        stop = _why_not(run, outcomes)
        outcomes.append(run.as_not_started(stop) if stop else await execute(run))
        _note_if_shut_out(run, outcomes[-1])
    return outcomes


def side_by_side(
    work: Sequence[tuple[str, Callable[[Progress], Awaitable[Answer]]]],
    limits: Limits,
    *,
    trials_at_once: int,
    trials: int,
    progress: Progress,
) -> list[Answer]:
    """`work` has each skill's label, and what to do with a `Progress` under that label. `trials` is their total."""
    limits.slot = anyio.Semaphore(trials_at_once)
    # One skill more than would fill the slots, so that they stay full while a skill's last trials end.
    skills_at_once = math.ceil(trials_at_once * len(work) / max(trials, len(work))) + 1
    tally = _Tally(progress, trials)
    return run_on_loop([partial(task, _Labelled(label, tally)) for label, task in work], limits, skills_at_once)


def _why_not(run: Run, earlier: Sequence[RunOutcome]) -> Stop | None:
    """What stopped an engine on one model would stop it there again, but need not stop another."""
    limits = run.policy.limits
    if limits.interrupted:
        return limits.interrupted
    for outcome in earlier:
        then = outcome.results.run
        if outcome.stop and (then.skill_path, then.engine) == (run.record.skill_path, run.record.engine):
            return outcome.stop
    if not run.plan.to_execute:
        return None
    return limits.shut_out.get(_way_to_model(run)) or limits.exhausted()


def _note_if_shut_out(run: Run, outcome: RunOutcome) -> None:
    """Other skills with the same key and endpoint would fare alike. A simulated user's fault may be this suite's."""
    shut_out = outcome.fatal and outcome.fatal.cause in ("credentials", "unreachable")
    if shut_out and outcome.stop and not run.suite.settings.user_simulator:
        run.policy.limits.shut_out[_way_to_model(run)] = outcome.stop


def _way_to_model(run: Run) -> Hashable:
    return run.record.engine.model_dump_json(), run.record.environment, run.harness and run.harness.secrets


class AcrossRuns(Progress):
    """Counts the trials of runs that go in turn as one task. `current` is the place of the one that is running."""

    def __init__(self, progress: Progress, runs: Sequence[Run]) -> None:
        self._progress = progress
        self._done = [0 for _ in runs]
        self._totals = [len(run.plan.trials) for run in runs]
        self.current = 0

    def advance(self, task: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        self._done[self.current], self._totals[self.current] = done, total
        self._progress.advance(task, sum(self._done), sum(self._totals))

    def note(self, message: str) -> None:
        self._progress.note(message)

    def run_started(self, run_id: str, folder: str) -> None:
        self._progress.run_started(run_id, folder)

    def trial_started(self, trial_id: str) -> None:
        self._progress.trial_started(trial_id)

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        self._progress.trial_ended(trial_id, status, done, total)


class _Tally:
    """One count of all skills' trials. Reviews also report from the threads in which they fetch and scan."""

    def __init__(self, progress: Progress, total: int) -> None:
        self.progress, self.total, self.done = progress, total, 0
        self.lock = threading.Lock()
        progress.advance("Trials", 0, total)


class _Labelled(Progress):
    def __init__(self, label: str, tally: _Tally) -> None:
        self._label, self._tally = label, tally

    def note(self, message: str) -> None:
        with self._tally.lock:
            self._tally.progress.note(f"{self._label}: {message}")

    def trial_started(self, trial_id: str) -> None:
        with self._tally.lock:
            self._tally.progress.trial_started(f"{self._label}: {trial_id}")

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        tally = self._tally
        with tally.lock:
            tally.done += 1
            tally.progress.trial_ended(f"{self._label}: {trial_id}", status, tally.done, tally.total)
            tally.progress.advance("Trials", tally.done, tally.total)
