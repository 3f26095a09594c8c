"""Freezes a suite's files, so that an edit during a run cannot mix two versions."""

import os
import posixpath
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalcore.checks.context import Freezer
from evalcore.errors import SkilltrialError
from evalcore.records.check import JudgeSkill
from evalcore.records.run import CaseRecord
from evalcore.records.tree import FOLDER, Node, Tree
from evalcore.records.trial import CommandMock, GitSpec, MockResponse, SetupScript, SkillSpec, Task, plugin_folder
from evalcore.redaction import Redactor
from evalcore.skill.document import folder_name, read_skill
from evalcore.skill.leftovers import is_evaluation_output, is_store, without_litter
from evalcore.store.blobs import Blobs, Digests
from evalcore.store.snapshot import freeze_folder
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import Case, Suite, SuiteSkill
from evalcore.suite.optional_sections import CommandMockEntry
from evalcore.suite.plugin_eval.layout import is_part_of_case
from evalcore.suite.skill_files import skill_files
from evalcore.text import as_plain_text


class Inputs:
    """`redactor` masks the model's keys, which a skill's `.env` may hold."""

    def __init__(self, suite: Suite, blobs: Blobs, redactor: Redactor) -> None:
        self._suite, self._blobs, self._redactor = suite, blobs, redactor
        self._freezer = Freezer(suite.root, blobs, redactor, self._judge_skill)
        self._folders: dict[str, Tree] = {}
        self._fixtures: dict[tuple[str, bool], str] = {}
        self._skills: dict[str, str] = {}
        self._printouts: dict[str, str] = {}

    @cached_property
    def _unmasked(self) -> "Inputs":
        """Digests that tell whether a file has changed must not depend on which keys happen to be set."""
        return Inputs(self._suite, Digests(), Redactor())

    def task_digest(self, case: Case, *, litter: bool = True) -> str:
        return self._blobs.put_record(self.task(case, litter=litter), self._redactor)

    def case(self, case: Case) -> CaseRecord:
        task, tidy_task = self._unmasked.task_digest(case), self._unmasked.task_digest(case, litter=False)
        return CaseRecord(
            id=case.id,
            title=case.title,
            prompt=self._redactor.text(case.prompt),
            task=task,
            task_without_litter=None if tidy_task == task else tidy_task,
            checks=tuple(check.frozen(self._freezer).record for check in case.checks),
            collect_artifacts=case.collect_artifacts,
            holdout=case.holdout,
            timeout_seconds=case.timeout_seconds,
            should_trigger=case.should_trigger,
            neighbour=next(
                (each.skill.name for each in self._suite.skills if each.skill.folder == case.neighbour), None
            ),
        )

    def task(self, case: Case, *, litter: bool = True) -> Task:
        environment, context = self._suite.settings.environment, case.context
        files = {path: Node("file", 0o644, self._blobs.put(text.encode())) for path, text in context.files.items()}
        files = self._copies(context.inputs, litter=litter) | files
        diff = context.git.apply_diff
        return Task(
            prompt=case.prompt,
            env=environment.env | context.env,
            system_prompt=context.system_prompt,
            setup_script=self._setup_script(context.setup_script, context.setup_files)
            if context.setup_script
            else None,
            setup_steps=tuple(step.run for step in environment.setup_steps),
            fixture=self._fixture(context.repo_fixture, litter=litter) if context.repo_fixture else None,
            files=self._blobs.put_tree(files) if files else None,
            dialogue=case.dialogue,
            max_turns=case.max_turns,
            mcp_servers=case.mcp_servers,
            until_loaded=case.trigger_only,
            command_mocks=tuple(map(self._command_mock, case.command_mocks)),
            git=GitSpec(
                init=context.git.init,
                remotes={remote.name: remote.url for remote in context.git.remotes if context.git.init},
                checkout=context.git.checkout,
                diff=self._blobs.put_file(self._suite.root / diff, self._redactor) if diff else None,
            ),
        )

    def skill(self, installed: SuiteSkill, skills_folder: str, *, takes_plugins: bool = False) -> SkillSpec:
        skill, plugin = installed.skill, installed.plugin
        alone = SkillSpec(
            name=skill.name,
            target=posixpath.normpath(installed.entry.target or f"{skills_folder}/{skill.install_name}"),
            tree=self._skill_tree(installed),
            tested=installed.tested,
            conditional=skill.conditional,
            neighbour=bool(installed.neighbour),
        )
        if not plugin:
            return alone
        if not takes_plugins:
            return alone.replace(is_plugin=installed.is_plugin, lacks=plugin.needs if installed.tested else ())
        path = plugin.path or f"skills/{folder_name(skill.folder)}"
        return alone.replace(
            name=skill.name if installed.tested or installed.is_plugin else f"{plugin.name}:{skill.name}",
            target=posixpath.normpath(f"{plugin_folder(plugin.name)}/{path}"),
            plugin=plugin.name,
            is_plugin=installed.is_plugin,
            mcp_servers=plugin.mcp_servers,
            shadowed=plugin.shadowed,
        )

    def skill_digest(self) -> str | None:
        """Identifies what is on trial."""
        return "+".join(self._unmasked.tested_trees()) or None

    def tested_trees(self) -> list[str]:
        return [self._skill_tree(each) for each in self._suite.skills if each.tested]

    def _skill_tree(self, installed: SuiteSkill) -> str:
        key = installed.entry.model_dump_json()
        if key not in self._skills:
            self._skills[key] = self._freeze_skill(installed)
        return self._skills[key]

    def _freeze_skill(self, installed: SuiteSkill) -> str:
        files = skill_files(self._suite, installed).files
        if "SKILL.md" not in files and not installed.is_plugin:
            raise SkilltrialError(
                f"{installed.skill.folder} has no SKILL.md to install. Check its name, and move it out of evals."
            )
        return self._blobs.put_tree({path: self._freezer.node(file) for path, file in files.items()})

    def _command_mock(self, mock: CommandMockEntry) -> CommandMock:
        responses = [
            MockResponse(**{**dict(each), "fixture": each.fixture and self._printed(each.fixture)})
            for each in mock.responses
        ]
        return CommandMock(name=mock.name, responses=tuple(responses))

    def _printed(self, path: str) -> str:
        """The digest of a mock's fixture or a script, as plain text."""
        if path not in self._printouts:
            content = as_plain_text((self._suite.root / path).read_bytes())
            self._printouts[path] = self._blobs.put(b"".join(self._redactor.chunks([content])))
        return self._printouts[path]

    def _setup_script(self, script: str, files: list[str]) -> SetupScript:
        """It has none of the suite's checks, so that changing one of those costs no agent run."""
        root = self._suite.root
        itself, *others = (Path(os.path.normpath(root / path)) for path in (script, *files))
        # The skill's own folder differs between the versions that a run compares.
        sources = [itself, *others, *([] if root.is_relative_to(itself.parent) else [itself.parent])]
        top = os.path.commonpath([source.parent for source in sources])
        # One case's script may call another's.
        answers = {path.resolve() for path in self._suite.answer_files if path.suffix != ".sh"}
        hidden = (answers | self._suite.hidden_tests) - {source.resolve() for source in sources}

        def is_left_out(real: Path) -> bool:
            return real in hidden or is_part_of_case(real) or is_evaluation_output(real)

        tree: Tree = {}
        for source in sources:
            inner = (
                freeze_folder(source, self._blobs, self._redactor, skip=is_left_out)
                if source.is_dir()
                else {"": self._freezer.node(source)}
            )
            tree |= {os.path.relpath(source / name, top): node for name, node in inner.items()}
        # Bash cannot run a script with the line endings of Windows.
        path = os.path.relpath(itself, top)
        tree[path] = Node("file", 0o755, self._printed(script))
        return SetupScript(path=path, tree=self._blobs.put_tree(without_litter(tree)))

    def _fixture(self, path: str, *, litter: bool) -> str:
        if (path, litter) not in self._fixtures:
            self._fixtures[path, litter] = self._blobs.put_tree(self._contents(path, litter=litter))
        return self._fixtures[path, litter]

    def _contents(self, path: str, *, litter: bool) -> Tree:
        """Trials get a fixture's litter too, since a case may be about it."""
        if path not in self._folders:
            self._folders[path] = self._folder(path)
        return self._folders[path] if litter else without_litter(self._folders[path])

    def _folder(self, path: str) -> Tree:
        answers = self._answers_in(self._suite.root / path)
        hidden, holds_results = answers | self._suite.hidden_tests, is_evaluation_output if answers else is_store
        return freeze_folder(
            self._suite.root / path,
            self._blobs,
            self._redactor,
            skip=lambda real: real in hidden or holds_results(real),
        )

    def _copies(self, inputs: dict[str, str], *, litter: bool) -> Tree:
        tree: Tree = {}
        for place, path in inputs.items():
            source = self._suite.root / path
            if source.is_dir():
                inner = {"": FOLDER, **self._contents(path, litter=litter)}
            else:
                name = source.name if posixpath.basename(place) in ("", ".") else ""
                inner = {name: self._freezer.node(source)}
            tree |= {posixpath.normpath(f"{place}/{name}"): node for name, node in inner.items()}
        return {path: node for path, node in tree.items() if path != "."}

    def _answers_in(self, fixture: Path) -> set[Path]:
        """A fixture may be a whole repository, with the suite and the tested skill in it."""
        suite = self._suite
        if not suite.file.resolve().is_relative_to(fixture.resolve()):
            # A case's own folder may be its fixture.
            return {file.resolve() for file in suite.answer_files if file.name == "eval.json"}
        skills = [each.skill.folder / name for each in suite.skills if each.tested for name in ("", "SKILL.md")]
        return {path.resolve() for path in (suite.root / "evals", *suite.answer_files, *skills)}

    def _judge_skill(self, wanted: JudgeSkill) -> JudgeSkill:
        skill = read_skill(self._suite.root / wanted.path)
        entry = SkillEntry.model_construct(path=wanted.path, include=[*wanted.include], exclude=[*wanted.exclude])
        return replace(wanted, name=skill.install_name, tree=self._skill_tree(SuiteSkill(skill, entry, tested=False)))


def skill_digest_of(suite: Suite) -> str | None:
    """The digest that a run started now would record. Nothing is stored."""
    return Inputs(suite, Digests(), Redactor()).skill_digest()


def cases_of(suite: Suite, blobs: Blobs) -> dict[str, CaseRecord]:
    inputs = Inputs(suite, blobs, Redactor())
    return {case.id: inputs.case(case) for case in suite.cases}
