"""A case file, as written."""

import os
import posixpath
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationInfo, field_validator, model_validator

from evalcore.parsing.fields import ExistingFile, ExistingFolder, GitName, Glob, InnerPath, Text, missing_path
from evalcore.parsing.section import Deferred, Section, source_of
from evalcore.suite.entry_file import Variables
from evalcore.suite.optional_sections import CommandMockEntry, Judge, Mcp, Scenario, TurnEntry
from evalcore.suite.rules import Expect, Rules, keys_in


class Input(Section, frozen=True):
    prompt: Text | None = None
    turns: list[TurnEntry] = []

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if bool(self.prompt) == bool(self.turns):
            raise ValueError('give either "prompt" or "turns", as in: prompt: Add up bill.csv.')
        return self


class Remote(Section, frozen=True):
    name: GitName
    url: Text


class Git(Section, frozen=True):
    init: bool = False
    remotes: list[Remote] = []
    checkout: GitName | None = None
    apply_diff: ExistingFile | None = None


def _exists(path: str, info: ValidationInfo) -> str:
    if (root := source_of(info).root) and (problem := missing_path(root, path, "file or folder", os.path.exists)):
        raise ValueError(problem)
    return path


class Context(Section, frozen=True):
    """By its path in the workspace, `files` gives a file's text, and `inputs` a file or folder to copy there.

    `setup_script` finds the files of its own folder beside it, and `setup_files` where they lie from there.
    """

    repo_fixture: ExistingFolder | None = None
    git: Git = Git.model_construct()
    files: dict[InnerPath, str] = {}
    inputs: dict[InnerPath, Annotated[Text, AfterValidator(_exists)]] = {}
    setup_script: ExistingFile | None = None
    setup_files: list[Annotated[Text, AfterValidator(_exists)]] = []
    env: Variables = {}
    system_prompt: Text | None = None

    @field_validator("files")
    @classmethod
    def _names_files(cls, files: dict[str, str]) -> dict[str, str]:
        for path in files:
            if posixpath.basename(path) in ("", ".", ".."):
                raise ValueError(f'"{path}" is a folder. Name a file in it.')
        named = {posixpath.normpath(path): text for path, text in files.items()}
        for path in named:
            if folder := next((str(above) for above in PurePosixPath(path).parents if str(above) in named), None):
                raise ValueError(f'"{folder}" is a file, and also a folder of "{path}". Remove it: folders are made.')
        return named


class Constraints(Section, frozen=True):
    strict = False
    misplaced = {**dict.fromkeys(keys_in("expect"), "expect"), **dict.fromkeys(("expect", "judge", "judges"), "")}

    timeout_seconds: int = 0
    max_turns: int = 0


class CaseFile(Section, frozen=True):
    strict = False
    misplaced = {
        **dict.fromkeys(keys_in("success"), "judge.success"),
        **dict.fromkeys(("assertions", "expectations"), "judge.criteria"),
        **dict.fromkeys(keys_in("expect"), "expect"),
        **dict.fromkeys(Input.model_fields, "input"),
        **dict.fromkeys(Context.model_fields, "context"),
        **dict.fromkeys(Constraints.model_fields, "constraints"),
        **dict.fromkeys(("success", "failure", "script_path", "criteria"), "judge"),
    }
    synonyms = {
        **dict.fromkeys(("checks", "assert", "asserts"), "expect"),
        **dict.fromkeys(("graders", "scorers"), "judges"),
        **dict.fromkeys(("trigger", "triggers", "should_not_trigger"), "should_trigger"),
        **dict.fromkeys(("fixture", "fixtures"), "context.repo_fixture"),
        "held_out": "holdout",
        "timeout": "constraints.timeout_seconds",
        "mocks": "command_mocks",
    }

    id: Text | None = None
    title: str = ""
    description: str = ""
    tag: str = ""
    input: Input
    context: Deferred[Context] = Context.model_construct()
    constraints: Deferred[Constraints] = Constraints.model_construct()
    expect: Expect = Rules()
    judge: Judge | None = None
    judges: list[Judge] = []
    collect_artifacts: list[Glob] = []
    mcp: Mcp | None = None
    command_mocks: list[CommandMockEntry] = []
    user_simulator: Scenario | None = None
    holdout: bool = False
    should_trigger: bool | None = None
