"""A diagnosis as its reader is shown it: the failed check, its evidence and an excerpt, each of bounded size."""

from evalcore.checks.check import Check
from evalcore.checks.grading import checks_of
from evalcore.diagnose.causes import Diagnosis, FailureCause
from evalcore.diagnose.transcript_text import transcript_text
from evalcore.records.base import Record
from evalcore.reports.paging import clip, untrusted
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence

_EXCERPT = 600


class Failure(Record, frozen=True):
    """`failed_trials` of the case's `trials` have this cause, and `trial_id` is the worst of them.

    `check` is its first failed check, or None where it broke; `other_failed_checks` counts the rest.
    """

    case_id: str
    cause: FailureCause
    trial_id: str
    check: str | None
    expected: str | None
    evidence: str
    excerpt: str
    next_step: str
    failed_trials: int
    trials: int
    other_failed_checks: int
    script: str | None


def describe_failure(diagnosis: Diagnosis, run_id: str, blobs: Blobs) -> Failure:
    record, script = diagnosis.failed[0], diagnosis.script
    # The result on triggering comes last, and has no check of its own.
    results = zip([*checks_of(diagnosis.case), None], record.grade.checks if record.grade else (), strict=False)
    unmet = [(check, result) for check, result in results if not result.passed]
    failed = [(check, result) for check, result in unmet if not result.skipped]
    # A broken guard costs the whole score, so it matters most, after the loading that may explain it.
    check, result = min(
        failed or unmet, key=lambda pair: (pair[0] is not None, not pair[1].guard), default=(None, None)
    )
    evidence = record.broken.message if record.broken else result.evidence if result else ""
    if script:
        excerpt = f"$ {clip(script.command, 200)}\n{clip(script.output.strip(), _EXCERPT)}"
    else:
        excerpt = _excerpt(StoredEvidence(record.evidence, blobs), check)
    return Failure(
        case_id=diagnosis.case.id,
        cause=diagnosis.cause,
        trial_id=f"{run_id}/{record.trial.id}",
        check=clip(result.name, 250) if result else None,
        expected=clip(result.expected, 300) if result else None,
        evidence=untrusted(clip(evidence, 600)),
        excerpt=untrusted(excerpt) if excerpt else "",
        next_step=diagnosis.next_step,
        failed_trials=len(diagnosis.failed),
        trials=diagnosis.trials,
        other_failed_checks=max(len(failed) - 1, 0),
        script=clip(script.script, 300) if script else None,
    )


def _excerpt(evidence: StoredEvidence, check: Check | None) -> str:
    """The answer, around a text that the check forbids. Without an answer, the last that the agent did."""
    answer = evidence.record.final_message.strip()
    if not answer or evidence.record.timed_out:
        return clip(transcript_text([each for each in evidence.transcript if each.role != "user"][-2:]), _EXCERPT)
    place = next((at for text in check.forbidden_texts if (at := answer.find(text)) >= 0), None) if check else None
    if place is None or clip(answer, _EXCERPT) == answer:
        return clip(answer, _EXCERPT)
    return clip(answer[max(place - 150, 0) : place], 200) + clip(answer[place : place + 350], _EXCERPT - 200)
