"""The comparison itself: it lets additions pass, and names each loss."""

import json

import click
import pytest

from tests.release import pins, test_commands, test_python_api, test_tools
from tests.release.pins import hold, losses


def lost(before, today):
    return list(losses(json.loads(json.dumps(before, default=sorted)), today, "pin"))


def command(*parameters):
    return test_commands.facts_of(click.Command("run", params=list(parameters)), {})


def model(*names, **settings):
    return click.Option(names or ["--model", "-m"], **settings)


@pytest.mark.parametrize(
    ("today", "named"),
    [
        ([model(multiple=True)], None),
        ([model(hidden=True), click.Option(["--new"]), click.Argument(["skill"], required=False)], None),
        ([model("--model")], "-m is gone"),
        ([model(is_flag=True)], "--model lost: value"),
        ([model(default="big")], "--model lost: no default"),
        ([model(type=click.Choice(["big"]))], "--model lost: any text"),
        ([model(), click.Option(["--new"], required=True)], "required now has --new"),
    ],
)
def test_a_command(today, named):
    found = lost(command(model()), command(*today))
    assert f"pin > {named}" in found if named else not found


def tool(choices, required=(), **more):
    properties = {"keep": {"type": "string", "enum": choices}, **more}
    return {"type": "object", "properties": properties, "required": required}


def test_a_tool():
    facts, before = test_tools.input_facts, test_tools.input_facts(tool(["a", "b"]))
    assert lost(before, facts(tool(["a", "b", "c"], new={"type": "string"}))) == []
    assert lost(before, facts(tool(["a"]))) == ["pin > .keep > takes lost: =b"]
    assert lost(before, facts(tool(["a", "b"], ["new"], new={"type": "string"}))) == ["pin > . > demands now has new"]
    count, or_null = {"type": "integer"}, {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    outputs = [test_tools.output_facts(tool(["a"], count=each)) for each in (count, or_null)]
    assert (lost(*outputs), lost(*reversed(outputs))) == (["pin > .count lost: not null"], [])


@pytest.mark.parametrize(
    ("today", "named"),
    [
        (lambda skill=None, offset=0, more=1, *, shared=None, new=None: None, None),
        (lambda offset=0, skill=None, *, shared=None: None, "by position changed"),
        (lambda skill, *, offset=0, shared=None: None, "by position changed"),
        (lambda skill, offset=1, *, shared=None: None, "by name > offset lost: 0"),
        (lambda skill, offset=0: None, "by name > shared is gone"),
        (lambda skill, offset=0, *, new, shared=None: None, "required now has new"),
    ],
)
def test_a_function(today, named):
    before = test_python_api.call_facts(lambda skill, offset=0, *, shared=None: None)
    found = lost(before, test_python_api.call_facts(today))
    assert [each.splitlines()[0] for each in found] == ([f"pin > {named}"] if named else [])


@pytest.mark.parametrize("today", [[{"weight": 1}], [{"weight": 1.0, "new": None}], [{"weight": 1.0}, {}], []])
def test_a_stored_form_may_not_change_at_all(today):
    assert len(lost([{"weight": 1.0}], today)) == 1


def test_every_pinned_release_is_held(tmp_path, monkeypatch):
    monkeypatch.delenv(pins.PIN_INTO, raising=False)
    monkeypatch.setattr(pins, "PINNED", tmp_path)
    with pytest.raises(AssertionError, match="No release has a pin"):
        hold("keys", {})
    for release, facts in {"first": {"a": 1}, "second": {"a": 1, "b": 2}}.items():
        (tmp_path / release).mkdir()
        (tmp_path / release / "keys.json").write_text(json.dumps(facts))
    hold("keys", {"a": 1, "b": 2, "c": 3})
    with pytest.raises(AssertionError, match="second keys > b is gone"):
        hold("keys", {"a": 1})
