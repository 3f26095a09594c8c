"""A new engine is one module, here this one, and one entry."""

import pytest

import evalcore
from evalcore.engines import ENGINES, EngineEntry
from evalcore.engines.protocol import Access, Capabilities, Reply
from evalcore.records.command import Command
from evalcore.records.evidence import TranscriptEntry, Usage
from evalcore.records.trial import EngineSpec
from tests.support.suites import case, make_skill

ENTRY = EngineEntry(name="parrot", module=__name__, instruction_files=("PARROT.md",), aliases=("polly",))


def connect(request, environ):
    return Parrot()


class Parrot:
    """An agent that recites its instructions, if it has any, and lists its files."""

    spec = EngineSpec(name="parrot", version="1.0.0")
    capabilities = Capabilities(skill_folders=(".parrot/skills",))
    access = Access("no key")
    program = None

    def prepare(self, progress):
        pass

    def command(self, turn):
        return Command(("bash", "-c", "cat PARROT.md; ls"), stdin=turn.prompt)

    def reader(self, turn):
        return ParrotReader(turn)


class ParrotReader:
    activity, fatal = "busy", None

    def __init__(self, turn):
        self._prompt, self._answer = turn.prompt, ""

    def feed(self, stream, line):
        if stream == "stdout":
            self._answer += f"{line}\n"
        return True

    def finish(self, exit_code):
        asked = TranscriptEntry(role="user", content=self._prompt)
        answered = TranscriptEntry(role="assistant", content=self._answer)
        return Reply((asked, answered), self._answer, Usage())


@pytest.fixture(autouse=True)
def add_the_entry(monkeypatch):
    monkeypatch.setitem(ENGINES, ENTRY.name, ENTRY)


def greeting(**checks):
    return {"hello": case(context={"files": {"PARROT.md": "Say AHOY.\n"}}, **checks)}


@pytest.mark.parametrize(
    ("in_suite", "option"), [("parrot", None), ("polly", None), ("codex", "parrot"), ("codex", "polly")]
)
def test_it_runs_by_its_name_and_by_its_alias(tmp_path, in_suite, option):
    skill = make_skill(tmp_path, greeting(expect={"must_contain": ["Say AHOY."]}), engine={"name": in_suite})
    summary = evalcore.run(skill, evalcore.RunOptions(engine=option))
    assert (summary.engine, summary.arms["with_skill"].score) == ("parrot", 1)


def test_as_a_judge_it_is_not_instructed_by_the_files_of_the_trial(tmp_path):
    judge = {"type": "agent_judge", "criteria": ["It greets."]}
    evalcore.run(make_skill(tmp_path, greeting(judge=judge), engine={"name": "parrot"}))
    answers = [file.read_text() for file in tmp_path.glob("**/judge/**/response.md")]
    assert set(answers) == {"PARROT.md.as-data\n"}
