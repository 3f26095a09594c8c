"""`propose-case`: check a case that the caller wrote, and add it to the suite."""

import fcntl
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalcore.commands.init import entry_text
from evalcore.diagnose.proposal import Draft
from evalcore.engines import choose_engine
from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import SourceError
from evalcore.patch.files import locate_after_patches
from evalcore.records.base import Record
from evalcore.records.finding import Finding
from evalcore.reports.paging import clip, clip_finding, page_of
from evalcore.skill.document import read_skill
from evalcore.store.atomic import write_atomically
from evalcore.suite.case_text import case_source, line_end_of, with_listed
from evalcore.suite.documents import is_native, is_yaml, read_document
from evalcore.suite.locate import Location, locate


class Proposal(Record, frozen=True):
    """`file` is where the case lies, or would. `created_suite` is the entry file, if this call made it.

    `omitted` counts the findings that did not fit. Errors are shown first.
    """

    written: bool
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    file: str
    case_id: str
    created_suite: str | None = None
    omitted: int = 0


def propose_case(
    skill: str | Path | None, case: Mapping[str, Any] | str | bytes, write: bool = False, engine: str | None = None
) -> Proposal:
    """`case` is shaped like a case file, or is the text of one. `engine` counts only if a suite is created."""
    with _alone_in(locate_after_patches(skill).root):
        location, translated = _yaml_suite(locate(skill))
        entry_file = location.entry or location.root / "evals/eval.yaml"
        entry = _entry_bytes(location, engine, translated)
        source = case_source(dict(case) if isinstance(case, Mapping) else case, line_end_of(entry))
        draft = Draft(location.root, entry_file, entry, source)
        findings = sorted(draft.findings(), key=lambda finding: finding.severity != "error")
        written = write and not any(finding.severity == "error" for finding in findings)
        if written:
            _write(
                draft.file, source, entry_file, None if location.entry and draft.new_entry == entry else draft.new_entry
            )

    def build(shown: Sequence[Finding], _: int | None) -> Proposal:
        return Proposal(
            written=written,
            errors=tuple(each for each in shown if each.severity == "error"),
            warnings=tuple(each for each in shown if each.severity == "warning"),
            file=clip(str(draft.file), 1500),
            case_id=clip(draft.case_id, 1000),
            created_suite=clip(str(entry_file), 1500) if written and not location.entry else None,
            omitted=len(findings) - len(shown),
        )

    return page_of([clip_finding(each) for each in findings], 0, build)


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


def _entry_bytes(location: Location, engine: str | None, translated: Sequence[Path]) -> bytes:
    if location.entry:
        return location.entry.read_bytes()
    read_skill(location.root)
    entry = entry_text(choose_engine(engine)).encode()
    # A new eval.yaml is found first, and would hide the cases that there are.
    for file in translated:
        entry = with_listed(entry, os.path.relpath(file, location.root)) or entry
    return entry


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Agents propose several cases at once, and each extends the same list. Locking the folder leaves no file."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _write(file: Path, source: bytes, entry_file: Path, entry: bytes | None) -> None:
    created = False
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as opened:
            created = True
            opened.write(source)
        if entry is not None:
            _replace(entry_file.resolve(), entry)
    except OSError as error:
        if created:
            file.unlink()
        raise SkilltrialError(
            f"The case was not added: {error.strerror}: {error.filename or file}. Mend that, then propose it again."
        ) from error


def _replace(file: Path, content: bytes) -> None:
    mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else None
    write_atomically(file, content)
    if mode is not None:
        file.chmod(mode)
