"""What the readers of both agents share: which conversations are wanted, and how their events add up to turns."""

import os
import posixpath
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from evalcore.engines.skill_reads import printed_files
from evalcore.sandboxes.folders import is_in_trial
from evalcore.text import well_formed
from evalcore.usage.shell import commands_in, scripts_run
from evalcore.usage.turns import Load, Skipped, UserTurn

Item = TypeVar("Item")

# An agent or an editor puts these around what the user typed.
_CONTEXT = re.compile(
    r"^[ \t]*<(system-reminder|ide_\w+|in-app-browser-context)(?:\s[^<>]*)?>.*?(?:</\1>|\Z)", re.M | re.S
)
# A text that starts so is not the user's at all. It may quote its own closing tag, so none of it is kept.
_NOT_TYPED = re.compile(
    r"<(local-command-\w+|bash-\w+|[\w-]+-hook|task-notification|(teammate|agent|cross-session)-message|tick|goal|wake"
    r"|relay|channel|system-note|scheduled-task|user-memory-input|fork-boilerplate|mcp-[\w-]+-update|remote-review"
    r"|heartbeat|hook_prompt|subagent_\w+|environment_context|user_(instructions|shell_command|action)|turn_aborted"
    r"|send_user_message_question_reply)[\s>]"
)
_INSTALLED_SKILL = re.compile(r"/\.(?:claude|agents|codex)/(?:.*/)?skills/(?:.*/)?([^/*?$]+)/SKILL\.md$")
_FRONTMATTER = re.compile(r"^(\s*\d+\W\s*)?description:", re.M)


@dataclass
class Reading:
    """One pass over the files. `seen` has the ids of all turns so far, by which a fork's copies are known."""

    project: Path | None
    skipped: Skipped
    script_names: Collection[str]
    home: str
    seen: set[str] = field(default_factory=set)

    def wants(self, working_folder: str) -> bool:
        folder = real_path(working_folder)
        if self.project and not (os.path.isabs(working_folder) and _is_within(folder, self.project)):
            return False
        # The folders below such a project would amount to all projects, which the user must ask for.
        if self.project and holds_home(self.project, self.home) and len(folder.parts) > len(self.project.parts):
            return False
        if is_in_trial(folder):
            self.skipped.own_trials += 1
            return False
        return True

    def is_copy(self, turn_id: str) -> bool:
        known = turn_id in self.seen
        self.seen.add(turn_id)
        return known and bool(turn_id)

    def cares_about(self, command: str) -> bool:
        return "SKILL.md" in command or any(name in command for name in self.script_names)


class Collector:
    """Gathers the turns of one file. `current` may be a turn that is not kept, such as a copy."""

    def __init__(self, reading: Reading) -> None:
        self.turns: list[UserTurn] = []
        self.current = UserTurn("")
        self.offered: Mapping[str, str] | None = None
        self.loaded = frozenset[str]()
        # The agent's name for the skill in each SKILL.md, where it tells.
        self.skill_files: Mapping[str, str] = {}
        self._reading = reading
        self._read_in_turn: dict[str, Load] = {}

    def begin(self, prompt: str, time: datetime | None, *, keep: bool) -> None:
        self.current = UserTurn(well_formed(prompt), time, self.offered, loaded_before=self.loaded)
        self._read_in_turn = {}
        if keep:
            self.turns.append(self.current)

    def end(self) -> None:
        """What follows was not asked for by the last prompt."""
        self.begin("", None, keep=False)

    def load(self, skill: str, *, by_hand: bool = False) -> None:
        load = Load(well_formed(skill), by_hand)
        if load not in self.current.loads:
            self.current.loads.append(load)
        if load.skill not in self.loaded:
            self.loaded |= {load.skill}

    def read(self, path: str) -> None:
        """Only an installed skill is loaded so. An author's agent also reads the sources that it works on."""
        path = posixpath.normpath(path)
        found = _INSTALLED_SKILL.search(path)
        skill = self.skill_files.get(path) or (found and found[1])
        if skill and (load := Load(well_formed(skill))) not in self.current.loads:
            self._read_in_turn[path] = load
            self.load(skill)

    def edited(self, path: str) -> None:
        """A skill that was read in order to change it was not used."""
        if load := self._read_in_turn.pop(posixpath.normpath(path), None):
            self.current.loads.remove(load)

    def ran(self, command: str, folder: str, output: str, *, succeeded: bool) -> None:
        commands = commands_in(command, self._reading.home)
        # The exit code of a list of commands is only its last one's.
        if _FRONTMATTER.search(output) or (succeeded and len(commands) == 1 and output.strip()):
            for file in printed_files(commands, folder):
                self.read(file)
        _add(self.current.scripts, map(well_formed, scripts_run(commands, folder, self._reading.script_names)))

    def add_work_of(self, tasks: Iterable[UserTurn]) -> None:
        """Each task of a subagent belongs to the turn in which it began."""
        timed = [(turn.time, turn) for turn in self.turns if turn.time]
        for task in tasks:
            if task.time and (after := bisect_right(timed, task.time, key=lambda each: each[0])):
                turn = timed[after - 1][1]
                _add(turn.loads, (Load(load.skill) for load in task.loads))
                _add(turn.scripts, task.scripts)


def typed_text(texts: Iterable[str]) -> str:
    """What the user wrote, of the texts in a message."""
    own = (_CONTEXT.sub("", text).strip() for text in texts)
    return "\n".join(text for text in own if text and not _NOT_TYPED.match(text))


def real_path(folder: str | Path) -> Path:
    """Claude Code records a folder's name in composed form, however it is spelt on disk."""
    return Path(unicodedata.normalize("NFC", os.path.realpath(well_formed(str(folder)).replace("\0", ""))))


def holds_home(folder: Path, home: str | Path) -> bool:
    return _is_within(real_path(home), real_path(folder))


def _is_within(folder: Path, project: Path) -> bool:
    if folder.is_relative_to(project):
        return True
    # On macOS, the user may have typed the folder's name in another case.
    start = Path(*folder.parts[: len(project.parts)])
    return (
        str(start).lower() == str(project).lower()
        and all(map(os.path.isdir, (start, project)))
        and start.samefile(project)
    )


def _add(known: list[Item], more: Iterable[Item]) -> None:
    known[:] = dict.fromkeys([*known, *more])
