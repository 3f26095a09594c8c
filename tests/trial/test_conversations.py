"""Conversations through the runner, on the shell engine. The simulated user's model is scripted."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from evalcore import SkilltrialError
from tests.support.model_server import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Fail, Hang, Say
from tests.support.shell_engine import ShellEngine
from tests.support.suites import entries, make_skill

TICKET = [{"variable": "id", "pattern": r"(T-\d+)"}]
SCENARIO = {
    "input": {"prompt": "echo Which city"},
    "user_simulator": {"scenario": "You live in Oslo."},
    "expect": {"must_contain": ["Oslo"]},
}


def say(content=None, **more):
    return {"role": "user", **({"content": content} if content else {}), **more}


def talk(*turns, **keys):
    return {"input": {"turns": list(turns)}, **(keys or {"expect": {"must_contain": ["AHOY"]}})}


def statuses(entry):
    return [turn["status"] for turn in entry["turn_results"]]


def reply(message):
    return Say(json.dumps({"action": "reply", "message": message}))


@pytest.fixture
def hold(tmp_path, run_shell):
    """Gives the summary, and the entry of the trial with the skill."""

    def run(case, protocol="openai", seconds=0, **options):
        simulator = {"provider": protocol, "protocol": protocol, "model": "actor", "timeout_seconds": seconds}
        summary = run_shell(make_skill(tmp_path, {"talk": case}, user_simulator=simulator), **options)
        return summary, entries(summary)["talk/with_skill/1"]

    return run


@pytest.fixture
def actor(model, monkeypatch):
    """Has the simulator's model take these steps, and stay on the last."""
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)

    def play(*steps):
        model.script = lambda _: steps[min(len(model.requests), len(steps)) - 1]

    return play


@pytest.fixture
def cannot_resume(monkeypatch):
    monkeypatch.setattr(ShellEngine, "capabilities", replace(ShellEngine.capabilities, resumes=False))


def test_turns_share_a_session_and_pass_values_on(hold):
    last = say("echo 'load: greeter' >&2; echo AHOY {{id}} $SESSION")
    summary, entry = hold(talk(say("echo T-7", capture=TICKET), last), one_sentence="# Be brief.")
    assert (entry["status"], entry["skill_loaded"], summary.spent.tokens) == ("PASS", True, 200 * len(entries(summary)))
    assert [turn["response"] for turn in entry["turn_results"]] == ["T-7", "AHOY T-7 the-session"]
    first, second = entries(summary)["talk/one_sentence/1"]["turn_results"]
    assert first["content"] == "echo T-7\n\n# Be brief." and "brief" not in second["content"]


@pytest.mark.parametrize(("on_fail", "status"), [("fail", "FAIL"), ("skip_remaining", "PASS")])
def test_a_failed_post_condition_ends_the_conversation(hold, on_fail, status):
    first = say("echo AHOY", post_condition={"must_contain_any": ["T-"], "on_fail": on_fail}, capture=TICKET)
    _, entry = hold(talk(first, say("echo {{id}}")))
    assert (entry["status"], statuses(entry)) == (status, ["failed", "skipped"])


@pytest.mark.parametrize(("last", "score"), [("echo closed", 1), ("echo closed, sorry", 0)])
def test_post_conditions_alone_can_pass_as_well_as_fail(hold, last, score):
    condition = {"must_contain_all": ["closed"], "must_not_contain": ["sorry"]}
    summary, _ = hold({"input": {"turns": [say("echo T-7"), say(last, post_condition=condition)]}})
    assert summary.arms["with_skill"].score == score


def test_a_capture_that_finds_nothing_is_an_error(hold):
    _, entry = hold(talk(say("echo AHOY", capture=TICKET), say("echo {{id}}")))
    assert (entry["status"], statuses(entry)) == ("ERROR", ["error", "skipped"])
    assert "captured nothing for {{id}}" in entry["error"]


@pytest.mark.slow
def test_a_turn_has_its_own_time_limit(hold):
    _, entry = hold(talk(say("echo AHOY; sleep 100", timeout_seconds=1), say("echo AHOY")))
    assert (entry["status"], statuses(entry)) == ("FAIL", ["error", "skipped"])


@pytest.mark.slow
def test_time_that_earlier_turns_used_up_is_not_the_providers_fault(hold):
    case = talk(say("sleep 2"), say("echo 'activity: starting' >&2; sleep 100"))
    assert hold(case | {"constraints": {"timeout_seconds": 3}})[1]["status"] == "FAIL"


def test_a_load_in_a_later_turn_ends_a_trigger_case(hold):
    _, entry = hold(talk(say("echo Hi"), say("echo 'load: greeter' >&2"), say("echo more"), should_trigger=True))
    assert (entry["status"], statuses(entry)) == ("PASS", ["completed", "completed", "skipped"])


def test_an_engine_that_cannot_resume_gets_all_turns_at_once(hold, cannot_resume):
    summary, entry = hold(talk(say("word=AHOY"), say("echo $word")))
    assert entry["status"] == "PASS" and any("at once" in warning for warning in summary.warnings)


@pytest.mark.parametrize(
    "case",
    [
        SCENARIO,
        talk(say("a", capture=TICKET), say("b")),
        talk(say("a", post_condition={"must_not_contain": ["x"]}), say("b")),
        talk(
            say("a"),
            say("b"),
            judge={"type": "rule_based", "success": [{"tool_not_called_in_turn": {"turn": 2, "name": "Bash"}}]},
        ),
    ],
)
def test_a_case_that_needs_a_session_is_refused_without_one(hold, cannot_resume, case):
    with pytest.raises(SkilltrialError, match=r"cannot resume.*talk \("):
        hold(case)


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.model_without_agent
@pytest.mark.slow
def test_a_simulated_user_goes_on_until_it_stops(hold, actor, model, protocol):
    actor(Say("Hm."), reply(f"echo Oslo {KEY}"), Say('```json\n{"action": "stop", "reason": "Done."}\n```'))
    summary, entry = hold(SCENARIO, protocol)
    last = entry["turn_results"][-1]
    assert (entry["status"], last["source"], last["stop_reason"]) == ("PASS", "simulated", "Done.")
    assert "You live in Oslo." in model.requests[0].text and "Which city" in model.requests[0].text
    assert {(request.key, request.model) for request in model.requests} == {(KEY, "actor")}
    assert (entry["input_tokens"], summary.spent.tokens) == (180, 200 + 3 * (INPUT_TOKENS + OUTPUT_TOKENS))
    assert not any(KEY.encode() in path.read_bytes() for path in Path(summary.dir).parent.rglob("*") if path.is_file())


@pytest.mark.model_without_agent
def test_a_respond_turn_is_written_by_the_simulator(hold, actor, model):
    actor(Fail(503), Say("echo AHOY"))
    _, entry = hold(talk(say("echo T-7", capture=TICKET), say(respond="Ask about {{id}}.")))
    assert entry["status"] == "PASS" and "Ask about T-7." in model.requests[-1].text


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (reply("echo Oslo"), "wanted to go on after turn 2"),
        (Say("Hm."), "neither a reply nor a stop"),
        (Fail(401), "refused the key in OPENAI_API_KEY"),
        (Hang(), "no answer within 3 s"),
    ],
)
@pytest.mark.model_without_agent
@pytest.mark.slow
def test_the_simulators_failures_are_errors(hold, actor, step, said):
    actor(step)
    _, entry = hold(SCENARIO | {"constraints": {"max_turns": 2}}, seconds=3)
    assert entry["status"] == "ERROR" and said in entry["error"]


def test_a_simulator_without_a_key_is_refused_only_where_it_speaks(hold):
    assert hold(talk(say("echo AHOY")))[1]["status"] == "PASS"
    with pytest.raises(SkilltrialError, match="Set OPENAI_API_KEY"):
        hold(SCENARIO)
