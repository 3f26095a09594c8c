"""`among`, as an agent gives it to the tools."""

import pytest

from tests.patch.test_neighbours import GREEDY, library, request_to
from tests.server.support import call, over_stdio

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_a_result_alone_names_the_argument_that_brings_the_neighbours(tmp_path):
    skill = library(tmp_path, request_to("hails\\|greets", "waver", "greeter"))
    edit = {"reason": "Because.", "edits": [GREEDY.model_dump()], "dry_run": True, "engine": "shell"}
    async with over_stdio() as client:
        alone = await call(client, "run_case", skill, engine="shell")
        among = await call(client, "run_case", skill, engine="shell", among=["../waver"])
        planned = await call(client, "apply_patch", skill, **edit)
    assert 'give among ["installed"]' in alone["conclusion"] and alone["triggering"]["recall"]["value"] == 1
    assert (among["triggering"]["neighbours"], among["triggering"]["instead"]) == (1, {"waver": 1})
    assert any('give among ["installed"]' in each for each in planned["warnings"])
