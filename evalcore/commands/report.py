"""`report`: show a stored run again, and write it in other formats."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.summary import Summary
from evalcore.reports.files import check_formats, write_formats, write_html
from evalcore.run.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today
from evalcore.suite.locate import locate


def report(
    path: str | Path | None, formats: Sequence[str], output_dir: str | Path | None, *, show_holdout: bool = False
) -> tuple[Results, Summary, list[Path]]:
    """`path` is a run's folder or a file in it, or a skill, a suite or a store, for the latest run."""
    check_formats(formats)
    run = _find_run(path, output_dir)
    results = Results.of(run)
    summary = summarise(results)
    if run.is_cleaned:
        cleaned = "This run's evidence was cleaned, and only its figures and answers are left."
        summary = summary.model_copy(update={"warnings": (*summary.warnings, cleaned)})
    folder = Path(output_dir).expanduser().absolute() if output_dir else run.path
    if folder.is_dir() and not os.access(folder, os.W_OK):
        raise SkilltrialError(f"You may not write reports to {folder}. Choose a folder with --output-dir.")
    written = write_formats(folder, results, summary, formats or ["json"])
    if "html" in formats:
        held_out = held_out_today(run.record)
        written.append(write_html(folder, results, summary, held_out=held_out, show_holdout=show_holdout))
    return results, summary, written


def _find_run(path: str | Path | None, output_dir: str | Path | None) -> RunFolder:
    given = Path(path or ".").expanduser().absolute()
    folder = given.parent if given.is_file() else given
    if (folder / "run.json").is_file() or (given.name == "result.json" and given.is_file()):
        return RunFolder.open(folder)
    runs = _runs_in(Store(given)) if any(Store(given).run_paths()) else _runs_of_skill(path, output_dir)
    if latest := next(runs, None):
        return latest
    raise SkilltrialError(f"There is no run of {given}. Make one with skilltrial run, or name a run's folder.")


def _runs_of_skill(path: str | Path | None, output_dir: str | Path | None) -> Iterator[RunFolder]:
    location = locate(path)
    # One --output-dir can hold the runs of several skills.
    shared = _runs_in(Store.of_skill(location.root, output_dir)) if output_dir else ()
    runs = chain((run for run in shared if run.record.is_of(location.root)), _runs_in(Store.of_skill(location.root)))
    if path and location.entry and location.entry.name == Path(path).name:
        return (run for run in runs if run.record.suite == os.path.relpath(location.entry, location.root))
    return runs


def _runs_in(store: Store) -> Iterator[RunFolder]:
    return (run for run in map(RunFolder.open, store.run_paths()) if not run.record.edit_id)
