"""`report`, as the library offers it."""

from collections.abc import Sequence
from pathlib import Path

from evalcore.commands import report as reporting
from evalcore.records.summary import Summary


def report(
    path: str | Path | None = None,
    *,
    formats: Sequence[str] = (),
    output_dir: str | Path | None = None,
    show_holdout: bool = False,
) -> Summary:
    """Write a stored run in the given formats."""
    return reporting.report(path, formats, output_dir, show_holdout=show_holdout)[1]
