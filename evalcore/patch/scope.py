"""Which of the files in a skill's folder belong to its checks, and which to held-out cases."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.skill.document import read_skill
from evalcore.skill.plugin import read_plugin
from evalcore.suite.held_out import held_out_files
from evalcore.suite.locate import Location, locate
from evalcore.suite.model import Case
from evalcore.suite.reader import read_suite


class Scope:
    """Paths start at the skill's folder, with links resolved."""

    def __init__(self, location: Location) -> None:
        self._root = location.root.resolve()
        suite = read_suite(location, check_files=False).partial if location.entry else None
        cases = suite.cases if suite else ()
        own_folders = {self._root / "evals", *([location.entry] if location.entry else [])}
        if location.entry:
            own_folders.add(suite.own_path if suite else location.entry.parent)
        self._apart = self._real([*own_folders, *(case.file for case in cases)])
        self._answers = self._real(suite.answer_files if suite else ())
        self._of_checks = (
            self._apart | self._answers | self._real(path for case in cases for path in self._files_of(case))
        )
        hidden, shown = ([case for case in cases if case.holdout == wanted] for wanted in (True, False))
        self._held_out = self._real(path for case in hidden for path in self._files_of(case))
        self._held_out -= self._real(path for case in shown for path in self._files_of(case))
        self._held_out |= self._real(held_out_files(location))
        # A plugin's folder holds the suites of its skills too.
        for skill in plugin.skills if location.is_plugin and (plugin := read_plugin(location.root)) else ():
            with suppress(SkilltrialError):
                self._held_out |= Scope(locate(skill))._held_out

    def is_of_checks(self, path: str) -> bool:
        return self._within(path, self._of_checks)

    def is_also_installed(self, path: str) -> bool:
        """Of a check's file: whether the agent gets it with the skill."""
        if self._within(path, self._apart) or not (self._root / "SKILL.md").is_file():
            return False
        return not self._within(path, self._answers) or path.rpartition("/")[2] in read_skill(self._root).body

    def refuse_held_out(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self._within(path, self._held_out):
                raise SkilltrialError(
                    f"{path} belongs to a held-out case, which no tool changes. Ask the user to edit it."
                )

    def _files_of(self, case: Case) -> Iterator[Path]:
        yield case.file
        named = (case.context.repo_fixture, case.context.git.apply_diff, *(check.file for check in case.checks))
        named += (case.context.setup_script, *case.context.setup_files)
        yield from (self._root / path for path in (*named, *case.context.inputs.values()) if path)

    def _real(self, paths: Iterable[Path]) -> set[str]:
        """Letter case is dropped, as some disks do. A folder that holds the whole skill says nothing about a file."""
        return {str(real).casefold() for path in paths if not self._root.is_relative_to(real := path.resolve())}

    def _within(self, path: str, places: set[str]) -> bool:
        file = self._root / path
        return any(str(each).casefold() in places for each in (file, *file.parents))
