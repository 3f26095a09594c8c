"""Writes reports into a folder. Each writer is imported when it is used, so that a run waits for no other.

result.json, report.json, report.xml and eval_metadata.json are the record of the whole run, held-out cases included.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.summary import Summary
from evalcore.runs.summary import summarise
from evalcore.store.atomic import write_atomically
from evalcore.store.checksum import with_checksum
from evalcore.store.outputs import json_text, write_json
from evalcore.store.results import Results
from evalcore.suite.held_out import held_out_today
from evalcore.suite.model import Suite
from evalcore.wording import printable, suggest


def _json(results: Results, summary: Summary) -> bytes:
    from evalcore.reports.json_files import result_document

    return with_checksum(json_text(result_document(results.reveal_held_out(), summary)))


def _junit(results: Results, summary: Summary) -> str:
    from evalcore.reports import junit

    return junit.render(results.reveal_held_out(), summary)


def _markdown(results: Results, summary: Summary) -> str:
    from evalcore.reports import markdown

    return markdown.render(results, summary)


_PLAIN_FORMATS: dict[str, tuple[str, Callable[[Results, Summary], str | bytes]]] = {
    "json": ("report.json", _json),
    "junit": ("report.xml", _junit),
    "markdown": ("report.md", _markdown),
}
FORMATS = (*_PLAIN_FORMATS, "html")
# Reading each trial's evidence is what takes a page its time, and every run waits for its page.
TRIALS_OF_AN_UNASKED_PAGE = 200


def formats_of(suite: Suite, asked: Sequence[str]) -> list[str]:
    wanted = asked or suite.settings.report.formats
    check_formats(wanted)
    return list(wanted)


def check_formats(formats: Sequence[str]) -> None:
    for name in formats:
        if name not in FORMATS:
            raise SkilltrialError(f'There is no format "{name}". {suggest(name, FORMATS)}')


def _write_run_files(folder: Path, results: Results, summary: Summary) -> None:
    """Writes the files that every run has."""
    from evalcore.reports.json_files import benchmark_document, case_metadata

    write_atomically(folder / "result.json", _json(results, summary))
    write_json(folder / "benchmark.json", benchmark_document(results, summary))
    write_atomically(folder / "benchmark.md", _markdown(results, summary))
    for case_id, metadata in case_metadata(results.reveal_held_out()).items():
        write_json(folder / case_id / "eval_metadata.json", metadata)


def write_formats(folder: Path, results: Results, summary: Summary, formats: Iterable[str]) -> list[Path]:
    """Writes all of these formats but html, which has `write_html`."""
    written = []
    for name, render in (_PLAIN_FORMATS[each] for each in dict.fromkeys(formats) if each != "html"):
        write_atomically(folder / name, render(results, summary))
        written.append(folder / name)
    return written


def with_todays_holdout(results: Results, summary: Summary) -> tuple[Results, Summary]:
    """A stored run for a reader: the cases that have been held out since it ran are hidden too."""
    shown = results.hold_out(held_out_today(results.run))
    return shown, summarise(shown) if len(shown.cases) < len(results.cases) else summary


def write_html(
    folder: Path,
    results: Results,
    summary: Summary,
    most_trials: int | None = None,
    *,
    show_holdout: bool = False,
    name: str | None = None,
) -> Path:
    from evalcore.reports.html.run_report import render
    from evalcore.reports.page import RUN_PAGE, saved

    if not show_holdout:
        results, summary = with_todays_holdout(results, summary)
    html = render(results, summary, results.reveal_held_out() if show_holdout else results, most_trials)
    return saved(folder / (name or RUN_PAGE), html)


def report_writer(
    formats: Sequence[str] = (), *, page: bool = True
) -> Callable[[Results, Summary, list[str]], Summary]:
    """For `Run.execute`. It writes the files that every run has, those of `formats`, and the run's page."""
    return partial(_write_at_end_of_run, formats, page or "html" in formats)


def _write_at_end_of_run(
    formats: Sequence[str], page: bool, results: Results, summary: Summary, notes: list[str]
) -> Summary:
    from evalcore.reports.page import RUN_PAGE, with_page

    folder = results.folder
    assert folder

    def write_results(summary: Summary) -> None:
        _write_run_files(folder, results, summary)
        write_formats(folder, results, summary, formats)

    # Before the page, which must not take their room on a disk that is nearly full.
    write_results(summary.replace(page=printable(str(folder / RUN_PAGE))) if page else summary)
    if not page:
        return summary
    way_on = f'To try again: skilltrial report "{folder}" --format html'
    most_trials = None if "html" in formats else TRIALS_OF_AN_UNASKED_PAGE
    summary = with_page(summary, lambda: write_html(folder, results, summary, most_trials), way_on)
    if summary.page is None:
        with suppress(OSError):
            write_results(summary)
    return summary
