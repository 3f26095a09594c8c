"""apply_patch, undo_patch and history through the runner, on the shell engine."""

import json
from pathlib import Path

import pytest
from skilltrial_mcp.trimming import trimmed_undo

import evalcore
from evalcore import Edit, PatchRequest, Progress, SkilltrialError
from evalcore.advice import Message
from evalcore.patch.files import write_patch
from evalcore.records.patch import Flip
from evalcore.reports.paging import fits
from evalcore.store.history import History
from evalcore.store.runs import Store
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

pytestmark = pytest.mark.usefixtures("run_shell")

FIX = Edit(path="SKILL.md", old="AHOY.", new="AHOY, and BYE.")
HARM = Edit(path="SKILL.md", old="AHOY.", new="HI.")
TRADE = Edit(path="SKILL.md", old="AHOY.", new="BYE.")
USELESS = Edit(path="SKILL.md", old="The greeting", new="Our greeting")


def skill_with(tmp_path, **extra):
    cases = {"hello": case(GREET), "bye": case(f"{GREET} ", expect={"must_contain": ["BYE"]})}
    cases = {name: content | extra.get(name, {}) for name, content in cases.items()}
    return make_skill(tmp_path, cases, settings={"parallelism": 2})


def patch(skill, *edits, progress=None, **options):
    request = PatchRequest(reason="A reason.", edits=edits or None, engine="shell", **options)
    return evalcore.apply_patch(skill, request, progress)


def text(skill):
    return (skill / "SKILL.md").read_text()


def test_only_a_real_fix_is_kept_and_undo_restores_it(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    run_shell(skill)
    planned = patch(skill, FIX, dry_run=True)
    assert (planned.state, planned.estimate.expected_runs, planned.estimate.largest_runs) == ("planned", 17, 60)
    useless, harmful = patch(skill, USELESS), patch(skill, HARM)
    assert (useless.verdict, useless.applied, useless.agent_runs.executed) == ("no_clear_difference", False, 2)
    assert (harmful.verdict, harmful.applied, harmful.broken) == ("worse", False, ("hello",))
    assert text(skill) == SKILL_MD
    kept = patch(skill, FIX)
    # The third edit must reach 240, which takes six pairs where the first takes four.
    assert (kept.verdict, kept.applied, kept.fixed, kept.agent_runs.executed) == ("better", True, ("bye",), 15)
    assert "BYE" in text(skill)
    tidy = patch(skill, USELESS, keep="unless_worse")
    assert (tidy.applied, tidy.agent_runs.executed, tidy.agent_runs.reused) == (True, 2, 9)
    assert [evalcore.undo_patch(skill).edit_id for _ in range(2)] == ["edit-4", "edit-3"]
    assert text(skill) == SKILL_MD
    events = evalcore.history(skill).events
    assert [event.id for event in events] == ["edit-4", "edit-3", "edit-2", "edit-1", "iteration-1"]
    assert [event.status for event in events] == ["undone", "undone", "rejected", "rejected", "finished"]
    assert evalcore.report(skill).run_id == "iteration-1"
    assert evalcore.report(tmp_path / "greeter-workspace" / kept.run_id).lift is None
    with pytest.raises(SkilltrialError, match="No applied patch"):
        evalcore.undo_patch(skill)


@pytest.mark.slow
def test_a_rejected_candidate_is_applied_later_without_runs(tmp_path):
    skill = skill_with(tmp_path)
    tried = patch(skill, TRADE)
    assert (tried.verdict, tried.fixed, tried.broken) == ("trade_off", ("bye",), ("hello",))
    again = patch(skill, TRADE, keep="unless_worse")
    assert (again.verdict, again.applied, again.agent_runs.executed) == ("trade_off", False, 0)
    forced = patch(skill, candidate=tried.edit_id, keep="always")
    assert (forced.verdict, forced.applied, forced.agent_runs.executed) == ("unverified", True, 0)
    with pytest.raises(SkilltrialError, match="changed after edit-1"):
        patch(skill, candidate=tried.edit_id, keep="always")


@pytest.mark.slow
def test_only_a_candidate_may_come_without_a_reason(tmp_path):
    skill = skill_with(tmp_path)
    tried = patch(skill, TRADE)
    with pytest.raises(SkilltrialError, match="Say in --reason"):
        evalcore.apply_patch(skill, PatchRequest(edits=[TRADE], keep="always"))
    assert cli("apply-patch", skill, "--candidate", tried.edit_id, "--keep", "always", "--json").json["applied"]
    assert [edit.reason for edit in History(Store.of_skill(skill, None)).edits()] == ["A reason."] * 2


@pytest.mark.parametrize(("limit", "spent"), [(3, 0), (9, 8)])
def test_max_runs(tmp_path, limit, spent):
    result = patch(skill_with(tmp_path), FIX, max_runs=limit)
    assert (result.verdict, result.applied, result.agent_runs.executed) == ("unfinished", False, spent)


def test_a_dry_run_leaves_nothing(tmp_path):
    skill = skill_with(tmp_path)
    for edit in (FIX, Edit(path="evals/cases/bye.yaml", old="BYE", new="AHOY")):
        assert patch(skill, edit, dry_run=True).state == "planned"
    assert [path.name for path in tmp_path.iterdir()] == ["greeter"]


def test_the_users_own_change_is_never_overwritten(tmp_path):
    skill = skill_with(tmp_path)

    class Meddler(Progress):
        def trial_started(self, trial_id):
            write(skill, {"SKILL.md": SKILL_MD + "Mine."})
            with pytest.raises(SkilltrialError, match="Another patch"):
                patch(skill, FIX, keep="always")

    result = patch(skill, USELESS, keep="unless_worse", progress=Meddler())
    assert (result.applied, text(skill)) == (False, SKILL_MD + "Mine.")
    assert "changed in the meantime" in result.explanation
    patch(skill, FIX, keep="always")
    write(skill, {"SKILL.md": SKILL_MD})
    with pytest.raises(SkilltrialError, match="would lose that"):
        evalcore.undo_patch(skill)


def test_undo_goes_past_files_that_the_user_has_put_back(tmp_path):
    skill = skill_with(tmp_path)
    patch(skill, FIX, keep="always")
    patch(skill, USELESS, Edit(path="more.md", new="More."), keep="always")
    (skill / "more.md").unlink()
    assert [evalcore.undo_patch(skill).edit_id for _ in range(2)] == ["edit-2", "edit-1"]
    assert text(skill) == SKILL_MD


def test_trigger_cases_judge_the_frontmatter_of_a_linked_skill_file(tmp_path):
    skill = make_skill(tmp_path, {"picked": {"input": {"prompt": GREET}, "should_trigger": True}})
    (skill / "SKILL.md").rename(skill / "README.md")
    (skill / "SKILL.md").symlink_to("README.md")
    reworded = Edit(path="SKILL.md", old="Greets people.", new="Says hello.")
    assert patch(skill, reworded, keep="unless_worse", dry_run=True).estimate.expected_runs == 2
    assert patch(skill, USELESS, keep="unless_worse", dry_run=True).estimate.expected_runs == 0


def test_history_and_undo_of_long_texts_fit_a_reply(tmp_path):
    skill, wide = skill_with(tmp_path), "\U0001f600" * 60
    edits = [Edit(path=f"{wide}/{wide}/{number}.md", new="x") for number in range(6)]
    evalcore.apply_patch(skill, PatchRequest(reason=wide * 20, edits=edits, keep="always"))
    assert fits(evalcore.history(skill))
    flips = (Flip(case_id=wide, arm="with_skill", before="FAIL", after="PASS", trials=1),) * 40
    assert fits(trimmed_undo(evalcore.undo_patch(skill).model_copy(update={"flips": flips})))


def test_broken_runs_verify_nothing(tmp_path):
    skill = make_skill(tmp_path, {"hello": case("echo 'broken: rate_limit' >&2")})
    result = patch(skill, USELESS, keep="unless_worse")
    assert (result.verdict, result.applied) == ("unverified", False)
    assert "rate_limit" in result.explanation


@pytest.mark.slow
def test_held_out_cases_veto_and_are_not_shown(tmp_path, run_shell):
    skill = skill_with(tmp_path, hello={"holdout": True})
    summary = run_shell(skill, baseline=True)
    assert (summary.arms["with_skill"].score, summary.holdout.arms["with_skill"].score) == (0, 1)
    assert (summary.lift.value, summary.holdout.lift.value) == (0, 1)
    vetoed = patch(skill, TRADE)
    assert vetoed.verdict == "trade_off" and "read_failures" not in vetoed.next_step
    with pytest.raises(SkilltrialError, match="held-out"):
        patch(skill, Edit(path="evals/cases/hello.yaml", old="guess", new="x"))
    with pytest.raises(SkilltrialError, match="drops the held-out hello"):
        patch(skill, Edit(path="evals/eval.yaml", old="  - evals/cases/hello.yaml\n", new=""))
    stand_in = Edit(path="evals/cases/easy.yaml", new=json.dumps(case(GREET) | {"id": "hello"}))
    with pytest.raises(SkilltrialError, match="drops the held-out hello"):
        patch(skill, Edit(path="evals/eval.yaml", old="hello.yaml", new="easy.yaml"), stand_in)
    write(skill, {"evals/cases/hello.yaml": case(GREET, expect={"must_contain": ["SECRET"]}, holdout=True)})
    assert not run_shell(skill, cases=["hello"]).all_is_well
    assert "SECRET" not in cli("report", skill).out + cli("history", skill).out
    assert "SECRET" in cli("report", skill, "--show-holdout").out


def test_a_crash_does_not_quote_a_held_out_prompt(tmp_path):
    crashing = {
        "transport": "local",
        "local": {"command": "sh", "args": ["-c", 'cat "$0" >&2; exit 3', "${input_file}"]},
    }
    cases = {"open": case("Say PUBLIC."), "kept": case("Say SECRET.", holdout=True)}
    skill = make_skill(tmp_path, cases, engine={"name": "crashing", "custom": crashing})
    said = {name: evalcore.run(skill, evalcore.RunOptions(cases=[name])).model_dump_json() for name in cases}
    assert "PUBLIC" in said["open"]
    assert "A held-out case broke (engine)" in said["kept"] and "SECRET" not in said["kept"]


def test_a_change_of_checks_is_recorded_with_its_flips(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    run_shell(skill, baseline=True)
    loosen = Edit(path="evals/cases/bye.yaml", old="BYE", new="AHOY")
    with pytest.raises(SkilltrialError, match="once for each"):
        patch(skill, loosen, FIX)
    with pytest.raises(SkilltrialError, match=r"(?s)no longer be valid.*greeter/evals/cases/bye\.yaml:"):
        patch(skill, Edit(path="evals/cases/bye.yaml", old="must_contain", new="must_contian"))
    result = patch(skill, loosen)
    assert (result.applied, result.kind, result.agent_runs.executed) == (True, "checks", 0)
    assert [(flip.case_id, flip.arm, flip.before, flip.after) for flip in result.flips] == [
        ("bye", "with_skill", "FAIL", "PASS")
    ]
    assert "looser check" in result.warnings[0]
    assert evalcore.report(skill).arms["with_skill"].passed == 2
    evalcore.undo_patch(skill)
    assert evalcore.report(skill).arms["with_skill"].passed == 1
    assert not any("outside" in warning for warning in run_shell(skill, cases=["hello"]).warnings)
    write(skill, {"evals/cases/bye.yaml": case(f"{GREET} ", expect={"must_contain": ["e"]})})
    assert any("outside the tools" in warning for warning in run_shell(skill).warnings)
    outside, patched = [event for event in evalcore.history(skill).events if event.kind == "checks"]
    assert outside.summary == 'bye: no longer expects an answer with "BYE"; now expects an answer with "e".'
    assert (patched.reason, patched.status) == ("A reason.", "undone")


def test_history_does_not_go_by_the_report_from_before_a_resume(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    report = Path(run_shell(skill, max_runs=1).dir, "result.json")
    partial = report.read_bytes()
    run_shell(skill, resume=True)
    (event,) = evalcore.history(skill).events
    report.write_bytes(partial)
    assert evalcore.history(skill).events == (event,) and (event.agent_runs, event.score) == (2, 0.5)


def test_lint_and_copied_prompts(tmp_path):
    skill = make_skill(tmp_path, {"hello": case("Please greet my aunt from Bremen.")})
    with pytest.raises(SkilltrialError, match="no agent would load"):
        patch(skill, Edit(path="SKILL.md", old="---\nname", new="name"), keep="always")
    result = patch(
        skill, Edit(path="SKILL.md", old="AHOY.", new='AHOY for "please greet my aunt from Bremen".'), keep="always"
    )
    assert "copies the prompt of hello" in result.warnings[0]


def test_new_files_come_and_go_with_their_folders(tmp_path):
    skill = skill_with(tmp_path)
    patch(skill, Edit(path="scripts/a/run.sh", new="#!/bin/sh\n"), keep="always")
    assert (skill / "scripts/a/run.sh").stat().st_mode & 0o111
    evalcore.undo_patch(skill)
    assert sorted(path.name for path in skill.iterdir()) == ["SKILL.md", "evals"]


def test_a_patch_cut_off_between_two_files_is_completed(tmp_path, run_shell, monkeypatch):
    skill = skill_with(tmp_path)

    def killed_at_the_second(root, whole):
        write_patch(root, whole)
        (root / "more.md").unlink()
        raise KeyboardInterrupt

    with monkeypatch.context() as killing, pytest.raises(KeyboardInterrupt):
        killing.setattr("evalcore.patch.files._write_whole", killed_at_the_second)
        patch(skill, FIX, Edit(path="more.md", new="More."), keep="always")
    assert evalcore.history(skill).events[0].status == "kept"
    assert run_shell(skill).all_is_well
    assert (skill / "more.md").read_text() == "More."
    assert History(Store.of_skill(skill)).edits()[0].in_force


@pytest.mark.needs("agent")
def test_codex_is_not_asked_about_a_description(tmp_path):
    skill = make_skill(tmp_path, engine={"name": "codex"})
    edits = json.dumps([{"path": "SKILL.md", "old": "Greets people.", "new": "Says hello."}])
    ran = cli(
        "apply-patch", skill, "--reason", "Clearer.", "--edits", edits, "--json", env={"OPENAI_API_KEY": "dummy-key-1"}
    )
    assert (ran.code, ran.json["verdict"], ran.json["agent_runs"]["executed"]) == (1, "unverified", 0)
    assert "does not show descriptions" in ran.json["explanation"]


def test_a_skill_named_by_its_absolute_path_is_tried_as_edited(tmp_path):
    skill = make_skill(tmp_path, {"hello": case(GREET)}, skills=[{"path": str(tmp_path / "greeter")}])
    assert patch(skill, HARM, keep="unless_worse").verdict == "worse"


def test_a_file_of_both_skill_and_checks_cannot_slip_past_the_gate(tmp_path):
    files = {"SKILL.md": f"{SKILL_MD}Use t.md.", "t.md": "a", "evals/cases/broken.yaml": "a: ["}
    skill = make_skill(tmp_path, {"hello": case(expect={"golden_file": "t.md"}), "broken": ""}, files=files)
    with pytest.raises(SkilltrialError, match="part of the skill and of its checks"):
        patch(skill, Edit(path="t.md", old="a", new="b"))


def test_what_changed_while_the_suite_was_broken_goes_on_record(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    run_shell(skill)
    hello = case(GREET, expect={"must_contian": ["AHOY"]}, constraints={"timeout_seconds": 9})
    write(skill, {"evals/cases/hello.yaml": hello})
    result = patch(skill, Edit(path="evals/cases/hello.yaml", old="contian", new="contain"))
    assert "hello: its time limit went from 300 to 9" in result.explanation


def test_a_reason_that_is_not_utf_8_goes_on_record(tmp_path):
    skill = skill_with(tmp_path)
    evalcore.apply_patch(skill, PatchRequest(reason="K\udcfcrzer.", edits=[USELESS], keep="always"))
    assert evalcore.history(skill).events[0].reason.endswith("rzer.")


@pytest.mark.parametrize(("models", "notes"), [(["first", "second"], 1), (["second", "second"], 0), (["second"], 0)])
def test_of_several_models_the_last_is_used_and_that_is_said(tmp_path, model, models, notes):
    skill = make_skill(tmp_path, engine={"name": "codex"})
    flags = ["--reason=x", "--edits", FIX.model_dump_json(), *(f"--model={name}" for name in models)]
    ran = cli("apply-patch", skill, *flags, "--dry-run", "--json", env=model.env())
    assert [use["model"] for use in ran.json["estimate"]["models"]] == ["second"]
    assert ran.err.count("apply-patch takes one --model, so it uses only the last, second.") == notes


def test_cases_that_the_first_run_left_out_are_not_recorded_as_added(tmp_path, run_shell):
    cases = {name: case(GREET) for name in "abcd"}
    skill = make_skill(tmp_path, cases)
    history = History(Store.of_skill(skill, None))
    run_shell(skill, cases=["a"])
    run_shell(skill, cases=["b"])
    assert history.edits() == []
    make_skill(tmp_path, {name: case(GREET) for name in "abce"})
    assert any("Removed: d." in warning for warning in run_shell(skill).warnings)
    run_shell(skill)
    assert [edit.changes for edit in history.edits()] == [("Removed: d.", "Added: e.")]


def test_advice_keeps_the_engine_and_model_that_were_chosen(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    run_shell(skill, model="small")
    refused = patch(skill, FIX, model="small", max_runs=1)
    assert 'apply_patch with candidate "edit-1" and engine "shell" and model "small"' in refused.next_step
    kept = patch(skill, candidate="edit-1", keep="always", model="small", runtime="none")
    assert 'call run_case with engine "shell" and model "small" after' in kept.next_step
    assert "`skilltrial run --engine shell --model small --runtime none`" in Message(kept.next_step)
    assert "--engine shell --model small --runtime none" in Path(kept.page).read_text()
    assert "call undo_patch." in kept.next_step
    assert any('run_case with engine "shell" and model "small"' in note for note in evalcore.read_failures(skill).notes)
