"""Starts, follows and cancels jobs. Each call returns within about 40 s, with `state: running` if the job goes on."""

import pickle
import time
from pathlib import Path
from typing import TypeVar, cast

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.jobs.follow import follow, wait_seconds
from evalcore.jobs.kinds import KINDS, Result, SkillPath
from evalcore.records.patch import PatchRequest, PatchResult
from evalcore.records.review import ReviewRequest, ReviewResult
from evalcore.records.summary import AgentRuns, Spent, Summary
from evalcore.review.source import is_git_url, store_for
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.store.jobs import Job, JobRecord, jobs_in, new_job
from evalcore.store.runs import Store
from evalcore.suite.locate import locate
from evalcore.wording import listing, printable, quote

Answer = TypeVar("Answer", bound=Result)
_SILENT = Progress()


def start_run(skill: SkillPath, options: RunOptions, progress: Progress = _SILENT) -> Summary:
    deadline = _deadline()
    suite, _ = load_runnable(skill, options.cases, options.exclude_cases)
    blank = Summary(
        state="running",
        reason=None,
        run_id=None,
        dir=None,
        skill=printable(suite.skill_name),
        engine=", ".join(options.all_engines) or suite.settings.engine.name,
        model=options.model,
        conclusion="",
        agent_runs=AgentRuns(executed=0, reused=0),
        arms={},
        lift=None,
        lift_over_sentence=None,
        errors=(),
        spent=Spent(),
        warnings=(),
    )
    return _start("batch" if options.several else "run", skill, options, blank, progress, deadline)


def start_patch(skill: SkillPath, request: PatchRequest, progress: Progress = _SILENT) -> PatchResult:
    deadline = _deadline()
    # Refused here, so that no store is made beside a folder that was named by mistake.
    locate(skill).require_skill()
    return _start("patch", skill, request, PatchResult(state="running"), progress, deadline)


def start_review(skill: SkillPath, request: ReviewRequest, progress: Progress = _SILENT) -> ReviewResult:
    return _start("review", skill, request, ReviewResult(state="running"), progress, _deadline())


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


def running_jobs(skill: SkillPath, *, output_dir: str | Path | None = None) -> list[str]:
    """Newest first."""
    return [job.id for job in jobs_in(_store(skill, output_dir)) if job.running]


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
    job = new_job(_store(skill, request.output_dir))
    try:
        job.start(JobRecord(kind=kind, blank=blank.model_dump(mode="json")), pickle.dumps((skill, request)))
        return cast(Answer, follow(job, progress, deadline, from_start=True))
    except KeyboardInterrupt:
        # Ctrl-C does not reach the worker, and whoever pressed it wants the spending to stop.
        job.cancel()
        return cast(Answer, follow(job, progress, _deadline()))


def _find(skill: SkillPath, job_id: str | None, output_dir: str | Path | None) -> Job:
    store = _store(skill, output_dir)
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


def _store(skill: SkillPath, output_dir: str | Path | None) -> Store:
    if is_git_url(str(skill)):
        return Store.of_skill(Path.cwd(), output_dir) if output_dir else store_for(str(skill))
    return Store.of_skill(locate(skill).root, output_dir)


def _deadline() -> float:
    return time.monotonic() + wait_seconds()
