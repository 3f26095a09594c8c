import json
from pathlib import Path

import evalcore
from evalcore.commands.compare import comparison_page
from tests.support.shell_engine import SKILL
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

HOSTILE = "<img src=//example.invalid/x onerror=alert(1)>\x1b[2J\u202e"


def result(tmp_path, name, model, statuses):
    trials = [{"case_id": case_id, "status": status} for case_id, status in statuses.items()]
    write(tmp_path, {name: json.dumps({"skill_name": "Größe 技能", "model_name": model, "case_results": trials})})
    return tmp_path / name


def test_three_runs_on_a_page(tmp_path, page):
    long = "Donaudampfschifffahrtsgesellschaft" * 3
    steady = {long: "PASS", "steady": "PASS"}
    runs = [
        result(tmp_path, "one", "m", {**steady, "修复": "FAIL", HOSTILE: "PASS", "broke": "PASS"}),
        result(tmp_path, "two", HOSTILE, {**steady, "修复": "PASS", HOSTILE: "FAIL", "broke": "ERROR"}),
        result(tmp_path, "three", "m", {"new": "PASS"}),
    ]
    file = tmp_path / "compare.html"
    ran = cli("compare", *runs, "--fail-on-regression", "--format=html", "--output", file)
    assert ran.code == 1 and "Too few trials to tell whether two is better or worse" in ran.out
    assert str(tmp_path) not in file.read_text()

    page.goto(file.as_uri())
    assert page.inner_text("h1") == "Größe 技能"
    assert page.inner_text(".lead").startswith("Too few trials to tell whether two is better or worse: its pass rate")
    assert page.locator(".lift").count() == 1 and "three cannot be measured" in page.inner_text("main")
    assert "Fail Regression, three. The runs have no case in common." in page.inner_text("[aria-label=Gates]")
    cases = page.get_by_role("region", name="Cases").locator("tbody").get_by_role("rowheader")
    spelt_out = r"<img src=//example.invalid/x onerror=alert(1)>\x1b[2J\u202e"
    assert cases.all_inner_texts() == [spelt_out, "broke", "修复", "new", long, "steady"]
    assert page.locator("img, .opener").count() == 0 and "no outputs of one, two" in page.inner_text("main")

    filters = page.locator("#filters label").all_inner_texts()
    assert filters == ["All (6)", "Regressed (1)", "No longer graded (1)", "Fixed (1)", "Added (1)", "Removed (2)"]
    page.get_by_role("radio", name="Fixed (1)").press("Space")
    assert cases.all_inner_texts() == ["修复"]
    page.get_by_role("radio", name="All (6)").click()
    assert cases.count() == 6
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_changed_cases_open_side_by_side(tmp_path, run_shell, page):
    halves = {"judge": {"type": "rule_based", "success": [{"output_contains": {"all": [word]}} for word in "ABC"]}}
    steady = {"steady": case("echo AHOY STEADY")}
    first = {"worse": case("echo AHOY | tee said.txt"), "partly": {"input": {"prompt": "echo A"}} | halves}
    second = {"worse": case("echo Größe | tee said.txt"), "partly": {"input": {"prompt": "echo AB"}} | halves}
    skill = make_skill(tmp_path, first | steady | {"later-held": case("echo AHOY SECRET")})
    before = run_shell(skill)
    make_skill(tmp_path, second | steady | {"later-held": case("echo SECRET") | {"holdout": True}})
    after, file = run_shell(skill), tmp_path / "compare.html"
    assert cli("compare", before.dir, f"{after.dir}/result.json", "--format=html", "--output", file).code == 0
    assert "SECRET" not in file.read_text() and "STEADY" not in file.read_text()

    page.goto(file.as_uri())
    assert page.locator(".opener").all_inner_texts() == ["worse", "partly"]
    page.get_by_role("button", name="worse").press("Enter")
    old, new = (page.get_by_role("region", name=f"iteration-{number}", exact=True) for number in (1, 2))
    assert [side.locator(".ex-answer").inner_text() for side in (old, new)] == ["AHOY", "Größe"]
    assert "said.txt" in new.inner_text() and "Transcript" in new.inner_text()
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    assert page.locator(".run-prompt").count() == 2 and "--include-case-name worse" in page.inner_text(".run-next")
    page.goto(f"{file.as_uri()}#case/partly/iteration-2/1")
    page.reload()
    assert new.locator(".ex-answer").inner_text() == "AB"
    page.set_viewport_size({"width": 360, "height": 700})
    assert old.bounding_box()["width"] > 280


def test_the_output_may_be_a_link_but_no_folder(tmp_path, run_shell):
    run, link = run_shell(make_skill(tmp_path)).dir, tmp_path / "latest.html"
    link.symlink_to("page.html")
    assert cli("compare", run, run, "--format=html", "--output", link).code == 0
    assert "iteration-1" in (tmp_path / "page.html").read_text()
    refused = cli("compare", run, run, "--output", tmp_path)
    assert refused.code == 2 and "is a directory" in refused.err


def test_triggering_is_counted_apart_and_a_change_too_small_to_show_is_left_out(tmp_path, page):
    def run(name, scored_tokens, trigger_tokens):
        trials = [
            {"case_id": check, "status": "PASS", "score": 1, "input_tokens": tokens}
            | {"grading": {"assertion_results": [{"text": check}]}}
            for check, tokens in (("greets", scored_tokens), ("should_trigger", trigger_tokens))
        ]
        write(tmp_path, {name: json.dumps({"case_results": trials})})
        return tmp_path / name

    runs = [run("one", 100_000, 10), run("two", 99_999, 90_000), run("three", 150_000, 10)]
    comparison = evalcore.compare(runs, max_token_increase_percent=10)
    assert [round(each.token_increase_percent) for each in comparison.comparisons] == [0, 50]
    page.set_content(comparison_page(comparison, runs))
    assert "tokens" not in page.get_by_label("Result of two").inner_text() and "-0.0" not in page.inner_text("main")
    assert "A trial takes 50.0% more tokens." in page.get_by_label("Result of three").inner_text()
    for kind in ("scored", "trigger"):
        assert page.locator(f"#{kind}-cases tfoot td").all_inner_texts() == ["1 of 1 trial passed"] * 3


def test_it_shows_the_diff_of_the_skill_and_why_a_case_broke(tmp_path, run_shell, page):
    crashes = case(f"grep -q BYE {SKILL} && echo 'broken: engine crash' >&2; echo AHOY")
    skill = make_skill(tmp_path, {"crashes": crashes})
    first, same = run_shell(skill), run_shell(skill)
    write(skill, {"SKILL.md": SKILL_MD.replace("AHOY", "BYE"), "notes.md": "New.\n"})
    page.goto(Path(evalcore.compare([first.dir, run_shell(skill).dir]).page).as_uri())
    assert page.locator(".changes .ex-path").all_inner_texts() == ["SKILL.md", "notes.md"]
    assert page.inner_text(".changes ins mark").strip() == "BYE"
    said = page.inner_text("[data-error]")
    assert "In iteration-3, 1 trial of crashes broke" in said and "engine crash" in said
    page.goto(Path(evalcore.compare([first.dir, same.dir]).page).as_uri())
    assert "The skill's files are the same in both runs." in page.inner_text("main")
