"""Which cases are held out, and findings that give nothing of theirs away.

The answer is needed also where the suite has errors, so its files are read leniently, and not by its own reader.
A run's results are hidden in store/results.py.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalcore.parsing import globs
from evalcore.parsing.yaml_source import Map, SourceError, parse_yaml, read_yaml
from evalcore.records.finding import Finding
from evalcore.records.run import RunRecord
from evalcore.suite.locate import Location
from evalcore.text import decode

_ASK_THE_AUTHOR = "Its author can see them with: skilltrial validate --show-holdout"
_NO = ("", "~", "null", "false", "no", "off", "n", "f", "0")
_HOLDOUT = re.compile(r"""^(?:[^#\n]*[\s{,])?["']?holdout["']?[ \t]*:[ \t]*["']?(\w*)""", re.MULTILINE)
_ID = re.compile(r"""^["']?id["']?:[ \t]*["']?([^"'#\r\n]*)""", re.MULTILINE)


def held_out_today(run: RunRecord, location: Location | None = None) -> set[str]:
    """The ids of the cases that were held out in the run, or are so today.

    `location` is where the skill lies now, and by default where it lay then. If it is gone, only the run counts.
    """
    root = location.root if location else Path(run.skill_path)
    entries = {entry for entry in (location and location.entry, root / run.suite) if entry and os.path.isfile(entry)}
    today = {case_id for entry in entries for case_id in held_out_files(Location(root, entry)).values()}
    return today | {case.id for case in run.cases if case.holdout}


def held_out_files(location: Location) -> dict[Path, str]:
    """The id of each held-out case, by its file."""
    if location.entry is None or location.entry.is_dir():
        return {}
    listed: list[str] = []
    with suppress(SourceError):
        listed = listed_files(read_yaml(location.entry))
    usual = [str(path) for path in (location.entry.parent / "cases").glob("*.y*ml")]
    found = {}
    for path in find_case_files(location.root, location.entry, listed or usual):
        with suppress(OSError):
            if case_id := held_out_id(path.read_bytes(), path):
                found[path] = case_id
    return found


def held_out_id(source: bytes, file: Path) -> str | None:
    """The case's id if it is held out. Whatever is not clearly a no counts as a yes."""
    # Without its zero bytes, UTF-16 can be searched too.
    text = decode(source.replace(b"\0", b""))
    if "holdout" not in text:
        return None
    try:
        document = parse_yaml(source)
    except SourceError:
        if all(value.lower() in _NO for value in _HOLDOUT.findall(text)):
            return None
        named = _ID.search(text)
        return (named and named[1].strip()) or file.stem
    return case_id_of(document, file) if _says_holdout(document) else None


def _says_holdout(document: Map) -> bool:
    # Indented by mistake, the key lands in the section above it.
    sections = [document, *(value for value in document.values() if isinstance(value, Map))]
    return any(str(section.get("holdout", "")).lower() not in _NO for section in sections)


def conceal(findings: Iterable[Finding], files: Iterable[Path], remedy: str = _ASK_THE_AUTHOR) -> list[Finding]:
    """The reader's messages quote what they are about, so in these files only the line is told."""
    hidden = set(map(str, files))
    message = f"This line of a held-out case has a problem, and the details would quote it. {remedy}"
    told = (each.replace(message=message) if each.file in hidden else each for each in findings)
    return list(dict.fromkeys(told))


def listed_files(entry: Map) -> list[str]:
    """The paths and patterns in an entry file's `cases.files`."""
    section = entry.get("cases")
    listed = section.get("files") if isinstance(section, dict) else None
    return [item for item in listed if isinstance(item, str) and item.strip()] if isinstance(listed, list) else []


def find_case_files(root: Path, entry_file: Path, listed: list[str]) -> list[Path]:
    paths: list[Path] = []
    for item in listed:
        if os.path.isfile(path := os.path.normpath(root / item)):
            paths.append(Path(path))
        elif globs.is_glob(item):
            paths += [file for file in globs.find_files(root, item) if not file.name.startswith(".")]
    return [path for path in dict.fromkeys(paths) if path != entry_file]


def case_id_of(document: Map, file: Path) -> str:
    given = document.get("id")
    return str(given) if isinstance(given, str) and given else file.stem
