"""The command `library`, and what it prints."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from evalcore.advice import Message
from evalcore.cli.help import WithSections
from evalcore.cli.output import (
    background_option,
    json_option,
    key_values,
    last_given,
    print_json,
    say,
    say_page,
    short_path,
)
from evalcore.skill.sections import HOW_TOKENS_ARE_ESTIMATED
from evalcore.wording import printable

if TYPE_CHECKING:
    from evalcore.records.library import ConfusionRow, LibraryResult

_SECTIONS = {
    "Which agent and model": ("--engine", "--model", "--engine-kwarg"),
    "Running the trigger cases": (
        *("--run", "--dry-run", "--repeats", "--max-runs", "--max-tokens", "--max-cost", "--resume"),
        *("--parallelism", "--runtime", "--background", "--output-dir"),
    ),
}


@click.command(cls=WithSections, sections=_SECTIONS)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--engine", "engines", multiple=True, metavar="NAME",
    help="Repeatable. Default: every installed agent is asked, and cases run on their suite's engine.",
)  # fmt: skip
@click.option(
    "--model",
    multiple=True,
    callback=last_given,
    metavar="NAME",
    help="The model, which decides how much room the list of skills has.",
)
@click.option(
    "--engine-kwarg", "engine_kwargs", multiple=True, metavar="KEY=VALUE", callback=key_values,
    help="A setting of the engine. Repeatable.",
)  # fmt: skip
@click.option(
    "--run", is_flag=True, is_eager=True, help="Also run each skill's trigger cases among the others. This costs money."
)
@click.option("--dry-run", is_flag=True, help="Say what --run would take, and spend nothing.")
@click.option("--repeats", type=click.IntRange(min=1), metavar="N", help="Trials for each case.")
@click.option("--max-runs", type=click.IntRange(min=0), metavar="N", help="Start at most this many agent runs.")
@click.option("--max-tokens", type=click.IntRange(min=0), metavar="N", help="Start no trial after this many tokens.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Start no trial after this cost.")
@click.option("--resume", is_flag=True, help="Go on with each skill's latest run.")
@click.option("--parallelism", type=click.IntRange(1, 256), metavar="N", help="Trials at a time.")
@click.option("--runtime", metavar="TYPE", help="auto, sandbox, docker, confined or none. Overrides environment.type.")
@click.option("--output-dir", metavar="DIR", help="Where runs are kept. Default: beside each skill.")
@background_option
@json_option
def library(sources: tuple[str, ...], run: bool, background: bool, as_json: bool, **given: Any) -> int:
    """Check many skills together: what the model sees, and what collides.

    Each SOURCE is `installed`, a skill, a folder of skills, a plugin or a glob. Without --run it costs nothing.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.library import check_library
    from evalcore.runs.options import RunOptions

    options = RunOptions(**given)
    with TerminalProgress() as progress:
        if run and background:
            from evalcore.jobs.calls import start_library

            result = start_library(sources, options, progress)
        else:
            result = check_library(sources, options, run=run, progress=progress)
    return show_library(result, as_json)


def show_library(result: "LibraryResult", as_json: bool) -> int:
    """Returns the exit status. Only trials can fail: the free check gives leads."""
    if as_json:
        print_json(result)
    else:
        _say_library(result)
    return 130 if result.stop_cause == "interrupted" else 0 if result.all_is_well else 1


def _say_library(result: "LibraryResult") -> None:
    engines = [each.engine for each in result.agents]
    listed = (
        [
            f"{each.name} ({short_path(each.path)})" if has_namesake else each.name,
            *(each.listed[engine].replace("_", " ") for engine in engines),
        ]
        for each, has_namesake in result.skills_with_namesakes()
    )
    _say_table("How much of each description reaches the model", ["Skill", *engines], listed if engines else ())
    for agent in result.agents:
        _say_list(f"Not shown in full by {agent.engine} {agent.version}, with {agent.model}", agent.advice)
    _say_list(
        "Duplicate names. Rename or remove all but one",
        [f"{each.name}: {', '.join(map(short_path, each.paths))}" for each in result.duplicates],
    )
    _say_list(
        "Named like a built-in command. Rename the skill",
        [f"/{each.name} is a command of {' and '.join(each.engines)}" for each in result.clashes],
    )
    _say_table(
        "Similar descriptions. Only trials (--run) can show whether an agent mixes them up",
        ["Skills", "Similarity (0 to 1)", "Shared words"],
        ([" and ".join(each.skills), f"{each.score:.2f}", ", ".join(each.words)] for each in result.overlaps),
    )
    _say_table(
        "Which skill each case wanted, and which the agent loaded",
        ["Wanted", "Engine", "Right", "Loaded"],
        map(_cells, result.confusion or ()),
    )
    _say_list("Notes", result.warnings)
    say()
    if result.reason:
        say(f"Stopped early. {result.reason}")
    say(Message(result.conclusion))
    if result.agents:
        say(HOW_TOKENS_ARE_ESTIMATED)
    say_page(result.page)


def _cells(row: "ConfusionRow") -> list[str]:
    loads = [*row.loaded.items(), ("no skill", row.none), ("error", row.errors)]
    loaded = ", ".join(f"{name} ({times})" for name, times in loads if times)
    return [row.wanted or f"not {row.unwanted}", row.engine, f"{row.trials - row.wrong} of {row.trials}", loaded]


def _say_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.text import Text

    from evalcore.reports.terminal import empty_table, open_console

    table = empty_table(headings)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if table.row_count:
        say(f"\n{title}:\n")
        open_console().print(table)


def _say_list(title: str, items: Sequence[str]) -> None:
    if items:
        say(f"\n{title}:")
    for item in items:
        say(f"  - {item}")
