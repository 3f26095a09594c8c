"""Reads an entry file and its case files. It starts nothing, and reports every problem at once."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evalcore.checks.check import KINDS, Rule
from evalcore.errors import SkilltrialError
from evalcore.parsing import globs
from evalcore.parsing.fields import missing_path
from evalcore.parsing.section import Source, parse
from evalcore.parsing.yaml_source import Map, SourceError
from evalcore.records.finding import Finding
from evalcore.skill.document import read_skill
from evalcore.skill.plugin import is_plugin
from evalcore.suite.case_file import CaseFile
from evalcore.suite.cases import id_problem, resolve_case
from evalcore.suite.documents import case_files_in, is_native, read_document, refuse_other_tools
from evalcore.suite.entry_file import EntryFile, report_idle_settings
from evalcore.suite.locate import Location, json_suites_in, locate
from evalcore.suite.model import Case, Loaded, Suite, SuiteSkill
from evalcore.suite.plugin_eval.layout import eval_folder, holds_cases
from evalcore.suite.skills import resolve_skills
from evalcore.wording import listing, quote

if TYPE_CHECKING:
    from evalcore.suite.evals_json import Translation
    from evalcore.suite.evals_json.values import Notes


def read_suite(
    location: Location,
    *,
    wanted: Callable[[str], bool] = lambda _: True,
    check_files: bool = True,
    engine: str = "claude_code",
    reviewed: tuple[Path, Path] | None = None,
) -> Loaded:
    """Only the `wanted` cases are checked. Without `check_files`, fixtures, scripts and skills need not exist.

    `engine` is for evals.json and trigger sets, which name none. `reviewed` is a skill's folder and a copy of it,
    which is then the one on trial.
    """
    files = SuiteFiles(location.root, check_files=check_files)
    entry, case_sources = files.open_entry(location.require_entry(), engine)
    if entry is None:
        return Loaded(None, files.findings())
    if "input" in entry.document and "cases" not in entry.document:
        fix = "Give the skill's folder. To run only this case, add --include-case-name with its id."
        entry.report("error", 1, f"This is a case, not a suite's entry file. {fix}")
        return Loaded(None, files.findings())
    names_engine = "engine" in entry.document
    if reviewed or "review" in entry.document:
        entry.document.setdefault("engine", {"name": "codex"})
        if isinstance(environment := entry.document.setdefault("environment", {}), dict):
            environment.setdefault("type", "auto")
    settings = parse(EntryFile, entry)
    if not entry.translated:
        case_sources = [source for path in _case_paths(entry, location.root) for source in files.open_cases(path)]
    identified = list(_with_ids(case_sources))
    chosen = [(source, case_id) for source, case_id in identified if wanted(case_id)]
    cases = [_case(source, case_id, settings) for source, case_id in chosen]
    if settings is None:
        return Loaded(None, files.findings())
    report_idle_settings(entry, settings)
    if settings.command_mocks:
        from evalcore.suite.command_mocks import report_mocks

        report_mocks(entry, settings.command_mocks)
    _report_passed_over(entry, location.root, {case_id for _, case_id in identified}, case_sources)
    skills = resolve_skills(entry, settings, location.root, reviewed) if check_files else ()
    if any(map(_has_to_do_with_a_plugin, skills)):
        from evalcore.suite.plugins import with_plugins

        prompts = [text for source in case_sources for text in _texts_in(source.document.get("input"))]
        skills = with_plugins(entry, skills, prompts, files_of_suite_in)
    notes, refusals = files.notes_on([source for source, _ in chosen])
    findings = (*files.findings(), *notes)
    suite = Suite(
        root=location.root,
        file=entry.path,
        settings=settings,
        skills=skills,
        cases=tuple(case for case in cases if case),
        answer_files=frozenset((*_answer_files([entry, *case_sources], location.root), *files.answer_files)),
        all_case_ids=frozenset(case_id for _, case_id in identified),
        document=entry.document,
        translated=entry.translated,
        names_engine=names_engine,
        mock_fixtures=frozenset(
            (location.root / path).resolve()
            for each in (entry, *case_sources)
            for path in _mock_fixtures(each.document)
        ),
        hidden_tests=frozenset(
            (location.root / path).resolve() for each in (entry, *case_sources) for path in _named_tests(each.document)
        ),
    )
    return Loaded(
        suite=None if any(finding.severity == "error" for finding in findings) else suite,
        findings=findings,
        unsupported=tuple(refusals),
        skill_folders=tuple(each.skill.folder for each in skills if not (each.is_plugin or each.neighbour)),
        partial=suite,
    )


def _has_to_do_with_a_plugin(each: SuiteSkill) -> bool:
    real = each.skill.folder.resolve()
    return "CLAUDE_PLUGIN_" in each.skill.body or any(map(is_plugin, (real, *real.parents)))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def files_of_suite_in(folder: Path) -> Iterator[Path]:
    """Of a plugin, or of one of its skills. A file that the skill speaks of is the skill's."""
    yield from (folder / "evals", eval_folder(folder))
    with suppress(SkilltrialError):
        location = locate(folder)
        yield from filter(None, (location.entry, *location.trigger_sets))
        if suite := read_suite(location, check_files=False).partial:
            body = read_skill(folder).body if (folder / "SKILL.md").is_file() else ""
            yield from (suite.own_path, *suite.hidden_tests)
            yield from (file for file in suite.answer_files if file.name not in body)


def _report_passed_over(entry: Source, root: Path, ids: set[str], sources: list[Source]) -> None:
    """A file that was imported has the suite's own ids, and is not named."""
    used = {entry.path, *(source.path for source in sources)}
    for file in [file for file in json_suites_in(entry.path.parent) if file not in used and entry.path.is_file()]:
        cases = SuiteFiles(root, check_files=False).open_cases(file)
        if any(str(case.document.get("id")) not in ids for case in cases):
            entry.report(
                "warning", 1, f"{file.name} is not part of this suite. Give its path, or list it in cases.files."
            )
    folder = eval_folder(root)
    if not entry.path.is_relative_to(root) or holds_cases(entry.path) or not holds_cases(folder):
        return
    cases = SuiteFiles(root, check_files=False).open_cases(folder)
    if left := [case for case in cases if str(case.document.get("id")) not in ids]:
        # To list the whole folder would double the cases that were imported.
        paths = [folder] if len(left) == len(cases) else [case.path.parent for case in left]
        named = listing(os.path.relpath(path, root) for path in paths)
        entry.report(
            "warning",
            1,
            f"The cases of `claude plugin eval` in {named} are not part of this suite. To run them, give their path, "
            f"or list {named} in an eval.yaml's cases.files.",
        )


def _case(source: Source, case_id: str, settings: EntryFile | None) -> Case | None:
    written = parse(CaseFile, source)
    if written is None or settings is None:
        return None
    return resolve_case(source, case_id, written, settings)


def _case_paths(entry: Source, root: Path) -> list[Path]:
    """Read from the document, not the model, so that a mistake elsewhere in the entry file hides no case's."""
    section = entry.document.get("cases")
    listed = section.get("files") if isinstance(section, dict) else None
    if listed == []:
        entry.report("error", ("cases", "files"), "cases.files is empty. List a case file, or evals/cases/*.yaml.")
    paths: list[Path] = []
    named: set[Path] = set()
    for index, item in enumerate(listed if isinstance(listed, list) else []):
        if not isinstance(item, str) or not item.strip():
            continue
        where, path = ("cases", "files", index), Path(os.path.normpath(root / item))
        if globs.is_glob(item) and not os.path.isfile(path):
            found = [file for file in globs.find_files(root, item) if _could_be_a_case(file, entry.path)]
            if not found:
                entry.report("error", where, f'No file matches "{item}". Patterns start at {root}.')
            paths += found
        elif problem := missing_path(root, item, "case file", _holds_cases):
            entry.report("error", where, f"cases.files[{index}]: {problem}")
        elif path in named:
            entry.report("error", where, f'"{item}" is listed twice. To run it more often, set cases.repeats.')
        else:
            named.add(path)
            paths.append(path)
    _report_other_suffix(entry, root, listed if isinstance(listed, list) else [], set(paths))
    return list(dict.fromkeys(paths))


def _holds_cases(path: Path) -> bool:
    return os.path.isfile(path) or bool(case_files_in(path)) or holds_cases(path)


def _report_other_suffix(entry: Source, root: Path, listed: list[object], found: set[Path]) -> None:
    """A case that was saved as .yml beside those of a pattern for .yaml, or the reverse, would be left out unseen."""
    for index, item in enumerate(listed):
        if isinstance(item, str) and (folder := re.fullmatch(r"(.*)\*\.ya?ml", item)):
            files = globs.find_files(root, f"{folder[1]}*.{{yaml,yml}}")
            if missed := [file.name for file in files if file not in found and _could_be_a_case(file, entry.path)]:
                message = f'"{item}" leaves out {listing(missed)}. To run it, rename or list the file.'
                entry.report("warning", ("cases", "files", index), message)


def _could_be_a_case(file: Path, entry: Path) -> bool:
    # Editors and macOS archives leave files such as ".#a.yaml" and "._a.yaml".
    return file != entry and not file.name.startswith(".")


def _with_ids(sources: list[Source]) -> Iterator[tuple[Source, str]]:
    owners: dict[str, Source] = {}
    for source in sources:
        given = source.document.get("id")
        case_id = str(given) if isinstance(given, str) and given else source.path.stem
        # An id names a folder, and some disks tell neither letter case nor forms of an accent apart.
        folded = unicodedata.normalize("NFC", case_id).casefold()
        if problem := id_problem(case_id):
            source.report("error", ("id",), problem)
        elif (owner := owners.setdefault(folded, source)) is not source:
            place = f"the case on line {owner.document.line}" if owner.path == source.path else owner.path.name
            source.report("error", ("id",), f'The id "{case_id}" is taken by {place}. Choose another.')
        yield source, case_id


def _answer_files(sources: list[Source], root: Path) -> Iterator[Path]:
    """Read from the documents, since the cases that were not selected have answers too."""
    rules = [name for name, kind in KINDS.items() if issubclass(kind, Rule) and kind.names_file()]
    keys = ["script_path", "config_ref", "setup_script", *rules]
    for source in sources:
        if not os.path.isdir(source.path):
            yield source.path
        yield from (root / path for path in _tool_folders(source.document))
        yield from (root / path for path in _named_answers(source.document, keys))
        yield from (root / path for path in _named_tests(source.document))
        yield from (root / path for path in _mock_fixtures(source.document))


def _mock_fixtures(document: Map) -> Iterator[str]:
    return _named_answers(document.get("command_mocks"), ["fixture"])


def _tool_folders(document: Map) -> Iterator[str]:
    match document.get("mcp"):
        case {"servers": [*servers]}:
            for server in servers:
                yield from _texts_in(server.get("tool_folders") if isinstance(server, dict) else None)


def _named_tests(document: Map) -> Iterator[str]:
    members = document.get("judges")
    for judge in [document.get("judge"), *(members if isinstance(members, list) else [])]:
        if isinstance(judge, dict) and isinstance(files := judge.get("test_files"), list):
            yield from (path for path in files if isinstance(path, str) and path)


def _named_answers(value: object, keys: Sequence[str]) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (path for key in keys if isinstance(path := value.get(key), str) and path)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _named_answers(item, keys)


class SuiteFiles:
    def __init__(self, root: Path, *, check_files: bool) -> None:
        self._root, self._check_files = root, check_files
        self._sources: list[Source] = []
        self._notes: dict[int, Notes] = {}
        self.answer_files: list[Path] = []

    def open_entry(self, path: Path, engine: str) -> tuple[Source | None, list[Source]]:
        """The entry, if it can be read, and the cases that the same file holds."""
        if path.is_dir() and not holds_cases(path):
            from evalcore.suite.evals_json import entry_document

            cases = self.open_cases(path)
            graded = any(case.document["tag"] != "trigger" for case in cases if case.translated)
            return self._source(path, entry_document(graded, engine, [path.name]), translated=True), cases
        source, content = self._open(path)
        if content is None or isinstance(content, Map):
            return (None if content is None else source), []
        from evalcore.suite.evals_json import entry_document

        source.document, source.translated = (
            entry_document(
                content.has_baseline, engine, [path.name], repeats=content.repeats, claude_model=content.claude_model
            ),
            True,
        )
        return source, self._cases_in(content)

    def open_cases(self, path: Path) -> list[Source]:
        if path.is_dir() and not holds_cases(path):
            return [source for file in case_files_in(path) for source in self.open_cases(file)]
        source, content = self._open(path)
        if content is None:
            return []
        return [source] if isinstance(content, Map) else self._cases_in(content)

    def findings(self) -> tuple[Finding, ...]:
        by_line = (sorted(source.findings, key=lambda found: found.line) for source in self._sources)
        return tuple(dict.fromkeys(finding for findings in by_line for finding in findings))

    def notes_on(self, cases: Sequence[Source]) -> tuple[list[Finding], list[Finding]]:
        """What the translation has to say of these cases, and what it refused in them."""
        if not (notes := [self._notes[id(source)] for source in cases if source.translated]):
            return [], []
        from evalcore.suite.evals_json import once_each

        refusals = [finding for each in notes for finding in each.refusals]
        return once_each(finding for each in notes for finding in each.findings), refusals

    def _open(self, path: Path) -> tuple[Source, "Map | Translation | None"]:
        source = self._source(path, Map(1))
        if holds_cases(path):
            from evalcore.suite.plugin_eval import translation as plugin_eval

            return source, plugin_eval.translate(path, self._root)
        try:
            document = read_document(path)
            refuse_other_tools(document)
            if not (isinstance(document, Map) and is_native(path, document)):
                from evalcore.suite.evals_json import translate

                translation = translate(path, document, self._root)
                source.findings += translation.notes.findings
                return source, translation
        except SourceError as error:
            source.report("error", error.line, str(error))
            return source, None
        source.document = document
        for line, text in document.cut.items():
            source.report("warning", line, f"YAML drops {quote(text, 40)} as a comment. To keep it, quote the value.")
        return source, document

    def _cases_in(self, translation: "Translation") -> list[Source]:
        self.answer_files += translation.answer_files
        sources = [self._source(notes.file, document, translated=True) for document, notes in translation.cases]
        for source, (document, notes) in zip(sources, translation.cases, strict=True):
            self._notes[id(source)], source.partial = notes, bool(notes.refusals) or notes.has_errors
            source.how_to_grade = notes.how_to_grade
            # Whatever hides a held-out case from an editing agent goes by its file.
            if "holdout" in document:
                notes.refuse(document.line, "A held-out case needs a file of its own. Use: skilltrial import")
        return sources

    def _source(self, path: Path, document: Map, *, translated: bool = False) -> Source:
        self._sources.append(Source(path, document, self._root if self._check_files else None, translated=translated))
        return self._sources[-1]
