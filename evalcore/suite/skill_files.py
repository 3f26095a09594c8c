"""Which files are a skill's: those that a trial installs, and by which one version is told from another.

The safety scan does not go by this. It reads the whole folder, since whoever installs the skill gets all of it.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.finding import Finding
from evalcore.skill.leftovers import is_evaluation_output, is_litter
from evalcore.skill.plugin import MANIFESTS
from evalcore.store.snapshot import MOST_PATHS
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import Suite, SuiteSkill
from evalcore.suite.skills import is_excluded, is_installed
from evalcore.wording import printable

_OUTPUT = (
    "An earlier evaluation wrote this, and it may hold the cases' answers, so trials do not get it. "
    "Move it out of the skill's folder, so that it is not shipped with the skill either."
)


@dataclass
class SkillFiles:
    """`files` has the real file behind each path. `refused` are the outputs and links that a note names as left out."""

    files: dict[str, Path] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)


def skill_files(suite: Suite, installed: SuiteSkill) -> SkillFiles:
    return _walk(suite, installed).collect()


def notes_on_skills(suite: Suite) -> list[Finding]:
    """What an author should know of the files of each skill that the suite installs."""
    own = (each for each in suite.skills if not each.neighbour)
    return list(dict.fromkeys(note for each in own for note in _walk(suite, each).notes()))


def notes_on_folder(folder: Path) -> list[Finding]:
    """The same, for a skill without a suite that reads."""
    return _walk_folder(folder).notes()


def files_of_folder(folder: Path) -> SkillFiles:
    """What a suite would install that said nothing about the skill's files."""
    return _walk_folder(folder).collect()


def _walk_folder(folder: Path) -> "_Walk":
    return _Walk(folder, folder, SkillEntry.model_construct(path="."), {_real(folder / "evals")})


def _walk(suite: Suite, installed: SuiteSkill) -> "_Walk":
    folder = installed.skill.folder
    return _Walk(folder, installed.origin or folder, installed.entry, hidden_from_agent(suite, installed))


def hidden_from_agent(suite: Suite, installed: SuiteSkill) -> set[Path]:
    """`evals/`, and the suite's files wherever else they lie. A file that the skill speaks of is the skill's."""
    folder = installed.skill.folder.resolve()
    answers = [file for file in suite.answer_files if file.name not in installed.skill.body]
    # A skill that says `gh issue list > issues.json` does not mean the fixture of that name.
    answers += suite.mock_fixtures
    hidden = {_real(path) for path in (folder / "evals", suite.own_path, suite.file, *answers, *suite.hidden_tests)}
    hidden |= installed.hidden
    if installed.neighbour:
        # It may hold the tested skill, or link to it, and the control arms get it too.
        hidden |= {_real(each.origin or each.skill.folder) for each in suite.skills if each.tested}
        # With a manifest, an agent may take the skill's folder for a plugin, and start its hooks and servers.
        hidden |= {_real(folder / manifest) for manifest in MANIFESTS}
    if origin := installed.origin:
        hidden |= {_real(origin / path.relative_to(folder)) for path in hidden if path.is_relative_to(folder)}
    return {path for path in hidden if not folder.is_relative_to(path)}


class _Walk:
    """A link is replaced by what it leads to, so that no agent can write through it to the user's files."""

    def __init__(self, folder: Path, origin: Path, entry: SkillEntry, hidden: Collection[Path]) -> None:
        self._root, self._origin, self._entry, self._hidden = _real(folder), origin, entry, frozenset(hidden)
        self._found = SkillFiles()

    def collect(self) -> SkillFiles:
        self._visit(self._root, "", (self._root, _real(self._origin)))
        return self._found

    def notes(self) -> list[Finding]:
        """Where the files cannot be collected, that is one more note, so that other findings are not lost."""
        try:
            self.collect()
        except OSError as error:
            self._note(os.fsdecode(error.filename), f"This cannot be read: {error.strerror}. Fix or exclude it.")
        except SkilltrialError as error:
            self._note("SKILL.md", str(error))
        return self._found.notes

    def _visit(self, folder: Path, prefix: str, entered: tuple[Path, ...]) -> None:
        for name in sorted(os.listdir(folder)):
            path, is_link = prefix + name, os.path.islink(folder / name)
            real = _real(folder / name) if is_link else folder / name
            is_folder = os.path.isdir(real)
            if real in entered or not self._is_wanted(path, real, is_folder=is_folder):
                continue
            if any(map(is_evaluation_output, self._way_to(real) if is_link else [real])):
                self._found.refused.append(path)
                self._note(path, _OUTPUT)
            elif is_link and not self._may_follow(path, real):
                self._found.refused.append(path)
            elif is_folder:
                self._visit(real, f"{path}/", (*entered, real))
            elif real.is_file():
                self._found.files[path] = real
            if len(self._found.files) > MOST_PATHS:
                raise SkilltrialError(
                    f"{self._origin} holds over {MOST_PATHS:,} files. Exclude or remove what no trial needs."
                )

    def _is_wanted(self, path: str, real: Path, *, is_folder: bool) -> bool:
        # The history in `.git` holds the cases too.
        if real.name == ".git" or is_litter(path) or not self._hidden.isdisjoint((real, *real.parents)):
            return False
        return not is_excluded(path, self._entry) if is_folder else is_installed(path, self._entry)

    def _may_follow(self, path: str, target: Path) -> bool:
        """Notes a link that leaves the skill, whether or not it may be followed."""
        if target.is_relative_to(self._root):
            return ".git" not in target.relative_to(self._root).parts
        home = self._home_of(target)
        if not os.path.exists(target):
            outcome = "Nothing is there, so trials do not get it. Fix or remove the link."
        elif path == "SKILL.md":
            outcome = "Trials get a copy of that file."
        elif home:
            outcome = f"Trials get a copy, since it lies in {home}, as SKILL.md does."
        else:
            outcome = (
                "Trials do not get it, since a link is followed only within the repository or plugin that holds "
                "SKILL.md. If the skill needs it, put a copy in place of the link."
            )
        self._note(path, f"This link leads out of the skill, to {target}. {outcome}")
        return os.path.exists(target) and (path == "SKILL.md" or home is not None)

    def _home_of(self, target: Path) -> Path | None:
        inside = (home for home in self._homes if target.is_relative_to(home))
        return next((home for home in inside if ".git" not in target.relative_to(home).parts), None)

    def _way_to(self, target: Path) -> list[Path]:
        """A link may lead into the middle of an evaluation's outputs."""
        shared = {self._root, *self._root.parents, *(each for home in self._homes for each in (home, *home.parents))}
        return [each for each in (target, *target.parents) if each not in shared]

    @cached_property
    def _homes(self) -> list[Path]:
        """The folder of the real SKILL.md, and the nearest plugin and repository around it."""
        own = _real(self._origin / "SKILL.md").parent
        above = (own, *own.parents)
        plugin = next((each for each in above if any(os.path.isfile(each / name) for name in MANIFESTS)), None)
        repository = next((each for each in above if os.path.exists(each / ".git")), None)
        # People keep their dotfiles in a repository at HOME, which also holds their keys.
        users_home = _real(Path(os.path.expanduser("~")))
        return [each for each in (own, plugin, repository) if each and not users_home.is_relative_to(each)]

    def _note(self, path: str, message: str) -> None:
        file = printable(str(self._origin / path))
        self._found.notes.append(Finding(severity="warning", file=file, line=1, message=printable(message)))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
