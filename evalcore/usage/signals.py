"""What one turn of a stored conversation says about a skill."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.parsing import globs
from evalcore.records.listing import Listed
from evalcore.records.usage import Signal
from evalcore.skill.discovery import find_skills, has_skills_below
from evalcore.skill.document import folder_name, read_skill
from evalcore.skill.plugin import plugin_of
from evalcore.suite.locate import Location
from evalcore.suite.model import Case
from evalcore.suite.reader import read_suite
from evalcore.text import encode
from evalcore.usage.turns import Conversation, Load, UserTurn

_TURNS_AHEAD = 2
_CORRECTION = re.compile(
    r"\W*(?:(?:hmm+|oh|ugh|um+|sorry|wait|actually|please|but)\W+){0,2}"
    r"(?:(?:no+|nein|non|nee|нет)\s*(?:[,.!:;\u2013\u2014-]|$)(?!\s*(?:thank|that.?s (?:all|it|fine|ok)))"
    r"|(?:nope|wrong|incorrect|stop|undo|revert|falsch|try again|not (?:that|this|like|what|quite)|no (?:not|i|that)"
    r"|(?:that|this|it)(?:.?s| is| was) (?:still |all )?(?:not|wrong|incorrect)|(?:that|this|it) (?:is|was|did)n.?t"
    r"|(?:don.?t|do not) (?:use|do|load)|i (?:said|meant|asked|told|did(?:n.?t| not) (?:ask|want|mean|say))"
    r"|you (?:forgot|missed|ignored|misunderstood|did(?:n.?t| not)|shouldn.?t)|why did you)\b"
    r"|不对|不是|错了|違う|違います|ちがう)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Subject:
    """The skill that is asked about. `names` are those that an agent may know it by, and `files` are relative."""

    name: str
    names: tuple[str, ...]
    description: str
    folder: Path
    files: Mapping[str, Sequence[str]]
    cases: tuple[Case, ...]

    def listed_in(self, turn: UserTurn) -> Listed | None:
        found = [turn.listed(name, self.description) for name in self.names]
        return next((each for each in found if each != "absent"), "absent")

    def load_in(self, turn: UserTurn) -> Load | None:
        return next(filter(None, map(turn.load_of, self.names)), None)

    def owns(self, script: str) -> bool:
        """The skill may be installed anywhere, so a copy of it counts."""
        files = self.files.get(os.path.basename(script), ())
        folders = [name.rpartition(":")[2] for name in self.names]
        return any(script.endswith(f"/{folder}/{file}") for file in files for folder in folders) or any(
            os.path.realpath(script) == os.path.realpath(self.folder / file) for file in files
        )


def read_subject(location: Location) -> Subject:
    """It needs no suite, and takes from a faulty one the cases that can be read."""
    if has_skills_below(location.root):
        first = find_skills([location.root], problems=[])[0]
        raise SkilltrialError(f"{location.root} is not a skill. Give the folder of one of its skills, such as {first}.")
    skill, plugin = read_skill(location.root), plugin_of(location.root)
    prefix = f"{plugin.name}:" if plugin else ""
    files: dict[str, list[str]] = {}
    for file in globs.find_files(location.root, "**"):
        files.setdefault(file.name, []).append(file.relative_to(location.root).as_posix())
    suite = None
    with suppress(SkilltrialError):
        suite = read_suite(location, check_files=False).partial
    names = tuple(dict.fromkeys(prefix + name for name in (skill.name, folder_name(location.root))))
    return Subject(skill.name, names, skill.description, location.root, files, suite.cases if suite else ())


@dataclass(frozen=True)
class Sighting:
    """One turn, as it bears on the skill. Its text is not masked.

    The signal `resembles` only means that nothing else speaks for or against the prompt, until it has been ranked.
    """

    conversation: Conversation
    index: int
    signal: Signal | None
    load: Load | None
    followed_by: str | None = None

    @property
    def turn(self) -> UserTurn:
        return self.conversation.turns[self.index]

    @property
    def id(self) -> str:
        """Made of the prompt's place and not of its text, from which a masked password could be guessed."""
        place = f"{self.conversation.engine} {self.conversation.id} {self.index} {self.turn.time}"
        return hashlib.sha256(encode(place)).hexdigest()[:10]


def sightings(conversation: Conversation, subject: Subject) -> Iterator[Sighting]:
    for index, turn in enumerate(conversation.turns):
        load, later = subject.load_in(turn), conversation.turns[index + 1 : index + 1 + _TURNS_AHEAD]
        signal, followed_by = _after_load(turn, later) if load else _without_load(turn, later, subject)
        yield Sighting(conversation, index, signal if turn.prompt.strip() else None, load, followed_by)


def _after_load(turn: UserTurn, later: Sequence[UserTurn]) -> tuple[Signal, str | None]:
    answer = later[0].prompt if later else None
    return ("corrected", answer) if turn.interrupted or _CORRECTION.match(answer or "") else ("loaded", None)


def _without_load(turn: UserTurn, later: Sequence[UserTurn], subject: Subject) -> tuple[Signal | None, str | None]:
    # A skill that is in the conversation already needs no second load.
    if any(map(turn.had_loaded, subject.names)):
        return None, None
    chose_another = any(load.by_hand for load in turn.loads)
    next_load = next(((each, load) for each in later if (load := subject.load_in(each))), None)
    if next_load and next_load[1].by_hand and not chose_another:
        return "called_by_hand_later", next_load[0].prompt
    if any(map(subject.owns, turn.scripts)):
        return "ran_script", None
    return (None if chose_another else "resembles"), None
