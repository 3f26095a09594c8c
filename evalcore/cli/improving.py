"""The commands that change a skill, and its record: apply-patch, undo-patch and history."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from evalcore.advice import Advice, Message
from evalcore.cli.output import background_option, json_option, last_given, print_json, say, say_page, store_option
from evalcore.errors import SkilltrialError
from evalcore.text import decode_losslessly
from evalcore.wording import count, listing, with_arm

if TYPE_CHECKING:
    from evalcore.records.patch import PatchRequest, PatchResult, Tally


@click.command("apply-patch")
@click.argument("skill", required=False)
@click.option("--reason", metavar="TEXT", help="What the patch is for. It goes on record. A candidate has its own.")
@click.option("--edits", metavar="FILE_OR_JSON", help='[{"path": ..., "old": ..., "new": ...}], or - for stdin.')
@click.option("--diff", metavar="FILE", help="A unified diff, or - for stdin.")
@click.option("--candidate", metavar="EDIT_ID", help="An earlier edit, such as edit-2.")
@click.option(
    "--target", "targets", multiple=True, metavar="CASE",
    help="A case that the edit is meant to fix. The others run only once it has. Repeatable.",
)  # fmt: skip
@click.option(
    "--keep", type=click.Choice(["if_better", "if_no_worse", "unless_worse", "always"]),
    default="if_better", show_default=True,
    help="When to apply an edit of the skill. To shorten a skill, use if_no_worse.",
)  # fmt: skip
@click.option(
    "--among", multiple=True, metavar="SOURCE",
    help="Try it among other skills: installed (your own), a skill, a folder, a plugin or a glob. Repeatable.",
)  # fmt: skip
@click.option("--max-runs", type=click.IntRange(min=0), metavar="N", help="Start at most this many agent runs.")
@click.option("--max-tokens", type=click.IntRange(min=0), metavar="N", help="Start no trial after this many tokens.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Start no trial after this cost.")
@click.option("--dry-run", is_flag=True, help="Say what trying it would take, and change nothing.")
@click.option("--engine", multiple=True, callback=last_given, metavar="NAME", help="Overrides the suite's engine.")
@click.option("--model", multiple=True, callback=last_given, metavar="NAME", help="A model's name, or PROVIDER/NAME.")
@click.option("--runtime", metavar="TYPE", help="Overrides environment.type.")
@background_option
@store_option
@json_option
def apply_patch(skill: str | None, background: bool, as_json: bool, **options: Any) -> int:
    """Try an edit of a skill on its cases, and apply it if it is better.

    A patch to evals/ is applied at once, and recorded as a change of checks.
    """
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.apply_patch import apply_patch
    from evalcore.jobs.calls import start_patch

    request = _request(options | {"reason": options["reason"] or ""})
    with TerminalProgress() as progress:
        result = (start_patch if background else apply_patch)(skill, request, progress)
    return show_patch(result, as_json)


@click.command("undo-patch")
@click.argument("skill", required=False)
@store_option
@json_option
def undo_patch(skill: str | None, output_dir: str | None, as_json: bool) -> None:
    """Take back the latest patch that was applied."""
    from evalcore.commands.undo_patch import undo_patch

    result = undo_patch(skill, output_dir=output_dir)
    if as_json:
        print_json(result)
    else:
        say(f"Undid {result.edit_id} ({result.reason}) and restored {listing(result.files)}.")
        if result.run_id:
            say(f"That changes stored verdicts, so the latest run was regraded as {result.run_id}.")
        elif any(flip.after == "UNKNOWN" for flip in result.flips):
            say("Its effect on stored verdicts is unknown. `skilltrial regrade` asks the model judge, at a cost.")
        for warning in result.warnings:
            say(f"Warning: {warning}")


@click.command()
@click.argument("skill", required=False)
@click.option("--offset", type=click.IntRange(min=0), default=0, metavar="N", help="Skip this many events.")
@store_option
@json_option
def history(skill: str | None, offset: int, output_dir: str | None, as_json: bool) -> None:
    """List runs, edits and changes of checks, newest first."""
    from evalcore.commands.history import history
    from evalcore.records.patch import verdict_in_words

    page = history(skill, offset, output_dir=output_dir)
    if as_json:
        print_json(page)
        return
    for warning in page.warnings:
        say(f"Warning: {warning}")
    for job_id in page.running_jobs:
        say(Message(f"{job_id} is running. To follow it, ", Advice("wait", verb="call"), "."))
    for event in page.events:
        runs = f" ({count(event.agent_runs, 'agent run')})" if event.agent_runs else ""
        what = "a change of checks, " if event.kind == "checks" else ""
        found = f": {verdict_in_words(event.verdict, on_mean_alone=event.on_mean_alone)}" if event.verdict else ""
        say(f"{event.time.astimezone():%Y-%m-%d %H:%M}  {event.id}, {what}{event.status}{found}{runs}")
        for line in filter(None, (event.reason and f"Reason: {event.reason}", Message(event.summary))):
            say(f"    {' '.join(line.split())}")
    if page.next_offset:
        say(f"{page.total - page.next_offset} more: add --offset {page.next_offset}")
    if not (page.total or page.warnings):
        say("Nothing has been run or patched yet.")


def show_patch(result: "PatchResult", as_json: bool) -> int:
    """Returns the exit status, which is 1 for a patch that was decided on and not applied."""
    if as_json:
        print_json(result)
    else:
        _print_patch(result)
        say_page(result.page)
    return 0 if result.applied or result.state in ("planned", "running") else 1


def _print_patch(result: "PatchResult") -> None:
    applied = f"{result.edit_id} was {'applied' if result.applied else 'not applied'}." if result.edit_id else ""
    flips = [
        f"  {flip.case_id} {with_arm(flip.arm)}: {flip.before} became {flip.after} in {count(flip.trials, 'trial')}"
        for flip in result.flips
    ]
    answer = Message.joined(" ", filter(None, (applied, result.reason, result.explanation)))
    spent = f"Spent: {result.spent.in_words(result.agent_runs)}." if result.agent_runs.executed else ""
    warnings = [Message("Warning: ", warning) for warning in result.warnings]
    for line in filter(None, (answer, *_figures(result), *flips, spent, *warnings, result.next_step)):
        say(Message(line))


def _figures(result: "PatchResult") -> Iterator[str]:
    telling = [case for case in result.cases if not (_all_passed(case.before) and _all_passed(case.after))]
    width = max((len(case.case_id) for case in telling), default=0)
    for case in telling:
        yield f"  {case.case_id:<{width}}  before: {_passes(case.before)}; with the edit: {_passes(case.after)}"
    if steady := len(result.cases) - len(telling):
        yield f"  {count(steady, 'other case' if telling else 'case')} passed every time, before and with the edit."
    if (size := result.size) and size.before != size.after:
        goes = "goes" if result.applied else "would go"
        yield f"SKILL.md {goes} from about {size.before:,} to {count(size.after, 'token')}."


def _all_passed(tally: "Tally") -> bool:
    return tally.score == 1 and tally.passed == tally.trials


def _passes(tally: "Tally") -> str:
    if tally.score is None:
        return "no graded trial"
    tells_more = abs(tally.score - tally.passed / tally.trials) > 0.005
    return f"{tally.passed} of {tally.trials} passed" + (f" (score {tally.score:.2f})" if tells_more else "")


def _request(options: dict[str, Any]) -> "PatchRequest":
    from pydantic import ValidationError

    from evalcore.records.patch import PatchRequest

    edits, diff = options.pop("edits"), options.pop("diff")
    try:
        parsed = edits and json.loads(edits if edits.lstrip().startswith(("[", "{")) else _read(edits))
        return PatchRequest(
            **options, edits=[parsed] if isinstance(parsed, dict) else parsed, diff=diff and _read(diff)
        )
    except (ValidationError, json.JSONDecodeError) as error:
        problem = (
            f"{error.errors()[0]['loc'][-1]}: {error.errors()[0]['msg']}"
            if isinstance(error, ValidationError)
            else error
        )
        raise SkilltrialError(
            f'The edits cannot be read ({problem}). Write them as [{{"path": "SKILL.md", "old": "...", "new": "..."}}].'
        ) from error


def _read(name: str) -> str:
    with click.open_file(name, "rb") as file:
        return decode_losslessly(file.read()).removeprefix("\ufeff")
