"""Sets a run up as the protocol has it: fresh, isolated, observed and without a network."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from evalcore.engines.credentials import FILE
from evalcore.errors import MissingFromEnvironment, NeedsHost, SkilltrialError
from evalcore.records.grade import TrialRecord
from evalcore.records.review import ReviewRequest
from evalcore.review import formulas
from evalcore.runs import settings
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.inputs import cases_of, skill_digest_of
from evalcore.runs.judges import grader_for
from evalcore.runs.limits import Policy
from evalcore.runs.options import RunOptions
from evalcore.runs.resume import latest_run
from evalcore.runs.run import Checked, Ready
from evalcore.store.blobs import Digests
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.wording import listing

AT_ONCE = 3
_UNISOLATED = "A review runs a stranger's skill, so it refuses to run without isolation."


def plan(
    suite: Suite,
    request: ReviewRequest,
    store: Store,
    warnings: Sequence[str],
    stop_if: Callable[[Collection[TrialRecord]], str | None],
    shared: Policy | None,
) -> Ready:
    """`shared` has the budget and the pace of several reviews."""
    named = {"engine", "provider", "model", "base_url", "runtime", "max_runs", "max_tokens", "max_cost", "dry_run"}
    usual = None if "parallelism" in suite.settings.cases.model_fields_set or request.executor == "ray" else AT_ONCE
    options = RunOptions(
        **request.model_dump(include=named),
        executor=request.executor,
        baseline=True,
        resume=request.resume,
        repeats=formulas.REPEATS,
        fresh=True,
        observe=True,
        parallelism=request.parallelism or usual,
    )
    harness = _isolated(suite, options)
    if request.resume and _follows_another(suite, harness, store, second_tier=request.second_tier):
        options = replace(options, resume=False)
    policy = replace(settings.policy_of(suite, options, harness.engine), stop_if=stop_if)
    policy = replace(policy, budget=shared.budget, rate_limiter=shared.rate_limiter) if shared else policy
    grader = grader_for(suite, store.blobs, harness, options)
    return Checked(suite, options, store, harness, policy, grader, (), [*warnings, *harness.warnings]).plan(
        request.max_runs
    )


def checks_differ(suite: Suite, run: RunFolder) -> bool:
    """Raises SkilltrialError if the tasks differ too, since the run's evidence then answers other questions."""
    today, then = cases_of(suite, Digests()), {case.id: case for case in run.record.cases}
    if changed := [
        key for key in {**today, **then} if key not in today.keys() & then or today[key].task != then[key].task
    ]:
        raise SkilltrialError(f"The tasks are not those of {run.id}: {listing(changed)}. Run the whole review again.")
    return not all(today[key].graded_like(then[key]) for key in today)


def require_same_tasks(suite: Suite, top: RunFolder) -> None:
    if checks_differ(suite, top):
        raise SkilltrialError("The checks have changed since the top tier was graded. First run review --regrade.")


def _follows_another(suite: Suite, harness: Harness, store: Store, *, second_tier: bool) -> bool:
    """The finished run of an earlier version, or of the top tier, is neither to be resumed nor a reason to refuse."""
    latest = latest_run(store, suite, harness.engine.spec.name)
    if latest is None or latest.record.state != "finished":
        return False
    if second_tier and latest.record.engine.model != harness.engine.spec.model:
        return True
    return latest.record.skill_digest != skill_digest_of(suite)


def _isolated(suite: Suite, options: RunOptions) -> Harness:
    if (options.runtime or suite.settings.environment.type) == "none":
        raise SkilltrialError(f"{_UNISOLATED} Choose auto, sandbox or docker, in environment.type or with --runtime.")
    try:
        harness = set_up(suite, options)
    except NeedsHost as error:
        raise SkilltrialError(f"{_UNISOLATED} {error.cause}") from error
    except MissingFromEnvironment as error:
        # The engine's own advice starts with a login, which a review would refuse next, and a flag that it lacks.
        keys = [name for name in error.variables if name.endswith("_API_KEY")]
        if not keys or "--api-key" not in str(error):
            raise
        message = f"A review needs an API key, since a login cannot be isolated. Set {keys[0]}, or put a key in {FILE}."
        raise MissingFromEnvironment(message, *error.variables) from error
    if not harness.engine.capabilities.has_tools:
        raise SkilltrialError(
            f"{harness.engine.spec.name} has no tools, so it cannot show what a skill does. Use codex."
        )
    if untraced := harness.untraced():
        raise SkilltrialError(f"A review must observe its runs, and cannot here. {untraced}")
    return harness
