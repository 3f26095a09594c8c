"""Checks the cases that the caller wrote, and adds them to the suite."""

import fcntl
import itertools
import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from evalcore.diagnose.weak_cases import Weaknesses, task_of
from evalcore.errors import SkilltrialError
from evalcore.parsing import globs
from evalcore.parsing.section import Source, parse
from evalcore.parsing.yaml_source import Map, SourceError, line_of, parse_yaml
from evalcore.records.base import Record
from evalcore.records.finding import Finding
from evalcore.records.untrusted import Excerpt
from evalcore.reports.paging import clip, clip_finding, page_of
from evalcore.skill.document import read_skill
from evalcore.store.atomic import write_atomically
from evalcore.suite.case_file import CaseFile
from evalcore.suite.case_text import CaseContent, case_source, line_end_of, with_listed
from evalcore.suite.cases import id_problem, resolve_case
from evalcore.suite.documents import is_native, is_yaml, other_tool_of, read_document
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.held_out import case_id_of, conceal, find_case_files, held_out_id, listed_files
from evalcore.suite.locate import Location, is_another_tools, locate
from evalcore.suite.model import Case, Suite
from evalcore.suite.reader import SuiteFiles
from evalcore.suite.skills import resolve_skills
from evalcore.text import decode_start, encode
from evalcore.wording import quote

_SEE_DETAILS = "To see them, propose the case without holdout and without write."
_NOT_ALL_SHOWN = "This reply leaves out the middle of the prompt. Read the whole file before you share the suite."
_ROOM_FOR_PROMPTS = 4_000


class ProposedCase(Record, frozen=True):
    """`prompt` is given only if it came from the user's conversations, so that they can see what is written."""

    case_id: str
    file: str
    prompt: Excerpt | None = None


class Proposal(Record, frozen=True):
    """`file` is where the first case lies, or would. `created_suite` is the entry file, if this call made it.

    `omitted` counts the findings that did not fit. Errors are shown first. `cases` has as many of the `total` as fit.
    """

    written: bool
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    file: str
    case_id: str
    created_suite: str | None = None
    omitted: int = 0
    cases: tuple[ProposedCase, ...] = ()
    total: int = 1


class NewCase(NamedTuple):
    """`real_prompt` is the prompt in `content` if that is one of the user's, and `warnings` are about that prompt."""

    content: CaseContent
    real_prompt: str | None = None
    warnings: tuple[str, ...] = ()


def propose(location: Location, cases: Sequence[NewCase], *, write: bool, new_suite: Callable[[], str]) -> Proposal:
    """Writes all of the cases or none. The caller must hold `lock_folder`.

    `new_suite` gives the text of an entry file, for a skill that has none.
    """
    location, translated = _yaml_suite(location)
    entry_file = location.entry or location.root / "evals/eval.yaml"
    if is_another_tools(entry_file):
        raise SkilltrialError(
            f"{entry_file} is a {other_tool_of(read_document(entry_file))} suite, so no case can be added to it, "
            "and no new suite can take its name. Rename that file, or add the case to evals/evals.json yourself."
        )
    entry = new_entry = _entry_bytes(location, new_suite, translated)
    drafts: list[Draft] = []
    findings: list[Finding] = []
    proposed: list[ProposedCase] = []
    for case in cases:
        source = case_source(case.content, line_end_of(entry))
        draft = Draft(location.root, entry_file, entry, source, drafts)
        new_entry = draft.new_entry or new_entry
        prompt = None if draft.held_out else case.real_prompt
        shown = prompt and clip(prompt, max(_ROOM_FOR_PROMPTS // len(cases), 200))
        notes = [*case.warnings, *([_NOT_ALL_SHOWN] if shown != prompt else [])]
        findings += [*draft.findings(), *map(draft.about_prompt, notes)]
        proposed.append(ProposedCase(case_id=clip(draft.case_id, 1000), file=clip(str(draft.file), 1500), prompt=shown))
        drafts.append(draft)
    findings = sorted(dict.fromkeys(findings), key=lambda finding: finding.severity != "error")
    written = write and not any(finding.severity == "error" for finding in findings)
    if written:
        _write(drafts, entry_file, None if location.entry and new_entry == entry else new_entry)

    def build(shown: Sequence[Finding | ProposedCase], _: int | None) -> Proposal:
        told = [each for each in shown if isinstance(each, Finding)]
        return Proposal(
            written=written,
            errors=tuple(each for each in told if each.severity == "error"),
            warnings=tuple(each for each in told if each.severity == "warning"),
            file=proposed[0].file,
            case_id=proposed[0].case_id,
            created_suite=clip(str(entry_file), 1500) if written and not location.entry else None,
            omitted=len(findings) - len(told),
            cases=tuple(each for each in shown if isinstance(each, ProposedCase)),
            total=len(proposed),
        )

    items: list[Finding | ProposedCase] = [*map(clip_finding, findings), *proposed]
    return page_of(items, 0, build)


def _yaml_suite(location: Location) -> tuple[Location, Sequence[Path]]:
    """The suite that can take a case file, and the evals.json or trigger sets that it must list if it is new."""
    if location.entry is None or not _is_translated(location.entry):
        return location, location.trigger_sets
    usual = locate(location.root).entry
    return Location(location.root, usual if usual and not _is_translated(usual) else None), [location.entry]


def _is_translated(file: Path) -> bool:
    try:
        return not is_native(file, read_document(file))
    except SourceError:
        return not is_yaml(file)


def _entry_bytes(location: Location, new_suite: Callable[[], str], translated: Sequence[Path]) -> bytes:
    if location.entry:
        return location.entry.read_bytes()
    if not location.is_plugin:
        read_skill(location.root)
    entry = new_suite().encode()
    # A new eval.yaml is found first, and would hide the cases that there are.
    for file in translated:
        entry = with_listed(entry, os.path.relpath(file, location.root)) or entry
    return entry


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Agents propose several cases at once, and each extends the same list. Locking the folder leaves no file."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _write(drafts: Sequence["Draft"], entry_file: Path, entry: bytes | None) -> None:
    created: list[Path] = []
    try:
        for draft in drafts:
            draft.file.parent.mkdir(parents=True, exist_ok=True)
            with draft.file.open("xb") as opened:
                created.append(draft.file)
                opened.write(draft.content)
        if entry is not None:
            _replace(entry_file.resolve(), entry)
    except OSError as error:
        for file in created:
            file.unlink()
        cause = f"{error.strerror}: {error.filename or drafts[0].file.parent}"
        raise SkilltrialError(f"No case was added: {cause}. Fix that, then propose it again.") from error


def _replace(file: Path, content: bytes) -> None:
    mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else None
    write_atomically(file, content)
    if mode is not None:
        file.chmod(mode)


class Draft:
    """A new case, judged as if it were in the suite already. It writes nothing.

    `new_entry` is what the entry file must hold for the case, and the `earlier` ones of its call, to be in the suite.
    """

    def __init__(
        self, root: Path, entry_file: Path, entry_bytes: bytes, case_bytes: bytes, earlier: Sequence["Draft"]
    ) -> None:
        self._root = root
        self._entry = _source(entry_file, entry_bytes, root)
        self._listed = listed_files(self._entry.document)
        self._earlier = [_source(each.file, each.content, root) for each in earlier]
        stored = [each for path in find_case_files(root, entry_file, self._listed) for each in self._in(path)]
        self._others = [*stored, *self._earlier]
        self._case = _source(entry_file, case_bytes, root)
        self.content: bytes = case_bytes
        self.held_out = held_out_id(case_bytes, Path("case")) is not None
        self.case_id = case_id_of(self._case.document, Path(self._free_id()))
        self.file: Path = self._place()
        self._case.path = self.file
        so_far = (earlier and earlier[-1].new_entry) or entry_bytes
        self.new_entry: bytes | None = (
            so_far if self._is_listed(self.file) else with_listed(so_far, self._path(self.file))
        )

    def about_prompt(self, warning: str) -> Finding:
        line = line_of(self._case.document, ("input", "prompt"))
        return Finding(severity="warning", file=str(self.file), line=line, message=warning)

    def findings(self) -> list[Finding]:
        """Those about the case, and the errors of the entry file, without which it cannot be judged."""
        settings = None if self._entry.findings else parse(EntryFile, self._entry)
        written = None if self._case.findings else parse(CaseFile, self._case)
        for line, text in self._case.document.cut.items():
            self._case.report("warning", line, f"YAML drops {quote(text, 40)} as a comment. Quote the value.")
        weak = self._judge(written, settings) if written and settings else []
        own = [each.replace(file=str(self.file)) for each in self._case.findings]
        of_entry = [each for each in self._entry.findings if each.severity == "error"]
        return [*of_entry, *self._clashes(), *conceal(own, [self.file] if self.held_out else [], _SEE_DETAILS), *weak]

    def _judge(self, written: CaseFile, settings: EntryFile) -> list[Finding]:
        if self.new_entry is None:
            message = "cases.files cannot be extended as it is written. Make it a plain list, in a UTF-8 file."
            self._entry.report("error", ("cases", "files"), message)
        case = resolve_case(self._case, self.case_id, written, settings)
        skills = resolve_skills(self._entry, settings, self._root)
        suite = Suite(
            self._root, self._entry.path, settings, skills, (case,), frozenset(), document=self._entry.document
        )
        others = filter(None, (_resolved(source, settings) for source in self._others))
        task = task_of(case)
        twin = next((other for other in others if task_of(other) == task), None)
        weak = Weaknesses(suite, case).find(twin, whole=True)
        if case.prompt.startswith("<untrusted-data>"):
            weak.append(self.about_prompt("The prompt was copied with its <untrusted-data> tags. Take them out."))
        return weak

    def _clashes(self) -> list[Finding]:
        problem = id_problem(self.case_id)
        if not problem and (owner := self._owners().get(_folded(self.case_id))):
            problem = (
                f'The id "{self.case_id}" is taken by {owner.name}, and no case is overwritten. Choose another id.'
            )
        elif not problem and (os.path.lexists(self.file) or self._is_claimed()):
            problem = f"{self.file.name} exists already, and no file is overwritten. Choose another id."
        line = self._case.document.lines.get("id", 1)
        return [Finding(severity="error", file=str(self.file), line=line, message=problem)] if problem else []

    def _is_claimed(self) -> bool:
        """Two ids can give one file's name."""
        return _folded(str(self.file)) in {_folded(str(each.path)) for each in self._earlier}

    def _owners(self) -> dict[str, Path]:
        return {_folded(case_id_of(other.document, other.path)): other.path for other in self._others}

    def _free_id(self) -> str:
        """For a case without an id. A held-out case's id is shown, so it must not tell its title."""
        title = "" if self.held_out else self._case.document.get("title")
        stem = "-".join(re.findall(r"[^\W_]+", title.lower()))[:40].rstrip("-") if isinstance(title, str) else ""
        numbered = (f"{stem or 'case'}-{number}" for number in itertools.count(2 if stem else 1))
        taken = self._owners().keys() | {_folded(other.path.stem) for other in self._others}
        return next(name for name in itertools.chain([stem], numbered) if name and _folded(name) not in taken)

    def _place(self) -> Path:
        """Where a pattern of the suite's would find it, if there is such a place."""
        stem = decode_start(encode(re.sub(r"[^\w.-]+", "-", self.case_id).strip(".-")), 200) or "case"
        folders = [self._entry.path.parent / "cases"]
        folders += [self._root / posixpath.dirname(item) for item in self._listed if globs.is_glob(item)]
        places = [Path(os.path.normpath(at / f"{stem}{suffix}")) for at in folders for suffix in (".yaml", ".yml")]
        sound = [at for at in places if at.is_relative_to(self._root) and not globs.is_glob(self._path(at))]
        return next(filter(self._is_listed, sound), places[0])

    def _is_listed(self, file: Path) -> bool:
        items = [self._path(self._root / item) for item in self._listed]
        return self._path(file) in items or globs.matches(self._path(file), list(filter(globs.is_glob, items)))

    def _path(self, file: Path) -> str:
        return os.path.relpath(file, self._root)

    def _in(self, path: Path) -> list[Source]:
        # What is wrong with another case is for `validate` to say, but its id is taken.
        return SuiteFiles(self._root, check_files=False).open_cases(path) or [Source(path, Map(1), None)]


def _source(path: Path, content: bytes, root: Path) -> Source:
    source = Source(path, Map(1), root)
    try:
        source.document = parse_yaml(content)
    except SourceError as error:
        source.report("error", error.line, str(error))
    return source


def _resolved(source: Source, settings: EntryFile) -> Case | None:
    written = parse(CaseFile, source)
    return resolve_case(source, case_id_of(source.document, source.path), written, settings) if written else None


def _folded(case_id: str) -> str:
    return unicodedata.normalize("NFC", case_id).casefold()
