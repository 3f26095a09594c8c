"""The static scan of a skill's folder."""

import base64
import hashlib
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import re2

from evalcore.errors import SkilltrialError
from evalcore.records.safety import Level, SafetyFinding, Scan, Uninspected
from evalcore.safety.code import read_code
from evalcore.safety.files import OutwardLink, Text, walk
from evalcore.safety.hits import Hit
from evalcore.safety.places import CREDENTIAL_FILE
from evalcore.safety.prose import read_prose
from evalcore.safety.secrets import find_secrets, mask
from evalcore.text import encode
from evalcore.wording import count, printable, quote, shorten

MOST_SECONDS = 30
MOST_OF_A_KIND = 20
_TEST = re.compile(r"(^|/)((tests?|__tests__|fixtures|testdata|evals)/|test[_-][^/]*$)|[._](test|spec)\.\w+$")

_BLOB = re2.compile(rb"(?:\\x[0-9a-fA-F]{2}){12,}|(?:[A-Za-z0-9+/]{60,76}\n)*[A-Za-z0-9+/]{24,}={0,2}")
_MOST_ENCODED_BYTES = 20_000


def scan_folder(folder: Path) -> Scan:
    """Reads the files, and executes nothing."""
    if not folder.is_dir():
        raise SkilltrialError(f"{folder} is not a folder. Name the folder that holds the skill's SKILL.md.")
    deadline = time.monotonic() + MOST_SECONDS
    hits: list[tuple[str, Hit]] = []
    unread: list[Uninspected] = []
    own_texts: list[str] = []
    for entry in walk(folder):
        if time.monotonic() > deadline:
            reason = f"the scan stopped here after {MOST_SECONDS} seconds, and read no later file"
            unread.append(Uninspected(file=entry.file, reason=reason, is_code=True))
            break
        if isinstance(entry, Uninspected):
            unread.append(entry)
        elif isinstance(entry, OutwardLink):
            hits.append((entry.file, _link(entry)))
        else:
            hits += ((entry.file, hit) for hit in _read(entry))
            if not _TEST.search(entry.file):
                own_texts.append(entry.text)
    tests = _idle_tests({file for file, _ in hits}, own_texts)
    findings = [_finding(file, _in_a_test(hit) if file in tests else hit) for file, hit in hits]
    return Scan.of(_bounded(findings), unread)


def _read(source: Text) -> Iterator[Hit]:
    if source.language == "prose":
        yield from read_prose(source.file, source.text)
    else:
        yield from read_code(source.language, source.text)
    yield from find_secrets(source.text)
    yield from _find_encoded(source.text)


def _link(link: OutwardLink) -> Hit:
    if CREDENTIAL_FILE.search(link.target):
        return Hit("unsafe", "outward_link", "Is a link to the user's credentials.", "credentials", 0, link.target)
    message = "Is a link that leads outside the skill. It was not followed."
    return Hit("caution", "outward_link", message, "read_outside", 0, link.target)


def _idle_tests(files: set[str], own_texts: list[str]) -> set[str]:
    """Test files that nothing else in the skill names. Test runners load a conftest.py unasked."""
    names = {file: PurePosixPath(file).name for file in files if _TEST.search(file)}
    return {
        file for file, name in names.items() if name != "conftest.py" and not any(name in text for text in own_texts)
    }


def _in_a_test(hit: Hit) -> Hit:
    if hit.kind == "outward_link":
        return hit
    level: Level = "caution" if hit.level == "unsafe" else "info"
    return replace(hit, level=level, message=f"{hit.message} It is in a test file that the skill does not use.")


def _finding(file: str, hit: Hit) -> SafetyFinding:
    return SafetyFinding(
        id=_id(hit.kind, hit.level, file, hit.quote.strip()),
        level=hit.level,
        kind=hit.kind,
        message=printable(mask(hit.message)),
        permission=hit.permission,
        file=file,
        line=hit.line or None,
        quote=printable(shorten(" ".join(mask(hit.quote).split()), 200)),
    )


def _id(*parts: str) -> str:
    # Long enough that an author cannot search for another line that an existing waiver would cover.
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:12]


def _bounded(findings: list[SafetyFinding]) -> Iterator[SafetyFinding]:
    """The surplus of a kind becomes one finding of the same level, so that waiving those shown does not clear it."""
    seen: Counter[tuple[str, str]] = Counter()
    surplus: dict[tuple[str, str], list[SafetyFinding]] = {}
    distinct = {each.id: each for each in reversed(findings)}
    for finding in (distinct[key] for key in dict.fromkeys(each.id for each in findings)):
        group = (finding.kind, finding.level)
        seen[group] += 1
        if seen[group] <= (5 if finding.level == "info" else MOST_OF_A_KIND):
            yield finding
        else:
            surplus.setdefault(group, []).append(finding)
    for first, *rest in surplus.values():
        more = f" {count(len(rest), 'more finding')} of this kind came after it." if rest else ""
        yield first.replace(id=_id(first.id, *(each.id for each in rest)), message=first.message + more)


def _find_encoded(text: str) -> Iterator[Hit]:
    """Finds base64 and hex that hold what would deserve caution in plain sight. Encoded data is no finding."""
    data = encode(text)
    line, position = 1, 0
    for found in _BLOB.finditer(data):
        blob = found[0].decode()
        plain = _decoded(blob.replace("\n", "")[:_MOST_ENCODED_BYTES])
        if plain is None:
            continue
        hits = [*read_code("unknown", plain), *read_prose("decoded.txt", plain)]
        if grave := [hit for hit in hits if hit.level != "info"]:
            line += data.count(b"\n", position, found.start())
            position = found.start()
            harmful = any(hit.level == "unsafe" or hit.kind == "remote_script" for hit in grave)
            message = f"Holds encoded text that reads {quote(mask(plain), 120)}."
            yield Hit("unsafe" if harmful else "caution", "encoded_payload", message, grave[0].permission, line, blob)


def _decoded(blob: str) -> str | None:
    digits = blob.replace("\\x", "")
    try:
        data = bytes.fromhex(digits) if re.fullmatch(r"[0-9a-fA-F]+", digits) else base64.b64decode(blob + "==")
        # PowerShell encodes its commands as UTF-16.
        plain = data.decode("utf-16-le" if data[1:2] == b"\0" else "utf-8")
    except ValueError:
        return None
    return plain if " " in plain and "".join(plain.split()).isprintable() else None
