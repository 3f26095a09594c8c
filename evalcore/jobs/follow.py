"""Follows a job for the length of one call, and answers for it."""

import math
import os
import time

from evalcore.advice import Advice, Message
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.events import Progress
from evalcore.jobs.events import EventReader
from evalcore.jobs.kinds import KINDS, Result
from evalcore.records.run import Stop
from evalcore.store.jobs import Job
from evalcore.text import read_text
from evalcore.wording import quote

WAIT_VARIABLE = "SKILLTRIAL_WAIT_SECONDS"
# With a program's start-up, this stays under the shortest time that any agent allows a call.
USUAL_WAIT = 40.0
_POLL_SECONDS = 0.05
_FOLLOW_OR_END = Message("Follow it with `", Advice("wait"), "`, or end it with `", Advice("cancel"), "`.")


class Follower(Progress):
    """A caller that can lose interest while the job is quiet."""

    def check_wanted(self) -> None:
        """Raises to stop following. The job goes on."""


def wait_seconds() -> float:
    written = os.environ.get(WAIT_VARIABLE) or str(USUAL_WAIT)
    try:
        seconds = float(written)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise SkilltrialError(f"{WAIT_VARIABLE} is {quote(written)}. Set it to a number of seconds, or unset it.")
    return seconds


def follow(job: Job, progress: Progress, deadline: float, *, from_start: bool = False) -> Result:
    """The job's result, or where it stands at the deadline, which is by time.monotonic. Raises its refusal."""
    events = EventReader(job.events)
    if not from_start:
        events.skip_to_now(progress)
    while (running := job.running) and time.monotonic() < deadline:
        events.relay(progress)
        if isinstance(progress, Follower):
            progress.check_wanted()
        time.sleep(_POLL_SECONDS)
    events.relay(progress)
    outcome = job.outcome
    if outcome is None:
        return _without_result(job, events, running=running)
    if outcome.error is None:
        return KINDS[job.record.kind].result.model_validate(outcome.result)
    message = Message.from_json(outcome.message or [outcome.error])
    raise MissingFromEnvironment(message, *outcome.missing) if outcome.missing else SkilltrialError(message)


def _without_result(job: Job, events: EventReader, *, running: bool) -> Result:
    record = job.record
    kind = KINDS[record.kind]
    if running:
        doing = "stopping" if job.cancelled else "still running"
        words: str = Message(f"{job.id} is {doing}. {events.position} ", _FOLLOW_OR_END)
        fields = {"state": "running", "job_id": job.id, kind.words: words}
    else:
        stop = _why_stopped(job)
        words = f"{job.id} left no result. {events.position}"
        # Before this job has a run, resuming would take up an older one.
        words += f" Trials that ended are kept. {kind.way_on}" if events.run and kind.way_on else ""
        fields = {
            "state": "stopped",
            "reason": stop.reason,
            "stop_cause": stop.cause,
            kind.words: words,
            **kind.if_stopped,
        }
    # Of several runs, no one is the job's.
    fields |= events.run if record.kind == "run" else {}
    agent_runs = {"executed": events.agents_started, "reused": 0}
    return kind.result.model_validate({**record.blank, **fields, "agent_runs": agent_runs})


def _why_stopped(job: Job) -> Stop:
    if job.cancelled:
        return Stop("interrupted", "The job was cancelled.")
    said = read_text(job.log).strip().rpartition("\n")[2] if job.log.exists() else ""
    cause = f"Its last words, in {job.log}: {quote(said)}." if said else "It was killed, or the machine restarted."
    return Stop("unfinished", f"The job's process ended before its work did. {cause}")
