"""`run_case` on several models and engines."""

import pytest

from tests.server.support import call, in_memory, over_stdio
from tests.support.model_server import LoadSkill, Say
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def to_the_end(client, skill, **arguments):
    reply = await call(client, "run_case", skill, **arguments)
    while reply["state"] == "running":
        reply = await call(client, "wait", skill)
    return reply


async def test_a_batch_is_a_job_like_any_other(tmp_path):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case("echo no"), "c": case("echo no # c")})
    asked = {"engines": ["shell"], "models": ["small", "large"], "baseline": True, "one_sentence": "# Say AHOY."}
    async with over_stdio(SKILLTRIAL_WAIT_SECONDS="0.2") as client:
        plan = await call(client, "run_case", skill, dry_run=True, **asked)
        reply = await to_the_end(client, skill, **asked)
        limited = await to_the_end(client, skill, fresh=True, max_cost=0.2, **asked)
    assert plan["estimate"]["expected_runs"] == reply["agent_runs"]["executed"] == 18
    assert reply["models"] == ["small", "large"] and len(reply["model_comparisons"]) == 2
    first = reply["runs"][0]
    assert first["arms"]["with_skill"]["score"] == 0.3333
    assert [each["arms"]["with_skill"]["passed"] for each in first["cases"]] == [1, 0, 0]
    assert (limited["stop_cause"], limited["agent_runs"]) == ("limit", {"executed": 1, "reused": 0})


async def test_a_version_and_a_model_are_compared_in_one_call_that_fits_the_budget(tmp_path):
    skill, earlier = make_skill(tmp_path, {"a": case(GREET)}), make_skill(tmp_path / "v1")
    (skill / "notes.md").write_text("New.")
    asked = {"engine": "shell", "models": ["large", "small"], "against": str(earlier), "max_runs": 10}
    async with over_stdio() as client:
        plan = await call(client, "run_case", skill, repeats=3, dry_run=True, **asked)
        reply = await to_the_end(client, skill, repeats=2, **asked)
    assert plan["estimate"]["expected_runs"] == 12
    assert "needs 12 agent runs, but max_runs is 10" in plan["warnings"][0].replace("`", "")
    assert (reply["state"], reply["agent_runs"]["executed"]) == ("finished", 8)
    assert [run["lift_over_previous"]["value"] for run in reply["runs"]] == [0, 0]
    assert [(each["model"], each["verdict"]) for each in reply["model_differences"]] == [("small", "too_few_trials")]


async def test_a_long_reply_loses_the_cases_that_passed_before_its_conclusion(tmp_path):
    cases = {f"a-case-with-a-long-name-{number}": case("echo AHOY") for number in range(45)}
    skill = make_skill(tmp_path, cases | {"z": case("echo no")})
    async with over_stdio() as client:
        reply = await to_the_end(client, skill, engine="shell", models=["small", "large"])
    assert [run["cases"][0]["case_id"] for run in reply["runs"]] == ["z", "z"]
    assert "cases that failed most" in reply["warnings"][-1] and "[...]" not in reply["conclusion"]


async def test_on_the_real_agents(tmp_path, model, monkeypatch):
    def script(request):
        if "greeter" in request.skills and not request.tool_results:
            return LoadSkill("greeter")
        return Say("AHOY" if request.tool_results else "Hello")

    model.script = script
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    skill = make_skill(tmp_path, environment={"type": "none"})
    models = ["claude-opus-4-5", "claude-haiku-4-5", "gpt-5"]
    async with in_memory() as client:
        reply = await to_the_end(
            client, skill, engines=["claude_code", "codex"], models=models, baseline=True, repeats=2
        )
    assert {(each.protocol, each.model) for each in model.requests} == set(
        zip(("messages", "messages", "responses"), models, strict=True)
    )
    assert [run["lift"]["value"] for run in reply["runs"]] == [1, 1, 1]
    cheaper = [(each["with_skill"], each["without_skill"]) for each in reply["model_comparisons"] if each["is_cheaper"]]
    assert cheaper == [("claude-haiku-4-5", "claude-opus-4-5")]
    shown = cli("wait", skill).out
    assert reply["runs"][2]["arms"]["with_skill"]["mean_cost_usd"] is None and "Cost per trial" in shown
