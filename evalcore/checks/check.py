"""The base classes of every kind of check. Defining a subclass with a `kind` registers it.

Most kinds are a `Rule`, which is decided from the evidence alone. Its type argument is the model of its parameters,
from which the suite's parser and the JSON Schema are made. A kind that starts a program or a model is a judge of its
own, and extends `CheckWith`.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import isabstract
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, Union, cast, get_args, get_origin

from evalcore.checks.context import Freezer, JudgeContext, Judgement, TrialEnvironment
from evalcore.checks.verdict import DamagedFile, Verdict
from evalcore.parsing.fields import ExistingFile
from evalcore.parsing.section import Section
from evalcore.records.check import CheckRecord, ModelJudge, Stage
from evalcore.records.grade import CheckResult
from evalcore.store.evidence import StoredEvidence
from evalcore.text import well_formed
from evalcore.wording import shorten

P = TypeVar("P")
Reads = Literal["answer", "files", "tool_calls"]

IN_EXPECT: tuple[Stage, ...] = ("expect",)
IN_JUDGE: tuple[Stage, ...] = ("success", "failure")
ANYWHERE = (*IN_EXPECT, *IN_JUDGE)

# By their `kind`, in the order of their definition, which is the order in which a section's checks are decided.
KINDS: dict[str, type["CheckWith[Any]"]] = {}


@dataclass(frozen=True)
class Check(ABC):
    """One check of a case, as the rest of the product sees it. `record` is its stored form."""

    record: CheckRecord

    kind: ClassVar[str]
    stages: ClassVar[tuple[Stage, ...]]
    judge_type: ClassVar[str]
    # False where an edit, such as one to a hidden test, can leave the description as it was.
    fully_described: ClassVar[bool] = True
    # True if nothing may be in the answer but the text that it asks for.
    wants_exact_answer: ClassVar[bool] = False

    @abstractmethod
    def describe(self) -> str:
        """What it asks for, as the end of "expected ..."."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Its name, without the id of its judge."""

    @classmethod
    @abstractmethod
    async def run_judge(cls, checks: Sequence[Self], context: JudgeContext) -> Judgement:
        """Decides all the checks of one judge. Raises CannotJudge."""

    @classmethod  # noqa: B027
    def require_means(cls, checks: Sequence["Check"], environment: TrialEnvironment) -> None:
        """Before a run, raises SkilltrialError if these checks of its judge_type could not be decided there."""

    @property
    def stage(self) -> Stage:
        return self.record.stage

    @property
    def value(self) -> object:
        """Its parameters as they are stored, for digests and masking."""
        return self.record.value

    @property
    def judge(self) -> ModelJudge | None:
        return self.record.judge

    @property
    def name(self) -> str:
        return f"{self.record.member}: {self.title}" if self.record.member else self.title

    @property
    def expected(self) -> str:
        return f"anything but {self.describe()}" if self.stage == "failure" else self.describe()

    @property
    def guard(self) -> bool:
        """Whether an agent that does nothing would meet it. A guard earns nothing, and breaking one costs all."""
        return False

    @property
    def needs_tools(self) -> bool:
        """Whether an agent that can only talk is sure to fail it."""
        return False

    @property
    def needs_sandbox(self) -> bool:
        """Whether deciding it starts a program."""
        return True

    @property
    def reads_tool_calls(self) -> bool:
        return False

    @property
    def tools_named(self) -> list[str]:
        return []

    def unseen_on(self, engine: str) -> str | None:
        """What it looks at that this engine does not show, so that it could not be decided there."""
        return None

    def caveat_on(self, engine: str) -> str | None:
        """Why it may decide otherwise on this engine, as the rest of a sentence about its case."""
        return None

    @property
    def turn(self) -> int | None:
        """The turn of a conversation that it looks at."""
        return None

    @property
    def file(self) -> str | None:
        """The suite's file that it needs, such as a script, from the skill's folder."""
        return None

    @property
    def forbidden_texts(self) -> Sequence[str]:
        """The texts that would fail it, so that an excerpt of the answer can show one."""
        return ()

    def required_texts(self, prompt: str, root: Path) -> list[list[str]]:
        """The answer needs one text of each list. `validate` warns if the prompt gives them all away."""
        return []

    def warning(self) -> str | None:
        """What is allowed in its parameters, but is probably a mistake."""
        return None

    def frozen(self, freezer: Freezer) -> Self:
        """With the suite's files that it needs in the store, so that a later edit cannot change a run."""
        return self.replace(content=freezer.digest(self.file)) if self.file else self

    def replace(self, **changes: Any) -> Self:
        return type(self)(replace(self.record, **changes))

    def result(self, verdict: Verdict, judged_by: str | None = None) -> CheckResult:
        return CheckResult(
            name=self.name,
            passed=verdict.holds != (self.stage == "failure"),
            expected=self.expected,
            # A file's name need not be UTF-8, and a grade must be.
            evidence=well_formed(verdict.found),
            guard=self.guard,
            weight=0 if self.record.with_skill_only else self.record.weight,
            fraction=verdict.fraction,
            member=self.record.member,
            judged_by=judged_by,
        )

    def skipped(self, why: str) -> CheckResult:
        return self.result(Verdict(False, f"skipped because {why}")).replace(passed=False, skipped=True)


class CheckWith(Check, Generic[P]):
    """A check with parameters of type `P`."""

    params_type: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if (given := get_args(base)) and not isinstance(given[0], TypeVar):
                cls.params_type = given[0]
        if "kind" in vars(cls):
            _register(cls)

    @classmethod
    def of(cls, params: P, weight: float | None = None, stage: Stage | None = None) -> Self:
        return cls(CheckRecord(stage or cls.stages[0], cls.kind, cls.to_value(params), weight or 1.0))

    @classmethod
    def to_value(cls, params: P) -> object:
        return _plain(params)

    @cached_property
    def params(self) -> P:
        return cast(P, _restored(self.params_type, self.record.value))


class Rule(CheckWith[P]):
    """A check that is decided from the evidence alone."""

    judge_type = "rule_based"
    # Under `expect`, what becomes of the suite's default if the case has a value too: they are two checks, their
    # lists are merged into one check, or the case's value replaces the default.
    with_default: ClassVar[Literal["both", "merge", "replace"]] = "both"

    @property
    @abstractmethod
    def reads(self) -> Reads:
        """The part of the evidence that it looks at."""

    @property
    @abstractmethod
    def is_limit(self) -> bool:
        """Whether it only sets a limit on the agent, which makes it a guard outside the failure rules too."""

    @abstractmethod
    def decide(self, evidence: StoredEvidence) -> Verdict:
        """Whether its condition holds, also if it is a failure rule. Raises CannotJudge or DamagedFile."""

    # `validate` tries each rule on an agent that does nothing. These say what it needs to know for that.

    @property
    def paths(self) -> Sequence[str]:
        """The paths or globs that it reads in the workspace. A rule on files that names none is not tried."""
        return ()

    paths_are_globs: ClassVar[bool] = False
    # True if it holds for such an agent whatever the workspace has, so that it need not be tried.
    holds_when_idle: ClassVar[bool] = False

    @property
    def paths_needed_at_start(self) -> Sequence[str]:
        return ()

    @property
    def only_forbids(self) -> bool:
        """Whether it is a prohibition, which is better made a guard if it is not one where it stands."""
        return self.is_limit

    @property
    def may_take_long(self) -> bool:
        """Whether deciding it can take seconds, in which the event loop must go on serving other trials."""
        return False

    # The rest follows from the above.

    @property
    def title(self) -> str:
        if self.stage == "expect":
            return f"expect.{self.kind}"
        rule = f"{self.kind}: {shorten(json.dumps(self.value, ensure_ascii=False), 200)}"
        return f"failure: {rule}" if self.stage == "failure" else rule

    @property
    def guard(self) -> bool:
        return self.record.may_guard and not self.record.with_skill_only and self._met_by_doing_nothing

    @property
    def _met_by_doing_nothing(self) -> bool:
        return self.stage == "failure" or self.is_limit

    @property
    def needs_tools(self) -> bool:
        return self.reads != "answer" and not self._met_by_doing_nothing

    @property
    def needs_sandbox(self) -> bool:
        return False

    @property
    def reads_tool_calls(self) -> bool:
        return self.reads == "tool_calls"

    @classmethod
    def names_file(cls) -> bool:
        """Whether its parameter is the path of a file of the suite, which is then frozen and kept from the agent."""
        return bool(cls.params_type == ExistingFile)

    @property
    def file(self) -> str | None:
        return str(self.params) if self.names_file() else None

    def check(self, evidence: StoredEvidence) -> CheckResult:
        try:
            return self.result(self.decide(evidence))
        except DamagedFile as error:
            return self.result(Verdict(self.stage == "failure", str(error)))

    async def check_async(self, evidence: StoredEvidence) -> CheckResult:
        """As `check`, without holding up the event loop."""
        if not self.may_take_long:
            return self.check(evidence)
        from anyio import to_thread

        return await to_thread.run_sync(self.check, evidence, abandon_on_cancel=True)

    @classmethod
    def joined(cls, checks: Sequence[Self], weight: float) -> list[Self]:
        """The suite's default and the case's own, in that order, as the case's checks."""
        values = [check.record.value for check in checks]
        match cls.with_default:
            case "both":
                values = _unique(values)
            case "merge":
                values = [_unique([item for value in values for item in value])]
            case "replace":
                values = values[-1:]
        return [checks[0].replace(value=value, weight=weight) for value in values]

    @classmethod
    async def run_judge(cls, checks: Sequence[Self], context: JudgeContext) -> Judgement:
        results = [await check.check_async(context.evidence) for check in checks if check.stage == "failure"]
        success = [check for check in checks if check.stage != "failure"]
        if all(result.passed for result in results):
            results += [await check.check_async(context.evidence) for check in success]
        else:
            results += [check.skipped("a failure rule held") for check in success]
        return Judgement.requiring_all(results)


def _register(kind: type[CheckWith[Any]]) -> None:
    lacking = [name for name in ("params_type", "stages", "judge_type") if not hasattr(kind, name)]
    if isabstract(kind):
        lacking += [name for name in dir(kind) if getattr(getattr(kind, name, None), "__isabstractmethod__", False)]
    if lacking:
        raise TypeError(f"{kind.__name__} must define {', '.join(lacking)}")
    if not issubclass(kind, Rule) and set(kind.stages) & set(ANYWHERE):
        raise TypeError(f"{kind.__name__} must extend Rule to stand under expect, success or failure")
    if kind.kind in KINDS:
        raise TypeError(f'The kind "{kind.kind}" is taken by {KINDS[kind.kind].__name__}')
    KINDS[kind.kind] = kind


def _unique(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _plain(params: object) -> object:
    """Defaults are left out, so that a new optional parameter changes no stored check."""
    if isinstance(params, Section):
        given = ((about, name, getattr(params, name)) for name, about in type(params).model_fields.items())
        return {about.alias or name: _plain(value) for about, name, value in given if value != about.default}
    return [_plain(item) for item in params] if isinstance(params, list) else params


def _restored(annotation: Any, value: Any) -> Any:
    """Nothing is validated: a stored check has no suite around it, and what was once accepted must still open."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _restored(arguments[0], value)
    if origin in (Union, UnionType):
        # A mapping is a section, where a value may be either that or text.
        sections = [each for each in arguments if isinstance(each, type) and issubclass(each, Section)]
        chosen = sections[0] if sections and isinstance(value, dict) else arguments[0]
        return value if value is None else _restored(chosen, value)
    if origin is list:
        return [_restored(arguments[0], item) for item in value]
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Section):
        fields = {about.alias or name: about.annotation for name, about in annotation.model_fields.items()}
        return annotation.model_construct(**{key: _restored(fields[key], value[key]) for key in fields if key in value})
    return value
