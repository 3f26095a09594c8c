"""A suite as the rest of the product sees it: defaults applied, and no trace of the file format."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from evalcore.checks.check import Check
from evalcore.parsing.yaml_source import Map
from evalcore.records.finding import Finding
from evalcore.records.trial import DEFAULT_MAX_TURNS, Dialogue, McpServer
from evalcore.skill.document import Skill
from evalcore.suite.case_file import Context
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.optional_sections import CommandMockEntry
from evalcore.suite.plugin_eval.layout import holds_cases, suite_folder

# How `among` came to a skill: by a path or a glob, or among those that the user has installed.
NeighbourSource = Literal["path", "installed"]


@dataclass(frozen=True)
class Case:
    """`timeout_seconds` None is no limit. `document` is the case as written, for the lines of findings.

    A case that was taken from another skill's suite has that skill's folder as `neighbour`, and watches for its load.
    """

    id: str
    file: Path
    title: str
    tag: str
    prompt: str
    context: Context
    checks: tuple[Check, ...]
    timeout_seconds: int | None
    collect_artifacts: tuple[str, ...]
    holdout: bool = False
    should_trigger: bool | None = None
    max_turns: int = DEFAULT_MAX_TURNS
    dialogue: Dialogue | None = None
    mcp_servers: tuple[McpServer, ...] = ()
    neighbour: Path | None = None
    command_mocks: tuple[CommandMockEntry, ...] = ()
    document: Map = field(default_factory=lambda: Map(1), compare=False, repr=False)

    @property
    def trigger_only(self) -> bool:
        return self.should_trigger is not None and not self.checks

    @property
    def needs_tools(self) -> bool:
        context = self.context
        has_workspace = context.repo_fixture or context.files or context.git.init or context.git.apply_diff
        has_workspace = has_workspace or context.inputs or context.setup_script
        has_servers = any(server.has_tools for server in self.mcp_servers)
        return bool(has_workspace or has_servers or self.command_mocks) or any(
            check.needs_tools for check in self.checks
        )


@dataclass(frozen=True)
class InPlugin:
    """The name of a skill's plugin, and the skill's `path` in it, which is `skills/FOLDER` unless it is given.

    `needs` is what it takes from the plugin, in words. `mcp_servers` is set for the entry at the plugin's root.
    It is `shadowed` if the plugin has a command of its name.
    """

    name: str
    path: str | None = None
    needs: tuple[str, ...] = ()
    mcp_servers: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    shadowed: bool = False


@dataclass(frozen=True)
class SuiteSkill:
    """A tested skill is left out of the control arms. The others are installed in every arm.

    `origin` is the author's own folder, where the skill's is an edited copy of that.
    A skill with a `plugin` is installed as `plugin:skill` on an engine that takes plugins, and alone on any other.
    That brings nothing else of the plugin, which is an entry of its own, with `is_plugin`.
    A `neighbour` comes from `among`, and not from the suite's `skills`, or it is another skill of the tested
    one's plugin. That plugin and its unlisted skills are `of_plugin`. `hidden` are real paths that no trial gets.
    """

    skill: Skill
    entry: SkillEntry
    tested: bool
    origin: Path | None = None
    plugin: InPlugin | None = None
    is_plugin: bool = False
    of_plugin: bool = False
    hidden: frozenset[Path] = frozenset()
    neighbour: NeighbourSource | None = None


@dataclass(frozen=True)
class Suite:
    """`answer_files` are the suite's own files, of every case: the agent must not be given them with the skill.

    `all_case_ids` includes the cases that were not selected. `translated` is true of evals.json, trigger sets and
    the suites of `claude plugin eval`, whose `file` may be a folder. Only a reviewer's suite may name no engine.
    """

    root: Path
    file: Path
    settings: EntryFile
    skills: tuple[SuiteSkill, ...]
    cases: tuple[Case, ...]
    answer_files: frozenset[Path]
    all_case_ids: frozenset[str] = frozenset()
    document: Map = field(default_factory=lambda: Map(1), compare=False, repr=False)
    translated: bool = False
    hidden_tests: frozenset[Path] = frozenset()
    mock_fixtures: frozenset[Path] = frozenset()
    names_engine: bool = True

    @property
    def relative_file(self) -> str:
        return os.path.relpath(self.file, self.root)

    @cached_property
    def own_path(self) -> Path:
        """The suite's folder, or only its file where that lies among the skill's own, as a trigger set may."""
        if self.translated and holds_cases(self.file):
            return suite_folder(self.file, self.root)
        if self.file.is_dir():
            return self.file
        apart = not self.translated or re.search("eval|test|trigger", self.file.parent.name, re.IGNORECASE)
        return self.file.parent if apart else self.file

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where the suite and its skills lie, with any case or mock's fixture that lies apart. No agent sees them."""
        own = (each for each in self.skills if not each.neighbour)
        skills = (folder for each in own for folder in (each.skill.folder, each.origin) if folder)
        parts = (self.own_path, self.root / "evals", *(case.file for case in self.cases), *sorted(self.mock_fixtures))
        root = self.root.resolve()
        return (self.root, *skills, *dict.fromkeys(each for each in parts if not each.resolve().is_relative_to(root)))

    @property
    def skill_name(self) -> str:
        return next((entry.skill.name for entry in self.skills if entry.tested), self.root.name)


@dataclass(frozen=True)
class Loaded:
    """`suite` is None if any finding is an error. `unsupported` is valid, but cannot be run by this version.

    `partial` has the cases that could be read, whatever is wrong with the others.
    """

    suite: Suite | None
    findings: tuple[Finding, ...]
    unsupported: tuple[Finding, ...] = ()
    skill_folders: tuple[Path, ...] = ()
    partial: Suite | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]
