"""The commands that read stored runs: failures, trial and compare."""

import shlex
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalcore.advice import Message
from evalcore.cli.output import for_reader, json_option, print_json, say, say_page, store_option
from evalcore.text import encode
from evalcore.wording import count

if TYPE_CHECKING:
    from evalcore.commands.read_trial import TrialPage
    from evalcore.diagnose.failures import Failure

_offset = click.option("--offset", type=click.IntRange(min=0), default=0, help="Go on from where a page ended.")


@click.command()
@click.argument("skill", required=False)
@click.option("--run-id", help="The run, as in iteration-3. Default: the latest.")
@_offset
@store_option
@json_option
def failures(skill: str | None, run_id: str | None, offset: int, output_dir: str | None, as_json: bool) -> None:
    """Say why a run's cases failed, and what to try next."""
    from evalcore.commands.read_failures import read_failures
    from evalcore.reports.causes import CAUSE_HEADINGS

    page = read_failures(skill, run_id, offset, output_dir=output_dir)
    if as_json:
        print_json(page)
        return
    say(f"{page.run_id}: {count(page.total, 'failure') if page.total else 'no failures to show'}.")
    for note in page.notes:
        say(Message(note))
    for index, failure in enumerate(page.failures):
        before = page.failures[index - 1] if index else None
        if before is None or before.cause != failure.cause:
            again = any(each.cause == failure.cause for each in page.failures[:index])
            extent = "continued" if again else count(page.causes[failure.cause], "case")
            say(f"\n{CAUSE_HEADINGS[failure.cause]} ({failure.cause}: {extent})")
        _say_failure(failure, with_step=before is None or before.next_step != failure.next_step)
    if page.failures:
        where = [skill or ".", page.failures[0].trial_id, *(["--output-dir", output_dir] if output_dir else [])]
        say(f"\nTo read a whole transcript: skilltrial trial {shlex.join(where)}")
    if page.next_offset is not None:
        say(f"{page.total - page.next_offset} more: add --offset {page.next_offset}")


@click.command()
@click.argument("skill")
@click.argument("trial_id")
@click.option("--file", metavar="PATH", help='Show this file of the workspace instead. "." lists the files.')
@_offset
@store_option
@json_option
def trial(skill: str, trial_id: str, file: str | None, offset: int, output_dir: str | None, as_json: bool) -> None:
    """Show a trial's transcript, or a file that it left."""
    from evalcore.commands.read_trial import read_trial
    from evalcore.records.untrusted import as_block

    page = read_trial(skill, trial_id, offset, file, output_dir=output_dir)
    if as_json:
        print_json(page)
        return
    _say_overview(page)
    if page.text:
        say(f"\n{as_block(page.text)}")
    if page.next_offset is not None:
        say(f"\n{count(page.total - page.next_offset, 'more character')}: add --offset {page.next_offset}")


def _say_failure(failure: "Failure", *, with_step: bool) -> None:
    say(f"\n  {failure.case_id}: in {failure.failed_trials} of {count(failure.trials, 'trial')}")
    more = f" (and {failure.other_failed_checks} more)" if failure.other_failed_checks else ""
    _field("Trial", failure.trial_id)
    _field("Script", failure.script)
    _field("Check", failure.check and failure.check + more)
    _field("Expected", failure.expected)
    _field("Got", failure.evidence)
    for other in failure.also_failed:
        _field("Also", other.check)
        _field("Got", other.evidence)
    _field("Excerpt", failure.excerpt)
    _field(
        "Next",
        textwrap.fill(for_reader(failure.next_step), 90, break_long_words=False, break_on_hyphens=False)
        if with_step
        else "As above.",
    )


def _say_overview(page: "TrialPage") -> None:
    facts = [
        page.status,
        page.score is not None and f"score {page.score:.2f}",
        page.timed_out and "time ran out",
        page.skill_loaded is not None and ("skill loaded" if page.skill_loaded else "skill not loaded"),
    ]
    say(f"{page.trial_id}: {', '.join(fact for fact in facts if fact)}")
    _field("File", page.file)
    _field("Error", page.error)
    for failed in page.failed_checks:
        _field("Failed", f"{failed.check}\n{failed.evidence}")
    _field("Changed", page.changed_files)
    _field("Mocked", page.mock_calls)
    _field("Observed", page.observed)
    _field("Note", page.note)


def _field(label: str, text: str | None) -> None:
    """Later lines are indented, so that an agent's text cannot pass for a field."""
    from evalcore.records.untrusted import unmarked

    if text:
        # The marks are for an agent that reads the output. To a person they are noise.
        text = unmarked(text) if sys.stdout.isatty() else text
        say(f"    {label:<10}" + text.replace("\r\n", "\n").replace("\n", "\n" + " " * 14))


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "markdown", "html"]), default="text", show_default=True
)
@click.option("--output", type=click.Path(dir_okay=False), help="Write the comparison there, in that format.")
@click.option("--baseline-label", metavar="TEXT", help="What to call the first run.")
@click.option("--candidate-label", "candidate_labels", multiple=True, metavar="TEXT", help="The same for each other.")
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if a case that passed no longer does.")
@click.option("--max-token-increase-percent", type=float, metavar="P", help="Exit with 1 if tokens grew by more.")
@json_option
def compare(runs: tuple[str, ...], form: str, output: str | None, as_json: bool, **options: Any) -> int:
    """Compare later runs with a first one.

    Each of RUNS is a result.json, of skilltrial or skill-up, or an iteration folder.
    """
    from evalcore.commands.compare import compare, comparison_page
    from evalcore.reports.comparison_text import as_json_text, as_markdown, as_text

    comparison = compare(runs, **options)
    as_html = partial(comparison_page, paths=runs)
    writers: dict[str, Callable[..., str]] = {
        "text": as_text,
        "markdown": as_markdown,
        "json": as_json_text,
        "html": as_html,
    }
    if output:
        file = Path(output).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        # In place, since it may be a link or a pipe.
        file.write_bytes(encode(writers[form](comparison)))
        say(f"Wrote {output}", to_stderr=True)
    if as_json or (form == "json" and not output):
        print_json(comparison)
    else:
        click.echo(writers["text" if output else form](comparison), nl=False)
        for warning in comparison.warnings:
            say(warning, to_stderr=True)
        # Markdown and HTML are often piped into a file.
        say_page(comparison.page, to_stderr=form != "text" and not output)
    return 0 if comparison.passed else 1
