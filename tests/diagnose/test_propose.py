import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalcore
from evalcore.commands.propose_case import propose_case
from evalcore.reports.paging import fits
from evalcore.suite.locate import locate
from evalcore.suite.reader import read_suite
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

NEW = {"id": "new", **case("Welcome Ada.")}
HEAD = "# Größe 😀\nschema_version: v1alpha1\nenvironment: {type: none}\nengine: {name: codex}\n"
OLD, ADDED = "evals/cases/hello.yaml", "evals/cases/new.yaml"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            f"\n  - {OLD}  # one\n\n  # more\n  repeats: 2\n",
            f"\n  - {OLD}  # one\n  - {ADDED}\n\n  # more\n  repeats: 2\n",
        ),
        (f"\n    -   '{OLD}'", f"\n    -   '{OLD}'\n    -   {ADDED}"),
        (f" [{OLD}] # all\n", f' [{OLD}, "{ADDED}"] # all\n'),
        (f" [\n    {OLD} # one\n  ]\n", f' [\n    {OLD}, # one\n    "{ADDED}"\n  ]\n'),
        (f" [\n    {OLD}, # one\n  ]\n", f' [\n    {OLD}, # one\n    "{ADDED}",\n  ]\n'),
        (" []\n", f' ["{ADDED}"]\n'),
        (" ['./evals/**/*.yaml']\n", " ['./evals/**/*.yaml']\n"),
    ],
)
def test_the_list_grows_and_nothing_else_changes(tmp_path, before, after, mark, end):
    before, after = (f"{mark}{HEAD}cases:\n  files:{text}".replace("\n", end) for text in (before, after))
    skill = make_skill(tmp_path, files={"evals/eval.yaml": before})
    proposal = propose_case(skill, NEW, write=True)
    assert (proposal.written, proposal.errors, proposal.warnings) == (True, (), ())
    assert (skill / "evals/eval.yaml").read_bytes() == after.encode()
    assert "new" in [each.id for each in evalcore.list_cases(skill).cases]


def test_strings_read_back_exactly(tmp_path):
    texts = [
        "no",
        "null",
        "1.10",
        "1e3",
        "a #12",
        " a\n b \n\n",
        "a\r\nb",
        "a\x85b\u2028c\n",
        "\ufeff😀\t\x1b",
        "a\n\n",
        "<<",
    ]
    files = {f"f{index}": text for index, text in enumerate([*texts, "", "\n", "\n a"])}
    judge = {"type": "rule_based", "success": [{"tool_called": {"name": "T", "args": {"a": texts, "n": 1.5}}}]}
    given = case("---\n# Hi: there\n", context={"files": files}, expect={"must_contain": texts}, judge=judge)
    skill = make_skill(tmp_path)
    assert propose_case(skill, given, write=True).written
    read = read_suite(locate(skill)).suite.cases[-1]
    assert (read.prompt, read.context.files) == (given["input"]["prompt"], files)
    assert [check.value for check in read.checks] == [texts, judge["success"][0]["tool_called"]]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (NEW | {"id": "HELLO"}, "is taken"),
        (NEW | {"id": "unlisted"}, "exists already"),
        (NEW | {"id": "../out"}, "cannot name"),
        (NEW | {"context": {"repo_fixture": "missing"}}, "no folder"),
        (NEW | {"expect": {f"{number}{'漢' * 300}": 1 for number in range(200)}}, "Unknown key"),
        ("input: [", "not valid YAML"),
        ("[1]", "keys and values"),
    ],
)
def test_nothing_is_written_on_errors(tmp_path, given, said):
    skill = make_skill(tmp_path, files={"evals/cases/unlisted.yaml": "mine"})
    before = contents(tmp_path)
    proposal = propose_case(skill, given, write=True)
    assert said in proposal.errors[0].message and fits(proposal)
    assert not proposal.written and contents(tmp_path) == before


def test_it_is_judged_within_the_suite(tmp_path):
    cases = {"hello": case(), "hidden": case("Hail me.", holdout=True, expect={"must_contain": ["x"]})}
    skill = make_skill(tmp_path, cases, settings={"defaults": {"expect": {"must_contain": ["AHOY"]}}})
    before = contents(tmp_path)
    said = {
        prompt: [each.message for each in propose_case(skill, {"input": {"prompt": prompt}}).warnings]
        for prompt in ("Greet me.", "Hail me.", "Say AHOY", "Welcome me.")
    }
    assert 'duplicate of "hello"' in said["Greet me."][0] and "duplicate of another" in said["Hail me."][0]
    assert "expected answer" in said["Say AHOY"][0] and said["Welcome me."] == []
    assert contents(tmp_path) == before


def test_several_cases_are_judged_together_and_written_all_or_none(tmp_path):
    skill = make_skill(tmp_path)
    before = contents(tmp_path)
    for clash, said in (({"id": "NEW"}, "is taken"), ({"id": "new!"}, "exists already"), ({"input": {}}, "prompt")):
        proposal = propose_case(skill, cases=[NEW, case("Hail Bo.") | clash], write=True)
        assert said in proposal.errors[0].message and not proposal.written and contents(tmp_path) == before

    proposal = propose_case(skill, NEW, cases=[case("Hail Bo."), case("hail bo.")], write=True)
    assert [each.case_id for each in proposal.cases] == ["new", "case-1", "case-2"] and proposal.case_id == "new"
    (warning,) = proposal.warnings
    assert 'duplicate of "case-1"' in warning.message and warning.file == proposal.cases[2].file
    assert [each.id for each in evalcore.list_cases(skill).cases] == ["hello", "new", "case-1", "case-2"]


@pytest.mark.parametrize(
    "text",
    [
        "- input: {prompt: Größe}\n  expect: {must_contain: [1.10]}\n- input: {prompt: Hi}\n  should_trigger: false\n",
        json.dumps([case("Größe", expect={"must_contain": ["1.10"]}), case("Hi", should_trigger=False)]),
    ],
)
def test_a_text_may_hold_a_list_of_cases(tmp_path, text):
    skill = make_skill(tmp_path)
    assert propose_case(skill, text.encode(), write=True).total == 2
    _, first, second = read_suite(locate(skill)).suite.cases
    assert (first.prompt, first.checks[0].value, second.should_trigger) == ("Größe", ["1.10"], False)


def test_cases_proposed_at_once_are_all_listed(tmp_path):
    skill = make_skill(tmp_path)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: propose_case(skill, case(f"Greet {number}."), write=True), range(6)))
    assert evalcore.validate(skill).cases == 7


@pytest.mark.slow
def test_the_command_creates_a_suite(tmp_path):
    skill, text = (
        tmp_path / "greeter",
        "# Why.\ntitle: Plain hello\ninput: {prompt: Hi}\nexpect: {must_contain: [1.10]}\n",
    )
    write(skill, {"SKILL.md": SKILL_MD})
    assert cli("propose-case", skill, "--case", '{"input": {}}', "--write").code == 1
    assert not (skill / "evals").exists()
    assert cli("propose-case", skill, "--case", "-", "--write", "--engine", "codex", input=text).code == 0
    assert (skill / "evals/cases/plain-hello.yaml").read_text() == text
    assert cli("propose-case", skill, "--case", json.dumps(case("😀")), "--write", "--json").json["written"]
    result = evalcore.validate(skill)
    assert (result.cases, result.total) == (2, 0) and "name: codex" in (skill / "evals/eval.yaml").read_text()
