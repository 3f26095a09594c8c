"""Which skills need their plugin, and what each arm then gets. No agent is started."""

import json
import shutil

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.records.trial import Isolation
from evalcore.runs.harness import Harness
from evalcore.runs.load import load_runnable
from evalcore.runs.plan import Arm, plan_trials
from evalcore.store.blobs import Blobs
from tests.plugins.desk import make_plugin, skill_md, suite
from tests.support.agents import on_paper
from tests.support.suites import case, write


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "blobs")


def planned(folder, blobs, engine="claude_code", **selection):
    """Each arm's specification of the first case."""
    loaded, _ = load_runnable(folder, **selection)
    harness = Harness(engine=on_paper(engine), environment="none", isolation=Isolation())
    plan = plan_trials(loaded, harness, [Arm("with_skill", loaded), Arm("without_skill")], 1, blobs)
    return {trial.arm: plan.specs[trial.spec] for trial in reversed(plan.trials)}


def files_of(spec, blobs):
    return {
        f"{skill.target}/{path}".removeprefix(".plugins/desk/"): blobs.get(node.content).decode()
        for skill in spec.skills
        if skill.tree
        for path, node in blobs.get_tree(skill.tree).items()
    }


@pytest.mark.parametrize(
    ("body", "need"),
    [
        ("Run $CLAUDE_PLUGIN_ROOT/scripts/id.sh", "${CLAUDE_PLUGIN_ROOT}"),
        ("Keep notes in ${CLAUDE_PLUGIN_DATA}.", "${CLAUDE_PLUGIN_DATA}"),
        ("Hand it to the clerk agent.", "the subagent clerk"),
        ("Hand it to desk:clerk.", "the subagent clerk"),
        ("Then use desk:reports.", "desk:reports"),
        ("Call mcp__plugin_desk_db__find.", "its MCP servers"),
        ("Run ../../scripts/id.sh.", "the file ../../scripts/id.sh"),
    ],
)
def test_a_need_brings_the_plugin_or_is_named_as_missing(tmp_path, blobs, body, need):
    skill = suite(make_plugin(tmp_path, body) / "skills/tickets")
    assert "scripts/id.sh" in files_of(planned(skill, blobs)["with_skill"], blobs)
    on_codex = planned(skill, blobs, "codex")["with_skill"]
    assert [(each.target, each.lacks) for each in on_codex.skills] == [
        (".agents/skills/reports", ()),
        (".agents/skills/tickets", (need,)),
    ]


def test_a_prompt_of_any_case_can_need_the_plugin(tmp_path, blobs):
    cases = {"plain": case("Hello."), "named": case("/desk:tickets lamp")}
    skill = suite(make_plugin(tmp_path, "Ids start with QZ-.") / "skills/tickets", cases)
    assert {each.plugin for each in planned(skill, blobs, include=["plain"])["with_skill"].skills} == {"desk"}


@pytest.mark.parametrize("manifest", ['{"name": "desk"}', "{broken"])
def test_a_skill_that_needs_nothing_has_the_trials_that_it_has_alone(tmp_path, blobs, manifest):
    root = make_plugin(tmp_path, "Ask the clerk at the desk: be kind.", {".claude-plugin/plugin.json": manifest})
    skill = suite(root / "skills/tickets")
    assert planned(skill, blobs) == planned(shutil.copytree(skill, tmp_path / "alone/tickets"), blobs)


def test_the_control_has_all_but_the_skill_and_no_arm_has_answers(tmp_path, blobs):
    root = make_plugin(tmp_path)
    skill = suite(root / "skills/tickets")
    judge = {"type": "script", "script_path": "grade.sh"}
    suite(root, {"all": case("ANSWER")})
    suite(root / "skills/reports", {"week": case("ANSWER", judge=judge)})
    answers = [
        "skills/reports/grade.sh",
        "skills/reports-workspace/iteration-1/run.json",
        "old/iteration-1/eval-0/with_skill/outputs/answer.md",
        ".claude/skills/tickets/SKILL.md",
        ".git/HEAD",
        "docs/evals/notes.md",
    ]
    write(root, dict.fromkeys(answers, "ANSWER"))
    (root / "link.md").symlink_to("skills/tickets/SKILL.md")
    (root / "skills/reports/link.yaml").symlink_to("../tickets/evals/cases/lamp.yaml")

    tested, control = (files_of(planned(skill, blobs)[arm], blobs) for arm in ("with_skill", "without_skill"))

    rest = {".claude-plugin/plugin.json", "agents/clerk.md", "hooks/hooks.json", "scripts/hi.sh", "scripts/id.sh"}
    assert control.keys() == {*rest, "skills/reports/SKILL.md"}
    assert tested.keys() - control.keys() == {"skills/tickets/SKILL.md"}
    assert files_of(planned(root, blobs)["with_skill"], blobs) == tested
    assert files_of(planned(root, blobs)["without_skill"], blobs) == {}


def test_an_edit_of_the_skill_leaves_its_control_reusable_and_one_of_the_plugin_does_not(tmp_path, blobs):
    root = make_plugin(tmp_path)
    skill = suite(root / "skills/tickets")
    before = planned(skill, blobs)["without_skill"]
    write(skill, {"SKILL.md": skill_md("tickets", "Ask the clerk agent.")})
    assert planned(skill, blobs)["without_skill"] == before
    write(root, {"scripts/id.sh": "echo QZ-8"})
    assert planned(skill, blobs)["without_skill"] != before


def test_a_suite_can_name_the_plugin_and_leave_parts_out(tmp_path, blobs):
    listed = [{"path": "."}, {"path": "../..", "exclude": ["hooks", "skills/reports"]}]
    skill = suite(make_plugin(tmp_path, "Ids start with QZ-.") / "skills/tickets", skills=listed)
    files = files_of(planned(skill, blobs)["without_skill"], blobs)
    assert files.keys() == {".claude-plugin/plugin.json", "agents/clerk.md", "scripts/hi.sh", "scripts/id.sh"}


def test_the_variable_outside_any_plugin_gets_a_warning(tmp_path):
    root = make_plugin(tmp_path)
    shutil.rmtree(root / ".claude-plugin")
    warnings = evalcore.validate(suite(root / "skills/tickets")).warnings
    assert any("no plugin around it" in each.message for each in warnings)


@pytest.mark.parametrize("file", [".claude-plugin/plugin.json", ".mcp.json"])
def test_a_needed_plugin_with_a_broken_file_is_refused(tmp_path, file):
    skill = suite(make_plugin(tmp_path, files={file: "{broken"}) / "skills/tickets")
    with pytest.raises(SkilltrialError, match=f"{file} cannot be read"):
        load_runnable(skill)


def test_init_and_history_take_a_plugin(tmp_path):
    root = make_plugin(tmp_path, files={".mcp.json": json.dumps({"db": {"command": "db"}})})
    with pytest.raises(SkilltrialError, match=r"such as: skills/reports.*skilltrial init"):
        evalcore.run(root)
    assert evalcore.history(root).total == 0
    evalcore.init(root, "claude_code")
    assert load_runnable(root)[0].skill_name == "desk" and evalcore.validate(root).valid
