"""Starts, follows and cancels jobs. Each call returns within about 40 s, with `state: running` if the job goes on."""

import math
import os
import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from evalcore.advice import Advice, FromAgent, Message
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.events import Progress
from evalcore.jobs.events import EventReader
from evalcore.jobs.kinds import KINDS, Result, SkillPath
from evalcore.records.ablation import AblationResult
from evalcore.records.library import LibraryResult
from evalcore.records.patch import PatchRequest, PatchResult
from evalcore.records.review import ReviewRequest, ReviewResult
from evalcore.records.run import Stop
from evalcore.records.summary import AgentRuns, Spent, Summary
from evalcore.review.git import is_git_url
from evalcore.review.source import store_for
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.store.jobs import Job, JobRecord, jobs_in, new_job, store_of_source
from evalcore.store.runs import Store
from evalcore.suite.locate import locate
from evalcore.suite.repository import skills_to_run
from evalcore.text import read_text
from evalcore.wording import listing, printable, quote

Answer = TypeVar("Answer", bound=Result)
_SILENT = Progress()
WAIT_VARIABLE = "SKILLTRIAL_WAIT_SECONDS"
# With a program's start-up, this stays under the shortest time that any agent allows a call.
USUAL_WAIT = 40.0
_POLL_SECONDS = 0.05
_FOLLOW_OR_END = Message(
    "To follow it, ", Advice("wait", verb="call"), ". To end it, ", Advice("cancel", verb="call"), "."
)


def start_run(skill: SkillPath, options: RunOptions, progress: Progress = _SILENT) -> Summary:
    deadline = _deadline()
    # The job itself tells of the skills that are left out.
    skills: Sequence[SkillPath] = skills_to_run(skill, _SILENT.note) or [skill]
    suites = [load_runnable(each, options.cases, options.exclude_cases)[0] for each in skills]
    blank = Summary(
        state="running",
        reason=None,
        run_id=None,
        dir=None,
        skill=printable(listing(suite.skill_name for suite in suites)),
        engine=", ".join(options.all_engines or dict.fromkeys(suite.settings.engine.name for suite in suites)),
        model=", ".join(options.all_models) or None,
        conclusion="",
        agent_runs=AgentRuns(executed=0, reused=0),
        arms={},
        lift=None,
        lift_over_sentence=None,
        errors=(),
        spent=Spent(),
        warnings=(),
    )
    return _start("batch" if options.several or len(skills) > 1 else "run", skill, options, blank, progress, deadline)


def start_patch(skill: SkillPath, request: PatchRequest, progress: Progress = _SILENT) -> PatchResult:
    deadline = _deadline()
    # Refused here, so that no store is made beside a folder that was named by mistake.
    locate(skill).require_skill()
    return _start("patch", skill, request, PatchResult(state="running"), progress, deadline)


def start_ablation(skill: SkillPath, options: RunOptions, progress: Progress = _SILENT) -> AblationResult:
    deadline = _deadline()
    locate(skill).require_skill()
    return _start("ablation", skill, options, AblationResult(state="running"), progress, deadline)


def start_review(skill: SkillPath, request: ReviewRequest, progress: Progress = _SILENT) -> ReviewResult:
    if not request.has_tasks:
        # No agent starts, and a job would take the place of the review's own in `wait`.
        return cast(ReviewResult, KINDS["review"].work(skill, request, progress))
    return _start("review", skill, request, ReviewResult(state="running"), progress, _deadline())


def start_library(sources: Sequence[str], options: RunOptions, progress: Progress = _SILENT) -> LibraryResult:
    """The job is found again by the first source."""
    from evalcore.commands.library import named_sources

    named = named_sources(sources)
    blank = LibraryResult(state="running", spent=Spent())
    return _start("library", named[0], replace(options, among=named), blank, progress, _deadline())


def wait(
    skill: SkillPath, job_id: str | None = None, progress: Progress = _SILENT, *, output_dir: str | Path | None = None
) -> Result:
    """What the call that started the job would have answered. Without an id: one that runs, or the last to end."""
    return follow(_find(skill, job_id, output_dir), progress, _deadline())


def cancel(
    skill: SkillPath, job_id: str | None = None, progress: Progress = _SILENT, *, output_dir: str | Path | None = None
) -> Result:
    """Ends the job and gives its partial result. One that is already over is left as it is."""
    deadline = _deadline()
    job = _find(skill, job_id, output_dir)
    job.cancel()
    return follow(job, progress, deadline)


def _start(
    kind: str,
    skill: SkillPath,
    request: RunOptions | PatchRequest | ReviewRequest,
    blank: Answer,
    progress: Progress,
    deadline: float,
) -> Answer:
    if request.dry_run:
        return cast(Answer, KINDS[kind].work(skill, request, progress))
    job = new_job(
        store_of_source(str(skill), request.output_dir) if kind == "library" else _store(skill, request.output_dir)
    )
    try:
        job.start(JobRecord(kind=kind, blank=blank.model_dump(mode="json")), pickle.dumps((skill, request)))
        return cast(Answer, follow(job, progress, deadline, from_start=True))
    except KeyboardInterrupt:
        # Ctrl-C does not reach the worker, and whoever pressed it wants the spending to stop.
        job.cancel()
        return cast(Answer, follow(job, progress, _deadline()))


def _find(skill: SkillPath, job_id: str | None, output_dir: str | Path | None) -> Job:
    store = _store_with_jobs(skill, output_dir)
    jobs = {job.id: job for job in jobs_in(store)}
    if not jobs:
        raise SkilltrialError(f"There is no job in {store.root}. Give the skill with which the job was started.")
    if job_id is None:
        # A call that was refused while a job ran is the newer job, and must not stand in for that job's result.
        running = next((job for job in jobs.values() if job.running), None)
        return running or max(jobs.values(), key=lambda job: job.last_active)
    job = jobs.get(job_id) or jobs.get(f"job-{job_id}")
    if job is None:
        raise SkilltrialError(f"There is no job {quote(job_id)}. The latest are: {listing(jobs, 5)}.")
    return job


def _store_with_jobs(skill: SkillPath, output_dir: str | Path | None) -> Store:
    """A folder may have been run both as a skill and as a library. Then it is the one with the livelier job."""
    of_library = store_of_source(str(skill or "."), output_dir)
    if not any(jobs_in(of_library)):
        return _store(skill, output_dir)
    stores = [of_library]
    with suppress(SkilltrialError):
        stores.append(_store(skill, output_dir))
    return max(stores, key=lambda store: max(((job.running, job.last_active) for job in jobs_in(store)), default=()))


def _store(skill: SkillPath, output_dir: str | Path | None) -> Store:
    if is_git_url(str(skill)):
        return Store.of_skill(Path.cwd(), output_dir) if output_dir else store_for(str(skill))
    return Store.of_skill(locate(skill).root, output_dir)


def _deadline() -> float:
    return time.monotonic() + wait_seconds()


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
        if events.run and kind.way_on:
            words = Message(words, " Trials that ended are kept. ", kind.way_on)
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
    last_words = Message(f"Its last words, in {job.log}: ", FromAgent(quote(said)), ".")
    cause = last_words if said else "It was killed, or the machine restarted."
    return Stop("unfinished", Message("The job's process ended before its work did. ", cause))
