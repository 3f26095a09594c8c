"""`report`: show a stored run again, and write it in other formats."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.summary import Summary
from evalcore.reports.files import check_formats, write_formats, write_html
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.locate import locate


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
    folder = Path(output_dir).expanduser().absolute() if output_dir else run.path
    if folder.is_dir() and not os.access(folder, os.W_OK):
        raise SkilltrialError(f"You may not write reports to {folder}. Choose a folder with --output-dir.")
    written = write_formats(folder, results, summary, formats or ["json"])
    if "html" in formats:
        written.append(write_html(folder, results, summary, show_holdout=show_holdout))
    return results, summary, written


def _find_run(path: str | Path | None, output_dir: str | Path | None) -> RunFolder:
    given = Path(path or ".").expanduser().absolute()
    folder = given.parent if given.is_file() else given
    if (folder / "run.json").is_file() or (given.name == "result.json" and given.is_file()):
        return RunFolder.open(folder)
    runs = Store(given).runs("run", "regrade") if any(Store(given).run_paths()) else _runs_of_skill(path, output_dir)
    if latest := next(runs, None):
        return latest
    raise SkilltrialError(f"There is no run of {given}. Make one with skilltrial run, or name a run's folder.")


def _runs_of_skill(path: str | Path | None, output_dir: str | Path | None) -> Iterator[RunFolder]:
    location = locate(path)
    names_suite = path and location.entry and location.entry.name == Path(path).name
    suite = os.path.relpath(location.require_entry(), location.root) if names_suite else None
    # Here --output-dir may be only where the reports go, or it may hold the runs of several skills.
    shared = Store.of_skill(location.root, output_dir).runs("run", "regrade", suite=suite) if output_dir else ()
    yield from (run for run in shared if run.record.is_of(location.root))
    yield from Store.of_skill(location.root).runs("run", "regrade", suite=suite)
