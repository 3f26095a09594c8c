"""Three questions of a skill's author, each answered by one command and by one tool call, on the real agents."""

import os
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.server.support import call
from tests.support.model_script import LoadSkill, Say
from tests.support.repositories import git
from tests.support.suites import SKILL_MD, cli, make_skill, write

RULE = "The greeting is AHOY."
# The cheaper model, and then the dearer one.
MODELS = {"claude_code": ["claude-haiku-4-5", "claude-opus-4-5"], "codex": ["gpt-5.4-mini", "gpt-5.5"]}

pytestmark = [pytest.mark.parametrize("engine", MODELS), pytest.mark.parametrize("way", ["command", "tool"])]


def follow_the_skill(request):
    if "greeter" in request.skills and not request.tool_results:
        return LoadSkill("greeter")
    return Say("AHOY" if RULE in request.text else "Hello")


@pytest.fixture
def skill(tmp_path, engine):
    return make_skill(tmp_path, engine={"name": engine}, settings={"parallelism": 2})


@pytest.fixture
def ask(way, skill, model):
    """The answer to a command line, or to the tool call that means the same."""
    model.script = follow_the_skill

    async def call_tool(tool, arguments):
        env = {**os.environ, **model.env()}
        server = StdioServerParameters(command=sys.executable, args=["-m", "skilltrial_mcp"], env=env)
        async with Client(server) as client:
            answer = await call(client, tool, skill, **arguments)
            while answer.get("state") == "running":
                answer = await call(client, "wait", skill, job_id=answer["job_id"])
            return answer

    def answer(command, tool, **arguments):
        if way == "tool":
            return anyio.run(call_tool, tool, arguments)
        return cli(*command, skill, "--json", env=model.env()).json

    return answer


def test_did_my_last_commit_make_it_worse(skill, ask):
    git(skill, "init")
    git(skill, "add", ".")
    git(skill, "commit", "--message=Greet")
    write(skill, {"SKILL.md": SKILL_MD.replace(RULE, "Be polite.")})
    git(skill, "commit", "--all", "--message=Reword")

    answer = ask(["run", "--against", "HEAD~1"], "run_case", against="HEAD~1")

    assert (answer["fixed"], answer["broken"]) == ([], ["hello"])
    assert [answer["arms"][arm]["passed"] for arm in ("previous", "with_skill")] == [1, 0]
    assert git(skill, "status", "--porcelain") == ""


def test_does_it_work_on_the_cheaper_model(engine, model, ask):
    cheaper, dearer = MODELS[engine]
    command = ["run", "--baseline", "--model", cheaper, "--model", dearer]

    answer = ask(command, "run_case", baseline=True, models=[cheaper, dearer])

    passed = {run["model"]: {arm: each["passed"] for arm, each in run["arms"].items()} for run in answer["runs"]}
    assert passed == {name: {"with_skill": 1, "without_skill": 0} for name in (cheaper, dearer)}
    assert {request.model for request in model.requests} == {cheaper, dearer}


def test_can_i_shorten_it(skill, ask):
    text = SKILL_MD.replace(RULE, f"## Greeting\n\n{RULE}\n\n## History\n\nSailors have said it for centuries.")
    write(skill, {"SKILL.md": text})

    answer = ask(["ablate"], "ablate_skill")

    verdicts = {
        section["heading"].lstrip("# "): (section["verdict"], section["broken"]) for section in answer["sections"]
    }
    assert verdicts == {"Greeting": ("needed", ["hello"]), "History": ("not_needed_by_cases", [])}
    assert (skill / "SKILL.md").read_text() == text
