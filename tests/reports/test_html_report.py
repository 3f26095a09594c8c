"""report.html: what the file holds, and how it behaves in a browser."""

import shutil
from pathlib import Path

import pytest

import evalcore
from evalcore import Edit, PatchRequest
from evalcore.reports.html import run_report
from evalcore.store.results import mask_ids
from evalcore.store.runs import RunFolder
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill, read_json, write

HOSTILE = "</script><!--<script><img src=http://example.com/x onerror=alert(1)>"
CALL = """echo 'call: {"name": "Bash", "arguments": {"command": "ls -l"}}' >&2"""
SECRET = case(
    f"{GREET}; echo SECRET-ANSWER | tee SECRET.txt", title="SECRET", expect={"must_contain": ["SECRET-CHECK"]}
)


def html_of(summary):
    return Path(summary.dir, "report.html").read_text()


def visit(page, summary):
    page.goto(Path(summary.dir, "report.html").as_uri())


def shown_cases(page):
    return page.locator(".opener:visible").all_inner_texts()


@pytest.fixture
def mixed(tmp_path, run_shell):
    notes = {"context": {"files": {"notes.txt": "alt\n"}}}
    cases = {
        "greets": case(f"{CALL}; {GREET}; echo 'Größe 问候' > notes.txt") | notes,
        "hostile": case(f"printf '%s\\033[2J' '{HOSTILE}' | tee '<b>.txt'") | {"title": HOSTILE},
        # Any other cause would withhold the lift in so small a suite.
        "breaks": case("echo 'broken: needs_tools' >&2"),
    }
    summary = run_shell(make_skill(tmp_path, cases), baseline=True, repeats=2, parallelism=4)
    run = RunFolder.open(Path(summary.dir))
    second = run.load_trial(next(trial for trial in run.record.trials if trial.id == "greets/with_skill/2"))
    checks = (second.grade.checks[0].model_copy(update={"judged_by": "some-model"}),)
    run.save_trial(second.model_copy(update={"outcome": second.grade.model_copy(update={"checks": checks})}))
    return evalcore.report(summary.dir, formats=["html"])


def test_a_reader_filters_and_clicks_through(mixed, page):
    visit(page, mixed)
    assert page.inner_text("#answer").startswith("Too few trials to tell whether the skill helps: the score is 0.50")
    assert "would probably settle" in page.inner_text("#in-more-detail") and "95%" not in page.inner_text("header")
    assert f"+0.50\n95% interval {mixed.lift.low:+.2f} to {mixed.lift.high:+.2f}" in page.inner_text("#lift")
    marks = page.locator("[data-trial] .mark").all_text_contents()
    assert "".join(marks) == "✓✓✕✕" + "✕✕✕✕" + "!!!!"
    for label, cases in [("Failed with the skill (1)", ["hostile"]), ("Errors (1)", ["breaks"])]:
        page.get_by_label(label).check()
        assert shown_cases(page) == cases
    page.get_by_label("All (3)").check()
    page.get_by_label("Find a case").fill("GREE")
    assert (shown_cases(page), page.inner_text("#shown")) == (["greets"], "Showing 1 of 3 cases.")

    page.locator(".opener").first.press("Enter")
    tested, control = page.locator("[data-arm=with_skill]"), page.locator("[data-arm=without_skill]")
    assert [arm.locator(".ex-answer").inner_text() for arm in (tested, control)] == ["The greeting is AHOY.", "Hello"]
    assert tested.locator(".ex-answer").bounding_box()["y"] == control.locator(".ex-answer").bounding_box()["y"]
    assert [tested.locator(tag).text_content() for tag in ("del", "ins")] == ["alt", "Größe 问候"]
    tested.locator(".run-transcript > summary").click()
    assert "ls -l" in tested.inner_text() and "Skill loaded" in tested.locator(".ex-load").inner_text()
    assert "A model's verdict" not in tested.inner_text()
    tested.get_by_role("button", name="Repeat 2").press("Enter")
    assert "A model's verdict: some-model" in tested.inner_text() and "with_skill/run-2" in tested.inner_text()
    page.keyboard.press("Escape")
    assert tested.is_hidden() and page.evaluate("document.activeElement.textContent") == "greets"

    page.get_by_label("Find a case").fill("")
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("[data-trial=case-2-without_skill-2]")
    page.click("[data-trial=case-3-with_skill-1]")
    hostile = page.locator("#case-2-detail [data-arm=without_skill]")
    assert hostile.locator(".ex-answer").inner_text() == HOSTILE + r"\x1b[2J" and "repeat 2" in hostile.inner_text()
    assert page.locator("img").count() == 0
    assert "Broke with needs_tools." in page.inner_text("#case-3-detail")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_held_out_cases_are_nowhere_unless_asked_for(tmp_path, run_shell):
    cases = {"open": case(GREET), "SECRET-id": case("true") | SECRET | {"holdout": True}}
    cases["SECRET-unloaded"] = case("echo SECRET") | {"holdout": True}
    summary = run_shell(make_skill(tmp_path, cases), formats=["html"])
    assert "SECRET-unloaded" in " ".join(summary.warnings)
    assert "SECRET" not in html_of(summary) and "2 cases, counted apart" in html_of(summary)
    assert "report.html" in cli("report", summary.dir, "--format", "html", "--show-holdout").out
    assert all(part in html_of(summary) for part in ("SECRET-ANSWER", "SECRET-CHECK", "shows held-out cases"))


def test_a_case_that_was_held_out_later_is_hidden_in_earlier_runs_and_in_the_history(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"open": case(GREET), "SECRET-id": case(GREET)})
    run_shell(skill)
    write(skill, {"evals/cases/SECRET-id.yaml": SECRET})
    summary = run_shell(skill, formats=["html"])
    assert "now expects" in html_of(summary)
    write(skill, {"evals/cases/SECRET-id.yaml": SECRET | {"holdout": True}})
    evalcore.report(summary.dir, formats=["html"])
    assert "SECRET" not in html_of(summary) and "1 case became held out after this run" in html_of(summary)
    assert "SECRET-CHECK" not in cli("report", skill).out
    assert "SECRET-CHECK" in cli("report", skill, "--show-holdout").out


def test_an_id_that_is_an_everyday_word_spoils_no_sentence():
    said = mask_ids("Never loaded in: a, b, 1. It took a while: 1.5 s.", {"a", "1"})
    assert said == "Never loaded in: a held-out case, b, a held-out case. It took a while: 1.5 s."


@pytest.fixture
def edited(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"hello": case(GREET) | {"should_trigger": True}})
    run_shell(skill)
    for reason, new, keep in [("Say it twice.", "AHOY AHOY.", "if_better"), ("Say hi.", "HI.", "always")]:
        edits = (Edit(path="SKILL.md", old="AHOY.", new=new),)
        evalcore.apply_patch(skill, PatchRequest(reason=reason, edits=edits, keep=keep, engine="shell"))
    run_shell(skill)
    write(skill, {"evals/cases/hello.yaml": case(GREET, expect={"must_contain": ["HI"]}, should_trigger=True)})
    return evalcore.regrade(skill, formats=["html"])


def test_the_history_has_scores_edits_and_changed_checks(edited, page):
    visit(page, edited)
    scores = page.locator(".run-iterations .meter-text").all_inner_texts()
    assert scores == ["1.00", "0.00", "1.00"]
    assert page.locator(".run-iterations td:last-child").all_inner_texts() == ["", "Skill", "Checks"]
    rejected, kept, checks = page.locator(".run-edit").all_text_contents()
    assert "Rejected" in rejected and "Say it twice." in rejected
    assert "Kept" in kept and "The greeting is HI." in kept
    assert "now expects" in checks
    assert page.inner_text("#triggering .figure") == "1 of 1 trial"


def test_a_stopped_run_with_lost_evidence_still_has_a_report(tmp_path, run_shell):
    summary = run_shell(make_skill(tmp_path, {"a": case(GREET)}), repeats=2, max_runs=1)
    shutil.rmtree(Path(summary.dir).parent / ".blobs")
    write(Path(summary.dir).parent, {"history/edit-1.json": "{"})
    evalcore.report(summary.dir, formats=["html"])
    for said in ("Stopped early", "Repeat 2: not finished", "no longer stored", "record of edits is damaged"):
        assert said in html_of(summary)


def test_a_page_that_cannot_be_made_does_not_fail_the_run(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr(run_report, "render", lambda *_, **__: 1 / 0)
    summary = run_shell(make_skill(tmp_path, {"a": case(GREET)}), formats=["html", "junit"])
    assert summary.all_is_well and "The page could not be written (ZeroDivisionError" in summary.warnings[-1]
    assert read_json(summary.dir)["case_results"] and Path(summary.dir, "report.xml").is_file()
