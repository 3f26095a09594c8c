"""`apply_patch`: reads a patch, and passes it on as an edit of the skill or as one of its checks."""

from contextlib import nullcontext
from pathlib import Path

from evalcore.advice import Advice
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.candidate import WITH_KEEP_ALWAYS, Proposed, patched_copy
from evalcore.patch.checks import patch_checks
from evalcore.patch.diff import parse_diff
from evalcore.patch.edits import Patch, patch_from_diff, patch_from_edits, resolve_inside
from evalcore.patch.files import finish_interrupted, moved_on
from evalcore.patch.scope import Scope
from evalcore.patch.skill import patch_skill
from evalcore.records.patch import PatchRequest, PatchResult
from evalcore.store.history import History
from evalcore.store.runs import Store
from evalcore.suite.locate import locate
from evalcore.wording import listing


def apply_patch(skill: str | Path | None, request: PatchRequest, progress: Progress | None = None) -> PatchResult:
    """Raises SkilltrialError, with nothing changed and nothing spent, if the patch cannot be tried."""
    if not request.reason.strip():
        raise SkilltrialError("The reason is blank. Say what the patch is for: it goes on record.")
    if [request.edits, request.diff, request.candidate].count(None) != 2:
        raise SkilltrialError("Give exactly one of edits, diff and candidate.")
    location = locate(skill)
    location.require_skill()
    history = History(Store.of_skill(location.root, request.output_dir))
    with nullcontext() if request.dry_run else history.patching():
        finish_interrupted(location.root, history)
        scope = Scope(location)
        patch = _read_patch(location.root, request, scope, history)
        of_checks = [path for path in patch.paths if scope.is_of_checks(path)]
        if of_checks and len(of_checks) < len(patch.paths):
            raise SkilltrialError(
                f"This patch changes the checks ({listing(of_checks)}) and the skill, so neither could be judged. ",
                Advice("apply-patch", verb="Call"),
                " once for each.",
            )
        if request.keep != "always" and (shared := list(filter(scope.is_also_installed, of_checks))):
            raise SkilltrialError(
                f"{listing(shared)} is part of the skill and of its checks, so an edit of it cannot be tried. "
                "Give the checks their own copy under evals/, or ",
                WITH_KEEP_ALWAYS,
                ".",
            )
        with patched_copy(location.root, patch) as copy:
            proposed = Proposed(location, copy, patch, request, history, progress or Progress())
            return patch_checks(proposed) if of_checks else patch_skill(proposed)


def _read_patch(root: Path, request: PatchRequest, scope: Scope, history: History) -> Patch:
    if request.edits is not None:
        scope.refuse_held_out([resolve_inside(root, edit.path) for edit in request.edits])
        return patch_from_edits(root, request.edits)
    if request.diff is not None:
        files = parse_diff(request.diff)
        names = [path for file in files for path in (file.old_path, file.new_path) if path]
        scope.refuse_held_out([resolve_inside(root, name) for name in names])
        return patch_from_diff(root, files)
    edit = next((edit for edit in history.edits() if edit.id == request.candidate and edit.files), None)
    if edit is None:
        raise SkilltrialError(
            f'There is no candidate "{request.candidate}". ',
            Advice("history", verb="Call"),
            " for the ids of earlier edits.",
        )
    if stale := moved_on(root, edit.files):
        raise SkilltrialError(
            f"{listing(stale)} changed after {edit.id} was made, so nothing is overwritten. Read the skill again, and ",
            Advice("apply-patch", verb="call"),
            " with new edits.",
        )
    scope.refuse_held_out([change.path for change in edit.files])
    return Patch.stored(edit.files, history.store.blobs)
