"""How each type of judge decides its checks. A new type adds a stage to `Check`, and a line to `TYPES`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from evalcore.checks import rules
from evalcore.checks.check import Check, Stage
from evalcore.checks.criteria import Criteria, Question
from evalcore.checks.hidden_tests import judge_by_python
from evalcore.checks.junit_tests import judge_by_command
from evalcore.checks.render import wants
from evalcore.checks.render.judge import judge_by_rendering
from evalcore.checks.render.studio import Place
from evalcore.checks.script import AddFile, Finished, judge_by_script
from evalcore.checks.verdict import Verdict, require_whole_workspace
from evalcore.records.command import Command
from evalcore.records.grade import CheckResult
from evalcore.records.tree import with_changes
from evalcore.store.evidence import StoredEvidence
from evalcore.store.verdicts import ModelVerdict
from evalcore.text import well_formed


class Bench(Protocol):
    """The rebuilt workspace. Both calls raise CannotJudge."""

    async def run(self, build: Callable[[AddFile], Command], seconds: int, *, keep: bool) -> Finished:
        """With `keep`, the evidence's `files` then show what the command wrote."""

    async def ask(self, question: Question) -> list[ModelVerdict]: ...

    @property
    def place(self) -> Place: ...


@dataclass
class Sitting:
    """One judge's turn. Its type fills in `files`, by digest, and `recovery`."""

    checks: Sequence[Check]
    evidence: StoredEvidence
    bench: Bench
    earlier: Sequence[Check] = ()
    is_last: bool = True
    files: dict[str, str] = field(default_factory=dict)
    recovery: str | None = None


class Decided(NamedTuple):
    passed: bool
    results: list[CheckResult]


def describe(check: Check) -> str:
    """What any check asks for, as the end of "expected ..."."""
    if check.stage == "render":
        return wants.describe(check)
    return f"a model to find that: {check.value}" if check.judge else rules.describe(check)


def result_of(check: Check, verdict: Verdict, judged_by: str | None = None) -> CheckResult:
    return CheckResult(
        name=check.name,
        passed=verdict.holds != (check.stage == "failure"),
        expected=describe(check),
        # A file's name need not be UTF-8, and a grade must be.
        evidence=well_formed(verdict.found),
        guard=check.guard,
        weight=check.weight,
        fraction=verdict.fraction,
        member=check.member,
        judged_by=judged_by,
    )


def skipped(check: Check, why: str) -> CheckResult:
    return result_of(check, Verdict(False, f"skipped because {why}")).replace(passed=False, skipped=True)


def decide_rules(checks: Sequence[Check], evidence: StoredEvidence) -> list[CheckResult]:
    return [result_of(check, rules.decide(check, evidence)) for check in checks]


async def _by_rules(sitting: Sitting) -> Decided:
    results = decide_rules([check for check in sitting.checks if check.stage == "failure"], sitting.evidence)
    success = [check for check in sitting.checks if check.stage != "failure"]
    if all(result.passed for result in results):
        results += decide_rules(success, sitting.evidence)
    else:
        results += [skipped(check, "a failure rule held") for check in success]
    return Decided(all(result.passed for result in results), results)


async def _by_script(sitting: Sitting) -> Decided:
    async def run(build: Callable[[AddFile], Command], seconds: int) -> Finished:
        return await sitting.bench.run(build, seconds, keep=not sitting.is_last)

    results = [result_of(check, await judge_by_script(check, sitting.evidence, run)) for check in sitting.checks]
    return Decided(all(result.passed for result in results), results)


async def _by_tests(sitting: Sitting) -> Decided:
    (check,) = sitting.checks
    require_whole_workspace(sitting.evidence)
    judge = judge_by_command if "command" in check.value else judge_by_python
    result = result_of(check, await judge(check, sitting.evidence, sitting.bench.run))
    return Decided(result.passed, [result])


async def _by_rendering(sitting: Sitting) -> Decided:
    verdicts = await judge_by_rendering(sitting.checks, sitting.evidence, sitting.bench.place, sitting.files)
    results = [result_of(check, verdict) for check, verdict in zip(sitting.checks, verdicts, strict=True)]
    return Decided(all(result.passed for result in results), results)


async def _by_model(sitting: Sitting) -> Decided:
    checks, evidence = sitting.checks, sitting.evidence
    criteria = Criteria(checks, sitting.earlier, evidence)
    for question in criteria.open_questions():
        criteria.keep(question, await sitting.bench.ask(question))
    results = []
    for check, verdict in zip(checks, criteria.stored(), strict=True):
        assert verdict
        found = f"A model's verdict ({verdict.judged_by}): {verdict.found}"
        results.append(result_of(check, Verdict(verdict.passed, found), verdict.judged_by))
        sitting.files, sitting.recovery = sitting.files | verdict.files, sitting.recovery or verdict.recovery
        evidence.files = with_changes(evidence.files, evidence.blobs.get_tree(verdict.changes))
    assert checks[0].judge
    return Decided(sum(result.passed for result in results) / len(results) >= checks[0].judge.pass_threshold, results)


class JudgeType(NamedTuple):
    name: str
    decide: Callable[[Sitting], Awaitable[Decided]]


TYPES: dict[Stage, JudgeType] = {
    "failure": JudgeType("rule_based", _by_rules),
    "success": JudgeType("rule_based", _by_rules),
    "script": JudgeType("script", _by_script),
    "tests": JudgeType("tests", _by_tests),
    "findings": JudgeType("findings", _by_rules),
    "render": JudgeType("render", _by_rendering),
    "model": JudgeType("agent_judge", _by_model),
}
