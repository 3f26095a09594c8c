"""Keeps every change of a check on record, whoever made it."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from evalcore.checks.check import Check
from evalcore.checks.grading import checks_of
from evalcore.records.patch import CaseChanges, EditRecord
from evalcore.records.run import CaseRecord
from evalcore.store.history import History
from evalcore.suite.model import Suite
from evalcore.wording import listing, shorten

Cases = Mapping[str, CaseRecord]


def notice_changes(suite: Suite, cases: Cases, history: History) -> list[str]:
    """Records how `cases`, which may be only some of the suite's, differ from when last seen. Returns warnings."""
    with history.locked():
        seen, today, no_longer_unread = remember(suite, cases, history)
        # A case that is still unread is in neither, and has not been removed.
        case_changes = differences(seen, today, no_longer_unread)
        changes = tuple(in_words(case_changes))
        if not changes:
            return []
        only_added = not case_changes.removed and all(today[key].is_same_as(case) for key, case in (seen or {}).items())
        reason = "New cases." if only_added else "Changed outside the tools, so no reason was given."
        now = datetime.now(UTC)
        edit = history.add(
            EditRecord(
                kind="checks", made_at=now, applied_at=now, reason=reason, changes=changes, case_changes=case_changes
            )
        )
    warning = (
        f"The checks were changed outside the tools, which is on record as {edit.id}. {shorten(' '.join(changes), 600)}"
    )
    return [] if only_added else [warning]


class _Remembered(NamedTuple):
    seen: Cases | None
    today: Cases
    no_longer_unread: Collection[str]


def remember(suite: Suite, cases: Cases, history: History) -> _Remembered:
    seen = history.seen_cases(suite.relative_file)
    today = {case_id: case for case_id, case in {**(seen or {}), **cases}.items() if case_id in suite.all_case_ids}
    was_unread = suite.all_case_ids if seen is None else history.unread_cases(suite.relative_file)
    unread = (was_unread & suite.all_case_ids).difference(today)
    if today != seen or unread != was_unread:
        history.set_seen_cases(suite.relative_file, today, unread)
    return _Remembered(seen, today, was_unread - unread)


def differences(before: Cases | None, after: Cases, unread: Collection[str] = ()) -> CaseChanges:
    """Nothing differs where the cases were never seen before. `unread` are the ids of those that `before` left out."""
    if before is None:
        return CaseChanges()
    kept = {case_id: tuple(_in_case(case, after[case_id])) for case_id, case in before.items() if case_id in after}
    return CaseChanges(
        removed=tuple(sorted({*before, *unread} - after.keys())),
        added=tuple(sorted(after.keys() - {*before, *unread})),
        changed={case_id: phrases for case_id, phrases in kept.items() if phrases},
    )


def in_words(changes: CaseChanges, hidden_ids: Collection[str] = ()) -> Iterator[str]:
    """The phrases of a hidden case are left out, since they quote its checks from before it was held out."""
    for verb, case_ids in (("Removed", changes.removed), ("Added", changes.added)):
        if case_ids:
            yield f"{verb}: {listing(names_as_shown(case_ids, hidden_ids), 50)}."
    for case_id, phrases in changes.changed.items():
        yield "A held-out case changed." if case_id in hidden_ids else f"{case_id}: {'; '.join(phrases)}."


def names_as_shown(case_ids: Collection[str], hidden_ids: Collection[str]) -> list[str]:
    return ["a held-out case" if case_id in hidden_ids else case_id for case_id in case_ids]


def _in_case(before: CaseRecord, after: CaseRecord) -> Iterator[str]:
    if before.holdout != after.holdout:
        yield "is now held out" if after.holdout else "is no longer held out"
    if not before.has_task_of(after):
        yield "its prompt or workspace changed"
    if before.should_trigger != after.should_trigger:
        yield (
            "should_trigger changed"
            if after.holdout
            else f"should_trigger went from {before.should_trigger} to {after.should_trigger}"
        )
    if before.timeout_seconds != after.timeout_seconds:
        yield f"its time limit went from {before.timeout_seconds or 'none'} to {after.timeout_seconds or 'none'}"
    if before.checks == after.checks:
        return
    if before.holdout or after.holdout:
        yield "its checks changed"
        return
    earlier, today = checks_of(before), checks_of(after)
    gone, new = _lacking(earlier, today), _lacking(today, earlier)
    rewritten = [check for check in new if check.file and any(check.expected == each.expected for each in gone)]
    yield from (f"{check.file} or its settings changed" for check in rewritten)
    # Nor does a description show what is in hidden tests, or the patterns of findings.
    edited = {each.name for each in new if not each.fully_described} & {each.name for each in gone}
    yield from (f"the check {name} changed" for name in sorted(edited))
    gone, new = ([check for check in checks if check.name not in edited] for checks in (gone, new))
    for verb, checks in (("no longer expects", gone), ("now expects", new)):
        yield from (
            f"{verb} {_said(check)}" for check in checks if not any(check.file == each.file for each in rewritten)
        )


def _lacking(checks: Collection[Check], others: Collection[Check]) -> list[Check]:
    return [check for check in checks if check not in others]


def _said(check: Check) -> str:
    record = check.record
    notes = [f"weight {record.weight:g}"] if record.weight != 1 else []
    notes += ["only with the skill"] if record.with_skill_only else []
    notes += [] if record.may_guard else ["not as a guard"]
    return check.expected.rstrip(".") + (f" ({', '.join(notes)})" if notes else "")
