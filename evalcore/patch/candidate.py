"""A copy of a skill with a patch applied, and what can be said of the patch without running it."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from evalcore.advice import Advice, Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.edits import Patch
from evalcore.patch.files import apply_edit, moved_on, write_patch
from evalcore.records.finding import Finding
from evalcore.records.patch import EditRecord, FileChange, PatchRequest, PatchResult
from evalcore.runs.harness import Harness
from evalcore.skill.document import read_skill
from evalcore.skill.lint import agents_that_cannot_load, lint_skill
from evalcore.skill.plugin import read_plugin
from evalcore.skill.source import split_source
from evalcore.store.history import History
from evalcore.store.runs import BLOBS
from evalcore.suite.locate import Location
from evalcore.suite.model import Suite, SuiteSkill
from evalcore.wording import listing, printable

WITH_KEEP_ALWAYS = Message("patch with ", Argument("keep", "always"))
_LEVELS_MIRRORED = 5
_WORDS_OF_A_COPY = 8
_SHORTEST_PROMPT = 12
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
_DESCRIPTION = re.compile(r"^description *:.*(\n([ \t].*)?$)*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Proposed:
    """`copy` is the skill's folder with the patch applied. `neighbour_copies` has one for each edited neighbour."""

    location: Location
    copy: Path
    patch: Patch
    request: PatchRequest
    history: History
    progress: Progress
    neighbour_copies: Mapping[Path, Path] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.location.root

    def record(self, kind: Literal["skill", "checks"], **facts: Any) -> EditRecord:
        for content in self.patch.contents.values():
            self.history.store.blobs.put(content)
        edit = EditRecord(
            kind=kind,
            made_at=datetime.now(UTC),
            reason=printable(self.request.reason.strip()),
            files=self.patch.changes,
            keep=self.request.keep,
            among=tuple(map(printable, self.request.among)),
            **facts,
        )
        return self.history.add(edit)

    def apply(self, edit: EditRecord, result: PatchResult, outdated_by: Sequence[str] = ()) -> PatchResult:
        """Applies the edit, unless its files or what its verdict rests on have changed in the meantime."""
        with self.history.locked():
            if stale := moved_on(self.root, edit.files):
                explanation = Message(
                    result.explanation, f" It was not applied: {listing(stale)} changed in the meantime."
                )
                next_step = Message(
                    "Read the skill again, and ",
                    Advice("apply-patch", verb="call"),
                    ", with edits for what it holds now.",
                )
                return result.replace(explanation=explanation, next_step=next_step)
            if outdated_by:
                why = " It was not applied, because what it was tried on changed in the meantime."
                changes = (Message(" ", change) for change in outdated_by)
                next_step = Message(
                    "To try it on the skill and the cases as they are now, ",
                    Advice("apply-patch", {"candidate": edit.id}, verb="call"),
                    ".",
                )
                return result.replace(explanation=Message(result.explanation, why, *changes), next_step=next_step)
            apply_edit(self.root, edit, self.history)
        return result.replace(applied=True)


@contextmanager
def patched_copy(root: Path, patch: Patch) -> Iterator[Path]:
    """The folders above the copy link to the original's neighbours, so that a path such as ../shared still works."""
    real = root.resolve()
    with tempfile.TemporaryDirectory(prefix="skilltrial-") as scratch:
        folder = Path(scratch).resolve()
        chain = [*reversed(real.parents[:_LEVELS_MIRRORED]), real]
        for above, below in pairwise(chain):
            name = root.name if below == real else below.name
            with suppress(PermissionError):
                for neighbour in set(os.listdir(above)) - {name, below.name}:
                    (folder / neighbour).symlink_to(above / neighbour)
            folder = folder / name
            folder.mkdir()
        _copy(real, folder, real, folder)
        # A neighbour's path would lead through those links to the user's own file.
        write_patch(folder, replace(patch, changes=tuple(each for each in patch.changes if not each.of_neighbour)))
        yield folder


@contextmanager
def patched_neighbours(root: Path, patch: Patch, folders: Mapping[Path, Path]) -> Iterator[dict[Path, Path]]:
    """A patched copy of each edited neighbour, by its folder. `folders` are by their real SKILL.md."""
    with ExitStack() as stack:
        copies = {}
        for change in [change for change in patch.changes if change.of_neighbour]:
            if not (change.before and change.after and _only_description(patch, change)):
                raise SkilltrialError(
                    f"{change.path} is another skill's, so only its description can be tried on these cases. "
                    "For any other edit, patch that skill itself."
                )
            folder = folders[(root / change.path).resolve()]
            # It is written as a new file, so that it takes the place of a link too.
            own = FileChange(path="SKILL.md", before=None, after=change.after)
            copies[folder] = stack.enter_context(patched_copy(folder, replace(patch, changes=(own,))))
        yield copies


def edited_neighbours(suite: Suite, proposed: Proposed) -> dict[Path, SuiteSkill]:
    """The patched versions of the suite's other skills, by their folders."""
    copies = {folder.resolve(): copy for folder, copy in proposed.neighbour_copies.items()}
    return {
        each.skill.folder: replace(each, skill=read_skill(copy), origin=each.skill.folder)
        for each in suite.skills
        if not each.tested and (copy := copies.get(each.skill.folder.resolve()))
    }


def in_copy(suite: Suite, root: Path, copy: Path) -> Suite:
    """The copy's suite, with the skills that it names by an absolute path taken from the copy too."""

    def copied(each: SuiteSkill) -> SuiteSkill:
        folder = each.skill.folder.resolve()
        if each.is_plugin and folder in copy.parents:
            # Above the copy there are only links to the real plugin's files.
            real = root.resolve().parents[copy.parents.index(folder)]
            return replace(each, skill=replace(each.skill, folder=real), hidden=each.hidden | {root.resolve()})
        if folder.is_relative_to(copy):
            return replace(each, origin=root / folder.relative_to(copy))
        if not folder.is_relative_to(root.resolve()):
            return each
        return replace(each, skill=read_skill(copy / folder.relative_to(root.resolve())), origin=folder)

    return replace(suite, skills=tuple(map(copied, suite.skills)))


def new_findings(root: Path, copy: Path) -> list[Finding]:
    """What the lint finds in the copy and not in the original, as if it stood there."""
    if not (root / "SKILL.md").exists() and not (copy / "SKILL.md").exists():
        skills = plugin.skills if (plugin := read_plugin(copy)) else ()
        return [finding for each in skills for finding in new_findings(root / each.relative_to(copy), each)]
    known = {finding.message for finding in lint_skill(root)}
    return [moved(finding, copy, root) for finding in lint_skill(copy) if finding.message not in known]


def moved(finding: Finding, copy: Path, root: Path) -> Finding:
    names = {key: getattr(finding, key).replace(str(copy), str(root)) for key in ("file", "message")}
    return finding.replace(**names)


def copied_prompts(patch: Patch, suite: Suite) -> list[str]:
    """The cases of which the patch adds the prompt, or a long stretch of it."""
    before = _words(" ".join(patch.text(change.before) for change in patch.changes))
    after = _words(" ".join(patch.text(change.after) for change in patch.changes))
    return [
        case.id
        for case in suite.cases
        if any(stretch in after and stretch not in before for stretch in _stretches(case.prompt))
    ]


def changes_frontmatter(patch: Patch, suite: Suite) -> bool:
    return any(
        len({split_source(patch.text(state).encode()).block for state in (change.before, change.after)}) > 1
        for change in _of_skill_files(patch, suite)
    )


def why_unseen(proposed: Proposed, harness: Harness, suite: Suite) -> str | None:
    """Why this engine would do the same with the patch as without, if it would."""
    patch = proposed.patch
    engine, root, skill_files = harness.engine, suite.root, _of_skill_files(patch, suite)
    if not engine.capabilities.has_tools and not skill_files:
        return f"The engine {engine.spec.name} has no tools, and reads nothing but SKILL.md."
    if len(skill_files) < len(patch.changes) or not all(_only_description(patch, each) for each in skill_files):
        return None
    copies = [(root, proposed.copy), *proposed.neighbour_copies.items()]
    same_loading = all(agents_that_cannot_load(folder) == agents_that_cannot_load(copy) for folder, copy in copies)
    if same_loading and not harness.shows_descriptions:
        return (
            f"Only the description changes, and {engine.spec.name} does not show descriptions to its model. "
            f"{harness.how_to_show_descriptions}"
        )
    return None


def _only_description(patch: Patch, change: FileChange) -> bool:
    sources = (split_source(patch.text(state).encode()) for state in (change.before, change.after))
    return (
        len({(_DESCRIPTION.sub("", source.block or "").strip(), source.body.lstrip("\n")) for source in sources}) == 1
    )


def _of_skill_files(patch: Patch, suite: Suite) -> list[FileChange]:
    """A SKILL.md may be a link, and a patch has the name of what it leads to."""
    files = {(each.skill.folder / "SKILL.md").resolve() for each in suite.skills}
    return [change for change in patch.changes if (suite.root / change.path).resolve() in files]


def _copy(source: Path, target: Path, root: Path, copy: Path) -> None:
    for path in source.iterdir():
        if path.is_symlink():
            real = Path(os.path.realpath(path))
            inside = real.is_relative_to(root)
            link = os.path.relpath(copy / real.relative_to(root), target) if inside else real
            (target / path.name).symlink_to(link)
        elif path.is_file():
            shutil.copy(path, target / path.name)
        elif path.is_dir() and path != root / ".git" and not (path / BLOBS).is_dir():
            (target / path.name).mkdir()
            _copy(path, target / path.name, root, copy)


def _words(text: str) -> str:
    """Scripts that have no spaces count each character as a word."""
    return f" {' '.join(re.findall(_WORD, text.casefold()))} "


def _stretches(prompt: str) -> Iterator[str]:
    words = _words(prompt).split()
    if len(words) < _WORDS_OF_A_COPY and len(prompt.strip()) < _SHORTEST_PROMPT:
        return
    for start in range(max(len(words) - _WORDS_OF_A_COPY, 0) + 1):
        yield f" {' '.join(words[start : start + _WORDS_OF_A_COPY])} "
