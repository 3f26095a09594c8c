"""Where an edit takes text out of a skill. No case may test that text, so a verdict says little about it."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from evalcore.patch.edits import Patch
from evalcore.skill.sections import OPENING, split_sections
from evalcore.wording import listing, printable, quote


def removed_from(patch: Patch) -> tuple[str, ...]:
    """The sections of Markdown files that lose text, and the other files that do, in words."""
    places = []
    for change in patch.changes:
        before, after = (patch.text(state).replace("\r\n", "\n") for state in (change.before, change.after))
        if change.before and not change.after:
            places.append(f"all of {change.path}")
        elif lines := list(_removed_lines(before, after)):
            places += _sections_at(lines, before, change.path) if change.path.lower().endswith(".md") else [change.path]
    return tuple(map(printable, dict.fromkeys(places)))


def about_removal(places: tuple[str, ...]) -> str:
    return (
        f"The edit removes text from {listing(places)}. The cases show only what they test, "
        "so check that nothing else needs that text."
    )


def _removed_lines(before: str, after: str) -> Iterator[int]:
    """By number. Text that moves within the file, or gives way to about as much, is not removed."""
    old, new = ([line.strip() for line in text.split("\n")] for text in (before, after))
    changes = [each for each in SequenceMatcher(None, old, new).get_opcodes() if each[0] != "equal"]
    added = {line for _, _, _, start, end in changes for line in new[start:end]}
    taken = {line for _, start, end, _, _ in changes for line in old[start:end]}
    for _, start, end, new_start, new_end in changes:
        gone = [index for index in range(start, end) if old[index] and old[index] not in added]
        instead = " ".join(line for line in new[new_start:new_end] if line and line not in taken)
        if _is_shorter(instead, " ".join(old[index] for index in gone)):
            yield from (index + 1 for index in gone)


def _is_shorter(new: str, old: str) -> bool:
    """By a word or more. Where a language sets no spaces between words, by a character."""
    return len(new) < len(old) and (len(new.split()) < len(old.split()) or not (old.isascii() or " " in old))


def _sections_at(lines: list[int], text: str, path: str) -> Iterator[str]:
    sections, in_file = split_sections(text), "" if path == "SKILL.md" else f" in {path}"
    for line in lines:
        heading = next((each.heading for each in reversed(sections) if each.line <= line), None)
        if heading is None:
            yield f"the frontmatter{in_file}"
        else:
            yield f"the opening of {path}" if heading == OPENING else f"{quote(heading, 80)}{in_file}"
