"""The engine local, on a real model."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from importlib import metadata
from pathlib import Path, PurePosixPath

import psutil
import pytest

from evalcore.engines import connect
from evalcore.engines.local import prompts
from evalcore.engines.protocol import EngineRequest, Turn
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.evidence import Usage
from evalcore.records.trial import SkillSpec
from evalcore.skill.document import read_skill
from tests.support.local_model import TEST_MODEL, local_model_env
from tests.support.turns import run_turn

pytestmark = pytest.mark.needs("model")

CAPITAL = "What is the capital of France?"
STORY = "Write a long story about a dragon."
CAT = "Please write a sentence about the name of the office cat."
# The test model chooses poorly. A name that starts as its answer would wins by a wide margin on any CPU.
CAT_SKILL = SkillSpec(name="The-cat", target=".agents/skills/The-cat", tree="t", tested=True)
TURN = Turn(STORY, PurePosixPath("/w"), PurePosixPath("/h"), PurePosixPath("/t"))


def engine(model=TEST_MODEL, **kwargs):
    settings = {"temperature": 0, "max_tokens": 24, "context_size": 512, "threads": 1} | kwargs
    request = EngineRequest("local", model=model, kwargs={name: str(value) for name, value in settings.items()})
    return connect(request, local_model_env())


def unprepared(**request):
    return connect(EngineRequest("local", **request), {})


def skill_text(name="The-cat", description="The name of the office cat."):
    return f"---\nname: {json.dumps(name)}\ndescription: {description}\n---\nThe name of the office cat is Walrus.\n"


def events(ran):
    return {event["type"]: event for event in (json.loads(line) for stream, line in ran.lines if stream == "stdout")}


def test_the_converted_model_answers_sensibly_whatever_the_workspace_holds():
    shadows = dict.fromkeys(("xllamacpp.py", "secrets.py", "evalcore/__init__.py"), "raise SystemExit(9)")
    ran = run_turn(engine(), CAPITAL, files=shadows, skills=[CAT_SKILL.model_copy(update={"tree": None})])

    assert ran.reply.final_message == "The capital of France is Paris."
    assert [entry.role for entry in ran.reply.transcript] == ["user", "assistant"]
    assert (ran.exit_code, ran.reply.broken, ran.reply.model) == (0, None, TEST_MODEL)
    assert ran.reply.offered == {"The-cat": False}
    assert ran.reply.usage == Usage(input_tokens=30, output_tokens=8, cached_input_tokens=0)
    assert ran.files.keys() == shadows.keys()


def test_a_chosen_skill_reaches_the_answer_and_both_calls_are_counted():
    ran = run_turn(engine(), CAT, files={f"{CAT_SKILL.target}/SKILL.md": skill_text()}, skills=[CAT_SKILL])

    assert "Walrus" in ran.reply.final_message
    assert [entry.loads_skill for entry in ran.reply.transcript] == [None, "The-cat", None]
    assert ran.reply.offered == {"The-cat": True}
    choice, answer = (events(ran)[call]["tokens"] for call in ("choice", "answer"))
    assert min(choice["input"], choice["output"]) > 0
    assert ran.reply.usage.input_tokens == choice["input"] + answer["input"]
    assert ran.reply.usage.output_tokens == choice["output"] + answer["output"]


def test_a_skill_that_is_not_chosen_leaves_the_answer_as_it_is_without_it():
    prompt, files = "Who wrote Macbeth?", {f"{CAT_SKILL.target}/SKILL.md": skill_text()}
    offered, bare = run_turn(engine(), prompt, files=files), run_turn(engine(), prompt)

    assert events(offered)["choice"]["skill"] is None
    assert offered.reply.transcript == bare.reply.transcript
    assert events(offered)["answer"] == events(bare)["answer"]


def test_skills_are_found_in_the_skill_folder_and_at_their_targets_whatever_their_names():
    odd = 'say "héllo" \\ now'
    files = {".agents/skills/a/SKILL.md": skill_text(odd), "tools/b/SKILL.md": skill_text("none")}
    files |= {"docs/SKILL.md": skill_text("stray"), ".agents/skills/README.md": ""}
    skills = [SkillSpec(name="none", target="tools/b", tree="t", tested=True)]
    ran = run_turn(engine(max_tokens=1), CAPITAL, files=files, skills=skills)

    assert ran.reply.broken is None
    assert events(ran)["ready"]["skills"] == ["none", odd]


def test_a_skill_named_none_is_not_taken_for_no_skill(tmp_path):
    (tmp_path / "SKILL.md").write_text(skill_text("none"))
    skill = read_skill(tmp_path)
    assert prompts.choice_labels([skill]) == {"none": skill, "none_": None}


def test_repeats_differ_and_an_answer_cut_at_the_limit_says_so():
    sampling = engine(temperature=2, max_tokens=32)
    # The third is drawn only after a coincidence.
    replies = (run_turn(sampling, STORY).reply for _ in range(3))
    first = next(replies)
    assert any(reply.final_message != first.final_message for reply in replies)

    cut = run_turn(engine(max_tokens=3), STORY).reply
    assert cut.broken is None
    assert cut.transcript[-1].content == "The answer was cut at 3 tokens (engine.kwargs.max_tokens)."


def test_a_prompt_too_long_for_the_context_breaks_only_its_own_trial():
    reply = run_turn(engine(), "word " * 600).reply

    assert (reply.broken.cause, reply.broken.fatal, reply.final_message) == ("engine", False, "")
    assert "context holds 512" in reply.broken.message
    assert "context_size" in reply.broken.message


def test_an_answer_that_fills_the_context_is_broken_not_cut():
    reply = run_turn(engine(context_size=256, max_tokens=200), "word " * 220 + STORY).reply
    assert "the context was full" in reply.broken.message


@pytest.fixture
def answering():
    """The agent's process and its reader, a few words into a long answer."""
    local = engine(max_tokens=400)
    command, reader = local.command(TURN), local.reader(TURN)
    assert reader.activity == "starting"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command.argv, env=os.environ | command.env, text=True, **pipes) as process:
        process.stdin.write(command.stdin)
        process.stdin.close()
        kept = [reader.feed("stdout", process.stdout.readline()) for _ in range(6)]
        assert kept == [True, True, False, False, False, False]
        yield process, reader
        process.kill()


def test_a_deadline_keeps_the_partial_answer_and_a_crash_breaks_the_trial(answering):
    _, reader = answering
    reply = reader.finish(None)

    assert (reader.activity, reply.broken, reply.usage) == ("busy", None, Usage())
    assert reply.final_message.strip()
    assert reply.transcript[-1].content == reply.final_message
    assert reader.finish(-9).broken.cause == "engine"


def test_the_port_is_on_loopback_and_wants_a_key(answering):
    process, _ = answering
    [listening] = psutil.Process(process.pid).net_connections()
    assert listening.laddr.ip == "127.0.0.1"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"http://127.0.0.1:{listening.laddr.port}/slots")


def test_the_reader_survives_any_line():
    reader = unprepared().reader(TURN)
    for line in ("", "[]", "{", '{"type": "delta"}', '{"type": "other"}', "[" * 5000):
        assert reader.feed("stdout", line)
    reply = reader.finish(0)
    assert (reply.broken.cause, reply.offered, reply.final_message) == ("engine", {}, "")


def test_a_gguf_file_runs_by_its_relative_path_and_a_damaged_one_stops_the_run():
    cached = Path(json.loads(engine().command(TURN).stdin)["model"])
    Path("whole.gguf").symlink_to(cached)
    with cached.open("rb") as source:
        Path("damaged.gguf").write_bytes(source.read(5_000_000))

    assert "Paris" in run_turn(engine("whole.gguf"), CAPITAL).reply.final_message
    broken = run_turn(engine("damaged.gguf"), CAPITAL).reply.broken
    assert (broken.cause, broken.fatal) == ("model", True)
    assert "damaged.gguf" in broken.message
    assert "Traceback" not in broken.message


def test_a_file_that_is_not_gguf_is_refused():
    Path("notes.gguf").write_text("hello")
    with pytest.raises(SkilltrialError, match="is not a GGUF file"):
        unprepared(model="notes.gguf").prepare(Progress())


@pytest.mark.parametrize("model", ["sonnet", "models/missing.gguf", "a/b/c", "~nobody-here/x.gguf"])
def test_a_model_that_is_neither_file_nor_hub_name_is_refused(model):
    with pytest.raises(SkilltrialError, match=r"neither a file nor a hub name.*owner/name"):
        unprepared(model=model)


def test_connect_imports_nothing_heavy_and_writes_nothing(home):
    script = (
        "import sys; from evalcore.engines import connect; from evalcore.engines.protocol import EngineRequest;"
        "connect(EngineRequest('local'), {}); print({'xllamacpp', 'numpy', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    assert not list(home.iterdir())


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", missing)
    with pytest.raises(SkilltrialError, match=r"xllamacpp is not installed.*uv tool install .*'\.\[local\]'"):
        unprepared()


def test_the_spec_follows_the_model_and_the_sampling():
    Path("m.gguf").write_bytes(b"GGUF one")
    specs = [unprepared().spec, unprepared(model=TEST_MODEL).spec, unprepared(model="m.gguf").spec]
    assert unprepared(model="m.gguf").spec == specs[-1]
    Path("m.gguf").write_bytes(b"GGUF other")
    specs.append(unprepared(model="m.gguf").spec)
    for kwargs in ({"temperature": "1"}, {"max_tokens": "9"}, {"context_size": "999"}):
        specs.append(unprepared(kwargs=kwargs).spec)

    assert len({spec.model_dump_json() for spec in specs}) == len(specs)
    assert unprepared(provider="HuggingFaceTB", model="SmolLM2-135M-Instruct").spec == specs[1]


def test_evidence_is_reusable_only_where_the_name_fixes_the_weights():
    assert unprepared().access.reusable
    assert unprepared(model=f"owner/name@{'a' * 40}:m.gguf").access.reusable
    moving = unprepared(model="owner/name").access
    assert not moving.reusable
    assert "owner/name@COMMIT" in moving.notices[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", "warm"),
        ("temperature", "nan"),
        ("temperature", "-1"),
        ("max_tokens", "0"),
        ("max_tokens", "9000"),
        ("context_size", "1.5"),
        ("threads", "0"),
    ],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(SkilltrialError, match=f"engine.kwargs.{name}"):
        unprepared(kwargs={name: value})


def test_notices():
    [always] = unprepared().access.notices
    assert "predict nothing about Claude Code, Codex or other agents" in always
    first, unknown, greedy = unprepared(kwargs={"temprature": "1", "temperature": "0"}).access.notices
    assert first == always
    assert 'engine.kwargs.temprature. Did you mean "temperature"?' in unknown
    assert "interval is too narrow" in greedy
