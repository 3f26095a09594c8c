"""Files that change between a run and its resuming or regrading, or while the gate runs."""

import json

import pytest

import evalcore
from evalcore import Edit, PatchRequest, Progress, SkilltrialError
from evalcore.suite import skill_files
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, entries, make_skill, read_json, write

HELPER = SKILL_MD.replace("greeter", "helper")
LITTER = [".DS_Store", "evals/repo/.DS_Store", "evals/data/__pycache__/a.pyc", "../helper/.SKILL.md.swp"]
CONTEXT = {"repo_fixture": "evals/repo", "inputs": {"data": "evals/data"}}
FIX = Edit(path="SKILL.md", old="AHOY.", new="AHOY, and BYE.")


def hello(**keys):
    return case(f"{GREET}; ls -A", **{"context": CONTEXT, "expect": {"must_contain": ["AHOY"]}} | keys)


@pytest.fixture
def skill(tmp_path, run_shell):
    files = {"guide.md": "A guide.", "evals/repo/a.txt": "A", "evals/data/b.txt": "B", "../helper/SKILL.md": HELPER}
    return make_skill(tmp_path, {"hello": hello()}, files=files, skills=[{"path": "."}, {"path": "../helper"}])


@pytest.fixture
def run_as_first_release(run_shell, monkeypatch):
    """It installed litter and earlier outputs with a skill."""

    def run(skill, **options):
        with monkeypatch.context() as patched:
            patched.setattr(skill_files, "is_litter", lambda _: False)
            patched.setattr(skill_files, "is_evaluation_output", lambda _: False)
            return run_shell(skill, **options)

    return run


@pytest.mark.parametrize("litter_comes", [True, False])
def test_litter_stops_neither_resuming_nor_regrading(skill, run_shell, litter_comes):
    write(skill, {} if litter_comes else dict.fromkeys(LITTER, "x"))
    run_shell(skill, repeats=2, baseline=True, max_runs=1)
    for name in LITTER:
        write(skill, {name: "x"}) if litter_comes else (skill / name).unlink()
    resumed = run_shell(skill, resume=True)
    assert (resumed.run_id, resumed.state, resumed.lift.value) == ("iteration-1", "finished", 1)
    # A case may be about litter, so every trial of the run has the fixture that the first one had.
    assert {".DS_Store" in each["response"] for each in entries(resumed).values()} == {not litter_comes}
    assert evalcore.read_failures(skill).skill_changed is False
    regraded = evalcore.regrade(skill)
    assert (regraded.lift, regraded.warnings) == (resumed.lift, resumed.warnings)
    assert not any("changed" in warning for warning in run_shell(skill).warnings)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"guide.md": "New.", "more.md": ""}, "The skill has changed since (guide.md was edited; more.md was added)"),
        ({"../helper/a.md": ""}, "The helper skill helper has changed since (a.md was added)"),
        ({"evals/repo/a.txt": "New."}, 'The task of "hello" has changed since (a.txt was edited)'),
        ({"evals/data/c.txt": ""}, 'The task of "hello" has changed since (data/c.txt was added)'),
    ],
)
def test_a_real_change_is_named_by_file(skill, run_shell, files, said):
    run_shell(skill, repeats=2, max_runs=1)
    write(skill, dict.fromkeys(LITTER, "x") | files)
    with pytest.raises(SkilltrialError) as refused:
        run_shell(skill, resume=True)
    assert said in str(refused.value)


def test_a_regrade_names_the_change_and_a_held_out_fixture_is_not_named(skill, run_shell):
    write(skill, {"evals/cases/hello.yaml": hello(holdout=True)})
    run_shell(skill, repeats=2, max_runs=1)
    write(skill, {"evals/repo/secret.txt": ""})
    with pytest.raises(SkilltrialError, match=r'"hello" has changed since\. Restore'):
        run_shell(skill, resume=True)
    for name in ("evals/repo/secret.txt", "guide.md"):
        (skill / name).unlink()
    assert any("since iteration-1 (guide.md was removed)" in each for each in evalcore.regrade(skill).warnings)


def test_a_run_that_installed_litter_is_resumed_regraded_and_reused(skill, run_shell, run_as_first_release):
    write(skill, dict.fromkeys(LITTER, "x"))
    run_as_first_release(skill, repeats=2, baseline=True, max_runs=1)
    write(skill, {".DS_Store": "Finder has been here again."})
    assert run_shell(skill, resume=True).state == "finished"
    assert evalcore.read_failures(skill).skill_changed is False
    assert not any("changed" in warning for warning in evalcore.regrade(skill).warnings)
    planned = evalcore.apply_patch(skill, PatchRequest(reason="Bye.", edits=[FIX], engine="shell", dry_run=True))
    assert planned.agent_runs.reused == 2
    assert run_shell(skill, repeats=2, baseline=True).agent_runs.reused == 2


def test_a_run_that_did_not_record_its_task_without_litter_is_resumed(skill, run_shell):
    write(skill, {"evals/repo/.DS_Store": "x"})
    folder = run_shell(skill, repeats=2, max_runs=1).dir
    record = read_json(folder, "run.json")
    del record["cases"][0]["task_without_litter"]
    write(folder, {"run.json": json.dumps(record)})
    write(skill, {"evals/repo/.DS_Store": "Finder has been here again."})
    assert run_shell(skill, resume=True).arms["with_skill"].passed == 2


def test_a_run_that_installed_earlier_answers_is_not_continued(skill, run_shell, run_as_first_release):
    write(skill, {"w/iteration-1/result.json": "AHOY"})
    run_as_first_release(skill, repeats=2, max_runs=1)
    with pytest.raises(SkilltrialError, match="were given w/iteration-1, which is no part of the skill"):
        run_shell(skill, resume=True)


def patch_while(skill, change, edit=FIX, keep="unless_worse"):
    class Meddler(Progress):
        def trial_started(self, trial_id):
            change()

    request = PatchRequest(reason="Sailors say goodbye.", edits=[edit], engine="shell", keep=keep)
    return evalcore.apply_patch(skill, request, Meddler())


@pytest.mark.slow
def test_a_gain_on_a_case_that_has_since_changed_is_not_applied(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"bye": case(GREET, expect={"must_contain": ["BYE"]})})
    changed = {"evals/cases/bye.yaml": case(GREET, expect={"must_contain": ["CIAO"]})}
    result = patch_while(skill, lambda: write(skill, changed), keep="if_better")
    assert (result.verdict, result.applied, (skill / "SKILL.md").read_text()) == ("better", False, SKILL_MD)
    assert "It was not applied" in result.explanation and "bye: no longer expects" in result.explanation
    again = evalcore.apply_patch(skill, PatchRequest(reason="Again.", candidate=result.edit_id, engine="shell"))
    assert (again.verdict, again.applied) == ("no_clear_difference", False)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"evals/repo/a.txt": "New."}, "hello: its prompt or workspace changed"),
        ({"evals/cases/hello.yaml": hello(constraints={"timeout_seconds": 7})}, "its time limit went"),
        ({"evals/cases/hello.yaml": hello(holdout=True, expect={"must_contain": ["X"]})}, "A held-out case changed."),
        ({"evals/cases/hello.yaml": "input: ["}, "can no longer be read"),
        ({"guide.md": "New."}, "The skill changed (guide.md was edited)."),
        ({"../helper/SKILL.md": f"{HELPER}More."}, "The helper skill helper changed (SKILL.md was edited)."),
    ],
)
def test_nothing_that_the_verdict_rests_on_may_change(skill, files, said):
    result = patch_while(skill, lambda: write(skill, files))
    assert (result.applied, (skill / "SKILL.md").read_text()) == (False, SKILL_MD)
    assert said in result.explanation


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"cases": {"hello": hello(), "new": case(GREET)}}, "Added: new."),
        ({"engine": {"name": "claude_code", "model": {"name": "another"}}}, "engine, environment or skills changed"),
        ({"skills": [{"path": "."}]}, "engine, environment or skills changed"),
    ],
)
def test_nor_may_the_entry_file(skill, entry, said):
    usual = {"cases": {"hello": hello()}, "skills": [{"path": "."}, {"path": "../helper"}]}
    result = patch_while(skill, lambda: make_skill(skill.parent, **usual | entry))
    assert not result.applied and said in result.explanation


def test_litter_and_a_new_title_do_not_hold_up_an_edit_or_its_undoing(skill):
    harmless = dict.fromkeys(LITTER, "x") | {"evals/cases/hello.yaml": hello(title="Says hello")}
    result = patch_while(skill, lambda: write(skill, harmless))
    assert (result.applied, result.warnings) == (True, ())
    assert evalcore.undo_patch(skill).undone and (skill / "SKILL.md").read_text() == SKILL_MD


def test_a_rejection_says_that_it_may_be_out_of_date(skill):
    result = patch_while(skill, lambda: write(skill, {"guide.md": "New."}), keep="if_better")
    assert result.warnings == ("This verdict may be out of date. The skill changed (guide.md was edited).",)
