"""What all commands share in printing."""

import json
import os
import sys
from typing import TYPE_CHECKING, NoReturn

import click

from evalcore.advice import CommandTerms, Message
from evalcore.wording import printable

if TYPE_CHECKING:
    from pydantic import BaseModel

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
store_option = click.option("--output-dir", metavar="DIR", help="Where runs are kept. Default: <skill>-workspace.")
project_option = click.option(
    "--project", metavar="DIR", help="The folder whose conversations are read. Default: the current one."
)
all_projects_option = click.option("--all-projects", is_flag=True, help="Read the conversations of every project.")
background_option = click.option(
    "--background", is_flag=True, help="Work as a job. If that takes over 40 s, print its id for wait and cancel."
)


def key_values(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


def last_given(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """For a flag that `run` takes several times, and this command only once. Declare it with `multiple`."""
    if len(set(values)) > 1:
        say(
            f"Note: {context.info_name} takes one {option.opts[0]}, so it uses only the last, {values[-1]}.",
            to_stderr=True,
        )
    return values[-1] if values else None


def say(text: str = "", *, to_stderr: bool = False) -> None:
    click.echo(printable(for_reader(text) if isinstance(text, Message) else text), err=to_stderr)


def for_reader(text: str) -> Message:
    """With advice that names the skill and the store as this command's reader did."""
    context = click.get_current_context(silent=True)
    given = context.params if context else {}
    paths = list(given.get("paths") or ())
    skill = paths[0] if len(paths) == 1 else given.get("skill")
    return Message(text, terms=CommandTerms(skill if isinstance(skill, str) else None, given.get("output_dir")))


def say_page(page: str | None, *, to_stderr: bool = False) -> None:
    """The last line of every job."""
    if page:
        say(f"Page: {page}", to_stderr=to_stderr)


def print_json(result: "BaseModel") -> None:
    from evalcore.records.untrusted import for_agent

    click.echo(json.dumps(for_agent(result), indent=2))


def fail(message: str, status: int, *, shown: bool = False) -> NoReturn:
    if not shown:
        say(f"Error: {message}", to_stderr=True)
    # A usage error comes before any flag has been parsed.
    if "--json" in sys.argv:
        from evalcore.records.untrusted import marked

        click.echo(json.dumps({"error": marked(message)}))
    sys.exit(status)


def short_path(path: str) -> str:
    """From the current folder, if the path lies under it."""
    return path.removeprefix(os.getcwd().rstrip("/") + "/")
