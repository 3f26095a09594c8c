"""Nothing is installed, graded or restored that does not match its digest."""

import hashlib
from pathlib import Path

import pytest

import evalcore
from evalcore import Edit, PatchRequest, SkilltrialError
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, make_skill

DAMAGES = {"emptied": lambda _: b"", "cut short": lambda whole: whole[:-1], "changed": lambda whole: b"?" + whole[1:]}
pytestmark = pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)


def blobs_of(skill):
    return list(Path(f"{skill}-workspace").glob(".blobs/??/*"))


def test_an_undo_does_not_restore_a_damaged_copy(tmp_path, run_shell, damage):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    edits = [Edit(path="SKILL.md", old="AHOY", new="HI")]
    evalcore.apply_patch(skill, PatchRequest(reason="Shorter.", edits=edits, keep="always", engine="shell"))
    digest = hashlib.sha256(SKILL_MD.encode()).hexdigest()
    [blob] = [each for each in blobs_of(skill) if digest.endswith(each.name)]
    blob.write_bytes(damage(blob.read_bytes()))
    with pytest.raises(SkilltrialError, match=f"{blob.name} is damaged"):
        evalcore.undo_patch(skill)
    assert (skill / "SKILL.md").read_text() == SKILL_MD.replace("AHOY", "HI")
    blob.write_bytes(SKILL_MD.encode())
    assert evalcore.undo_patch(skill).undone and (skill / "SKILL.md").read_text() == SKILL_MD


def test_a_new_run_is_right_although_every_blob_is_damaged(tmp_path, run_shell, damage):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    run_shell(skill, baseline=True)
    for blob in blobs_of(skill):
        blob.write_bytes(damage(blob.read_bytes()))
    again = run_shell(skill, baseline=True)
    assert (again.lift.value, again.agent_runs.executed, again.agent_runs.reused) == (1, 2, 0)


def test_a_regrade_gives_the_right_score_or_names_the_damaged_blob(tmp_path, run_shell, damage):
    checks = {"must_contain": ["AHOY"], "file_contains": [{"path": "said.txt", "content": "AHOY"}]}
    skill = make_skill(tmp_path, {"hello": case("echo AHOY | tee said.txt", expect=checks)})
    assert run_shell(skill).arms["with_skill"].passed == 1
    refused = 0
    for blob in blobs_of(skill):
        whole = blob.read_bytes()
        blob.write_bytes(damage(whole))
        try:
            summary = evalcore.regrade(skill)
            said = "" if summary.arms["with_skill"].passed else summary.reason or "a wrong score"
        except SkilltrialError as error:
            said = str(error)
        assert not said or blob.name in said
        refused += bool(said)
        blob.write_bytes(whole)
    assert refused
