"""The whole loop twice in one place, by tools and by commands: every result must be the same."""

import json
import shutil

import pytest

from tests.server.support import call, over_stdio
from tests.support import REPOSITORY
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, make_skill

NEW_CASE = {"id": "again", **case(f"{GREET} # again")}
EDITS = [{"path": "SKILL.md", "old": "HOWDY", "new": "AHOY"}]
TRIAL = "iteration-1/hello/with_skill/1"
SHELL, ON_SHELL = {"engine": "shell"}, "--engine=shell"
SUITE = str(REPOSITORY / "examples/reviews/status-updates/review.yaml")
STEPS = [
    ("validate", {}, ["validate"]),
    ("propose_case", {"case": NEW_CASE, "write": True}, ["propose-case", "--case", json.dumps(NEW_CASE), "--write"]),
    ("read_usage", {}, ["usage"]),
    ("run_case", {"dry_run": True, "repeats": 3, **SHELL}, ["run", ON_SHELL, "--dry-run", "--repeats", 3]),
    ("run_case", {"baseline": True, "max_runs": 1, **SHELL}, ["run", ON_SHELL, "--baseline", "--max-runs=1"]),
    ("run_case", {"resume": True}, ["run", "--resume"]),
    ("read_failures", {}, ["failures"]),
    ("read_trial", {"trial_id": TRIAL}, ["trial", TRIAL]),
    (
        "apply_patch",
        {"reason": "Say AHOY.", "edits": EDITS, **SHELL},
        ["apply-patch", ON_SHELL, "--reason", "Say AHOY.", "--edits", json.dumps(EDITS), "--background"],
    ),
    ("wait", {}, ["wait"]),
    ("cancel", {}, ["cancel"]),
    ("ablate_skill", SHELL, ["ablate", ON_SHELL, "--background"]),
    ("undo_patch", {}, ["undo-patch"]),
    ("history", {}, ["history"]),
    ("check_library", SHELL, ["library", ON_SHELL]),
    ("scan_skill", {}, ["scan"]),
    (
        "review_skill",
        {"suite": SUITE, "dry_run": True, **SHELL},
        ["review", ON_SHELL, "--suite", SUITE, "--dry-run"],
    ),
]


def without_times(value):
    if isinstance(value, dict):
        return {key: without_times(each) for key, each in value.items() if not key.endswith(("seconds", "time"))}
    return [without_times(each) for each in value] if isinstance(value, list) else value


@pytest.mark.anyio
async def test_each_tool_answers_as_its_twin(tmp_path, bubblewrap):
    def broken_skill():
        files = {"SKILL.md": SKILL_MD.replace("AHOY", "HOWDY")}
        return make_skill(tmp_path / "my skïlls", {"hello": case(GREET)}, files=files)

    skill = broken_skill()
    async with over_stdio() as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {tool for tool, *_ in STEPS}
        by_tool = [await call(client, tool, skill, **arguments) for tool, arguments, _ in STEPS]
    shutil.rmtree(skill.parent)
    broken_skill()
    for (_, _, (command, *flags)), result in zip(STEPS, by_tool, strict=True):
        assert without_times(cli(command, skill, *flags, "--json").json) == without_times(result), command

    last = {tool: result for (tool, *_), result in zip(STEPS, by_tool, strict=True)}
    assert last["read_failures"]["total"] == 2 and "HOWDY" in last["read_trial"]["text"]
    assert (last["apply_patch"]["verdict"], last["apply_patch"]["applied"]) == ("better", True)
    assert [each["verdict"] for each in last["ablate_skill"]["sections"]] == ["needed"]
    assert last["wait"] == last["cancel"] == last["apply_patch"]
    assert "HOWDY" in (skill / "SKILL.md").read_text()
