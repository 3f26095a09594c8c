"""Runs a case's checks in their order, and scores the result."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from evalcore.checks import rules
from evalcore.checks.check import Check
from evalcore.checks.criteria import Criteria, Question
from evalcore.checks.members import TYPES, Bench, Sitting, decide_rules, skipped
from evalcore.checks.verdict import CannotJudge
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.grade import CheckResult, Grade, JudgeResult, JudgeSkillUsed
from evalcore.records.run import CaseRecord
from evalcore.store.evidence import StoredEvidence


class Graded(NamedTuple):
    outcome: Grade | Broken
    judges: tuple[JudgeResult, ...] = ()


def checks_of(case: CaseRecord) -> Sequence[Check]:
    """A stored case's checks, ready to be asked about themselves."""
    return case.checks


async def grade(checks: Sequence[Check], evidence: StoredEvidence, bench: Bench) -> Graded:
    if evidence.record.broken:
        return Graded(evidence.record.broken)
    if not checks and not evidence.record.halted:
        return Graded(Grade(status="UNGRADED", score=None, checks=()))
    if why := _why_unfinished(evidence.record):
        results = [skipped(check, why) for check in checks] or [_unfinished_conversation(why)]
        return Graded(Grade(status="FAIL", score=0.0, checks=tuple(results)), _not_sat(checks, why))
    try:
        results = decide_rules(_gates(checks), evidence)
    except CannotJudge as error:
        return Graded(error.broken)
    if all(result.passed for result in results):
        return await _by_judges(checks, results, evidence, bench)
    results += [skipped(check, "an expect check failed") for check in checks if check.stage != "expect"]
    # A skipped guard that was broken must still cost the score, or failing an expect check could raise it.
    dodged = any(_breaks(check, evidence) for check in checks if check.guard and check.stage != "expect")
    failed = Grade(status="FAIL", score=0 if dodged else score(results), checks=tuple(results))
    return Graded(failed, _not_sat(checks, "gate_failed"))


def score(results: Sequence[CheckResult]) -> float:
    """The weighted share of checks passed. Guards earn nothing, unless they are all there is, and breaking one is 0."""
    if any(result.guard and not result.passed and not result.skipped for result in results):
        return 0.0
    earning = [result for result in results if not result.guard] or results
    return sum(result.weight * result.credit for result in earning) / sum(result.weight for result in earning)


def open_questions(checks: Sequence[Check], evidence: StoredEvidence) -> list[Question]:
    """What grading would ask a model. It starts nothing."""
    if evidence.record.broken or _why_unfinished(evidence.record) or not any(check.judge for check in checks):
        return []
    if evidence.cut_files or not evidence.all_listed or not all(_holds(check, evidence) for check in _gates(checks)):
        return []
    return [
        question
        for own, earlier in _by_member(checks)
        if own[0].judge
        for question in Criteria(own, earlier, evidence).open_questions()
    ]


async def _by_judges(
    checks: Sequence[Check], results: list[CheckResult], evidence: StoredEvidence, bench: Bench
) -> Graded:
    """All run, whatever the earlier ones said, and all are required."""
    judges: list[JudgeResult] = []
    errors: list[Broken] = []
    for own, earlier in _by_member(checks):
        sitting = Sitting(own, evidence, bench, earlier, is_last=own[-1] is checks[-1])
        started = time.monotonic()
        try:
            passed, decided = await TYPES[own[0].stage].decide(sitting)
        except CannotJudge as error:
            message = f"{own[0].member}: {error}" if own[0].member else str(error)
            errors.append(Broken(cause=error.broken.cause, message=message))
            ending: dict[str, object] = {"status": "ERROR", "error": str(error), "files": error.files}
        else:
            results += decided
            ending = {"status": "PASS" if passed else "FAIL", "checks": tuple(decided), "files": sitting.files}
        took = {"seconds": time.monotonic() - started, "recovery": sitting.recovery}
        judges.append(_about(own[0]).replace(**ending, **took))
    if errors:
        return Graded(max(errors, key=lambda broken: broken.fatal), tuple(judges))
    passed = all(judge.status == "PASS" for judge in judges)
    return Graded(
        Grade(status="PASS" if passed else "FAIL", score=score(results), checks=tuple(results)), tuple(judges)
    )


def _gates(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.stage == "expect"]


def _by_member(checks: Sequence[Check]) -> Iterator[tuple[list[Check], list[Check]]]:
    """Each judge's checks, with those of the judges before it."""
    earlier: list[Check] = []
    judged = (check for check in checks if check.stage != "expect")
    for _, group in groupby(judged, lambda check: (check.member, TYPES[check.stage].name)):
        own = list(group)
        yield own, earlier
        earlier = [*earlier, *own]


def _about(check: Check) -> JudgeResult:
    skills = check.judge.skills if check.judge else ()
    used = tuple(JudgeSkillUsed(path=skill.path, target=skill.target, name=skill.name) for skill in skills)
    return JudgeResult(id=check.member, type=TYPES[check.stage].name, status="SKIP", skills=used)


def _not_sat(checks: Sequence[Check], why: str) -> tuple[JudgeResult, ...]:
    return tuple(_about(own[0]).replace(skip_reason=why) for own, _ in _by_member(checks))


def _why_unfinished(record: Evidence) -> str | None:
    if record.halted:
        return f"the conversation was halted: {record.halted}"
    return "time ran out" if record.timed_out else None


def _unfinished_conversation(why: str) -> CheckResult:
    return CheckResult(name="conversation", passed=False, expected="every post-condition to hold", evidence=why)


def _holds(check: Check, evidence: StoredEvidence) -> bool:
    try:
        return rules.decide(check, evidence).holds
    except CannotJudge:
        return False


def _breaks(guard: Check, evidence: StoredEvidence) -> bool:
    try:
        return rules.decide(guard, evidence).holds == (guard.stage == "failure")
    except CannotJudge:
        return False
