"""`failures`: why a stored run's cases failed, and what to try next."""

from pathlib import Path

from evalcore.diagnose.failures import FailurePage, failure_page
from evalcore.diagnose.trial_page import open_run
from evalcore.store.runs import Store
from evalcore.suite.locate import locate

__all__ = ["FailurePage", "read_failures"]


def read_failures(
    skill: str | Path | None, run_id: str | None = None, offset: int = 0, *, output_dir: str | Path | None = None
) -> FailurePage:
    """By default of the latest run that is not the edit gate's. Reads stored results, and starts nothing."""
    location = locate(skill)
    store = Store.of_skill(location.root, output_dir)
    return failure_page(location, store, open_run(store, run_id), offset)
