"""A patch to a suite: it is applied at once, and goes on record with its reason and the verdicts that it flips."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalcore.advice import Advice, Argument, Either, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.candidate import Proposed, moved
from evalcore.records.finding import findings_error
from evalcore.records.patch import Flip, PatchResult
from evalcore.records.run import CaseRecord
from evalcore.reports.files import formats_of, report_writer
from evalcore.runs.check_changes import Cases, differences, in_words, notice_changes, remember
from evalcore.runs.inputs import cases_of
from evalcore.runs.plan import stored_spec
from evalcore.runs.regrade import planned_regrade
from evalcore.store.blobs import Digests
from evalcore.store.evidence import StoredEvidence
from evalcore.store.history import History
from evalcore.store.runs import Store
from evalcore.suite.held_out import conceal, held_out_files
from evalcore.suite.locate import Location, locate
from evalcore.suite.model import Suite
from evalcore.suite.reader import read_suite
from evalcore.trial.clock import run_awake
from evalcore.trial.grade import Grader
from evalcore.trial.masking import redactor_for
from evalcore.wording import count, listing, shorten

# In place of a status that only a model judge could give.
UNKNOWN = "UNKNOWN"


def patch_checks(proposed: Proposed) -> PatchResult:
    history, store = proposed.history, proposed.history.store
    old_suite = valid_suite(proposed.location)
    suite, warnings = _patched_suite(proposed, was_valid=old_suite is not None)
    # What was changed while the suite was broken is first seen now.
    seen = history.seen_cases(suite.relative_file) if suite else None
    before = cases_of(old_suite, Digests()) if old_suite else seen
    after = cases_of(suite, store.blobs if store.root.is_dir() else Digests()) if suite else {}
    held_out = [key for key, case in (before or {}).items() if old_suite and case.holdout]
    if dropped := [key for key in held_out if key not in after or not after[key].holdout]:
        raise SkilltrialError(f"The patch drops the held-out {listing(dropped)}, which no tool does. Ask the user to.")
    unread = history.unread_cases(suite.relative_file) if suite and not old_suite else ()
    case_changes = differences(before, after, unread)
    changes = tuple(in_words(case_changes))
    flips = flips_of(suite, before or {}, after, store) if suite else ()
    flipped = _flipped(flips) if suite else "Nothing could be regraded."
    result = PatchResult(
        state="planned",
        kind="checks",
        files=proposed.patch.paths,
        flips=flips,
        explanation=f"{shorten(' '.join(changes), 1500)} {flipped}".strip(),
        next_step=Message(
            "Nothing was changed. Without ", Argument("dry_run"), " it is applied at once, with no agent run."
        ),
        warnings=(*warnings, *_loosened(flips), *uncounted_flips(store)),
    )
    if proposed.request.dry_run:
        return result
    if old_suite:
        notice_changes(old_suite, before or {}, history)
    edit = proposed.record("checks", verdict="unverified", changes=changes, case_changes=case_changes, flips=flips)
    next_step = Message(
        Either(with_tools="Tell the user which checks changed, and why. "),
        "To take it back, ",
        Advice("undo-patch", verb="call"),
        ".",
    )
    result = proposed.apply(
        edit, result.replace(state="finished", verdict="unverified", edit_id=edit.id, next_step=next_step)
    )
    if not result.applied:
        return result
    remember_checks(proposed.location, history)
    return result.replace(run_id=regrade_latest(proposed.location, proposed.request.output_dir)) if flips else result


def flips_of(suite: Suite, before: Cases, after: Cases, store: Store) -> tuple[Flip, ...]:
    changed = {key: case for key, case in after.items() if key not in before or not before[key].graded_like(case)}
    return run_awake(find_flips, suite, changed, store, Grader(store.blobs, redactor_for(suite)))


def uncounted_flips(store: Store) -> list[str]:
    """A warning, if `flips_of` had to pass over anything."""
    return [Message("Some stored verdicts could not be checked for flips. ", first) for first in store.damage[:1]]


def remember_checks(location: Location, history: History) -> None:
    """After a change that is on record already, so that the next run does not notice it again."""
    if suite := valid_suite(location):
        with history.locked():
            remember(suite, cases_of(suite, Digests()), history)


def valid_suite(location: Location) -> Suite | None:
    entry = location.entry if location.entry and location.entry.is_file() else locate(location.root).entry
    return read_suite(Location(location.root, entry)).suite if entry else None


def _patched_suite(proposed: Proposed, *, was_valid: bool) -> tuple[Suite | None, list[str]]:
    """A suite that is broken already may be mended a step at a time."""
    entry = proposed.location.entry
    location = (
        Location(proposed.copy, Path(os.path.normpath(proposed.copy / os.path.relpath(entry, proposed.root))))
        if entry
        else locate(proposed.copy)
    )
    if location.entry is None:
        return None, []
    loaded = read_suite(location)
    if loaded.errors and was_valid:
        errors = [
            moved(finding, proposed.copy, proposed.root) for finding in conceal(loaded.errors, held_out_files(location))
        ]
        raise findings_error(
            "The patch was not applied, because the suite would no longer be valid. Fix it and try again", errors
        )
    if not loaded.errors:
        return loaded.suite, []
    errors_left = f"The suite has {count(len(loaded.errors), 'error')}. "
    return loaded.suite, [Message(errors_left, Advice("validate", verb="Call"), ".")]


def regrade_latest(location: Location, output_dir: str | Path | None) -> str | None:
    """So that read_failures goes by the new checks. The latest run may have none of the changed cases left.

    It asks no model judge, and is left undone where one would be needed.
    """
    with (
        suppress(SkilltrialError),
        planned_regrade(location.entry, output_dir, None, Progress(), ask_judges=False) as run,
    ):
        return run.execute_alone(Progress(), write_reports=report_writer(formats_of(run.suite, ()))).summary.run_id
    return None


def _flipped(flips: tuple[Flip, ...]) -> str:
    known = sum(flip.trials for flip in flips if flip.after != UNKNOWN)
    said = [f"This flips {count(known, 'stored verdict')}."] if known else []
    if unknown := sum(flip.trials for flip in flips if flip.after == UNKNOWN):
        said.append(
            f"The effect on {count(unknown, 'stored verdict')} is unknown, as a patch starts no model judge. "
            "Once it is applied, `skilltrial regrade` asks the judge, which costs tokens."
        )
    return " ".join(said) or "It flips no stored verdict."


def _loosened(flips: tuple[Flip, ...]) -> list[str]:
    if any(flip.before == "FAIL" and flip.after not in ("ERROR", UNKNOWN) for flip in flips):
        return ["Trials that failed no longer do, although the skill is the same. That is a looser check, not a gain."]
    return []


async def find_flips(suite: Suite, cases: Mapping[str, CaseRecord], store: Store, grader: Grader) -> tuple[Flip, ...]:
    """Each case is judged on the latest run that has its prompt and workspace. No model is asked."""
    waiting = dict(cases)
    turned: Counter[tuple[str, str, str, str]] = Counter()
    for run in store.current_runs(suite=suite.relative_file, skill_name=suite.skill_name, skip_damaged=True):
        if run.is_cleaned:
            continue
        grader = replace(grader, judged_by=run.record.judged_by)
        same_task = {then.id for then in run.record.cases if then.id in waiting and then.has_task_of(cases[then.id])}
        for trial in [trial for trial in run.record.trials if trial.case_id in same_task]:
            with store.passing_over_damage():
                record = run.load_trial(trial)
                if not record or not record.outcome or record.evidence.broken:
                    continue
                StoredEvidence(record.evidence, store.blobs).require_intact()
                spec = stored_spec(trial.spec, suite, store.blobs)
                waiting.pop(trial.case_id, None)
                status: str = UNKNOWN
                if not grader.open_questions(record.evidence, cases[trial.case_id], trial.arm):
                    outcome = await grader.outcome(record.evidence, cases[trial.case_id], spec)
                    status = record.replace(outcome=outcome).status
                turned[trial.case_id, trial.arm, record.status, status] += 1
        if not waiting:
            break
    return tuple(
        Flip(case_id=case_id, arm=arm, before=before, after=after, trials=trials)
        for (case_id, arm, before, after), trials in sorted(turned.items())
        if before != after
    )
