import subprocess
from pathlib import Path

import pytest

import evalcore
from tests.support.needs import linux_only
from tests.support.shell_engine import GREET, SECRET
from tests.support.suites import SKILL_MD, case, entries, make_skill, write

LIST = "find . -type f -not -path './.git/*' | sort"
DIFF = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-from files\n+patched\n"


def answers(summary):
    return {entry["configuration"]: entry["response"] for entry in entries(summary).values()}


def test_context_is_applied_in_skill_ups_order(tmp_path, run_shell):
    git = {"init": True, "checkout": "topic", "remotes": [{"name": "up", "url": "x y"}], "apply_diff": "evals/a.diff"}
    context = {"repo_fixture": "evals/repo", "files": {"a.txt": "from files\n"}, "git": git}
    prompt = "cat a.txt b.txt c.txt; git branch --show-current; git remote get-url up; git ls-files; echo $COLOUR"
    steps = [{"run": "ls -A > c.txt; echo set-up | tee a.txt > b.txt"}, {"run": "echo $SKILL_UP_VARIANT >> c.txt"}]
    skill = make_skill(
        tmp_path,
        {"a": case(prompt, context=context)},
        files={"evals/repo/a.txt": "fixture\n", "evals/repo/b.txt": "fixture\n", "evals/a.diff": DIFF},
        environment={"type": "none", "env": {"COLOUR": "teal"}, "setup_steps": steps},
    )
    said = answers(run_shell(skill))["with_skill"]
    assert said.split("\n") == ["patched", "fixture", "c.txt", "with_skill", "topic", "x y", "teal"]


def test_a_fixture_keeps_its_history_and_a_missing_branch_is_an_error(tmp_path, run_shell):
    cases = {
        name: case("git log --format=%s", context={"repo_fixture": "evals/repo", "git": {"checkout": name}})
        for name in ("old", "missing")
    }
    skill = make_skill(tmp_path, cases, files={"evals/repo/a": ""})
    commit = "git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m"
    script = f"git init -q && {commit} one && git branch old && {commit} two"
    subprocess.run(script, shell=True, cwd=skill / "evals/repo", check=True)
    found = entries(run_shell(skill))
    assert (found["old/with_skill/1"]["response"], found["missing/with_skill/1"]["error_cause"]) == ("one", "setup")


def test_the_agent_gets_the_skill_and_none_of_the_answers(tmp_path, run_shell):
    files = {"scripts/run.sh": "", "notes/x.md": "", ".git/HEAD": "", "golden.txt": "x", "more/b.yaml": case(LIST)}
    skill = make_skill(
        tmp_path,
        {"a": case(LIST, expect={"golden_file": "golden.txt"})},
        files=files,
        settings={"files": ["evals/cases/a.yaml", "more/b.yaml"]},
        skills=[{"source": "local_path", "path": ".", "exclude": ["notes"]}],
    )
    (skill / "shortcut").symlink_to("evals")
    run_shell(skill, output_dir=skill / "results")
    said = answers(run_shell(skill, cases=["a"]))["with_skill"]
    assert said.split() == ["./.skills/greeter/SKILL.md", "./.skills/greeter/scripts/run.sh"]


def test_the_arms_differ_in_the_tested_skill_alone(tmp_path, run_shell):
    write(tmp_path / "helper", {"SKILL.md": SKILL_MD.replace("greeter", "helper")})
    prompt = f"{LIST}; git status --porcelain; (pwd; env) | grep -ciE 'with(out)?_skill|{tmp_path.name}'"
    skills = [{"path": "../helper"}, {"path": "."}]
    skill = make_skill(tmp_path, {"a": case(prompt, context={"git": {"init": True}})}, skills=skills)
    assert answers(run_shell(skill, baseline=True, one_sentence="echo RULE")) == {
        "with_skill": "./.skills/greeter/SKILL.md\n./.skills/helper/SKILL.md\n0",
        "without_skill": "./.skills/helper/SKILL.md\n0",
        "one_sentence": "./.skills/helper/SKILL.md\n0\nRULE",
    }


def test_an_agent_cannot_write_through_a_fixtures_link(tmp_path, run_shell):
    prompt = "cat out; echo changed > out; readlink in"
    skill = make_skill(
        tmp_path, {"a": case(prompt, context={"repo_fixture": "evals/repo"})}, files={"evals/repo/a": ""}
    )
    (tmp_path / "mine").write_text("mine\n")
    (skill / "evals/repo/out").symlink_to(tmp_path / "mine")
    (skill / "evals/repo/in").symlink_to("a")
    assert answers(run_shell(skill))["with_skill"] == "mine\na"
    assert (tmp_path / "mine").read_text() == "mine\n"


def test_an_edit_during_the_run_does_not_reach_it(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case(f"{GREET}; echo edited >> {tmp_path}/greeter/SKILL.md")})
    assert run_shell(skill, repeats=2).arms["with_skill"].passed == 2


@pytest.mark.parametrize(
    "leaky",
    [
        case(GREET, context={"files": {".skills/greeter/SKILL.md": SKILL_MD}}, expect={"must_contain": ["AHOY"]}),
        case("echo 'load: greeter' >&2; echo AHOY"),
    ],
)
def test_the_lift_is_withheld_when_the_skill_reaches_the_baseline(tmp_path, run_shell, leaky):
    summary = run_shell(make_skill(tmp_path, {"a": leaky}), baseline=True)
    assert summary.lift is None and "the skill could reach those too" in summary.conclusion


@linux_only("file names that are not UTF-8")
def test_artifacts_are_collected_and_no_loose_skill_lies_in_the_store(tmp_path, run_shell):
    prompt = "mkdir -p new/.git; echo x | tee new/SKILL.md new/.git/a.md a.txt $'bad\\xff.md' > .b.md; ln -s a.txt l.md"
    skill = make_skill(tmp_path, {"a": case(prompt, collect_artifacts=["**/*.md"], expect={"files_exist": ["z"]})})
    folder = Path(run_shell(skill).dir)
    collected = folder / "a/with_skill/outputs/workspace"
    files = {str(path.relative_to(collected)) for path in collected.rglob("*") if path.is_file()}
    assert files == {".b.md", "new/SKILL.md.txt", "bad\udcff.md"}
    assert not list(folder.parent.rglob("SKILL.md"))


def test_no_key_is_stored(tmp_path, run_shell, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", token := "token-of-the-users-own-0123")
    prompt = 'env | tee env.txt; env >&2; touch "$MODEL_KEY"; ln -s "$MODEL_KEY" link'
    steps = [{"run": "env > before.txt"}]
    cases = {"a": case(prompt, collect_artifacts=["**"], judge={"type": "script", "script_path": "evals/j.sh"})}
    files = {".env": f"KEY={SECRET}", "evals/j.sh": "env; false"}
    skill = make_skill(tmp_path, cases, files=files, environment={"type": "none", "setup_steps": steps})
    summary = run_shell(skill, formats=["junit"])
    stored = b"".join(bytes(path) + path.read_bytes() for path in Path(summary.dir).parent.rglob("*") if path.is_file())
    assert b"MODEL_KEY=***REDACTED***" in stored
    assert SECRET.encode() not in stored and token.encode() not in stored


def test_regrade_stores_no_key_and_sees_no_change(tmp_path, run_shell):
    files = {".env": SECRET, "evals/repo/.env": SECRET}
    skill = make_skill(tmp_path, {"a": case(GREET, context={"repo_fixture": "evals/repo"})}, files=files)
    run_shell(skill)
    summary = evalcore.regrade(skill)
    assert summary.agent_runs.reused == 1 and "changed" not in "".join(summary.warnings)
    assert not any(SECRET.encode() in path.read_bytes() for path in Path(summary.dir).parent.glob(".blobs/*/*"))


def test_a_fixture_that_holds_the_suite_gives_away_neither_answers_nor_skill(tmp_path, run_shell):
    cases = {"a": case(LIST, context={"repo_fixture": "."}, expect={"golden_file": "gold.txt"})}
    skill = make_skill(tmp_path, cases, files={"gold.txt": "x", "app.py": ""})
    assert answers(run_shell(skill, baseline=True))["without_skill"] == "./app.py"


@linux_only("file names that are not UTF-8")
def test_a_path_that_is_not_utf8(tmp_path, run_shell):
    assert run_shell(make_skill(tmp_path / "caf\udce9", {"a": case(GREET)}), formats=["junit"]).all_is_well
