"""`validate` and `list-cases`: read a skill and its suite, and start nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evalcore.diagnose.skill_size import FileSize, SectionSize, SkillSize, skill_size
from evalcore.diagnose.weak_cases import weak_cases
from evalcore.engines.installed import INSTALLED
from evalcore.errors import SkilltrialError
from evalcore.packages.declared import missing_packages
from evalcore.parsing.yaml_source import line_of
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.base import Record
from evalcore.records.finding import Finding, Severity, findings_error
from evalcore.reports.paging import clip, clip_finding, page_of
from evalcore.sandboxes import ENVIRONMENTS
from evalcore.skill.discovery import find_skills, has_skills_below
from evalcore.skill.document import read_skill
from evalcore.skill.lint import lint_skill
from evalcore.store.runs import Store, without_stores
from evalcore.suite.entry_file import NO_ALLOW_LIST
from evalcore.suite.held_out import conceal, held_out_files
from evalcore.suite.locate import Location
from evalcore.suite.model import Case, Suite
from evalcore.suite.reader import read_suite
from evalcore.suite.repository import skills_below
from evalcore.suite.services import unreachable_services
from evalcore.suite.skill_files import files_of_folder, notes_on_folder, notes_on_skills, skill_files


class ValidatedSkill(Record, frozen=True):
    """One skill among several, or a plugin with a suite of its own."""

    path: str
    valid: bool
    suite: str | None
    cases: int | None


class Validation(Record, frozen=True):
    """`suite` is the entry file, or None where only the skill was linted. `cases` is None if they could not be read.

    `valid` and `total`, the number of findings, hold for all pages. Errors come first.
    For several skills, `skills` has each one's result, `suite` is None, and `cases` counts those of all.
    `size` is given for a single skill whose files can be read. Its sections and files come on the last pages.
    """

    valid: bool
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    suite: str | None
    cases: int | None
    total: int = 0
    next_offset: int | None = None
    skills: tuple[ValidatedSkill, ...] = ()
    size: SkillSize | None = None


_Item = Finding | ValidatedSkill | SectionSize | FileSize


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


def validate(skill: str | Path | Sequence[str | Path] | None = None, *, show_holdout: bool = False) -> Validation:
    """Every problem in the skill and, if it has one, its suite. Weak cases are looked for once the suite reads.

    `skill` may also be a plugin, a folder of skills, or a list of paths.
    """
    paths = [skill] if isinstance(skill, str | Path) else without_stores(skill or ())
    given: Sequence[str | Path | None] = [*paths] or [None]
    named = {path: locate_after_patches(path) for path in given}
    locations = list(dict.fromkeys(each for path in named for each in _with_skills_below(path, named[path])))
    if locations == list(named.values())[:1]:
        return _validate_one(locations[0], show_holdout=show_holdout, with_size=True)
    results = [_validate_one(location, show_holdout=show_holdout, with_size=False) for location in locations]
    # Suites that install the same skill find the same in it.
    findings = list(dict.fromkeys(finding for each in results for finding in (*each.errors, *each.warnings)))
    counted = [each.cases for each in results if each.cases is not None]
    skills = tuple(
        ValidatedSkill(path=str(location.root), valid=each.valid, suite=each.suite, cases=each.cases)
        for location, each in zip(locations, results, strict=True)
    )
    return _validation(findings, None, sum(counted) if counted else None).replace(skills=skills)


def _with_skills_below(path: str | Path | None, location: Location) -> list[Location]:
    below = list(map(locate_after_patches, skills_below(path, location)))
    if location.has_suite and location.is_plugin and has_skills_below(location.root):
        return [location, *map(locate_after_patches, find_skills([location.root]))]
    return below or [location]


def _validate_one(location: Location, *, show_holdout: bool, with_size: bool) -> Validation:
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
        findings += [
            *_not_runnable(suite),
            *missing_packages(suite),
            *unreachable_services(suite),
            *_empty_sources(suite),
            *weak_cases(suite, loaded.unsupported),
        ]
    result = _validation(findings, str(location.entry) if location.entry else None, len(suite.cases) if suite else None)
    # Only a suite that reads tells the skill's own files from those of its cases, which may be held out.
    return result.replace(size=_size(location.root, suite)) if with_size and (suite or not loaded) else result


def _size(root: Path, suite: Suite | None) -> SkillSize | None:
    """What keeps a skill's files from being read is among the findings already."""
    if not (root / "SKILL.md").is_file():
        return None
    installed = suite.skills if suite else ()
    own = next((each for each in installed if each.skill.folder.resolve() == root.resolve()), None)
    try:
        files = skill_files(suite, own) if suite and own else files_of_folder(root)
        return skill_size(read_skill(root), files.files, Store.of_skill(root))
    except (SkilltrialError, OSError):
        return None


def _validation(findings: Sequence[Finding], suite: str | None, cases: int | None) -> Validation:
    errors, warnings = _of_severity("error", findings), _of_severity("warning", findings)
    return Validation(valid=not errors, errors=errors, warnings=warnings, suite=suite, cases=cases, total=len(findings))


def validate_page(skill: str | Path | None = None, offset: int = 0) -> Validation:
    """As much of `validate` as fits in one reply."""
    whole = validate(skill)

    def build(items: Sequence[_Item], next_offset: int | None) -> Validation:
        findings = [item for item in items if isinstance(item, Finding)]
        skills = [item for item in items if isinstance(item, ValidatedSkill)]
        shown = {"errors": _of_severity("error", findings), "warnings": _of_severity("warning", findings)}
        suite = whole.suite and clip(whole.suite, 1500)
        size = whole.size and whole.size.replace(
            sections=[item for item in items if isinstance(item, SectionSize)],
            files=[item for item in items if isinstance(item, FileSize)],
            note=clip(whole.size.note, 1000),
        )
        return whole.replace(**shown, suite=suite, skills=skills, size=size, next_offset=next_offset)

    items: list[_Item] = [*map(clip_finding, (*whole.errors, *whole.warnings)), *whole.skills]
    if whole.size:
        items += [*whole.size.sections, *(each.replace(path=clip(each.path, 1500)) for each in whole.size.files)]
    return page_of(items, offset, build)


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


def _empty_sources(suite: Suite) -> Iterator[Finding]:
    """What the user has installed is read only for a run."""
    for source in [source for source in suite.settings.among if source != INSTALLED]:
        try:
            find_skills([source], suite.root, problems=[])
        except SkilltrialError as error:
            line = line_of(suite.document, ("among",))
            yield Finding(severity="error", file=str(suite.file), line=line, message=f"among: {error}")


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
