"""A `judge` section, or an item of `judges`, and the checks that it stands for."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationInfo, field_validator, model_validator

from evalcore.checks.check import Check
from evalcore.checks.criteria import CriterionCheck
from evalcore.checks.findings import Findings, FindingsCheck, Planted
from evalcore.checks.hidden_tests import HiddenTests, HiddenTestsCheck, placed
from evalcore.checks.render.judge import Rendered
from evalcore.checks.script import Script, ScriptCheck, interpreter_of, read_script
from evalcore.parsing.fields import ExistingFile, InnerPath, Text, Weight, missing_path
from evalcore.parsing.section import Deferred, Section, source_of
from evalcore.records.check import (
    Attachment,
    Delivery,
    JudgeEngine,
    JudgeSkill,
    Listing,
    Material,
    ModelJudge,
    OutputMode,
)
from evalcore.suite.engine_file import EngineSettings, SkillEntry
from evalcore.suite.rules import FailureRules, SuccessRules
from evalcore.wording import shorten

S = TypeVar("S", bound=Section)
Limit = Annotated[int, Field(ge=0)]

SCRIPT_TIMEOUT_SECONDS = 30
TESTS_TIMEOUT_SECONDS = 120
_MINIMAL = Material(final_message="truncate", transcript="omit", workspace_diff="omit", generated_files="omit")
_OWNERS = {
    **dict.fromkeys(("success", "failure"), "rule_based"),
    **dict.fromkeys(("script_path", "command"), "script"),
    **dict.fromkeys(("test_files", "into", "count"), "tests"),
    **dict.fromkeys(("findings", "decoys", "answer_file"), "findings"),
    **dict.fromkeys(("criteria", "engine", "skills", "output"), "agent_judge"),
    "render": "render",
}


class Limits(Section, frozen=True):
    max_bytes: Limit | None = None
    transcript_max_turns: Limit | None = None
    workspace_diff_max_lines: Limit | None = None


class AttachmentEntry(Section, frozen=True):
    path: InnerPath
    label: str = ""

    @field_validator("path")
    @classmethod
    def _is_there(cls, path: str, info: ValidationInfo) -> str:
        """Any other path may be one that the agent makes."""
        root = source_of(info).root
        if root and path.startswith("evals/") and (problem := missing_path(root, path, "file", os.path.isfile)):
            raise ValueError(problem)
        return path


class JudgeContext(Section, frozen=True):
    profile: Literal["standard", "minimal"] | None = None
    final_message: Delivery | None = None
    transcript: Delivery | None = None
    workspace_diff: Delivery | None = None
    generated_files: Listing | None = None
    limits: Limits = Limits.model_construct()
    attachments: list[AttachmentEntry] = []

    def material(self) -> Material:
        given: dict[str, Any] = self.model_dump(exclude_none=True, exclude={"profile", "limits", "attachments"})
        given |= {key: limit for key, limit in self.limits if limit}
        attachments = tuple(Attachment(each.path, each.label) for each in self.attachments)
        return replace(_MINIMAL if self.profile == "minimal" else Material(), **given, attachments=attachments)


class JudgeOutput(Section, frozen=True):
    mode: OutputMode = "final_message"


class Judge(Section, frozen=True):
    type: Literal["rule_based", "script", "tests", "findings", "render", "agent_judge"] | None = None
    id: str | None = None
    success: list[SuccessRules] = []
    failure: list[FailureRules] = []
    script_path: ExistingFile | None = None
    command: Text | None = None
    test_files: list[ExistingFile] = []
    into: InnerPath | None = None
    count: Annotated[int, Field(ge=1)] | None = None
    findings: list[Deferred[Planted]] = []
    decoys: list[Deferred[Planted]] = []
    answer_file: InnerPath | None = None
    timeout_seconds: Limit = 0
    weight: Weight | None = None
    guards: bool = True
    with_skill_only: bool = False
    criteria: list[Text] = []
    model: Text | None = None
    engine: Deferred[EngineSettings] | None = None
    pass_threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    context: Deferred[JudgeContext] = JudgeContext.model_construct()
    skills: list[SkillEntry] = []
    output: JudgeOutput | None = None
    render: list[Deferred[Rendered]] = []

    @field_validator("id")
    @classmethod
    def _can_name_a_folder(cls, name: str) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name):
            raise ValueError(f'"{name}" cannot be an id. Use up to 64 of a-z, 0-9, _ and -, starting with a letter.')
        return name

    @field_validator("script_path")
    @classmethod
    def _can_be_started(cls, path: str, info: ValidationInfo) -> str:
        if (root := source_of(info).root) and interpreter_of(path, read_script(root / path)) is None:
            raise ValueError(f'nothing says how to run "{path}". Start it with a line such as #!/usr/bin/env python3.')
        return path

    @field_validator("skills")
    @classmethod
    def _are_skills(cls, skills: list[SkillEntry], info: ValidationInfo) -> list[SkillEntry]:
        for skill in skills:
            if (root := source_of(info).root) and not (root / skill.path / "SKILL.md").is_file():
                raise ValueError(f'"{skill.path}" has no SKILL.md. Name the folder of a skill.')
        return skills

    @model_validator(mode="after")
    def _tests_can_run(self, info: ValidationInfo) -> Self:
        if self.type != "tests":
            return self
        if bool(self.command) != bool(self.count) or (self.into and not self.command):
            raise ValueError('"command" needs "count", the number of tests. Python tests need neither, nor "into".')
        if self.test_files and not self.command and (root := source_of(info).root):
            from evalcore.checks.python_tests import list_tests

            list_tests({path: file.read_bytes() for path, file in placed(root, self.test_files).items()})
        return self

    @model_validator(mode="after")
    def _no_idle_checks(self) -> Self:
        for key, owner in _OWNERS.items():
            if self.type not in (None, owner) and getattr(self, key) and (self.type, key) != ("tests", "command"):
                raise ValueError(f'a {self.type} judge would never look at "{key}". Remove it, or use type: {owner}.')
        if not self.guards and self.type not in (None, "rule_based"):
            raise ValueError(f'a {self.type} judge has no guards. Remove "guards".')
        for one, other in (("script_path", "command"), ("model", "engine")):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f'give "{one}" or "{other}", not both. Remove one.')
        return self

    def missing_settings(self) -> Iterator[str]:
        if self.type == "script" and not (self.script_path or self.command):
            yield "A script judge needs script_path or command. Add one; a path starts at the skill's folder."
        if self.type == "tests" and not self.test_files:
            yield "A tests judge needs test_files. List the hidden tests, and the files that they need."
        if self.type == "findings" and not self.findings:
            yield (
                "A findings judge needs findings. List the planted problems, each with a name and contains or matches."
            )
        if self.type == "render" and not self.render:
            yield (
                "A render judge needs files to look at. List them, as in render: [{path: index.html, text: [Welcome]}]."
            )
        if self.type == "agent_judge" and not self.criteria:
            yield "An agent_judge needs criteria. List what a good answer does, one statement each."

    def with_defaults(self, inherited: "Judge") -> "Judge":
        """A case's judge takes from the suite's only the settings that it lacks, and never a check."""
        asked = self if self.model or self.engine else inherited
        limits = _over(self.context.limits, inherited.context.limits)
        return self.replace(
            timeout_seconds=self.timeout_seconds or inherited.timeout_seconds,
            model=asked.model,
            engine=asked.engine,
            pass_threshold=inherited.pass_threshold if self.pass_threshold is None else self.pass_threshold,
            output=self.output or inherited.output,
            context=_over(self.context, inherited.context).replace(limits=limits),
        )

    def checks(self) -> list[Check]:
        return [check.replace(may_guard=self.guards, with_skill_only=self.with_skill_only) for check in self._checks()]

    def _checks(self) -> list[Check]:
        match self.type:
            case "rule_based":
                return [
                    check.replace(weight=item.weight or self.weight or 1.0)
                    for item in (*self.failure, *self.success)
                    for check in item.checks
                ]
            case "script":
                return [ScriptCheck.of(self._script(), self.weight)]
            case "tests":
                return [HiddenTestsCheck.of(self._hidden_tests(), self.weight)]
            case "findings":
                findings = Findings.model_construct(findings=self.findings, decoys=self.decoys, path=self.answer_file)
                return [FindingsCheck.of(findings, self.weight)]
            case "render":
                return [check for file in self.render for check in file.checks(self.weight, self.timeout_seconds)]
            case "agent_judge":
                judge = self._model_judge()
                return [CriterionCheck.of(text, self.weight).replace(judge=judge) for text in self.criteria]
            case None:
                return []

    def _script(self) -> Script:
        seconds = self.timeout_seconds or SCRIPT_TIMEOUT_SECONDS
        if self.command:
            path = shorten(" ".join(self.command.split()), 200)
            return Script(path=path, timeout_seconds=seconds, command=self.command)
        return Script(path=self.script_path or "", timeout_seconds=seconds)

    def _hidden_tests(self) -> HiddenTests:
        tests = HiddenTests(files=self.test_files, timeout_seconds=self.timeout_seconds or TESTS_TIMEOUT_SECONDS)
        if self.command and self.count:
            tests |= {"command": self.command, "count": self.count, "into": self.into or "."}
        return tests

    def _model_judge(self) -> ModelJudge:
        return ModelJudge(
            model=self.model,
            engine=_engine(self.engine) if self.engine else None,
            pass_threshold=ModelJudge.pass_threshold if self.pass_threshold is None else self.pass_threshold,
            timeout_seconds=self.timeout_seconds,
            output=self.output.mode if self.output else "final_message",
            material=self.context.material(),
            skills=tuple(JudgeSkill(s.path, s.target, tuple(s.include), tuple(s.exclude)) for s in self.skills),
        )


def _over(own: S, inherited: S) -> S:
    return inherited.replace(**{key: getattr(own, key) for key in own.model_fields_set})


def _engine(settings: EngineSettings) -> JudgeEngine:
    digest = hashlib.sha256(settings.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    return JudgeEngine(settings.name, settings.model.name, digest, settings)
