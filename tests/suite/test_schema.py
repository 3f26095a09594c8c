import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

import evalcore
from evalcore.suite.schema import schemas
from tests.support.suites import make_skill

REPO = Path(__file__).parents[2]


def problems(name, text):
    schema = json.loads((REPO / "docs/schema" / name).read_text())
    return [error.message for error in Draft7Validator(schema).iter_errors(yaml.safe_load(text))]


def test_the_published_schemas_are_current():
    published = {file.name: file.read_text() for file in (REPO / "docs/schema").iterdir()}
    stale = [name for name, text in schemas().items() if published.get(name) != text]
    assert not stale, "Run: python -m evalcore.suite.schema docs/schema"
    for text in published.values():
        Draft7Validator.check_schema(json.loads(text))


@pytest.mark.parametrize(("name", "pattern"), [("eval.json", "*/evals/eval.yaml"), ("case.json", "**/cases/*.yaml")])
def test_the_examples_fit(name, pattern):
    files = list((REPO / "examples").glob(pattern))
    assert files
    assert {file: found for file in files if (found := problems(name, file.read_bytes()))} == {}


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("id: 1\nexpect: {must_contain: [404, 1.10, no, null], exit_code: '0', weight: '2'}", True),
        ("holdout: 'yes'\njudge:\ntitle: ''\ncontext: {git: '', files: {a: }}\nowner: me", True),
        ("expect: {tool_not_called: Bash, tool_order: [Read, {name: Edit, args: {n: 1}}]}", True),
        ("expect: {json_value: {path: a, at: b, equals: null}, file_matches: {path: a, not: [b]}}", True),
        ("judge: {type: render, render: [{path: a.mp4, height: 720, width: '1280', duration: {min: 3}}]}", True),
        ("judge: {type: render, render: [{path: a.mp4, height: tall}]}", False),
        ("expect: {must_contain: x}", False),
        ("expect: {must_contian: [x]}", False),
        ("expect: {exit_code: zero}", False),
        ("expect: {tool_called: {name: t, min: -1}}", False),
        ("must_contain: [x]", False),
        ("holdout: maybe", False),
        ("judge: {type: rules}", False),
        ("judge: {type: rule_based, success: [tool_called_in_turn: Bash]}", False),
    ],
)
def test_the_schema_agrees_with_the_reader(tmp_path, text, valid):
    text = f"input: {{prompt: Hello}}\n{text}\n"
    assert evalcore.validate(make_skill(tmp_path, {"a": text})).valid == valid
    assert (not problems("case.json", text)) == valid
