import pytest

from evalcore.variables import IN_CUSTOM_ENGINE, IN_MCP_SERVER, IN_MODEL, IN_USER_CONFIG, Variable

PLACES = {"model": IN_MODEL, "custom": IN_CUSTOM_ENGINE, "mcp": IN_MCP_SERVER, "config": IN_USER_CONFIG}


@pytest.mark.parametrize(
    ("text", "variable", "places"),
    [
        ("a ${A_1} b", Variable("A_1"), "model custom mcp config"),
        ("${A:-b c}", Variable("A", fallback="b c"), "model custom"),
        ("${A:-}", Variable("A", fallback=""), "model custom"),
        ("${A:?Set it.}", Variable("A", hint="Set it."), "model custom"),
        ("${A?Set it.}", Variable("A", hint="Set it."), "model custom"),
        ("${1A}", Variable("1A"), "model config"),
        ("${Aé}", Variable("Aé"), "model custom config"),
        ("${kwargs.a-b}", Variable("kwargs.a-b"), "custom"),
        ("$A", Variable("A"), "mcp"),
        ("a $A", None, ""),
        ("${A", None, ""),
    ],
)
def test_each_place_takes_its_own_forms(text, variable, places):
    for place, syntax in PLACES.items():
        taken = place in places.split()
        assert list(syntax.find({"key": [text, 7]})) == ([variable] if taken else [])
        assert (syntax.expand(text, lambda _: "") != text) == taken


def test_a_value_is_not_expanded_again():
    assert IN_MODEL.expand("${A} ${B}", lambda variable: {"A": r"${B}\1", "B": "b"}[variable.name]) == r"${B}\1 b"
