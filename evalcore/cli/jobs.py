"""The commands for jobs and old runs: wait, cancel and clean."""

from typing import TYPE_CHECKING, Any

import click

from evalcore.cli.output import json_option, print_json, say, short_path, store_option
from evalcore.wording import count, listing

if TYPE_CHECKING:
    from evalcore.jobs.kinds import Result

_KINDS = {
    "outputs": "trials' outputs",
    "blobs": "stored evidence",
    "verdicts": "model judges' verdicts",
    "jobs": "finished jobs",
    "temporary": "temporary files",
}


@click.command()
@click.argument("skill", required=False)
@click.argument("job_id", required=False)
@store_option
@json_option
def wait(skill: str | None, job_id: str | None, output_dir: str | None, as_json: bool) -> int:
    """Follow a job for up to 40 s, and show its result or how far it is.

    JOB_ID is in the answer that said "running". Default: the latest running job, or else the last to end.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.jobs.calls import wait

    try:
        with TerminalProgress() as progress:
            result = wait(skill, job_id, progress, output_dir=output_dir)
    except KeyboardInterrupt:
        say("The job goes on. To end it, use skilltrial cancel.", to_stderr=True)
        raise
    return _show(result, as_json)


@click.command()
@click.argument("skill", required=False)
@click.argument("job_id", required=False)
@store_option
@json_option
def cancel(skill: str | None, job_id: str | None, output_dir: str | None, as_json: bool) -> None:
    """End a job, and show its partial result. Trials that have ended are kept.

    JOB_ID defaults to the latest running job, or else the last to end.
    """
    from evalcore.jobs.calls import cancel

    _show(cancel(skill, job_id, output_dir=output_dir), as_json)


def _show(result: "Result", as_json: bool) -> int:
    from evalcore.cli.ablating import show_ablation
    from evalcore.cli.improving import show_patch
    from evalcore.cli.library import show_library
    from evalcore.cli.reviewing import show_review
    from evalcore.cli.running import show_summary
    from evalcore.records.ablation import AblationResult
    from evalcore.records.library import LibraryResult
    from evalcore.records.review import ReviewResult
    from evalcore.records.summary import Summary

    if isinstance(result, AblationResult):
        return show_ablation(result, as_json)
    if isinstance(result, LibraryResult):
        return show_library(result, as_json)
    if isinstance(result, ReviewResult):
        return show_review(result, as_json)
    return show_summary(result, as_json) if isinstance(result, Summary) else show_patch(result, as_json)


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
