"""The command `site`."""

from typing import TYPE_CHECKING, Literal

import click

from evalcore.cli.output import json_option, print_json, say, short_path
from evalcore.wording import count, listing

if TYPE_CHECKING:
    from evalcore.review.site.result import SiteResult


@click.command()
@click.argument("reviews")
@click.option("--out", required=True, metavar="DIR", help="Where the site is written. One folder for each edition.")
@click.option("--drafts", is_flag=True, help="A preview that also lists drafts, each marked as one.")
@click.option(
    "--edition",
    type=click.Choice(["public", "pro"]),
    default="public",
    show_default=True,
    help="pro adds transcripts, run files and each run's score.",
)
@json_option
def site(reviews: str, out: str, drafts: bool, edition: Literal["public", "pro"], as_json: bool) -> int:
    """Build a static catalogue from a folder of reviews.

    Lists the published reviews found at any depth of REVIEWS. Exits with 1 if one is damaged; the rest are built.
    """
    from evalcore.commands.site import build_site

    result = build_site(reviews, out, drafts=drafts, edition=edition)
    (print_json if as_json else _print_site)(result)
    return int(bool(result.problems))


def _print_site(result: "SiteResult") -> None:
    say(f"The {result.edition} edition, with {count(len(result.reviews), 'review')}: {short_path(result.index)}")
    if shown := sum(review.status == "draft" for review in result.reviews):
        say(f"It is a preview, with {count(shown, 'draft')}. Build without --drafts before you serve it.")
    if left := result.drafts_left_out:
        say(f"Left out {count(len(left), 'draft')}: {listing(map(short_path, left))}.")
        say("Preview with --drafts, or list one with: skilltrial publish FOLDER")
    if result.edition == "pro":
        say("It holds transcripts and run files, and has no login: serve it behind your own.")
    for problem in result.problems:
        say(f"Problem in {short_path(problem.dir)}: {problem.message}")


COMMANDS = (site,)
