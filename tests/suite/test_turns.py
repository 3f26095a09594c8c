"""What is wrong with a conversation is found before it is held."""

from pathlib import Path

import pytest

import evalcore
from evalcore.records.trial import CaptureSpec
from evalcore.trial.conversation import captured
from evalcore.trial.session import ConversationBroke
from tests.support.suites import make_skill

OPENING = "expect: {must_contain: [AHOY]}\ninput:\n  turns:\n    - role: user\n      content: Hello\n"


@pytest.mark.parametrize(
    ("rest", "line", "said"),
    [
        ("    - {role: user, content: '{{id}}'}", 6, "No earlier turn captures {{id}}"),
        ("      capture: [{variable: id, jsonpath: $}]\n    - {role: user, content: '{{ids}}'}", 7, 'mean "id"'),
        ("      capture: [{variable: id, pattern: 'T-1'}]", 6, "which part to capture"),
        ("      capture: [{variable: id, pattern: '(a)(b)'}]", 6, "which part to capture"),
        ("      capture: [{variable: id, jsonpath: '$.a[*]'}]", 6, "does not name one value"),
        ("      capture: [{variable: id}]", 6, 'either "pattern" or "jsonpath"'),
        ("      post_condition: {on_fail: fail}", 6, "checks nothing"),
        ("    - {role: user, content: More}\nconstraints: {max_turns: 1}", 6, "max_turns is 1"),
        ("    - {role: user, respond: Agree.}", 6, "needs a model to play the user"),
        ("user_simulator: {scenario: A tourist.}", 6, "needs a model to play the user"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, rest, line, said):
    [error] = evalcore.validate(make_skill(tmp_path, {"talk": f"{OPENING}{rest}\n"})).errors
    assert (Path(error.file).name, error.line) == ("talk.yaml", line)
    assert said in error.message


@pytest.mark.parametrize(
    ("finder", "reply", "value"),
    [
        ({"pattern": r"(a|b)=(?P<value>\S+)"}, "é a=票 b=2", "票"),
        ({"pattern": r"(?P<key>a)=(\d)"}, "a=1", "1"),
        ({"jsonpath": "$.a-b[1]['c.d']"}, ' {"a-b": [0, {"c.d": "é"}]} and more', "é"),
        ({"jsonpath": "$.a"}, '{"a": {"b": [1, "é"]}}', '{"b":[1,"é"]}'),
        ({"jsonpath": "$.a"}, '{"a": false}', "false"),
    ],
)
def test_captures(finder, reply, value):
    assert captured(CaptureSpec(variable="v", **finder), reply, 1) == value


@pytest.mark.parametrize("reply", ['{"a": [null]}', '{"a": "text"}', '{"a": []}', "[]", '```\n{"a": [1]}\n```'])
def test_a_path_to_nothing(reply):
    with pytest.raises(ConversationBroke, match="captured nothing"):
        captured(CaptureSpec(variable="v", jsonpath="$.a[0]"), reply, 1)
