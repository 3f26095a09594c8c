"""Takes folders into the store as trees, and puts them back."""

import os
import shutil
import stat
from collections.abc import Callable, Collection
from pathlib import Path

from evalcore.documents.model import NoText
from evalcore.documents.reading import format_of, read_document
from evalcore.errors import SkilltrialError
from evalcore.records.tree import FOLDER, Node, Tree, folders_above
from evalcore.redaction import Redactor
from evalcore.store.blobs import Blobs

LARGEST_CHANGED_FILE = 100 * 2**20
MOST_CHANGED_BYTES = 500 * 2**20
MOST_CHANGED_PATHS = 50_000
MOST_SEARCHED_DOCUMENTS = 100
# An arbitrary second in 1971, as a time of modification.
_CUT_MARK = 41_234_567 * 10**9
MOST_PATHS = 100_000


class Snapshots:
    """Snapshots of one workspace. The first is whole; a later one keeps new content only within the limits above.

    `checkpoint` is called often, and may raise to give up.
    """

    def __init__(self, root: Path, blobs: Blobs, redactor: Redactor, checkpoint: Callable[[], None]) -> None:
        self._root, self._blobs, self._redactor, self._checkpoint = root, blobs, redactor, checkpoint
        self._seen: dict[str, tuple[tuple[int, ...], Node]] = {}
        self._limited = False
        self._bytes_left, self._paths_left = MOST_CHANGED_BYTES, MOST_CHANGED_PATHS
        self._documents_left = MOST_SEARCHED_DOCUMENTS
        self.complete = True

    def take(self, skip: Collection[str] = ()) -> Tree:
        tree: Tree = {}
        waiting = [""] if self._root.is_dir() and not self._root.is_symlink() else []
        if waiting and self._root.stat().st_mtime_ns == _CUT_MARK:
            self.complete = False
        # Level by level, so that a huge dependency folder is cut before the files beside it.
        for prefix in waiting:
            for name, status in self._listing(prefix):
                path = prefix + name
                if path not in skip and (node := self._node(path, status)):
                    tree[self._redactor.text(path)] = node
                    if node.kind == "folder":
                        waiting.append(f"{path}/")
        self._limited = True
        return tree

    def _listing(self, prefix: str) -> list[tuple[str, os.stat_result]]:
        self._checkpoint()
        try:
            with os.scandir(self._root / prefix) as entries:
                return sorted((entry.name, entry.stat(follow_symlinks=False)) for entry in entries)
        except OSError:
            self.complete = False
            return []

    def _node(self, path: str, status: os.stat_result) -> Node | None:
        signature = signature_of(status)
        if path in self._seen and self._seen[path][0] == signature:
            return self._seen[path][1]
        if self._limited and path not in self._seen:
            self._paths_left -= 1
            if self._paths_left < 0:
                self.complete = False
                return None
        mode = stat.S_IMODE(status.st_mode) & 0o777
        if stat.S_ISDIR(status.st_mode):
            node = Node("folder", mode)
        elif stat.S_ISLNK(status.st_mode):
            node = Node("link", content=self._redactor.text(os.readlink(self._root / path)))
        elif stat.S_ISREG(status.st_mode):
            is_cut = (status.st_size, status.st_mtime_ns) == (0, _CUT_MARK)
            node = Node("file", mode, None if is_cut else self._content(self._root / path, status.st_size))
        else:
            return None
        self._seen[path] = (signature, node)
        return node

    def _content(self, file: Path, size: int) -> str | None:
        if self._limited:
            if size > min(LARGEST_CHANGED_FILE, self._bytes_left):
                return None
            self._bytes_left -= size
        if not os.access(file, os.R_OK) or (self._limited and self._hides_secret(file)):
            return None
        return self._blobs.put_file(file, self._redactor, self._checkpoint)

    def _hides_secret(self, file: Path) -> bool:
        """Masking does not reach into a compressed document, whose text would then show the secret in reports."""
        if not (self._documents_left and self._redactor.has_secrets and format_of(file.name)):
            return False
        self._documents_left -= 1
        self._checkpoint()
        try:
            text = read_document(file.name, b"".join(self._redactor.chunks([file.read_bytes()]))).labelled_text
        except NoText:
            return False
        return self._redactor.text(text) != text


def signature_of(status: os.stat_result) -> tuple[int, ...]:
    """What changes whenever a file does. The mode comes first."""
    return (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def mark_as_cut(path: Path) -> None:
    """In a copy of a workspace: this empty file stands for one that was left behind, or this root lacks paths."""
    os.utime(path, ns=(_CUT_MARK, _CUT_MARK))


def restore(tree: Tree, root: Path, blobs: Blobs, checkpoint: Callable[[], None] = lambda: None) -> None:
    """Write a tree into `root`, over whatever is there."""
    root.mkdir(parents=True, exist_ok=True)
    folders = sorted(path for path, node in tree.items() if node.kind == "folder")
    for path in sorted({*folders, *(above for each in tree for above in folders_above(each))}):
        if (root / path).is_symlink() or not (root / path).is_dir():
            remove(root / path)
            (root / path).mkdir()
    for path, node in tree.items():
        checkpoint()
        if node.content is None:
            continue
        remove(root / path)
        if node.kind == "link":
            (root / path).symlink_to(node.content)
        else:
            blobs.copy(node.content, root / path)
            (root / path).chmod(node.mode)
    for path in reversed(folders):
        (root / path).chmod(tree[path].mode)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def freeze_folder(root: Path, blobs: Blobs, redactor: Redactor, *, skip: Callable[[Path], bool]) -> Tree:
    """`skip` is given the real path behind each one in the tree.

    A link is replaced by what it leads to, so that no agent can write through it to the user's files. One that
    stays inside the folder is kept.
    """
    tree: Tree = {}
    real_root = root.resolve()

    def visit(folder: Path, prefix: str, entered: tuple[Path, ...]) -> None:
        for name in sorted(os.listdir(folder)):
            path, real = prefix + name, Path(os.path.realpath(folder / name))
            if skip(real):
                continue
            if target := _inner_link(folder / name, real, real_root):
                tree[path] = Node("link", content=target)
            elif real.is_dir() and real not in entered:
                tree[path] = FOLDER
                visit(real, f"{path}/", (*entered, real))
            elif real.is_file():
                # Only the executable bit is kept: the rest differs between checkouts of the same files.
                mode = 0o755 if real.stat().st_mode & 0o100 else 0o644
                tree[path] = Node("file", mode, blobs.put_file(real, redactor))
            if len(tree) > MOST_PATHS:
                raise SkilltrialError(f"{root} holds over {MOST_PATHS:,} files. Exclude or remove what no trial needs.")

    visit(real_root, "", (real_root,))
    return tree


def _inner_link(link: Path, real: Path, root: Path) -> str | None:
    if link.is_symlink() and link.is_relative_to(root) and real.is_relative_to(root):
        target = os.readlink(link)
        leaves = os.path.normpath(link.parent.relative_to(root) / target).startswith(("/", "../"))
        return os.path.relpath(real, link.parent) if leaves else target
    return None
