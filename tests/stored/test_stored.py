"""A store that an earlier version wrote. If this fails, mend the code: users have such stores."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import evalcore
from evalcore.review.compose import compose
from evalcore.review.site.catalogue import CatalogueEntry
from evalcore.store.reviews import ReviewFolder
from tests.support.suites import SKILL_MD

LIFT = pytest.approx((1 / 3, -0.0636, 0.5636), abs=1e-4)


@pytest.fixture
def skill(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "greeter/SKILL.md.txt").rename(tmp_path / "greeter/SKILL.md")
    return tmp_path / "greeter"


@pytest.fixture
def store(skill):
    return skill.with_name("greeter-workspace")


def interval(lift):
    return lift.value, lift.low, lift.high


def test_runs_have_their_figures(skill, store):
    first = evalcore.report(store / "iteration-1", formats=["json", "junit", "markdown", "html"])
    assert {name: (arm.passed, arm.failed) for name, arm in first.arms.items()} == {
        "with_skill": (2, 4),
        "without_skill": (0, 6),
    }
    assert (interval(first.lift), first.spent.tokens, first.spent.cost_usd) == (LIFT, 1200, 3)
    stopped = evalcore.report(skill)
    assert (stopped.run_id, stopped.state, stopped.arms["with_skill"].passed) == ("iteration-6", "stopped", 1)
    compared = evalcore.compare([store / "iteration-1", store / "iteration-3"])
    assert [(run.passed, run.failed) for run in compared.runs] == [(2, 4), (4, 2)]
    assert [(each.id, each.status, each.agent_runs) for each in evalcore.history(skill).events] == [
        ("iteration-6", "stopped", 1),
        ("edit-3", "kept", 27),
        ("edit-2", "rejected", 15),
        ("iteration-3", "finished", 0),
        ("edit-1", "kept", 0),
        ("iteration-2", "finished", 0),
        ("iteration-1", "finished", 12),
    ]


def test_evidence_is_read_and_regraded(skill):
    failures = evalcore.read_failures(skill, "iteration-1").failures
    assert {each.case_id: each.failed_trials for each in failures} == {"sailor": 2, "polite": 2}
    assert "The greeting is AHOY." in evalcore.read_trial(skill, "iteration-1/hello/with_skill/2").text
    assert "noted" in evalcore.read_trial(skill, "iteration-1/hello/with_skill/2", file="note.txt").text
    regraded = evalcore.regrade(skill, run_id="iteration-1")
    assert (regraded.run_id, regraded.agent_runs.executed) == ("iteration-7", 0)
    assert interval(regraded.lift) == pytest.approx((2 / 3, 0.1864, 0.8136), abs=1e-4)


@pytest.mark.parametrize("cleaned", [False, True])
@pytest.mark.slow
def test_edits_are_undone_and_the_review_is_shown(skill, store, tmp_path, cleaned):
    if cleaned:
        assert len(evalcore.clean(skill, older_than=0, keep=0).cleaned_runs) == 6
    assert evalcore.undo_patch(skill).edit_id == "edit-3"
    assert (skill / "SKILL.md").read_text() == SKILL_MD
    undone = evalcore.undo_patch(skill)
    assert "please" in (skill / "evals/cases/polite.yaml").read_text()
    assert [(flip.case_id, flip.after, flip.trials) for flip in undone.flips] == (
        [] if cleaned else [("polite", "FAIL", 2)]
    )
    assert evalcore.apply_patch(skill, evalcore.PatchRequest(reason="Yes.", candidate="edit-2", keep="always")).applied
    assert "HELLO" in (skill / "SKILL.md").read_text()
    site = evalcore.build_site(store / "reviews", tmp_path / "site", edition="pro")
    [review] = site.reviews
    assert (site.problems, review.status, review.verdict, review.badge) == ((), "published", "recommended", "safe")
    assert review.total == pytest.approx(28.853, abs=1e-3)


@pytest.mark.slow
def test_a_review_is_never_cleaned_and_another_observed_run_keeps_what_was_seen(skill, store, tmp_path):
    with pytest.raises(evalcore.SkilltrialError, match="is a review"):
        evalcore.clean(skill, output_dir=store / "reviews/greeter")
    plain = tmp_path / "plain"
    shutil.copytree(store / "reviews/greeter", plain, ignore=shutil.ignore_patterns("review.json", ".lock"))
    seen = evalcore.report(plain / "iteration-1").observed
    assert evalcore.clean(skill, older_than=0, keep=0, output_dir=plain).cleaned_runs == ("iteration-1",)
    assert seen["with_skill"]
    assert evalcore.report(plain / "iteration-1").observed == seen


def test_an_edit_of_the_release_quotes_no_case_that_is_held_out_since(skill, store):
    def report():
        summary = evalcore.report(store / "iteration-6", formats=["html"])
        return Path(summary.dir, "report.html").read_text()

    # A report looks for today's cases where the skill lay when it ran.
    run = store / "iteration-6/run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"skill_path": str(skill)}))
    assert "polite: no longer expects" in report()
    with (skill / "evals/cases/polite.yaml").open("a") as case:
        case.write("holdout: true\n")
    page = report()
    assert "A held-out case changed." in page
    assert "no longer expects" not in page and "polite" not in page


@pytest.mark.parametrize("of_the_release", [False, True])
@pytest.mark.parametrize("state", ["stopped", "finished"])
def test_the_means_of_a_run_that_does_not_count_are_public_only_if_it_finished(store, state, of_the_release):
    folder = ReviewFolder(store / "reviews/greeter")
    run = shutil.copytree(folder.path / "iteration-1", folder.path / "iteration-2") / "run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"state": state}))
    review = compose(folder.load().subject, folder.store)
    assert "In it, runs scored" in review.changes[0]
    ending = "did not complete" if state == "stopped" else "was repeated"
    if of_the_release:
        written = f"iteration-2 (2026-12-01, codex) {ending}, and does not count. In it, runs scored 3.33 with"
        review = folder.load().replace(changes=(written,))
    [change] = CatalogueEntry("greeter", folder, review, ()).public_changes
    assert f"{ending}, and does not count." in change
    assert ("scored" in change) == (state == "finished")
