"""Takes a private copy of a skill, from a folder or a git URL, and records where it came from.

No link is followed, either to copy the files or to tell whether they have changed since.
"""

import hashlib
import os
import posixpath
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError
from evalcore.git import EXECUTABLE, LINK, PLAIN, SUBMODULE, commit_of, git
from evalcore.records.review import Source
from evalcore.records.safety import Uninspected
from evalcore.records.tree import folders_above
from evalcore.review.git import Address, Remote, TreeEntry, entries, is_git_url
from evalcore.skill.leftovers import is_evaluation_output, is_litter
from evalcore.skill.plugin import MANIFESTS, is_plugin
from evalcore.skill.source import spelling_on_disk
from evalcore.store.runs import BLOBS, Store
from evalcore.text import decode
from evalcore.wording import listing, printable, quote

_SKILL_HOMES = ("*", "*/*", "*/*/*", "plugins/*/skills/*")

MOST_FILES = 50_000
MOST_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Fetched:
    """`left_out` are the skill's submodules, which are never fetched.

    For a skill in a plugin, `folder` lies in `plugin`, which holds nothing else until `copy_plugin` is called.
    """

    folder: Path
    source: Source
    left_out: tuple[Uninspected, ...] = ()
    plugin: Path | None = None
    copy_plugin: Callable[[], None] = lambda: None

    def drop_outward_links(self) -> None:
        """So that none of the reviewer's files is installed with the skill."""
        for folder in filter(None, (self.folder, self.plugin)):
            for path in [path for path in files_in(folder) if leads_outside(folder, path)]:
                (folder / path).unlink()


@contextmanager
def fetch(
    skill: str, path: str | None = None, revision: str | None = None, *, several: bool = False
) -> Iterator[Fetched]:
    """`skill` is a folder, its SKILL.md or a git URL. Nothing of the skill's or its repository's is executed.

    With `several`, a repository's folder may also be one that has skills below it.
    """
    with _scratch() as scratch:
        if is_git_url(skill):
            yield _from_remote(_remote(skill, scratch), path, revision, scratch / "copy", several=several)
        elif path or revision:
            raise SkilltrialError(
                "A path and a revision go with a git URL. Give the skill's own folder, or its repository as file://..."
            )
        else:
            yield _from_folder(_folder_of(skill), scratch / "copy")


def moved_on(source: Source) -> str | None:
    """A sentence for the record, unless the skill is still what was tested."""
    try:
        if source.url:
            return _moved_on_remote(source.url, source)
        if source.folder:
            folder = Path(source.folder)
            # The first release recorded a folder with its litter.
            same = any(_digest_of(folder, paths) == source.digest for paths in (_own(folder), _published(folder)))
            return None if same else "The skill's files have changed since it was tested."
    except _NoSkill:
        return "The skill has been moved or removed from its repository since it was tested."
    except (SkilltrialError, OSError, ValueError):
        pass
    place = "repository" if source.url else "folder"
    return f"The skill could not be checked for later changes: its {place} could not be read."


def store_for(skill: str) -> Store:
    return Store.of_skill(Path.cwd() / Address.parse(skill).name if is_git_url(skill) else _folder_of(skill))


def name_of(skill: str) -> str:
    """The name of the skill's folder, as far as its path or URL tells."""
    return (
        skill.partition("#")[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
        if is_git_url(skill)
        else Path(os.path.abspath(skill.removesuffix("SKILL.md"))).name
    )


class _NoSkill(SkilltrialError):
    """There is no SKILL.md at the place that was named."""


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skilltrial-skill-") as scratch:
        yield Path(scratch).resolve()


def _folder_of(skill: str) -> Path:
    given = Path(os.path.abspath(os.path.expanduser(skill)))
    return given.parent if given.name.lower() == "skill.md" and not given.is_dir() else given


def _from_folder(folder: Path, parent: Path) -> Fetched:
    if not folder.is_dir():
        # A mistyped URL ends up here, perhaps with its password.
        shown = "That path" if "@" in str(folder) and ":" in str(folder) else folder
        raise SkilltrialError(f"{shown} is not a folder. Give a skill's folder, or a git URL such as https://...")
    if not spelling_on_disk(folder, "SKILL.md"):
        below = [str(file.parent) for home in _SKILL_HOMES for file in sorted(folder.glob(f"{home}/SKILL.md"))]
        fix = f"Give one of: {printable(listing(below))}." if below else "Give the skill's own folder."
        raise _NoSkill(f"{folder} has no SKILL.md. {fix}")
    plugin = plugin_above(folder)
    copy = parent / (folder.resolve().relative_to(plugin.parent) if plugin else folder.name)
    copy.mkdir(parents=True)
    _copy_files(folder, list(files_in(folder)), copy)
    source = Source(digest=_digest_of(copy, _own(copy)), folder=str(folder))
    fetched = Fetched(copy, source)
    if plugin:
        rest = partial(_copy_rest, plugin, folder.resolve(), parent / plugin.name)
        fetched = replace(fetched, plugin=parent / plugin.name, copy_plugin=rest)
    try:
        commit = commit_of(folder, "HEAD")
        path = decode(git(folder, "rev-parse", "--show-prefix")).rstrip("/\n")
        modified = _differs_from(copy, entries(folder, commit))
    except SkilltrialError:
        return fetched
    return replace(fetched, source=source.replace(commit=commit, path=path or None, modified=modified))


def plugin_above(skill: Path) -> Path | None:
    real, home = skill.resolve(), Path.home().resolve()
    return next((each for each in real.parents if is_plugin(each) and not home.is_relative_to(each)), None)


def _copy_rest(plugin: Path, skill: Path, copy: Path) -> None:
    left_out = (f"{skill.relative_to(plugin)}/", ".venv/")
    _copy_files(plugin, _without_leftovers(plugin, [p for p in files_in(plugin) if not p.startswith(left_out)]), copy)


def _remote(url: str, scratch: Path) -> Remote:
    (scratch / "repository").mkdir()
    return Remote(Address.parse(url), scratch / "repository")


def _from_remote(
    remote: Remote, path: str | None, revision: str | None, parent: Path, *, several: bool = False
) -> Fetched:
    address = remote.address
    own_revision, own_path = remote.split(address.page) if address.page else (address.revision, None)
    revision = revision or own_revision
    commit = remote.fetch(revision)
    everything = entries(remote.folder, commit)
    path = _skill_path(everything, path or own_path or None, address.url, several=several)
    prefix = f"{path}/" if path else ""
    tree = {name.removeprefix(prefix): entry for name, entry in everything.items() if name.startswith(prefix)}
    above = [f"{each}/" for each in reversed(folders_above(path))] + ([""] if path else [])
    plugin = next((each for each in above if any(each + name in everything for name in MANIFESTS)), None)
    top = parent / (posixpath.basename(path if plugin is None else plugin.rstrip("/")) or address.name)
    copy = top if plugin is None else top / path.removeprefix(plugin)
    rest = {
        name.removeprefix(plugin): entry
        for name, entry in everything.items()
        if plugin is not None and name.startswith(plugin) and not name.startswith(prefix)
    }
    copy.mkdir(parents=True)
    _write_entries(remote, tree, copy)
    digest = _digest_of(copy, _published(copy))
    submodules = (name for name, entry in tree.items() if entry.mode == SUBMODULE)
    return Fetched(
        copy,
        Source(digest=digest, url=address.url, path=path or None, revision=revision, commit=commit),
        tuple(Uninspected(file=name, reason="A submodule, which is not fetched.", is_code=True) for name in submodules),
        None if plugin is None else top,
        partial(_write_entries, remote, rest, top),
    )


def _skill_path(tree: Mapping[str, TreeEntry], path: str | None, url: str, *, several: bool) -> str:
    """Empty for the repository's root. A repository's only skill needs no path."""
    skills = [folder for folder, name in map(posixpath.split, tree) if name.lower() == "skill.md"]
    wanted = posixpath.normpath(path or ".").strip("/")
    if posixpath.basename(wanted).lower() in ("skill.md", "."):
        wanted = posixpath.dirname(wanted)
    if path is None and len(skills) == 1:
        wanted = skills[0]
    is_above_skills = any(wanted in ("", *folders_above(skill)) for skill in skills)
    if (wanted in skills or (several and is_above_skills)) and ".." not in wanted.split("/"):
        return wanted
    if not skills:
        raise _NoSkill(f"{url} has no SKILL.md at that revision. Check the URL and the revision.")
    cause = f"{url} has no skill at {quote(path)}" if path else f"{url} has several skills"
    known = printable(listing((each or "." for each in skills), 30))
    raise _NoSkill(f"{cause}. Give ", Argument("path"), f" one of: {known}.")


def _moved_on_remote(url: str, source: Source) -> str | None:
    with _scratch() as scratch:
        remote = _remote(url, scratch)
        branch = source.revision if source.revision and remote.has_branch(source.revision) else None
        now = _from_remote(remote, source.path or ".", branch, scratch / "copy").source
    if now.digest == source.digest:
        return None
    tested, latest = (source.commit or "")[:12], (now.commit or "")[:12]
    return f"The skill has changed since the tested commit, {tested}: {branch or 'HEAD'} is now at {latest}."


def files_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """Regular files and links, by their paths from `folder`."""
    for name in sorted(os.listdir(folder / prefix)):
        mode = (folder / prefix / name).lstat().st_mode
        if name == ".git":
            continue
        if stat.S_ISDIR(mode):
            yield from files_in(folder, f"{prefix}{name}/")
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            yield prefix + name


def leads_outside(folder: Path, path: str) -> bool:
    return not Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))


def _copy_files(folder: Path, paths: list[str], copy: Path) -> None:
    _check_size([(folder / path).lstat().st_size for path in paths])
    for path in paths:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / path, copy / path, follow_symlinks=False)
        if (mode := _mode(folder / path)) != LINK:
            _set_mode(copy / path, mode)


def _write_entries(remote: Remote, tree: Mapping[str, TreeEntry], copy: Path) -> None:
    files = {path: entry for path, entry in tree.items() if entry.mode != SUBMODULE}
    _check_size([entry.size for entry in files.values()])
    for path in files:
        if {"", ".", "..", ".git"} & set(path.lower().split("/")):
            raise SkilltrialError(f"The repository holds the path {quote(path)}, which git forbids. Do not install it.")
        # With all folders made first, and no file made twice, nothing is written through a link.
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
    for (path, entry), content in zip(files.items(), remote.contents(list(files.values())), strict=True):
        try:
            if entry.mode == LINK:
                (copy / path).symlink_to(os.fsdecode(content))
            else:
                (copy / path).touch(exist_ok=False)
                (copy / path).write_bytes(content)
                _set_mode(copy / path, entry.mode)
        except (FileExistsError, ValueError) as error:
            raise SkilltrialError(
                f"The repository's {quote(path)} is a damaged link, or clashes with another path. Tell its author."
            ) from error


def _digest_of(folder: Path, paths: list[str]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        content = hashlib.sha256(_content(folder / path)).hexdigest()
        digest.update(os.fsencode(f"{_mode(folder / path)} {content} {path}\0"))
    return digest.hexdigest()


def _differs_from(folder: Path, tree: Mapping[str, TreeEntry]) -> bool:
    """`git status` would tell too, but it runs the programs that the repository's settings name."""
    paths = _own(folder)
    if paths != _without_leftovers(folder, [path for path, entry in tree.items() if entry.mode != SUBMODULE]):
        return True
    return not all(_is_entry(folder / path, tree[path]) for path in paths)


def _is_entry(file: Path, entry: TreeEntry) -> bool:
    content = _content(file)
    blob = hashlib.new("sha1" if len(entry.object_id) == 40 else "sha256", b"blob %d\0%b" % (len(content), content))
    return (_mode(file), blob.hexdigest()) == (entry.mode, entry.object_id)


def _own(folder: Path) -> list[str]:
    """Without litter and evaluations' outputs. They are still copied, or they would hide code from the scan."""
    return _without_leftovers(folder, _published(folder))


def _without_leftovers(folder: Path, paths: Collection[str]) -> list[str]:
    is_output = cache(lambda path: not (folder / path).is_symlink() and is_evaluation_output(folder / path))
    return sorted(
        path for path in paths if not is_litter(path) and not any(map(is_output, (*folders_above(path), path)))
    )


def _published(folder: Path) -> list[str]:
    """What a repository is known by. Its litter counts: that was committed, and all who install the skill get it."""
    paths = list(files_in(folder))
    stores = tuple({path.partition(f"/{BLOBS}/")[0] + "/" for path in paths if f"/{BLOBS}/" in path})
    return sorted(path for path in paths if not path.startswith(stores) and "__pycache__" not in path.split("/"))


def _content(file: Path) -> bytes:
    return os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()


def _mode(file: Path) -> str:
    return LINK if file.is_symlink() else EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else PLAIN


def _set_mode(file: Path, mode: str) -> None:
    file.chmod(0o755 if mode == EXECUTABLE else 0o644)


def _check_size(sizes: Collection[int]) -> None:
    if len(sizes) > MOST_FILES or sum(sizes) > MOST_BYTES:
        raise SkilltrialError(
            f"The skill has over {MOST_FILES:,} files or {MOST_BYTES // 2**20} MB. Give a copy without the bulk."
        )
