"""Turns the graders of a `claude plugin eval` case into the `judges` of one of ours, as plain data."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from evalcore.checks.javascript import require_valid
from evalcore.parsing.fields import InnerPath, Text, Weight
from evalcore.parsing.section import Section, Source, parse
from evalcore.parsing.yaml_source import Map, line_of
from evalcore.suite.evals_json.values import Notes, text_of
from evalcore.wording import quote, suggest

Member = dict[str, Any]

_TARGETS = {"last_message": None, "trace": "trace", "files": "created_files", "mock_calls": "mcp_calls"}
# What a model judge is told to go by, and the part of its context that holds it.
_FOCUS = {
    "last_message": ("the agent's final message", {"final_message": "include"}),
    "trace": ("the transcript", {"transcript": "file_ref"}),
    "files": ("the paths of the files that the agent created", {"workspace_diff": "file_ref"}),
    "mock_calls": ("the calls of MCP tools in the transcript, and their results", {"transcript": "file_ref"}),
}


class Grader(NamedTuple):
    """`notes` are those of its file. A Markdown file's stem is its `name`, unless its frontmatter has one."""

    document: Map
    notes: Notes
    name: str = ""
    body: str = ""


class Setting(NamedTuple):
    """`root` is where the suite's paths start, and `folder` the case's. `mocks` says whose the mocked servers are."""

    root: Path
    folder: Path
    plugin: str | None = None
    mocks: Literal["none", "plugin", "other"] = "none"


class _Refused(Exception):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def judges_of(graders: Sequence[Grader], setting: Setting) -> list[Member]:
    """One case's judges. A grader that is refused is left out, and named in its notes."""
    made = [(grader, judge) for grader in graders if (judge := judge_of(grader, setting))]
    if len(made) == len(graders) and all(judge.get("with_skill_only") for _, judge in made):
        # With nothing else to score, `claude plugin eval` scores these in both arms.
        for grader, judge in made:
            del judge["with_skill_only"]
            _warn_of_loading_in_the_lift(grader, judge)
    judges: list[Member] = []
    for _, judge in made:
        # Each model judge is an agent's run, and decides each of its criteria by itself.
        if shared := next((each for each in judges if _asked_alike(each, judge)), None):
            shared["criteria"] += judge["criteria"]
            shared["id"] = "criteria"
        else:
            judges.append(judge)
    return _with_unique_ids(judges)


def judge_of(grader: Grader, setting: Setting) -> Member | None:
    """The member of `judges` that decides as this grader does, or None if it is refused."""
    document, notes = grader.document, grader.notes
    name = text_of(document, "name") or grader.name
    label = f"Grader {quote(name, 60)}" if name else "A grader"
    try:
        source = Source(notes.file, document, None)
        written = parse(_model_for(text_of(document, "type")), source)
        for finding in source.findings:
            named = finding.replace(message=f"{label}: {finding.message}")
            (notes.refusals if finding.severity == "error" else notes.findings).append(named)
        if written is None or any(finding.severity == "error" for finding in source.findings):
            return None
        judge = written.judge(grader.body.strip(), setting)
    except _Refused as refusal:
        notes.refuse(line_of(document, (refusal.key,)), f"{label}: {refusal}")
        return None
    with_only = written.arm == "with-only" or (written.arm is None and written.needs_plugin(setting))
    return {
        "id": _id_of(name, written.type),
        **judge,
        **({"weight": written.weight} if written.weight != 1 else {}),
        **({"with_skill_only": True} if with_only else {}),
    }


class _Written(Section, frozen=True):
    type: str
    name: str = ""
    weight: Weight = 1.0
    arm: Literal["with-only", "both"] | None = None

    def judge(self, body: str, setting: Setting) -> Member:
        """Raises _Refused."""
        raise NotImplementedError

    def needs_plugin(self, setting: Setting) -> bool:
        """Whether it counts only with the plugin, unless its `arm` says otherwise."""
        return False


class _Target(Section, frozen=True):
    source: Literal["last_message", "trace", "files", "mock_calls", "file"] = "last_message"
    path: InnerPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _names_one_file(self) -> Self:
        if (self.source == "file") != bool(self.path):
            raise ValueError("write one file as {source: file, path: report.md}, and any other target by its name.")
        if "*" in (self.path or ""):
            raise ValueError(f'"{self.path}" is taken as a name and not as a glob, so it cannot pass. Name one file.')
        return self

    def require_mocks(self, key: str, setting: Setting) -> None:
        if self.source == "mock_calls" and setting.mocks == "none":
            raise _Refused(key, f"its {key} is mock_calls, and the case has no mocks. Add one as mocks/SERVER/TOOL.md.")

    def needs_plugin(self, setting: Setting) -> bool:
        return self.source == "mock_calls" and setting.mocks == "plugin"


class _Regex(_Written, frozen=True):
    pattern: str = ""
    flags: str = ""
    match: str = "contains"
    target: _Target = _Target.model_construct()

    @field_validator("match")
    @classmethod
    def _is_known(cls, match: str) -> str:
        if not re.fullmatch(r"contains|not_contains|count:[0-9]+", match):
            raise ValueError(f'"{match}" is unknown. Use contains, not_contains, or count:N for exactly N matches.')
        return match

    def judge(self, body: str, setting: Setting) -> Member:
        if not (source := self.pattern or body):
            raise _Refused("pattern", 'it has no pattern. Add "pattern", or write it below the frontmatter.')
        try:
            require_valid(source, self.flags)
        except ValueError as error:
            raise _Refused("pattern", str(error)) from error
        self.target.require_mocks("target", setting)
        count = int(self.match.removeprefix("count:")) if self.match.startswith("count:") else None
        forbids = self.match == "not_contains" or count == 0
        matcher = {"not" if forbids else "all": [_given(js=source, flags=self.flags)], **_given(count=count)}
        if path := self.target.path:
            return _rule({"file_matches": {"path": path, **matcher}}, forbids=forbids)
        return _rule({"output_matches": matcher | _given(**{"in": _TARGETS[self.target.source]})}, forbids=forbids)

    def needs_plugin(self, setting: Setting) -> bool:
        return self.target.needs_plugin(setting)


def _valid(pattern: str) -> str:
    require_valid(pattern, "")
    return pattern


class _Call(Section, frozen=True):
    tool: Text
    input_match: Annotated[str, AfterValidator(_valid)] = ""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"tool": data} if isinstance(data, str) else data

    def as_tool(self, setting: Setting) -> dict[str, Any]:
        return _given(
            name=self.tool,
            input_matches=_given(js=self.input_match),
            any_engine=True,
            plugin=self.tool == "Skill" and self.input_match and setting.plugin,
        )


class _ToolUsed(_Written, _Call, frozen=True):
    min: Annotated[int, Field(ge=0)] = 1
    max: Annotated[int, Field(ge=0)] | None = None

    def judge(self, body: str, setting: Setting) -> Member:
        if self.max is not None and self.min > self.max:
            fix = 'To forbid the call, write "min: 0" too.' if self.max == 0 else "Correct one."
            raise _Refused("max", f"min is {self.min} and max is {self.max}, so it can never pass. {fix}")
        if self.min == 0 and self.max is None:
            raise _Refused("min", 'with "min: 0" and no "max", it can never fail. Raise min, or add max.')
        limits = ({} if self.min == 1 else {"min": self.min}) | ({} if self.max is None else {"max": self.max})
        return _rule({"tool_called": self.as_tool(setting) | limits}, forbids=self.min == 0)

    def needs_plugin(self, setting: Setting) -> bool:
        return self.tool == "Skill"


class _ToolOrder(_Written, frozen=True):
    before: _Call
    after: _Call

    def judge(self, body: str, setting: Setting) -> Member:
        return _rule({"tool_order": [self.before.as_tool(setting), self.after.as_tool(setting) | {"first": True}]})


class _FileExists(_Written, frozen=True):
    path: InnerPath
    exists: bool = True

    @field_validator("path")
    @classmethod
    def _can_match(cls, path: str) -> str:
        if path.startswith("./") or path.endswith("/") or re.search(r"[{}\\]", path):
            raise ValueError(
                f'"{path}" matches no file, since only *, ** and ? are special. Write it like out/*.md, without ./ at '
                "the start, / at the end, braces or backslashes."
            )
        return path

    def judge(self, body: str, setting: Setting) -> Member:
        # There, brackets are ordinary characters, and ** crosses folders even inside a name.
        parts = re.sub(r"[\[\]]", r"[\g<0>]", self.path).split("/")
        glob = "/".join(part if part == "**" else re.sub(r"\*\*+", "{*,*/**/*}", part) for part in parts)
        rule = {"files_created": [glob]}
        return _rule(rule) if self.exists else {"type": "rule_based", "failure": [rule], "guards": False}


class _Judged(_Written, frozen=True):
    criteria: str = ""

    def criterion(self, body: str) -> str:
        if not (text := self.criteria.strip() or body):
            raise _Refused("criteria", 'it has no criteria. Add "criteria", or write them below the frontmatter.')
        return text


class _Llm(_Judged, frozen=True):
    focus: _Target = _Target.model_construct()

    def judge(self, body: str, setting: Setting) -> Member:
        self.focus.require_mocks("focus", setting)
        # Not as an attachment, which would be the skill's own file if it had one of that name.
        in_file = (f"the file {self.focus.path} in the workspace, which must exist", {"workspace_diff": "file_ref"})
        subject, context = _FOCUS.get(self.focus.source, in_file)
        return _model_judge(f"Going only by {subject}: {self.criterion(body)}", context)

    def needs_plugin(self, setting: Setting) -> bool:
        return self.focus.needs_plugin(setting)


class _Baseline(_Judged, frozen=True):
    baseline_file: Text

    def judge(self, body: str, setting: Setting) -> Member:
        file, root = Path(os.path.abspath(setting.folder / self.baseline_file)), os.path.abspath(setting.root)
        if not os.path.isfile(file):
            raise _Refused("baseline_file", f'there is no file "{self.baseline_file}". Paths start at the case.')
        if not file.is_relative_to(root):
            raise _Refused(
                "baseline_file", f'a baseline_file outside "{setting.root}" is not supported. Move it there.'
            )
        attachment = {"path": file.relative_to(root).as_posix(), "label": "the reference transcript"}
        criterion = f"The agent did at least as well as in the reference transcript, by this: {self.criterion(body)}"
        return _model_judge(criterion, {"transcript": "file_ref", "attachments": [attachment]})


_TYPES: dict[str, type[_Written]] = {
    "regex": _Regex,
    "tool_used": _ToolUsed,
    "tool_order": _ToolOrder,
    "file_exists": _FileExists,
    "llm": _Llm,
    "baseline": _Baseline,
}


def _model_for(kind: str | None) -> type[_Written]:
    if kind not in _TYPES:
        problem = f"the type {quote(kind, 40)} is not supported." if kind else 'it has no "type".'
        raise _Refused("type", f"{problem} {suggest(kind or '', _TYPES)}")
    return _TYPES[kind]


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _rule(rule: dict[str, Any], *, forbids: bool = False) -> Member:
    """There, a prohibition earns its weight like any other grader."""
    return {"type": "rule_based", "success": [rule], **({"guards": False} if forbids else {})}


def _model_judge(criterion: str, context: dict[str, Any]) -> Member:
    context = {"profile": "minimal", "final_message": "omit", **context}
    return {"type": "agent_judge", "criteria": [criterion], "pass_threshold": 1, "context": context}


def _asked_alike(one: Member, other: Member) -> bool:
    settings = (one.keys() | other.keys()) - {"id", "criteria"}
    return one["type"] == "agent_judge" and all(one.get(key) == other.get(key) for key in settings)


def _id_of(name: str, kind: str) -> str:
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")
    return (plain if plain[:1].isalpha() else f"{kind}-{plain}")[:56].rstrip("-")


def _with_unique_ids(judges: list[Member]) -> list[Member]:
    taken: set[str] = set()
    for judge in judges:
        names = [judge["id"], *(f"{judge['id']}-{number}" for number in range(2, len(judges) + 1))]
        judge["id"] = next(name for name in names if name not in taken)
        taken.add(judge["id"])
    return judges


def _warn_of_loading_in_the_lift(grader: Grader, judge: Member) -> None:
    if text_of(grader.document, "tool") == "Skill" and judge.get("guards", True):
        grader.notes.add(
            "warning",
            grader.document.line,
            "The case has nothing else to score, so calling the skill counts on both sides and adds to the lift, "
            "although no baseline can do it. Add a grader on the result, or import the suite and use should_trigger.",
        )
