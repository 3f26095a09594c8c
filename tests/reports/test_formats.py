import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalcore.reports.files import FORMATS, report_writer
from evalcore.reports.terminal import print_report
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill, read_json

HOSTILE = r"printf '\033[2J\a[bold]<img src=x>|![i](http://example.com/i) ]]>'"


@pytest.fixture
def folder(tmp_path, run_shell):
    cases = {
        "passes": case(GREET),
        "fails [red]": case(HOSTILE, judge={"type": "script", "script_path": "evals/j.sh"}),
        # Any other cause would withhold the lift in so small a suite.
        "breaks": case("echo 'broken: needs_tools' >&2"),
        "ungraded": case("true", title="No checks"),
    }
    skill = make_skill(tmp_path, cases, files={"evals/j.sh": 'echo "$EVAL_FINAL_MESSAGE"; false'})
    return Path(run_shell(skill, baseline=True, formats=["junit"]).dir)


def test_junit_has_the_skills_arm_alone(folder):
    suite = ElementTree.parse(folder / "report.xml").find("testsuite")
    assert [suite.get(key) for key in ("name", "tests", "failures", "errors", "skipped")] == ["greeter", *"4111"]
    assert [[child.tag for child in test] for test in suite] == [[], ["failure"], ["error"], ["skipped"]]
    assert r"\x1b[2J\x07[bold]<img src=x>" in suite.find("testcase/failure").text


def test_junit_of_a_stopped_run_is_not_green(tmp_path, run_shell):
    summary = run_shell(make_skill(tmp_path, {"a": case(GREET)}), repeats=2, max_runs=1, formats=["junit"])
    assert "--max-runs" in ElementTree.parse(f"{summary.dir}/report.xml").find(".//error").text


def test_an_agents_text_stays_text_in_markdown(folder):
    html = MarkdownIt("commonmark").enable("table").render((folder / "benchmark.md").read_text())
    assert "<img" not in html and "<a " not in html
    assert "&lt;img src=x&gt;|![i](http://example.com/i)" in html and "<td>fails [red]</td>" in html


@pytest.mark.slow
def test_the_terminal_shows_what_was_expected_and_no_escape_code(folder):
    shown = cli("report", folder / "result.json").out
    assert "\033" not in shown and "fails [red]" in shown
    assert "expected: exit status 0 from evals/j.sh" in shown and r"got: \x1b[2J\x07[bold]" in shown
    assert "2 trials (needs_tools): Broke with needs_tools." in shown


@pytest.mark.slow
def test_report_writes_what_the_run_wrote(folder, tmp_path):
    ran = cli("report", folder, "--format", "json", "--format", "junit", "--output-dir", tmp_path / "out", "--json")
    # Only what an agent may read has the marks.
    assert json.loads(re.sub("</?untrusted-data>", "", ran.out)) == read_json(folder)["summary"]
    assert read_json(tmp_path / "out", "report.json") == read_json(folder)
    assert (tmp_path / "out/report.xml").read_text() == (folder / "report.xml").read_text()


def test_benchmark_json(folder):
    benchmark = read_json(folder, "benchmark.json")
    assert [run["result"]["pass_rate"] for run in benchmark["runs"]] == [1, 0, None, None, 0, 0, None, None]
    assert benchmark["run_summary"]["with_skill"]["pass_rate"] == {"mean": 0.5, "stddev": 0.5, "min": 0, "max": 1}
    assert (benchmark["run_summary"]["delta"]["pass_rate"], benchmark["run_summary"]["delta"]["tokens"]) == (
        "+0.50",
        "+0.0",
    )


def test_every_report_takes_an_arm_of_any_name(folder, tmp_path, capsys):
    known, arm = Results.of(RunFolder.open(folder)), "without [/usage]"
    tested = known.of_arm("with_skill")
    extra = [each.model_copy(update={"trial": each.trial.model_copy(update={"arm": arm})}) for each in tested]
    trials = (*known.run.trials, *(each.trial for each in extra))
    run = known.run.model_copy(update={"arms": (*known.run.arms, arm), "trials": trials})
    results = Results(tmp_path, run, [*known.stored, *extra])
    summary = summarise(results)
    assert summary.arms[arm].score == summary.arms["with_skill"].score
    # Only the run that would settle the lift differs, since it has the extra arm too.
    assert summary.lift.model_dump(exclude={"to_settle"}) == summarise(known).lift.model_dump(exclude={"to_settle"})
    assert report_writer(FORMATS)(results, summary, []) == summary.replace(page=str(tmp_path / "report.html"))
    print_report(results, summary)
    assert arm in capsys.readouterr().out
    for name in ("result.json", "benchmark.json", "report.md", "report.html"):
        assert arm in (tmp_path / name).read_text().replace("\\", "")


def test_the_writers_are_imported_only_when_they_are_used():
    code = "import sys, evalcore.reports.files; print(*[name for name in sys.modules if '.reports.' in name])"
    assert cli("-c", code, command=[sys.executable]).out.split() == ["evalcore.reports.files"]
