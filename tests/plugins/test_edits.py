"""The gate's plan for an edit in a plugin, on the real Claude Code. Only its free probe is started."""

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from tests.plugins.desk import RUNS_SCRIPT, make_plugin, skill_md, suite
from tests.support.suites import case

pytestmark = pytest.mark.slow
TRIGGER = {"lamp": case("The lamp is broken.", should_trigger=True)}


@pytest.fixture
def try_edits(model, monkeypatch):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    return lambda folder, *edits: evalcore.apply_patch(
        folder, evalcore.PatchRequest(reason="A test.", edits=edits, dry_run=True)
    )


def edit(path, old, new):
    return {"path": path, "old": old, "new": new}


def test_the_trigger_cases_of_the_plugins_other_skills_can_veto(tmp_path, try_edits):
    root = make_plugin(tmp_path)
    suite(root / "skills/reports", {"week": case("Sum up the week.", should_trigger=True)})
    result = try_edits(suite(root / "skills/tickets", TRIGGER), edit("SKILL.md", "Handles tickets", "Handles all"))
    assert "1 trigger case of other skills" in result.explanation


def test_an_edit_may_add_or_drop_the_need_of_the_plugin(tmp_path, try_edits):
    for number, (old, new) in enumerate([(RUNS_SCRIPT, "Guess."), ("Guess.", RUNS_SCRIPT)]):
        skill = suite(make_plugin(tmp_path / str(number), old) / "skills/tickets", TRIGGER)
        result = try_edits(skill, edit("SKILL.md", old, new), edit("SKILL.md", "Handles tickets", "Handles all"))
        assert result.estimate.expected_runs > 0


def test_an_edit_of_a_whole_plugin_may_add_a_skill_and_is_linted(tmp_path, try_edits):
    root = suite(make_plugin(tmp_path), TRIGGER | {"id": case("An id, please.")})
    assert try_edits(root, edit("skills/alarms/SKILL.md", "", skill_md("alarms"))).estimate.expected_runs > 0
    result = try_edits(root, edit("skills/tickets/SKILL.md", "name: tickets", "name: Tickets Here"))
    assert any("skills/tickets/SKILL.md" in warning for warning in result.warnings)


def test_a_skills_held_out_case_cannot_be_edited_through_its_plugin(tmp_path, try_edits):
    root = suite(make_plugin(tmp_path))
    suite(root / "skills/tickets", {"secret": case("Hush.") | {"holdout": True}})
    with pytest.raises(SkilltrialError, match="held-out"):
        try_edits(root, edit("skills/tickets/evals/cases/secret.yaml", "Hush", "Loud"))
