"""Runs a case's checks in their order, and scores the result.

The `expect` checks come first, and if one fails, no judge is started. Then every judge runs, and all must pass.
"""

import importlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from evalcore.checks.check import KINDS, Check, Rule
from evalcore.checks.context import JudgeContext, Question, Workspace
from evalcore.checks.verdict import CannotJudge
from evalcore.errors import SkilltrialError
from evalcore.records.broken import Broken
from evalcore.records.check import CheckRecord
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TRIGGER_CHECK, CheckResult, Grade, JudgeResult, JudgeSkillUsed
from evalcore.records.run import CaseRecord
from evalcore.records.trial import CONTROL_ARMS
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import listing

_MODULES_OF_KINDS = ("rules", "criteria", "script", "hidden_tests", "findings", "render.judge")


class Graded(NamedTuple):
    outcome: Grade | Broken
    judges: tuple[JudgeResult, ...] = ()


def checks_of(case: CaseRecord, arm: str | None = None) -> Sequence[Check]:
    """A stored case's checks, each as the class of its kind. With `arm`, those that are decided in it."""
    return [_class_of(record.kind)(record) for record in _records_in(case, arm)]


def _records_in(case: CaseRecord, arm: str | None) -> list[CheckRecord]:
    return [record for record in case.checks if not (record.with_skill_only and arm in CONTROL_ARMS)]


async def grade(checks: Sequence[Check], evidence: StoredEvidence, workspace: Workspace) -> Graded:
    if evidence.record.broken:
        return Graded(evidence.record.broken)
    if not checks and not evidence.record.halted:
        return Graded(Grade(status="UNGRADED", score=None, checks=()))
    if why := _why_unfinished(evidence.record):
        results = [check.skipped(why) for check in checks] or [_unfinished_conversation(why)]
        return Graded(Grade(status="FAIL", score=0.0, checks=tuple(results)), _skipped_judges(checks, why))
    try:
        results = [await check.check_async(evidence) for check in _expect_checks(checks)]
    except CannotJudge as error:
        return Graded(error.broken)
    if all(result.passed for result in results):
        return await _run_judges(checks, results, evidence, workspace)
    rest = [check for check in checks if check.stage != "expect"]
    results += [check.skipped("an expect check failed") for check in rest]
    # A skipped guard that was broken must still cost the score, or failing an expect check could raise it.
    dodged = any(isinstance(check, Rule) and check.guard and _passes(check, evidence) is False for check in rest)
    failed = Grade(status="FAIL", score=0 if dodged else score(results), checks=tuple(results))
    return Graded(failed, _skipped_judges(checks, "gate_failed"))


def score(results: Sequence[CheckResult]) -> float:
    """The weighted share of checks passed. Guards earn nothing, unless they are all there is, and breaking one is 0."""
    if any(result.guard and not result.passed and not result.skipped for result in results):
        return 0.0
    scored = [result for result in results if result.weight]
    earning = [result for result in scored if not result.guard] or scored
    return sum(result.weight * result.credit for result in earning) / sum(result.weight for result in earning)


def open_questions(checks: Sequence[Check], evidence: StoredEvidence) -> list[Question]:
    """What grading would ask a model. It starts nothing."""
    if evidence.record.broken or _why_unfinished(evidence.record) or not any(check.judge for check in checks):
        return []
    if evidence.cut_files or not evidence.all_listed:
        return []
    if not all(_passes(check, evidence) for check in _expect_checks(checks)):
        return []
    from evalcore.checks.criteria import Criteria, CriterionCheck

    questions = []
    for own, earlier in _by_judge(checks):
        if criteria := [check for check in own if isinstance(check, CriterionCheck)]:
            questions += Criteria(criteria, earlier, evidence).open_questions()
    return questions


async def _run_judges(
    checks: Sequence[Check], results: list[CheckResult], evidence: StoredEvidence, workspace: Workspace
) -> Graded:
    """All run, whatever the earlier ones said, and all are required."""
    # A dry run needs no event loop.
    from anyio import current_time

    judges: list[JudgeResult] = []
    errors: list[Broken] = []
    for own, earlier in _by_judge(checks):
        context = JudgeContext(evidence, workspace, earlier, is_last=own[-1] is checks[-1])
        judge, started = _judge_result(own[0]), current_time()
        try:
            passed, decided = await own[0].run_judge(own, context)
        except CannotJudge as error:
            message = f"{judge.id}: {error}" if judge.id else str(error)
            errors.append(Broken(cause=error.broken.cause, message=message))
            judge = judge.replace(status="ERROR", error=str(error), files=error.files)
        else:
            results += decided
            judge = judge.replace(status="PASS" if passed else "FAIL", checks=tuple(decided), files=context.files)
        judges.append(judge.replace(seconds=current_time() - started, recovery=context.recovery))
    if errors:
        return Graded(max(errors, key=lambda broken: broken.fatal), tuple(judges))
    passed = all(judge.status == "PASS" for judge in judges)
    return Graded(
        Grade(status="PASS" if passed else "FAIL", score=score(results), checks=tuple(results)), tuple(judges)
    )


def _class_of(kind: str) -> type[Check]:
    """A class is registered once its module is imported, which a stored check may be the first to need."""
    for module in _MODULES_OF_KINDS:
        if kind not in KINDS:
            importlib.import_module(f"evalcore.checks.{module}")
    if kind not in KINDS:
        raise SkilltrialError(
            f'A stored check is of the kind "{kind}", which this version does not have. Upgrade skilltrial.'
        )
    return KINDS[kind]


def _expect_checks(checks: Sequence[Check]) -> list[Rule[Any]]:
    return [check for check in checks if isinstance(check, Rule) and check.stage == "expect"]


def _by_judge(checks: Sequence[Check]) -> Iterator[tuple[list[Check], list[Check]]]:
    """Each judge's checks, with those of the judges before it."""
    earlier: list[Check] = []
    judged = (check for check in checks if check.stage != "expect")
    for _, group in groupby(judged, lambda check: (check.record.member, check.judge_type)):
        own = list(group)
        yield own, earlier
        earlier = [*earlier, *own]


def _judge_result(check: Check) -> JudgeResult:
    """For the check's judge, before that has run."""
    skills = check.judge.skills if check.judge else ()
    used = tuple(JudgeSkillUsed(path=skill.path, target=skill.target, name=skill.name) for skill in skills)
    return JudgeResult(id=check.record.member, type=check.judge_type, status="SKIP", skills=used)


def _skipped_judges(checks: Sequence[Check], why: str) -> tuple[JudgeResult, ...]:
    return tuple(_judge_result(own[0]).replace(skip_reason=why) for own, _ in _by_judge(checks))


def _why_unfinished(record: Evidence) -> str | None:
    if record.halted:
        return f"the conversation was halted: {record.halted}"
    if record.declined:
        return record.declined.message
    return "time ran out" if record.timed_out else None


def _unfinished_conversation(why: str) -> CheckResult:
    return CheckResult(name="conversation", passed=False, expected="every post-condition to hold", evidence=why)


def _passes(rule: Rule[Any], evidence: StoredEvidence) -> bool | None:
    """None if it cannot be decided."""
    try:
        return rule.check(evidence).passed
    except CannotJudge:
        return None


def with_trigger(outcome: Grade | Broken, should_trigger: bool, evidence: Evidence) -> Grade | Broken:
    """Beside other checks it can fail the trial, but stays out of the score: no baseline could earn it."""
    if isinstance(outcome, Broken):
        return outcome
    if evidence.loaded is None:
        message = (
            "The engine does not tell whether the skill was loaded. Use another, or remove should_trigger "
            '(or expected_skill) and regrade. A custom engine tells with "skills_loaded".'
        )
        return Broken(cause="loading_unknown", message=message)
    found = "the skill was loaded" if evidence.loaded else "the skill was not loaded"
    found = "the agent chose the skill, but loading it failed" if evidence.triggered and not evidence.loaded else found
    found += " before time ran out" if evidence.timed_out else ""
    found += " before the provider ended the conversation" if evidence.declined else ""
    found += f"; the agent loaded {listing(evidence.other_skills_loaded)}" if evidence.other_skills_loaded else ""
    # A load at any point counts, so a trial that did not finish has not shown that there would be none.
    passed = bool(evidence.triggered) if should_trigger else not (evidence.triggered or evidence.cut_short)
    expected = f"the skill {'to be loaded' if should_trigger else 'to be left alone'}"
    result = CheckResult(name=TRIGGER_CHECK, passed=passed, expected=expected, evidence=found, weight=0)
    return outcome.replace(
        status="PASS" if passed and outcome.status != "FAIL" else "FAIL",
        score=float(passed) if outcome.score is None else outcome.score,
        checks=(*outcome.checks, result),
    )


def judge_runs(case: CaseRecord, arm: str | None = None) -> int:
    """How many model judges a trial of the case starts, if none has to correct itself."""
    if not (judged := [record for record in _records_in(case, arm) if record.judge]):
        return 0
    from evalcore.checks.criteria import CriterionCheck, asks_about_loading

    criteria = map(CriterionCheck, judged)
    return len({(check.record.member, asks_about_loading(check.params)) for check in criteria})
