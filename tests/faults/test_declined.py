"""Errors that waiting does not mend: a refusal, an overflow, a spending cap and an invalid request."""

import json
import os

import pytest

import evalcore
from evalcore.engines.failures import cause_of_text
from tests.faults.test_outages import play
from tests.support import MORE_AGENT_BIN
from tests.support.agents import engine_for
from tests.support.model_server import Fail, LoadSkill, Refuse, Say, Shell, sequence
from tests.support.suites import case, cli, entries, make_skill
from tests.support.turns import run_turn

OVERFLOW = Fail(400, "Your input exceeds the context window of this model.", code="context_length_exceeded")
ERRORS = {
    "claude_code": {
        "context_overflow": Fail(400, "prompt is too long: 250000 tokens > 200000 maximum"),
        "spending_cap": Fail(400, "You have reached your specified workspace API usage limits."),
    },
    "codex": {
        "context_overflow": Fail(200, OVERFLOW.message, code=OVERFLOW.code),
        "spending_cap": Fail(429, code="project_spend_limit_exceeded"),
    },
}
INVALID = Fail(400, "Unknown parameter: 'x'.")
BASELINE = {"benchmark": {"enabled": True}}
both_clis = pytest.mark.parametrize("name", ERRORS)


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (400, "Output blocked by content filtering policy", "refusal"),
        (400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy.", "refusal"),
        (200, "This content was flagged for possible cybersecurity risk.", "refusal"),
        (400, "This model's maximum context length is 8192 tokens.", "context_overflow"),
        (400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", "context_overflow"),
        (400, "Input is too long for requested model.", "context_overflow"),
        (400, "You have reached your specified API usage limits.", "spending_cap"),
        (400, "Billing hard limit has been reached", "spending_cap"),
        (429, "You hit your spend cap set in your workspace.", "spending_cap"),
        (400, "Your credit balance is too low", "credentials"),
        (400, "The model `x` does not exist", "model"),
        (400, "tools.0: Extra inputs are not permitted", "rejected"),
        (429, "The prompt is too long for your limit of tokens per minute.", "rate_limit"),
        (429, "You've hit your usage limit.", "rate_limit"),
        (503, "The content filter is unavailable.", "provider"),
    ],
)
def test_an_error_is_told_by_its_status_and_words(status, text, cause):
    assert cause_of_text(status, text, answered=True) == cause


@pytest.mark.needs
@pytest.mark.slow
@both_clis
def test_a_refusal_and_an_overflow_are_graded_and_an_invalid_request_is_not(name, model, tmp_path):
    endings = {"refusal": Refuse("AHOY"), "context_overflow": ERRORS[name]["context_overflow"], "rejected": INVALID}

    def script(request):
        ending = next((step for cause, step in endings.items() if f"Case {cause}." in request.text), None)
        # Claude Code drops the prompt from its request for a summary, which must overflow too.
        return sequence(LoadSkill("greeter"), ending)(request) if ending else endings["context_overflow"]

    model.script = script
    retries = {"retry_policy": {"max_retries": 1, "retry_on": ["error", "timeout"]}}
    cases = {cause: case(f"Case {cause}.") for cause in endings}
    skill = make_skill(tmp_path, cases, engine={"name": name}, settings=retries)
    summary = cli("run", skill, "--json", env=model.env()).json

    arm = summary["arms"]["with_skill"]
    assert (summary["state"], summary["agent_runs"]["executed"]) == ("finished", 3)
    assert (arm["failed"], arm["errors"], arm["timeouts"], arm["score"]) == (2, 1, 0, 0)
    [error] = summary["errors"]
    assert error["cause"] == "rejected" and "rejected" in error["message"] and "recovered" not in error["message"]
    assert "The provider refused 1 trial with the skill. Such trials count as failed." in summary["warnings"]
    found = {each["case_id"]: each for each in cli("failures", skill, "--json").json["failures"]}
    assert {key: each["cause"] for key, each in found.items()} == {
        "refusal": "refusal",
        "context_overflow": "context_overflow",
        "rejected": "infrastructure",
    }
    assert "safety filter" in found["refusal"]["evidence"]
    assert "Shorten SKILL.md" in found["context_overflow"]["next_step"]


@pytest.mark.needs
@pytest.mark.slow
@both_clis
def test_a_spending_cap_stops_the_run_which_can_be_resumed(name, model, tmp_path):
    model.script = sequence(ERRORS[name]["spending_cap"])
    skill = make_skill(tmp_path, {"one": case(), "two": case()}, engine={"name": name})
    stopped = cli("run", skill, "--json", "--parallelism=1", env=model.env()).json
    assert (stopped["state"], stopped["agent_runs"]["executed"]) == ("stopped", 1)
    assert "reached a spending cap" in stopped["reason"]

    model.script = sequence(Say("AHOY"))
    assert cli("run", skill, "--json", "--resume", env=model.env()).json["arms"]["with_skill"]["passed"] == 2


@pytest.mark.needs
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "step", "cause"),
    [
        ("opencode", Refuse(), "refusal"),
        ("opencode", OVERFLOW, "context_overflow"),
        ("qwen_code", OVERFLOW, "context_overflow"),
    ],
)
def test_the_other_clis_tell_the_cause_too(name, step, cause, model, monkeypatch):
    monkeypatch.setenv("PATH", f"{MORE_AGENT_BIN}{os.pathsep}{os.environ['PATH']}")
    model.script = sequence(step)
    assert run_turn(engine_for(name, model.env(), model="org/test-1"), "Hello").reply.broken.cause == cause


@pytest.mark.needs
@pytest.mark.slow
def test_an_overflow_from_which_opencode_recovers_fails_nothing(model, monkeypatch):
    monkeypatch.setenv("PATH", f"{MORE_AGENT_BIN}{os.pathsep}{os.environ['PATH']}")
    model.script = lambda _: OVERFLOW if len(model.requests) == 1 else Say("AHOY")
    reply = run_turn(engine_for("opencode", model.env(), model="org/test-1"), "Hello").reply
    assert (reply.broken, reply.final_message) == (None, "AHOY")


@pytest.mark.needs
@pytest.mark.slow
@pytest.mark.parametrize(("status", "cause"), [(200, None), (429, "rate_limit"), (529, "provider")])
def test_an_outage_while_claude_code_makes_room_is_no_overflow(status, cause, model):
    then = Say("AHOY") if status == 200 else Fail(status, headers={"retry-after": "0", "x-should-retry": "false"})
    steps = iter([Shell("true"), ERRORS["claude_code"]["context_overflow"]])
    model.script = lambda _: next(steps, then)
    broken = run_turn(engine_for("claude_code", model.env()), "Hello").reply.broken
    assert (broken and broken.cause) == cause


def test_a_refusal_in_both_arms_is_not_laid_to_the_skill_or_its_description(run_shell, tmp_path):
    refused = "echo AHOY; echo 'broken: refusal' >&2"
    cases = {"hello": case(refused, should_trigger=True, expect={"must_not_contain": ["rude"]})}
    skill = make_skill(tmp_path, cases, **BASELINE)
    summary = run_shell(skill)

    assert {(each["status"], each["declined"]["cause"]) for each in entries(summary).values()} == {("FAIL", "refusal")}
    assert summary.triggering.recall is None
    assert not any("description" in warning for warning in summary.warnings)
    [failure] = evalcore.read_failures(skill).failures
    assert failure.cause == "refusal" and failure.next_step.startswith("The same happens without the skill.")


@pytest.mark.needs
@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "cause", "state"),
    [(Refuse(), "judge", "finished"), (ERRORS["claude_code"]["spending_cap"], "spending_cap", "stopped")],
)
def test_what_a_judge_meets_is_not_the_skills(step, cause, state, model, tmp_path):
    model.script = lambda request: step if "It is polite." in request.text else Say("AHOY")
    judge = {"type": "agent_judge", "model": "claude-sonnet-4-5", "criteria": ["It is polite."]}
    summary = cli("run", make_skill(tmp_path, {"hello": case(judge=judge)}), "--json", env=model.env()).json

    assert (summary["state"], summary["spent"]["judge_runs"]) == (state, 1)
    assert (summary["arms"]["with_skill"]["failed"], [each["cause"] for each in summary["errors"]]) == (0, [cause])
    assert ("give the judge another model" in json.dumps(summary["errors"])) == (cause == "judge")


@pytest.mark.model_without_agent
@pytest.mark.parametrize(
    ("protocol", "step", "cause", "said"),
    [
        ("openai", Refuse("echo AHOY"), "conversation", "refused to play its part"),
        ("anthropic", Refuse("echo AHOY"), "conversation", "refused to play its part"),
        ("openai", OVERFLOW, "conversation", "too small a context window"),
        ("openai", INVALID, "conversation", "rejected the request with HTTP 400"),
        ("openai", ERRORS["codex"]["spending_cap"], "spending_cap", "reached a spending cap"),
    ],
)
def test_nor_is_what_a_simulated_user_meets(protocol, step, cause, said, model, run_shell, tmp_path, monkeypatch):
    play(model, monkeypatch, step)
    turns = [{"role": "user", "content": "true"}, {"role": "user", "respond": "Ask."}]
    simulator = {"provider": protocol, "protocol": protocol, "model": "actor"}
    summary = run_shell(make_skill(tmp_path, {"a": case() | {"input": {"turns": turns}}}, user_simulator=simulator))

    [error] = summary.errors
    assert (error.cause, summary.arms["with_skill"].failed, len(model.requests)) == (cause, 0, 1)
    assert said in error.message
    assert (summary.state == "stopped") == (cause == "spending_cap")
