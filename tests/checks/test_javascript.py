import json
import subprocess

import pytest

import evalcore
from evalcore.checks import javascript
from evalcore.checks.javascript import JavaScriptPattern
from tests.support.suites import case, entries, make_skill

COUNTS = [
    (r"(?<=\$)\d+(?!\d*%)", "", "$12, $30% and 7", 1),
    (r"(?<=a.*)b", "", "b a b b", 2),
    (r"(\w)\1", "", "aa bc dd", 2),
    (r"(?<word>ab)\k<word>", "", "abab", 1),
    ("total", "gi", "Total TOTAL", 2),
    ("^a$", "", "a\n", 0),
    ("^a$", "m", "a\r\na\n", 2),
    ("a.b", "", "a\nb", 0),
    ("a.b", "s", "a\nb", 1),
    ("a[^]b", "", "a\nb", 1),
    (r"\w|\d", "", "é٣", 0),
    (r"\p{L}", "u", "é1", 1),
    (r"\p{L}", "", "é p{L}", 1),
    (r"[\p{L}--é]", "v", "aé", 1),
    ('{"a":', "", '{"a":1}', 1),
    ("x*", "", "aéb", 4),
    (".", "", "😀", 2),
    (".", "u", "😀", 1),
    ("😀", "", "😀😁", 1),
    (r"[\uD800-\uDBFF][\uDC00-\uDFFF]", "", "a😀", 1),
    (r"[\u0080-\uffff]", "", "😀", 2),
    (r"\\ud83d", "", r"\ud83d", 1),
    ("a", "u", "\ud800a\0a", 2),
]


@pytest.mark.parametrize(("source", "flags", "text", "number"), COUNTS)
def test_a_pattern_matches_as_in_javascript(source, flags, text, number):
    pattern = JavaScriptPattern(js=source, flags=flags)
    assert (pattern.count_in(text), pattern.occurs_in(text)) == (number, number > 0)


@pytest.mark.needs("node")
def test_node_gives_the_same_counts():
    count = "([p, f, t]) => (t.match(new RegExp(p, f.replace('g', '') + 'g')) || []).length"
    script = f"console.log(JSON.stringify({json.dumps(COUNTS)}.map({count})))"
    printed = subprocess.run(["node", "-e", script], capture_output=True, check=True).stdout
    assert json.loads(printed) == [row[3] for row in COUNTS]


def test_a_pattern_that_takes_too_long_is_an_error_wherever_it_stands(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr(javascript, "CPU_SECONDS", 0.05)
    slow, work = {"js": "(a+)+b"}, f"echo {'a' * 60} | tee a.txt"

    def rule(stage, **matcher):
        return case(work, judge={"type": "rule_based", stage: [{"output_matches": matcher}]})

    cases = {
        "wanted": rule("success", all=[slow]),
        "forbidden": rule("failure", any=[slow]),
        "in-file": case(work, expect={"file_matches": {"path": "a.txt", "not": [slow]}}),
        "quick": rule("success", all=[{"js": "^A+$", "flags": "i"}]),
    }
    summary = run_shell(make_skill(tmp_path, cases))
    assert [entry["status"] for entry in entries(summary).values()] == ["ERROR", "ERROR", "ERROR", "PASS"]
    assert "/(a+)+b/ could not be matched against 60 characters" in summary.model_dump_json()


@pytest.mark.parametrize(
    ("matcher", "message"),
    [
        ({"all": [{"js": "("}]}, 'all[0]: "(" is not a valid JavaScript regular expression'),
        ({"all": [{"js": "(?i)a"}]}, 'Write "flags: i" in place of (?i).'),
        ({"all": [{"js": "a", "flags": "x"}]}, '"x" are not valid flags'),
        ({"all": [{"js": "a", "flag": "i"}]}, 'Unknown key "flag"'),
        ({"all": ["(?<=a)b"]}, "{js: "),
        ({"all": [["a"]]}, "all[0] must be text"),
        ({"any": ["a"], "count": 2}, '"count" says how often'),
    ],
)
def test_a_mistake_is_reported_once(tmp_path, matcher, message):
    skill = make_skill(tmp_path, {"a": case(judge={"type": "rule_based", "success": [{"output_matches": matcher}]})})
    (error,) = evalcore.validate(skill).errors
    assert message in error.message
