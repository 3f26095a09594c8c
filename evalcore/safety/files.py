"""The walk over a skill's folder: its texts, its links that lead outside, and what cannot be read."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from evalcore.records.safety import Uninspected
from evalcore.skill.source import LARGEST_FILE, read_start
from evalcore.text import decode_as_displayed, decode_with_escapes

_PROSE = "md markdown mdx mdc txt text rst adoc org prompt"
_DATA = (
    "csv tsv xml xsd xsl xslt dtd css tcss qss scss less sass sql graphql gql proto jsonl ndjson lock map "
    "tex bib sty cls bst "
    "ini cfg conf env properties example sample template tmpl tpl j2 jinja hbs dot mmd puml log pem key rels drawio "
    "excalidraw srt vtt ics geojson bbl svg diff patch liquid mustache mermaid typ po pot cff eml sarif fasta mod sum"
)
_LANGUAGES = {
    "prose": _PROSE,
    "data": _DATA,
    "shell": "sh bash zsh ksh fish command bats mk",
    "python": "py pyw pyi pth",
    "javascript": "js mjs cjs jsx ts tsx mts cts",
    "powershell": "ps1 psm1 psd1 bat cmd",
    "html": "html htm vue svelte astro",
    "config": "json jsonc json5 yaml yml toml",
    "notebook": "ipynb",
    "ruby": "rb pl pm r",
    "c": "c h cc cpp hpp cs go rs java kt swift php",
}
_BY_SUFFIX = {f".{suffix}": language for language, suffixes in _LANGUAGES.items() for suffix in suffixes.split()}
_BY_NAME = dict.fromkeys(("makefile", "dockerfile", "justfile", ".envrc", ".bashrc", ".zshrc", ".profile"), "shell")
_INTERPRETERS = {
    r"python|\buv\b": "python",
    r"node|deno|bun|tsx": "javascript",
    r"pwsh": "powershell",
    r"ruby|perl|Rscript": "ruby",
    r"\b(ba|z|k|da|fi)?sh\b": "shell",
}
# Told by their first bytes, since a program can be given any name.
_MEDIA = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|%PDF|wOF[F2]|OTTO|ttcf|\0\x01\0\0|true\0|\0\0\x01\0|ID3|\xff[\xfb\xf3\xf2]|OggS"
    rb"|fLaC|....ftyp|\x1aE\xdf\xa3|II\*\0|MM\0\*|icns|BM....\0\0\0\0|\0\0\0\x01Bud1|\0\x05\x16\x07",
    re.DOTALL,
)
_DOCUMENTS = {".docx", ".xlsx", ".pptx", ".dotx", ".potx", ".xltx", ".odt", ".ods", ".odp"}
_ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar\0", re.DOTALL)
_LICENCES = {".apache", ".apache2", ".mit", ".bsd", ".gpl", ".lesser"}
_PACKAGES = {"node_modules", "site-packages"}


@dataclass(frozen=True)
class Text:
    file: str
    language: str
    text: str


@dataclass(frozen=True)
class OutwardLink:
    file: str
    target: str


def walk(folder: Path) -> Iterator[Text | OutwardLink | Uninspected]:
    """The shallowest files come first. No link is followed: what one leads to inside the folder has its own turn."""
    root = folder.resolve()
    waiting = deque([root])
    while waiting:
        current = waiting.popleft()
        try:
            paths = sorted(current.iterdir(), key=lambda path: (path.name.lower() != "skill.md", path.name))
        except OSError as error:
            yield Uninspected(file=_name(current, root), reason=f"cannot be listed: {error.strerror}", is_code=True)
            continue
        for path in paths:
            file = _name(path, root)
            if os.path.islink(path):
                if not Path(os.path.realpath(path)).is_relative_to(root):
                    yield OutwardLink(file, os.readlink(path))
            elif not os.path.isdir(path):
                yield from _read(path, file)
            elif file == ".git" and os.path.isfile(path / "HEAD"):
                yield Uninspected(file=file, reason="the repository's history", is_code=False)
            elif path.name in _PACKAGES:
                yield Uninspected(file=file, reason="a folder of installed packages", is_code=True)
            else:
                waiting.append(path)


def _name(path: Path, root: Path) -> str:
    return decode_with_escapes(os.fsencode(path.relative_to(root).as_posix()))


def _read(path: Path, file: str) -> Iterator[Text | Uninspected]:
    try:
        data = read_start(path)
    except OSError as error:
        yield Uninspected(file=file, reason=f"cannot be read: {error.strerror}", is_code=True)
        return
    text = decode_as_displayed(data)
    language = _language(PurePosixPath(file.lower()), text)
    if (language is None and data.startswith(b"%PDF")) or "\0" in text:
        yield _binary(file, data, named_as_code=language not in (None, "data"))
        # A stray NUL stops neither a shell nor an agent.
        if language is None or text.count("\0") > len(text) // 100 + 1:
            return
    elif language is None and path.suffix and not path.name.startswith("."):
        yield Uninspected(file=file, reason="in a language that the scan does not know", is_code=True)
        language = "unknown"
    elif len(data) > LARGEST_FILE:
        inert = language == "data" or (language == "config" and path.suffix == ".json")
        yield Uninspected(file=file, reason=f"read only up to {LARGEST_FILE:,} bytes", is_code=not inert)
    elif language == "javascript" and any(len(line) > 5000 and line.count(";") > 50 for line in text.split("\n")):
        yield Uninspected(file=file, reason="minified code", is_code=True)
        language = "data"
    yield Text(file, language or "prose", text.replace("\0", ""))


def _language(path: PurePosixPath, text: str) -> str | None:
    if text.startswith("#!") and _BY_SUFFIX.get(path.suffix) != "prose":
        first = text.partition("\n")[0]
        if known := next((name for pattern, name in _INTERPRETERS.items() if re.search(pattern, first)), None):
            return known
        return _BY_SUFFIX.get(path.suffix, "unknown")
    if path.stem in ("license", "licence", "copying") and path.suffix in _LICENCES:
        return "prose"
    inner = PurePosixPath(path.stem).suffix if _BY_SUFFIX.get(path.suffix) == "data" else ""
    return _BY_NAME.get(path.name) or _BY_SUFFIX.get(inner) or _BY_SUFFIX.get(path.suffix)


def _binary(file: str, data: bytes, *, named_as_code: bool) -> Uninspected:
    if _MEDIA.match(data) and not named_as_code:
        return Uninspected(file=file, reason="a picture, font, PDF or other media", is_code=False)
    if data.startswith(b"PK") and PurePosixPath(file.lower()).suffix in _DOCUMENTS and b"vbaProject" not in data:
        return Uninspected(file=file, reason="an office document", is_code=False)
    reason = "an archive" if _ARCHIVE.match(data) else "compiled code or other binary data"
    return Uninspected(file=file, reason=reason, is_code=True)
