"""Patches among other skills: an edit of a neighbour's description, and the neighbours' cases as vetoes."""

import pytest

import evalcore
from evalcore import Edit, PatchRequest, SkilltrialError
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

WAVER = "---\nname: waver\ndescription: Waves, and hails.\n---\nWave.\n"
NARROWED = Edit(path="../waver/SKILL.md", old="Waves, and hails.", new="Waves.")
GREEDY = Edit(path="SKILL.md", old="Greets people.", new="Greets, hails and Waves.")


def request_to(word, *order):
    """The agent loads the first of these skills whose description has the word."""
    pick = f'grep -qi "^description.*{word}" .skills/$s/SKILL.md && echo "load: $s" >&2 && break'
    return {"input": {"prompt": f"for s in {' '.join(order)}; do {pick}; done; true"}, "should_trigger": True}


def library(folder, own, its=None, **entry):
    """A repository with the greeter, and a waver that has the case `its`."""
    write(folder, {".git/HEAD": ""})
    waver = make_skill(folder, {"wave": its or request_to("waves", "greeter", "waver")}, files={"SKILL.md": WAVER})
    waver.rename(folder / "waver")
    return make_skill(folder, {"hail": own}, settings={"parallelism": 2}, **entry)


@pytest.fixture
def patch(run_shell):
    def apply(skill, *edits, **keys):
        return evalcore.apply_patch(skill, PatchRequest(reason="Because.", edits=edits or None, engine="shell", **keys))

    return apply


@pytest.mark.slow
def test_a_neighbours_description_is_tried_applied_and_undone(tmp_path, patch):
    skill = library(tmp_path, request_to("hails\\|greets", "waver", "greeter"))
    stopped = patch(skill, NARROWED, among=["../waver"], max_runs=4)
    assert (stopped.verdict, (tmp_path / "waver/SKILL.md").read_text()) == ("unfinished", WAVER)
    result = patch(skill, candidate=stopped.edit_id)
    assert (result.verdict, result.applied, result.fixed, result.files) == ("better", True, ("hail",), (NARROWED.path,))
    assert "hails" not in (tmp_path / "waver/SKILL.md").read_text() and (skill / "SKILL.md").read_text() == SKILL_MD
    assert "checks" not in {event.kind for event in evalcore.history(skill).events}
    evalcore.undo_patch(skill)
    assert (tmp_path / "waver/SKILL.md").read_text() == WAVER


@pytest.mark.slow
@pytest.mark.parametrize("entry", [{"among": ["../waver"]}, {"skills": [{"path": "."}, {"path": "../waver"}]}])
def test_a_skill_cannot_win_by_taking_a_neighbours_prompts(tmp_path, patch, entry):
    skill = library(tmp_path, request_to("hails", "greeter", "waver"), **entry)
    result = patch(skill, GREEDY)
    assert (result.verdict, result.applied) == ("trade_off", False)
    assert (result.fixed, result.broken) == (("hail",), ("neighbour.waver.wave",))
    [failure] = evalcore.read_failures(skill, result.run_id).failures
    assert failure.case_id == "neighbour.waver.wave" and "waver. The agent loaded greeter" in failure.next_step


@pytest.mark.slow
def test_a_neighbours_case_cannot_vouch_for_an_edit(tmp_path, patch):
    skill = library(tmp_path, request_to("greets", "greeter"), request_to("beckons", "waver"), among="../waver")
    result = patch(skill, NARROWED.replace(new="Beckons."))
    assert (result.verdict, result.applied, result.agent_runs.executed) == ("no_clear_difference", False, 4)


def test_only_an_edit_of_the_frontmatter_pays_for_vetoes_and_one_tried_alone_says_so(tmp_path, patch):
    skill = library(tmp_path, case("echo AHOY") | {"should_trigger": True})
    body = Edit(path="SKILL.md", old="AHOY", new="AHOY!")
    runs = [patch(skill, edit, among=["../waver"], keep="unless_worse", dry_run=True) for edit in (body, GREEDY)]
    assert [each.estimate.expected_runs for each in runs] == [2, 4] and "1 trigger case of other" in runs[1].explanation
    assert any("tried alone" in warning for warning in patch(skill, GREEDY, dry_run=True).warnings)


def test_an_installed_skills_cases_bring_no_files_and_a_broken_suite_is_a_warning(tmp_path, home, patch):
    skill = library(tmp_path, request_to("hails", "greeter"), request_to("waves") | {"context": {"files": {"a": ""}}})
    write(home / ".agents/skills", {"torn/SKILL.md": "Torn.", "torn/evals/eval.yaml": "cases: ["})
    (tmp_path / "waver").rename(home / ".agents/skills/waver")
    result = patch(skill, GREEDY, among=["installed"], keep="unless_worse", dry_run=True)
    warnings = " ".join(result.warnings)
    assert result.estimate.expected_runs == 2 and "1 trigger case of waver cannot check" in warnings
    assert "eval.yaml has errors" in warnings and "no trigger cases: torn, waver" in warnings


@pytest.mark.parametrize(
    ("edit", "among", "said"),
    [
        (NARROWED, [], "by its path"),
        (NARROWED, ["installed"], "by its path"),
        (NARROWED.replace(old="Wave.\n", new="Bow.\n"), ["../waver"], "only its description"),
        (NARROWED.replace(old="name: waver", new="name: other"), ["../waver"], "only its description"),
        (Edit(path="../waver/new.md", new="x"), ["../waver"], "not a file inside"),
        (NARROWED.replace(path="../vendored/SKILL.md"), ["../vendored"], "same git repository"),
    ],
)
def test_nothing_else_outside_the_skill_can_be_patched(tmp_path, home, patch, edit, among, said):
    skill = library(tmp_path, case())
    write(tmp_path, {"vendored/SKILL.md": WAVER, "vendored/.git/HEAD": ""})
    (home / ".agents/skills").mkdir(parents=True)
    (home / ".agents/skills/waver").symlink_to(tmp_path / "waver")
    with pytest.raises(SkilltrialError, match=said):
        patch(skill, edit, among=among, keep="always")
    assert {(tmp_path / name / "SKILL.md").read_text() for name in ("waver", "vendored")} == {WAVER}


@pytest.mark.slow
def test_the_command_takes_a_diff_of_a_neighbour_saved_on_windows(tmp_path):
    skill = library(tmp_path, case())
    write(tmp_path, {"waver/SKILL.md": "\ufeff" + WAVER.replace("\n", "\r\n")})
    diff = "--- a/../waver/SKILL.md\n+++ b/../waver/SKILL.md\n@@ -3 +3 @@\n"
    diff += "-description: Waves, and hails.\n+description: >\n+  Waves.\n"
    ran = cli("apply-patch", skill, "--among", tmp_path, "--reason=x", "--keep=always", "--diff=-", input=diff)
    assert ran.code == 0, ran.err
    assert b"description: >\r\n  Waves.\r\n" in (tmp_path / "waver/SKILL.md").read_bytes()


@pytest.mark.slow
def test_a_skill_that_needs_its_plugin_has_the_plugins_other_skills_as_neighbours(tmp_path, patch):
    skill = library(tmp_path / "skills", request_to("hails\\|greets", "waver", "greeter"))
    (tmp_path / "skills/.git").rename(tmp_path / ".git")
    write(tmp_path, {".claude-plugin/plugin.json": '{"name": "desk"}', "id.sh": "echo 7"})
    write(skill, {"SKILL.md": SKILL_MD + "Run ${CLAUDE_PLUGIN_ROOT}/id.sh.\n"})
    assert "1 trigger case of other" in patch(skill, NARROWED, dry_run=True).explanation
    assert patch(skill, NARROWED).fixed == ("hail",)
