"""`trial`: page through one trial's transcript, or a file that it left."""

from pathlib import Path

from evalcore.diagnose.trial_page import FailedCheck, TrialPage, trial_page
from evalcore.store.runs import Store
from evalcore.suite.locate import locate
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
    """Without its run, `trial_id` is looked for in the latest. `file` starts at the workspace; "." lists it."""
    location = locate(skill)
    if not output_dir:
        require_one_skill(location)
    return trial_page(location, Store.of_skill(location.root, output_dir), trial_id, offset, file)
