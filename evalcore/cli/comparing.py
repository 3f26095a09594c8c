"""The command `compare`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from evalcore.cli.output import json_option, print_json, say
from evalcore.text import encode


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
    return 0 if comparison.passed else 1


COMMANDS = (compare,)
