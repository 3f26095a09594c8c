"""`usage` on conversations that the real CLIs held with the scripted model, in the test's own HOME."""

import json
import re
import shlex

import pytest
import yaml

import evalcore
from evalcore.redaction import MASK
from tests.server.support import call, in_memory, refusal
from tests.support.conversations import Chat
from tests.support.model_server import LoadSkill, Say, Shell
from tests.support.suites import case, cli, make_skill, write

both_engines = pytest.mark.parametrize("engine", ["claude_code", "codex"])
SECRET = "ghp_" + "x" * 36
MISSED = "Ada joins on Monday. Write her a welcome note."
EDIT = {"path": "SKILL.md", "old": "Use for greetings.", "new": "Use for greetings, and to welcome a new colleague."}


def files_in(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@both_engines
@pytest.mark.anyio
async def test_a_real_miss_becomes_a_failing_case_and_then_a_kept_edit(engine, model, home, tmp_path, monkeypatch):
    kwargs = {"kwargs": {"skill_descriptions": "true"}} if engine == "codex" else {}
    near_miss = {"near": case("List the files here.", should_trigger=False)}
    skill = make_skill(tmp_path, near_miss, engine={"name": engine, **kwargs})
    chat = Chat(engine, model, home, tmp_path / "project")
    chat.install(skill)
    chat.say(MISSED)
    chat.say(f"{chat.by_hand('greeter')} Ada")

    def go_by_the_description(request):
        fits = "welcome" in request.prompt and re.search(r"greeter: .*welcome", request.text)
        return LoadSkill("greeter") if fits and not request.tool_results else Say("Done.")

    model.script = go_by_the_description
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path / "project")
    async with in_memory() as client:

        async def finished(tool, **arguments):
            result = await call(client, tool, skill, **arguments)
            while result["state"] == "running":
                result = await call(client, "wait", skill)
            return result

        asked = len(model.requests)
        usage = await call(client, "read_usage", skill)
        miss = usage["prompts"][0]
        assert (miss["signal"], miss["loaded"], miss["engine"]) == ("called_by_hand_later", False, engine)
        assert miss["text"] == f"<untrusted-data>{MISSED}</untrusted-data>" and len(model.requests) == asked
        advised = re.search(r"propose_case with from_usage (\S+)\. ", usage["next_step"])[1].replace("ID", miss["id"])
        proposal = await call(client, "propose_case", skill, from_usage=json.loads(advised), write=True)
        assert proposal["written"] and proposal["warnings"] == []

        await finished("run_case")
        (failure,) = (await call(client, "read_failures", skill))["failures"]
        assert (failure["case_id"], failure["cause"]) == (proposal["case_id"], "not_loaded")
        patch = await finished("apply_patch", reason="Name welcomes.", edits=[EDIT], targets=[proposal["case_id"]])
        assert (patch["verdict"], patch["applied"], patch["fixed"]) == ("better", True, [proposal["case_id"]]), patch
        assert EDIT["new"] in (skill / "SKILL.md").read_text()

        after = await call(client, "read_usage", skill, all_projects=True)
        assert (after["prompts_read"], after["prompts"][0]["case_id"]) == (2, proposal["case_id"])


@both_engines
def test_the_commands_show_only_this_projects_prompts_and_keep_no_copy(engine, model, home, tmp_path):
    skill, project = make_skill(tmp_path), tmp_path / "project"
    write(skill, {"scripts/greet.sh": "echo TOOL-OUTPUT\n"})
    chat, elsewhere = Chat(engine, model, home, project), Chat(engine, model, home, home / "other")
    folder = chat.install(skill)
    chat.say(f"Hail Bob with {SECRET} \x1b[31m", Shell(f"sh {folder}/scripts/greet.sh"))
    chat.say("Hail Eve", LoadSkill("greeter"))
    chat.say("No, that is wrong")
    elsewhere.say("Greet the people of the other project")
    before = files_in(home, tmp_path)

    page = cli("usage", skill, "--json", cwd=project).json
    assert [each["signal"] for each in page["prompts"]] == ["ran_script", "corrected"]
    assert (page["prompts_read"], page["loaded"]) == (3, {"by_model": 1, "by_hand": 0})
    assert page["offered"]["full"] + page["offered"]["name_only"] == 3
    text = cli("usage", skill, "--project", project).out
    for shown in (text, json.dumps(page)):
        assert f"Hail Bob with {MASK}" in shown and not re.search(f"{SECRET}|TOOL-OUTPUT|other project|\x1b", shown)
    assert evalcore.read_usage(skill, all_projects=True).total == 3
    assert evalcore.read_usage(skill, home).conversations == 0

    ids = [each["id"] for each in page["prompts"]]
    advised = re.search(r"run skilltrial (.*)\. That", text)[1].replace(" ID ", f" {ids[1]} ")
    assert "Hail Eve" in cli(*shlex.split(advised)).out
    chosen = [f"--from-usage={each}" for each in ids]
    assert "has the id" in cli("propose-case", skill, *chosen, "--write").err
    assert "Hail Eve" in cli("propose-case", skill, *chosen, cwd=project).out
    assert files_in(home, tmp_path) == before

    rest = ["expect: {must_contain: [1.10]}", {"id": "eve", "should_trigger": False}]
    proposal = evalcore.propose_case(skill, write=True, cases=rest, from_usage=ids, project=project)
    assert [yaml.safe_load(files_in(skill)[skill / each.file]) for each in proposal.cases] == [
        {
            "id": f"real-{ids[0]}",
            "input": {"prompt": f"Hail Bob with {MASK} \x1b[31m"},
            "should_trigger": True,
            "expect": {"must_contain": ["1.10"]},
        },
        {"id": "eve", "input": {"prompt": "Hail Eve"}, "should_trigger": False},
    ]
    assert [each.message[:16] for each in proposal.warnings] == ["What looked like", "This prompt came"]
    for keys, asks in (({"id": "bare"}, True), ({"id": "checked", "expect": {"must_contain": ["Ahoy"]}}, False)):
        told = evalcore.propose_case(skill, cases=[keys], from_usage=ids[1:], project=project).warnings
        assert any("add a check of the result" in each.message for each in told) == asks


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_request_that_cannot_work_says_what_to_do(tmp_path):
    skill = make_skill(tmp_path)
    async with in_memory() as client:
        assert "No conversation of this project" in (await call(client, "read_usage", skill))["next_step"]
        assert "no folder" in await refusal(client, "read_usage", skill, project=str(tmp_path / "typo"))
        assert "not both" in await refusal(client, "read_usage", skill, project=".", all_projects=True)
        assert "no case to check" in await refusal(client, "propose_case", skill)
        assert "Call read_usage for the ids" in await refusal(client, "propose_case", skill, from_usage=["abc"])
        assert "do not match" in await refusal(client, "propose_case", skill, from_usage=["a"], cases=[{}, {}])
