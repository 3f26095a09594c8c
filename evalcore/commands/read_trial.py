"""`trial`: page through one trial's transcript, or a file that it left."""

from pathlib import Path

from evalcore.diagnose.trial_page import FailedCheck, TrialPage, trial_page
from evalcore.review.stored import review_to_read
from evalcore.store.runs import Store
from evalcore.suite.locate import Location, locate
from evalcore.suite.repository import require_one_skill

__all__ = ["FailedCheck", "TrialPage", "read_trial"]


def read_trial(
    skill: str | Path | None,
    trial_id: str,
    offset: int = 0,
    file: str | None = None,
    *,
    output_dir: str | Path | None = None,
) -> TrialPage:
    """Without its run, `trial_id` is looked for in the latest. `file` starts at the workspace; "." lists it.

    `skill` may also name a review, as in `read_failures`.
    """
    if review := review_to_read(skill, output_dir):
        in_run = f"{review.run_id}/{trial_id.strip()}" if trial_id.count("/") == 2 else trial_id
        return trial_page(Location(review.store.root, None), review.store, in_run, offset, file)
    location = locate(skill)
    if not output_dir:
        require_one_skill(location)
    return trial_page(location, Store.of_skill(location.root, output_dir), trial_id, offset, file)
