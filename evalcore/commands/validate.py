"""`validate` and `list-cases`: read a skill and its suite, and start nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evalcore.diagnose.weak_cases import weak_cases
from evalcore.parsing.yaml_source import line_of
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.base import Record
from evalcore.records.finding import Finding, Severity, findings_error
from evalcore.reports.paging import clip, clip_finding, page_of
from evalcore.sandboxes import ENVIRONMENTS
from evalcore.skill.lint import lint_skill
from evalcore.suite.entry_file import NO_ALLOW_LIST
from evalcore.suite.held_out import conceal, held_out_files
from evalcore.suite.model import Case, Suite
from evalcore.suite.reader import read_suite
from evalcore.suite.skill_files import notes_on_folder, notes_on_skills


class Validation(Record, frozen=True):
    """`suite` is the entry file, or None where only the skill was linted. `cases` is None if they could not be read.

    `valid` and `total`, the number of findings, hold for all pages. Errors come first.
    """

    valid: bool
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    suite: str | None
    cases: int | None
    total: int = 0
    next_offset: int | None = None


class ListedCase(Record, frozen=True):
    """A held-out case has an empty title and prompt, unless they were asked for."""

    id: str
    title: str
    tag: str
    prompt: str
    file: str
    holdout: bool = False


class CaseList(Record, frozen=True):
    cases: tuple[ListedCase, ...]


def validate(skill: str | Path | None = None, *, show_holdout: bool = False) -> Validation:
    """Every problem in the skill and, if it has one, its suite. Weak cases are looked for once the suite reads."""
    location = locate_after_patches(skill)
    loaded = read_suite(location) if location.entry or location.trigger_sets else None
    suite = loaded.suite if loaded else None
    folders = [location.root] if loaded is None or (location.root / "SKILL.md").is_file() else []
    findings = [*loaded.findings, *loaded.unsupported] if loaded else []
    if findings and not show_holdout:
        findings = conceal(findings, held_out_files(location))
    for folder in dict.fromkeys([*folders, *(loaded.skill_folders if loaded else ())]):
        findings += lint_skill(folder)
    findings += _notes_on_files(loaded.partial if loaded else None, folders)
    if loaded and suite:
        findings += [*_not_runnable(suite), *weak_cases(suite, loaded.unsupported)]
    return Validation(
        valid=not _of_severity("error", findings),
        errors=_of_severity("error", findings),
        warnings=_of_severity("warning", findings),
        suite=str(location.entry) if location.entry else None,
        cases=len(suite.cases) if suite else None,
        total=len(findings),
    )


def validate_page(skill: str | Path | None = None, offset: int = 0) -> Validation:
    """As much of `validate` as fits in one reply."""
    whole = validate(skill)

    def build(findings: Sequence[Finding], next_offset: int | None) -> Validation:
        shown = {"errors": _of_severity("error", findings), "warnings": _of_severity("warning", findings)}
        suite = whole.suite and clip(whole.suite, 1500)
        return whole.replace(**shown, suite=suite, next_offset=next_offset)

    return page_of([clip_finding(each) for each in (*whole.errors, *whole.warnings)], offset, build)


def list_cases(skill: str | Path | None = None, *, show_holdout: bool = False) -> CaseList:
    """Needs no fixtures, engine or variables."""
    location = locate_after_patches(skill)
    loaded = read_suite(location, check_files=False)
    if loaded.suite is None:
        hidden = {} if show_holdout else held_out_files(location)
        raise findings_error("The cases cannot be listed", conceal(loaded.errors, hidden))
    return CaseList(cases=tuple(_listed(case, case.holdout and not show_holdout) for case in loaded.suite.cases))


def _listed(case: Case, hidden: bool) -> ListedCase:
    title, prompt = ("", "") if hidden else (case.title, case.prompt)
    return ListedCase(id=case.id, title=title, tag=case.tag, prompt=prompt, file=str(case.file), holdout=case.holdout)


def _of_severity(severity: Severity, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity == severity)


def _notes_on_files(suite: Suite | None, folders: Sequence[Path]) -> list[Finding]:
    skills = [folder for folder in folders if (folder / "SKILL.md").is_file()]
    return notes_on_skills(suite) if suite else [note for folder in skills for note in notes_on_folder(folder)]


def _not_runnable(suite: Suite) -> Iterator[Finding]:
    environment, runtimes, problems = suite.settings.environment, ("auto", *ENVIRONMENTS), {}
    if environment.type not in runtimes:
        fix = f"Use --runtime with: {', '.join(runtimes)}."
        problems["type"] = f'skilltrial cannot run the environment "{environment.type}". {fix}'
    if environment.network_policy == "allow_declared":
        problems["network_policy"] = NO_ALLOW_LIST
    for key, message in problems.items():
        line = line_of(suite.document, ("environment", key))
        yield Finding(severity="warning", file=str(suite.file), line=line, message=message)
