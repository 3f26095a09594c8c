"""Takes a private copy of a skill, from a folder or a git URL, and records where it came from."""

import os
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.review import Source
from evalcore.records.safety import Uninspected
from evalcore.review import git, skill_files
from evalcore.review.address import Address
from evalcore.review.address import is_git_url as is_git_url
from evalcore.skill.files import spelling_on_disk
from evalcore.store.runs import Store
from evalcore.text import decode
from evalcore.wording import listing, printable, quote

_SKILL_HOMES = ("*", "*/*", "*/*/*", "plugins/*/skills/*")


@dataclass(frozen=True)
class Fetched:
    """`left_out` are the skill's submodules, which are never fetched."""

    folder: Path
    source: Source
    left_out: tuple[Uninspected, ...] = ()

    def drop_outward_links(self) -> None:
        """So that none of the reviewer's files is installed with the skill."""
        paths = skill_files.files_in(self.folder)
        for path in [path for path in paths if skill_files.leads_outside(self.folder, path)]:
            (self.folder / path).unlink()


@contextmanager
def fetch(skill: str, path: str | None = None, revision: str | None = None) -> Iterator[Fetched]:
    """`skill` is a folder, its SKILL.md or a git URL. Nothing of the skill's or its repository's is executed."""
    with _scratch() as scratch:
        if is_git_url(skill):
            yield _from_remote(_remote(skill, scratch), path, revision, scratch / "copy")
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
            same = skill_files.digest_of(Path(source.folder)) == source.digest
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
    copy = parent / folder.name
    copy.mkdir(parents=True)
    skill_files.copy_folder(folder, copy)
    source = Source(digest=skill_files.digest_of(copy), folder=str(folder))
    try:
        commit = git.commit_of(folder, "HEAD")
        path = decode(git.git(folder, "rev-parse", "--show-prefix")).rstrip("/\n")
        modified = skill_files.differs_from(copy, git.entries(folder, commit))
    except SkilltrialError:
        return Fetched(copy, source)
    return Fetched(copy, source.replace(commit=commit, path=path or None, modified=modified))


def _remote(url: str, scratch: Path) -> git.Remote:
    (scratch / "repository").mkdir()
    return git.Remote(Address.parse(url), scratch / "repository")


def _from_remote(remote: git.Remote, path: str | None, revision: str | None, parent: Path) -> Fetched:
    address = remote.address
    own_revision, own_path = remote.split(address.page) if address.page else (address.revision, None)
    revision = revision or own_revision
    commit = remote.fetch(revision)
    everything = git.entries(remote.folder, commit)
    path = _skill_path(everything, path or own_path or None, address.url)
    prefix = f"{path}/" if path else ""
    tree = {name.removeprefix(prefix): entry for name, entry in everything.items() if name.startswith(prefix)}
    copy = parent / (posixpath.basename(path) or address.name)
    copy.mkdir(parents=True)
    skill_files.write_entries(remote, tree, copy)
    digest = skill_files.digest_of(copy)
    submodules = (name for name, entry in tree.items() if entry.mode == git.SUBMODULE)
    return Fetched(
        copy,
        Source(digest=digest, url=address.url, path=path or None, revision=revision, commit=commit),
        tuple(Uninspected(file=name, reason="A submodule, which is not fetched.", is_code=True) for name in submodules),
    )


def _skill_path(tree: Mapping[str, git.Entry], path: str | None, url: str) -> str:
    """Empty for the repository's root. A repository's only skill needs no path."""
    skills = [folder for folder, name in map(posixpath.split, tree) if name.lower() == "skill.md"]
    wanted = posixpath.normpath(path or ".").strip("/")
    if posixpath.basename(wanted).lower() in ("skill.md", "."):
        wanted = posixpath.dirname(wanted)
    if path is None and len(skills) == 1:
        wanted = skills[0]
    if wanted in skills and ".." not in wanted.split("/"):
        return wanted
    if not skills:
        raise _NoSkill(f"{url} has no SKILL.md at that revision. Check the URL and the revision.")
    cause = f"{url} has no skill at {quote(path)}" if path else f"{url} has several skills"
    raise _NoSkill(f"{cause}. Give --path one of: {printable(listing((each or '.' for each in skills), 30))}.")


def _moved_on_remote(url: str, source: Source) -> str | None:
    with _scratch() as scratch:
        remote = _remote(url, scratch)
        branch = source.revision if source.revision and remote.has_branch(source.revision) else None
        now = _from_remote(remote, source.path or ".", branch, scratch / "copy").source
    if now.digest == source.digest:
        return None
    tested, latest = (source.commit or "")[:12], (now.commit or "")[:12]
    return f"The skill has changed since the tested commit, {tested}: {branch or 'HEAD'} is now at {latest}."
