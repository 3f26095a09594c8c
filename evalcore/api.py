"""The library's functions that take more than a path. Each returns what its command prints with `--json`."""

from collections.abc import Sequence
from pathlib import Path

from evalcore.commands import report as reporting
from evalcore.commands import run as many
from evalcore.events import Progress
from evalcore.records.summary import Summary
from evalcore.runs import regrade as regrading
from evalcore.runs.options import RunOptions


def run(skill: many.Skills = None, options: RunOptions | None = None, *, progress: Progress | None = None) -> Summary:
    """Run a skill's suite. Blocks, and starts its own event loop: from async code, call it in a thread.

    With a list of skills, or several `engines` or `iterations`, the summary is a `Batch`.
    """
    return many.run(skill, options or RunOptions(), progress or Progress())[1]


def regrade(
    skill: str | Path | None = None,
    *,
    run_id: str | None = None,
    output_dir: str | Path | None = None,
    formats: Sequence[str] = (),
    progress: Progress | None = None,
) -> Summary:
    """Grade the latest run's evidence by today's checks, as a new run."""
    return regrading.regrade(skill, output_dir, formats, progress or Progress(), run_id)[1]


def report(
    path: str | Path | None = None,
    *,
    formats: Sequence[str] = (),
    output_dir: str | Path | None = None,
    show_holdout: bool = False,
) -> Summary:
    """Write a stored run in the given formats."""
    return reporting.report(path, formats, output_dir, show_holdout=show_holdout)[1]
