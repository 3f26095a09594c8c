"""Opens a suite's files. A case file gives one case, and evals.json or a trigger set gives many."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evalcore.parsing.section import Source
from evalcore.parsing.yaml_source import Map, SourceError
from evalcore.records.finding import Finding
from evalcore.suite.documents import is_native, read_document
from evalcore.wording import quote

# The translation is imported only for a file that needs it.
if TYPE_CHECKING:
    from evalcore.suite.evals_json import Translation
    from evalcore.suite.evals_json.values import Notes


class SuiteFiles:
    def __init__(self, root: Path, *, check_files: bool) -> None:
        self._root, self._check_files = root, check_files
        self._sources: list[Source] = []
        self._notes: dict[int, Notes] = {}

    def open_entry(self, path: Path, engine: str) -> tuple[Source | None, list[Source]]:
        """The entry, if it can be read, and the cases that the same file holds."""
        source, content = self._open(path)
        if content is None or isinstance(content, Map):
            return (None if content is None else source), []
        from evalcore.suite.evals_json import entry_document

        source.document, source.translated = entry_document(content, engine, [path.name]), True
        return source, self._cases_in(path, content)

    def open_cases(self, path: Path) -> list[Source]:
        source, content = self._open(path)
        if content is None:
            return []
        return [source] if isinstance(content, Map) else self._cases_in(path, content)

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
        try:
            document = read_document(path)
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

    def _cases_in(self, path: Path, translation: "Translation") -> list[Source]:
        sources = [self._source(path, document, translated=True) for document, _ in translation.cases]
        for source, (document, notes) in zip(sources, translation.cases, strict=True):
            self._notes[id(source)], source.partial = notes, bool(notes.refusals)
            # Whatever hides a held-out case from an editing agent goes by its file.
            if "holdout" in document:
                notes.refuse(document.line, "A held-out case needs a file of its own. Use: skilltrial import")
        return sources

    def _source(self, path: Path, document: Map, *, translated: bool = False) -> Source:
        self._sources.append(Source(path, document, self._root if self._check_files else None, translated=translated))
        return self._sources[-1]
