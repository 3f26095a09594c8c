"""Targets and limits, as an agent gives them to `apply_patch`."""

import pytest

from tests.patch.test_patch import FIX, skill_with
from tests.server.support import call, over_stdio

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_the_tool_takes_targets_and_limits(tmp_path):
    skill = skill_with(tmp_path)
    edit = {"reason": "Because.", "edits": [FIX.model_dump()], "engine": "shell"}
    async with over_stdio() as client:
        planned = await call(client, "apply_patch", skill, dry_run=True, **edit)
        stopped = await call(client, "apply_patch", skill, targets=["bye"], max_cost=0.5, **edit)
    assert 'as in targets ["' in planned["explanation"]
    assert (stopped["verdict"], stopped["spent"]["cost_usd"]) == ("unfinished", 0.5)
    assert [(each["case_id"], each["after"]["passed"]) for each in stopped["cases"]] == [("bye", 1)]
