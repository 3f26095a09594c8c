"""Gathers what a review rests on, without running anything: the reviewer's suite, the scan and the lint."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.review import ReviewRequest, Subject
from evalcore.records.safety import Scan
from evalcore.review import protocol
from evalcore.review.portability import deductions
from evalcore.review.source import Fetched
from evalcore.runs.inputs import skill_digest_of
from evalcore.runs.load import unrunnable
from evalcore.safety.scan import scan_folder
from evalcore.store.snapshot import remove
from evalcore.suite.locate import locate
from evalcore.suite.model import Suite
from evalcore.suite.reader import read_suite
from evalcore.wording import printable, shorten


def gather(fetched: Fetched, request: ReviewRequest) -> tuple[Subject, Suite, list[str]]:
    """Afterwards the fetched copy holds only what an agent may be given."""
    scan = scan_folder(fetched.folder)
    scan = Scan.of(scan.findings, (*scan.uninspected, *fetched.left_out))
    found = deductions(fetched.folder)
    fetched.drop_outward_links()
    suite, warnings = _read(fetched, request.suite)
    assert suite.settings.review and suite.settings.benchmark.one_sentence
    settings, skill = suite.settings.review, next(each.skill for each in suite.skills if each.tested)
    original = _skill_around(suite, fetched)
    its_own = original is not None and suite.file.resolve().is_relative_to(original)
    if its_own and (settings.waivers or settings.notes):
        warnings.append(
            "The suite lies inside the skill, so its waivers and notes are not the reviewer's, and do not count."
        )
        settings = settings.replace(waivers=[], notes=None)
    for path in _suites_files_in(original, suite) if original else ():
        if path.parts[0] != "evals" and path.as_posix() in skill.body:
            raise SkilltrialError(f"The suite lies in {path}, which the skill needs. Move the suite out of the skill.")
        if path.parts[0] != "evals" and (fetched.folder / path).exists():
            warnings.append(f"{path} belongs to the suite, so the agent does not get it with the skill.")
        remove(fetched.folder / path)
    if blank := [finding for finding, reason in request.waivers.items() if not reason.strip()]:
        raise SkilltrialError(f"The waiver of {blank[0]} has no reason. Give one: it goes on record.")
    subject = Subject(
        name=printable(shorten(skill.name, 100)),
        description=printable(shorten(skill.description, 1024)),
        source=fetched.source,
        installed=skill_digest_of(suite),
        category=settings.category,
        one_sentence=suite.settings.benchmark.one_sentence,
        sample=settings.sample,
        scan=scan,
        deductions=tuple(found),
        waivers={waiver.finding: waiver.reason for waiver in settings.waivers} | request.waivers,
        notes=tuple(filter(None, (settings.notes, *request.notes))),
    )
    return subject, suite, warnings


def _read(fetched: Fetched, path: str) -> tuple[Suite, list[str]]:
    if not Path(path).expanduser().is_file():
        raise SkilltrialError(f"{path} is not a file. Give the entry file of the reviewer's suite.")
    original = Path(fetched.source.folder) if fetched.source.folder else fetched.folder
    loaded = read_suite(locate(path), reviewed=(original, fetched.folder))
    if loaded.suite is None or loaded.unsupported:
        raise unrunnable([*loaded.errors, *loaded.unsupported])
    suite = loaded.suite
    if problems := list(protocol.breaches(suite)):
        raise SkilltrialError("\n  ".join(["The suite does not fit the protocol:", *problems]))
    environment = suite.settings.environment.replace(network_policy="deny_all")
    closed = replace(suite, settings=suite.settings.replace(environment=environment))
    return closed, [*map(str, loaded.findings), *protocol.doubts(suite)]


def _skill_around(suite: Suite, fetched: Fetched) -> Path | None:
    """The reviewed skill on this machine. With a git URL, the suite may lie in a clone of it."""
    if fetched.source.folder:
        return Path(fetched.source.folder).resolve()
    file = suite.file.resolve()
    skills = (folder for folder in file.parents if (folder / "SKILL.md").is_file())
    return next((folder for folder in skills if (fetched.folder / file.relative_to(folder)).is_file()), None)


def _suites_files_in(skill: Path, suite: Suite) -> Iterator[Path]:
    for path in map(Path.resolve, (suite.file.parent, *suite.answer_files)):
        if path.is_relative_to(skill) and path != skill:
            yield path.relative_to(skill)
