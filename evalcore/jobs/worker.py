"""The process that does a job. It reads its request from stdin, so that no key lands on disk or in its arguments."""

import pickle
import signal
import sys
import traceback
from pathlib import Path

from evalcore.advice import Message
from evalcore.errors import MissingFromEnvironment, SkilltrialError, explain
from evalcore.jobs.events import EventWriter
from evalcore.jobs.kinds import KINDS
from evalcore.records.untrusted import WITH_ADVICE
from evalcore.store.jobs import CANCEL_SIGNAL, Job, Outcome


class _Progress(EventWriter):
    def __init__(self, job: Job) -> None:
        super().__init__(job.events)
        self._job = job
        self._may_finish = False

    def on_cancel(self, *_: object) -> None:
        in_trials = signal.getsignal(signal.SIGTERM) not in (signal.SIG_DFL, signal.default_int_handler)
        if in_trials:
            signal.raise_signal(signal.SIGTERM)
        elif not self._may_finish:
            raise KeyboardInterrupt

    def trial_started(self, trial_id: str) -> None:
        # No signal gets here from a caller in another container, which leaves only the mark.
        if self._job.cancelled:
            signal.raise_signal(signal.SIGTERM)
        self._may_finish = self._may_finish or KINDS[self._job.record.kind].free_after_trials
        super().trial_started(trial_id)


def work(folder: Path) -> None:
    job = Job(folder)
    # While trials run, the runner takes the signal. Before that, it unwinds the work as Ctrl-C would.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    progress = _Progress(job)
    signal.signal(CANCEL_SIGNAL, progress.on_cancel)
    try:
        skill, request = pickle.load(sys.stdin.buffer)
        result = KINDS[job.record.kind].work(skill, request, progress)
        outcome = Outcome(result=result.model_dump(mode="json", context=WITH_ADVICE))
    except KeyboardInterrupt:
        return
    except MissingFromEnvironment as error:
        outcome = Outcome(error=str(error), message=error.message.to_json(), missing=error.variables)
    except SkilltrialError as error:
        outcome = Outcome(error=str(error), message=error.message.to_json())
    except Exception as error:
        traceback.print_exc()
        message = Message(explain(error), f"\nThe details are in {job.log}.")
        outcome = Outcome(error=str(message), message=message.to_json())
    for number in (CANCEL_SIGNAL, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    job.finish(outcome)
