"""`apply_patch`: reads a patch, and passes it on as an edit of the skill or as one of its checks."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from evalcore.advice import Advice, Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.candidate import WITH_KEEP_ALWAYS, Proposed, patched_copy, patched_neighbours
from evalcore.patch.checks import patch_checks
from evalcore.patch.diff import parse_diff
from evalcore.patch.edits import Patch, patch_from_diff, patch_from_edits, resolve_inside
from evalcore.patch.files import finish_interrupted, moved_on
from evalcore.patch.neighbours import editable_neighbours
from evalcore.patch.scope import Scope
from evalcore.patch.skill import patch_skill
from evalcore.records.patch import EditRecord, PatchRequest, PatchResult
from evalcore.reports.page import edit_page, saved, with_page
from evalcore.runs.neighbours import absolute_sources
from evalcore.store.history import History
from evalcore.store.runs import Store
from evalcore.suite.locate import Location, locate
from evalcore.wording import listing


def apply_patch(skill: str | Path | None, request: PatchRequest, progress: Progress | None = None) -> PatchResult:
    """Raises SkilltrialError, with nothing changed and nothing spent, if the patch cannot be tried."""
    if not request.reason.strip() and request.candidate is None:
        raise SkilltrialError("Say in ", Argument("reason"), " what the patch is for. It goes on record.")
    if [request.edits, request.diff, request.candidate].count(None) != 2:
        raise SkilltrialError("Give exactly one of edits, diff and candidate.")
    location = locate(skill)
    location.require_skill()
    history = History(Store.of_skill(location.root, request.output_dir))
    with nullcontext() if request.dry_run else history.patching():
        finish_interrupted(location.root, history)
        scope = Scope(location)
        earlier = _candidate(request.candidate, history) if request.candidate is not None else None
        among = request.among or (earlier.among if earlier else ())
        request = request.replace(among=absolute_sources(among, location.root))
        if earlier and not request.reason.strip():
            request = request.replace(reason=earlier.reason)
        if earlier and earlier.status == "undecided" and request.keep == "if_better":
            request = request.replace(targets=request.targets or earlier.targets)
        patch, neighbours = _read_patch(location, request, earlier, scope, history)
        of_checks = [path for path in patch.paths if scope.is_of_checks(path)]
        if of_checks and len(of_checks) < len(patch.paths):
            raise SkilltrialError(
                f"This patch changes the checks ({listing(of_checks)}) and the skill, so neither could be judged. ",
                _as_chosen(Message(Advice("apply-patch", verb="Call")), request),
                " once for each.",
            )
        if request.keep != "always" and (shared := list(filter(scope.is_also_installed, of_checks))):
            raise SkilltrialError(
                f"{listing(shared)} is part of the skill and of its checks, so an edit of it cannot be tried. "
                "Give the checks their own copy under evals/, or ",
                WITH_KEEP_ALWAYS,
                ".",
            )
        with patched_neighbours(location.root, patch, neighbours) as copies, patched_copy(location.root, patch) as copy:
            proposed = Proposed(location, copy, patch, request, history, progress or Progress(), copies)
            result = patch_checks(proposed) if of_checks else patch_skill(proposed)
        result = result.replace(next_step=_as_chosen(result.next_step, request))
        return with_page(result, lambda: _write_page(result, location, history)) if result.edit_id else result


def _as_chosen(advice: str, request: PatchRequest) -> Message:
    return Message.keeping(advice, engine=request.engine, model=request.model, runtime=request.runtime)


def _write_page(result: PatchResult, location: Location, history: History) -> Path:
    from evalcore.reports.html.edit_page import render

    edit = next(each for each in history.edits() if each.id == result.edit_id)
    return saved(edit_page(history.store.root, edit.id), render(result, edit, location, history.store))


def _candidate(edit_id: str, history: History) -> EditRecord:
    edit = next((edit for edit in history.edits() if edit.id == edit_id and edit.files), None)
    if edit is None:
        raise SkilltrialError(
            f'There is no candidate "{edit_id}". ', Advice("history", verb="Call"), " for the ids of earlier edits."
        )
    return edit


def _read_patch(
    location: Location, request: PatchRequest, edit: EditRecord | None, scope: Scope, history: History
) -> tuple[Patch, dict[Path, Path]]:
    """Also the folders of the neighbours that it edits, by their real SKILL.md."""
    root = location.root

    def neighbours_among(names: Sequence[str]) -> dict[Path, Path]:
        neighbours = editable_neighbours(location, request.among, names)
        scope.refuse_held_out([resolve_inside(root, name, neighbours) for name in names])
        return neighbours

    if request.edits is not None:
        neighbours = neighbours_among([each.path for each in request.edits])
        return patch_from_edits(root, request.edits, neighbours), neighbours
    if edit is None:
        files = parse_diff(request.diff or "")
        neighbours = neighbours_among([path for file in files for path in (file.old_path, file.new_path) if path])
        return patch_from_diff(root, files, neighbours), neighbours
    if stale := moved_on(root, edit.files):
        raise SkilltrialError(
            f"{listing(stale)} changed after {edit.id} was made, so nothing is overwritten. Read the skill again, and ",
            _as_chosen(Message(Advice("apply-patch", verb="call")), request),
            ", with new edits.",
        )
    scope.refuse_held_out([change.path for change in edit.files])
    neighbours = neighbours_among([change.path for change in edit.files if change.of_neighbour])
    return Patch.stored(edit.files, history.store.blobs), neighbours
