"""An `agent_judge` with its defaults applied. It is stored with each of its criteria."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

Delivery = Literal["include", "truncate", "file_ref", "omit"]
Listing = Literal["index", "include", "omit"]
OutputMode = Literal["final_message", "file"]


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
