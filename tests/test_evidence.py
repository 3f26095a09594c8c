"""The driver of `make evidence`, on an agent that is a shell command."""

import re
from pathlib import Path

import pytest
import yaml

import evalcore
from evidence import measurements
from evidence.steps import StepFailed, Steps
from tests.support import REPOSITORY

SKILLS = Path(measurements.__file__).parent / "skills"
REVIEWS = REPOSITORY / "evidence/reviews"


def answering(script):
    def adapt(copy):
        entry = next(copy.rglob("eval.yaml"))
        agent = {"transport": "local", "response_format": "text", "local": {"command": "bash", "args": ["-c", script]}}
        changes = {"environment": {"type": "none"}, "engine": {"name": "shell", "version": "1", "custom": agent}}
        entry.write_text(yaml.safe_dump(yaml.safe_load(entry.read_text()) | changes))

    return adapt


@pytest.mark.parametrize("skill", ["broken", "flaky"])
def test_its_suites_are_valid(skill):
    assert evalcore.validate(SKILLS / skill / "branch-names").valid


@pytest.mark.slow
@pytest.mark.parametrize("edition", ["public", "pro"])
def test_the_real_reviews_build_into_the_catalogue_that_the_docs_describe(tmp_path, edition):
    site = evalcore.build_site(REVIEWS, tmp_path / "site", edition=edition)
    assert (len(site.reviews), site.drafts_left_out, site.problems) == (3, (), ())
    index, page = Path(site.index).read_text(), (REPOSITORY / "docs/evidence.md").read_text()
    totals = re.findall(r"\| (\d+\.\d\d) of 30 \|", page)
    assert len(totals) == 3 and all(total in index for total in totals)
    # In two of them nothing worked, which is no credit to the pasted sentence.
    assert index.count("too hard for this model") == 2 and "sentence did about as well" not in index


def test_the_real_reviews_name_no_folder_of_the_machine_that_made_them():
    records = "".join(file.read_text() for name in ("review.json", "run.json") for file in REVIEWS.rglob(name))
    places = re.findall(r'"(?:folder|skill_path)": "(.*)"', records)
    assert len(places) == 6 and not [each for each in places if Path(each).is_absolute()]


@pytest.mark.slow
def test_a_stopped_step_is_resumed_and_a_finished_one_is_skipped(tmp_path):
    calls, steps = tmp_path / "calls", Steps(tmp_path)
    steps.copy(SKILLS / "broken/branch-names", "branch-names", answering(f"echo >> {calls}; echo story/412"))
    with pytest.raises(StepFailed, match="stopped early"):
        steps.take("run", "run", "branch-names", "--max-runs", "1", resumable=True)
    for _ in range(2):
        answer = steps.take("run", "run", "branch-names", resumable=True)
        assert (answer["run_id"], answer["arms"]["with_skill"]["score"]) == ("iteration-1", 0.5)
        assert calls.read_text() == "\n\n"


@pytest.mark.slow
def test_a_refused_step_starts_anew_and_does_not_resume_an_earlier_one(tmp_path):
    steps = Steps(tmp_path)
    steps.copy(SKILLS / "broken/branch-names", "branch-names", answering("echo story/412"))
    steps.take("first", "run", "branch-names", resumable=True)
    with pytest.raises(StepFailed, match="was refused"):
        steps.take("second", "run", "branch-names", "--against", "nowhere", resumable=True)
    assert steps.take("second", "run", "branch-names", resumable=True)["run_id"] == "iteration-2"


@pytest.mark.slow
def test_one_lucky_rerun_counts_for_rerunning_and_not_for_the_gate(tmp_path, monkeypatch):
    lucky_once = f"grep -rq revision .agents && mkdir {tmp_path}/lucky && echo story/9 defect/6 || echo no"
    steps = Steps(tmp_path)
    steps.copy(SKILLS / "flaky", "edit-01", answering(lucky_once))
    monkeypatch.setattr(measurements, "_IDLE_EDITS", 1)
    assert "Of 1 edits, the gate kept 0. Rerunning once would have kept 1." in list(measurements.honesty(steps))
