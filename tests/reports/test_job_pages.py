"""Every job ends with a page: where it is, what it says, and how it behaves in a browser."""

import json
import sys
from pathlib import Path

import pytest

import evalcore
from evalcore import Edit, PatchRequest, RunOptions
from evalcore.commands.report import page_of_other_job
from evalcore.records.patch import PatchResult, Tally, TriedCase
from evalcore.reports.html import pages
from evalcore.reports.html.edit_page import effect_of
from tests.library.support import add_skill
from tests.patch.test_ablation import skill_with as skill_with_sections
from tests.patch.test_no_worse import DEAD, slipping_skill
from tests.patch.test_patch import FIX, HARM, TRADE, patch, skill_with
from tests.reports.test_held_out import printed  # noqa: F401
from tests.server.support import call, in_memory
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import SKILL_MD, case, cli, make_skill, read_json, write

pytestmark = pytest.mark.usefixtures("run_shell")
PHONE = {"width": 390, "height": 800}


def visit(page, result):
    page.goto(Path(result.page).as_uri())


def fits_a_phone(page):
    page.set_viewport_size(PHONE)
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def effects(page):
    return {
        row.locator(".effect-name > :first-child").inner_text(): row.get_attribute("data-effect")
        for row in page.locator("[data-effect]").all()
    }


@pytest.mark.slow
def test_every_command_prints_its_page_once_and_last(tmp_path, printed):  # noqa: F811
    skill, store = skill_with(tmp_path), tmp_path / "greeter-workspace"
    edits = json.dumps([HARM.model_dump()])
    commands = {
        "iteration-1/report.html": ["run", skill, "--engine=shell"],
        "iteration-2/report.html": ["run", skill, "--engine=shell", "--format=html"],
        "iteration-3/report.html": ["regrade", skill],
        "iteration-4/batch.html": ["run", skill, "--engine=shell", "--model=a", "--model=b"],
        "iteration-5/report.html": ["report", skill, "--format=html"],
        "history/edit-1.html": ["apply-patch", skill, "--engine=shell", "--reason=Why.", "--edits", edits],
        "iteration-7/ablation.html": ["ablate", skill, "--engine=shell"],
        "iteration-2/comparison-*.html": ["compare", store / "iteration-1", store / "iteration-2"],
    }
    for name, command in commands.items():
        shown = printed(*command)
        [file] = store.glob(name)
        assert shown.count(".html") == 1 and f"Page: {file}\n" in shown, shown
    assert cli("report", skill).out.splitlines()[-1] == f"Page: {store / 'iteration-5/report.html'}"


def test_a_dry_run_has_no_page(tmp_path, run_shell):
    skill = skill_with(tmp_path)
    results = [
        run_shell(skill, dry_run=True),
        run_shell(skill, dry_run=True, models=["a", "b"]),
        patch(skill, FIX, dry_run=True),
        evalcore.ablate_skill(skill, RunOptions(engine="shell", dry_run=True)),
    ]
    assert [each.page for each in results] == [None] * 4 and not list(tmp_path.rglob("*.html"))


@pytest.mark.slow
def test_a_page_that_cannot_be_written_loses_no_result(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr(pages, "_environment", lambda: 1 / 0)
    skill = skill_with(tmp_path)
    ran, batch, kept = run_shell(skill), run_shell(skill, models=["a", "b"]), patch(skill, FIX)
    ablated = evalcore.ablate_skill(skill, RunOptions(engine="shell"))
    for result in (ran, batch, kept, ablated, evalcore.report(skill), evalcore.compare([ran.dir, ran.dir])):
        assert result.page is None and "The page could not be written (ZeroDivisionError" in result.warnings[-1]
    assert kept.applied and ablated.sections[0].verdict == "needed"
    assert read_json(ran.dir)["summary"]["page"] is None


@pytest.mark.slow
def test_no_page_shows_a_held_out_case(tmp_path, run_shell):
    secret = case(f"{GREET}; printf 'MARKER-%s' answer # MARKER-prompt") | {"holdout": True}
    skill = make_skill(tmp_path, {"open": case("echo AHOY"), "secret": secret})
    ran, vetoed = run_shell(skill), patch(skill, HARM, keep="unless_worse")
    # A patch to the checks can hold out a case that was open.
    write(skill, {"evals/cases/open.yaml": case("echo AHOY # MARKER-later")})
    later = Edit(path="evals/cases/open.yaml", old="input:", new="holdout: true\ninput:")
    results = [vetoed, evalcore.ablate_skill(skill, RunOptions(engine="shell", cases=["secret"]))]
    results += [patch(skill, later), run_shell(skill, models=["a", "b"])]
    revealed = evalcore.report(ran.dir, show_holdout=True)
    assert "MARKER-answer" in Path(revealed.page).read_text()
    assert [each.page for each in (ran, *results) if "MARKER" in Path(each.page).read_text()] == []
    assert "The edit did worse on 1." in Path(vetoed.page).read_text()


@pytest.mark.slow
def test_report_opens_the_page_that_was_written_last(tmp_path, run_shell):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)

    def opened(*arguments):
        assert cli("report", *arguments, "--open", env={"BROWSER": str(browser)}).code == 0
        return (tmp_path / "opened").read_text().strip()

    skill = skill_with(tmp_path)
    ran = run_shell(skill)
    assert opened(skill) == Path(ran.page).as_uri()
    rejected = patch(skill, HARM)
    for path in (skill, rejected.page, Path(ran.dir).with_name(rejected.run_id)):
        assert opened(path) == Path(rejected.page).as_uri()
    assert opened(ran.dir) == Path(ran.page).as_uri()
    if sys.platform == "linux":
        without = cli("report", rejected.page, "--open", env={"BROWSER": "", "PATH": str(tmp_path / "empty")})
        assert (without.code, without.out) == (0, f"Page: {rejected.page}\n") and "No browser" in without.err


def test_a_kept_edit_has_its_diff_beside_the_case_that_it_fixed(tmp_path, page):
    visit(page, patch(skill_with(tmp_path), FIX))
    assert page.inner_text("h1") == "The edit was kept, because it makes the skill better."
    assert effects(page) == {"bye": "fixed", "hello": "passing"}
    assert page.inner_text("#diff ins mark") == ", and BYE"
    diff, cases = (page.locator(each).bounding_box() for each in ("#diff", "#cases"))
    assert diff["y"] == cases["y"] and diff["x"] + diff["width"] < cases["x"]
    assert "Expected" in page.inner_text("#case-1 [aria-label=Before]")
    assert "AHOY, and BYE." in page.inner_text("#case-1 [aria-label='With the edit']")
    page.click("#cases a:text('hello')")
    page.wait_for_selector("#case-2[open]")
    assert fits_a_phone(page)


def test_a_rejected_edit_shows_what_it_broke_and_why_a_trial_ended_in_an_error(tmp_path, page):
    crashes = case(f"grep -q BYE {SKILL} && echo 'broken: engine <b>crash</b>' >&2; echo AHOY")
    skill = skill_with(tmp_path)
    visit(page, patch(skill, HARM))
    assert page.inner_text("h1") == "The edit was not kept, because it makes the skill worse."
    assert effects(page) == {"hello": "broken", "bye": "failing"}
    write(skill, {"evals/cases/bye.yaml": crashes})
    visit(page, patch(skill, TRADE))
    said = page.inner_text("[data-effect=untested] .notice")
    assert "with the edit ended in an error" in said and "<b>crash</b>" in said


@pytest.mark.slow
def test_a_cut_that_is_refused_on_the_mean_alone_shows_a_trial_that_failed(tmp_path, page):
    skill = slipping_skill(tmp_path)
    visit(page, patch(skill, DEAD, keep="if_no_worse"))
    assert page.inner_text("h1") == "The edit was not kept, because it was not shown to be safe."
    assert effects(page) == {"hello": "looked_worse"}
    assert "one that failed with it" in page.inner_text("#case-1 > summary")
    assert "Oops" in page.inner_text("#case-1 [aria-label='With the edit']") and fits_a_phone(page)
    visit(page, patch(skill, candidate="edit-1", keep="always"))
    assert page.inner_text("h1") == "The edit was applied on request. When it was tested, it was not shown to be safe."
    assert "flatter" not in page.inner_text("body") and "To measure the skill as it is now" in page.inner_text("body")


@pytest.mark.parametrize(("passed", "effect"), [(0, "failing"), (1, "flaky"), (2, "passing")])
def test_a_case_that_did_not_move_is_told_apart_by_how_often_it_passes(passed, effect):
    same = Tally(passed=passed, trials=2, score=passed / 2)
    assert effect_of(TriedCase(case_id="a", before=same, after=same), PatchResult(state="finished")) == effect


def test_an_edit_far_into_a_long_line_is_shown(tmp_path, page):
    paragraph = " ".join(f"word{number}" for number in range(300))
    skill = make_skill(tmp_path, files={"SKILL.md": f"{SKILL_MD}{paragraph}\n"})
    visit(page, patch(skill, Edit(path="SKILL.md", old="word150", new="<i>new</i>"), keep="always"))
    assert page.inner_text("h1") == "The edit was applied without being tested."
    assert page.inner_text("ins mark").strip() == "<i>new</i>" and fits_a_phone(page)


def test_a_change_of_checks_shows_the_grades_that_it_flips(tmp_path, run_shell, page):
    skill = skill_with(tmp_path)
    run_shell(skill)
    edits = [Edit(path="evals/cases/bye.yaml", old="BYE", new="AHOY")]
    visit(page, evalcore.apply_patch(skill, PatchRequest(reason="Looser.", edits=edits)))
    assert page.inner_text("h1").startswith("The checks were changed") and "AHOY" in page.inner_text("ins")
    assert page.locator("#cases .badge").all_inner_texts() == ["✕ Fail", "✓ Pass"]
    assert "looser check" in page.inner_text("#notes")


def test_an_ablation_says_what_could_go_and_shows_why_the_rest_is_needed(tmp_path, page):
    visit(page, evalcore.ablate_skill(skill_with_sections(tmp_path), RunOptions(engine="shell")))
    assert page.inner_text("h1") == "1 of the 3 sections was needed by no case. That is 45% of the text."
    page.click(".shares a:text('History')")
    assert "Sailors" in page.inner_text("[data-verdict=not_needed_by_cases][open] > pre")
    page.click("#line-7 > summary")
    with_it, without = (page.inner_text(f"#line-7 .examples > :nth-child({at}) .ex-answer") for at in (1, 2))
    assert "AHOY" in with_it and "AHOY" not in without
    assert fits_a_phone(page)


def test_several_models_stand_side_by_side_and_link_to_their_reports(tmp_path, run_shell, page):
    batch = run_shell(skill_with(tmp_path / "a #1"), models=["small", "large"], baseline=True)
    visit(page, batch)
    assert page.locator("tbody tr:has-text('bye') .badge").all_inner_texts() == ["✕ 0 of 1"] * 2
    assert fits_a_phone(page)
    page.click("#runs a:text('large')")
    page.wait_for_url(Path(batch.runs[1].page).as_uri())


def test_a_large_run_has_the_details_of_its_failures_first_and_of_all_on_request(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr("evalcore.reports.files.TRIALS_OF_AN_UNASKED_PAGE", 1)
    skill = make_skill(tmp_path, {"passes": case("echo AHOY $((6*7))"), "fails": case("echo wrong $((7*7))")})
    brief = run_shell(skill)
    assert "wrong 49" in Path(brief.page).read_text() and "AHOY 42" not in Path(brief.page).read_text()
    assert "only some trials" in Path(brief.page).read_text()
    for whole in (evalcore.report(brief.dir), run_shell(skill, formats=["html"])):
        assert "AHOY 42" in Path(whole.page).read_text()


def test_the_history_in_a_runs_page_says_what_an_edit_fixed(tmp_path, run_shell, page):
    skill = skill_with(tmp_path)
    patch(skill, FIX)
    visit(page, run_shell(skill))
    page.click(".run-edit > summary")
    assert "bye passed 0 of 5 trials before, and 5 of 5 with the edit." in page.inner_text(".run-edit")
    assert page.inner_text(".run-edit ins mark") == ", and BYE"


@pytest.mark.slow
def test_a_review_ends_with_a_page_whose_links_work(tmp_path, page):
    skill = strangers_skill(tmp_path)
    suite = review_suite(tmp_path)
    assert review(skill, suite, dry_run=True).page is None
    result = review(skill, suite)
    visit(page, result)
    assert page.inner_text("h1") == "greeter" and "Draft" in page.inner_text("main")
    page.click("nav >> text=Methodology")
    page.wait_for_url("**/methodology.html")
    assert page_of_other_job(skill, None) == page_of_other_job(result.dir, None) == Path(result.page)
    assert "Draft" not in Path(evalcore.publish(result.dir).page).read_text()


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_tools_return_the_page(tmp_path):
    engine = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": {"command": "pwd"}}}
    skill = make_skill(tmp_path, engine=engine)

    async def page_of(tool, **arguments):
        result = await call(client, tool, skill, **arguments)
        while result["state"] == "running":
            result = await call(client, "wait", skill)
        return Path(result["page"]).read_text()

    async with in_memory() as client:
        assert "greeter" in await page_of("run_case")
        kept = await page_of("apply_patch", reason="Why.", edits=[FIX.model_dump()], keep="always")
        assert "without being tested" in kept


@pytest.mark.slow
def test_a_library_run_shows_the_prompt_that_loaded_the_wrong_skill(tmp_path, page):
    for name in ("issues", "tickets"):
        add_skill(tmp_path, name, f"Files {name}.", cases=[(f"echo 'load: issues' >&2 # One of my {name}.", True)])
    visit(page, evalcore.check_library(tmp_path, RunOptions(engine="shell"), run=True))
    assert page.inner_text("h1") == "The agent loaded the wrong skill, or none, for 1 prompt."
    said = page.inner_text(".mix-up")
    assert "One of my tickets." in said and "The agent loaded issues instead." in said and fits_a_phone(page)
    page.click(".mix-up a")
    page.wait_for_url("**/tickets-workspace/iteration-1/report.html")
