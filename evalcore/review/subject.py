"""Gathers what a review rests on, without running anything: the reviewer's suite, the scan and the lint."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalcore.errors import SkilltrialError
from evalcore.packages.declared import missing_packages
from evalcore.records.finding import findings_error
from evalcore.records.review import ReviewRequest, Subject
from evalcore.records.safety import Scan
from evalcore.review import formulas
from evalcore.review.portability import deductions
from evalcore.review.source import Fetched, plugin_above
from evalcore.runs.inputs import skill_digest_of
from evalcore.safety.scan import scan_folder
from evalcore.skill.plugin import MANIFESTS
from evalcore.store.snapshot import remove
from evalcore.suite.locate import locate
from evalcore.suite.model import Case, Suite
from evalcore.suite.reader import read_suite
from evalcore.suite.services import unreachable_services
from evalcore.suite.skill_files import skill_files
from evalcore.wording import printable, quote, shorten

_IN_PLUGIN = "${CLAUDE_PLUGIN_ROOT}/"


def gather(fetched: Fetched, request: ReviewRequest, entry: str) -> tuple[Subject, Suite, list[str]]:
    """`entry` is the suite's entry file. Afterwards the fetched copy holds only what an agent may be given."""
    scan = scan_of(fetched)
    found = deductions(fetched.folder)
    fetched.drop_outward_links()
    not_copied = _copy_plugin(fetched)
    suite, warnings = _read(fetched, entry)
    warnings += not_copied
    if fetched.plugin and any(each.is_plugin for each in suite.skills):
        scan = _with_plugin(scan, fetched.plugin, fetched.folder)
        _remove_suite_from_plugin(suite, fetched.plugin, fetched)
    assert suite.settings.review and suite.settings.benchmark.one_sentence
    settings, skill = suite.settings.review, next(each.skill for each in suite.skills if each.tested)
    original = _skill_around(suite, fetched)
    its_own = original is not None and suite.file.resolve().is_relative_to(original)
    if its_own and (written := suite.settings.environment.packages) and written.named:
        raise SkilltrialError(
            "The suite lies inside the skill, so its environment.packages are the author's choice, and a review "
            "installs only the reviewer's. Copy the suite out of the skill, check that list, and name the copy."
        )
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
    warnings += [
        f"{printable(path)} is from an earlier evaluation, so the agent does not get it with the skill."
        for each in suite.skills
        if each.tested
        for path in skill_files(suite, each).refused
    ]
    warnings += [
        f"{Path(each.file).name}:{each.line}: {each.message}" for each in unreachable_services(suite, in_review=True)
    ]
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


def scan_of(fetched: Fetched) -> Scan:
    scan = scan_folder(fetched.folder)
    return Scan.of(scan.findings, (*scan.uninspected, *fetched.left_out))


def _copy_plugin(fetched: Fetched) -> list[str]:
    """Gives a warning if the plugin cannot be copied, since the skill may well work alone."""
    if fetched.plugin is None:
        return []
    try:
        fetched.copy_plugin()
    except (SkilltrialError, OSError) as error:
        for manifest in MANIFESTS:
            remove(fetched.plugin / Path(manifest).parent)
        return [f"The skill's plugin could not be copied, so the skill is reviewed without it. {error}"]
    fetched.drop_outward_links()
    return []


def _with_plugin(of_skill: Scan, plugin: Path, skill: Path) -> Scan:
    """Trials will run the plugin's hooks and scripts, so the badge must cover them."""
    whole, own = scan_folder(plugin), printable(f"{skill.relative_to(plugin)}/")
    findings = [each for each in whole.findings if each.file and not each.file.startswith(own)]
    unread = [each for each in whole.uninspected if not each.file.startswith(own)]
    return Scan.of(
        [*of_skill.findings, *(each.replace(file=f"{_IN_PLUGIN}{each.file}") for each in findings)],
        [
            *(each for each in of_skill.uninspected if not _is_in_copy(each.file, plugin)),
            *(each.replace(file=f"{_IN_PLUGIN}{each.file}") for each in unread),
        ],
    )


def _is_in_copy(file: str, plugin: Path) -> bool:
    return file.startswith(_IN_PLUGIN) and (plugin / file.removeprefix(_IN_PLUGIN)).exists()


def _remove_suite_from_plugin(suite: Suite, copy: Path, fetched: Fetched) -> None:
    """The reviewer's suite may lie in the plugin, or in a clone of it."""
    original = plugin_above(Path(fetched.source.folder) if fetched.source.folder else suite.file)
    for path in _suites_files_in(original, suite) if original else ():
        if not (fetched.folder.is_relative_to(copy / path) or (copy / path).is_relative_to(fetched.folder)):
            remove(copy / path)


def _read(fetched: Fetched, path: str) -> tuple[Suite, list[str]]:
    if not Path(path).expanduser().is_file():
        raise SkilltrialError(f"{path} is not a file. Give the entry file of the reviewer's suite.")
    original = Path(fetched.source.folder) if fetched.source.folder else fetched.folder
    loaded = read_suite(locate(path), reviewed=(original, fetched.folder))
    if loaded.suite is None or loaded.unsupported:
        raise findings_error("The suite cannot be run", [*loaded.errors, *loaded.unsupported])
    suite = loaded.suite
    if problems := list(breaches(suite)):
        raise SkilltrialError("\n  ".join(["The suite does not fit the protocol:", *problems]))
    environment = suite.settings.environment.replace(network_policy="deny_all")
    closed = replace(suite, settings=suite.settings.replace(environment=environment))
    return closed, [*map(str, loaded.findings), *doubts(suite), *map(str, missing_packages(suite))]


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


def breaches(suite: Suite) -> Iterator[str]:
    settings = suite.settings
    if len(suite.cases) != formulas.TASKS:
        yield f"A review has {formulas.TASKS} tasks, and this suite has {len(suite.cases)}. Change cases.files."
    if not settings.benchmark.one_sentence:
        yield "benchmark.one_sentence is missing. Give the skill's core rule in one sentence."
    elif invoked := _invocation(settings.benchmark.one_sentence, _names(suite)):
        yield f"benchmark.one_sentence invokes the skill ({quote(invoked)}), which its arm lacks. State the rule."
    if not settings.review:
        yield "review.category is missing. Add one, as in review: {category: Documents}."
    if settings.environment.network_policy not in (None, "deny_all"):
        yield "A review's runs have no network. Remove network_policy."
    for case in suite.cases:
        yield from (f"{case.file}: {problem}" for problem in _in_case(case, _names(suite)))


def doubts(suite: Suite) -> Iterator[str]:
    for case in suite.cases:
        text = "\n".join(_messages(case))
        if name := next(
            (name for name in _names(suite) if re.search(rf"(?i)(?<!\w){_spellings(name)}(?!\w)", text)), None
        ):
            yield f"The prompt of {case.id} contains the skill's name, {quote(name)}, which may make it easier to find."
    if "repeats" in suite.settings.cases.model_fields_set and suite.settings.cases.repeats != formulas.REPEATS:
        yield f"cases.repeats has no effect: a review has {formulas.REPEATS} runs of each task and arm."


def _in_case(case: Case, names: list[str]) -> Iterator[str]:
    if invoked := _invocation("\n".join(_messages(case)), names):
        yield f"the prompt invokes the skill ({quote(invoked)}). Ask as a user would who does not know of it."
    if any(check.judge for check in case.checks):
        yield "it has a model judge, and no language model decides a review's score. Use a rule-based grader."
    if all(check.guard for check in case.checks):
        yield "it has no check that doing nothing would fail. Add one."
    if case.holdout or case.should_trigger is False:
        yield "a review's task is open, and one that the skill is for. Remove holdout and should_trigger."


def _names(suite: Suite) -> list[str]:
    tested = [each.skill for each in suite.skills if each.tested]
    return list(dict.fromkeys(name for skill in tested for name in (skill.name, skill.install_name)))


def _invocation(text: str, names: list[str]) -> str | None:
    patterns = [r"(?<![\w-])SKILL\.md\b"]
    for name in names:
        quoted = rf"[\"'`\u201c\u2018*]*{_spellings(name)}[\"'`\u201d\u2019*]*"
        patterns += [
            # A path, a file's name or an HTTP route is no command.
            rf"(?<![\w./~:<)-])(?<!GET )(?<!PUT )(?<!POST )[/$]([\w-]+:)?{re.escape(name)}(?![\w/-]|[.?]\w)",
            rf"(?<![A-Za-z0-9]){quoted}[\s-]*(skill\b|技能)",
            rf"(\bskill(\s+(called|named)|:)|\b(the|your|use)\s+skill)\s+{quoted}(?![\w-])",
            rf"\.(agents|codex|claude)/skills/{re.escape(name)}\b",
        ]
    # Chinese has no spaces, so its characters must not count as part of a word.
    found = re.search("|".join(patterns), text, re.IGNORECASE | re.ASCII)
    return found[0] if found else None


def _spellings(name: str) -> str:
    return r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", name)))


def _messages(case: Case) -> Iterator[str]:
    yield case.prompt
    waiting: list[Any] = [case.dialogue.model_dump()] if case.dialogue else []
    for part in waiting:
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict | list | tuple):
            waiting += part.values() if isinstance(part, dict) else part
