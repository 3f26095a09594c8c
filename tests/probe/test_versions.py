"""Older versions of the agents behave otherwise than the pinned ones, and are asked and not assumed."""

import json
import os

import pytest

from tests.probe.test_doctor import wrapped
from tests.support import OLD_AGENT_BIN
from tests.support.environments import lacking
from tests.support.suites import case, cli, make_skill

pytestmark = pytest.mark.needs("agent")
TRIGGER = {"hello": case(should_trigger=True)}


@pytest.fixture
def old(model):
    if not OLD_AGENT_BIN.exists():
        lacking("This needs older versions of the agents. Run `make test`.")
    return {**model.env(), "PATH": f"{OLD_AGENT_BIN}{os.pathsep}{os.environ['PATH']}"}


def warnings_of(skill, env):
    return " ".join(cli("run", skill, "--dry-run", "--json", env=env).json["warnings"])


def test_only_a_codex_that_hides_descriptions_is_said_to(tmp_path, model, old):
    skill = make_skill(tmp_path, TRIGGER, engine={"name": "codex"})
    assert "only a skill's name" in warnings_of(skill, model.env())
    assert "only a skill's name" not in warnings_of(skill, old)
    assert model.requests == []


def test_an_edit_of_a_description_is_tried_on_a_codex_that_shows_it(tmp_path, old):
    skill = make_skill(tmp_path, TRIGGER, engine={"name": "codex"})
    edits = json.dumps([{"path": "SKILL.md", "old": "Greets people.", "new": "Says hello."}])
    ran = cli("apply-patch", skill, "--reason", "Clearer.", "--edits", edits, "--max-runs=2", "--json", env=old)
    assert ran.json["agent_runs"]["executed"] > 0


def test_skills_that_an_agent_cannot_leave_out_are_named(tmp_path, model, old):
    skill = make_skill(tmp_path, TRIGGER)
    assert "skills of its own in every trial, which compete with yours: deep-research" in warnings_of(skill, old)
    assert "skills of its own" not in warnings_of(skill, model.env())


def test_a_version_is_asked_once_and_only_where_it_matters(tmp_path, model):
    starts = tmp_path / "starts"
    env = {**model.env(), "PATH": wrapped(tmp_path / "bin", "codex", f'[ "$1" = exec ] && echo >> {starts}')}
    warnings_of(make_skill(tmp_path / "plain", engine={"name": "codex"}), env)
    assert not starts.exists()
    skill = make_skill(tmp_path, TRIGGER, engine={"name": "codex"})
    assert warnings_of(skill, env) == warnings_of(skill, env)
    assert starts.read_text() == "\n"


def test_an_older_claude_code_has_a_cost_for_two_turns(tmp_path, old):
    def cost_of(turns):
        said = {"input": {"turns": [{"role": "user", "content": "Hello."}] * turns}, "expect": {"exit_code": 0}}
        skill = make_skill(tmp_path / str(turns), {"talk": said})
        return cli("run", skill, "--json", env=old).json["spent"]["cost_usd"]

    assert cost_of(2) == pytest.approx(2 * cost_of(1), rel=0.01)
