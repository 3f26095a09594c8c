"""The commands `review` and `publish`."""

from typing import TYPE_CHECKING, Any

import click

from evalcore.cli.output import background_option, json_option, key_values, print_json, say, short_path

if TYPE_CHECKING:
    from evalcore.records.review import ReviewResult


@click.command()
@click.argument("skills", nargs=-1, required=True)
@click.option(
    "--suite",
    required=True,
    metavar="FILE",
    help="The reviewer's suite: three tasks and one sentence. {name} is the skill's.",
)
@click.option("--path", metavar="DIR", help="The skill's folder in a git repository.")
@click.option("--revision", metavar="REV", help="A branch, tag or commit of that repository.")
@click.option("--second-tier", is_flag=True, help="Add a run on a cheaper model to an existing review.")
@click.option("--regrade", is_flag=True, help="Apply today's checks, waivers and notes to the stored runs.")
@click.option("--resume", is_flag=True, help="Go on with an unfinished review, and leave a finished one as it is.")
@click.option("--waive", "waivers", multiple=True, metavar="ID=REASON", callback=key_values, help="Waive a finding.")
@click.option("--note", "notes", multiple=True, metavar="TEXT", help="A note, marked as the reviewer's. Repeatable.")
@click.option("--engine", metavar="NAME", help="Default: the suite's, or codex.")
@click.option("--provider", metavar="NAME", help="Whose key and endpoint to use.")
@click.option("--model", metavar="NAME", help="A model's name, or PROVIDER/NAME.")
@click.option("--base-url", metavar="URL", help="The model's endpoint.")
@click.option("--runtime", metavar="TYPE", help="auto, sandbox or docker.")
@click.option("--executor", default="local", metavar="NAME", help="local, or ray to run the trials on a Ray cluster.")
@click.option("--parallelism", type=click.IntRange(1, 256), metavar="N", help="Runs at a time. Default: 3.")
@click.option("--max-runs", type=click.IntRange(min=0), metavar="N", help="Start at most this many agent runs.")
@click.option("--max-tokens", type=click.IntRange(min=0), metavar="N", help="Start no run after this many tokens.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Start no run after this cost.")
@click.option("--dry-run", is_flag=True, help="Scan the skill and check the suite, and spend nothing.")
@click.option("--output-dir", metavar="DIR", help="The folder of reviews. Default: <skill>-workspace/reviews.")
@background_option
@json_option
def review(skills: tuple[str, ...], background: bool, as_json: bool, **options: Any) -> int:
    """Say whether a skill is worth installing and safe, by 18 isolated agent runs.

    Each of SKILLS is a folder or a git URL.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.review import review_skill, review_skills
    from evalcore.jobs.calls import start_review
    from evalcore.records.review import ReviewRequest

    if background and len(skills) > 1:
        raise click.UsageError("A job belongs to one skill. Name one, or leave out --background.")
    request = ReviewRequest(**options)
    with TerminalProgress() as progress:
        if len(skills) > 1:
            result: ReviewResult = review_skills(skills, request, progress)
        else:
            result = (start_review if background else review_skill)(skills[0], request, progress)
    status = show_review(result, as_json)
    return 130 if result.stop_cause == "interrupted" else status


@click.command()
@click.argument("path")
@json_option
def publish(path: str, as_json: bool) -> None:
    """Check a draft review against its runs, and mark it as published.

    PATH is the review's folder, or the reviewed skill's.
    """
    from evalcore.commands.review import publish

    result = publish(path)
    if as_json:
        print_json(result)
    else:
        say(f"Published the review of {result.skill}: {short_path(result.dir or '')}")
        for change in result.changes:
            say(f"  On record: {change}")


def show_review(result: "ReviewResult", as_json: bool) -> int:
    """Returns the exit status, which is 1 where there is no verdict. A poor verdict is an answer like any other."""
    if as_json:
        print_json(result)
    else:
        from evalcore.cli.review_text import print_review

        print_review(result)
    return int(any(map(_lacks_verdict, getattr(result, "reviews", [result]))))


def _lacks_verdict(result: "ReviewResult") -> bool:
    unfinished = result.state == "stopped" or (result.state == "finished" and result.verdict is None)
    return unfinished or result.badge == "unsafe"


COMMANDS = (review, publish)
