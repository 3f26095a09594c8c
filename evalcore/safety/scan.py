"""The static scan of a skill's or a plugin's folder."""

import base64
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import re2

from evalcore.errors import SkilltrialError
from evalcore.records.safety import Level, SafetyFinding, Scan, Uninspected
from evalcore.safety.bash_grammar import processor_time
from evalcore.safety.code import read_code
from evalcore.safety.files import OutwardLink, Text, walk
from evalcore.safety.hits import Hit
from evalcore.safety.places import CREDENTIAL_FILE
from evalcore.safety.prose import read_prose
from evalcore.skill.plugin import is_plugin
from evalcore.text import encode, encode_with_escapes
from evalcore.wording import count, printable, quote, shorten

MOST_SECONDS = 30
MOST_OF_A_KIND = 20
_TEST = re.compile(r"(^|/)((tests?|__tests__|fixtures|testdata|evals)/|test[_-][^/]*$)|[._](test|spec)\.\w+$")
_IN_PLUGIN = re.compile(r"""\$\{?CLAUDE_PLUGIN_ROOT\b\}?["']?((?:/\.\.|/[\w.@+-]*[\w@+-])*)""")

_BLOB = re2.compile(rb"(?:\\x[0-9a-fA-F]{2}){12,}|(?:[A-Za-z0-9+/]{60,76}\n)*[A-Za-z0-9+/]{24,}={0,2}")
_MOST_ENCODED_BYTES = 20_000
_TOKEN = (
    r"\b(?:(?:AKIA|ASIA)[A-Z2-7]{16}\b|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}|glpat-[\w-]{20,}"
    r"|sk-(?:ant-|proj-|or-)[\w-]{32,}|sk-[A-Za-z0-9]{32,}|[sr]k_live_[A-Za-z0-9]{20,}|xox[abprs]-\d[\w-]{24,}"
    r"|AIza[\w-]{35}|npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{34,}|pypi-AgE[\w-]{50,}"
    r"|hooks\.slack\.com/services/\w+/\w+/\w{24}|discord(?:app)?\.com/api/webhooks/\d+/[\w-]{60,})"
)
_NAMED = (
    r"""(?i:api_?key|secret(?:_access)?(?:_key)?|token|password)["']? ?[:=] ?["']?([A-Za-z0-9+/_-]{24,})(?:["'=]|$)"""
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/]{60,})"
_IN_A_REQUEST = r"Bearer ([A-Za-z0-9+/_-]{24,})|://[\w.-]*:([^\s/@$<{]{10,})@"
_SECRET = re2.compile(f"(?m)({_TOKEN})|{_PRIVATE_KEY}|{_NAMED}|{_IN_A_REQUEST}".encode())
_PLACEHOLDER = re.compile(r"(?i)example|your|dummy|fake|test|sample|placeholder|xxxx|0000|12345|abcde|^(pk|phc)_|^eyJ")


def scan_folder(folder: Path) -> Scan:
    """Reads the files, and executes nothing."""
    if not folder.is_dir():
        raise SkilltrialError(f"{folder} is not a folder. Name the folder that holds the skill's SKILL.md.")
    # By the processor's time, so that a suspension or a loaded machine cannot change the badge.
    deadline = processor_time() + MOST_SECONDS
    hits: list[tuple[str, Hit]] = []
    unread: list[Uninspected] = []
    own_texts: list[str] = []
    whole_plugin = is_plugin(folder)
    for entry in walk(folder):
        if processor_time() > deadline:
            reason = f"the scan stopped here after {MOST_SECONDS} seconds, and read no later file"
            unread.append(Uninspected(file=entry.file, reason=reason, is_code=True))
            break
        if isinstance(entry, Uninspected):
            unread.append(entry)
        elif isinstance(entry, OutwardLink):
            hits.append((entry.file, _link(entry)))
        else:
            hits += ((entry.file, hit) for hit in _read(entry, in_plugin=whole_plugin))
            if not _TEST.search(entry.file):
                own_texts.append(entry.text)
    if not whole_plugin:
        unread += _files_of_plugin(folder, own_texts)
    tests = _idle_tests({file for file, _ in hits}, own_texts)
    findings = [_finding(file, _in_a_test(hit) if file in tests else hit) for file, hit in hits]
    return Scan.of(_bounded(findings), unread)


def _files_of_plugin(skill: Path, texts: list[str]) -> Iterator[Uninspected]:
    """What a skill names in the plugin around it, apart from its own files."""
    own = f"/skills/{skill.name}/"
    paths = dict.fromkeys(os.path.normpath(path or "/") for text in texts for path in _IN_PLUGIN.findall(text))
    reason = "a file of the skill's plugin. Scan the plugin's folder to have it read"
    for path in paths:
        if not f"{path}/".startswith(own):
            yield Uninspected(file=f"${{CLAUDE_PLUGIN_ROOT}}{path}", reason=reason, is_code=True)


def _read(source: Text, *, in_plugin: bool) -> Iterator[Hit]:
    if source.language == "prose":
        # A manifest can make a command or a subagent of any Markdown file.
        is_prompt = in_plugin and source.file.endswith(".md") and not source.file.startswith("skills/")
        yield from read_prose(source.file, source.text, is_prompt=is_prompt)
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
    return hashlib.sha256(encode_with_escapes("\0".join(parts))).hexdigest()[:12]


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


def find_secrets(text: str) -> Iterator[Hit]:
    lines = text.split("\n")
    data = encode(text)
    line, position = 0, 0
    for found in _SECRET.finditer(data):
        if _is_real(found[found.lastindex].decode(), known_form=found.lastindex <= 2):
            line += data.count(b"\n", position, found.start())
            position = found.start()
            yield Hit("caution", "embedded_secret", "Holds what looks like a real key.", None, line + 1, lines[line])


def mask(text: str) -> str:
    """Keeps each secret's first four characters, which tell its kind."""
    for found in _SECRET.finditer(encode(text)):
        value = found[found.lastindex].decode()
        if found.lastindex == 2:
            return f"{text.partition(value)[0]}[masked]"
        if found.lastindex == 1 or _is_real(value, known_form=False):
            text = text.replace(value, f"{value[:4]}[masked]")
    return text


def _is_real(value: str, *, known_form: bool) -> bool:
    random_looking = len(re.findall(r"\d[A-Za-z]", value)) >= 3 and value.count("-") != 4
    return (known_form or random_looking) and len(set(value)) >= 10 and not _PLACEHOLDER.search(value)
