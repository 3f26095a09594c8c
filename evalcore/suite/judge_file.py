"""A `judge` section, or a member of `judges`, as written."""

import os
import re
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from evalcore.parsing.fields import ExistingFile, InnerPath, Text, Weight, missing_path
from evalcore.parsing.section import Section, source_of
from evalcore.records.model_judge import Delivery, Listing, OutputMode
from evalcore.suite.engine_file import EngineSettings, SkillEntry
from evalcore.suite.grading import Rule
from evalcore.suite.hidden_tests import list_tests, placed
from evalcore.suite.planted import Planted
from evalcore.suite.render_file import Rendered
from evalcore.suite.scripts import interpreter_of, read_script

Limit = Annotated[int, Field(ge=0)]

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


class JudgeOutput(Section, frozen=True):
    mode: OutputMode = "final_message"


class Judge(Section, frozen=True):
    type: Literal["rule_based", "script", "tests", "findings", "render", "agent_judge"] | None = None
    id: str | None = None
    success: list[Rule] = []
    failure: list[Rule] = []
    script_path: ExistingFile | None = None
    command: Text | None = None
    test_files: list[ExistingFile] = []
    into: InnerPath | None = None
    count: Annotated[int, Field(ge=1)] | None = None
    findings: list[Planted] = []
    decoys: list[Planted] = []
    answer_file: InnerPath | None = None
    timeout_seconds: Limit = 0
    weight: Weight | None = None
    criteria: list[Text] = []
    model: Text | None = None
    engine: EngineSettings | None = None
    pass_threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    context: JudgeContext = JudgeContext.model_construct()
    skills: list[SkillEntry] = []
    output: JudgeOutput | None = None
    render: list[Rendered] = []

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
            list_tests({path: file.read_bytes() for path, file in placed(root, self.test_files).items()})
        return self

    @model_validator(mode="after")
    def _no_idle_checks(self) -> Self:
        for key, owner in _OWNERS.items():
            if self.type not in (None, owner) and getattr(self, key) and (self.type, key) != ("tests", "command"):
                raise ValueError(f'a {self.type} judge would never look at "{key}". Remove it, or use type: {owner}.')
        for one, other in (("script_path", "command"), ("model", "engine")):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f'give "{one}" or "{other}", not both. Remove one.')
        return self
