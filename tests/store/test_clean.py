import json
import os
import time
from pathlib import Path

import pytest

import evalcore
from evalcore import SkilltrialError
from evalcore.records.tree import Node
from evalcore.store.clean import reachable
from evalcore.store.jobs import JobRecord, Outcome, new_job
from evalcore.store.runs import Store
from evalcore.store.verdicts import ModelVerdict, Verdicts
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill, write

ALL = {"older_than": 0, "keep": 0}


@pytest.fixture
def skill(tmp_path):
    """Each trial leaves a file that no other does."""
    hello = case(f"{GREET}; pwd > place.txt") | {"context": {"files": {"given.txt": "given"}}}
    return make_skill(tmp_path, {"hello": hello})


def files_of(skill):
    return {path: path.stat().st_size for path in Store.of_skill(skill).root.rglob("*") if path.is_file()}


def age(path):
    os.utime(path, (time.time() - 30 * 86400,) * 2)


@pytest.mark.slow
def test_old_runs_keep_their_figures_and_the_latest_keeps_all(skill, run_shell):
    first, second = run_shell(skill, baseline=True), run_shell(skill, baseline=True)
    root = Store.of_skill(skill).root
    mine = {"notes.txt": "a", "iteration-1/hello/mine.txt": "b", "iteration-0/x/outputs/a": "c", ".blobs/ab/mine": "d"}
    write(root, mine)
    before, history = files_of(skill), evalcore.history(skill)
    assert evalcore.clean(skill, keep=0).freed_bytes == evalcore.clean(skill, older_than=0).freed_bytes == 0
    planned = evalcore.clean(skill, older_than=0, keep=1, dry_run=True)
    assert files_of(skill) == before
    done = evalcore.clean(skill, older_than=0, keep=1)
    assert (done.cleaned_runs, done.kept_runs, done.removed) == (("iteration-1",), ("iteration-2",), planned.removed)
    assert done.removed["blobs"].files >= 2
    assert done.freed_bytes == sum(size for path, size in before.items() if not path.exists())
    assert all((root / name).exists() for name in mine)
    assert evalcore.history(skill) == history
    report = evalcore.report(first.dir, formats=["html"])
    assert (report.arms, report.lift) == (first.arms, first.lift)
    assert "no longer stored" in Path(first.dir, "report.html").read_text()
    assert evalcore.compare([first.dir, second.dir]).runs[0].passed == 1
    for refused in (
        lambda: evalcore.read_failures(skill, "1"),
        lambda: evalcore.read_trial(skill, "iteration-1/hello/with_skill/1"),
        lambda: evalcore.regrade(skill, run_id="1"),
    ):
        with pytest.raises(SkilltrialError, match="iteration-1 was cleaned"):
            refused()
    # The control's evidence came from the run that is now cleaned.
    assert "given" in evalcore.read_trial(skill, "hello/without_skill/1", file="given.txt").text
    assert evalcore.read_trial(skill, "hello/without_skill/1", file="place.txt").total
    assert evalcore.regrade(skill).arms == second.arms
    assert evalcore.clean(skill, older_than=0, keep=1).kept_runs == ("iteration-3", "iteration-2")
    said = cli("clean", skill, "--older-than", 0, "--keep", 0).out
    assert "Only the figures remain of: iteration-3, iteration-2." in said
    with pytest.raises(SkilltrialError, match="was cleaned"):
        run_shell(skill, resume=True)
    again = run_shell(skill, baseline=True)
    assert (again.run_id, again.agent_runs.reused) == ("iteration-4", 0)


def test_a_digest_in_a_field_that_nobody_knows_yet_is_followed(tmp_path):
    blobs = Store(tmp_path).blobs
    picture, _ = blobs.put(b"picture"), blobs.put(b"loose")
    tree = blobs.put_tree({"a": Node("file", 0o644, picture), "empty": Node("file", 0o644, empty := blobs.put(b""))})
    write(tmp_path, {"record.json": "\ufeff" + json.dumps({"later": [{"field": tree}]})})
    assert reachable([tmp_path / "record.json"], blobs) == {tree, picture, empty}


@pytest.mark.slow
def test_nothing_is_removed_once_a_run_has_frozen_its_inputs(skill, run_shell):
    refusals = []

    class Cleaning(evalcore.Progress):
        def note(self, message):
            with pytest.raises(SkilltrialError, match="is going on") as refusal:
                evalcore.clean(skill, **ALL)
            refusals.append(refusal)

    assert evalcore.run(skill, evalcore.RunOptions(engine="shell"), progress=Cleaning()).arms["with_skill"].passed == 1
    during_the_run = len(refusals)
    edit = evalcore.Edit(path="SKILL.md", old="AHOY.", new="HI.")
    evalcore.apply_patch(skill, evalcore.PatchRequest(reason="Shorter.", edits=[edit], engine="shell"), Cleaning())
    assert 0 < during_the_run < len(refusals)


def test_an_interrupted_cleaning_is_finished_by_the_next(skill, run_shell, monkeypatch):
    outputs = Path(run_shell(skill).dir, "hello/with_skill/outputs")

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("evalcore.store.clean.remove", interrupt)
        with pytest.raises(KeyboardInterrupt):
            evalcore.clean(skill, **ALL)
    with pytest.raises(SkilltrialError, match="was cleaned"):
        evalcore.regrade(skill)
    assert outputs.exists()
    assert evalcore.clean(skill).removed["blobs"].files
    assert not outputs.exists()


def test_jobs_verdicts_and_temporary_files_go_when_old(skill, run_shell):
    run_shell(skill)
    store = Store.of_skill(skill)
    jobs = [new_job(store) for _ in range(2)]
    for job in jobs:
        write(job.path, {"job.json": JobRecord(kind="run", blank={}).model_dump_json()})
        job.finish(Outcome(error="It ended."))
        age(job.path)
    verdicts = Verdicts(store.blobs)
    for key in "ab":
        changes = store.blobs.put_tree({key: Node("file", 0o644, store.blobs.put(key.encode()))})
        verdicts.put(key * 64, ModelVerdict(passed=True, found="", judged_by="shell", changes=changes))
        write(store.root, {f"iteration-1/.{key * 32}.tmp": key})
    age(store.blobs.folder / f"verdicts/{'a' * 64}.json")
    age(store.root / f"iteration-1/.{'a' * 32}.tmp")
    removed = {kind: each.files for kind, each in evalcore.clean(skill).removed.items()}
    assert removed == {"outputs": 0, "verdicts": 1, "blobs": 2, "jobs": 2, "temporary": 1}
    assert verdicts.get("b" * 64)
    assert (jobs[0].path.exists(), new_job(store).id) == (False, "job-3")


def test_a_renamed_run_stays_and_a_damaged_one_stops_all(skill, run_shell):
    with pytest.raises(SkilltrialError, match="no store"):
        evalcore.clean(skill)
    folder = Path(run_shell(skill).dir)
    best = folder.rename(folder.with_name("best"))
    assert evalcore.clean(skill, **ALL).freed_bytes == 0
    write(best, {"hello/with_skill/trial.json": "{"})
    before = files_of(skill)
    with pytest.raises(SkilltrialError, match="damaged"):
        evalcore.clean(skill, **ALL)
    assert files_of(skill) == before
