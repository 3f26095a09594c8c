"""`report`: show a stored run again, and write it in other formats."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.summary import Summary
from evalcore.reports.files import check_formats, write_formats, write_html
from evalcore.reports.page import ABLATION_PAGE, RUN_PAGE, edit_page, latest_page, with_page
from evalcore.runs.summary import summarise
from evalcore.store.jobs import store_of_source
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.locate import locate
from evalcore.wording import printable

# A full or read-only store is no reason to withhold the figures.
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)
# A run has given the path of its own page to whoever started it, who may be the agent that edits the skill.
_WITH_HELD_OUT = "report-with-held-out.html"


def report(
    path: str | Path | None = None,
    *,
    formats: Sequence[str] = (),
    output_dir: str | Path | None = None,
    show_holdout: bool = False,
) -> Summary:
    """Write a stored run in the given formats.

    `path` is a run's folder or a file in it, or a skill, a suite or a store, for the latest run.
    """
    return report_run(path, formats, output_dir, show_holdout=show_holdout)[1]


def report_run(
    path: str | Path | None, formats: Sequence[str], output_dir: str | Path | None, *, show_holdout: bool = False
) -> tuple[Results, Summary, list[Path]]:
    """`report`, with the trials and the files that it wrote."""
    check_formats(formats)
    run = _find_run(path, output_dir)
    results = Results.of(run)
    summary = summarise(results)
    if run.is_cleaned:
        cleaned = "This run's evidence was cleaned, and only its figures and answers are left."
        summary = summary.replace(warnings=(*summary.warnings, cleaned))
    if regrade := Store(run.path.parent).partial_regrade_of(run):
        lacking = (
            f"{regrade.id}, a regrade of this run, lacks some of its trials, so these are the run's own grades. "
            "To grade them all by today's checks: skilltrial regrade"
        )
        summary = summary.replace(warnings=(*summary.warnings, lacking))
    folder = Path(output_dir).expanduser().absolute() if output_dir else run.path
    written: list[Path] = []
    page = None
    as_it_ended = summary.replace(page=printable(str(run.path / RUN_PAGE)))
    try:
        for name in dict.fromkeys(formats or ["json"]):
            if name == "html":
                page = write_html(folder, results, summary, show_holdout=show_holdout)
                written.append(page)
            else:
                written += write_formats(folder, results, as_it_ended, [name])
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        warning = (
            f"{'Not every report' if written else 'No report'} could be written to {folder}: {error.strerror}. "
            "Choose another folder with --output-dir."
        )
        summary = summary.replace(warnings=(*summary.warnings, printable(warning)))
        return results, summary.replace(page=page and printable(str(page))), written
    if page:
        return results, summary.replace(page=printable(str(page))), written
    # Not in --output-dir, where a report.html may be the user's own.
    name = _WITH_HELD_OUT if show_holdout else RUN_PAGE
    write = partial(write_html, run.path, results, summary, show_holdout=show_holdout, name=name)
    return results, with_page(summary, write, "To write it to --output-dir, add --format html."), written


def page_of_other_job(path: str | Path | None, output_dir: str | Path | None) -> Path | None:
    """The page that `path` stands for, unless that is a run's report, which `report` writes anew.

    A skill, a store, a review or a library's first source stands for the page that was written last.
    """
    given = Path(path or ".").expanduser().absolute()
    if given.is_file() and given.suffix == ".html":
        return given
    if (given / "run.json").is_file():
        edit_id = RunFolder.open(given).record.edit_id
        own = edit_page(given.parent, edit_id) if edit_id else given / ABLATION_PAGE
        return own if own.is_file() else None
    folders = [given, store_of_source(str(path or "."), output_dir).root]
    with suppress(SkilltrialError):
        folders.append(Store.of_skill(locate(path).root, output_dir).root)
    page = latest_page(*folders)
    return page if page and page.name != RUN_PAGE else None


def _find_run(path: str | Path | None, output_dir: str | Path | None) -> RunFolder:
    given = Path(path or ".").expanduser().absolute()
    folder = given.parent if given.is_file() else given
    if (folder / "run.json").is_file() or (given.name == "result.json" and given.is_file()):
        return RunFolder.open(folder)
    runs = Store(given).current_runs() if any(Store(given).run_paths()) else _runs_of_skill(path, output_dir)
    if latest := next(runs, None):
        return latest
    raise SkilltrialError(f"There is no run of {given}. Make one with skilltrial run, or name a run's folder.")


def _runs_of_skill(path: str | Path | None, output_dir: str | Path | None) -> Iterator[RunFolder]:
    location = locate(path)
    names_suite = path and location.entry and location.entry.name == Path(path).name
    suite = os.path.relpath(location.require_entry(), location.root) if names_suite else None
    # Here --output-dir may be only where the reports go, or it may hold the runs of several skills.
    shared = Store.of_skill(location.root, output_dir).current_runs(suite=suite) if output_dir else ()
    yield from (run for run in shared if run.record.is_of(location.root))
    yield from Store.of_skill(location.root).current_runs(suite=suite)
