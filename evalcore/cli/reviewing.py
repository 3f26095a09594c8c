"""The commands for someone else's skill: review, publish, scan and site."""

import sys
from typing import TYPE_CHECKING, Any, Literal

import click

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
from evalcore.wording import count, listing

if TYPE_CHECKING:
    from evalcore.commands.scan import ScanPage
    from evalcore.records.review import ReviewResult
    from evalcore.records.safety import SafetyFinding
    from evalcore.review.site.output import SiteResult

_MOST_LISTED = 30


@click.command()
@click.argument("skills", nargs=-1, required=True)
@click.option(
    "--suite",
    metavar="FILE",
    help="Your three tasks and one sentence. {name} stands for the skill's name, and - reads a draft from stdin.",
)
@click.option("--model-assessment", metavar="TEXT", help="Add a model's opinion of the outputs to a finished review.")
@click.option("--path", metavar="DIR", help="The skill's folder in a git repository.")
@click.option("--revision", metavar="REV", help="A branch, tag or commit of that repository.")
@click.option("--second-tier", is_flag=True, help="Add a run on a cheaper model to an existing review.")
@click.option("--regrade", is_flag=True, help="Apply today's checks, waivers and notes to the stored runs.")
@click.option("--resume", is_flag=True, help="Go on with an unfinished review, and leave a finished one as it is.")
@click.option("--waive", "waivers", multiple=True, metavar="ID=REASON", callback=key_values, help="Waive a finding.")
@click.option("--note", "notes", multiple=True, metavar="TEXT", help="A note, marked as the reviewer's. Repeatable.")
@click.option(
    "--engine",
    multiple=True,
    callback=last_given,
    metavar="NAME",
    help="Default: the suite's, or codex, or else a usable agent.",
)
@click.option("--provider", metavar="NAME", help="Whose key and endpoint to use.")
@click.option("--model", multiple=True, callback=last_given, metavar="NAME", help="A model's name, or PROVIDER/NAME.")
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

    Each of SKILLS is a folder or a git URL. Without --suite, it only shows the skill and how to write the tasks.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.review import review_skill, review_skills
    from evalcore.jobs.calls import start_review
    from evalcore.records.review import ReviewRequest

    if background and len(skills) > 1:
        raise click.UsageError("A job belongs to one skill. Name one, or leave out --background.")
    if options["suite"] == "-":
        from evalcore.review.draft import read_draft

        options |= {"suite": None, "draft": read_draft(sys.stdin.buffer.read())}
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
        say_page(result.page)


def show_review(result: "ReviewResult", as_json: bool) -> int:
    """Returns the exit status, which is 1 where there is no verdict. A poor verdict is an answer like any other."""
    if as_json:
        print_json(result)
    else:
        from evalcore.cli.review_text import print_review

        print_review(result)
        for each in getattr(result, "reviews", [result]):
            say_page(each.page)
    return int(any(map(_lacks_verdict, getattr(result, "reviews", [result]))))


def _lacks_verdict(result: "ReviewResult") -> bool:
    unfinished = result.state == "stopped" or (result.state == "finished" and result.verdict is None)
    return unfinished or result.badge == "unsafe"


@click.command()
@click.argument("skill", nargs=-1, required=True)
@click.option("--path", metavar="DIR", help="The skill's folder in a git repository.")
@click.option("--revision", metavar="REV", help="A branch, tag or commit of that repository.")
@click.option("--waive", "waivers", multiple=True, metavar="ID=REASON", callback=key_values, help="Waive a finding.")
@json_option
def scan(skill: tuple[str, ...], path: str | None, revision: str | None, waivers: dict[str, str], as_json: bool) -> int:
    """Read a skill for what it may do, and call it Safe, Caution or Unsafe.

    SKILL is a skill's folder, a plugin, a folder of skills or a git URL. Nothing is executed. Exits with 1 if
    any is Unsafe. Safe is no guarantee.
    """
    from evalcore.commands.scan import scan_skill

    result = scan_skill(skill, path=path, revision=revision, waivers=waivers)
    (print_json if as_json else _print_scan)(result)
    return int(result.badge == "unsafe")


def _print_scan(result: "ScanPage") -> None:
    commit = f" at {result.commit[:12]}" if result.commit else ""
    waived = sum(bool(finding.waived) for finding in result.findings)
    tally = count(result.total, "finding") + (f", {waived} waived" if waived else "")
    _line(0, f"{result.skill}{commit}: {result.badge.capitalize()} ({tally})")
    for skill in result.skills:
        _line(2, f"{skill.path}: {skill.badge.capitalize()}")
    if result.permissions:
        _line(0, f"Permissions: {', '.join(name.replace('_', ' ') for name in result.permissions)}")
    for finding in result.findings[:_MOST_LISTED]:
        _print_finding(finding)
    _print_rest(result.total)
    if result.uninspected:
        say("\nNot inspected")
        for each in sorted(result.uninspected, key=lambda each: not each.is_code)[:_MOST_LISTED]:
            _line(2, f"{each.file}{' (may run)' if each.is_code else ''}: {each.reason}")
        _print_rest(len(result.uninspected))
    say(f"\n{result.note}")


def _print_finding(finding: "SafetyFinding") -> None:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    say()
    _line(0, f"{'Waived' if finding.waived else finding.level.capitalize()}: {place} [{finding.id}]")
    _line(2, finding.message)
    if finding.quote:
        _line(2, f"> {finding.quote}")
    if finding.waived:
        _line(2, f"Reason: {finding.waived}")


def _print_rest(total: int) -> None:
    if total > _MOST_LISTED:
        say(f"\n... and {total - _MOST_LISTED:,} more: add --json.")


def _line(indent: int, text: str) -> None:
    """One line, so that a skill's text cannot pose as a line of the scan's."""
    say(" " * indent + " ".join(text.split()))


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
