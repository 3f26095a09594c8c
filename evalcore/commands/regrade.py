"""`regrade`: grade a stored run by today's checks."""

from collections.abc import Sequence
from pathlib import Path

from evalcore.events import Progress
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.summary import Summary
from evalcore.reports.files import check_formats, formats_of, report_writer
from evalcore.runs.regrade import planned_regrade
from evalcore.runs.run import RunOutcome


def regrade(
    skill: str | Path | None = None,
    *,
    run_id: str | None = None,
    output_dir: str | Path | None = None,
    formats: Sequence[str] = (),
    progress: Progress | None = None,
) -> Summary:
    """Grade the latest run's evidence by today's checks, as a new run."""
    return regrade_run(skill, run_id, output_dir, formats, progress or Progress()).summary


def regrade_run(
    skill: str | Path | None,
    run_id: str | None,
    output_dir: str | Path | None,
    formats: Sequence[str],
    progress: Progress,
) -> RunOutcome:
    """`regrade`, with the trials that the terminal's report needs."""
    check_formats(formats)
    locate_after_patches(skill, output_dir)
    with planned_regrade(skill, output_dir, run_id, progress) as run:
        return run.execute_alone(progress, write_reports=report_writer(formats_of(run.suite, formats)))
