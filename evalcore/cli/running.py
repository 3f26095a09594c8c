"""The commands that make or show a run: run, regrade and report."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from evalcore.advice import Message
from evalcore.cli.help import WithSections
from evalcore.cli.output import background_option, json_option, key_values, print_json, say, say_page, store_option
from evalcore.engines import names_in_words
from evalcore.wording import count, dollars

if TYPE_CHECKING:
    from evalcore.records.batch import Batch
    from evalcore.records.summary import Estimate, Summary
    from evalcore.runs.run import RunOutcome
    from evalcore.store.results import Results

_format_option = click.option(
    "--format", "formats", multiple=True, metavar="NAME", help="Also write html, json, junit or markdown. Repeatable."
)
_RUN_SECTIONS = {
    "What to compare": (
        "--baseline",
        "--against",
        "--fail-on-regression",
        "--one-sentence",
        "--among",
        "--repeats",
        "--iteration",
    ),
    "Which cases": ("--include-case-name", "--exclude-case-name"),
    "What it may spend": ("--dry-run", "--max-runs", "--max-tokens", "--max-cost", "--resume", "--fresh"),
    "Which agent and model": ("--engine", "--model", "--provider", "--base-url", "--api-key", "--engine-kwarg"),
    "Where trials run": ("--runtime", "--parallelism", "--executor", "--background", "--workspace"),
    "What to show and keep": (
        *("--json", "--format", "--output-dir", "-v"),
        *("--observe", "--no-delete", "--event-log", "--event-attribute"),
    ),
}


class _Repeats(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return value if value == "auto" else super().convert(value, param, ctx)
        except click.BadParameter:
            self.fail(f"{value} is no number of repeats. Give 1 or more, or auto.", param, ctx)


@click.command(cls=WithSections, sections=_RUN_SECTIONS)
@click.argument("paths", nargs=-1)
@click.option(
    "--baseline/--no-baseline", default=None, help="Also run each case without the skill, to see how much it helps."
)
@click.option("--against", metavar="REF", help="Also run an earlier version: a git revision, a folder or a run's id.")
@click.option(
    "--fail-on-regression", is_flag=True,
    help="With --against: exit with 1 only for a regression that more trials confirm, not for every failed trial.",
)  # fmt: skip
@click.option("--one-sentence", metavar="TEXT", help="Also run each case with this rule in place of the skill.")
@click.option(
    "--among", multiple=True, metavar="SOURCE",
    help="Add other skills to every trial: installed (your own), a skill, a folder, a plugin or a glob. Repeatable.",
)  # fmt: skip
@click.option(
    "--repeats", type=_Repeats(min=1), metavar="N|auto",
    help="How often to run each case on each side. auto takes the fewest that are likely to give an answer.",
)  # fmt: skip
@click.option("--include-case-name", "cases", multiple=True, metavar="PATTERN", help="Run only these. Repeatable.")
@click.option("--exclude-case-name", "exclude_cases", multiple=True, metavar="PATTERN", help="Leave these out.")
@click.option("--parallelism", type=click.IntRange(1, 256), metavar="N", help="Trials at a time.")
@click.option("--fresh", is_flag=True, help="Run the baseline again, even if earlier trials could be reused.")
@click.option("--resume", is_flag=True, help="Go on with the latest run, and start only the trials that it lacks.")
@click.option("--max-runs", type=click.IntRange(min=0), metavar="N", help="Start at most this many agent runs.")
@click.option("--max-tokens", type=click.IntRange(min=0), metavar="N", help="Start no trial after this many tokens.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Start no trial after this cost.")
@click.option("--dry-run", is_flag=True, help="Say what the run would take, and spend nothing.")
@click.option(
    "--iteration", "iterations", type=click.IntRange(min=0), default=0, metavar="N",
    help="Make N runs, each in a new folder, and name the flaky cases.",
)  # fmt: skip
@click.option(
    "--engine", "engines", multiple=True, metavar="NAME",
    help=f"{names_in_words()}. Repeat it for one table across engines.",
)  # fmt: skip
@click.option("--provider", metavar="NAME", help="Whose key and endpoint to use.")
@click.option(
    "--model", "models", multiple=True, metavar="NAME",
    help="A model's name, or PROVIDER/NAME. Repeat it for one table across models.",
)  # fmt: skip
@click.option("--base-url", metavar="URL", help="The model's endpoint.")
@click.option("--api-key", metavar="KEY", help="Default: the environment, the credentials file, the agent's login.")
@click.option(
    "--engine-kwarg", "--ek", "engine_kwargs", multiple=True, metavar="KEY=VALUE", callback=key_values,
    help="A setting of the engine. Repeatable.",
)  # fmt: skip
@click.option("--runtime", metavar="TYPE", help="auto, sandbox, docker, confined or none. Overrides environment.type.")
@click.option("--workspace", metavar="DIR", help="Work in this folder of yours, one trial after the other.")
@click.option("--no-delete", "keep_workspaces", is_flag=True, help="Keep the trials' workspaces, and say where.")
@click.option("--observe", is_flag=True, help="Record the programs, connections and outside files of each trial.")
@click.option("--executor", default="local", metavar="NAME", help="local, or ray to run the trials on a Ray cluster.")
@click.option("--event-log", metavar="FILE", help="Write the run's events there as JSON Lines.")
@click.option(
    "--event-attribute", "event_attributes", multiple=True, metavar="KEY=VALUE", callback=key_values,
    help="Put this on every event, such as ci.build=42. Repeatable.",
)  # fmt: skip
@click.option("-v", "--verbose", "verbosity", count=True, help="Show each trial's checks; -vv its transcript too.")
@background_option
@_format_option
@store_option
@json_option
# These are accepted so that commands written for skill-up still work. None of them changes anything here.
@click.option("--runtime-kwarg", "--rk", "runtime_kwargs", multiple=True, callback=key_values, hidden=True)
@click.option("--cleanup-sessions", is_flag=True, expose_value=False, hidden=True)
@click.option("--auto", is_flag=True, expose_value=False, hidden=True)
def run(paths: tuple[str, ...], as_json: bool, background: bool, **options: Any) -> int:
    """Run a skill's cases, and say how much the skill helps.

    Each of PATHS is a skill's folder, a suite's file, or a repository or folder of skills.
    Default: the skill around the current folder.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.run import run_suites
    from evalcore.runs.options import RunOptions

    if background and len(paths) > 1:
        raise click.UsageError("A job belongs to one skill. Name one, or leave out --background.")
    if background:
        from evalcore.jobs.calls import start_run

        with TerminalProgress() as progress:
            summary = start_run(next(iter(paths), None), RunOptions(**options), progress)
        return show_summary(summary, as_json)
    with TerminalProgress() as progress:
        outcomes, summary = run_suites(paths, RunOptions(**options), progress)
    return _finish(outcomes, summary, as_json, progress.said)


@click.command()
@click.argument("path", required=False)
@click.option("--run-id", metavar="ID", help="The run to regrade, such as iteration-3. Default: the latest.")
@_format_option
@store_option
@json_option
def regrade(
    path: str | None, run_id: str | None, formats: tuple[str, ...], output_dir: str | None, as_json: bool
) -> int:
    """Grade the latest run by today's checks, with no agent run."""
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.regrade import regrade_run

    with TerminalProgress() as progress:
        outcome = regrade_run(path, run_id, output_dir, formats, progress)
    return _finish([outcome], outcome.summary, as_json, progress.said)


@click.command()
@click.argument("path", required=False)
@_format_option
@click.option("--output-dir", metavar="DIR", help="Where to write the reports, and to look for the skill's runs.")
@click.option("--show-holdout", is_flag=True, help="Also show the held-out cases' details. For people, not agents.")
@click.option("--open", "opens", is_flag=True, help="Open the latest page in a browser, of a run or any other job.")
@json_option
def report(
    path: str | None, formats: tuple[str, ...], output_dir: str | None, show_holdout: bool, opens: bool, as_json: bool
) -> None:
    """Show a stored run, and write it in other formats.

    PATH is a run's folder or its result.json, or a skill's folder for its latest run. With --open it may be a page.
    """
    from evalcore.commands.report import page_of_other_job, report_run
    from evalcore.reports.files import with_todays_holdout

    if opens and not (formats or show_holdout or as_json) and (other := page_of_other_job(path, output_dir)):
        _open_in_browser(str(other))
        say_page(str(other))
        return
    results, summary, written = report_run(path, formats, output_dir, show_holdout=show_holdout)
    page = summary.page
    if not (as_json or show_holdout):
        results, summary = with_todays_holdout(results, summary)
    _show(results, summary, as_json, show_holdout=show_holdout)
    for file in written:
        if str(file) != page:
            say(f"Wrote {file}", to_stderr=as_json)
    if opens and page:
        _open_in_browser(page)
    if not as_json:
        say_page(page)


def _open_in_browser(page: str) -> None:
    import webbrowser

    if not webbrowser.open(Path(page).as_uri()):
        say("No browser could be started here. Open the page yourself, or set BROWSER to a program.", to_stderr=True)


def show_summary(summary: "Summary", as_json: bool) -> int:
    """Prints what a job answered, and returns the exit status."""
    if as_json:
        print_json(summary)
    else:
        _show_stored(summary)
        say_page(summary.page)
    return 0 if summary.all_is_well else 1


def _show_stored(summary: "Summary") -> None:
    from evalcore.records.batch import Batch
    from evalcore.store.results import Results
    from evalcore.store.runs import RunFolder

    if isinstance(summary, Batch) and summary.runs:
        for each in summary.runs:
            if each.dir:
                _show_stored(each)
        _show_batch(summary)
    elif summary.dir and summary.arms:
        _show(Results.of(RunFolder.open(Path(summary.dir))), summary, as_json=False)
    else:
        say(Message.joined(" ", filter(None, (summary.reason, summary.conclusion))))


def _finish(outcomes: Sequence["RunOutcome"], summary: "Summary", as_json: bool, said: Collection[str]) -> int:
    """What was `said` before the run is not repeated in its report."""
    if as_json or len(outcomes) == 1:
        _show(outcomes[0].results, summary, as_json, {*said, *outcomes[0].results.run.warnings})
    else:
        one_skill = len({each.results.run.skill_path for each in outcomes}) == 1
        for each in outcomes:
            if each.summary.dir and one_skill:
                _show(each.results, each.summary, as_json, {*said, *each.results.run.warnings})
        _show_batch(cast("Batch", summary))
    if not as_json:
        say_page(summary.page)
    if any(each.stop and each.stop.cause == "interrupted" for each in outcomes):
        return 130
    return 0 if summary.all_is_well else 1


def _show_batch(batch: "Batch") -> None:
    from evalcore.reports.terminal import print_batch

    if batch.estimate:
        say(f"This was a dry run, so nothing was spent. The {len(batch.runs)} runs would take {_size(batch.estimate)}.")
    else:
        print_batch(batch)


def _size(estimate: "Estimate") -> str:
    cost = f", for about {dollars(estimate.cost_usd)}" if estimate.cost_usd else ""
    return count(estimate.expected_runs, "agent run") + cost


def _show(
    results: "Results",
    summary: "Summary",
    as_json: bool,
    already_said: Collection[str] = (),
    *,
    show_holdout: bool = False,
) -> None:
    if as_json:
        print_json(summary)
    elif summary.estimate:
        say(f"Cases: {', '.join(case.id for case in results.run.cases)}")
        if results.run.neighbours:
            say(f"Every trial also gets {count(results.run.neighbours, 'other skill')}.")
        say(f"This was a dry run, so nothing was spent. The run would take {_size(summary.estimate)}.")
    else:
        from evalcore.reports.terminal import print_report

        print_report(results, summary, already_said, show_holdout=show_holdout)
