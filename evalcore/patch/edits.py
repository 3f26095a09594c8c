"""Works out what a patch would do to a skill's files, in memory."""

import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.patch.diff import FileDiff, apply_hunks
from evalcore.records.patch import Edit, FileChange, FileState
from evalcore.store.blobs import Blobs, Digests
from evalcore.text import decode, decode_losslessly, encode_losslessly
from evalcore.wording import quote

_BOM = "\ufeff"
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")
_NOT_ASCII = re.compile("[^\0-\x7f]")


@dataclass(frozen=True)
class Patch:
    """`contents` has the bytes of every state, by digest."""

    changes: tuple[FileChange, ...]
    contents: dict[str, bytes] = field(repr=False)

    @classmethod
    def stored(cls, changes: Sequence[FileChange], blobs: Blobs) -> "Patch":
        states = [state for change in changes for state in (change.before, change.after) if state]
        return cls(tuple(changes), {state.digest: blobs.get(state.digest) for state in states})

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)

    def text(self, state: FileState | None) -> str:
        return decode(self.contents[state.digest]) if state else ""


def resolve_inside(root: Path, path: str, neighbours: Collection[Path] = ()) -> str:
    """The path from the skill's folder, with links resolved. It may lead out only to the real files in `neighbours`."""
    real_root = root.resolve()
    if "\\" in path or path.partition("/")[0] == "~" or _starts_above(root, path):
        raise SkilltrialError(
            f'{quote(path)} must start at the skill\'s folder, with / between folders, as in "SKILL.md".'
        )
    real = Path(os.path.realpath(real_root / path)) if path.isprintable() else real_root
    if real in neighbours:
        return os.path.relpath(real, real_root)
    if not real.is_relative_to(real_root) or real == real_root:
        raise SkilltrialError(
            f"{quote(path)} is not a file inside the skill's folder, once links are resolved. "
            'Patch again with a path from that folder, such as "SKILL.md".'
        )
    inside = real.relative_to(real_root)
    if ".git" in (part.lower() for part in inside.parts):
        raise SkilltrialError(f"{quote(path)} is git's own. Patch only the skill's files.")
    if (real.exists() and not real.is_file()) or any(above.is_file() for above in real.parents):
        raise SkilltrialError(f"{quote(path)} is a folder, or lies below a file. Patch again with a file's path.")
    return inside.as_posix()


def state_of(file: Path) -> FileState | None:
    if not file.is_file():
        return None
    return FileState(digest=Digests().put(file.read_bytes()), mode=stat.S_IMODE(file.stat().st_mode))


def patch_from_edits(root: Path, edits: Sequence[Edit], neighbours: Collection[Path] = ()) -> Patch:
    draft = _Draft(root)
    for edit in edits:
        path = resolve_inside(root, edit.path, neighbours)
        draft.write(path, _edited(path, draft.read(path), edit))
    return draft.patch()


def patch_from_diff(root: Path, files: Sequence[FileDiff], neighbours: Collection[Path] = ()) -> Patch:
    draft = _Draft(root)
    for file in files:
        source, target = (path and resolve_inside(root, path, neighbours) for path in (file.old_path, file.new_path))
        if file.old_path and source != target and (root / file.old_path).is_symlink():
            raise SkilltrialError(f"{file.old_path} is a link, which a patch cannot delete or rename. Ask the user to.")
        text = draft.read(source) if source else ""
        # `diff -N` shows a new file as a change to an empty one.
        if text is None and any(hunk.old for hunk in file.hunks):
            raise _no_file(source or "")
        if target and target != source and draft.read(target) is not None:
            raise SkilltrialError(f"The diff creates {target}, which exists. Read it, and patch what it holds.")
        bom, body = _split_bom(text or "")
        patched = apply_hunks(source or target or "", body, file.hunks, _line_end(body))
        if target is None and patched:
            raise SkilltrialError(f"The diff deletes {source}, but does not remove all of its lines. Read it again.")
        if source and source != target:
            draft.write(source, None)
        if target:
            draft.write(target, bom + patched.removeprefix(bom), file.mode or draft.mode(source))
    return draft.patch()


class _Draft:
    """Text is decoded so that bytes which are not UTF-8 come back unchanged."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._before: dict[str, FileState | None] = {}
        self._after: dict[str, FileState | None] = {}
        self._contents: dict[str, bytes] = {}

    def read(self, path: str) -> str | None:
        if path not in self._before:
            file = self._root / path
            found = self._keep(file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) if file.is_file() else None
            self._before[path] = self._after[path] = found
        state = self._after[path]
        return decode_losslessly(self._contents[state.digest]) if state else None

    def mode(self, path: str | None) -> int | None:
        state = self._before.get(path or "")
        return state.mode if state else None

    def write(self, path: str, text: str | None, mode: int | None = None) -> None:
        if text is None:
            self._after[path] = None
            return
        old = self.read(path) or ""
        if _NOT_UTF_8.search(text) and set(_NOT_ASCII.findall(text)) - set(old):
            raise SkilltrialError(f"{path} or the text for it is not UTF-8. Save the file as UTF-8, or add only ASCII.")
        mode = mode or self.mode(path) or (0o755 if text.startswith("#!") else 0o644)
        self._after[path] = self._keep(encode_losslessly(text), mode)

    def patch(self) -> Patch:
        changes = [FileChange(path=path, before=self._before[path], after=after) for path, after in self._after.items()]
        changes = [change for change in changes if change.before != change.after]
        if not changes:
            raise SkilltrialError("The patch changes nothing. Read the file again, and patch what should differ.")
        for change in changes:
            if any(other.path.startswith(f"{change.path}/") for other in changes):
                raise SkilltrialError(f"The patch uses {change.path} as a file and as a folder. Choose one.")
        return Patch(tuple(changes), self._contents)

    def _keep(self, content: bytes, mode: int) -> FileState:
        digest = Digests().put(content)
        self._contents[digest] = content
        return FileState(digest=digest, mode=mode)


def _starts_above(root: Path, path: str) -> bool:
    """As git writes skills/pdf/new.md for the skill skills/pdf. The file would land in skills/pdf/skills/pdf."""
    folders = Path(path).parent.parts
    heads = [folders[:length] for length in range(1, len(folders) + 1)]
    names = (root.absolute().parts, root.resolve().parts)
    return any(name[-len(head) :] == head and not root.joinpath(*head).exists() for head in heads for name in names)


def _edited(path: str, text: str | None, edit: Edit) -> str:
    if not edit.old:
        if text:
            raise SkilltrialError(f'{path} exists, and an empty "old" only makes a new file. Give the text to replace.')
        return edit.new
    if text is None:
        raise _no_file(path)
    bom, body = _split_bom(text)
    # An agent sees neither the byte-order mark nor the kind of line end.
    pattern = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", edit.old.removeprefix(_BOM))))
    spans = [found.span(1) for found in re.finditer(rf"(?!(?<=\r)\n)(?=({pattern}))", body)]
    if len(spans) != 1:
        problem = f"occurs {len(spans)} times. Add text around it" if spans else "does not occur. Read the file again"
        raise SkilltrialError(f"In {path}, {quote(edit.old, 120)} {problem}, then patch again. Nothing was changed.")
    start, end = spans[0]
    return bom + body[:start] + re.sub(r"\r?\n", _line_end(body), edit.new.removeprefix(_BOM)) + body[end:]


def _split_bom(text: str) -> tuple[str, str]:
    return (_BOM, text[1:]) if text.startswith(_BOM) else ("", text)


def _line_end(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _no_file(path: str) -> SkilltrialError:
    return SkilltrialError(f'There is no {path} in the skill. Correct the path, or make the file with an empty "old".')
