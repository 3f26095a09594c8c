"""Our own agent on the scripted model. What it shares with the other engines is in test_contract.py."""

import ast
import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest

import evalcore
from evalcore.engines import own_agent
from evalcore.engines.own_agent import program
from evalcore.errors import MissingCredentials, SkilltrialError
from evalcore.records.evidence import Usage
from evalcore.review import formulas
from evalcore.runs import harness
from tests.support import model_chat
from tests.support.agents import engine_for, loads, skill_in, skill_text, turn_on_paper, write_files
from tests.support.model_server import INPUT_TOKENS, KEY, Call, Fail, LoadSkill, Refuse, Say, Shell, sequence
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.suites import case, make_skill
from tests.support.turns import run_turn

pytestmark = pytest.mark.model_without_agent


def agent(model, **kwargs):
    return engine_for("chat_completions", model.env(), model="test-1", kwargs=kwargs)


def results(reply):
    return [(each.tool_result.status, each.tool_result.content) for each in reply.transcript if each.tool_result]


def on_endpoint(model):
    return {"name": "chat_completions", "model": {"provider": "acme", "name": "small", "base_url": f"{model.url}/v1"}}


def test_the_program_needs_only_an_old_python():
    tree = ast.parse(Path(program.__file__).read_text(), feature_version=(3, 8))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "evalcore" in node.module]


def test_it_loads_a_skill_with_its_folder_and_writes_a_file(model):
    engine = agent(model)
    text = skill_text() + "Run ${CLAUDE_SKILL_DIR}/a, {baseDir}/b and <skill-path>/c on <the file>.\n"
    write = Call("write_file", {"file_path": "new/é.txt", "content": "a\r\n世界\n"})
    model.script = sequence(LoadSkill("greeter"), write, Say("<think>Hm.</think>\nDone."))
    shadows = dict.fromkeys(("json.py", "select.py"), "raise SystemExit(9)")
    installed = skill_in(engine, text=text, folder="g")
    ran = run_turn(engine, "Hello", files=installed["files"] | shadows, skills=installed["skills"])

    assert (ran.reply.final_message, loads(ran.reply), ran.reply.offered) == ("Done.", ["greeter"], {"greeter": True})
    assert ran.files["new/é.txt"] == "a\r\n世界\n".encode()
    assert "- greeter: Greets people." in model.requests[0].text and "BODY" not in model.requests[0].text
    loaded = model.requests[1].tool_results[0]
    assert loaded.endswith("Run .agents/skills/g/a, .agents/skills/g/b and .agents/skills/g/c on <the file>.")


@pytest.mark.parametrize("has_scripts", [True, False])
def test_the_embedded_model_is_given_its_task_again_after_a_load(model, has_scripts):
    engine = agent(model)
    engine._agent.embedded = True
    model.script = lambda _: [LoadSkill("greeter"), Shell("true"), Say("Done.")][len(model.requests) - 1]
    installed = skill_in(engine)
    script = {".agents/skills/greeter/scripts/greet.sh": ""} if has_scripts else {}
    run_turn(engine, "Hello", files=installed["files"] | script, skills=installed["skills"])

    messages = model.requests[-1].body["messages"]
    assert [each["role"] for each in messages[2:]] == ["assistant", "tool", "user", "assistant", "tool"]
    assert messages[4]["content"].startswith("Hello\n") and ("Call bash" in messages[4]["content"]) == has_scripts


def test_a_bad_call_is_the_models_to_mend_and_loads_nothing(model):
    engine = agent(model)
    calls = (
        *(Call("search", {}), Call("bash", {"cmd": "ls"}), Call("bash", "ls"), Shell("echo \0"), LoadSkill("other")),
        Call("write_file", {"file_path": ".agents", "content": ""}),
    )
    model.script = sequence(*calls, Say("Sorry."))
    reply = run_turn(engine, "Hello", **skill_in(engine)).reply

    assert (reply.broken, reply.final_message, loads(reply)) == (None, "Sorry.", [])
    assert [status for status, _ in results(reply)] == ["error"] * len(calls)
    assert results(reply)[0][1] == "There is no tool search. The tools are bash, write_file, load_skill."
    sent = [call for message in model.requests[-1].body["messages"] for call in message.get("tool_calls", ())]
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in sent)


@pytest.mark.slow
def test_long_output_is_cut_and_no_command_holds_the_agent_up(model, monkeypatch):
    monkeypatch.setattr(own_agent, "_COMMAND_SECONDS", 1)
    commands = ("seq 200000", "sleep 100 & echo started", "cat", "echo before; sleep 100")
    model.script = sequence(*map(Shell, commands), Say("Done."))
    (_, long), *others = results(run_turn(agent(model), "Hello").reply)

    assert long.startswith("1\n2\n") and long.endswith("\n200000") and "[1272895 bytes left out]" in long
    stopped = "before\nThe command was stopped after 1 s."
    assert others == [("success", "started"), ("success", "(no output)"), ("error", stopped)]


def test_at_the_last_step_the_work_so_far_is_graded(model):
    model.script = sequence(Shell("echo a >> log"))
    ran = run_turn(agent(model, max_steps="3"), "Hello")

    assert (ran.reply.broken, ran.files["log"], ran.reply.usage.input_tokens) == (None, b"a\n" * 3, 3 * INPUT_TOKENS)
    assert ran.reply.transcript[-1].content == "The agent was stopped after 3 steps (engine.kwargs.max_steps)."
    assert "3 steps" in ran.reply.notes[0]


def test_a_run_says_which_arm_ran_into_a_limit(model, tmp_path):
    model.script = lambda request: Say("AHOY") if request.skills else Shell("true")
    skill = make_skill(tmp_path, engine=on_endpoint(model) | {"kwargs": {"max_steps": "2"}})
    [warning] = [each for each in evalcore.run(skill, evalcore.RunOptions(baseline=True)).warnings if "steps" in each]

    assert warning.endswith("That applies to 0 of 1 trial with the skill and 1 of 1 trial without the skill.")


def test_a_review_says_which_arm_ran_into_a_limit(model, tmp_path, bubblewrap):
    model.script = lambda request: Say("AHOY") if request.skills else Shell("true")
    suite = review_suite(tmp_path, engine=on_endpoint(model) | {"kwargs": {"max_steps": "1"}})
    [warning] = [each for each in review(strangers_skill(tmp_path), suite, engine=None).warnings if "1 step" in each]

    assert "0 of 6 trials with the skill, 6 of 6 trials without the skill" in warning


def test_a_command_that_ends_the_agent_breaks_the_trial(model):
    model.script = sequence(Shell("kill $PPID"))
    broken = run_turn(agent(model), "Hello").reply.broken
    assert broken.cause == "engine" and "last command" in broken.message


def test_the_cases_system_prompt_follows_the_agents_own(model, tmp_path):
    cases = {"a": case(context={"system_prompt": "Speak like a sailor."}, expect={"must_contain": ["Done"]})}
    evalcore.run(make_skill(tmp_path, cases, engine=on_endpoint(model)))
    assert model.requests[0].body["messages"][0]["content"].endswith("greetings.\n\nSpeak like a sailor.")


def call(arguments, **rest):
    return {"tool_calls": [{**rest, "function": {"name": "bash", "arguments": arguments}}]}


def more(arguments, index):
    return {"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}


A, B = '{"command": "echo a"}', '{"command": "echo b"}'


@pytest.mark.parametrize(
    "deltas",
    [
        [call("", index=0, id="x"), call("", index=1, id="y"), more(A[:5], 0), more(B, 1), more(A[5:], 0)],
        [call(A, index=0, id="x"), call(B, index=0, id="y")],
        [call(json.loads(A)), call(json.loads(B))],
    ],
    ids=["in pieces", "with one index", "as objects without ids"],
)
def test_calls_are_understood_however_a_server_streams_them(model, monkeypatch, deltas):
    thinking = [{"reasoning_content": "Let me "}, {"reasoning_content": "see.", "content": None}]
    monkeypatch.setattr(model_chat, "call_events", lambda r, _: model_chat._events(r, thinking + deltas, "stop"))
    model.script = sequence(Shell(""), Say("Done."))
    reply = run_turn(agent(model), "Hello").reply

    assert (results(reply), reply.final_message) == ([("success", "a"), ("success", "b")], "Done.")
    asked, *answers = model.requests[-1].body["messages"][2:]
    assert asked["reasoning_content"] == "Let me see."
    assert [each["id"] for each in asked["tool_calls"]] == [each["tool_call_id"] for each in answers]


def test_tokens_that_a_server_does_not_tell_are_unknown(model, monkeypatch):
    monkeypatch.setattr(model_chat, "_USAGE", None)
    assert run_turn(agent(model), "Hello").reply.usage == Usage()
    monkeypatch.setattr(model_chat, "_USAGE", {"prompt_tokens": 5, "completion_tokens": 2})
    assert run_turn(agent(model), "Hello").reply.usage == Usage(input_tokens=5, output_tokens=2)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (Refuse(), "refusal"),
        (Fail(400, "This model's maximum context length is 4096 tokens."), "context_overflow"),
        (Fail(200, "The request exceeds the available context size."), "context_overflow"),
        (Fail(400, "The model is loaded with context length of only 4096 tokens."), "context_overflow"),
    ],
)
def test_what_asking_again_would_not_mend_is_asked_once(model, step, cause):
    model.script = sequence(step)
    assert (run_turn(agent(model), "Hello").reply.broken.cause, len(model.requests)) == (cause, 1)


def test_a_model_that_cannot_call_tools_is_rejected_with_the_way_out(model):
    model.script = sequence(Fail(400, "gemma does not support tools"))
    broken = run_turn(agent(model), "Hello").reply.broken
    assert (broken.cause, len(model.requests)) == ("rejected", 1) and "engine.kwargs.tools" in broken.message


def test_without_tools_the_model_chooses_and_then_answers(model):
    engine = agent(model, tools="false")
    model.script = lambda request: Say("AHOY" if "BODY" in request.text else "I pick `greeter`.")
    reply = run_turn(engine, "Hello", **skill_in(engine)).reply

    assert (reply.final_message, loads(reply), reply.usage.input_tokens) == ("AHOY", ["greeter"], 2 * INPUT_TOKENS)
    assert not any({"tools", "grammar"} & request.body.keys() for request in model.requests)
    model.script = sequence(Say("greeter or none"))
    assert "Asked to choose a skill" in run_turn(engine, "Hello", **skill_in(engine)).reply.broken.message


def test_a_link_that_leaves_the_workspace_is_not_read(model, tmp_path):
    write_files(tmp_path, {"outside/SKILL.md": skill_text("outside"), "w/kept/SKILL.md": skill_text("inside")})
    (tmp_path / "w/.agents/skills").mkdir(parents=True)
    (tmp_path / "w/.agents/skills/a").symlink_to(tmp_path / "outside")
    (tmp_path / "w/.agents/skills/b").symlink_to("../../kept")
    (tmp_path / "w/AGENTS.md").symlink_to(tmp_path / "outside/SKILL.md")
    engine = agent(model)
    job = engine.command(replace(turn_on_paper(engine=engine), files=tmp_path / "w")).stdin
    assert "BODY OF inside" in job and "outside" not in job


def test_bad_settings_are_refused(model):
    with pytest.raises(MissingCredentials, match=r"base_url.*--api-key"):
        engine_for("chat_completions", model="m")
    with pytest.raises(SkilltrialError, match="needs a model's name"):
        engine_for("chat_completions", model.env())
    for name, value in (("max_steps", "0"), ("max_steps", "many"), ("tools", "perhaps")):
        with pytest.raises(SkilltrialError, match=f"engine.kwargs.{name}"):
            agent(model, **{name: value})


def test_a_closed_port_stops_the_run(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        engine = {"name": "chat_completions", "model": {"name": "m"}}
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        summary = evalcore.run(make_skill(tmp_path, engine=engine), evalcore.RunOptions(base_url=url))
    assert [group.cause for group in summary.errors] == ["unreachable"]


def test_a_conversation_goes_on_in_one_session(model, tmp_path):
    turns = [{"role": "user", "content": text} for text in ("First.", "Second.")]
    talk = {"input": {"turns": turns}, "expect": {"must_contain": ["AHOY"]}}
    steps = {
        "First.": sequence(Shell("true"), Say("Yes.")),
        "Second.": sequence(None, LoadSkill("greeter"), Say("AHOY")),
    }
    model.script = lambda request: steps[request.prompt](request)
    summary = evalcore.run(make_skill(tmp_path, {"talk": talk}, engine=on_endpoint(model)))

    assert (summary.arms["with_skill"].score, summary.spent.tokens) == (1, 4 * 170)
    roles = [message["role"] for message in model.requests[-1].body["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user", "assistant", "tool"]


def test_it_works_in_every_environment_without_the_key(model, tmp_path, environment, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    write = Call("write_file", {"file_path": "a.txt", "content": "AHOY"})
    model.script = sequence(LoadSkill("greeter"), write, Shell("cat a.txt > b.txt; env | rev"), Say("Done."))
    cases = {"files": case(expect={"file_contains": [{"path": "b.txt", "content": "AHOY"}]})}
    summary = evalcore.run(make_skill(tmp_path, cases, engine=on_endpoint(model), environment=environment.settings))

    assert summary.arms["with_skill"].score == 1
    assert {request.key for request in model.requests} == {KEY}
    assert "=HTAP" in model.requests[-1].text and KEY[::-1] not in model.requests[-1].text


@pytest.fixture
def no_isolation(monkeypatch):
    monkeypatch.setattr(harness, "_strongest_first", lambda *_: ["confined", "none"])


def had_tools(model):
    """For each request since the last call."""
    asked, model.requests[:] = ["tools" in request.body for request in model.requests], []
    return set(asked)


@pytest.mark.slow
def test_falling_back_to_the_host_gives_no_tools_and_neither_does_resuming(model, tmp_path, no_isolation):
    model.script = sequence(Say("greeter AHOY"))
    cases = {"a": case(), "b": case("Again."), "files": case(expect={"files_exist": ["a"]})}
    skill = make_skill(tmp_path, cases, engine=on_endpoint(model), environment={"type": "auto"})
    stopped = evalcore.run(skill, evalcore.RunOptions(max_runs=1))
    assert (stopped.state, had_tools(model)) == ("stopped", {False})
    assert "small gets no tools here" in " ".join(stopped.warnings)
    resumed = evalcore.run(skill, evalcore.RunOptions(resume=True))
    assert ([group.cause for group in resumed.errors], had_tools(model)) == (["needs_tools"], {False})

    evalcore.run(skill, evalcore.RunOptions(runtime="none", max_runs=1))
    assert had_tools(model) == {True}
    evalcore.run(skill, evalcore.RunOptions(resume=True))
    assert had_tools(model) == {True}


@pytest.mark.parametrize(("written", "tools"), [("none", True), ("auto", False)])
def test_as_a_judge_it_has_tools_by_the_same_rule(model, tmp_path, run_shell, no_isolation, written, tools):
    verdict = {"criterion_id": "criterion-1", "passed": True, "evidence": ["It says so."], "failures": []}
    model.script = sequence(Say(json.dumps({"results": [verdict]})))
    judge = {"type": "agent_judge", "criteria": ["It greets."], "engine": on_endpoint(model)}
    summary = run_shell(make_skill(tmp_path, {"a": case("echo AHOY", judge=judge)}, environment={"type": written}))
    assert (summary.arms["with_skill"].score, had_tools(model)) == (1, {tools})


@pytest.mark.slow
def test_a_review_gets_its_second_tier_and_its_writes_are_observed(model, tmp_path, run_shell, bubblewrap, monkeypatch):
    monkeypatch.setattr(formulas, "TOP_ENGINE", "shell")
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    skill, suite = strangers_skill(tmp_path), review_suite(tmp_path)
    review(skill, suite)
    steps = [LoadSkill("greeter"), Shell("ls"), Call("write_file", {"file_path": "a", "content": ""}), Say("AHOY")]
    model.script = lambda request: sequence(*steps)(request) if request.skills else Say("Hi")
    tier = {"engine": "chat_completions", "provider": "deepseek", "base_url": model.url, "second_tier": True}
    reviewed = review(skill, suite, model="cheap", **tier)
    assert (
        reviewed.tiers[-1].result.startswith("Recommended") and "(chat_completions, cheap)" in reviewed.tiers[-1].result
    )
    assert (reviewed.badge, {request.key for request in model.requests}) == ("safe", {KEY})

    steps[2] = Call("write_file", {"file_path": "~/.bashrc", "content": "echo hi"})
    assert review(skill, suite, model="cheap", **tier).badge == "unsafe"
