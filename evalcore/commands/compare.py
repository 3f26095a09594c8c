"""`compare`: later runs against a first one, with gates for CI."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.reports.compare import Comparison, compare_runs, stored_results
from evalcore.reports.page import saved, with_page
from evalcore.store.cache import cache_folder


def compare(
    paths: Sequence[str | Path],
    *,
    baseline_label: str | None = None,
    candidate_labels: Sequence[str] = (),
    fail_on_regression: bool = False,
    max_token_increase_percent: float | None = None,
) -> Comparison:
    """Each path is a result.json or a run's folder."""
    if len(paths) < 2:
        raise SkilltrialError("Name at least two runs: the baseline first, then those to compare with it.")
    if len(candidate_labels) >= len(paths):
        raise SkilltrialError("There are more candidate labels than candidates. Give at most one for each.")
    comparison = compare_runs(
        _absolute(paths),
        [baseline_label, *candidate_labels],
        fail_on_regression=fail_on_regression,
        max_token_increase_percent=max_token_increase_percent,
    )
    return with_page(comparison, lambda: saved(_page_file(_absolute(paths)), comparison_page(comparison, paths)))


def comparison_page(comparison: Comparison, paths: Sequence[str | Path]) -> str:
    """`paths` are those that were compared."""
    from evalcore.reports.html.comparison import as_html

    return as_html(comparison, [stored_results(path) for path in _absolute(paths)])


def _page_file(paths: Sequence[Path]) -> Path:
    """In the last run's folder. A result file that lies anywhere else is the user's, and gets nothing beside it."""
    last = paths[-1] if paths[-1].is_dir() else paths[-1].parent
    folder = last if (last / "run.json").is_file() else cache_folder(os.environ) / "comparisons"
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()
    return folder / f"comparison-{digest[:8]}.html"


def _absolute(paths: Sequence[str | Path]) -> list[Path]:
    return [Path(path).expanduser().absolute() for path in paths]
