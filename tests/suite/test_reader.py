import codecs
import json
import sys

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.suite.locate import locate
from evalcore.suite.reader import read_suite
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

PROMPT = "input: {prompt: Hi}\n"


def load(skill):
    loaded = read_suite(locate(skill))
    assert loaded.errors == []
    return loaded.suite


def checks(skill):
    return [(check.stage, check.kind, check.value) for check in load(skill).cases[0].checks]


def test_the_shortest_suite_installs_the_enclosing_skill(tmp_path):
    suite = load(make_skill(tmp_path))
    assert [(each.skill.name, each.tested) for each in suite.skills] == [("greeter", True)]
    assert (suite.cases[0].id, suite.cases[0].timeout_seconds) == ("hello", 300)


def test_scalars_keep_their_source_text(tmp_path):
    skill = make_skill(tmp_path, {"a": f"{PROMPT}id: 007\nexpect: {{must_contain: [1.10, no, 404, 2026-04-03, null]}}"})
    assert checks(skill) == [("expect", "must_contain", ["1.10", "no", "404", "2026-04-03", "null"])]
    assert load(skill).cases[0].id == "007"


def test_tool_arguments_are_json_values(tmp_path):
    rule = "{tool_called: {name: t, args: {a: 1, b: '1', c: true, d: no, e: [1.5, null]}}}"
    skill = make_skill(tmp_path, {"a": f"{PROMPT}judge: {{type: rule_based, success: [{rule}]}}"})
    assert checks(skill)[0][2]["args"] == {"a": 1, "b": "1", "c": True, "d": "no", "e": [1.5, None]}


def test_anchors_and_merges(tmp_path):
    text = f"{PROMPT}x-shared: &shared {{must_contain: [a], exit_code: 1}}\nexpect:\n  <<: *shared\n  exit_code: 0"
    assert checks(make_skill(tmp_path, {"a": text})) == [("expect", "must_contain", ["a"]), ("expect", "exit_code", 0)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}---\n".encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, save):
    text = "input:\n  prompt: |\n    Grüße\n    你好\nexpect:\n  must_contain: [é]\n"
    found = load(make_skill(tmp_path / "a b", {"ü": save(text)})).cases[0]
    assert (found.id, found.prompt, found.checks[0].value) == ("ü", "Grüße\n你好\n", ["é"])


def test_defaults_are_merged_without_loosening_a_check(tmp_path):
    defaults = {"expect": {"must_contain": ["a", "b"], "must_contain_any": ["x"], "exit_code": 1}}
    own = case(expect={"must_contain": ["b", "c"], "must_contain_any": ["y"], "exit_code": 0})
    assert [check[1:] for check in checks(make_skill(tmp_path, {"a": own}, settings={"defaults": defaults}))] == [
        ("must_contain", ["a", "b", "c"]),
        ("must_contain_any", ["x"]),
        ("must_contain_any", ["y"]),
        ("exit_code", 0),
    ]


@pytest.mark.parametrize(("default", "own", "expected"), [(0, 0, 300), (-1, 0, None), (-1, 9, 9), (20, -1, 20)])
def test_time_limits(tmp_path, default, own, expected):
    cases = {"a": case(constraints={"timeout_seconds": own})}
    suite = load(make_skill(tmp_path, cases, settings={"defaults": {"timeout_seconds": default}}))
    assert suite.cases[0].timeout_seconds == expected


def test_a_cases_judge_replaces_the_suites_but_for_its_time_limit(tmp_path):
    cases = {
        "own": case(judge={"type": "script", "script_path": "b.sh"}),
        "typeless": case(judge={"timeout_seconds": 1}),
    }
    judge = {"type": "script", "script_path": "a.sh", "timeout_seconds": 7}
    suite = load(make_skill(tmp_path, cases, judge=judge, files={"a.sh": "true", "b.sh": "true"}))
    assert [each.checks[0].value for each in suite.cases] == [
        {"path": "b.sh", "timeout_seconds": 7},
        {"path": "a.sh", "timeout_seconds": 7},
    ]


def test_globs_list_each_case_once_in_order(tmp_path):
    settings = {"files": ["evals/cases/b.yaml", "evals/**/*.{yaml,yml}"]}
    files = {"evals/more/c.yml": case(), "evals/cases/._a.yaml": b"\0"}
    suite = load(make_skill(tmp_path, {"a": case(), "b": case()}, settings=settings, files=files))
    assert [each.id for each in suite.cases] == ["b", "a", "c"]


@pytest.mark.parametrize("path", ["", "SKILL.md", "evals", "evals/eval.yaml"])
def test_any_path_in_the_skill_finds_the_suite(tmp_path, path):
    skill = make_skill(tmp_path)
    assert (locate(skill / path).root, locate(skill / path).entry) == (skill, skill / "evals/eval.yaml")


def test_without_a_path_the_search_goes_upwards(tmp_path, monkeypatch):
    skill = make_skill(tmp_path)
    monkeypatch.chdir(skill / "evals/cases")
    assert locate(None).root == skill


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (f"{PROMPT}expect:\n  must_contian: [a]", 3, 'Did you mean "must_contain"?'),
        (f"{PROMPT}expects:\n  must_contain: [a]", 2, 'Did you mean "expect"?'),
        (f"{PROMPT}must_contain: [a]", 2, 'Move it under "expect"'),
        (f"{PROMPT}expect:\n  must_contain: a", 3, 'must be a list. Write it as ["a"]'),
        (f"{PROMPT}expect:\n  must_contain:\n    - a\n    - ' '", 5, "must_contain[1]: this is blank"),
        (f"{PROMPT}expect:\n  must_contain:\n    - Total: 7", 4, "Put it in quotes"),
        (f"{PROMPT}expect:\n  exit_code: zero", 3, 'must be a valid integer, not "zero"'),
        (f"{PROMPT}expect:\n  files_exist: [../x]", 3, "leads outside"),
        (f"{PROMPT}expect:\n  golden_file: cases/a.yaml", 3, 'Write "evals/cases/a.yaml"'),
        (f"{PROMPT}context:\n  repo_fixture: nowhere", 3, 'there is no folder "nowhere"'),
        (f"{PROMPT}context:\n  files:\n    /etc/x: y", 4, "leads outside"),
        (f"{PROMPT}context:\n  git: {{checkout: --force}}", 3, "git refuses"),
        (f"{PROMPT}judge:\n  type: regexp", 3, "Choose from: rule_based, script"),
        (f"{PROMPT}judge:\n  type: script", 2, "needs script_path"),
        (f"{PROMPT}judge:\n  type: script\n  script_path: SKILL.md", 4, "#!"),
        (f"{PROMPT}judge:\n  type: rule_based\n  success:\n    - output_matches: {{all: ['(?=a)']}}", 5, "RE2"),
        (f"{PROMPT}judge:\n  type: rule_based\n  success:\n    - output_contains: {{}}", 5, "always be true"),
        (f"{PROMPT}judge:\n  type: rule_based\n  success:\n    - {{weight: 2}}", 5, "has no rule"),
        (f"{PROMPT}judge:\n  type: rule_based\n  success:\n    - {{exit_code: 0, weight: 0}}", 5, "greater than 0"),
        (
            f"{PROMPT}judge:\n  type: rule_based\n  success: [{{tool_called_in_turn: {{name: a, turn: 2}}}}]",
            4,
            "turn 2",
        ),
        (f"{PROMPT}id: a/b", 2, "cannot name the folder"),
        (f"{PROMPT}id: result.json", 2, "cannot name the folder"),
        (f"{PROMPT}id: cleaned.txt", 2, "cannot name the folder"),
        (f"{PROMPT}collect_artifacts: ['[a']", 2, "not closed"),
        (f"{PROMPT}{PROMPT}", 2, "also on line 1"),
        (f"{PROMPT}title: 'open\n\n\n", 2, "not valid YAML"),
        (f"{PROMPT}title: !important note", 2, "Quote the value"),
        (f"{PROMPT}---\n{PROMPT}", 3, "second YAML document"),
        (f"{PROMPT}title: caf\xe9 au lait".encode("latin-1"), 2, "Save the file as UTF-8"),
        ("input: {prompt: '  '}", 1, "blank"),
        ("title: x", 1, "input is missing"),
        ("", 1, "empty"),
        ("a: " + "[" * 99 + "]" * 99, 1, "nested"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)), 7, "aliases"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_each_mistake_gets_one_error_with_its_line_and_fix(tmp_path, text, line, said):
    skill = make_skill(tmp_path, {"a": text})
    [error] = evalcore.validate(skill).errors
    assert (error.file, error.line) == (str(skill / "evals/cases/a.yaml"), line)
    assert said in error.message


def test_all_problems_are_reported_at_once(tmp_path):
    cases = {
        "a": f"{PROMPT}context: {{repo_fixture: gone}}\nexpect: {{must_contian: [a], exit_code: x}}",
        "b": f"{PROMPT}id: A\nexpect: {{must_contain: [a]}}",
        "c": "input: [",
    }
    skill = make_skill(tmp_path, cases, engine={"name": "claude"}, files={"SKILL.md": "No frontmatter."})
    files = [error.file.rpartition("/")[2] for error in evalcore.validate(skill).errors]
    assert files == ["eval.yaml", "a.yaml", "a.yaml", "a.yaml", "b.yaml", "c.yaml", "SKILL.md"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (PROMPT, "no checks"),
        (f"{PROMPT}expect:\n  must_contain:\n    - Schließt #12\n    - b # a comment", 'drops "#12"'),
        ("input: {prompt: 'TODO: ask'}\nexpect: {exit_code: 1}", "placeholder"),
        (f"{PROMPT}owner: me\nexpect: {{must_contain: [a]}}", 'Unknown key "owner" is ignored'),
        (f"{PROMPT}expect:\n  exit_code: 1\n  must_contain: #fff", "has no value"),
        (f"{PROMPT}expect: {{exit_code: 1}}\njudge: {{success: [{{exit_code: 0}}]}}", "no type"),
    ],
)
def test_warnings(tmp_path, text, said):
    result = evalcore.validate(make_skill(tmp_path, {"a": text}))
    [warning] = result.warnings
    assert result.valid and said in warning.message


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"schema_version": "v1"}, "v1alpha1"),
        ({"environment": {"type": "none", "env": {"SKILL_UP_VARIANT": "x"}}}, "set for each trial"),
        ({"environment": {"type": "none", "network_policy": "deny_all"}}, "cannot limit the network"),
        ({"skills": [{"path": ".", "include": ["scripts/**"]}]}, "leave out SKILL.md"),
        ({"skills": [{"path": "."}, {"path": "./"}]}, "installed over"),
        ({"settings": {"files": ["evals/cases/hello.yaml", "./evals/cases/hello.yaml"]}}, "listed twice"),
        ({"settings": {"files": ["cases/hello.yaml"]}}, 'Write "evals/cases/hello.yaml"'),
        ({"settings": {"files": ["evals/none/*.yaml"]}}, "No file matches"),
        ({"settings": {"files": []}}, "is empty"),
        ({"report": {"formats": ["pdf"]}}, "Choose from: json, junit"),
    ],
)
def test_mistakes_in_the_entry_file(tmp_path, entry, said):
    [error] = evalcore.validate(make_skill(tmp_path, **entry)).errors
    assert error.file.endswith("eval.yaml") and said in error.message


def test_a_skill_without_a_suite_is_linted_alone(tmp_path):
    write(tmp_path / "greeter", {"SKILL.md": f"{SKILL_MD}See [the table](gone.md).\n"})
    result = evalcore.validate(tmp_path / "greeter")
    assert (result.valid, result.suite, [warning.line for warning in result.warnings]) == (True, None, [6])


def test_listing_needs_no_fixture_and_no_skill(tmp_path):
    skill = make_skill(tmp_path, {"a": case(context={"repo_fixture": "gone"})})
    (skill / "SKILL.md").unlink()
    assert [each.id for each in evalcore.list_cases(skill).cases] == ["a"]


def test_a_suite_pays_only_for_the_kinds_of_check_that_it_uses(tmp_path):
    skill = make_skill(tmp_path, {"a": case(expect={"must_contain": ["a"], "files_exist": ["b"]})})
    program = """
import sys
from evalcore.runs.load import load_runnable
from evalcore.checks.rules.files import FileMatches
from evalcore.suite.judges import Judge

load_runnable(sys.argv[1])
unused = ["jsonschema", "evalcore.checks.render.renderer", "evalcore.checks.python_tests", "evalcore.suite.evals_json"]
print([name for name in unused if name in sys.modules], FileMatches.__pydantic_complete__, Judge.__pydantic_complete__)
"""
    assert cli(skill, command=[sys.executable, "-c", program]).out == "[] False False\n"


def test_a_missing_path_names_the_folder_that_it_was_sought_in(tmp_path):
    """For a reviewer's suite, that is not the skill's folder."""
    cases = {"files": ["cases/*.yaml", "more/*.yaml"]}
    suite = review_suite(tmp_path, {"a": {"input": {"prompt": "Hi"}, "context": {"repo_fixture": "shop"}}})
    suite.write_text(json.dumps({"schema_version": "v1alpha1", "cases": cases, "review": {"category": "Writing"}}))
    with pytest.raises(SkilltrialError) as refusal:
        review(strangers_skill(tmp_path), suite)
    assert str(refusal.value).count(f" start at {suite.parent}.") == 2


def test_a_reviewers_suite_without_its_key_is_told_of_that_and_not_of_missing_cases(tmp_path):
    suite = review_suite(tmp_path)
    suite.write_text(suite.read_text().partition("review:")[0])
    with pytest.raises(SkilltrialError, match=r"review\.category is missing"):
        review(strangers_skill(tmp_path), suite)
