"""The command `usage`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from evalcore.advice import Message
from evalcore.cli.output import all_projects_option, json_option, print_json, project_option, say
from evalcore.wording import count, listing

if TYPE_CHECKING:
    from evalcore.records.usage import UsagePage, UsagePrompt

_HEADINGS = {
    "called_by_hand_later": "The skill did not load, and you called it by hand a turn or two later",
    "ran_script": "The agent ran the skill's script without loading the skill",
    "resembles": "The prompt resembles the description or a case, and the skill did not load",
    "corrected": "The skill loaded, and you then interrupted or corrected the agent",
    "loaded": "The skill loaded",
}
_OFFERS = {
    "full": "offered with its description",
    "cut": "offered with part of its description",
    "name_only": "offered by name only",
    "absent": "not offered",
    "unknown": "not known whether offered",
}


@click.command()
@click.argument("skill", required=False)
@project_option
@all_projects_option
@click.option("--offset", type=click.IntRange(min=0), default=0, metavar="N", help="Skip this many prompts.")
@json_option
def usage(skill: str | None, project: str | None, all_projects: bool, offset: int, as_json: bool) -> None:
    """Find prompts for cases in your own past conversations.

    Reads what Claude Code and Codex stored for a project, and shows where the skill loaded and where it may have been
    missed. It starts no agent, calls no model and keeps no copy.
    """
    from evalcore.commands.usage import read_usage

    page = read_usage(skill, project, all_projects, offset)
    if as_json:
        print_json(page)
        return
    for line in (*_counts(page), *_prompts(page), ""):
        say(line)
    if page.next_offset:
        say(f"{page.total - page.next_offset} more: add --offset {page.next_offset}")
    for warning in page.warnings:
        say(Message("Warning: ", warning))
    say(Message(page.next_step))


def _counts(page: "UsagePage") -> Iterator[str]:
    read = f"{count(page.prompts_read, 'prompt')} in {count(page.conversations, 'conversation')}"
    yield f"Read {read} of {page.project or 'all projects'}."
    if page.prompts_read:
        offers = "; ".join(f"{_OFFERS[how]}: {count(number, 'prompt')}" for how, number in page.offered if number)
        yield f"{offers.capitalize()}."
        yield f"The model loaded {page.skill} {count(page.loaded.by_model, 'time')}, " + (
            f"and you called it by hand {count(page.loaded.by_hand, 'time')}."
        )
    skipped = [count(number, kind.replace("_", " ").removesuffix("s")) for kind, number in page.skipped if number]
    if skipped:
        yield f"Skipped {listing(skipped)}."


def _prompts(page: "UsagePage") -> Iterator[str]:
    signal = None
    for prompt in page.prompts:
        if prompt.signal != signal:
            signal = prompt.signal
            yield f"\n{_HEADINGS[signal]} ({page.signals[signal]:,}):"
        yield f"  {prompt.id}  {'; '.join(_facts(prompt))}"
        yield f"    {' '.join(prompt.text.split())}"
        if prompt.followed_by:
            yield f"    Then: {' '.join(prompt.followed_by.split())}"


def _facts(prompt: "UsagePrompt") -> Iterator[str]:
    from evalcore.records.untrusted import marked, reported_name

    yield f"{prompt.engine}, {prompt.time.astimezone():%Y-%m-%d}" if prompt.time else prompt.engine
    if prompt.times > 1:
        yield f"asked {prompt.times} times"
    if prompt.offered != "full":
        yield _OFFERS[prompt.offered or "unknown"]
    if prompt.other_skills:
        others = listing(marked(reported_name(name)) for name in prompt.other_skills)
        yield f"also loaded {others}" if prompt.loaded else f"loaded {others} instead"
    if prompt.signal == "resembles" and prompt.shared_words:
        yield f"shared words: {listing(prompt.shared_words)}"
    if prompt.case_id:
        yield f'already the case "{prompt.case_id}"'
