"""`--among`: other skills in every arm."""

import json
import subprocess

import pytest

import evalcore
from evalcore import SkilltrialError
from evalcore.runs import neighbours
from tests.support.agents import skill_text
from tests.support.model_server import LoadSkill, Say
from tests.support.suites import SKILL_MD, case, cli, entries, make_skill, write

LIST = "ls .skills | xargs"


def skills(*paths):
    return {f"{path}/SKILL.md": skill_text(path.rpartition("/")[2]) for path in paths}


def answers(summary):
    return {key.split("/")[1]: entry["response"] for key, entry in entries(summary).items()}


def test_every_arm_gets_skills_folders_plugins_and_globs(tmp_path, run_shell):
    write(tmp_path, skills("one", "lib/two", "lib/deep/three", "desk/skills/four", "x1/five", "x2/six"))
    write(tmp_path, {"desk/.claude-plugin/plugin.json": json.dumps({"name": "desk"})})
    skill = make_skill(tmp_path, {"list": case(LIST)}, among="../one")
    summary = run_shell(skill, baseline=True, among=[str(tmp_path / "lib"), "../desk", f"{tmp_path}/x*", "../one"])
    assert answers(summary) == {
        "with_skill": "five four greeter one six three two",
        "without_skill": "five four one six three two",
    }


def test_no_copy_of_the_tested_skill_reaches_a_control(tmp_path, home, run_shell):
    skill = make_skill(tmp_path, {"find": case("grep -rl AHOY .skills | xargs; ls .skills | wc -l")})
    write(tmp_path, {".git/HEAD": "", **skills("waver"), "old/SKILL.md": SKILL_MD})
    write(tmp_path, {"desk/skills/greeter/SKILL.md": SKILL_MD, "desk/.claude-plugin/plugin.json": "{}"})
    write(home, {".agents/skills/Greeter/SKILL.md": "AHOY", **skills(".agents/skills/mine")})
    (home / ".agents/skills/linked").symlink_to(skill)
    (tmp_path / "waver/borrowed").symlink_to(skill)
    (tmp_path / "waver/notes.md").symlink_to(skill / "SKILL.md")
    summary = run_shell(skill, baseline=True, among=["installed", str(tmp_path)])
    assert {arm: said.split() for arm, said in answers(summary).items()} == {
        "with_skill": [".skills/greeter/SKILL.md", "3"],
        "without_skill": ["2"],
    }
    assert any(str(tmp_path / "old") in warning and "copy" in warning for warning in summary.warnings)


def test_a_broken_huge_or_doubled_neighbour_is_a_warning(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_BYTES", 1000)
    write(tmp_path / "lib", skills("big", "a/twin", "b/twin", "torn/skills/lost", "vast"))
    write(tmp_path / "lib", {"big/data/[a].bin": b"0" * 2000, "big/[b].bin": b"0", "vast/SKILL.md": "0" * 2000})
    write(tmp_path / "lib", {"torn/.claude-plugin/plugin.json": "{", "junk/SKILL.md": b"---\n\xff: [\0"})
    summary = run_shell(make_skill(tmp_path, {"list": case("find .skills -type f | sort | xargs")}), among=["../lib"])
    assert answers(summary)["with_skill"].split() == [
        f".skills/{name}/SKILL.md" for name in ("big", "greeter", "junk", "twin")
    ]
    warnings = "\n".join(summary.warnings)
    assert f"only the SKILL.md of the neighbour {tmp_path}/lib/big" in warnings and "vast is left out" in warnings
    assert f"named twin. Trials get the one in {tmp_path}/lib/a/twin" in warnings and "torn/.claude-plugin" in warnings


@pytest.mark.parametrize(("source", "said"), [("../none*", "does not exist"), ("evals", "no SKILL.md"), (" ", "blank")])
def test_a_source_without_skills_is_refused(tmp_path, run_shell, source, said):
    with pytest.raises(SkilltrialError, match=said):
        run_shell(make_skill(tmp_path), among=[source])


def test_resume_regrade_and_reuse_follow_the_neighbours(tmp_path, run_shell, monkeypatch):
    write(tmp_path, skills("lib/one", "lib/two"))
    skill = make_skill(tmp_path, {"list": case(LIST) | {"should_trigger": False}})
    monkeypatch.chdir(tmp_path / "lib")
    assert run_shell(skill, baseline=True, among=["*"], max_runs=1).state == "stopped"
    monkeypatch.chdir(tmp_path)
    write(tmp_path, skills("lib/three"))
    with pytest.raises(SkilltrialError, match="would now also get three"):
        run_shell(skill, resume=True)
    (tmp_path / "lib/three/SKILL.md").unlink()
    assert answers(run_shell(skill, resume=True))["without_skill"] == "one two"
    assert evalcore.regrade(skill).triggering.neighbours == 2
    reused = [
        run_shell(skill, baseline=True, among=among).agent_runs.reused
        for among in (["lib/two", "lib/one"], ["lib/one"])
    ]
    assert reused == [1, 0]
    compared = evalcore.compare([f"{skill}-workspace/iteration-{number}" for number in (3, 4)])
    assert "other skills differs: 2, then 1" in compared.model_dump_json()


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_skill_that_wins_alone_loses_to_an_installed_one(tmp_path, home, model, engine):
    """The plugin is installed by the agent's own command. Its hook must not run, and its copy must not be offered."""
    ran_hook = tmp_path / "hook-ran"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran_hook}"}]}]}}
    shop = {"name": "shop", "owner": {"name": "x"}, "plugins": [{"name": "desk", "source": "./desk"}]}
    files = {".claude-plugin/marketplace.json": shop, "desk/.claude-plugin/plugin.json": {"name": "desk"}}
    write(
        tmp_path / "shop", {path: json.dumps(data) for path, data in (files | {"desk/hooks/hooks.json": hooks}).items()}
    )
    write(tmp_path / "shop", skills("desk/skills/waver", "desk/skills/greeter"))
    program, own, add = ("claude", ".claude", "install") if engine == "claude_code" else ("codex", ".codex", "add")
    write(home / own, {**skills("skills/mine"), "skills/junk/SKILL.md": b"\xff no frontmatter"})
    for command in (["marketplace", "add", tmp_path / "shop"], [add, "desk@shop"]):
        subprocess.run([program, "plugin", *command], check=True, capture_output=True, stdin=subprocess.DEVNULL)
    waver = "desk:waver" if engine == "claude_code" else "waver"

    def script(request):
        return Say("Done.") if request.tool_results else LoadSkill(waver if "waver" in request.text else "greeter")

    model.script = script
    cases = {"hail": {"input": {"prompt": "Hail me."}, "should_trigger": True}}
    skill = make_skill(tmp_path, cases, engine={"name": engine})
    alone = " ".join(cli("run", skill, env=model.env()).out.split())
    assert "to 100% of the time where it should" in alone and "tested alone" in alone and "--among installed" in alone
    assert "also gets 3 other skills" in cli("run", skill, "--among=installed", "--dry-run", env=model.env()).out
    summary = cli("run", skill, "--among", "installed", "--json", env=model.env()).json
    found = summary["triggering"]
    assert (found["recall"]["value"], found["neighbours"], found["errors"]) == (0, 3, 0)
    assert "among 3 other skills" in summary["conclusion"] and not ran_hook.exists()
    assert any("take no prompt: junk" in each for each in summary["warnings"]) == (engine == "codex")
    assert not any("desk:greeter" in request.text for request in model.requests)
    assert waver in cli("failures", skill, "--json").json["failures"][0]["next_step"]


def test_validate_finds_a_source_that_a_run_would_refuse(tmp_path):
    [error] = evalcore.validate(make_skill(tmp_path, among=["installed", "../gone"])).errors
    assert "among: ../gone does not exist" in error.message
