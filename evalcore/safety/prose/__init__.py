"""Reads what a skill tells the agent to do, in SKILL.md and other Markdown or text."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from evalcore.safety.hits import Hit
from evalcore.safety.prose.characters import find_invisible_characters
from evalcore.safety.prose.frontmatter import read_automatic_actions
from evalcore.safety.prose.hidden import find_hidden_instructions
from evalcore.safety.prose.instructions import read_instructions


def read_prose(path: str, text: str, *, is_prompt: bool = False) -> Iterable[Hit]:
    """Frontmatter and inline commands take effect in a SKILL.md, and with `is_prompt`, as in a plugin's command."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    hits = [*find_invisible_characters(text), *find_hidden_instructions(text), *read_instructions(text)]
    if is_prompt or PurePosixPath(path).name.lower() == "skill.md":
        hits += read_automatic_actions(text)
    gravest: dict[tuple[int, str, str | None], Hit] = {}
    for hit in sorted(hits, key=lambda hit: (hit.line, ("unsafe", "caution", "info").index(hit.level))):
        gravest.setdefault((hit.line, hit.kind, hit.permission), hit)
    return list(gravest.values())
