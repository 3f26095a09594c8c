"""Seeded property tests of the YAML and JSON readers."""

import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalcore.parsing.json_source import parse_json
from evalcore.parsing.yaml_source import SourceError, as_json, parse_yaml
from evalcore.suite.case_text import case_source
from evalcore.suite.evals_json import judges
from evalcore.suite.locate import Location
from evalcore.suite.reader import read_suite

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=12)
keys = st.text(max_size=6)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)
documents = st.dictionaries(keys, values, min_size=1, max_size=4)


def saved(text, windows):
    return ("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode()


@seeded
@given(documents, st.booleans(), st.booleans())
@pytest.mark.slow
def test_json_keeps_values_and_lines_however_it_is_saved(document, windows, escaped):
    text = json.dumps(document, indent=1, ensure_ascii=escaped)
    read = parse_json(saved(text, windows))
    assert as_json(read) == document
    for key, line in read.lines.items():
        assert text.split("\n")[line - 1].startswith(f" {json.dumps(key, ensure_ascii=escaped)}:")


@seeded
@given(documents, st.booleans())
@pytest.mark.slow
def test_yaml_that_import_writes_reads_back_the_same(document, windows):
    assert as_json(parse_yaml(saved(case_source(document, "\n").decode(), windows))) == document


@seeded
@given(documents, st.data())
@pytest.mark.slow
def test_a_damaged_file_is_read_or_refused_with_a_line(document, data):
    for parse, source in ((parse_json, json.dumps(document, indent=1)), (parse_yaml, yaml.safe_dump(document))):
        cut = data.draw(st.integers(0, len(source)))
        damaged = source[:cut].encode() + data.draw(st.binary(max_size=3)) + source[cut + 1 :].encode()
        line = 1
        try:
            parse(damaged)
        except SourceError as error:
            line = error.line
        assert 1 <= line <= len(damaged.splitlines()) + 2


types = st.sampled_from([*judges.TYPES, "not_contains", "git_clean", "tests_pass", "semantic"])
checks = st.builds(dict, st.dictionaries(st.sampled_from([*judges.RULE_KEYS, "text"]), values, max_size=3), type=types)
case_keys = st.sampled_from([*judges.KEYS, "id", "files", "fixture", "expected_skill", "should_trigger", "name"])


@seeded
@given(checks, st.dictionaries(case_keys, values, max_size=3))
@pytest.mark.slow
def test_no_check_in_evals_json_is_lost_in_silence(tmp_path, check, others):
    file = tmp_path / "evals.json"
    file.write_text(json.dumps([{**others, "prompt": "Hi", "assertions": [check]}]))
    loaded = read_suite(Location(tmp_path, file), check_files=False)
    assert loaded.errors or loaded.unsupported or loaded.suite.cases[0].checks


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (b'{"a": 1,\n"a": 2}', 2, "also on line 1"),
        (b'[\n{"a": 1},\n]', 2, "no comma"),
        (b"[\n// note\n]", 2, "comment"),
        (b'[\n"caf\xe9"]', 2, "not UTF-8"),
        (b'[\n"\\ud800"]', 2, "half of a character"),
        (b"[" * 70 + b"]" * 70, 1, "nested"),
        (b"[" * 100_000, 1, "nested"),
        (b"", 1, "empty"),
    ],
    ids=range(8),
)
def test_ambiguous_json_is_refused_with_its_line_and_cause(source, line, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        parse_json(source)
    assert caught.value.line == line
