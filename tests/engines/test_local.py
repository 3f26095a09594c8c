"""The engine local, on a real model."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import evalcore
from evalcore.engines import connect
from evalcore.engines.local import server
from evalcore.engines.local.models import find_model
from evalcore.engines.own_agent import prompts
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.evidence import Usage
from evalcore.records.trial import SkillSpec
from evalcore.services import using_services
from evalcore.skill.document import read_skill
from tests.support.agents import interrupt
from tests.support.local_model import TEST_MODEL, local_model_env
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.suites import SKILL_MD, case, cli, make_skill
from tests.support.turns import run_turn

pytestmark = pytest.mark.needs("model")

CAPITAL = "What is the capital of France?"
STORY = "Write a long story about a dragon."
CAT = "Please write a sentence about the name of the office cat."
# The test model chooses poorly. A name that starts as its answer would wins by a wide margin on any CPU.
CAT_SKILL = SkillSpec(name="The-cat", target=".agents/skills/The-cat", tree="t", tested=True)


@pytest.fixture(scope="module", autouse=True)
def models_end_with_the_tests():
    with using_services():
        yield


def engine(model=TEST_MODEL, **kwargs):
    settings = {"temperature": 0, "max_tokens": 24, "context_size": 512, "threads": 1} | kwargs
    request = EngineRequest("local", model=model, kwargs={name: str(value) for name, value in settings.items()})
    return connect(request, local_model_env())


def unprepared(**request):
    return connect(EngineRequest("local", **request), {})


def skill_text(name="The-cat", description="The name of the office cat."):
    return f"---\nname: {json.dumps(name)}\ndescription: {description}\n---\nThe name of the office cat is Walrus.\n"


def events(ran, kind):
    printed = (json.loads(line) for stream, line in ran.lines if stream == "stdout")
    return [event for event in printed if event["type"] == kind]


def test_the_converted_model_answers_sensibly_whatever_the_workspace_holds():
    shadows = dict.fromkeys(("xllamacpp.py", "secrets.py", "evalcore/__init__.py"), "raise SystemExit(9)")
    ran = run_turn(engine(), CAPITAL, files=shadows, skills=[CAT_SKILL.model_copy(update={"tree": None})])

    assert ran.reply.final_message == "The capital of France is Paris."
    assert [entry.role for entry in ran.reply.transcript] == ["user", "assistant"]
    assert (ran.exit_code, ran.reply.broken, ran.reply.model) == (0, None, TEST_MODEL)
    assert ran.reply.offered == {"The-cat": False}
    assert (ran.reply.usage.input_tokens, ran.reply.usage.output_tokens) == (30, 8)
    assert ran.files.keys() == shadows.keys()


def test_a_chosen_skill_reaches_the_answer_and_both_calls_are_counted():
    ran = run_turn(engine(), CAT, files={f"{CAT_SKILL.target}/SKILL.md": skill_text()}, skills=[CAT_SKILL])

    assert "Walrus" in ran.reply.final_message
    assert [entry.loads_skill for entry in ran.reply.transcript] == [None, "The-cat", None]
    assert ran.reply.offered == {"The-cat": True}
    choice, answer = (event["usage"] for event in events(ran, "message"))
    assert min(choice["prompt_tokens"], choice["completion_tokens"]) > 0
    assert ran.reply.usage.input_tokens == choice["prompt_tokens"] + answer["prompt_tokens"]
    assert ran.reply.usage.output_tokens == choice["completion_tokens"] + answer["completion_tokens"]


def test_a_skill_that_is_not_chosen_leaves_the_answer_as_it_is_without_it():
    prompt, files = "Who wrote Macbeth?", {f"{CAT_SKILL.target}/SKILL.md": skill_text()}
    offered, bare = run_turn(engine(), prompt, files=files), run_turn(engine(), prompt)

    assert events(offered, "choice")[0]["skill"] is None
    assert offered.reply.transcript == bare.reply.transcript
    assert events(offered, "message")[-1]["usage"]["prompt_tokens"] == bare.reply.usage.input_tokens


def test_skills_are_found_in_the_skill_folder_and_at_their_targets_whatever_their_names():
    odd = 'say "héllo" \\ now'
    files = {".agents/skills/a/SKILL.md": skill_text(odd), "tools/b/SKILL.md": skill_text("none")}
    files |= {"docs/SKILL.md": skill_text("stray"), ".agents/skills/README.md": ""}
    skills = [SkillSpec(name="none", target="tools/b", tree="t", tested=True)]
    ran = run_turn(engine(max_tokens=1), CAPITAL, files=files, skills=skills)

    assert ran.reply.broken is None
    assert events(ran, "ready")[0]["skills"] == ["none", odd]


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


def test_a_deadline_keeps_the_partial_answer():
    activity, reply = interrupt(engine(max_tokens=400), lambda reader: reader.finish(None).final_message, STORY)

    assert (activity, reply.broken, reply.usage) == ("busy", None, Usage())
    assert reply.final_message.strip()
    assert reply.transcript[-1].content == reply.final_message


def test_with_tools_it_is_an_agent_in_the_sandbox_and_falling_back_gives_it_none(tmp_path, bubblewrap):
    kwargs = {"tools": "true", "max_steps": "2", "max_tokens": "24", "temperature": "0"}
    local = {"name": "local", "model": {"name": TEST_MODEL}, "kwargs": kwargs}
    skill = make_skill(tmp_path, {"a": case(expect={"files_exist": ["a"]})}, engine=local, environment={"type": "auto"})
    summary = cli("run", skill, "--json", env=local_model_env()).json
    assert (summary["environment"], summary["errors"], summary["agent_runs"]["executed"]) == ("sandbox", [], 1)
    assert summary["spent"]["tokens"] > 0 and "without tools" not in "".join(summary["warnings"])

    on_host = unprepared(model=TEST_MODEL, kwargs=kwargs)
    assert not on_host.capabilities.has_tools and "gets no tools here" in on_host.access.notices[1]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "gate", "ablate", "review", "judge"])
def test_a_command_loads_the_model_once(tmp_path, monkeypatch, bubblewrap, command):
    monkeypatch.setenv("SKILLTRIAL_CACHE_DIR", local_model_env()["SKILLTRIAL_CACHE_DIR"])
    # No model that another test left loaded is found, and this one ends with its command.
    server.server_for.cache_clear()
    monkeypatch.setattr("evalcore.services._commands", [])
    loads, load = [], server._Process.load
    monkeypatch.setattr(server._Process, "load", lambda *given: loads.append(given[0]) or load(*given))
    kwargs = {"max_tokens": "2", "threads": "1", "max_steps": "1", "tools": str(command == "review")}
    local = {"name": "local", "model": {"name": TEST_MODEL}, "kwargs": kwargs}
    judge = {"type": "agent_judge", "criteria": ["It greets."], "engine": local}
    checks = {"judge": judge} if command == "judge" else {"expect": {"must_not_contain": ["Walrus"]}}
    files = {"SKILL.md": f"{SKILL_MD}\n## One\nBe kind.\n\n## Two\nBe brief.\n"}
    skill = make_skill(tmp_path, {"a": case(**checks), "b": case("Again.", **checks)}, files=files, engine=local)

    if command == "gate":
        edits = [{"path": "SKILL.md", "old": "Be kind.", "new": "Smile."}]
        result = evalcore.apply_patch(skill, evalcore.PatchRequest(reason="Shorter.", edits=edits, keep="unless_worse"))
    elif command == "ablate":
        result = evalcore.ablate_skill(skill, evalcore.RunOptions(max_runs=4))
    elif command == "review":
        result = review(strangers_skill(tmp_path / "b"), review_suite(tmp_path, engine=local), engine=None, max_runs=2)
    else:
        result = evalcore.run(skill)
    assert result.agent_runs.executed >= 2
    assert [process.is_serving for process in loads] == [False]


def test_a_run_resumes_only_with_the_same_agent_and_settings(tmp_path):
    local = {"name": "local", "model": {"name": TEST_MODEL}, "kwargs": {"max_tokens": "4", "threads": "1"}}
    skill, env = make_skill(tmp_path, {"a": case(), "b": case("Again.")}, engine=local), local_model_env()
    cli("run", skill, "--max-runs", "1", env=env)
    assert "settings differ (temperature)" in cli("run", skill, "--resume", "--ek", "temperature=1", env=env).err

    stored = tmp_path / "greeter-workspace/iteration-1/run.json"
    record = json.loads(stored.read_text())
    # The first release had no endpoint.
    del record["engine"]["settings"]["endpoint"]
    stored.write_text(json.dumps(record))
    assert "own agent has changed since" in cli("run", skill, "--resume", env=env).err


def test_a_gguf_file_runs_by_its_relative_path():
    Path("whole.gguf").symlink_to(find_model(None, TEST_MODEL, local_model_env()).file)
    assert "Paris" in run_turn(engine("whole.gguf"), CAPITAL).reply.final_message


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
