"""A run's failures a page at a time: each with its failed check, its evidence and an excerpt, of bounded size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from evalcore.advice import Advice, FromAgent, Message
from evalcore.checks.check import Check
from evalcore.checks.grading import checks_of
from evalcore.diagnose.kept_edit import gates_of_kept_edits
from evalcore.diagnose.trial_page import transcript_text
from evalcore.diagnose.usual_model import note_on_later_runs
from evalcore.errors import SkilltrialError
from evalcore.records.base import Advising, Record
from evalcore.records.untrusted import Excerpt
from evalcore.reports.causes import Diagnosis, FailureCause, diagnose, mostly_broken, tested_arm
from evalcore.reports.paging import clip, page_of
from evalcore.runs.engine_choice import another_run_like
from evalcore.runs.input_changes import skill_change
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today
from evalcore.suite.locate import Location
from evalcore.suite.reader import read_suite
from evalcore.wording import count, listing, quote

_EXCERPT = 600
_OTHER_CHECKS = 3
_OF_A_REVIEW = (
    "These are a review's failures with the skill. Advice on editing the skill is for its author. "
    "A missing package or mock is for the reviewer to add, and then to review it again."
)
_WHOSE_FAILURES = {
    "gate": "This run tested an edit, so the failures are those of the edited skill.",
    "ablation": "This is an ablation: the failures are those of the whole skill, with no section left out.",
}


class OtherFailedCheck(Record, frozen=True):
    check: str
    evidence: Excerpt


class Failure(Record, frozen=True):
    """`failed_trials` of the case's `trials` have this cause, and `trial_id` is the worst of them.

    `check` is its first failed check, or None where it broke; `other_failed_checks` counts the rest, and
    `also_failed` has the first three of those.
    """

    case_id: str
    cause: FailureCause
    trial_id: str
    check: str | None
    expected: str | None
    evidence: Excerpt
    excerpt: Excerpt
    next_step: Advising
    failed_trials: int
    trials: int
    other_failed_checks: int
    script: str | None
    also_failed: tuple[OtherFailedCheck, ...] = ()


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
    fault = record.broken or record.evidence.declined
    evidence = fault.message if fault else result.evidence if result else ""
    evidence = diagnosis.obstacle.evidence if diagnosis.obstacle else evidence
    if script:
        excerpt = f"$ {clip(script.command, 200)}\n{clip(script.output.strip(), _EXCERPT)}"
    else:
        excerpt = _excerpt(StoredEvidence(record.evidence, blobs), check)
    others = [each for _, each in failed if each is not result][:_OTHER_CHECKS]
    return Failure(
        case_id=diagnosis.case.id,
        cause=diagnosis.cause,
        trial_id=f"{run_id}/{record.trial.id}",
        check=clip(result.name, 250) if result else None,
        expected=clip(result.expected, 300) if result else None,
        evidence=clip(evidence, 600),
        excerpt=excerpt,
        next_step=diagnosis.next_step,
        failed_trials=len(diagnosis.failed),
        trials=diagnosis.trials,
        other_failed_checks=max(len(failed) - 1, 0),
        script=clip(script.script, 300) if script else None,
        also_failed=tuple(
            OtherFailedCheck(check=clip(each.name, 100), evidence=clip(each.evidence, 200)) for each in others
        ),
    )


def _excerpt(evidence: StoredEvidence, check: Check | None) -> str:
    """The answer, around a text that the check forbids. Without an answer, the last that the agent did."""
    answer = evidence.record.final_message.strip()
    if not answer or evidence.record.cut_short:
        return clip(transcript_text([each for each in evidence.transcript if each.role != "user"][-2:]), _EXCERPT)
    place = next((at for text in check.forbidden_texts if (at := answer.find(text)) >= 0), None) if check else None
    if place is None or clip(answer, _EXCERPT) == answer:
        return clip(answer, _EXCERPT)
    return clip(answer[max(place - 150, 0) : place], 200) + clip(answer[place : place + 350], _EXCERPT - 200)


class FailurePage(Record, frozen=True):
    """`total` and `causes` count the entries of all pages. Held-out cases are counted only in `held_out_failed`.

    `skill_changed` says whether the skill differs from the one that was run, and is None if that cannot be told.
    """

    run_id: str
    failures: tuple[Failure, ...]
    total: int
    next_offset: int | None
    causes: dict[str, int]
    held_out_failed: int
    skill_changed: bool | None
    notes: tuple[Advising, ...]


def failure_page(location: Location | None, store: Store, run: RunFolder, offset: int) -> FailurePage:
    """A review's run has no `location`, since it tested a copy that is gone."""
    run.require_evidence()
    results = Results.of(run).hold_out(held_out_today(run.record, location))
    found = diagnose(results, store.blobs)
    changed = _skill_changed(location, run, store) if location else None
    if location:
        notes = (*_notes(results, changed, live=run.is_live), *_about_a_gate(results), *note_on_later_runs(store, run))
    else:
        notes = (_OF_A_REVIEW, *_notes(results, False, live=run.is_live))

    @cache
    def described(index: int) -> Failure:
        return describe_failure(found[index], run.id, store.blobs)

    def build(shown: Sequence[int], next_offset: int | None) -> FailurePage:
        return FailurePage(
            run_id=run.id,
            failures=tuple(map(described, shown)),
            total=len(found),
            next_offset=next_offset,
            causes=dict(Counter(each.cause for each in found)),
            held_out_failed=_held_out_failed(results),
            skill_changed=changed,
            notes=notes,
        )

    return page_of(range(len(found)), offset, build)


def _held_out_failed(results: Results) -> int:
    tested = results.held_out.of_arm(tested_arm(results))
    return len({record.trial.case_id for record in tested if record.status == "FAIL"})


def _skill_changed(location: Location, run: RunFolder, store: Store) -> bool | None:
    suite = read_suite(Location(location.root, location.root / run.record.suite), wanted=lambda _: False).suite
    try:
        kept = gates_of_kept_edits(store) if run.record.kind == "gate" else {}
        digest = kept.get(run.id, run.record.skill_digest)
        return skill_change(suite, digest, store.blobs) is not None if suite else None
    except (SkilltrialError, OSError):
        return None


def _about_a_gate(results: Results) -> Iterator[str]:
    if results.run.kind == "gate":
        trials = {case.id: len(results.cell(case.id, tested_arm(results))) for case in results.cases}
        if untried := [case for case, number in trials.items() if not number]:
            yield f"The edited skill was not run on {listing(untried)}, so failures there are not shown."
        if any(0 < number < 3 for number in trials.values()):
            yield "Some cases ran only once or twice, so one that fails now and then may be missing here."


def _notes(results: Results, changed: bool | None, *, live: bool) -> Iterator[str]:
    run, trials = results.run, [*results.overall.trials, *results.confirming]
    if run.kind in _WHOSE_FAILURES:
        yield _WHOSE_FAILURES[run.kind]
    if changed:
        outdated = "The skill has changed since this run, so its failures may be out of date. Run the cases again"
        yield Message(outdated, ": ", another_run_like(run), ".")
    elif changed is None:
        unknown = "The suite does not read today, so it is unknown whether the skill has changed. "
        yield Message(unknown, Advice("validate", verb="Call"), ".")
    if run.state != "finished":
        how = "was stopped" if run.state == "stopped" else "is still going" if live else "was killed"
        yield f"The run {how}: {len(trials)} of {count(len(run.trials), 'trial')} have a result."
    if mostly_broken(results):
        yield "Half or more of the trials broke. Fix that before you judge or edit the skill."
    passed = [record for record in results.of_arm(tested_arm(results)) if record.status == "PASS"]
    if loads := [each for record in passed for each in record.evidence.obstacles if each.cause == "load_failed"]:
        told = f"In {count(len(loads), 'trial')} that passed, the agent chose the skill but loading it failed"
        yield Message(f"{told} (load_failed): ", FromAgent(quote(loads[0].evidence, 300)), " ", loads[0].advice)
    if ungraded := {record.trial.case_id for record in trials if record.status == "UNGRADED"}:
        yield f"{count(len(ungraded), 'case')} had no checks, and so could not fail."
    if failed := _held_out_failed(results):
        yield f"{count(failed, 'held-out case')} failed. Such cases are not shown, so that no edit is fitted to them."
    if broken := sum(bool(record.broken) for record in results.held_out.trials):
        yield f"{count(broken, 'trial')} of held-out cases broke. skilltrial doctor checks the engine and its login."
