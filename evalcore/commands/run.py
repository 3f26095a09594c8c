"""`run`: one run of a skill's suite, or several that share their limits and one answer."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.summary import Estimate, Summary
from evalcore.records.trial import EngineSpec
from evalcore.reports.files import formats_of, report_writer
from evalcore.runs.commit import with_commit
from evalcore.runs.estimate import announcement, beyond_limits, estimate_run
from evalcore.runs.limits import Budget, Limits
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.runs.resume import load_as_it_ran
from evalcore.runs.run import Run, RunOutcome, plan_run
from evalcore.runs.setup import RunSetup, set_up_run
from evalcore.runs.several_models import for_each_model
from evalcore.skill.lint import lint_skill
from evalcore.store.locks import in_use
from evalcore.store.runs import Store, without_stores
from evalcore.suite.engine_file import Model
from evalcore.suite.locate import locate
from evalcore.suite.repository import skills_to_run
from evalcore.suite.skill_files import notes_on_skills
from evalcore.wording import count

Skills = str | Path | Sequence[str | Path] | None


def run(skill: Skills = None, options: RunOptions | None = None, *, progress: Progress | None = None) -> Summary:
    """Run a skill's suite. Blocks, and starts its own event loop: from async code, call it in a thread.

    With several skills, or several `engines`, `models` or `iterations`, the summary is a `Batch`.
    """
    return run_suites(skill, options or RunOptions(), progress or Progress())[1]


def run_suites(paths: Skills, options: RunOptions, progress: Progress) -> tuple[list[RunOutcome], Summary]:
    """`run`, with each run's trials. Raises SkilltrialError, before any agent has started, if one cannot be made."""
    outcomes, summary = run_each(_each_run(_with_suites_below(paths, progress), options), options, progress)
    folders = [each.results.folder for each in outcomes if each.results.folder]
    return outcomes, _with_page_of_all(summary, folders[0]) if len(outcomes) > 1 and folders else summary


def _with_page_of_all(batch: Summary, folder: Path) -> Summary:
    from evalcore.records.batch import Batch
    from evalcore.reports.html.batch_page import render
    from evalcore.reports.page import BATCH_PAGE, saved, with_page

    assert isinstance(batch, Batch)
    return with_page(batch, lambda: saved(folder / BATCH_PAGE, render(batch, folder)))


def run_each(
    wanted: Sequence[tuple[str | Path | None, RunOptions]], options: RunOptions, progress: Progress
) -> tuple[list[RunOutcome], Summary]:
    """One run for each skill with its own options, and an outcome for each. They share the limits in `options`."""
    limits = Limits(Budget(options.max_runs, options.max_tokens, options.max_cost))
    with ExitStack() as copies:
        setups = list(_set_up_each(wanted, limits, progress, copies))
        if any(setup.options.repeats == "auto" for setup in setups):
            from evalcore.runs.design import with_chosen_repeats

            setups = with_chosen_repeats(setups)
        with in_use(setup.store for setup in setups if not options.dry_run):
            runs = [plan_run(setup) for setup in setups]
            estimates = list(_estimates(setups, runs, options.max_runs))
            # No agent may come across the copy of an earlier version.
            copies.close()
            too_low = tuple(beyond_limits(runs, estimates, limits.budget))
            for message in (*_announcements(setups, runs, estimates), *too_low):
                progress.note(message)
            if options.dry_run:
                outcomes = [each.as_planned(estimate) for each, estimate in zip(runs, estimates, strict=True)]
            else:
                outcomes = _execute(runs, options, limits, progress)
    summary = outcomes[0].summary
    if len(outcomes) > 1:
        from evalcore.runs.batch import summarise_batch

        ran = [(each.results, each.summary) for each in outcomes]
        summary = summarise_batch(ran, options.max_runs, by_model=len(options.all_models) > 1)
    if options.dry_run and too_low:
        conclusion = Message.joined(" ", [summary.conclusion, *too_low])
        summary = summary.replace(conclusion=conclusion, warnings=(*too_low, *summary.warnings))
    return outcomes, summary


def _set_up_each(
    wanted: Sequence[tuple[str | Path | None, RunOptions]], limits: Limits, progress: Progress, copies: ExitStack
) -> Iterator[RunSetup]:
    """Scores can be set side by side only if one judge gave them, so a skill's first run lends the others its own."""
    judges: dict[str | Path | None, EngineSpec] = {}
    for path, own in wanted:
        setup = _set_up(path, replace(own, judged_by=judges.get(path, own.judged_by)), limits, progress, copies)
        judges.setdefault(path, setup.grader.judged_by or setup.harness.engine.spec)
        yield setup


def _set_up(
    path: str | Path | None, options: RunOptions, limits: Limits, progress: Progress, copies: ExitStack
) -> RunSetup:
    store = Store.of_skill(locate_after_patches(path, options.output_dir).root, options.output_dir)
    if options.resume:
        suite, findings, options = load_as_it_ran(path, options, store)
    else:
        suite, findings = load_runnable(path, options.cases, options.exclude_cases)
    formats_of(suite, options.formats)
    tested = [each.skill.folder for each in suite.skills if each.tested and not each.is_plugin]
    findings += [finding for folder in tested for finding in lint_skill(folder)]
    findings += notes_on_skills(suite)
    setup = set_up_run(suite, options, store, limits, warnings=list(map(str, findings)), progress=progress)
    if options.among or suite.settings.among:
        from evalcore.runs.neighbours import among_neighbours

        setup = among_neighbours(setup)
    if options.against is not None or options.fail_on_regression or options.resume:
        from evalcore.runs.previous.arm import with_previous

        setup = with_previous(setup, copies)
    return setup


def _execute(runs: Sequence[Run], options: RunOptions, limits: Limits, progress: Progress) -> list[RunOutcome]:
    """A skill's runs go in turn. Skills go side by side, unless one event log has to tell of them in order."""

    from evalcore.runs.event_loop import run_on_loop
    from evalcore.runs.listeners import Listener, VerboseListener
    from evalcore.runs.several import AcrossRuns, in_turn, side_by_side

    async def execute_all(own: Sequence[Run], others: Sequence[Listener], told: Progress) -> list[RunOutcome]:
        listeners = [VerboseListener(told, options.verbosity), *others] if options.verbosity else others
        counted = AcrossRuns(told, own)

        async def execute(each: Run) -> RunOutcome:
            counted.current = next(place for place, one in enumerate(own) if one is each)
            if options.keep_workspaces and not options.workspace:
                each = each.keeping_workspaces(told)
            return await each.execute(counted, listeners, report_writer(formats_of(each.suite, options.formats)))

        return await in_turn(own, execute)

    for each in runs:
        each.prepare(progress)
    runs = [each if each.resumed else replace(each, record=with_commit(each.record, each.suite.root)) for each in runs]
    several = _of_several_skills(runs)
    if (several or len(options.all_models) > 1) and options.iterations < 2:
        runs = [each.queued() for each in runs]
    if options.event_log:
        from evalcore.reports.event_log import EventLog

        records = [each.record for each in runs]
        with EventLog(Path(options.event_log).expanduser(), options.event_attributes, records, progress) as log:
            [outcomes] = run_on_loop([partial(execute_all, runs, [log], progress)], limits)
            log.finish([each.stop for each in outcomes])
        return outcomes
    if not several:
        return run_on_loop([partial(execute_all, runs, (), progress)], limits)[0]
    skills = [list(own) for _, own in groupby(runs, lambda each: each.record.skill_path)]
    by_skill = side_by_side(
        [(own[0].record.skill_name, partial(execute_all, own, ())) for own in skills],
        limits,
        trials_at_once=_trials_at_once(runs),
        trials=sum(len(each.plan.trials) for each in runs),
        progress=progress,
    )
    return [outcome for outcomes in by_skill for outcome in outcomes]


def _with_suites_below(paths: Skills, progress: Progress) -> list[str | Path | None]:
    """A repository, a folder of skills or a plugin without a suite stands for those of its skills that have one."""
    given = [paths] if paths is None or isinstance(paths, str | Path) else without_stores(paths)
    skills: list[str | Path | None] = []
    for path in given or [None]:
        below = skills_to_run(path, progress.note)
        skills.extend(below if below else [path])
    return skills


def _each_run(paths: Sequence[str | Path | None], options: RunOptions) -> list[tuple[str | Path | None, RunOptions]]:
    skills = _each_skill(paths, options)
    _check_options(options, len(skills))
    # Stored evidence stands for one trial, so only the first iteration may take it.
    return [
        (path, replace(own, output_dir=store, fresh=options.fresh or iteration > 0))
        for path, store in skills
        for iteration in range(options.iterations or 1)
        for own in for_each_model(options, _suites_model(path, options), os.environ)
    ]


def _suites_model(path: str | Path | None, options: RunOptions) -> Model:
    """Its endpoint bears on which engine can use a model. The suite is read for it only where there is a choice."""
    if len(options.all_engines) < 2 or not options.all_models:
        return Model()
    locate_after_patches(path, options.output_dir)
    return load_runnable(path, options.cases, options.exclude_cases)[0].settings.engine.model


def _each_skill(
    paths: Sequence[str | Path | None], options: RunOptions
) -> list[tuple[str | Path | None, str | Path | None]]:
    """Each with its store. A store is one skill's, so several skills get a folder each in --output-dir."""
    if len(paths) == 1:
        return [(paths[0], options.output_dir)]
    roots = [locate(path).root for path in paths]
    keys = [root.name if options.output_dir else str(root.resolve()) for root in roots]
    if twice := [key for key, times in Counter(keys).items() if times > 1]:
        raise SkilltrialError(f"{twice[0]} is named twice, and its runs would share a store. Run one at a time.")
    return [
        (path, options.output_dir and Path(options.output_dir, root.name))
        for path, root in zip(paths, roots, strict=True)
    ]


def _check_options(options: RunOptions, skills: int) -> None:
    if skills > 1 and options.workspace:
        raise SkilltrialError("In one --workspace, each skill would find the work of the last. Run one at a time.")
    if options.iterations < 0:
        raise SkilltrialError(f"--iteration is {options.iterations}. Give 0 or more.")
    if options.event_log and options.dry_run:
        raise SkilltrialError("A dry run has no events. Leave out --event-log or --dry-run.")
    if options.event_attributes and not options.event_log:
        raise SkilltrialError("--event-attribute does nothing without a log. Add --event-log FILE.")
    if options.event_attributes:
        from evalcore.reports.event_log import check_attributes

        check_attributes(options.event_attributes)
    if len(options.all_engines) > 1 and options.api_key and not options.provider:
        raise SkilltrialError(
            "With several engines, --api-key would be sent to several vendors. Put each key in its own variable, "
            "such as ANTHROPIC_API_KEY, or name the one provider that they all use with --provider."
        )
    if len(options.all_models) > 1 and options.workspace:
        raise SkilltrialError("In one --workspace, each model would find the work of the last. Run one at a time.")
    if len(options.all_engines) > 1 and options.workspace:
        raise SkilltrialError("In one --workspace, each engine would find the work of the last. Run one at a time.")


def _estimates(setups: Sequence[RunSetup], runs: Sequence[Run], max_runs: int | None) -> Iterator[Estimate]:
    left = max_runs
    for setup, each in zip(setups, runs, strict=True):
        estimate = estimate_run(setup, each, left)
        left = left and max(0, left - estimate.expected_runs)
        yield estimate


def _announcements(setups: Sequence[RunSetup], runs: Sequence[Run], estimates: Sequence[Estimate]) -> list[str]:
    several = _of_several_skills(runs)

    def labelled(each: Run, message: str) -> str:
        return f"{each.record.skill_name}: {message}" if several else message

    warnings = (labelled(each, warning) for each in runs for warning in each.record.warnings)
    notices = [notice for each in runs for notice in each.record.notices]
    if not (several or setups[0].options.dry_run):
        # The report has these, beside the figures that they are about.
        caveats = {setup.harness.engine.access.caveat for setup in setups}
        notices = [notice for notice in notices if notice not in caveats]
    messages = list(dict.fromkeys([*warnings, *notices]))
    for setup, each, estimate in zip(setups, runs, estimates, strict=True):
        messages.append(labelled(each, announcement(setup, each, estimate)))
    if several:
        from evalcore.runs.batch import total_estimate

        total = total_estimate(estimates, setups[0].options.max_runs)
        messages.append(
            f"In all: {count(total.expected_runs, 'agent run')}, {_trials_at_once(runs)} at a time. "
            f"With retries, it takes at most {total.largest_runs:,}."
        )
    return messages


def _of_several_skills(runs: Sequence[Run]) -> bool:
    return len({each.suite.root for each in runs}) > 1


def _trials_at_once(runs: Sequence[Run]) -> int:
    most = filter(None, (each.harness.engine.capabilities.most_at_once for each in runs if each.harness))
    return min([max(each.policy.parallelism for each in runs), *most])
