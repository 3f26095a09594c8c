"""`compare`: later runs against a first one, with gates for CI."""

from collections.abc import Sequence
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.reports.compare import Comparison, compare_runs, stored_results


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
    return compare_runs(
        _absolute(paths),
        [baseline_label, *candidate_labels],
        fail_on_regression=fail_on_regression,
        max_token_increase_percent=max_token_increase_percent,
    )


def comparison_page(comparison: Comparison, paths: Sequence[str | Path]) -> str:
    """`paths` are those that were compared."""
    from evalcore.reports.html.comparison import as_html

    return as_html(comparison, [stored_results(path) for path in _absolute(paths)])


def _absolute(paths: Sequence[str | Path]) -> list[Path]:
    return [Path(path).expanduser().absolute() for path in paths]
