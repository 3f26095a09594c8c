"""Carries out what `run` was asked for: one run, or several that share their limits and one answer."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.summary import Summary
from evalcore.reports.event_log import EventLog, check_attributes
from evalcore.runs.batch import Ran, summarise_batch, total_estimate
from evalcore.runs.listeners import Listener, Narrator
from evalcore.runs.options import RunOptions
from evalcore.runs.run import Checked, Ready, check
from evalcore.runs.schedule import INTERRUPTED
from evalcore.runs.side_by_side import side_by_side, without_stores
from evalcore.store.locks import in_use
from evalcore.store.results import Results
from evalcore.suite.locate import locate
from evalcore.trial.rate_limiter import RateLimiter
from evalcore.wording import count

Skills = str | Path | Sequence[str | Path] | None
Request = tuple[str | Path | None, RunOptions]


def run(paths: Skills, options: RunOptions, progress: Progress) -> tuple[list[Ran], Summary]:
    """The summary is a Batch if there are several skills, engines or iterations."""
    skills = _each_skill(paths, options)
    _check_options(options, len(skills))
    engines: Sequence[str | None] = options.all_engines or (None,)
    # Stored evidence stands for one trial, so only the first iteration may take it.
    requests = [
        (path, replace(options, engine=engine, output_dir=store, fresh=options.fresh or iteration > 0))
        for path, store in skills
        for iteration in range(options.iterations or 1)
        for engine in engines
    ]
    ran = run_all(requests, options, progress)
    return ran, summarise_batch(ran, options.max_runs) if len(ran) > 1 else ran[0][1]


def _each_skill(paths: Skills, options: RunOptions) -> list[tuple[str | Path | None, str | Path | None]]:
    """Each with its store. A store is one skill's, so several skills get a folder each in --output-dir."""
    if paths is None or isinstance(paths, str | Path):
        return [(paths, options.output_dir)]
    if len(paths := without_stores(paths)) < 2:
        return [(next(iter(paths), None), options.output_dir)]
    roots = [locate(path).root for path in paths]
    keys = [root.name if options.output_dir else str(root.resolve()) for root in roots]
    if twice := [key for key, times in Counter(keys).items() if times > 1]:
        raise SkilltrialError(f"{twice[0]} is named twice, and its runs would share a store. Run one at a time.")
    return [
        (path, options.output_dir and Path(options.output_dir, root.name))
        for path, root in zip(paths, roots, strict=True)
    ]


def run_all(requests: Sequence[Request], shared: RunOptions, progress: Progress) -> list[Ran]:
    """Skills side by side, and one skill's runs in turn. Raises SkilltrialError, before any agent has started, if
    one of them cannot be run.

    `shared` gives the event log, the verbosity, and whether this is a dry run. All keep to the first one's limits.
    """
    checked = [check(path, options) for path, options in requests]
    with in_use(each.store for each in checked if not shared.dry_run):
        return _run_checked(checked, shared, progress)


def _run_checked(checked: Sequence[Checked], shared: RunOptions, progress: Progress) -> list[Ran]:
    budget, runs_left, runs = checked[0].policy.budget, checked[0].policy.budget.max_runs, []
    several = len({each.suite.root for each in checked}) > 1
    together = several and not shared.event_log
    rate_limiter = RateLimiter(_at_once(checked) if together else None)
    for each in checked:
        runs.append(
            replace(each, policy=replace(each.policy, budget=budget, rate_limiter=rate_limiter)).plan(runs_left)
        )
        runs_left = runs_left and runs_left - runs[-1].estimate.expected_runs
    for message in _announcements(runs, several=several):
        progress.note(message)
    if shared.dry_run:
        return [each.as_planned() for each in runs]
    listeners: list[Listener] = [Narrator(progress, shared.verbosity)] if shared.verbosity else []
    for ready in runs:
        ready.prepare(progress)
    if several and shared.iterations < 2:
        runs = [each.enlisted() for each in runs]
    if together:
        return _skills_side_by_side(runs, rate_limiter, shared.verbosity, progress)
    if not shared.event_log:
        return _one_by_one(runs, progress, listeners)
    file = Path(shared.event_log).expanduser()
    log, status = EventLog(file, shared.event_attributes, [each.record for each in runs], progress), "ERROR"
    try:
        ran = _one_by_one(runs, progress, [*listeners, log])
        reasons = {summary.reason for _, summary in ran}
        status = "CANCELLED" if INTERRUPTED in reasons else "ERROR" if any(reasons) else "COMPLETED"
    except KeyboardInterrupt:
        status = "CANCELLED"
        raise
    finally:
        log.finish(status)
    return ran


def _announcements(runs: Sequence[Ready], *, several: bool) -> list[str]:
    def own(ready: Ready, message: str) -> str:
        return f"{ready.record.skill_name}: {message}" if several else message

    warnings = (own(each, warning) for each in runs for warning in each.record.warnings)
    told = dict.fromkeys([*warnings, *(notice for each in runs for notice in each.record.notices)])
    messages = [*told, *(own(each, each.announcement) for each in runs)]
    if several:
        total = total_estimate([each.estimate for each in runs], runs[0].checked.policy.budget.max_runs)
        messages.append(
            f"In all: {count(total.expected_runs, 'agent run')}, {_at_once([each.checked for each in runs])} at a "
            f"time. With retries, at most {total.largest_runs:,}."
        )
    return messages


def _at_once(checked: Sequence[Checked]) -> int:
    limits = filter(None, (each.harness.engine.capabilities.most_at_once for each in checked))
    return min([max(each.policy.parallelism for each in checked), *limits])


def _skills_side_by_side(
    runs: Sequence[Ready], rate_limiter: RateLimiter, verbosity: int, progress: Progress
) -> list[Ran]:
    def work(own: list[Ready], labelled: Progress) -> list[Ran]:
        return _one_by_one(own, labelled, [Narrator(labelled, verbosity)] if verbosity else [])

    skills = [list(own) for _, own in groupby(runs, lambda each: each.record.skill_path)]
    ran = side_by_side(
        [(own[0].record.skill_name, partial(work, own)) for own in skills],
        rate_limiter,
        at_once=_at_once([each.checked for each in runs]),
        trials=sum(len(each.plan.trials) for each in runs),
        progress=progress,
    )
    return [each for own in ran for each in own]


def _one_by_one(runs: Sequence[Ready], progress: Progress, listeners: Sequence[Listener]) -> list[Ran]:
    ran: list[Ran] = []
    try:
        for each in runs:
            reason = _why_not(each, ran)
            ran.append(each.as_not_started(reason) if reason else each.carry_out(progress, listeners))
            _note_if_shut_out(each, *ran[-1])
    except KeyboardInterrupt:
        if not ran:
            raise
        ran += [each.as_not_started(INTERRUPTED) for each in runs[len(ran) :]]
    return ran


def _why_not(ready: Ready, earlier: Sequence[Ran]) -> str | None:
    """What stopped an engine would stop it again, but need not stop another."""
    policy = ready.checked.policy
    if policy.rate_limiter.interrupted.is_set():
        return INTERRUPTED
    for results, summary in earlier:
        alike = (results.run.skill_path, summary.engine) == (ready.record.skill_path, ready.record.engine.name)
        if summary.reason == INTERRUPTED or (summary.reason and alike):
            return summary.reason
    if not ready.plan.to_execute:
        return None
    return policy.rate_limiter.shut_out.get(_way_in(ready)) or policy.rate_limiter.given_up or policy.budget.spent_up()


def _way_in(ready: Ready) -> Hashable:
    harness = ready.checked.harness
    return harness.engine.spec.model_dump_json(), harness.design.environment, harness.secrets


def _note_if_shut_out(ready: Ready, results: Results, summary: Summary) -> None:
    """Other skills with the same key and endpoint would fare alike. A simulated user's fault may be this suite's."""
    if ready.checked.suite.settings.user_simulator:
        return
    for broken in filter(None, (record.evidence.broken for record in results.stored)):
        if broken.cause in ("credentials", "unreachable") and broken.message == summary.reason:
            ready.checked.policy.rate_limiter.shut_out[_way_in(ready)] = broken.message


def _check_options(options: RunOptions, skills: int) -> None:
    if skills > 1 and options.workspace:
        raise SkilltrialError("In one --workspace, each skill would find the work of the last. Run one at a time.")
    if options.iterations < 0:
        raise SkilltrialError(f"--iteration is {options.iterations}. Give 0 or more.")
    if options.event_log and options.dry_run:
        raise SkilltrialError("A dry run has no events. Leave out --event-log or --dry-run.")
    if options.event_attributes and not options.event_log:
        raise SkilltrialError("--event-attribute does nothing without a log. Add --event-log FILE.")
    check_attributes(options.event_attributes)
    if len(options.all_engines) > 1 and options.api_key and not options.provider:
        raise SkilltrialError(
            "With several engines, --api-key would be sent to several vendors. Put each key in its own variable, "
            "such as ANTHROPIC_API_KEY, or name the one provider that they all use with --provider."
        )
    if len(options.all_engines) > 1 and options.workspace:
        raise SkilltrialError("In one --workspace, each engine would find the work of the last. Run one at a time.")
