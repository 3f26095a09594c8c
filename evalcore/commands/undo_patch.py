"""`undo_patch`: puts back the bytes that the latest patch replaced."""

from pathlib import Path

from evalcore.advice import Advice
from evalcore.errors import SkilltrialError
from evalcore.patch.checks import flips_of, regrade_latest, remember_checks, uncounted_flips, valid_suite
from evalcore.patch.files import finish_interrupted, moved_on, undo_edit
from evalcore.records.base import Advising, Record
from evalcore.records.patch import EditRecord, Flip
from evalcore.reports.paging import clip
from evalcore.runs.check_changes import notice_changes
from evalcore.runs.inputs import cases_of
from evalcore.store.blobs import Digests
from evalcore.store.history import History
from evalcore.store.runs import Store
from evalcore.suite.locate import Location, locate
from evalcore.wording import listing, shorten

_MOST_FLIPS = 40


class UndoResult(Record, frozen=True):
    """`reason` is the one that the patch was given. `remaining` counts the patches that can still be undone.

    Undoing a change of checks may flip stored verdicts. The latest run is then regraded, as `run_id`.
    """

    undone: bool
    edit_id: str
    kind: str
    reason: str
    files: tuple[str, ...]
    remaining: int
    flips: tuple[Flip, ...] = ()
    run_id: str | None = None
    warnings: tuple[Advising, ...] = ()


def undo_patch(skill: str | Path | None = None, *, output_dir: str | Path | None = None) -> UndoResult:
    location = locate(skill)
    history = History(Store.of_skill(location.root, output_dir))
    finish_interrupted(location.root, history)
    if not any(edit.in_force and edit.files for edit in history.edits()):
        raise SkilltrialError(
            "No applied patch is left to undo. ", Advice("history", verb="Call"), " to see what was tried."
        )
    with history.patching(), history.locked():
        *earlier, edit = [edit for edit in history.edits() if edit.in_force and edit.files]
        # A file that the user has put back already, as with git restore, has nothing to lose.
        unrestored = moved_on(location.root, edit.files)
        if stale := moved_on(location.root, [change.reversed() for change in edit.files if change.path in unrestored]):
            raise SkilltrialError(
                f"{listing(stale)} changed after {edit.id} was applied, and undoing it would lose that. "
                "Nothing was changed. Take the edit back with ",
                Advice("apply-patch"),
                ".",
            )
        flips = _undo_checks(location, edit, history) if edit.kind == "checks" else ()
        if edit.kind == "skill":
            undo_edit(location.root, edit, history)
    run_id = regrade_latest(location, output_dir) if flips else None
    files = tuple(change.path for change in edit.files)
    return UndoResult(
        undone=True,
        edit_id=edit.id,
        kind=edit.kind,
        reason=clip(shorten(edit.reason, 500), 3000),
        files=files,
        remaining=len(earlier),
        flips=flips[:_MOST_FLIPS],
        run_id=run_id,
        warnings=tuple(uncounted_flips(history.store)),
    )


def _undo_checks(location: Location, edit: EditRecord, history: History) -> tuple[Flip, ...]:
    before = {}
    if suite := valid_suite(location):
        before = dict(cases_of(suite, Digests()))
        notice_changes(suite, before, history)
    undo_edit(location.root, edit, history)
    remember_checks(location, history)
    suite, store = valid_suite(location), history.store
    return flips_of(suite, before, cases_of(suite, store.blobs), store) if suite else ()
