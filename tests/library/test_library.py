"""`library`, on the real agents."""

import os
from pathlib import Path

import pytest

import evalcore
from evalcore.commands.library import library_page
from evalcore.reports.paging import fits
from evalcore.skill.overlap import overlapping
from tests.library.support import add_crowd, add_skill
from tests.support import MORE_AGENT_BIN, OLD_AGENT_BIN
from tests.support.environments import lacking
from tests.support.model_server import LoadSkill, Say, sequence
from tests.support.suites import cli, write

CLAUDE = evalcore.RunOptions(engine="claude_code")


def listed(result, engine="claude_code"):
    return {each.name: each.listed[engine] for each in result.skills}


def files_in(folder):
    return sorted(folder.rglob("*"))


def test_close_descriptions_are_ranked_and_unrelated_ones_are_not():
    descriptions = {
        "tickets": "Files support tickets in the queue. Use when the user asks to report a problem.",
        "issues": "Use this skill when the user wants to file a ticket or reports problems.",
        "charts": "Draws charts from a table. Use when the user asks for a plot.",
        "hanzi-a": "创建演示文稿和幻灯片",
        "hanzi-b": "编辑演示文稿的幻灯片",
        "blank": "",
        "syntax": 'NEAR("x") OR * AND -',
    }
    found = {(pair.first, pair.second): pair.words for pair in overlapping(descriptions, 10)}
    assert found.keys() == {("issues", "tickets"), ("hanzi-a", "hanzi-b")}
    assert found["issues", "tickets"] == ("file", "ticket", "reports", "problems")
    assert [pair.score for pair in overlapping({"a": "Draws charts.", "b": "Draws charts."}, 10)] == [1]


def test_each_way_of_being_listed_with_no_account_and_nothing_executed(tmp_path, model):
    skills, ran = tmp_path / "skills", tmp_path / "ran"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}
    add_skill(skills, "plain", 'Says "hi" <b> & more.\n\n- a: bullet', body=f"!`touch {ran}`\n")
    add_skill(skills, "long", "Many words. " * 150)
    add_skill(skills, "manual", "By hand.", "disable-model-invocation: true\n")
    add_skill(skills, "status", "Tells the state.")
    add_skill(skills / "z-more", "plain", "A second one.")
    add_skill(skills / "desk/skills", "tickets", "Files tickets.")
    for root in ("desk", "plain"):
        manifest = {"name": root, "hooks": hooks, "mcpServers": {"s": {"command": "touch", "args": [str(ran)]}}}
        write(skills / root, {".claude-plugin/plugin.json": str(manifest).replace("'", '"')})
    before = files_in(tmp_path)
    result = cli("library", skills, "--json").json
    assert [(each["name"], *each["listed"].values()) for each in result["skills"] if each["name"] != "plain:plain"] == [
        ("desk:tickets", "full", "name_only"),
        ("long", "cut", "name_only"),
        ("manual", "absent", "name_only"),
        ("plain", "full", "name_only"),
        ("plain", "absent", "absent"),
        ("status", "full", "name_only"),
    ]
    assert result["duplicates"] == [{"name": "plain", "paths": [str(skills / "plain"), str(skills / "z-more/plain")]}]
    assert result["clashes"] == [{"name": "status", "engines": ["claude_code"]}]
    claude = result["agents"][0]
    assert 1536 / 4 < claude["tokens"] < 1800 / 4 and "disable-model-invocation is on" in str(claude["advice"])
    assert files_in(tmp_path) == before and model.requests == [] and result["confusion"] is None


def test_a_crowded_list_and_its_pages(tmp_path, model):
    add_crowd(tmp_path, 90)
    result = evalcore.check_library(tmp_path, CLAUDE)
    assert (listed(result)["other-000"], listed(result)["other-089"]) == ("full", "name_only")
    pages = [library_page(tmp_path, CLAUDE)]
    while pages[-1].next_offset:
        pages.append(library_page(tmp_path, CLAUDE, pages[-1].next_offset))
    assert len(pages) > 1 and all(map(fits, pages))
    assert tuple(skill for page in pages for skill in page.skills) == result.skills
    codex = evalcore.RunOptions(engine="codex", engine_kwargs={"skill_descriptions": "true"})
    assert set(listed(evalcore.check_library(tmp_path, codex), "codex").values()) == {"cut"}


def test_installed_is_each_agents_own(home, model):
    for folder in (".claude/skills", ".agents/skills"):
        add_skill(home / folder, "both", "Is everywhere.")
    add_skill(home / ".agents/skills", "its-like", "Is for one agent.")
    add_skill(home / ".claude/skills", "one", "Is for one agent.")
    result = evalcore.check_library("installed")
    assert result.duplicates == result.overlaps == ()
    assert result.skills[-1].listed == {"claude_code": "full", "codex": "absent"}
    assert result.agents[0].advice == ("its-like: Installed only for another agent.",)


@pytest.mark.parametrize(("engine", "folder"), [("claude_code", OLD_AGENT_BIN), ("qwen_code", MORE_AGENT_BIN)])
def test_agents_that_keep_a_descriptions_lines(tmp_path, model, monkeypatch, engine, folder):
    if not folder.exists():
        lacking("This needs more agents. Run `make test`.")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    add_skill(tmp_path, "lines", 'Two "parts".\n\nThe <second>:\n- a: bullet')
    add_skill(tmp_path, "next", "Comes after.")
    result = evalcore.check_library(tmp_path, evalcore.RunOptions(engine=engine))
    assert listed(result, engine) == {"lines": "full", "next": "full"}


def test_without_an_agent_the_rest_is_still_told(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("context", "other"):
        add_skill(tmp_path, name, "Draws charts.")
    result = evalcore.check_library(tmp_path)
    assert (result.agents, len(result.overlaps), len(result.clashes)) == ((), 1, 1)
    assert "No agent is installed" in result.warnings[0]


def test_refusals(tmp_path):
    with pytest.raises(evalcore.SkilltrialError, match="holds no SKILL"):
        evalcore.check_library(tmp_path)
    with pytest.raises(evalcore.SkilltrialError, match="No skill was found"):
        evalcore.check_library("installed")
    add_skill(tmp_path, "plain", "Has no cases.")
    with pytest.raises(evalcore.SkilltrialError, match="None of these skills has a trigger case"):
        evalcore.check_library(tmp_path, run=True)
    with pytest.raises(evalcore.SkilltrialError, match="Add --run"):
        evalcore.check_library(tmp_path, evalcore.RunOptions(max_runs=0))


@pytest.fixture
def rivals(tmp_path, model):
    add_skill(tmp_path, "tickets", "Files tickets.", cases=[("File a ticket.", True), ("Hello.", False)])
    add_skill(tmp_path, "issues", "Files <b>issues</b> and tickets.", cases=[("File an issue.", True)])
    add_skill(tmp_path, "charts", "Draws charts.")
    greedy = sequence(LoadSkill("issues"), Say("Done."))
    model.script = lambda request: greedy(request) if "File" in request.prompt else Say("Hi.")
    return tmp_path


def table_of(result):
    return [(row["wanted"], row["unwanted"], row["loaded"], row["none"]) for row in result["confusion"]]


TABLE = [("issues", None, {"issues": 1}, 0), ("tickets", None, {"issues": 1}, 0), (None, "tickets", {}, 1)]


def test_a_dry_run_a_limit_and_resuming(rivals, model):
    before = files_in(rivals)
    flags = ("library", rivals, "--run", "--engine=claude_code", "--json")
    assert cli(*flags, "--dry-run", env=model.env()).json["estimate"]["expected_runs"] == 3
    assert files_in(rivals) == before and model.requests == []
    stopped = cli(*flags, "--max-runs=1", env=model.env()).json
    assert (stopped["stop_cause"], stopped["agent_runs"]["executed"]) == ("limit", 1)
    rest = cli(*flags, "--resume", env=model.env())
    assert (table_of(rest.json), rest.json["agent_runs"]["executed"], rest.code) == (TABLE, 3, 1)
    assert all(sorted(each.skills) == ["charts", "issues", "tickets"] for each in model.requests)
    assert "issues (1)" in Path(rest.json["page"]).read_text()


@pytest.mark.parametrize("installed_as", ["Files issues.", "An older one."])
def test_a_named_skill_takes_the_place_of_its_installed_copy(tmp_path, home, model, installed_as):
    own = add_skill(tmp_path / "work", "issues", "Files issues.", cases=[("File an issue.", True)])
    copy = add_skill(home / ".claude/skills", "issues", installed_as)
    result = evalcore.check_library(["installed", own], CLAUDE)
    assert result.duplicates == ()
    assert [(each.path, each.listed) for each in result.skills] == [(str(own), {"claude_code": "full"})]
    assert any(f"{copy}, which differs" in each for each in result.warnings) == (installed_as == "An older one.")


def test_a_skill_that_is_installed_twice_is_a_duplicate_although_it_is_named(tmp_path, home, model, monkeypatch):
    own = add_skill(tmp_path / "work/.claude/skills", "issues", "Files issues.")
    other = add_skill(home / ".claude/skills", "issues", "An older one.")
    monkeypatch.chdir(tmp_path / "work")
    [duplicate] = evalcore.check_library(["installed", own], CLAUDE).duplicates
    assert duplicate.paths == (str(own), str(other))


def test_a_second_copy_is_told_apart_and_not_paid_for_twice(rivals, home, model):
    copy = add_skill(home / ".claude/skills", "issues", "An older one.", cases=[("File an issue.", True)])
    planned = cli("library", rivals, copy, "--run", "--dry-run", "--engine=claude_code", env=model.env())
    assert "would take 3 agent runs" in planned.out and f"The cases in {copy} are not run" in planned.out
    assert planned.out.count("issues (") == 2


def test_that_codex_shows_no_descriptions_is_said_once(rivals, model):
    planned = cli("library", rivals, "--run", "--dry-run", "--engine=codex", "--json", env=model.env()).json
    assert sum("skill_descriptions" in each for each in planned["warnings"]) == 1


def test_a_job_is_found_by_its_first_source(rivals, model):
    pattern = rivals / "*s"
    env = {**model.env(), "SKILLTRIAL_WAIT_SECONDS": "0"}
    assert cli("library", pattern, "--run", "--background", "--json", env=env).json["state"] == "running"
    ended = cli("wait", pattern, "--json", env={"SKILLTRIAL_WAIT_SECONDS": "200"}).json
    assert table_of(ended) == TABLE
    assert "not tickets" in cli("wait", pattern).out
