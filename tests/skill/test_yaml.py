"""One tree serves the frontmatter, which is read leniently, and a suite's files, which are not."""

import pytest

from evalcore.parsing.yaml_source import SourceError, parse_yaml
from evalcore.skill.frontmatter import parse_mapping


def test_only_the_frontmatter_keeps_a_repeated_key():
    assert [value.text for _, value in parse_mapping("a: 1\na: 2").pairs()] == ["1", "2"]
    with pytest.raises(SourceError, match="also on line 1"):
        parse_yaml(b"a: 1\na: 2")


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        (b"a: 1\na: 2\nb: [", 2, "also on line 1"),
        (b"a: 1\na:\n  - *gone", 3, "No anchor"),
        (b"a: !tag x\nb: *gone", 1, "as a tag"),
        (b"a: 1\nb: *gone\na: 2", 2, "No anchor"),
    ],
)
def test_the_mistake_that_is_met_first_is_reported(source, line, words):
    with pytest.raises(SourceError, match=words) as raised:
        parse_yaml(source)
    assert raised.value.line == line


def test_an_alias_has_its_own_line():
    assert parse_yaml(b"a: &x 1\nb:\n  - 2\n  - *x")["b"].lines == {0: 3, 1: 4}
