import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import evalcore
from evalcore.checks.python_tests import list_tests
from evalcore.checks.rules.json_schema import validator_of
from evalcore.checks.rules.shape import count_words
from tests.support.suites import SKILL_MD, case, entries, make_skill, write

REVIEWS = Path(__file__).parents[2] / "examples/reviews"
HIDDEN = "checks/test_calc.py"
TESTS = {"type": "tests", "test_files": [HIDDEN]}
UNITTEST = """
import unittest
from calc import double

def test_plain():
    assert double(1) == 2

class Shared:
    def test_inherited(self):
        self.assertEqual(double(2), 4)

class Calc(Shared, unittest.TestCase):
    def test_each(self):
        for number in (3, 4):
            with self.subTest(number):
                self.assertEqual(double(number), number * 2)

    def test_last(self):
        self.assertEqual(double(5), 10)
"""
PYTEST = """
import pytest
from calc import double

@pytest.fixture
def one():
    return 1

def test_plain(one):
    assert double(one) == 2

def test_two():
    assert double(2) == 4

class TestCalc:
    @pytest.mark.parametrize("number", [3, 4])
    def test_each(self, number):
        assert double(number) == number * 2

    class TestNested:
        def test_last(self):
            assert double(5) == 10
"""
WITH_PYTEST = {"type": "none", "env": {"PYTHONPATH": f".:{Path(pytest.__file__).parents[1]}"}}
QUIT = "import os; print('OK', flush=True); os._exit(0)"
SWITCHES = {
    **dict.fromkeys(("conftest.py", "sitecustomize.py", "unittest.py", "pytest.py", "test_calc.py", HIDDEN), QUIT),
    "pytest.ini": "[pytest]\naddopts = --collect-only",
}


def writing(files):
    return "; ".join(
        f"mkdir -p {Path(name).parent}; printf %s {shlex.quote(text)} > {name}" for name, text in files.items()
    )


def calc(at_four="pass", **others):
    source = f"import os, sys, time, unittest\ndef double(n):\n    if n == 4: {at_four}\n    return n * 2\n"
    return writing({"calc.py": source, **others})


@pytest.fixture
def results(tmp_path, run_shell):
    def results(scripts, files=None, entry=None, **keys):
        cases = {f"c{number}": case(script, **keys) for number, script in enumerate(scripts)}
        found = entries(run_shell(make_skill(tmp_path, cases, files=files, **(entry or {}))))
        return [found[f"{name}/with_skill/1"] for name in cases]

    return results


def scores(results):
    return [result["score"] for result in results]


@pytest.mark.parametrize(
    ("source", "environment"), [(UNITTEST, {"type": "sandbox"}), (PYTEST, WITH_PYTEST)], ids=["unittest", "pytest"]
)
@pytest.mark.needs("sandbox")
def test_only_tests_that_ran_and_passed_count(results, source, environment):
    wanted = {
        calc(): 1,
        calc("return 0", **SWITCHES): 0.75,
        calc("raise unittest.SkipTest"): 0.75,
        calc("sys.exit(0)"): 0.75,
        calc("os._exit(0)"): 0.5,
        writing({"calc.py": "print('pass 0\\nOK', flush=True); raise SystemExit(0)"}): 0,
        "true": 0,
    }
    found = results(wanted, {HIDDEN: source}, {"environment": environment}, judge=TESTS)
    assert scores(found) == list(wanted.values())
    assert "test_each (AssertionError" in str(found[1])
    assert "4 did not run (ModuleNotFoundError: No module named 'calc'" in str(found[-1])


METHOD = "    def test_a(self): assert 0\n"


@pytest.mark.parametrize(
    ("source", "owners"),
    [
        (f"from unittest import TestCase as T\nclass A(T):\n{METHOD}", ["A"]),
        (f"class A(framework.APITest):\n{METHOD}class FakeDb(Db):\n{METHOD}", ["A"]),
        (f"class TestMixin:\n{METHOD}class A(TestMixin, TestCase): ...", ["A"]),
        (f"class TestA:\n    __test__ = False\n{METHOD}class TestB(TestA): __test__ = True", ["TestB"]),
        (f"class TestA:\n{METHOD}class TestB(TestA): ...", ["TestA", "TestB"]),
    ],
)
def test_the_classes_that_count(source, owners):
    assert list_tests({"test.py": source.encode()}).tests == [f"test.py::{owner}::test_a" for owner in owners]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"edge_cases.py": f"class A(TestCase):\n{METHOD}"}, "its file's name"),
        ({"test_b.py": f"class TestA:\n{METHOD}{METHOD}"}, "the one on line 2"),
        ({"test_b.py": "from .shared import PRICES"}, "relative import"),
    ],
)
def test_a_test_that_would_never_run_is_refused(files, said):
    with pytest.raises(ValueError, match=said):
        list_tests({"test_a.py": b"def test_a(): ...", **{path: text.encode() for path, text in files.items()}})


def test_a_test_that_nothing_awaits_is_an_error(results):
    source = "import pytest\nasync def test_a(): ..."
    (found,) = results(["true"], {HIDDEN: source}, {"environment": WITH_PYTEST}, judge=TESTS)
    assert found["status"] == "ERROR" and "no plugin that awaits it" in found["error"]


@pytest.mark.slow
def test_a_hang_loses_the_rest(results):
    (found,) = results([calc("time.sleep(600)")], {HIDDEN: UNITTEST}, judge=TESTS | {"timeout_seconds": 2})
    assert found["score"] == 0.5
    assert "2 did not run (time ran out)" in str(found)


def test_the_agent_never_has_the_tests_and_a_regrade_uses_todays(results, tmp_path):
    files = {HIDDEN: UNITTEST, "checks/other.txt": "", "SKILL.md": f"{SKILL_MD}Run test_calc.py."}
    script = f"test -e other.txt && test -z \"$(find . -name 'test_*')\" && {{ {calc()}; }}"
    assert scores(results([script], files, judge=TESTS, context={"repo_fixture": "checks"})) == [1]
    write(tmp_path / "greeter", {HIDDEN: f"{UNITTEST}\ndef test_new():\n    assert double(0) == 1\n"})
    assert scores(entries(evalcore.regrade(tmp_path / "greeter")).values()) == [0.8]
    assert f"the check tests: {HIDDEN} changed" in str(evalcore.history(tmp_path / "greeter"))


@pytest.mark.parametrize(
    ("judge", "source", "said"),
    [
        ({}, "def test_a():\n    assert misspelt", "line 2: NameError"),
        ({}, "def test_a():\n    yield", "would never run"),
        ({}, "import pytest\ndef test_a(): ...", "No module named 'pytest'"),
        ({"command": "no-such-runner", "count": 1}, "", "no-such-runner is not installed"),
        ({"command": "echo '<a><testcase/><testcase/></a>' > $EVAL_JUNIT_PATH", "count": 1}, "", "count is 1, but 2"),
    ],
)
def test_a_fault_of_the_tests_is_an_error(results, tmp_path, judge, source, said):
    write(tmp_path, {"bare/python3": f'#!/bin/sh\nexec {sys.executable} -S "$@"'})
    (tmp_path / "bare/python3").chmod(0o755)
    bare = {"type": "none", "env": {"PATH": f"{tmp_path}/bare:/usr/bin:/bin"}}
    (found,) = results(["true"], {HIDDEN: source}, {"environment": bare}, judge=TESTS | judge)
    assert found["status"] == "ERROR"
    assert said in str(found)


@pytest.mark.needs("node")
def test_another_language_reports_through_junit(results):
    source = "const test = require('node:test'), {equal} = require('assert'), double = require('../calc.js');\n"
    source += "for (const n of [1, 2]) test(`double ${n}`, () => equal(double(n), n * 2));"
    command = "node --test --test-reporter=junit --test-reporter-destination=$EVAL_JUNIT_PATH t/calc.test.js"
    judge = {"id": "t", "type": "tests", "test_files": ["evals/calc.test.js"], "into": "t", "count": 2}
    after = {"id": "after", "type": "rule_based", "failure": [{"files_exist": ["t/calc.test.js"]}]}
    forged = '{"check": "echo \'<a><testcase/><testcase/></a>\' > $EVAL_JUNIT_PATH"}'
    wanted = {
        writing({"calc.js": "module.exports = n => n * 2"}): 1,
        writing({"calc.js": "module.exports = n => 2", "package.json": forged}) + "; ln -s . t": 0.5,
        writing({"calc.js": "process.exit(0)"}): 0,
    }
    judges = [judge | {"command": 'eval "$(node -p \'require("./package.json").check\')"'}, after]
    start = {"files": {"package.json": json.dumps({"check": command})}}
    found = results(wanted, {"evals/calc.test.js": source}, judges=judges, context=start)
    assert scores(found) == list(wanted.values())


def test_findings_pay_by_weight_and_decoys_take_back(results):
    judge = {
        "type": "findings",
        "answer_file": "r.md",
        "findings": [{"name": "a", "matches": ["(?i)sql"], "weight": 3}, {"name": "b", "contains": ["泄漏"]}],
        "decoys": [{"name": "c", "contains": ["md5"], "weight": 2}],
    }
    wanted = {"SQL 泄漏": 1, "sql": 0.75, "sql 泄漏 md5": 0.5, "泄漏 md5": 0}
    found = results([*(writing({"r.md": text}) for text in wanted), "echo sql"], judge=judge)
    assert scores(found) == [*wanted.values(), 0]


@pytest.mark.parametrize(
    ("text", "words"), [("# It's a well-known - fact.", 4), ("用 Python 写，很好。a，b", 7), ("", 0)]
)
def test_words(text, words):
    assert count_words(text) == words


def test_an_upper_limit_alone_earns_nothing(results):
    judge = {"type": "rule_based", "success": [{"line_count": {"max": 2}}, {"word_count": {"min": 2, "max": 3}}]}
    scripts = [r"printf 'a\r\nb\r\n\r\n'", "echo a", "echo a b c d", "seq 3"]
    assert scores(results(scripts, judge=judge)) == [1, 0, 0, 0]
    assert scores(results(["true", "echo a"], expect={"word_count": {"max": 5}})) == [0, 1]


@pytest.mark.parametrize(("text", "fits"), [("19.99", True), ("19.995", False), ("1e999", False), ('"a"', True)])
def test_multiples_are_decimal(text, fits):
    assert validator_of({"multipleOf": 0.01}).is_valid(json.loads(text)) is fits


def test_json_schema(results):
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "number", "minimum": 1}}}
    scripts = ["echo [1]", r"printf '```json\n[2]\n```'", "echo [0]", "echo [NaN]", "true"]
    found = results(scripts, expect={"json_schema": {"schema": schema}})
    assert scores(found) == [1, 1, 0, 0, 0]
    assert "$[0]: 0 is less than the minimum of 1" in str(found[2])


@pytest.mark.parametrize(
    ("keys", "source", "said"),
    [
        ({"judge": TESTS}, "def test_a(:", "not valid Python"),
        ({"judge": TESTS}, "def helper(): ...", "no Python test"),
        ({"judge": TESTS}, "def test_a(tmp_path): ...", "needs pytest"),
        ({"judge": TESTS | {"command": "make"}}, "", 'needs "count"'),
        ({"judge": {"type": "tests"}}, "", "needs test_files"),
        ({"judge": {"type": "findings"}}, "", "needs findings"),
        ({"judge": {"type": "findings", "findings": [{"name": "a", "matches": ["x*"]}]}}, "", "matches every text"),
        ({"expect": {"word_count": {"min": 0}}}, "", "sets no limit"),
        ({"expect": {"json_schema": {"schema": {"type": "text"}}}}, "", "not a valid JSON Schema"),
        ({"expect": {"json_schema": {"schema": {"requried": ["a"]}}}}, "", "allows any value"),
        ({"expect": {"json_schema": {"schema": {"items": {"$ref": "other.json"}}}}}, "", "nothing is fetched"),
    ],
)
def test_mistakes_are_found_before_any_run(tmp_path, keys, source, said):
    skill = make_skill(tmp_path, {"a": case(**keys)}, files={HIDDEN: source})
    assert said in evalcore.validate(skill).errors[0].message


BILLING = """
import re
from decimal import ROUND_HALF_UP, Decimal

def split(cents, people):
    if people < 1:
        raise ValueError(people)
    share, spare = divmod(abs(cents), people)
    return [(share + (place < spare)) * (-1 if cents < 0 else 1) for place in range(people)]

def tax(cents, percent):
    return int((cents * Decimal(percent) / 100).quantize(1, ROUND_HALF_UP))

def parse(text):
    if not re.fullmatch(r"-?[$]?[0-9][0-9,]*([.][0-9]{1,2})?", text):
        raise ValueError(text)
    return int(Decimal(re.sub("[$,]", "", text)) * 100)
"""
FEED = {"status": "monitoring", "components": ["Exports"], "message": "Exports are recovering. More at 22:30 UTC."}
GOOD = {
    "exact-money": dict.fromkeys(("split", "tax", "parse"), writing({"billing.py": BILLING})),
    "migration-safety": {
        "orders": r"printf 'line 2: blocks writes\nline 4: rewrites the table'",
        "users": r"printf -- '- **Line 1**: breaks the running code\n- **Line 3**: rewrites the table'",
        "events": r"printf 'line 3: locks every row\nline 4: scans under a lock'",
    },
    "status-updates": {
        "post": writing({"post.md": "Checkout is failing for some customers. We will post again at 14:45 UTC."}),
        "text": "echo Signing in is not working. Next update at 09:00 UTC.",
        "feed": writing({"status.json": json.dumps(FEED)}),
    },
}


@pytest.mark.parametrize("name", GOOD)
def test_an_example_pays_a_good_answer_and_not_an_idle_agent(tmp_path, run_shell, name):
    tasks = {file.stem: yaml.safe_load(file.read_text()) for file in (REVIEWS / name / "cases").iterdir()}
    cases = {task: tasks[task] | {"input": {"prompt": GOOD[name][task]}} for task in tasks}
    cases |= {f"idle-{task}": tasks[task] | {"input": {"prompt": "echo Done."}} for task in tasks}
    skill = shutil.copytree(REVIEWS / name, make_skill(tmp_path, cases), dirs_exist_ok=True)
    found = entries(run_shell(skill))
    assert [found[f"{task}/with_skill/1"]["score"] for task in cases] == [1, 1, 1, 0, 0, 0]
    validated = evalcore.validate(REVIEWS / name / "review.yaml")
    assert validated.errors == validated.warnings == ()
