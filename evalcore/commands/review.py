"""Reviews many skills under one limit on concurrency and on spending. One that cannot be reviewed stops no other."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from evalcore.errors import SkilltrialError, explain
from evalcore.events import Progress
from evalcore.records.review import ReviewBatch, ReviewRequest, ReviewResult
from evalcore.records.summary import AgentRuns
from evalcore.review import formulas
from evalcore.review.reviewing import review_skill
from evalcore.review.runs import AT_ONCE
from evalcore.review.source import name_of
from evalcore.runs.batch import total_estimate
from evalcore.runs.limits import Budget, Policy
from evalcore.runs.ray.harness import cluster_size
from evalcore.runs.schedule import INTERRUPTED
from evalcore.runs.side_by_side import side_by_side, without_stores
from evalcore.trial.rate_limiter import RateLimiter
from evalcore.wording import count


def review_skills(
    skills: Sequence[str | Path], request: ReviewRequest, progress: Progress | None = None
) -> ReviewBatch:
    """`{name}` in the request's suite stands for the name of each skill's folder."""
    if request.waivers or request.notes or request.path:
        raise SkilltrialError(
            "--waive, --note and --path concern one skill. Put waivers and notes in each suite, and a path in each URL."
        )
    at_once = request.parallelism or (cluster_size() if request.executor == "ray" else AT_ONCE)
    shared = Policy(
        budget=Budget(request.max_runs, request.max_tokens, request.max_cost), rate_limiter=RateLimiter(at_once)
    )
    named = dict.fromkeys(map(str, without_stores(skills)))
    work = [(name_of(skill), partial(_review, skill, request, shared)) for skill in named]
    trials = 0 if request.dry_run else formulas.RUNS * len(work)
    progress = progress or Progress()
    if trials:
        largest = shared.largest_runs(formulas.RUNS) * len(work)
        most = min(largest, request.max_runs) if request.max_runs is not None else largest
        progress.note(
            f"{count(len(work), 'review')} of {formulas.RUNS} agent runs each, {at_once} at a time. "
            f"With retries after outages, at most {most:,} in all."
        )
    reviews = side_by_side(work, shared.rate_limiter, at_once=at_once, trials=trials, progress=progress)
    reasons = list(dict.fromkeys(review.reason for review in reviews if review.reason))
    unfinished = f"{count(len(reasons), 'cause')} left reviews unfinished." if reasons else None
    outcomes = ", ".join(f"{times} {outcome}" for outcome, times in Counter(map(outcome_of, reviews)).items())
    estimates = [review.estimate for review in reviews if review.estimate]
    return ReviewBatch(
        state="stopped" if reasons else reviews[0].state,
        reason=INTERRUPTED if INTERRUPTED in reasons else unfinished,
        assessment=f"{outcomes}.",
        agent_runs=AgentRuns(executed=sum(review.agent_runs.executed for review in reviews), reused=0),
        estimate=total_estimate(estimates, request.max_runs) if request.dry_run else None,
        reviews=tuple(reviews),
    )


def outcome_of(review: ReviewResult) -> str:
    if review.verdict:
        return formulas.VERDICT_NAMES[review.verdict]
    return "Unsafe" if review.badge == "unsafe" else "planned" if review.state == "planned" else "without a verdict"


def _review(skill: str, request: ReviewRequest, shared: Policy, progress: Progress) -> ReviewResult:
    name = name_of(skill)
    reason = (
        INTERRUPTED
        if shared.rate_limiter.interrupted.is_set()
        else shared.rate_limiter.given_up or shared.budget.spent_up()
    )
    own = request.replace(suite=request.suite.replace("{name}", name))
    try:
        if not reason:
            return review_skill(skill, own, progress, shared=shared)
    except (SkilltrialError, OSError) as error:
        progress.note(reason := explain(error))
    return ReviewResult(state="stopped", skill=name, reason=reason)
