"""Reads a git URL and a stranger's repository. Nothing is checked out, so no hook, filter or submodule runs."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from evalcore.advice import Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.git import GitFailed, commit_of, git
from evalcore.text import decode
from evalcore.wording import listing, printable, quote, shorten

_SCHEME = re.compile(r"(https?|ssh|git|file)://", re.IGNORECASE)
_SCP_STYLE = re.compile(r"\w[\w.-]*@\w[\w.-]*:.|\w[\w-]*(\.[\w-]+)+:[^:]+/|\w[\w-]*:[^:]+\.git$")
_LOGIN = re.compile(r"(?<=://)([^/:]*)(:[^/]*)?@")
_WEB_PAGE = re.compile(r"(https?://[^/]+/[^/]+/[^/]+|https?://.+?(?=/-/))(?:/-)?/(?:tree|blob)/(.+)", re.IGNORECASE)


def is_git_url(text: str) -> bool:
    return bool(_SCHEME.match(text) or _SCP_STYLE.match(text))


@dataclass(frozen=True)
class Address:
    """`url` may be shown and stored, and `with_login` is only for git.

    `page` is the REV/PATH of a web page's URL. A branch's name may hold slashes, so only the repository can split it.
    """

    url: str
    with_login: str = field(repr=False)
    revision: str | None = None
    page: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Address":
        if re.match(r"\w+://[^/@\[]*:(?!\d*(/|$))[^/@]*/", text):
            raise SkilltrialError("The URL's host cannot be read. In a password, write / as %2F.")
        if re.match(r"\w+://[^/]*[#?][^/]*@", text):
            raise SkilltrialError("The URL's host cannot be read. In a password, write # as %23 and ? as %3F.")
        full, _, fragment = text.strip().partition("#")
        on_web = full.lower().startswith("http")
        full = (full.partition("?")[0] if on_web else full).rstrip("/")
        page = None
        if found := _WEB_PAGE.fullmatch(full):
            full, page, fragment = found[1], unquote(found[2]), ""
        # On the web, a token often stands in the place of the user's name.
        url = _LOGIN.sub("" if on_web else r"\1@", full, count=1)
        return cls(url, full, unquote(fragment) or None, page)

    @property
    def name(self) -> str:
        """The repository's, fit to name a folder."""
        last = re.split("[/:]", unquote(self.url).removesuffix("/.git"))[-1].removesuffix(".git")
        return re.sub(r"[^\w. -]+", "-", last).strip(". ")[:100] or "skill"

    def masked(self, text: str) -> str:
        text = text.replace(self.with_login, self.url)
        if self.url != self.with_login and (login := _LOGIN.search(self.with_login)):
            secret = (login[2] or "")[1:] or login[1]
            for spelling in filter(None, (secret, unquote(secret))):
                text = text.replace(spelling, "***")
        return text


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    object_id: str
    size: int


def entries(folder: Path, commit: str) -> dict[str, TreeEntry]:
    """The commit's files below `folder`, by their paths from there."""
    found = {}
    for line in filter(None, git(folder, "ls-tree", "-rlz", commit).split(b"\0")):
        facts, _, path = os.fsdecode(line).partition("\t")
        mode, _, object_id, size = facts.split()
        found[path] = TreeEntry(mode, object_id, int(size) if size.isdigit() else 0)
    return found


class Remote:
    """A repository, read through a bare one in the empty `folder`."""

    def __init__(self, address: Address, folder: Path) -> None:
        self.address, self.folder = address, folder
        git(folder, "init", "--bare", "--template=")
        lines = decode(self._ask("ls-remote", "HEAD", "refs/heads/*", "refs/tags/*")).splitlines()
        self._refs = [line.partition("\t")[2] for line in lines if not line.endswith("^{}")]
        self._names = [ref.split("/", 2)[-1] for ref in self._refs]

    def has_branch(self, name: str) -> bool:
        return f"refs/heads/{name}" in self._refs

    def split(self, page: str) -> tuple[str, str]:
        """REV/PATH as the revision and the path."""
        fitting = [name for name in self._names if f"{page}/".startswith(f"{name}/")]
        revision = max(fitting, key=len, default=page.partition("/")[0])
        return revision, page[len(revision) + 1 :]

    def fetch(self, revision: str | None) -> str:
        """Returns the commit."""
        name = revision or "HEAD"
        if ref := next((ref for ref in (name, f"refs/heads/{name}", f"refs/tags/{name}") if ref in self._refs), None):
            self._fetch("--depth=1", ref)
            return self._commit("FETCH_HEAD", name)
        if not re.fullmatch("[0-9a-fA-F]{4,40}", name):
            raise self._lacks(name)
        try:
            self._fetch("--depth=1", name)
        except SkilltrialError:
            # No server knows a commit by a short id, and some hand out only the tips.
            self._fetch("--force", "refs/heads/*:refs/fetched/heads/*", "refs/tags/*:refs/fetched/tags/*")
        return self._commit(name, name)

    def contents(self, files: Sequence[TreeEntry]) -> list[bytes]:
        wanted = "".join(f"{entry.object_id}\n" for entry in files).encode()
        stream = io.BytesIO(git(self.folder, "cat-file", "--batch", given=wanted))
        return [stream.read(int(stream.readline().split()[2]) + 1)[:-1] for _ in files]

    def _commit(self, revision: str, name: str) -> str:
        try:
            return commit_of(self.folder, revision)
        except GitFailed:
            raise self._lacks(name) from None

    def _lacks(self, name: str) -> SkilltrialError:
        known = printable(listing(each for each in self._names if each != "HEAD"))
        fix = (
            Message("Give ", Argument("revision"), f" a commit, or one of: {known}.")
            if known
            else "The repository is empty."
        )
        return SkilltrialError(f"{self.address.url} has no revision {quote(name)}. ", fix)

    def _fetch(self, option: str, *refs: str) -> None:
        self._ask("fetch", *refs, options=(option, "--quiet", "--no-tags", "--no-recurse-submodules"))

    def _ask(self, command: str, *refs: str, options: Sequence[str] = ()) -> bytes:
        address = self.address
        # A credential helper would save the URL's password.
        forgetful = ("-c", "credential.helper=") if address.url != address.with_login else ()
        arguments = ("--git-dir=.", *forgetful, command, *options, "--", address.with_login, *refs)
        try:
            return git(self.folder, *arguments, protocols="https:http:ssh:git:file")
        except GitFailed as error:
            said = address.masked(str(error)).strip().partition("\n")[0].removeprefix("fatal: ").rstrip(". \r")
            raise SkilltrialError(
                f"{address.url} cannot be fetched: {printable(shorten(said, 300))}. "
                "Check the URL, and that git reaches it without asking for a password."
            ) from None
