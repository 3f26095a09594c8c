"""What people write in place of the usual keys is read, or answered with the key that they meant."""

import json

import pytest

import evalcore
from evalcore.suite.locate import locate
from evalcore.suite.reader import read_suite
from tests.support.suites import SKILL_MD, case, make_skill, write


def load(tmp_path, document, files=()):
    write(tmp_path / "greeter", {"SKILL.md": SKILL_MD, "evals/evals.json": json.dumps(document), **dict(files)})
    return read_suite(locate(tmp_path / "greeter"))


def said(loaded):
    return [each.message for each in (*loaded.findings, *loaded.unsupported)]


@pytest.mark.parametrize("store", ["evals/fixtures", "evals/files", "fixtures"])
def test_a_fixture_is_found_by_its_name(tmp_path, store):
    cases = [{"prompt": "Hi", "assertions": ["Ok"], **keys} for keys in ({"fixture": "app"}, {"files": ["app"]})]

    first, second = load(tmp_path, cases, {f"{store}/app/main.py": ""}).suite.cases

    assert (first.context.repo_fixture, second.context.inputs) == (f"{store}/app", {"app": f"{store}/app"})


def test_a_fixture_with_the_skills_name_is_never_the_skill(tmp_path):
    cases = [{"prompt": "Hi", "assertions": ["Ok"], "files": ["greeter"]}]

    [message] = said(load(tmp_path, cases))
    found = load(tmp_path, cases, {"evals/fixtures/greeter/a.txt": ""})

    assert message.startswith('There is no file or folder "greeter".')
    assert found.suite.cases[0].context.inputs == {"greeter": "evals/fixtures/greeter"}


def test_a_case_folder_as_fixture_comes_without_its_checks(tmp_path, run_shell):
    own = {"prompt": "ls", "fixture": "list", "must_contain": "a.txt", "must_not_contain": "eval.json"}
    write(tmp_path / "greeter", {"SKILL.md": SKILL_MD, "evals/list/eval.json": json.dumps(own), "evals/list/a.txt": ""})

    assert run_shell(tmp_path / "greeter", runtime="none").arms["with_skill"].score == 1


@pytest.mark.parametrize(
    ("keys", "checks"),
    [
        ({"scorers": [{"type": "regex", "pattern": "A+"}]}, [("success", "output_matches", {"all": ["A+"]})]),
        (
            {"must_include": ["AHOY", "good day"], "must_avoid": ["sorry"]},
            [
                ("failure", "output_contains", {"any": ["sorry"]}),
                ("success", "output_contains", {"all": ["AHOY", "good day"]}),
            ],
        ),
        (
            {"checks": {"content_contains": ["AHOY"], "files_created": [{"pattern": "out/*.md"}, "a.txt"]}},
            [
                ("success", "files_exist", ["a.txt"]),
                ("success", "files_match", ["out/*.md"]),
                ("success", "output_contains", {"all": ["AHOY"]}),
            ],
        ),
        (
            {"assertions": [{"contains_any": ["a", "b"]}, {"files_not_created": "tmp"}]},
            [("failure", "files_exist", ["tmp"]), ("success", "output_contains", {"any": ["a", "b"]})],
        ),
        ({"skills": ["kit:greeter"], "must_contain": "a"}, [("success", "output_contains", {"all": ["a"]})]),
    ],
)
def test_other_spellings_of_checks_become_rules(tmp_path, keys, checks):
    loaded = load(tmp_path, [{"prompt": "Hi", **keys}])

    assert said(loaded) == []
    assert sorted((each.stage, each.kind, each.value) for each in loaded.suite.cases[0].checks) == checks


@pytest.mark.parametrize(
    "checks", [{"contains": "a", "is_polite": "b"}, {"files_unchanged": True}, {"contains": False}, {"contains": True}]
)
def test_no_part_of_an_object_of_checks_is_dropped_in_silence(tmp_path, checks):
    assert len(load(tmp_path, [{"prompt": "Hi", "checks": checks}]).unsupported) == 1


def test_a_demand_among_the_words_goes_to_the_judge(tmp_path):
    loaded = load(tmp_path, [{"prompt": "Hi", "must_avoid": ["any promise of a delivery date"]}])

    assert loaded.suite.cases[0].document["judge"]["criteria"] == [
        "The result does not have this: any promise of a delivery date"
    ]
    assert ["model judge" in message for message in said(loaded)] == [True]


@pytest.mark.parametrize(
    ("section", "ids"),
    [
        ({"positive": [{"prompt": "Hi", "top_k": 3}], "negative": ["Hi"]}, ["positive-1", "negative-1"]),
        ({"should_trigger": ["Hi"], "should_not_trigger": ["Hi"]}, ["should-trigger-1", "should-not-trigger-1"]),
        ([{"query": "Hi", "should_trigger": side} for side in (True, False)], ["trigger-1", "trigger-2"]),
    ],
)
def test_triggers_beside_the_cases_are_read(tmp_path, section, ids):
    loaded = load(tmp_path, {"trigger": section, "evals": [{"id": 1, "prompt": "Hi", "must_contain": "a"}]})

    assert said(loaded) == []
    assert [(each.id, each.should_trigger) for each in loaded.suite.cases] == [
        ("case-1", None),
        *zip(ids, (True, False), strict=True),
    ]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"expected_output": "A greeting."}, '"expected_output" is only for readers. To have a model judge'),
        ({"ground_truth": "A greeting."}, '"ground_truth" is only for readers'),
        ({"skills": ["greeter", "mailer"], "must_contain": "a"}, 'lists mailer, but only "greeter" is installed'),
    ],
)
def test_what_is_not_applied_says_how_to_get_it(tmp_path, keys, words):
    assert [words in message for message in said(load(tmp_path, [{"prompt": "Hi", **keys}]))] == [True]


@pytest.mark.parametrize(
    ("entry", "meant"),
    [
        ({"environment": {"type": "none", "setup": [{"run": "true"}]}}, "setup_steps"),
        ({"environment": {"type": "none", "network": "deny_all"}}, "network_policy"),
        ({"other_skills": ["../mailer"]}, "among"),
        ({"otherSkills": ["../mailer"]}, "among"),
        ({"settings": {"runs": 3}}, "repeats"),
        ({"settings": {"defaults": {"timeout": 3}}}, "timeout_seconds"),
        ({"cases": {"hello": case(should_trigger=True, held_out=True)}}, "holdout"),
    ],
)
def test_a_key_under_another_name_is_answered_with_the_real_one(tmp_path, entry, meant):
    [message] = said(read_suite(locate(make_skill(tmp_path, **entry))))

    assert message.endswith(f'Did you mean "{meant}"?')


@pytest.mark.parametrize(
    ("expect", "advice"),
    [
        ({"files_unchanged": True}, 'not true. Give a list of paths, such as ["notes.md", "src/**"]'),
        ({"files_exist": False}, "not false. Give a list of paths"),
        ({"must_contain": True}, "not true. Give a list of the values"),
        ({"files_exist": "a.md, b.md"}, 'Write it as ["a.md", "b.md"]'),
        ({"must_contain": "Hello, you"}, 'Write it as ["Hello, you"]'),
    ],
)
def test_advice_on_a_list_gives_what_was_meant(tmp_path, expect, advice):
    [error] = evalcore.validate(make_skill(tmp_path, {"hello": case(expect=expect)})).errors

    assert advice in error.message


def test_advice_on_a_list_of_mappings_is_valid(tmp_path):
    [error] = evalcore.validate(make_skill(tmp_path, environment={"type": "none", "setup_steps": "make"})).errors

    assert 'Write it as [{run: "make"}]' in error.message
