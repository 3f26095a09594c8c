"""The command `ablate`, and what it prints."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import click

from evalcore.advice import Message
from evalcore.cli.output import background_option, json_option, print_json, say, say_page, store_option
from evalcore.wording import count, printable

if TYPE_CHECKING:
    from evalcore.records.ablation import AblationResult

_VERDICTS = {"needed": "needed", "not_needed_by_cases": "no case needs it", "undecided": "undecided"}


@click.command()
@click.argument("skill", required=False)
@click.option("--dry-run", is_flag=True, help="List the sections, say what it would take, and spend nothing.")
@click.option("--include-case-name", "cases", multiple=True, metavar="PATTERN", help="Use only these. Repeatable.")
@click.option("--exclude-case-name", "exclude_cases", multiple=True, metavar="PATTERN", help="Leave these out.")
@click.option("--max-runs", type=click.IntRange(min=0), metavar="N", help="Start at most this many agent runs.")
@click.option("--max-tokens", type=click.IntRange(min=0), metavar="N", help="Start no trial after this many tokens.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Start no trial after this cost.")
@click.option("--resume", is_flag=True, help="Go on with the latest ablation.")
@click.option("--fresh", is_flag=True, help="Reuse no stored trial of the whole skill.")
# Taken as lists so that a second one, which `run` allows, is refused and does not silently replace the first.
@click.option("--engine", "engines", multiple=True, metavar="NAME", help="Overrides the suite's engine.")
@click.option("--model", "models", multiple=True, metavar="NAME", help="A model's name, or PROVIDER/NAME.")
@click.option("--runtime", metavar="TYPE", help="Overrides environment.type.")
@click.option("--parallelism", type=click.IntRange(1, 256), metavar="N", help="Trials at a time.")
@background_option
@store_option
@json_option
def ablate(skill: str | None, background: bool, as_json: bool, **given: Any) -> int:
    """Leave out each section of SKILL.md in turn, to see which ones the cases need.

    It edits nothing. It takes about one agent run for each section and case, so begin with --dry-run.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.ablate import ablate_skill
    from evalcore.jobs.calls import start_ablation
    from evalcore.runs.options import RunOptions

    with TerminalProgress() as progress:
        result = (start_ablation if background else ablate_skill)(skill, RunOptions(**given), progress=progress)
    return show_ablation(result, as_json, progress.said)


def show_ablation(result: "AblationResult", as_json: bool, said: Collection[str] = ()) -> int:
    """Returns the exit status, which is 1 if a section stayed undecided."""
    if as_json:
        print_json(result)
    else:
        _say_sections(result)
        _say_conclusion(result, said)
        say_page(result.page)
    return 130 if result.stop_cause == "interrupted" else 0 if result.all_is_well else 1


def _say_sections(result: "AblationResult") -> None:
    from rich.text import Text

    from evalcore.reports.terminal import empty_table, open_console

    headings = ["Section", "Line", "Tokens", *(() if result.state == "planned" else ("Verdict", "Why"))]
    table = empty_table(headings)
    for each in result.sections:
        cells = [each.heading, str(each.line), f"{each.tokens:,}", _VERDICTS[each.verdict], each.why]
        table.add_row(*(Text(printable(cell)) for cell in cells[: len(headings)]))
    if result.sections:
        say()
        open_console().print(table)
        say()


def _say_conclusion(result: "AblationResult", said: Collection[str]) -> None:
    for group in result.errors:
        say(f"{count(group.count, 'trial')} broke ({group.cause}): {group.message}")
    for warning in result.warnings:
        if warning not in said:
            say(f"Note: {warning}")
    if result.reason:
        say(f"Stopped early. {result.reason}")
    for line in filter(None, (result.conclusion, result.next_step)):
        say(Message(line))
    if result.run_id:
        say(f"Spent in {result.run_id}: {result.spent.in_words(result.agent_runs)}.")
