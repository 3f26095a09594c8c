"""Why a case failed, as far as a run's evidence tells, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from evalcore.diagnose.script_runs import FailedRun, Scripts
from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.trial import Arm
from evalcore.store.results import Results
from evalcore.wording import listing

FailureCause = Literal[
    "harm", "script_failed", "not_loaded", "false_trigger", "wrong_result", "flaky", "infrastructure"
]
_MOST_USEFUL_FIRST = ("harm", "script_failed", "not_loaded", "false_trigger", "wrong_result", "flaky", "infrastructure")


@dataclass(frozen=True)
class Diagnosis:
    """`failed` are the case's trials with this cause, out of `trials`. The first stands for them all."""

    case: CaseRecord
    cause: FailureCause
    failed: Sequence[TrialRecord]
    trials: int
    next_step: str
    script: FailedRun | None = None


def tested_arm(results: Results) -> Arm:
    return "candidate" if results.run.kind == "gate" else "with_skill"


def mostly_broken(results: Results) -> bool:
    broken = sum(bool(record.broken) for record in results.trials)
    return broken > 0 and broken * 2 >= len(results.trials)


def diagnose(results: Results, cases: Sequence[CaseRecord], scripts: Scripts) -> list[Diagnosis]:
    """One for each case and cause, the most useful first."""
    found = [each for case in cases for each in (*_failed(results, case, scripts), *_broken(results, case))]
    order = ("infrastructure", *_MOST_USEFUL_FIRST) if mostly_broken(results) else _MOST_USEFUL_FIRST
    return sorted(found, key=lambda each: (order.index(each.cause), -len(each.failed), each.failed[0].score or 0))


def _failed(results: Results, case: CaseRecord, scripts: Scripts) -> Iterator[Diagnosis]:
    of_edit = results.run.kind == "gate"
    control: Arm = "with_skill" if of_edit else "without_skill"
    graded = [record for record in results.cell(case.id, tested_arm(results)) if record.grade]
    passed = [record for record in graded if record.status == "PASS"]
    baseline = {record.status for record in results.cell(case.id, control) if record.grade}
    baseline_passes = baseline == {"PASS"} and (of_edit or not results.leak(control))
    groups: dict[FailureCause, list[tuple[TrialRecord, FailedRun | None]]] = defaultdict(list)
    for record in sorted((each for each in graded if each.status == "FAIL"), key=lambda each: each.score or 0):
        script = scripts.failed_in(record)
        if cause := _trigger_cause(case, record):
            groups[cause].append((record, None))
        else:
            groups["script_failed" if script else _cause(record, passed, baseline_passes)].append((record, script))
    for cause, members in groups.items():
        step = _next_step(cause, members[0][0], of_edit)
        yield Diagnosis(case, cause, [record for record, _ in members], len(graded), step, members[0][1])


def _trigger_cause(case: CaseRecord, record: TrialRecord) -> FailureCause | None:
    if case.should_trigger is None or record.evidence.loaded == case.should_trigger:
        return None
    return "not_loaded" if case.should_trigger else "false_trigger"


def _cause(record: TrialRecord, passed: Sequence[TrialRecord], baseline_passes: bool) -> FailureCause:
    unloaded = record.evidence.loaded is False
    if passed:
        # Where it passes exactly when the skill is loaded, it is the loading that is unreliable.
        return "not_loaded" if unloaded and all(each.evidence.loaded for each in passed) else "flaky"
    if baseline_passes:
        return "harm"
    return "not_loaded" if unloaded else "wrong_result"


def _next_step(cause: FailureCause, record: TrialRecord, of_edit: bool) -> str:
    if cause == "harm":
        where = (
            "The skill was not loaded, so only its name and description can be at fault."
            if record.evidence.loaded is False
            else "Compare the two transcripts, and remove or narrow the instruction that misled the agent."
        )
        subject = "the edit" if of_edit else "the skill"
        return f"The case passes without {subject} and fails with it. {where} With few trials it may be chance."
    if cause == "wrong_result" and record.evidence.timed_out:
        return "Time ran out. See what the agent spent it on, then shorten the skill's steps or raise timeout_seconds."
    if cause == "not_loaded" and (others := record.evidence.other_skills_loaded):
        return (
            f"The agent loaded {listing(others, 3)} instead. Make the name and description tell this skill from that."
        )
    return {
        "false_trigger": "The agent loaded the skill for a request that it is not for. "
        "Narrow the name and description, and say what the skill is not for.",
        "script_failed": "A script of the skill failed. Mend it, or the way that SKILL.md says to call it.",
        "not_loaded": "The agent did not load the skill, so its body had no part in this. "
        "Make the name and description say when to use it, in the words of such a request.",
        "wrong_result": "Look at the body of SKILL.md: add or sharpen the general rule that was missed. "
        "Do not loosen the check.",
        "flaky": "The case passes in some trials. Compare a passing transcript with this one, and make the "
        "instruction unambiguous. Run more repeats before trusting a change.",
    }[cause]


def _broken(results: Results, case: CaseRecord) -> Iterator[Diagnosis]:
    """In any arm, since a broken baseline takes the case out of the lift."""
    arms = sorted(results.run.arms, key=lambda arm: arm != tested_arm(results))
    records = [record for arm in arms for record in results.cell(case.id, arm)]
    if broken := [record for record in records if record.broken]:
        match broken[0].broken.cause if broken[0].broken else None:
            case "skill_not_offered":
                step = "The agent was not offered the skill. Call validate, mend what it finds, then run again."
            case "judge":
                step = "The judge broke. Edit nothing in the skill: mend the judge, then run skilltrial regrade."
            case _:
                step = (
                    "This says nothing about the skill, so edit nothing. Mend what the evidence names, then run again."
                )
        yield Diagnosis(case, "infrastructure", broken, len(records), step)
