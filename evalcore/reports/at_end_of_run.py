"""The reports that a run writes into its folder as it ends."""

from collections.abc import Sequence
from functools import partial

from evalcore.records.summary import Summary
from evalcore.reports.files import write_formats, write_html, write_run_files
from evalcore.runs.run import WriteReports
from evalcore.store.results import Results
from evalcore.suite.held_out import held_out_today
from evalcore.wording import printable


def report_writer(formats: Sequence[str] = ()) -> WriteReports:
    """It writes the files that every run has, and those of `formats`."""
    return partial(_write, formats)


def _write(formats: Sequence[str], results: Results, summary: Summary, notes: list[str]) -> Summary:
    folder = results.folder
    assert folder
    write_run_files(folder, results, summary)
    write_formats(folder, results, summary, formats)
    if "html" not in formats:
        return summary
    # The page reads whatever the agents left, and no surprise in that may fail a run that has been paid for.
    try:
        file = write_html(folder, results, summary, held_out=held_out_today(results.run))
    except Exception as error:
        warning = (
            f"report.html could not be written ({type(error).__name__}: {error}). The run is stored. "
            f'To try again: skilltrial report "{folder}" --format html'
        )
        return summary.replace(warnings=(*summary.warnings, printable(warning)))
    notes.append(printable(f"Wrote {file}"))
    return summary
