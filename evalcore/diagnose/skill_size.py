"""Where a skill's tokens are: in its description, its sections and its bundled files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from evalcore.diagnose.opened_files import file_uses
from evalcore.records.base import Record
from evalcore.skill.document import Skill
from evalcore.skill.sections import HOW_TOKENS_ARE_ESTIMATED, estimate_tokens, split_sections, tokens_of_characters
from evalcore.skill.source import LARGEST_FILE, read_start
from evalcore.store.runs import Store
from evalcore.text import decode_as_displayed
from evalcore.wording import count, listing, printable, shorten


class SectionSize(Record, frozen=True):
    """A section ends at the next heading of any level."""

    heading: str
    line: int
    tokens: int


class FileSize(Record, frozen=True):
    """`tokens` is None for a file that is not text, and `opened` where the stored trials do not tell."""

    path: str
    tokens: int | None
    opened: bool | None


class SkillSize(Record, frozen=True):
    """In estimated tokens. `total` is that of SKILL.md, and `files` has the others that a trial gets, largest first."""

    total: int
    description: int
    sections: tuple[SectionSize, ...]
    files: tuple[FileSize, ...]
    note: str


def skill_size(skill: Skill, files: Mapping[str, Path], store: Store) -> SkillSize:
    """`files` has the real file behind each path. Raises `OSError` if one cannot be read."""
    text = decode_as_displayed(read_start(skill.folder / "SKILL.md"))
    texts = {path: _text_of(file) for path, file in files.items() if path != "SKILL.md"}
    uses = file_uses(skill, {path: content or "" for path, content in texts.items()}, store)
    bundled = [
        FileSize(path=printable(path), tokens=_tokens(files[path], content), opened=uses[path].opened)
        for path, content in texts.items()
    ]
    bundled.sort(key=lambda each: -(each.tokens or 0))
    trials = {use.trials for use in uses.values() if use.opened is False}
    return SkillSize(
        total=estimate_tokens(text),
        description=estimate_tokens(skill.description),
        sections=tuple(
            SectionSize(heading=printable(shorten(each.heading, 200)), line=each.line, tokens=each.tokens)
            for each in split_sections(text)
        ),
        files=tuple(bundled),
        note=" ".join([HOW_TOKENS_ARE_ESTIMATED, *_about_opening(bundled, trials)]),
    )


def _text_of(file: Path) -> str | None:
    text = decode_as_displayed(read_start(file))
    is_binary = "\0" in text or text.startswith("%PDF-") or text.count("\ufffd") > len(text) / 5
    return None if is_binary else text


def _tokens(file: Path, text: str | None) -> int | None:
    """Only the start of a huge file is read, so there a byte stands for a character."""
    if text is None:
        return None
    size = file.stat().st_size
    return tokens_of_characters(size) if size > LARGEST_FILE else estimate_tokens(text)


def _about_opening(files: Sequence[FileSize], trials: set[int]) -> list[str]:
    """`trials` has, for the files that were never opened, how many trials could have opened them."""
    if unopened := [shorten(each.path, 80) for each in files if each.opened is False]:
        it = "it" if len(unopened) == 1 else "them"
        how_many = ("at least " if len(trials) > 1 else "") + count(min(trials), "trial")
        return [
            f"No stored trial opened {listing(unopened, 5)}.",
            f"That goes by the agent's tool calls, in {how_many} that loaded the skill.",
            f"Either the skill does not need {it}, or no case asks for {it}.",
        ]
    if files and not any(each.opened for each in files):
        return ["No stored trial tells which of the files an agent opens."]
    return []
