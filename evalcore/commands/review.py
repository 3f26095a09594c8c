"""`review` and `publish`."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from evalcore.errors import SkilltrialError, explain
from evalcore.events import Progress
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.review import ReviewBatch, ReviewRequest, ReviewResult
from evalcore.records.run import INTERRUPTED, Stop
from evalcore.records.summary import AgentRuns
from evalcore.reports.files import formats_of, report_writer
from evalcore.reports.page import with_page
from evalcore.review import formulas
from evalcore.review.publish import publish_review
from evalcore.review.reviewing import ExecuteRun, review
from evalcore.review.runs import AT_ONCE
from evalcore.review.source import name_of
from evalcore.runs.batch import total_estimate, total_spent
from evalcore.runs.limits import Budget, Limits, RetryPolicy
from evalcore.runs.run import Run, RunOutcome, WriteReports
from evalcore.runs.several import side_by_side
from evalcore.store.reviews import ReviewFolder
from evalcore.store.runs import without_stores
from evalcore.wording import count, printable


def review_skill(
    skill: str | Path, request: ReviewRequest, progress: Progress | None = None, *, shared: Limits | None = None
) -> ReviewResult:
    """`skill` is a folder or a git URL. Raises SkilltrialError, before any agent has started, if it cannot be done.

    `shared` are limits to keep in place of the request's.
    """

    def execute(run: Run, told: Progress) -> RunOutcome:
        return run.execute_alone(told, write_reports=_report_writer(run))

    return _review(skill, request, progress or Progress(), shared or _limits_of(request), execute)


def review_skills(
    skills: Sequence[str | Path], request: ReviewRequest, progress: Progress | None = None
) -> ReviewBatch:
    """Under one limit on concurrency and on spending. A skill that cannot be reviewed stops no other.

    `{name}` in the request's suite stands for the name of each skill's folder.
    """
    if request.waivers or request.notes or request.path:
        raise SkilltrialError(
            "--waive, --note and --path concern one skill. Put waivers and notes in each suite, and a path in each URL."
        )
    if not request.has_tasks:
        raise SkilltrialError(
            "To review several skills, give --suite. {name} in its path stands for each skill's name."
        )
    at_once, limits = _trials_at_once(request), _limits_of(request)
    named = dict.fromkeys(map(str, without_stores(skills)))
    turns = anyio.Lock()
    work = [(name_of(skill), partial(_review_beside_others, skill, request, limits, turns)) for skill in named]
    trials = 0 if request.dry_run else formulas.RUNS * len(work)
    progress = progress or Progress()
    if trials:
        largest = RetryPolicy().largest_runs(formulas.RUNS) * len(work)
        most = min(largest, request.max_runs) if request.max_runs is not None else largest
        progress.note(
            f"{count(len(work), 'review')} of {formulas.RUNS} agent runs each, up to {at_once} at a time. "
            f"With retries after outages, at most {most:,} in all."
        )
    reviews = side_by_side(work, limits, trials_at_once=at_once, trials=trials, progress=progress)
    return _summed_up(reviews, request)


def publish(path: str | Path) -> ReviewResult:
    """`path` is a review's folder or its review.json, or a reviewed skill's folder."""
    return _with_page(publish_review(path))


def outcome_of(review: ReviewResult) -> str:
    if review.verdict:
        return formulas.VERDICT_NAMES[review.verdict]
    return "Unsafe" if review.badge == "unsafe" else "planned" if review.state == "planned" else "without a verdict"


def _review(
    skill: str | Path, request: ReviewRequest, progress: Progress, limits: Limits, execute: ExecuteRun
) -> ReviewResult:
    if request.model_assessment is None and os.path.exists(skill):
        locate_after_patches(skill)
    return _with_page(review(skill, request, progress, limits, execute))


def _with_page(result: ReviewResult) -> ReviewResult:
    from evalcore.review.site.preview import write_preview

    if result.dir is None or result.state == "planned":
        return result
    return with_page(result, partial(write_preview, ReviewFolder(Path(result.dir))))


async def _review_beside_others(
    skill: str, request: ReviewRequest, limits: Limits, turns: anyio.Lock, progress: Progress
) -> ReviewResult:
    """Fetching and scanning block, so they have a thread, which hands the review's runs back to the event loop."""

    async def in_its_turn(run: Run, told: Progress) -> RunOutcome:
        # One run takes all that such an engine can serve. The trials of another would run out of time in its queue.
        is_limited = run.harness and run.harness.engine.capabilities.most_at_once
        async with turns if is_limited else nullcontext():
            return await run.execute(told, (), _report_writer(run))

    def execute(run: Run, told: Progress) -> RunOutcome:
        return from_thread.run(in_its_turn, run, told)

    name = name_of(skill)
    own = request.replace(suite=request.suite and request.suite.replace("{name}", name))
    if not (stop := limits.exhausted()):
        try:
            # With a limiter of its own, since waiting reviews must not take the threads that their trials need.
            return await to_thread.run_sync(
                _review, skill, own, progress, limits, execute, limiter=anyio.CapacityLimiter(1)
            )
        except (SkilltrialError, OSError) as error:
            stop = Stop("failure", printable(explain(error)))
            progress.note(stop.reason)
    return ReviewResult(state="stopped", skill=name, reason=stop.with_way_on, stop_cause=stop.cause)


def _summed_up(reviews: Sequence[ReviewResult], request: ReviewRequest) -> ReviewBatch:
    outcomes = ", ".join(f"{times} {outcome}" for outcome, times in Counter(map(outcome_of, reviews)).items())
    estimates = [each.estimate for each in reviews if each.estimate]
    batch = ReviewBatch(
        state=reviews[0].state,
        assessment=f"{outcomes}.",
        agent_runs=AgentRuns(executed=sum(each.agent_runs.executed for each in reviews), reused=0),
        spent=total_spent([each.spent for each in reviews if each.run_id]),
        estimate=total_estimate(estimates, request.max_runs) if request.dry_run else None,
        reviews=tuple(reviews),
    )
    stopped = [each for each in reviews if each.reason]
    if any(each.stop_cause == "interrupted" for each in stopped):
        return batch.replace(state="stopped", reason=INTERRUPTED.reason, stop_cause=INTERRUPTED.cause)
    if stopped:
        reason = f"{count(len({each.reason for each in stopped}), 'cause')} left reviews unfinished."
        return batch.replace(state="stopped", reason=reason, stop_cause=stopped[0].stop_cause)
    return batch


def _report_writer(run: Run) -> WriteReports:
    """A regrade writes the formats that `skilltrial regrade` would. The page is the review's own."""
    return report_writer(formats_of(run.suite, ()) if run.record.kind == "regrade" else (), page=False)


def _limits_of(request: ReviewRequest) -> Limits:
    """A regrade has none, since one that stopped halfway would take the place of a complete run."""
    return Limits(None if request.regrade else Budget(request.max_runs, request.max_tokens, request.max_cost))


def _trials_at_once(request: ReviewRequest) -> int:
    if request.parallelism or request.executor != "ray":
        return request.parallelism or AT_ONCE
    from evalcore.runs.ray.harness import cluster_size

    return cluster_size()
