"""`ablate_skill` as a job, through a real client."""

import pytest

from tests.patch.test_ablation import RECITE, needs, skill_with
from tests.server.support import call, over_stdio
from tests.support.shell_engine import SKILL


@pytest.mark.slow
@pytest.mark.anyio
async def test_as_a_job_it_can_be_cancelled_and_resumed(tmp_path):
    gate, waiting = tmp_path / "gate", tmp_path / "waiting"
    prompt = f"grep -q AHOY {SKILL} || until [ -e {gate} ]; do touch {waiting}; sleep 0.05; done; {RECITE}"
    skill = skill_with(tmp_path, hello=needs("AHOY", prompt), bye=needs("ADIEU"))
    async with over_stdio(SKILLTRIAL_WAIT_SECONDS="1") as client:

        async def result_of(tool, **arguments):
            result = await call(client, tool, skill, **arguments)
            while result["state"] == "running":
                result = await call(client, "wait", skill)
            return result

        assert (await call(client, "ablate_skill", skill, engine="shell"))["state"] == "running"
        while not waiting.exists():
            assert (await call(client, "wait", skill))["state"] == "running"
        stopped = await result_of("cancel")
        assert [each["verdict"] for each in stopped["sections"]] == ["undecided", "not_needed_by_cases", "undecided"]
        assert stopped["stop_cause"] == "interrupted" and "with resume." in stopped["next_step"]
        gate.touch()
        resumed = await result_of("ablate_skill", resume=True)
    assert [each["broken"] for each in resumed["sections"]] == [["hello"], [], ["bye"]]
