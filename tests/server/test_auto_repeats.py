import pytest

from tests.server.support import call, in_memory, refusal
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_an_unclear_run_is_settled_by_repeats_auto(tmp_path):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(f"{GREET} ")}, benchmark={"enabled": True})
    async with in_memory() as client:
        first = await call(client, "run_case", skill, engine="shell")
        assert first["lift"]["reading"] == "too_few_trials"
        assert f"repeats {first['lift']['to_settle']['repeats']} and fresh true" in first["conclusion"]
        as_it_is = await call(client, "run_case", skill, engine="shell", dry_run=True)
        assert 'use repeats "auto"' in as_it_is["estimate"]["design"]
        planned = (await call(client, "run_case", skill, engine="shell", repeats="auto", dry_run=True))["estimate"]
        second = await call(client, "run_case", skill, engine="shell", repeats="auto")
        assert second["lift"]["reading"] == "higher"
        assert second["agent_runs"] == {"executed": 4 * planned["repeats"], "reused": 0}
        assert second["spent"]["cost_usd"] == planned["cost_usd"]
        assert "auto" in await refusal(client, "run_case", skill, repeats="many")
