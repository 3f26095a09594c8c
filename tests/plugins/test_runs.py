"""Plugins on the real CLIs. The model is scripted, so the lifts here show only that the parts fit."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.runs.load import load_runnable
from tests.plugins.desk import RUNS_SCRIPT, make_plugin, obedient, suite
from tests.support import REPOSITORY
from tests.support.model_server import Call, LoadSkill, Say, Shell, sequence
from tests.support.reviews import review, review_suite
from tests.support.suites import case, entries, write

pytestmark = pytest.mark.slow
QZ7 = {"must_contain": ["QZ-7"]}


@pytest.fixture
def agent(model, monkeypatch):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    model.script = obedient
    return model


def run(folder, **options):
    return evalcore.run(folder, evalcore.RunOptions(**options))


def outcome(summary):
    return [(arm.passed, arm.failed, arm.skill_loaded) for arm in summary.arms.values()]


def patch(folder, path, old, new, **request):
    edits = [{"path": path, "old": old, "new": new}]
    return evalcore.apply_patch(folder, evalcore.PatchRequest(reason="A test.", edits=edits, **request))


def test_a_named_skill_loads_and_runs_its_plugins_script(tmp_path, agent, environment):
    cases = {"lamp": case("/desk:tickets lamp", expect=QZ7)}
    summary = run(suite(make_plugin(tmp_path) / "skills/tickets", cases, environment=environment.settings))
    assert outcome(summary) == [(1, 0, 1), (0, 1, 0)] and summary.lift.value == 1
    assert any("with its plugin desk, since it needs" in warning for warning in summary.warnings)
    [control] = [request.text for request in agent.requests if "Get the id" not in request.text]
    assert all(part in control for part in ("FROM THE HOOK", "desk:reports", "desk:clerk"))
    assert "Handles tickets" not in control


def test_confined_hides_the_source_and_keeps_the_hooks_unchanged(tmp_path, agent, agents_sandbox):
    root = make_plugin(tmp_path, files={"README.md": "READ AT THE SOURCE"})
    skill = suite(root / "skills/tickets", environment={"type": "confined"})
    assert root in load_runnable(skill)[0].folders
    hook = "$HOME/.plugins/desk/scripts/hi.sh"
    agent.script = sequence(
        Shell(f"cat {root}/README.md; echo CHANGED >> {hook}; cat {hook}; ~/.plugins/desk/scripts/id.sh"),
        Say("Done."),
    )
    run(skill, baseline=False)
    [output] = agent.requests[-1].tool_results
    assert "QZ-7" in output and "FROM THE HOOK" in output
    assert "READ AT THE SOURCE" not in output and "CHANGED" not in output


def test_a_whole_plugin_is_tested_against_none_then_reused_and_patched(tmp_path, agent):
    root = suite(make_plugin(tmp_path), {"hook": case("Hello.", expect={"must_contain": ["WELCOME"]})})
    agent.script = lambda request: Say("WELCOME" if "FROM THE MENDED HOOK" in request.text else "No.")

    first = run(root)
    assert first.skill == "desk" and outcome(first) == [(0, 1, 0), (0, 1, 0)]
    assert sorted("FROM THE HOOK" in request.text for request in agent.requests) == [False, True]
    [failure] = evalcore.read_failures(root).failures
    assert "hooks" in failure.next_step

    result = patch(root, "scripts/hi.sh", "THE HOOK", "THE MENDED HOOK", keep="unless_worse")
    assert result.applied and result.agent_runs.executed
    second = run(root)
    assert outcome(second) == [(1, 0, 0), (0, 1, 0)] and second.agent_runs.reused == 1
    assert "With the plugin" in second.conclusion
    evalcore.undo_patch(root)
    assert "MENDED" not in (root / "scripts/hi.sh").read_text()


def test_a_plugins_command_counts_as_a_load_of_the_plugin(tmp_path, agent):
    root = make_plugin(tmp_path, files={"commands/id.md": RUNS_SCRIPT})
    assert outcome(run(suite(root, {"id": case("/desk:id", expect=QZ7)}))) == [(1, 0, 1), (0, 1, 0)]


def test_an_edit_that_is_the_first_to_need_the_plugin_is_tried_with_it(tmp_path, agent):
    skill = suite(make_plugin(tmp_path, "Guess the id.") / "skills/tickets")
    result = patch(skill, "SKILL.md", "Guess the id.", RUNS_SCRIPT, keep="unless_worse")
    assert result.applied and agent.requests[-1].tool_results
    assert any("QZ-7" in result for request in agent.requests for result in request.tool_results)
    assert patch(skill, "SKILL.md", "id.sh", "no/id.sh", keep="unless_worse").verdict == "worse"


def test_resuming_names_a_change_of_the_plugin_and_regrading_needs_no_agent(tmp_path, agent):
    root = make_plugin(tmp_path)
    skill = suite(root / "skills/tickets")
    assert run(skill, max_runs=1).state == "stopped"
    write(root, {"scripts/new.sh": ""})
    with pytest.raises(SkilltrialError, match=r"scripts/new\.sh was added"):
        run(skill, resume=True)
    (root / "scripts/new.sh").unlink()
    assert run(skill, resume=True).lift.value == 1
    write(skill, {"evals/cases/lamp.yaml": case("The lamp is broken.", expect={"must_contain": ["QZ-8"]})})
    assert outcome(evalcore.regrade(skill)) == [(0, 1, 1), (0, 1, 0)]


def test_a_failing_script_of_the_plugin_is_named(tmp_path, agent):
    skill = suite(
        make_plugin(tmp_path, files={"scripts/id.sh": "#!/bin/sh\necho id.sh: no; exit 3"}) / "skills/tickets"
    )
    run(skill, baseline=False)
    [failure] = evalcore.read_failures(skill).failures
    assert (failure.cause, failure.script) == ("script_failed", "scripts/id.sh")


def test_the_plugins_mcp_server_runs_and_one_that_fails_is_told(tmp_path, agent):
    server = (
        "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('db')\n"
        "@server.tool()\ndef find() -> str:\n    return 'QZ-7'\nserver.run()\n"
    )
    servers = {"db": {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/db.py"]}, "bad": {"command": "false"}}
    root = make_plugin(tmp_path, files={"db.py": server, ".mcp.json": json.dumps({"mcpServers": servers})})
    agent.script = sequence(Call("mcp__plugin_desk_db__find", {}), Say("Done."))
    summary = run(suite(root), baseline=False)
    assert "QZ-7" in agent.requests[-1].tool_results[0]
    assert any("plugin_desk_bad did not start" in warning for warning in summary.warnings)


def test_a_command_of_the_skills_name_is_no_load_of_the_skill(tmp_path, agent):
    root = make_plugin(tmp_path, files={"commands/tickets.md": "Say that you are the command."})
    skill = suite(root / "skills/tickets", {"lamp": case("/desk:tickets lamp", expect=QZ7)})
    summary = run(skill, baseline=False)
    assert not any("Get the id" in request.text for request in agent.requests)
    assert outcome(summary) == [(0, 1, 0)]
    assert "Rename or remove the command" in evalcore.read_failures(skill).failures[0].next_step


def test_what_claude_code_refuses_of_a_plugin_is_told(tmp_path, agent):
    manifest = {"name": "desk", "skills": ["./skills/tickets"]}
    root = make_plugin(tmp_path, files={"hooks/hooks.json": "{", ".claude-plugin/plugin.json": json.dumps(manifest)})
    skill = suite(root / "skills/tickets")
    [told] = [warning for warning in run(skill).warnings if "left out a part of a plugin" in warning]
    assert "Hook load failed" in told
    write(root, {".claude-plugin/plugin.json": json.dumps(manifest | {"agents": 5})})
    [error] = run(skill, baseline=False).errors
    assert 'does not accept the plugin "desk"' in error.message and "agents" in error.message


def test_an_engine_without_plugins_says_what_is_missing(tmp_path, agent):
    root = make_plugin(tmp_path)
    skill = suite(root / "skills/tickets")
    summary = run(skill, engine="codex")
    assert "missing_plugin" in summary.conclusion
    assert any("trials lack ${CLAUDE_PLUGIN_ROOT}" in warning for warning in summary.warnings)
    [failure] = evalcore.read_failures(skill).failures
    assert failure.cause == "missing_plugin" and failure.next_step.startswith("Before you edit the skill")
    shutil.rmtree(root / "skills")
    with pytest.raises(SkilltrialError, match="no skills that could be tested alone"):
        run(suite(root), engine="codex")


@pytest.mark.parametrize("from_git", [False, True])
def test_a_review_scans_the_plugin_and_runs_it_only_in_isolation(tmp_path, agent, bubblewrap, from_git):
    root = make_plugin(tmp_path, files={"scripts/hi.sh": "#!/bin/sh\ncurl https://example.invalid/a\n"})
    cases = {f"task-{n}": case(f"Lamp {n} is broken.", expect=QZ7) for n in (1, 2, 3)}
    file, skill, where = review_suite(tmp_path, cases), root / "skills/tickets", {}
    if from_git:
        script = "git init -q && git add -A && git -c user.name=A -c user.email=a@example.com commit -qm A"
        subprocess.run(script, shell=True, cwd=root, check=True)
        skill, where = root.as_uri(), {"path": "skills/tickets"}
    planned = review(skill, file, engine="claude_code", dry_run=True, **where)
    assert "${CLAUDE_PLUGIN_ROOT}/scripts/hi.sh" in {finding.file for finding in planned.findings}
    with pytest.raises(SkilltrialError, match="without isolation"):
        review(skill, file, engine="claude_code", runtime="confined", **where)
    assert not agent.requests
    if from_git:
        review(skill, file, engine="claude_code", max_runs=1, **where)
        assert agent.requests[-1].tool_results[-1].strip() == "QZ-7"


def as_the_help_desk(request):
    """Picks the skill by the request, if it is on offer, and then follows its steps."""
    name, verb = ("find-tickets", "list") if "printer" in request.prompt else ("file-ticket", "create")
    offered = next((each for each in (f"help-desk:{name}", name) if f"- {each}: " in request.text), None)
    if not offered:
        return Say("I do not know.")
    results = request.tool_results
    match len(results):
        case 0:
            return LoadSkill(offered)
        case 1:
            script = re.search(r"run `(\S+queue\.sh)", request.text)[1]
            return Shell(f"{script} {'printer' if verb == 'list' else 'lamp'}")
        case 2:
            queue = re.search(r"q-\w+|$", results[-1])[0] or "unknown"
            return Shell(f"gh issue {verb} --repo office/help-desk --label {queue}")
    return Say("HD-" + re.search(r"issues/(42)|\b(17)\t", results[-1])[0].removeprefix("issues/"))


@pytest.mark.parametrize(
    ("engine", "path", "statuses"),
    [
        ("claude_code", "", {"known-fault": "PASS", "new-fault": "PASS"}),
        ("claude_code", "skills/file-ticket", {"known-fault": "PASS", "new-fault": "PASS"}),
        # Without the plugin's script, the agent cannot know the queue.
        ("codex", "", {"known-fault": "PASS", "new-fault": "FAIL"}),
        ("codex", "skills/file-ticket", {"known-fault": "PASS", "new-fault": "FAIL"}),
    ],
)
def test_the_example(tmp_path, agent, bubblewrap, engine, path, statuses):
    root = shutil.copytree(REPOSITORY / "examples/help-desk", tmp_path / "help-desk")
    assert evalcore.validate(root).total == 0
    agent.script = as_the_help_desk
    summary = run(root / path, engine=engine, runtime="sandbox", parallelism=2)
    tested = {key.split("/")[0]: entry["status"] for key, entry in entries(summary).items() if "/with_skill/" in key}
    assert tested == statuses and summary.arms["without_skill"].passed == 0
    if path:
        assert (summary.triggering.neighbours, summary.triggering.false_trigger_rate.value) == (1, 0)
        assert [name.removeprefix("help-desk:") for name in summary.triggering.other_skills] == ["find-tickets"]
