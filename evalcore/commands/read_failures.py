"""`failures`: why a stored run's cases failed, and what to try next."""

from pathlib import Path

from evalcore.diagnose.failures import FailurePage, failure_page
from evalcore.diagnose.kept_edit import gate_since_latest_run
from evalcore.diagnose.trial_page import open_run
from evalcore.review.stored import review_to_read
from evalcore.store.runs import Store
from evalcore.suite.locate import locate
from evalcore.suite.repository import require_one_skill

__all__ = ["FailurePage", "read_failures"]


def read_failures(
    skill: str | Path | None, run_id: str | None = None, offset: int = 0, *, output_dir: str | Path | None = None
) -> FailurePage:
    """By default of the latest run, or of the gate that has kept an edit since. It starts nothing.

    `skill` may also name a review: by its folder, or as the folder or git URL of a skill that has no runs of its own.
    """
    if review := review_to_read(skill, output_dir):
        return failure_page(None, review.store, review.store.open_run(run_id or review.run_id), offset)
    location = locate(skill)
    if not output_dir:
        require_one_skill(location)
    store = Store.of_skill(location.root, output_dir)
    gate = None if run_id else gate_since_latest_run(store)
    return failure_page(location, store, gate or open_run(store, run_id), offset)
