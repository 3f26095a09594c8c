"""The command `clean`."""

from typing import Any

import click

from evalcore.cli.output import json_option, print_json, say, short_path, store_option
from evalcore.wording import count, listing

_KINDS = {
    "outputs": "trials' outputs",
    "blobs": "stored evidence",
    "verdicts": "model judges' verdicts",
    "jobs": "finished jobs",
    "temporary": "temporary files",
}


@click.command()
@click.argument("skill", required=False)
@click.option("--older-than", type=click.FloatRange(min=0), metavar="DAYS", help="Spare younger runs. Default: 14.")
@click.option("--keep", type=click.IntRange(min=0), metavar="N", help="Spare the latest N runs. Default: 5.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@store_option
@json_option
def clean(skill: str | None, as_json: bool, **options: Any) -> None:
    """Remove the transcripts and files of old runs.

    Their figures stay, and so do reviews and all that an undo needs.
    """
    from evalcore.commands.clean import clean

    result = clean(skill, **{name: value for name, value in options.items() if value is not None})
    if as_json:
        print_json(result)
        return
    place, removed = short_path(result.dir), {kind: each for kind, each in result.removed.items() if each.files}
    if not (removed or result.cleaned_runs):
        say(f"Nothing to remove in {place}. To remove more, lower --older-than and --keep.")
    else:
        say(f"{'Would free' if result.dry_run else 'Freed'} {_size(result.freed_bytes)} in {place}.")
    for kind, each in removed.items():
        say(f"  {_KINDS[kind]}: {count(each.files, 'file')}, {_size(each.bytes)}")
    if result.cleaned_runs:
        say(f"Only the figures {'would ' if result.dry_run else ''}remain of: {listing(result.cleaned_runs)}.")
    if result.kept_runs:
        say(f"Kept whole: {listing(result.kept_runs)}.")


def _size(number: int) -> str:
    unit, name = (10**9, "GB") if number >= 10**9 else (10**6, "MB") if number >= 10**6 else (10**3, "kB")
    return f"{number / unit:,.1f} {name}"


COMMANDS = (clean,)
