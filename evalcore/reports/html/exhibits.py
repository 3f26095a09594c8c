"""What an agent made in one trial, ready for a page: its answer, its changed files and the judge's pictures.

    media = InlineMedia()                               # one for the whole report, or
    media = FolderMedia(out / "media", "media/")        # for a site; the prefix is relative to the page
    made = exhibits_of(record, blobs, media)            # Limits(files=3, characters=800) makes it smaller
    conversation = transcript_of(record, blobs, skill)  # from excerpts.py; nothing of it is in `made`

    {% import "exhibits.html" as exhibits %}
    {{ exhibits.outputs(made) }}     or its halves, exhibits.answer(made) and exhibits.files(made)
    {{ exhibits.transcript(conversation) }}

The page needs exhibits.css, and exhibits.js to enlarge pictures. Its policy must allow inline styles, and data: (on a
site also its own files) for pictures and media. The macros write no ids, and fit a column of any width.
"""

import base64
import hashlib
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal, Protocol
from urllib.parse import unquote
from xml.etree import ElementTree

import filetype
from markupsafe import Markup
from rich.filesize import decimal

from evalcore.documents.model import NoText
from evalcore.documents.reading import HEAD, format_of, is_binary, read_document
from evalcore.errors import SkilltrialError
from evalcore.records.grade import TrialRecord, picture_stem
from evalcore.records.tree import Node
from evalcore.reports.html.excerpts import Diff, Excerpt, diff, excerpt
from evalcore.reports.html.formatting import Formatter
from evalcore.reports.html.still_page import still_page
from evalcore.store.atomic import write_atomically
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.evidence import StoredEvidence
from evalcore.text import decode_as_displayed
from evalcore.wording import count, listing, printable, shorten

_CLUTTER = {
    *(".git", ".hg", ".svn", ".DS_Store", ".cache", ".npm", ".next", ".gradle", ".tox", ".hypothesis"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", "site-packages", ".venv", "venv"),
}
# Names only settle the order. How a file is shown depends on its content.
_MOST_TELLING_FIRST = (
    {".mp4", ".webm", ".mov", ".m4v", ".mkv"},
    {".html", ".htm", ".svg", ".mp3", ".wav", ".ogg", ".m4a", ".flac", ".gif"},
    {".png", ".jpg", ".jpeg", ".webp", ".avif", ".md", ".pdf", ".docx", ".xlsx", ".pptx"},
)
_BY_PRODUCTS = (".lock", "-lock.json", "-lock.yaml", ".log", ".map", ".min.js", ".pyc", ".tmp")
_HEAD = 8192
_LARGEST_TEXT = 2 * 2**20
_PAGE = re.compile(r"\s*(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*<(!doctype html|html|head|body)[\s>]", re.I | re.S)
_NO_ROOM = "There is no room for it in this page."
_NOT_STORED = "Its content is not stored."
# By the ending that a file's content earns. None of these can hold a script.
MEDIA_TYPES = {
    "png": "image/png",
    "apng": "image/apng",
    "jpg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
    "avif": "image/avif",
    "mp4": "video/mp4",
    "m4v": "video/mp4",
    "mov": "video/mp4",
    "webm": "video/webm",
    "mkv": "video/webm",
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
    "ogg": "audio/ogg",
    "wav": "audio/wav",
    "flac": "audio/flac",
}


@dataclass(frozen=True)
class Limits:
    """For one trial. `characters` is for each file, and `answer` for the final message."""

    files: int = 8
    pictures: int = 6
    characters: int = 4000
    answer: int = 6000


@dataclass(frozen=True)
class FileExhibit:
    """`url` is for the `player`, and `page` for a frame. `note` is a sentence about what is not shown.

    A Markdown file has its text `formatted` too.
    """

    path: str
    change: Literal["new", "changed", "deleted", "rendered"]
    size: str = ""
    player: str = ""
    url: str | None = None
    page: str | None = None
    text: Excerpt | None = None
    diff: Diff | None = None
    note: str = ""
    formatted: Markup | None = None


@dataclass(frozen=True)
class Exhibits:
    """`pictures` are those that a render judge kept. `notes` say what was left out."""

    answer: Excerpt
    files: tuple[FileExhibit, ...] = ()
    pictures: tuple[FileExhibit, ...] = ()
    notes: tuple[str, ...] = ()
    formatted_answer: Markup | None = None
    stopped_on_load: bool = False

    @property
    def stills(self) -> tuple[FileExhibit, ...]:
        """The pictures that only repeat a video or an image which the page shows itself."""
        stems = [re.escape(picture_stem(each.path)) for each in self.files if each.url and each.player != "audio"]
        name = re.compile(rf"({'|'.join(stems)})(-again)*(-\d+)?\.png")
        return tuple(each for each in self.pictures if name.fullmatch(each.path))


class Media(Protocol):
    def url(self, file: Path, ending: str) -> str | None:
        """Where the page finds a file whose ending is in MEDIA_TYPES. None if there is no room for it."""

    def admits(self, size: int) -> bool:
        """Takes room in the page itself, if there is that much. An agent's HTML and SVG travel only this way."""


class InlineMedia:
    """For a page that is one file. `budget` is in bytes of the page, and goes to whatever asks first."""

    def __init__(self, budget: int = 20 * 2**20) -> None:
        self._left = budget

    def url(self, file: Path, ending: str) -> str | None:
        fits = self.admits(file.stat().st_size * 4 // 3)
        return _data_url(file.read_bytes(), MEDIA_TYPES[ending]) if fits else None

    def admits(self, size: int) -> bool:
        if size > self._left:
            return False
        self._left -= size
        return True


class FolderMedia:
    """For a site. Writes into `folder`, which the page reaches as `prefix`, such as "media/"."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder = folder
        self._prefix = prefix

    def url(self, file: Path, ending: str) -> str | None:
        content = file.read_bytes()
        name = f"{hashlib.sha256(content).hexdigest()[:24]}.{ending}"
        write_atomically(self._folder / name, content)
        return self._prefix + name

    def admits(self, size: int) -> bool:
        return True


def exhibits_of(
    record: TrialRecord, blobs: Blobs, media: Media, limits: Limits = Limits(), formatter: Formatter | None = None
) -> Exhibits:
    """Evidence that is no longer stored gives a note, not an error. The trials of one page share a `formatter`."""
    formatter = formatter or Formatter()
    answer = excerpt(record.evidence.final_message, limits.answer)
    said = Exhibits(
        answer, formatted_answer=formatter.html(answer.text), stopped_on_load=record.evidence.stopped_on_load
    )
    evidence = StoredEvidence(record.evidence, blobs)
    try:
        changed, clutter = _changed_paths(evidence)
    except DamagedBlob as error:
        return replace(said, notes=(f"The files of this trial cannot be shown. {error.note}",))
    except SkilltrialError:
        return replace(said, notes=("The files of this trial are no longer stored.",))
    viewer = _FileViewer(evidence, media, formatter, limits.characters)
    kept = {
        name.removeprefix("pictures/"): digest
        for judge in record.judges
        for name, digest in judge.files.items()
        if name.startswith("pictures/")
    }
    files = tuple(map(viewer.changed_file, changed[: limits.files]))
    pictures = tuple(viewer.picture(name, kept[name]) for name in _spread(kept, limits.pictures))
    notes = []
    if rest := changed[limits.files :]:
        notes.append(f"{count(len(rest), 'more file')} left out: {listing((shorten(path, 80) for path in rest), 5)}.")
    if len(kept) > len(pictures):
        notes.append(f"{count(len(kept) - len(pictures), 'more picture')} left out.")
    if clutter:
        notes.append(f"Changes in {listing(sorted(clutter))} are left out.")
    if not evidence.all_listed:
        notes.append("Some of the workspace could not be listed, so there may be more changes.")
    return replace(said, files=files, pictures=pictures, notes=tuple(map(printable, notes)))


def _spread(pictures: dict[str, str], most: int) -> list[str]:
    """Different ones, from the first to the last, so that a video's ending is seen too."""
    names = list({digest: name for name, digest in pictures.items()}.values())
    if len(names) <= most:
        return names
    return [names[round(step * (len(names) - 1) / max(most - 1, 1))] for step in range(most)]


def _changed_paths(evidence: StoredEvidence) -> tuple[list[str], set[str]]:
    """The paths worth showing, the most telling first, and the names of the folders that were passed over."""
    paths = []
    clutter: set[str] = set()
    for path, node in evidence.changes.items():
        old = evidence.start.get(path)
        if node.kind in ("folder", "deleted") and (old is None or old.kind == "folder"):
            continue
        if folder := next((part for part in path.split("/") if part in _CLUTTER), None):
            clutter.add(folder)
        else:
            paths.append(path)
    return sorted(paths, key=lambda path: _rank(path, evidence)), clutter


def _rank(path: str, evidence: StoredEvidence) -> tuple[bool, bool, int, int, str]:
    ending = PurePosixPath(path).suffix.lower()
    kind = next((rank for rank, endings in enumerate(_MOST_TELLING_FIRST) if ending in endings), 3)
    # An edit of the user's own file tells more than one of a hundred frames.
    kind = min(kind, 1) if path in evidence.start else kind
    aside = path.endswith(_BY_PRODUCTS) or "/." in f"/{path}"
    return aside, evidence.changes[path].kind != "file", kind + path.count("/") * (kind > 1), path.count("/"), path


class _FileViewer:
    """Makes the exhibits of one trial's files. No name makes a file into a kind that its content is not."""

    def __init__(self, evidence: StoredEvidence, media: Media, formatter: Formatter, characters: int) -> None:
        self._evidence = evidence
        self._media = media
        self._formatter = formatter
        self._characters = characters

    def changed_file(self, path: str) -> FileExhibit:
        old, new = self._evidence.start.get(path), self._evidence.changes[path]
        exhibit = FileExhibit(printable(shorten(path, 200)), "changed" if old else "new")
        if new.kind in ("deleted", "folder"):
            return replace(exhibit, change="deleted")
        if new.kind == "link":
            return replace(exhibit, note=f"A link to {printable(shorten(new.content or '', 200))}. It is not followed.")
        try:
            return self._with_content(exhibit, path, old, new)
        except DamagedBlob as error:
            return replace(exhibit, note=error.note)

    def picture(self, name: str, digest: str) -> FileExhibit:
        exhibit = FileExhibit(printable(name), "rendered")
        try:
            file = self._stored(Node("file", content=digest))
        except DamagedBlob as error:
            return replace(exhibit, note=error.note)
        return self._binary(exhibit, file) if file else replace(exhibit, note=_NOT_STORED)

    def _with_content(self, exhibit: FileExhibit, path: str, old: Node | None, new: Node) -> FileExhibit:
        file = self._stored(new)
        if file is None:
            return replace(exhibit, note=_NOT_STORED)
        exhibit = replace(exhibit, size=decimal(file.stat().st_size))
        if old and old.content == new.content:
            return replace(exhibit, note=f"Only its permissions changed, from {old.mode:o} to {new.mode:o}.")
        if format_of(path):
            return self._document(exhibit, path, self._stored(old), file)
        if _is_binary(file):
            return self._binary(exhibit, file)
        exhibit = self._text(exhibit, self._stored(old), file)
        if path.lower().endswith((".md", ".markdown")):
            return self._with_formatting(exhibit, file)
        return self._with_preview(exhibit, path, file)

    def _stored(self, node: Node | None) -> Path | None:
        blobs = self._evidence.blobs
        digest = node.content if node and node.kind == "file" else None
        return blobs.path(digest) if digest and blobs.has(digest) else None

    def _binary(self, exhibit: FileExhibit, file: Path) -> FileExhibit:
        ending = _ending_of(_read(file, _HEAD))
        if ending not in MEDIA_TYPES:
            return replace(exhibit, note=f"A binary file{f' ({ending.upper()})' if ending else ''}, not shown.")
        url = self._media.url(file, ending)
        return replace(exhibit, player=MEDIA_TYPES[ending].split("/")[0], url=url, note="" if url else _NO_ROOM)

    def _document(self, exhibit: FileExhibit, path: str, old: Path | None, new: Path) -> FileExhibit:
        try:
            document = read_document(path, new.read_bytes())
        except NoText as error:
            return replace(exhibit, note=printable(f"It {error}."))
        text = document.labelled_text
        if old and len(text) <= _LARGEST_TEXT:
            with suppress(NoText):
                before = read_document(path, old.read_bytes()).labelled_text
                if before == text:
                    return replace(exhibit, note="Its text did not change. Its layout or pictures may have.")
                return replace(exhibit, diff=diff(before, text, self._characters), note=document.note)
        if not text:
            return replace(exhibit, note="It has no text.")
        return replace(exhibit, text=excerpt(text, self._characters), note=document.note)

    def _text(self, exhibit: FileExhibit, old: Path | None, new: Path) -> FileExhibit:
        text = decode_as_displayed(_read(new, _LARGEST_TEXT))
        if _is_large(new) or (old and _is_large(old)):
            start = replace(excerpt(text, self._characters), rest="Only the start of this large file is shown.")
            return replace(exhibit, text=start)
        if old and not _is_binary(old):
            change = diff(decode_as_displayed(old.read_bytes()), text, self._characters)
            if change.lines or change.rest:
                return replace(exhibit, diff=change)
            return replace(exhibit, note="Only its line ends or its encoding changed.")
        return replace(exhibit, text=excerpt(text, self._characters)) if text else replace(exhibit, note="It is empty.")

    def _with_formatting(self, exhibit: FileExhibit, file: Path) -> FileExhibit:
        text = exhibit.text or excerpt(decode_as_displayed(_read(file, _LARGEST_TEXT)), self._characters)
        formatted = self._formatter.html(text.text)
        return replace(exhibit, text=text, formatted=formatted) if formatted else exhibit

    def _with_preview(self, exhibit: FileExhibit, path: str, file: Path) -> FileExhibit:
        if _is_large(file):
            return exhibit
        content = file.read_bytes()
        start = decode_as_displayed(content[:_HEAD]).lstrip()
        is_svg = _is_svg(content)
        if not (is_svg or _PAGE.match(start) or (start.startswith("<") and path.endswith((".html", ".htm")))):
            return exhibit
        # Room is asked for in two steps, so that a full page spends no time on previews.
        if self._media.admits(len(content)):
            # As a picture, an SVG runs and loads nothing. As a file of a site, it could be opened as a page.
            preview = _data_url(content, "image/svg+xml") if is_svg else self._page(path, decode_as_displayed(content))
            if self._media.admits(max(len(preview) - len(content), 0)):
                return replace(exhibit, player="image", url=preview) if is_svg else replace(exhibit, page=preview)
        return replace(exhibit, note="There is no room for its preview in this page.")

    def _page(self, path: str, source: str) -> str:
        room = _LARGEST_TEXT

        def beside(address: str) -> bytes:
            nonlocal room
            name = unquote(re.split("[?#]", address)[0])
            place = posixpath.normpath(posixpath.join(posixpath.dirname(path), name)).lstrip("/")
            file = self._stored(self._evidence.files.get(place))
            if file is None or file.stat().st_size > room:
                return b""
            room -= file.stat().st_size
            return file.read_bytes()

        def picture(address: str) -> str | None:
            content = beside(address)
            media_type = "image/svg+xml" if _is_svg(content) else MEDIA_TYPES.get(_ending_of(content) or "", "")
            return _data_url(content, media_type) if media_type.startswith("image/") else None

        return still_page(source, lambda address: decode_as_displayed(beside(address)), picture)


def _read(file: Path, size: int) -> bytes:
    with file.open("rb") as source:
        return source.read(size)


def _is_large(file: Path) -> bool:
    return file.stat().st_size > _LARGEST_TEXT


def _is_binary(file: Path) -> bool:
    return is_binary(_read(file, HEAD))


def _is_svg(content: bytes) -> bool:
    """Whether a browser would draw it: well formed, and in SVG's namespace."""
    if b"<svg" not in content[:_HEAD]:
        return False
    try:
        return ElementTree.fromstring(content).tag == "{http://www.w3.org/2000/svg}svg"
    except (ElementTree.ParseError, LookupError, ValueError):
        return False


def _ending_of(content: bytes) -> str | None:
    """The usual ending of a binary format, told by a file's first bytes."""
    ending: str | None = filetype.guess_extension(content) if content else None
    return ending


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
