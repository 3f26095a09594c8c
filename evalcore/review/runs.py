"""A review's runs, as the protocol has them: fresh, isolated, observed and without a network."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from evalcore.advice import Argument, Either, Message
from evalcore.engines import ENGINES
from evalcore.engines.credentials import FILE
from evalcore.errors import MissingCredentials, MissingFromEnvironment, NeedsHost, SkilltrialError
from evalcore.events import Progress
from evalcore.records.review import ReviewRequest
from evalcore.review import formulas
from evalcore.runs.harness import set_up
from evalcore.runs.input_changes import skill_change
from evalcore.runs.inputs import cases_of
from evalcore.runs.limits import Limits
from evalcore.runs.options import RunOptions
from evalcore.runs.resume import RESUMED_RUN, latest_run
from evalcore.runs.setup import RunSetup, set_up_run
from evalcore.sandboxes import ON_HOST
from evalcore.store.blobs import Digests
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.wording import listing

AT_ONCE = 3
# No tool regrades a review, since that also withdraws waivers, which are the user's to give.
HOW_TO_REGRADE = Either(
    "use --regrade",
    "make the changes in the suite's file (a draft is kept in the review's folder), and run this in a shell, which "
    "starts no agent: skilltrial review SKILL --suite FILE --regrade. Give the user's --waive and --note again, if any",
)
_UNISOLATED = "A review runs a stranger's skill, so it refuses to run without isolation."


def set_up_review_run(
    suite: Suite, request: ReviewRequest, store: Store, limits: Limits, warnings: Sequence[str], progress: Progress
) -> RunSetup:
    """Where nobody has chosen an agent and Codex is not usable, it takes the first installed agent that is."""

    def on(engine: str | None, *told: str) -> RunSetup:
        return _set_up(suite, request.replace(engine=engine), store, limits, [*warnings, *told], progress)

    if request.engine or suite.names_engine or request.second_tier or request.executor != "local":
        return on(request.engine)
    others = [
        each.name
        for each in ENGINES.values()
        if each.name != formulas.TOP_ENGINE and each.program and shutil.which(each.program)
    ]
    begun = latest_run(store, suite, None) if request.resume else None
    if begun and begun.record.engine.name in others:
        return on(begun.record.engine.name)
    try:
        return on(None)
    except SkilltrialError as error:
        if not others or _codex_is_usable(suite, request):
            raise
        refusals = {formulas.TOP_ENGINE: error}
    for name in others:
        try:
            if request.model or request.provider or request.base_url:
                raise SkilltrialError(
                    "The model may be meant for Codex. To try it, add ", Argument("engine", name), "."
                )
            return on(name, f"Codex cannot be used here, so the review runs on {name}.")
        except SkilltrialError as error:
            refusals[name] = error
    raise _no_agent(refusals)


def _codex_is_usable(suite: Suite, request: ReviewRequest) -> bool:
    options = RunOptions(
        provider=request.provider, model=request.model, base_url=request.base_url, runtime=request.runtime, observe=True
    )
    try:
        set_up(suite, options)
    except SkilltrialError:
        return False
    return True


def _no_agent(refusals: dict[str, SkilltrialError]) -> SkilltrialError:
    if len({error.message for error in refusals.values()}) == 1:
        return refusals[formulas.TOP_ENGINE]
    causes = (Message(f"{name}: ", error.message) for name, error in refusals.items())
    message = Message.joined("\n  ", ["No agent can run the review. It is enough to mend one of these:", *causes])
    missing = [error for error in refusals.values() if isinstance(error, MissingFromEnvironment)]
    variables = dict.fromkeys(name for error in missing for name in error.variables)
    return MissingFromEnvironment(message, *variables) if missing else SkilltrialError(message)


def _set_up(
    suite: Suite, request: ReviewRequest, store: Store, limits: Limits, warnings: Sequence[str], progress: Progress
) -> RunSetup:
    usual = None if "parallelism" in suite.settings.cases.model_fields_set or request.executor == "ray" else AT_ONCE
    options = RunOptions(
        engine=request.engine,
        provider=request.provider,
        model=request.model,
        base_url=request.base_url,
        runtime=request.runtime,
        executor=request.executor,
        parallelism=request.parallelism or usual,
        max_runs=request.max_runs,
        max_tokens=request.max_tokens,
        max_cost=request.max_cost,
        dry_run=request.dry_run,
        resume=request.resume,
        baseline=True,
        repeats=formulas.REPEATS,
        fresh=True,
        observe=True,
    )
    setup = _isolated(suite, options, store, limits, warnings, progress)
    if request.resume and _follows_another(setup, second_tier=request.second_tier):
        return replace(setup, options=replace(options, resume=False))
    if request.resume and not request.model and _began_on_the_default_model(setup):
        return _isolated(suite, replace(options, model_source=RESUMED_RUN), store, limits, warnings, progress)
    return setup


def checks_differ(suite: Suite, run: RunFolder) -> bool:
    """Raises SkilltrialError if the tasks differ too, since the run's evidence then answers other questions."""
    today, then = cases_of(suite, Digests()), {case.id: case for case in run.record.cases}
    if changed := [
        key for key in {**today, **then} if key not in today.keys() & then or not today[key].has_task_of(then[key])
    ]:
        raise SkilltrialError(f"The tasks are not those of {run.id}: {listing(changed)}. Run the whole review again.")
    return not all(today[key].graded_like(then[key]) for key in today)


def require_same_tasks(suite: Suite, top: RunFolder) -> None:
    if checks_differ(suite, top):
        raise SkilltrialError("The checks have changed since the top tier was graded. First ", HOW_TO_REGRADE, ".")


def _follows_another(setup: RunSetup, *, second_tier: bool) -> bool:
    """The finished run of an earlier version, or of the top tier, is neither to be resumed nor a reason to refuse."""
    engine = setup.harness.engine.spec
    latest = latest_run(setup.store, setup.suite, engine.name)
    if latest is None or latest.record.state != "finished":
        return False
    if second_tier and latest.record.engine.model != engine.model:
        return True
    return skill_change(setup.suite, latest.record.skill_digest, setup.store.blobs) is not None


def _began_on_the_default_model(setup: RunSetup) -> bool:
    """The user's settings have named a model since, and no flag could take that back."""
    engine = setup.harness.engine.spec
    latest = latest_run(setup.store, setup.suite, engine.name)
    return bool(latest and engine.model and not latest.record.engine.model)


def _isolated(
    suite: Suite, options: RunOptions, store: Store, limits: Limits, warnings: Sequence[str], progress: Progress
) -> RunSetup:
    if (options.runtime or suite.settings.environment.type) in ON_HOST:
        raise SkilltrialError(
            f"{_UNISOLATED} Choose auto, sandbox or docker, in environment.type or with ", Argument("runtime"), "."
        )
    try:
        setup = set_up_run(suite, options, store, limits, warnings=warnings, progress=progress)
    except NeedsHost as error:
        raise SkilltrialError(f"{_UNISOLATED} {error.cause}") from error
    except MissingCredentials as error:
        # The engine's own advice starts with a login, which a review would refuse next, and a flag that it lacks.
        keys = [name for name in error.variables if name.endswith("_API_KEY")]
        if not keys:
            raise
        message = f"A review needs an API key, since a login cannot be isolated. Set {keys[0]}, or put a key in {FILE}."
        raise MissingFromEnvironment(message, *error.variables) from error
    engine = setup.harness.engine
    if not engine.capabilities.has_tools:
        raise SkilltrialError(
            f"{engine.spec.name} has no tools on this model, so it cannot show what a skill does. "
            "Use codex, or a model with tools, such as HuggingFaceTB/SmolLM3-3B on local."
        )
    if why := setup.harness.why_unobservable():
        raise SkilltrialError(f"A review must observe its runs, and cannot here. {why}")
    return setup
