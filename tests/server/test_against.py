"""`run_case` against an earlier version."""

import pytest

from tests.runs.test_against import HOWDY, commit, git, says
from tests.server.support import call, over_stdio
from tests.support.suites import make_skill, write

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_one_call_tells_whether_the_last_commit_made_it_worse(tmp_path):
    skill = make_skill(tmp_path, {"hello": says("AHOY")})
    git(tmp_path, "init", "-q")
    commit(tmp_path)
    write(skill, {"SKILL.md": HOWDY, "long.md": "A line that was added.\n" * 5000})
    commit(tmp_path)
    async with over_stdio() as client:
        reply = await call(client, "run_case", skill, engine="shell", against="HEAD~1", fail_on_regression=True)
        while reply["state"] == "running":
            reply = await call(client, "wait", skill)
    assert (reply["broken"], reply["regression"]["passed"]) == (["hello"], False)
    assert 'A regression is confirmed in "hello"' in reply["conclusion"]
    assert "+The greeting is HOWDY." in reply["previous"]["diff"]
