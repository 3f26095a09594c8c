"""Finding one's way in a run's page: links, the keyboard, a phone, and what it says in each state of a run."""

import json
import shlex
from pathlib import Path

import pytest

import evalcore
from evalcore.advice import Message
from evalcore.cli import skilltrial
from evalcore.reports.html.next_steps import rerun_command
from evalcore.store.runs import RunFolder
from tests.checks.test_model_judges import judge, stand_in  # noqa: F401
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import case, entries, make_skill

PHONE = {"width": 390, "height": 700}
ODD_ID = "größe #1 [50%]"
LOAD = "echo 'load: greeter' >&2"
IS_UNCOVERED = """element => {
    const box = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + 2));
}"""


def visit(page, summary, fragment=""):
    page.goto(Path(summary.page).as_uri() + fragment)


def arm(page, name):
    return page.locator(f"[data-arm={name}]:visible")


def open_cases(page):
    return page.locator(".opener[aria-expanded=true]").all_inner_texts()


def mark(page, case_id, column, repeat=1):
    row = page.locator("tr[data-case]", has=page.get_by_role("button", name=case_id, exact=True))
    return row.locator("td").nth(column).locator("button").nth(repeat - 1)


@pytest.fixture
def two_arms(tmp_path, run_shell):
    cases = {"first": case(f"{GREET}; seq 60"), "odd": case(f"{GREET}; seq 60") | {"id": ODD_ID}}
    return run_shell(make_skill(tmp_path, cases), baseline=True, repeats=2, parallelism=4)


def test_a_trial_has_an_address_that_survives_reload_and_back(two_arms, page):
    visit(page, two_arms)
    mark(page, "first", 1, repeat=2).click()
    assert page.url.endswith("#case/first/without_skill/2")
    mark(page, ODD_ID, 0).click()
    arm(page, "with_skill").last.get_by_role("button", name="Repeat 2").click()
    assert page.url.endswith("#case/gr%C3%B6%C3%9Fe%20%231%20%5B50%25%5D/with_skill/2")

    page.reload()
    assert "repeat 2" in arm(page, "with_skill").inner_text() and open_cases(page) == [ODD_ID]
    page.go_back()
    arm(page, "with_skill").get_by_text("repeat 1 ·").wait_for()
    page.get_by_label("Find a case").fill("größe")
    page.go_back()
    arm(page, "without_skill").get_by_text("repeat 2 ·").wait_for()
    assert open_cases(page) == ["first"]
    page.go_back()
    page.locator(".run-detail:visible").wait_for(state="detached")

    for fragment in ("#case/gone/with_skill/1", "#case/%E0", "#case/"):
        visit(page, two_arms, fragment)
        assert open_cases(page) == []
    visit(page, two_arms, "#case/first/with_skill/9")
    assert "repeat 1" in arm(page, "with_skill").inner_text()


def test_on_a_phone_a_mark_shows_its_own_arm_under_its_own_name(two_arms, page):
    page.set_viewport_size(PHONE)
    visit(page, two_arms)
    mark(page, "first", 1).click()
    for _ in ("tapped", "reloaded"):
        heading, status = (arm(page, "without_skill").locator(part) for part in ("h3", ".run-facts"))
        assert heading.inner_text() == "Without the skill" and heading.bounding_box()["y"] < 40
        assert heading.evaluate(IS_UNCOVERED) and status.evaluate(IS_UNCOVERED)
        page.reload()
    arm(page, "with_skill").locator(".ex-answer").evaluate("answer => answer.scrollIntoView()")
    assert arm(page, "with_skill").locator("h3").evaluate(IS_UNCOVERED)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_repeat_switches_are_numbered(two_arms, page):
    visit(page, two_arms, "#case/first")
    switches = arm(page, "without_skill").get_by_role("group", name="Repeats")
    assert switches.inner_text().split() == ["Repeat", "1", "fail", "2", "fail"]


@pytest.mark.parametrize("size", [{"width": 1200, "height": 400}, PHONE])
def test_the_keyboard_opens_and_closes_a_case_and_its_focus_is_never_covered(tmp_path, run_shell, page, size):
    summary = run_shell(make_skill(tmp_path, {f"c{n:02}": case("echo AHOY") for n in range(14)}), parallelism=4)
    page.set_viewport_size(size)
    visit(page, summary)
    page.locator(".opener").last.press("Enter")
    assert open_cases(page) == ["c13"] and page.url.endswith("#case/c13")
    page.keyboard.press("Escape")
    assert open_cases(page) == [] and "#" not in page.url
    for _ in range(13):
        page.evaluate("document.activeElement.scrollIntoView({block: 'start'})")
        page.keyboard.press("Shift+Tab")
        assert page.locator(".opener:focus").evaluate(IS_UNCOVERED)


def test_a_failed_case_has_its_cause_its_advice_and_a_command_that_reruns_it(tmp_path, run_shell, page, monkeypatch):
    cases = {"passes": case(GREET), "wrong": case(f"{LOAD}; echo Hello") | {"id": ODD_ID}, "unloaded": case("echo Hi")}
    skill = make_skill(tmp_path, cases)
    visit(page, run_shell(skill, baseline=True, model="other"))
    assert page.locator(".run-cause").all_inner_texts() == ["The result is wrong.", "The skill was not loaded."]
    for failure in evalcore.read_failures(skill, "iteration-1").failures:
        page.get_by_role("button", name=failure.case_id).click()
        assert Message(failure.next_step) in " ".join(page.locator(".run-next").all_inner_texts())
    page.get_by_role("button", name="passes").click()
    assert page.locator(".run-next").count() == 2

    monkeypatch.chdir(skill)
    skilltrial.main(shlex.split(page.locator(".run-command").first.inner_text())[1:], standalone_mode=False)
    again = evalcore.report(skill.parent / "greeter-workspace/iteration-2")
    assert list(entries(again)) == [f"{ODD_ID}/with_skill/1", f"{ODD_ID}/without_skill/1"] and again.model == "other"


def test_the_command_keeps_what_set_the_run_apart(tmp_path, run_shell):
    run = RunFolder.open(Path(run_shell(make_skill(tmp_path, {"a": case(GREET)})).dir)).record
    assert rerun_command(run, "a") == "skilltrial run --include-case-name a --engine shell"
    other = run.replace(suite="evals/more.json", environment="docker", repeats=3, among=("installed",))
    assert rerun_command(other, "a") == (
        "skilltrial run evals/more.json --include-case-name a --engine shell --runtime docker --repeats 3 "
        "--among installed"
    )


def test_cases_that_only_test_triggering_are_counted_apart(tmp_path, run_shell, page):
    cases = {
        "wanted": case(LOAD, should_trigger=True),
        "unwanted": case("true", should_trigger=False),
        **{f"good-{n}": case(GREET) for n in range(3)},
        "bad": case(f"[ -e {SKILL} ] && {LOAD}; echo Hello"),
    }
    summary = run_shell(make_skill(tmp_path, cases), baseline=True, repeats=2, parallelism=4)
    visit(page, summary)
    assert page.inner_text("#size") == "4 scored cases, 2 triggering cases, 2 repeats"
    scored, triggering = (page.locator(f"#{kind}-cases tfoot :is(th, td)") for kind in ("scored", "trigger"))
    assert scored.all_inner_texts() == ["4 cases", "0.75\n6 of 8 trials passed", "0.00\n0 of 8 trials passed"]
    assert triggering.all_inner_texts() == ["2 cases", "4 of 4 trials passed"]
    assert page.locator("#triggering .figure").all_inner_texts() == ["2 of 2 trials", "2 of 2 trials", "8 of 8 trials"]
    assert "of 12" not in page.inner_text("main") and "--among installed" in page.inner_text("#triggering")
    assert "6 of 8 trials passed, and 4 of 4 in the cases that only test triggering." in summary.conclusion
    assert "| Skill loaded where wanted | 10 of 10 | 0 of 8 |" in Path(summary.dir, "benchmark.md").read_text()
    page.get_by_role("button", name="wanted", exact=True).click()
    assert "score" not in page.inner_text(".run-facts")


def test_a_failed_command_shows_without_opening_anything(tmp_path, run_shell, page):
    called = json.dumps({"name": "Bash", "id": "1", "arguments": {"command": "make tea"}})
    answered = json.dumps({"call_id": "1", "status": "error", "content": "No kettle."})
    calls = f"echo 'call: {called}' >&2; echo 'result: {answered}' >&2"
    summary = run_shell(make_skill(tmp_path, {"fails": case(calls), "passes": case(f"{calls}; echo AHOY")}))
    visit(page, summary, "#case/fails")
    assert page.inner_text(".run-failed-call").endswith("No kettle.")
    assert page.inner_text(".run-failed-call p") == "A tool call failed: Bash make tea"
    visit(page, summary, "#case/passes")
    transcript = arm(page, "with_skill").locator(".run-transcript")
    transcript.get_by_text("1 failed").click()
    assert "No kettle." in transcript.inner_text()


def test_an_arm_without_files_says_so_and_markdown_and_pictures_show(tmp_path, run_shell, page):
    drawing = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"/>'
    writes = f"[ -e {SKILL} ] && echo '# Tea' > a.md && echo '{drawing}' > a.svg; echo '**AHOY** </script>'"
    visit(page, run_shell(make_skill(tmp_path, {"a": case(writes)}), baseline=True), "#case/a")
    assert "The agent wrote no file." in arm(page, "without_skill").inner_text()
    assert arm(page, "with_skill").locator(".ex-markdown :is(strong, h5)").all_inner_texts() == ["AHOY", "Tea"]
    page.get_by_role("button", name="Picture: a.svg").click()
    assert page.locator("dialog img").bounding_box()["width"] > 1000
    page.keyboard.press("Escape")
    page.locator("dialog").wait_for(state="detached")
    assert open_cases(page) == ["a"]


def test_a_note_sets_its_code_as_code(tmp_path, run_shell, page):
    run = RunFolder.open(Path(run_shell(make_skill(tmp_path, {"a": case(GREET)})).dir))
    run.save(run.record.replace(warnings=("Add `<b>: 1` to *.yaml, or to _a_.",)))
    visit(page, evalcore.report(run.path, formats=["html"]))
    assert page.inner_html("#notes li") == "Add <code>&lt;b&gt;: 1</code> to *.yaml, or to _a_."


def test_broken_trials_withhold_the_lift_and_lead_to_their_case(tmp_path, run_shell, page):
    cases = {"fine": case(GREET), "odd": case(f"[ -e {SKILL} ] || echo 'broken: engine' >&2") | {"id": ODD_ID}}
    summary = run_shell(make_skill(tmp_path, cases), baseline=True)
    visit(page, summary)
    assert summary.lift is None and page.locator(".lift").count() == 0
    assert "Not given, because too many trials broke." in page.inner_text("#lift")
    assert "1 of 2 trials" in page.inner_text("#answer")
    assert page.inner_text("#errors li") == f"{ODD_ID}: Broke with engine."
    page.locator("#errors").get_by_role("link", name=ODD_ID).click()
    assert "This trial broke, so it counts in no score." in arm(page, "without_skill").inner_text()


def test_a_lift_is_withheld_where_the_skill_could_reach_the_baseline(two_arms, page):
    run = RunFolder.open(Path(two_arms.dir))
    run.save(run.record.replace(leak="a copy is installed for the user"))
    visit(page, evalcore.report(run.path, formats=["html"]))
    assert "a copy is installed for the user" in page.inner_text("#answer") and page.locator(".lift").count() == 0
    assert "Not given, because the skill could reach those trials too." in page.inner_text("#lift")


def test_held_out_cases_show_their_totals_and_open_only_on_request(tmp_path, run_shell, page):
    held = {"SECRET-1": case("echo SECRET-ANSWER"), "SECRET-2": case(LOAD, should_trigger=True)}
    cases = {"open": case(GREET)} | {name: each | {"holdout": True} for name, each in held.items()}
    summary = run_shell(make_skill(tmp_path, cases), baseline=True)
    visit(page, summary, "#case/SECRET-1/with_skill/1")
    assert "SECRET" not in page.content() and page.inner_text("#size") == "1 scored case, 2 held out"
    totals = page.locator("#holdout dd").all_inner_texts()
    assert totals == ["0.00\n0 of 1 trial passed", "0.00\n0 of 1 trial passed", "1 of 1 trial passed"]

    revealed = evalcore.report(summary.dir, formats=["html"], show_holdout=True, output_dir=tmp_path / "all")
    page.goto(next(Path(tmp_path, "all").glob("*.html")).as_uri() + "#case/SECRET-1")
    assert revealed.holdout and "This file shows held-out cases." in page.inner_text("header")
    assert arm(page, "with_skill").locator(".ex-answer").inner_text() == "SECRET-ANSWER"
    assert page.inner_text("#scored-cases tfoot th") == "1 case, without those held out"
    assert page.locator(".run-next").count() == 0


def test_a_stopped_run_says_why_and_what_is_missing(tmp_path, run_shell, page):
    summary = run_shell(make_skill(tmp_path, {"a": case(GREET)}), repeats=2, max_runs=1)
    visit(page, summary)
    assert page.inner_text("header .notice") == f"Stopped early. {Message(summary.reason)}"
    assert "--resume" in page.inner_text("#notes") and "Not finished" in page.inner_text("#cases")
    page.get_by_role("button", name="Repeat 2: not finished").click()
    assert "The run ended before this trial was graded." in arm(page, "with_skill").inner_text()


def test_a_model_judges_verdicts_are_labelled_and_give_their_reasons(tmp_path, run_shell, page, stand_in):  # noqa: F811
    cases = {"a": case(GREET, expect={"must_contain": ["AHOY"]}, judge=judge("It greets.", "It is never rude."))}
    visit(page, run_shell(make_skill(tmp_path, cases)), "#case/a")
    rule, met, unmet = page.locator(".run-checks > li").all_inner_texts()
    assert "A model's verdict" not in rule
    assert all(part in met for part in ("✓", "It greets.", "A model's verdict: shell", "saw criterion-1"))
    assert all(part in unmet for part in ("✕", "It is never rude.", "A model's verdict: shell"))
    assert "1 model judge run" in page.inner_text("#spent")
