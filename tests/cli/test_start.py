"""What a command loads before it works. How long that takes is in the benchmark."""

import sys

import pytest

from tests.support.suites import cli, make_skill

ENGINE = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": {"command": "true"}}}
FAST_START = "from evalcore.cli.fast_start import speed_up_start; speed_up_start()\n"


def python(code, *args):
    ran = cli(*args, command=[sys.executable, "-c", code])
    assert ran.code == 0, ran.err
    return ran.out


def test_a_dry_run_loads_nothing_that_executes_or_judges(tmp_path):
    code = "import atexit, sys; from evalcore.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    loaded = set(python(code, "run", make_skill(tmp_path, engine=ENGINE), "--dry-run").split())
    assert "evalcore.runs.plan" in loaded
    ours = {f"evalcore.{name}" for name in ("runs.schedule", "trial.session", "suite.judges", "checks.criteria")}
    assert loaded & {*ours, "filelock", "dotenv", "jinja2", "rich", "importlib.metadata"} == set()


def test_dataclasses_work_as_usual_after_the_fast_start():
    code = """
import dataclasses, pickle
@dataclasses.dataclass(frozen=True, order=True)
class Key:
    name: str
    value: str = dataclasses.field(default="", repr=False)
key = Key("a", value="secret")
assert (repr(key), {key, Key("a", "secret")}, key < Key("b")) == ("Key(name='a')", {key}, True)
assert pickle.loads(pickle.dumps(dataclasses.replace(key, name="b"))) == Key("b", "secret")
try:
    key.name = "b"
except dataclasses.FrozenInstanceError:
    print("frozen")
"""
    assert python(FAST_START + code) == "frozen\n"


@pytest.mark.parametrize(("name", "searches"), [("get_plugins", False), ("PYDANTIC_ENTRY_POINT_GROUP", True)])
def test_pydantic_gets_its_own_loader_if_it_asks_for_more(name, searches):
    code = f"from pydantic.plugin._loader import {name}; import sys; print('importlib.metadata' in sys.modules)"
    assert python(FAST_START + code) == f"{searches}\n"


def test_a_modules_pattern_works_as_usual_after_the_fast_start():
    code = """
import copy, pickle, re
WORD = re.compile(r"[a-z]+", re.IGNORECASE)
assert isinstance(WORD, re.Pattern) and (WORD.pattern, WORD.findall("Ab 1 c")) == ("[a-z]+", ["Ab", "c"])
assert re.sub(WORD, "_", "Ab 1") == "_ 1"
assert pickle.loads(pickle.dumps(WORD)) == copy.deepcopy(WORD) == re.compile(r"[a-z]+", re.IGNORECASE)
def check(users_pattern):
    try:
        re.compile(users_pattern)
    except re.error:
        print("refused")
check("(")
"""
    assert python(FAST_START + code) == "refused\n"


def test_quoted_annotations_resolve_after_the_fast_start():
    code = """
import typing
def first(items: typing.List["Item"]) -> "Item | None": ...
class Item: ...
print(typing.get_type_hints(first) == {"items": typing.List[Item], "return": Item | None})
"""
    assert python(FAST_START + code) == "True\n"
