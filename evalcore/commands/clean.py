"""`clean` as its callers see it: the action, together with the jobs that have ended."""

from pathlib import Path

from evalcore.store.clean import CleanResult, clean_store
from evalcore.store.jobs import jobs_in
from evalcore.store.runs import Store
from evalcore.suite.locate import locate

# Longer than reuse reaches back.
DAYS = 14
KEEP = 5


def clean(
    skill: str | Path | None = None,
    *,
    older_than: float = DAYS,
    keep: int = KEEP,
    dry_run: bool = False,
    output_dir: str | Path | None = None,
) -> CleanResult:
    """Cleans the runs that ended over `older_than` days ago, except the latest `keep` of each suite."""
    store = Store.of_skill(locate(skill).root, output_dir)
    # The newest job stays, so that its number is not given again.
    ended = [job.path for job in jobs_in(store)[1:] if not job.running]
    return clean_store(store, ended, older_than=older_than, keep=keep, dry_run=dry_run)
