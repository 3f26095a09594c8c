"""`library`: checks skills that are installed together, and on request runs their trigger cases that way."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalcore.advice import Argument, Message
from evalcore.engines.installed import INSTALLED
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.library import confusion
from evalcore.library.survey import Library, name_of, read_library, survey
from evalcore.records.library import LibraryResult
from evalcore.records.summary import Summary
from evalcore.reports.page import saved, with_page
from evalcore.reports.paging import page_of
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.store.jobs import store_of_source
from evalcore.suite.locate import locate
from evalcore.suite.model import SuiteSkill
from evalcore.wording import count, listing, printable, shorten

if TYPE_CHECKING:
    from evalcore.runs.run import RunOutcome

Sources = str | Path | Sequence[str | Path]
_ONLY_WITH_RUN = ("repeats", "max_runs", "max_tokens", "max_cost", "parallelism", "runtime", "resume", "output_dir")
_PAGED = ("duplicates", "clashes", "overlaps", "skills", "warnings")


def check_library(
    sources: Sources, options: RunOptions | None = None, *, run: bool = False, progress: Progress | None = None
) -> LibraryResult:
    """Each source is `installed`, a skill, a folder of skills, a plugin or a glob.

    Without `run` it costs nothing, and `options` only choose the agents and the model. It blocks in either case.
    """
    named, options = named_sources(sources), options or RunOptions()
    given = [name for name in _ONLY_WITH_RUN if getattr(options, name) is not getattr(RunOptions, name)]
    if given and not run:
        raise SkilltrialError(Argument(given[0]), " does nothing unless the cases are run. Add ", Argument("run"), ".")
    library = read_library(named, options)
    if not run:
        return survey(library, options)
    return _run(named, library, options, progress or Progress())


def named_sources(sources: Sources) -> list[str]:
    """With absolute paths, which mean the same to every skill's run."""
    given = [sources] if isinstance(sources, str | Path) else list(sources)
    if not given or not all(str(each).strip() for each in given):
        raise SkilltrialError('Name the skills: "installed", a skill, a folder of skills, a plugin or a glob.')
    return [INSTALLED if each == INSTALLED else _absolute(os.path.expanduser(each)) for each in given]


def library_page(sources: Sources, options: RunOptions, offset: int = 0) -> LibraryResult:
    """As much of the free check as fits in a tool's reply, with the findings before the list of skills."""
    whole = check_library(sources, options)
    items = [(key, item) for key in _PAGED for item in getattr(whole, key)]

    def build(part: Sequence[tuple[str, Any]], end: int | None) -> LibraryResult:
        return whole.replace(next_offset=end, **{key: [item for own, item in part if own == key] for key in _PAGED})

    return page_of(sorted(items, key=lambda each: each[0] == "skills"), offset, build)


def _absolute(path: str) -> str:
    is_pattern = glob.has_magic(path) and not os.path.exists(path)
    return os.path.normpath(os.path.join(glob.escape(os.getcwd()) if is_pattern else os.getcwd(), path))


def _run(sources: Sequence[str], library: Library, options: RunOptions, progress: Progress) -> LibraryResult:
    from evalcore.commands.run import run_each

    warnings: list[str] = []
    shared = replace(options, among=sources, baseline=False)
    planned = list(_runs_of(library, shared, warnings))
    if not planned:
        advice = "Add should_trigger: true to a case of each skill that you want to test."
        raise SkilltrialError(" ".join(["None of these skills has a trigger case that can be run.", *warnings, advice]))
    result = survey(library, options)
    outcomes, summary = run_each([(each.skill.folder, own) for each, own in planned], shared, progress)
    names = [name_of(each) for each, _ in planned]
    rows = [row for name, ran in zip(names, outcomes, strict=True) for row in confusion.rows_of(name, ran.results)]
    if summary.estimate:
        agent_runs = count(summary.estimate.expected_runs, "agent run")
        verdict = Message(f"This was a dry run, so nothing was spent. The trigger cases would take {agent_runs}.")
        if over := summary.estimate.runs_over_limit:
            verdict = Message(verdict, " ", Argument("max_runs"), f" would stop them {over} short.")
    else:
        verdict = confusion.conclude(rows)
    if summary.state == "stopped":
        verdict = Message(verdict, " To start only the missing trials, repeat this with ", Argument("resume"), ".")
    result = result.replace(
        state=summary.state,
        reason=summary.reason,
        stop_cause=summary.stop_cause,
        conclusion=Message(verdict, "\n", result.conclusion),
        confusion=None if options.dry_run else tuple(rows),
        agent_runs=summary.agent_runs,
        estimate=summary.estimate,
        spent=summary.spent,
        warnings=(*result.warnings, *warnings, *_warnings_of(names, [ran.summary for ran in outcomes])),
    )
    return (
        result
        if options.dry_run
        else with_page(result, lambda: _write_page(result, names, outcomes, sources[0], options))
    )


def _warnings_of(names: Sequence[str], summaries: Sequence[Summary]) -> Iterator[str]:
    """Each is said once, and names its skills unless it concerns them all."""
    about: dict[str, dict[str, None]] = defaultdict(dict)
    for name, summary in zip(names, summaries, strict=True):
        for warning in summary.warnings:
            about[warning][name] = None
    for warning, own in about.items():
        yield warning if len(own) == len(set(names)) > 1 else Message(f"{listing(own, 3)}: ", warning)


def _runs_of(library: Library, shared: RunOptions, warnings: list[str]) -> Iterator[tuple[SuiteSkill, RunOptions]]:
    untested, stores, first_of_name = [], set[str](), dict[str, Path]()
    for each in library.skills:
        try:
            cases = _trigger_cases(each.skill.folder)
        except SkilltrialError as error:
            warnings.append(printable(f"The cases of {name_of(each)} are not run. {shorten(str(error), 500)}"))
            continue
        if not cases:
            untested.append(name_of(each))
            continue
        # Often a copy, installed for the user or for a second agent, which would be paid for twice.
        if (first := first_of_name.setdefault(name_of(each), each.skill.folder)) != each.skill.folder:
            warnings.append(
                printable(f"The cases in {each.skill.folder} are not run, since {first} has the same name.")
            )
            continue
        store = each.skill.folder.name
        if shared.output_dir and store in stores:
            raise SkilltrialError(f"Two skills lie in folders named {store}. Leave out ", Argument("output_dir"), ".")
        stores.add(store)
        own = replace(shared, cases=cases, output_dir=shared.output_dir and Path(shared.output_dir, store))
        engines: Sequence[str | None] = shared.all_engines or (None,)
        yield from ((each, replace(own, engine=engine)) for engine in engines)
    if untested:
        warnings.append(f"These have no trigger cases, so they only compete with the others: {listing(untested)}.")


def _trigger_cases(folder: Path) -> list[str]:
    """Held-out cases are left out, since the table would give away how they went."""
    location = locate(folder)
    if not (location.entry or location.trigger_sets):
        return []
    suite, _ = load_runnable(folder)
    return [case.id for case in suite.cases if case.should_trigger is not None and not case.holdout]


def _write_page(
    result: LibraryResult, names: Sequence[str], outcomes: Sequence["RunOutcome"], source: str, options: RunOptions
) -> Path:
    from evalcore.reports.html.library_page import SkillRun, render

    store = store_of_source(source, options.output_dir)
    store.create()
    file = store.root / f"library-{datetime.now(UTC):%Y%m%d-%H%M%S}.html"
    runs = [SkillRun(name, each.results, each.summary.page) for name, each in zip(names, outcomes, strict=True)]
    return saved(file, render(result, runs, store.root))
