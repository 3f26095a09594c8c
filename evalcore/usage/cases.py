"""Starts cases from listed prompts. No copy of the list is kept, so the prompts are looked up again."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evalcore.advice import Advice, Argument
from evalcore.errors import SkilltrialError
from evalcore.redaction import MASK
from evalcore.usage.conversations import read_conversations
from evalcore.usage.masking import masked
from evalcore.usage.signals import Sighting, Subject, sightings
from evalcore.usage.turns import Skipped
from evalcore.wording import listing, quote


class StartedCase(NamedTuple):
    keys: dict[str, Any]
    prompt: str
    warnings: tuple[str, ...]


def start_cases(
    subject: Subject, project: Path | None, ids: Sequence[str], rest: Sequence[Mapping[str, Any]]
) -> list[StartedCase]:
    """`rest` has each case's other keys."""
    found: dict[str, Sighting] = {}
    for conversation in read_conversations(project, Skipped()):
        found |= {each.id: each for each in sightings(conversation, subject) if each.id in ids}
        if found.keys() == set(ids):
            return [_started(found[each], keys) for each, keys in zip(ids, rest, strict=True)]
    raise SkilltrialError(
        f"No prompt in the conversations of {project or 'any project'} has the id ",
        listing(quote(each, 40) for each in ids if each not in found),
        ". ",
        Advice("usage", verb="Call"),
        " for the ids, and give the same ",
        Argument("project"),
        " or ",
        Argument("all_projects"),
        " here as there.",
    )


def _started(sighting: Sighting, keys: Mapping[str, Any]) -> StartedCase:
    if "input" in keys:
        raise SkilltrialError(
            "A case cannot have both a listed prompt and its own input. To reword the prompt, leave out ",
            Argument("from_usage"),
            ".",
        )
    prompt = masked(sighting.turn.prompt)
    named = {} if "title" in keys else {"id": f"real-{sighting.id}"}
    case = {**named, "input": {"prompt": prompt}, "should_trigger": True, **keys}
    return StartedCase(case, prompt, tuple(_warnings(sighting, prompt, keys)))


def _warnings(sighting: Sighting, prompt: str, keys: Mapping[str, Any]) -> Iterator[str]:
    if MASK in prompt:
        yield f"What looked like a secret was replaced by {MASK}. If the case needs a value there, make one up."
    if sighting.index:
        yield (
            "This prompt came after others in its conversation, and a trial starts with it alone. "
            "If it does not make sense by itself, reword it."
        )
    if sighting.signal == "corrected" and not keys.keys() & {"should_trigger", "expect", "judge", "judges"}:
        yield (
            "The skill loaded for this prompt, and the user then interrupted or corrected the agent. If it should not "
            "have loaded, add should_trigger: false. If its result was wrong, add a check of the result."
        )
