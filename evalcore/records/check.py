"""A check as it is stored. `evalcore.checks.grading.checks_of` gives the typed checks, which can be decided."""

from dataclasses import dataclass, field
from operator import not_
from typing import Annotated, Any, Literal

from pydantic import Field

Delivery = Literal["include", "truncate", "file_ref", "omit"]
Listing = Literal["index", "include", "omit"]
OutputMode = Literal["final_message", "file"]
# Where a check stands: under `expect`, among a judge's `failure` or `success` rules, or as a judge of its own.
Stage = Literal["expect", "failure", "success", "script", "tests", "findings", "render", "model"]


@dataclass(frozen=True)
class Attachment:
    """`content` is the digest of the suite's file, once a run has frozen it. Without, it lies in the workspace."""

    path: str
    label: str = ""
    content: str | None = None


@dataclass(frozen=True)
class Material:
    """What the judge is given. A limit of 0 on entries or lines is none."""

    final_message: Delivery = "include"
    transcript: Delivery = "file_ref"
    workspace_diff: Delivery = "file_ref"
    generated_files: Listing = "index"
    max_bytes: int = 65536
    transcript_max_turns: int = 0
    workspace_diff_max_lines: int = 0
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class JudgeSkill:
    """`name` and `tree` are set once a run has frozen it."""

    path: str
    target: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    name: str = ""
    tree: str | None = None


@dataclass(frozen=True)
class JudgeEngine:
    """`settings` are the EngineSettings. They may hold a secret, so only their `digest` is stored."""

    name: str
    model: str | None
    digest: str
    settings: Annotated[Any, Field(exclude=True)] = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ModelJudge:
    """With neither `model` nor `engine`, the run's own judge. A `timeout_seconds` of 0 leaves the case's limit."""

    model: str | None = None
    engine: JudgeEngine | None = None
    pass_threshold: float = 0.7
    timeout_seconds: int = 0
    output: OutputMode = "final_message"
    material: Material = Material()
    skills: tuple[JudgeSkill, ...] = ()


@dataclass(frozen=True)
class CheckRecord:
    """`kind` is the key in the suite's file, and `value` what stands under it, as plain data.

    `content` is the digest of the suite's files that it needs, once a run has frozen them. `member` is the id of its
    judge in a `judges` list. A criterion's `value` is its text, and `judge` says who decides it.

    Without `may_guard`, a prohibition earns its weight. A check that is `with_skill_only` is left out in the control
    arms, and so stays out of the score.
    """

    stage: Stage
    kind: str
    value: Any
    weight: float = 1.0
    content: str | None = None
    member: str | None = None
    judge: ModelJudge | None = None
    may_guard: Annotated[bool, Field(exclude_if=bool)] = True
    with_skill_only: Annotated[bool, Field(exclude_if=not_)] = False
