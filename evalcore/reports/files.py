"""Writes reports into a folder."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.summary import Summary
from evalcore.reports import benchmark_json, junit, markdown, result_json
from evalcore.store.atomic import write_atomically
from evalcore.store.outputs import json_text, write_json
from evalcore.store.results import Results
from evalcore.suite.model import Suite
from evalcore.wording import suggest

_PLAIN_FORMATS: dict[str, tuple[str, Callable[[Results, Summary], str]]] = {
    "json": ("report.json", lambda results, summary: json_text(result_json.document(results, summary))),
    "junit": ("report.xml", junit.render),
    "markdown": ("report.md", markdown.render),
}
FORMATS = (*_PLAIN_FORMATS, "html")


def write_run_files(folder: Path, results: Results, summary: Summary) -> None:
    """The files that every run has."""
    write_json(folder / "result.json", result_json.document(results, summary))
    write_json(folder / "benchmark.json", benchmark_json.document(results, summary))
    write_atomically(folder / "benchmark.md", markdown.render(results, summary))
    for case_id, metadata in benchmark_json.case_metadata(results).items():
        write_json(folder / case_id / "eval_metadata.json", metadata)


def write_formats(folder: Path, results: Results, summary: Summary, formats: Iterable[str]) -> list[Path]:
    """All but html, which has `write_html`."""
    written = []
    for name, render in (_PLAIN_FORMATS[each] for each in dict.fromkeys(formats) if each != "html"):
        write_atomically(folder / name, render(results, summary))
        written.append(folder / name)
    return written


def write_html(
    folder: Path, results: Results, summary: Summary, *, held_out: Collection[str] = (), show_holdout: bool = False
) -> Path:
    # Most commands write no page, and should not wait for its libraries to load.
    from evalcore.reports.html.run_report import render

    file = folder / "report.html"
    write_atomically(file, render(results, summary, held_out=held_out, show_holdout=show_holdout))
    return file


def formats_of(suite: Suite, asked: Sequence[str]) -> list[str]:
    wanted = asked or suite.settings.report.formats
    check_formats(wanted)
    return list(wanted)


def check_formats(formats: Sequence[str]) -> None:
    for name in formats:
        if name not in FORMATS:
            raise SkilltrialError(f'There is no format "{name}". {suggest(name, FORMATS)}')
