"""`import`: write evals.json, a trigger set or the cases of `claude plugin eval` out as a YAML suite."""

import os
from pathlib import Path

from evalcore.engines import choose_engine
from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import Map, as_json
from evalcore.records.base import Record
from evalcore.records.finding import Finding, findings_error
from evalcore.skill.plugin import is_plugin
from evalcore.suite.case_text import case_source
from evalcore.suite.documents import case_files_in, read_document
from evalcore.suite.evals_json import Translation, entry_document, once_each, translate
from evalcore.suite.evals_json.values import Notes
from evalcore.suite.held_out import conceal, held_out_files
from evalcore.suite.locate import ENTRY_NAMES, Location, locate, root_above
from evalcore.suite.model import Suite
from evalcore.suite.plugin_eval.layout import holds_cases
from evalcore.suite.reader import read_suite
from evalcore.wording import listing

_UNFIT = (
    "This case lacks what could not be imported, so it is not in the suite. Complete it, then list it in cases.files."
)


class ImportResult(Record, frozen=True):
    """`warnings` name what was not carried over, or not as written."""

    suite: str
    cases: int
    created: tuple[str, ...]
    warnings: tuple[Finding, ...]


def import_suite(file: str | Path, output: str | Path | None = None, engine: str | None = None) -> ImportResult:
    """Writes eval.yaml and cases/ into `output`, by default the skill's evals folder. Never overwrites a file."""
    location = locate(file)
    suite = _readable(location)
    folder = Path(os.path.abspath(os.path.expanduser(output))) if output else _usual_folder(suite)
    entry = folder / ENTRY_NAMES[0]
    root = root_above(entry)
    translations = _translations(suite, root)
    cases = [case for translation in translations for case in translation.cases]
    files = {folder / "cases" / f"{case['id']}.yaml": _case_text(case, notes) for case, notes in cases}
    # Without its history, a plugin or a grader, such a case would measure something else.
    unfit = [path for path, (_, notes) in zip(files, cases, strict=False) if notes.refusals and holds_cases(suite.file)]
    elsewhere = root != suite.root and _is_skill_or_plugin(suite.root)
    settings = entry_document(
        any(translation.has_baseline for translation in translations),
        choose_engine(engine),
        [os.path.relpath(path, root) for path in files if path not in unfit],
        os.path.relpath(suite.root, root) if elsewhere else None,
        repeats=translations[0].repeats,
        claude_model=translations[0].claude_model,
    )
    files[entry] = case_source(as_json(settings), "\n")
    if taken := [str(path) for path in (*files, folder / ENTRY_NAMES[1]) if os.path.lexists(path)]:
        raise SkilltrialError(f"Nothing is overwritten, and these exist: {listing(taken, 3)}. Give another --output.")
    _write_all(files)
    warnings = [
        *(each for translation in translations for each in _left_behind(translation)),
        *(Finding(severity="warning", file=str(path), line=1, message=_UNFIT) for path in unfit),
        *_unmet(Location(root, entry)),
    ]
    return ImportResult(suite=str(entry), cases=len(cases), created=tuple(map(str, files)), warnings=tuple(warnings))


def _readable(location: Location) -> Suite:
    loaded = read_suite(location, check_files=False)
    if loaded.partial and not loaded.partial.translated:
        raise SkilltrialError(
            f"{location.entry} needs no import. Give the path of evals.json or of a trigger set, "
            "or a folder with cases of `claude plugin eval`."
        )
    if loaded.suite is None:
        raise findings_error("Nothing was imported", loaded.errors)
    if not loaded.suite.cases:
        raise SkilltrialError(f"{location.entry} has no cases, so there is nothing to import.")
    return loaded.suite


def _translations(suite: Suite, root: Path) -> list[Translation]:
    if holds_cases(suite.file):
        from evalcore.suite.plugin_eval import translation as plugin_eval

        return [plugin_eval.translate(suite.file, root)]
    sources = case_files_in(suite.file) if suite.file.is_dir() else [suite.file]
    return [translate(source, read_document(source), suite.root, root) for source in sources]


def _is_skill_or_plugin(folder: Path) -> bool:
    return (folder / "SKILL.md").is_file() or is_plugin(folder)


def _usual_folder(suite: Suite) -> Path:
    return suite.root / "evals" if _is_skill_or_plugin(suite.root) else suite.file.parent


def _case_text(case: Map, notes: Notes) -> bytes:
    lost = [ascii(f"{Path(each.file).name}:{each.line}: {each.message}")[1:-1] for each in notes.refusals]
    return "".join(f"# Not imported: {each}\n" for each in lost).encode() + case_source(as_json(case), "\n")


def _write_all(files: dict[Path, bytes]) -> None:
    created: list[Path] = []
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as opened:
                created.append(path)
                opened.write(content)
    except OSError:
        for path in created:
            path.unlink()
        raise


def _left_behind(translation: Translation) -> list[Finding]:
    whole = Notes(translation.notes.file, list(translation.notes.findings))
    for key, line in translation.remarks.items():
        whole.add("warning", line, f'"{key}" was not imported. It is only for readers.')
    for _, notes in translation.cases:
        whole.findings += notes.findings
        for each in notes.refusals:
            whole.findings.append(each.replace(severity="warning", message=f"Not imported: {each.message}"))
    return sorted(once_each(whole.findings), key=lambda finding: (finding.file, finding.line))


def _unmet(location: Location) -> list[Finding]:
    """What would stop a run of the new suite, such as an input file that does not exist."""
    loaded = read_suite(location)
    on_the_entry = [finding for finding in loaded.findings if finding.file == str(location.entry)]
    errors = conceal([*loaded.errors, *on_the_entry], held_out_files(location))
    return [finding.replace(severity="warning") for finding in errors]
