"""A skill's or an agent's words, in the outputs that the tests of one run's report do not reach.

Click drops escape codes from what is not a terminal, so each test looks for the spelt-out form, not for an absence.
"""

import json

import pytest
from markdown_it import MarkdownIt

from evalcore.cli.review_text import print_review
from evalcore.records.batch import Batch
from evalcore.records.review import ReviewResult
from evalcore.reports import markdown
from evalcore.reports.terminal import print_batch
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill, write

HOSTILE = "\x1b]0;t\x07\x9b2J\r\u202e[bold]<b>![i](http://example.com/i)|`"
SPELT_OUT = r"\x1b]0;t\x07\x9b2J\r\u202e[bold]<b>![i](http://example.com/i)|`"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def texts_in(source):
    inline = [token.children for token in PARSER.parse(source) if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    return ["".join(child.content for child in children) for children in inline]


@pytest.mark.parametrize("text", ["- a", "+ a", "---", "-- -", "1. a", "20) a", "7.", "# a", "> a", "~~a~~", "&lt;"])
def test_no_start_of_a_line_makes_a_block(text):
    assert texts_in(markdown.escape(text)) == texts_in(markdown.bullets([text])) == [text]


def test_figures_are_not_escaped():
    assert [markdown.escape(text) for text in ("-", "-0.25", "+1.00", "0.50")] == ["-", "-0.25", "+1.00", "0.50"]


@pytest.mark.slow
def test_a_comparison(tmp_path):
    for status, model in (("PASS", "m"), ("FAIL", HOSTILE)):
        result = {"skill_name": "s", "model_name": model, "case_results": [{"case_id": HOSTILE, "status": status}]}
        write(tmp_path, {status: json.dumps(result)})
    flags = ["--fail-on-regression", "--format=markdown", "--output", tmp_path / "c.md"]
    ran = cli("compare", tmp_path / "PASS", tmp_path / "FAIL", *flags)
    # In the table, the regressions, the warning and the gate.
    assert ran.out.count(SPELT_OUT) == "".join(texts_in((tmp_path / "c.md").read_text())).count(SPELT_OUT) == 4


def test_the_table_of_several_runs(tmp_path, run_shell, capsys):
    run = run_shell(make_skill(tmp_path, {"hello": case(GREET)}))
    other = run.model_copy(update={"skill": HOSTILE, "conclusion": HOSTILE})
    print_batch(Batch(**dict(other), runs=(run, other), flaky=()))
    # In the heading, the table and the conclusion.
    assert capsys.readouterr().out.count(SPELT_OUT) == 3


def test_a_review(capsys):
    told = dict.fromkeys(("skill", "assessment"), HOSTILE) | dict.fromkeys(("notes", "warnings"), (HOSTILE,))
    print_review(ReviewResult(state="finished", dir="reviews", **told))
    # Wrapping turns the carriage return into a space.
    assert capsys.readouterr().out.replace(" ", r"\r").count(SPELT_OUT) == 4
