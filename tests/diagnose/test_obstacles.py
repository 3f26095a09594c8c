"""A failure that the surroundings caused is laid to them, on the real CLIs, and an ordinary one is not."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import evalcore
from evalcore.commands.compare import compare
from evalcore.store.checksum import read_checked
from tests.support import MORE_AGENT_BIN
from tests.support.model_script import Call, LoadSkill, Say, Shell, sequence
from tests.support.suites import SKILL_MD, SKILLTRIAL, case, cli, entries, make_skill

pytestmark = pytest.mark.slow

LOAD = LoadSkill("greeter")
FOLDERS = {"claude_code": ".claude", "codex": ".agents", "opencode": ".opencode", "qwen_code": ".qwen"}
BRANCH = {"SKILL.md": SKILL_MD + "Branch: !`git branch --show-current`\n"}
MANUAL = {
    "SKILL.md": SKILL_MD.replace("name:", "disable-model-invocation: true\nname:"),
    "agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
}
OPTIONS = [{"label": "IT", "description": "Computers"}, {"label": "HR", "description": "People"}]
QUESTION = {"question": "Which queue?", "header": "Queue", "multiSelect": False, "options": OPTIONS}
ASK = {
    "claude_code": Call("AskUserQuestion", {"questions": [QUESTION]}),
    "codex": Call(
        "request_user_input_async", {"questions": [{"title": "Which queue?", "options": ["IT", "HR"]}]}, "functions"
    ),
}
WRITE = Call("Write", {"file_path": ".vscode/settings.json", "content": "{}"})


@pytest.fixture
def run(model, monkeypatch):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{MORE_AGENT_BIN}{os.pathsep}{os.environ['PATH']}")

    def run(skill, engine="claude_code", **options):
        named = {"model": "org/test-1"} if engine in ("opencode", "qwen_code") else {}
        return evalcore.run(skill, evalcore.RunOptions(engine=engine, **named, **options))

    return run


def with_skill(*steps):
    """Without the skill, the agent gives the right answer at once."""
    informed = sequence(LOAD, *steps)
    return lambda request: informed(request) if "greeter" in request.skills else Say("AHOY")


def failures(skill):
    return {each.case_id: each for each in evalcore.read_failures(skill).failures}


def test_a_failed_load_has_triggered_and_names_its_command(tmp_path, model, run):
    model.script = sequence(LOAD, Say("It did not load."))
    cases = {
        "task": case(),
        "slash": case("/greeter me"),
        "wanted": case("Say hello.", should_trigger=True),
        "unwanted": case("Add 1 and 1.", should_trigger=False),
    }
    skill = make_skill(tmp_path, cases, files=BRANCH)
    summary = run(skill)

    assert (summary.triggering.recall.value, summary.triggering.false_trigger_rate.value) == (1, 1)
    assert "its name and description" not in " ".join(summary.warnings)
    assert "A load that failed counts" in summary.conclusion
    [note] = evalcore.read_failures(skill).notes
    assert note.startswith("In 1 trial that passed") and "git branch --show-current" in note
    found = failures(skill)
    causes = {key: each.cause for key, each in found.items()}
    assert causes == {"task": "load_failed", "slash": "load_failed", "unwanted": "false_trigger"}
    for failure in (found["task"], found["slash"]):
        assert "git branch --show-current" in failure.evidence and "not a git repository" in failure.evidence
        assert "git: {init: true} under context" in failure.next_step

    mended = make_skill(tmp_path / "mended", {"task": case() | {"context": {"git": {"init": True}}}}, files=BRANCH)
    assert run(mended).arms["with_skill"].skill_loaded == 1


@pytest.mark.parametrize(
    ("engine", "call"), [("claude_code", "/greeter"), ("codex", "$greeter"), ("qwen_code", "/greeter")]
)
def test_a_skill_that_only_a_user_can_call(tmp_path, model, run, engine, call):
    cases = {"plain": case(), "named": case(f"{call} me")}
    skill = make_skill(tmp_path, cases, files=MANUAL)
    assert "its name and description" not in " ".join(run(skill, engine).warnings)
    found = failures(skill)
    assert (found["plain"].cause, found["named"].cause) == ("manual_only", "wrong_result")
    assert f"Start the case's prompt with {call}," in found["plain"].next_step


@pytest.mark.parametrize("engine", FOLDERS)
def test_a_package_that_the_skills_script_lacks(tmp_path, model, run, engine):
    model.script = with_skill(Shell(f"python3 {FOLDERS[engine]}/skills/greeter/scripts/hail.py"), Say("It failed."))
    skill = make_skill(tmp_path, files={"scripts/hail.py": "import hailer\n"})
    run(skill, engine)
    [failure] = failures(skill).values()
    assert failure.cause == "missing_dependency" and "No module named 'hailer'" in failure.evidence
    assert "under environment in the suite: packages: {pip: [hailer]}" in failure.next_step


def test_the_cause_stands_beside_the_lift_everywhere_and_in_earlier_runs(tmp_path, model, run):
    model.script = with_skill(Shell("""node -e 'require("hailer/cli")'"""), Say("It failed."))
    skill = make_skill(tmp_path, files={"SKILL.md": SKILL_MD + "Use hailer.\n"})
    summary = run(skill, baseline=True, formats=("html",))

    assert (summary.lift.value, summary.lift.rests_on_obstacles) == (-1, ("missing_dependency",))
    assert [arm.obstacles for arm in summary.arms.values()] == [{"missing_dependency": 1}, {}]
    said = "The test setup may have decided this result."
    assert (
        said in summary.conclusion
        and "1 of 1 trial with the skill, 0 of 1 trial without the skill" in summary.conclusion
    )
    assert said in Path(summary.dir, "benchmark.md").read_text()
    page = Path(summary.dir, "report.html").read_text()
    assert "This rests on faults in the test" in page and "{npm: [hailer]}" in page
    assert entries(summary)["hello/with_skill/1"]["obstacle"]["cause"] == "missing_dependency"
    assert "A package or program was missing (missing_dependency: 1 case)" in cli("failures", skill).out

    model.script = with_skill(Say("AHOY"))
    [contrast] = compare([summary.dir, run(skill).dir]).comparisons
    assert contrast.conclusion.startswith("The test setup may have decided")

    file = Path(summary.dir, "hello/with_skill/trial.json")
    record = json.loads(read_checked(file))
    del record["evidence"]["obstacles"]
    record.pop("checksum", None)
    file.write_text(json.dumps(record))
    assert evalcore.read_failures(skill, summary.run_id).causes == {"missing_dependency": 1}


def test_a_held_out_case_shows_only_its_cause(tmp_path, model, run):
    model.script = with_skill(Say("Which secret queue?"))
    summary = run(make_skill(tmp_path, {"hidden": case() | {"holdout": True}}))
    assert summary.holdout.arms["with_skill"].obstacles == {"asked_user": 1}
    assert "secret" not in summary.model_dump_json()


def test_a_denied_write_on_the_host(tmp_path, model, run):
    model.script = with_skill(WRITE, Shell("echo {} > settings.json"), Say("I put it elsewhere."))
    skill = make_skill(tmp_path, {"hello": case(expect={"files_exist": [".vscode/settings.json"]})})
    assert run(skill).arms["with_skill"].obstacles == {"tool_denied": 1}
    [failure] = failures(skill).values()
    assert failure.cause == "tool_denied" and "environment.type: sandbox" in failure.next_step
    assert ".vscode/settings.json" in failure.evidence and "has been denied" in failure.evidence


def test_the_sandbox_lets_that_write_through_and_still_takes_questions(tmp_path, model, run, bubblewrap):
    rules = {".claude/settings.json": json.dumps({"permissions": {"ask": ["Bash(touch:*)"]}})}
    model.script = with_skill(WRITE, Shell("touch asks-first"), ASK["claude_code"], Say("Done."))
    turns = [{"role": "user", "content": text} for text in ("Greet me.", "IT")]
    keys = {
        "input": {"turns": turns},
        "context": {"files": rules},
        "expect": {"files_exist": [".vscode/settings.json"]},
    }
    summary = run(make_skill(tmp_path, {"hello": keys}, environment={"type": "sandbox"}))
    entry = entries(summary)["hello/with_skill/1"]
    assert entry["status"] == "PASS" and entry["turn_results"][0]["response"].startswith("Which queue?")


def test_a_confined_agent_takes_questions_and_keeps_its_file_guard(tmp_path, model, run, agents_sandbox):
    outside = Call("Read", {"file_path": str(tmp_path / "greeter/SKILL.md")})
    model.script = with_skill(outside, ASK["claude_code"], Say("AHOY"))
    turns = {"input": {"turns": [{"role": "user", "content": text} for text in ("Greet me.", "IT")]}}
    entry = entries(run(make_skill(tmp_path, {"hello": case() | turns}, environment={"type": "confined"})))
    assert [turn["response"][:12] for turn in entry["hello/with_skill/1"]["turn_results"]] == ["Which queue?", "AHOY"]
    assert "is outside the folders" in model.requests[-1].text


def test_a_baseline_that_lacked_a_package_is_run_again(tmp_path, model, run):
    model.script = sequence(Shell("python3 -c 'import hailer'"), Say("I cannot import hailer."))
    skill = make_skill(tmp_path)
    assert run(skill, baseline=True).arms["without_skill"].obstacles == {"missing_dependency": 1}
    assert run(skill, baseline=True).agent_runs.reused == 0


@pytest.mark.parametrize(
    ("engine", "files"),
    [
        ("codex", {}),
        ("claude_code", {".claude/settings.json": json.dumps({"permissions": {"deny": ["Bash(mkdir:*)"]}})}),
    ],
)
def test_a_denied_command(tmp_path, model, run, engine, files):
    model.script = with_skill(Shell("mkdir .agents/notes"), Say("No luck."))
    skill = make_skill(tmp_path, {"hello": case() | {"context": {"files": files}}})
    run(skill, engine)
    assert failures(skill)["hello"].cause == "tool_denied"


def test_a_slow_command_that_codex_denied(tmp_path, model, run):
    model.script = with_skill(Shell("sleep 0.6; mkdir .agents/notes"), Say("No luck."))
    run(skill := make_skill(tmp_path), "codex")
    assert failures(skill)["hello"].cause == "tool_denied"


@pytest.mark.usefixtures("run", "bubblewrap")
@pytest.mark.parametrize(("tries", "cause"), [(1, "tool_denied"), (2, "wrong_result")])
@pytest.mark.parametrize(("engine", "kind"), [("codex", "none"), ("codex", "confined"), ("claude_code", "confined")])
def test_a_command_for_which_the_agents_sandbox_did_not_start(tmp_path, model, engine, kind, tries, cause):
    # This is how bubblewrap fails if a mount goes away while it starts. Codex has another if `--help` fails too.
    said = "bwrap: Can't bind mount / on /: Unable to apply mount flags"
    real, stand_in, switch = shutil.copy(shutil.which("bwrap"), tmp_path), tmp_path / "stand-in", tmp_path / "switch"
    fail = f'[ "$1" != --help ] && [ -s {switch} ] && echo "{said}" >&2 && exit 1'
    stand_in.write_text(f'#!/bin/sh\n{fail}\nexec {real} "$@"\n')
    stand_in.chmod(0o755)

    def script(request):
        switch.write_text("fail" if len(request.tool_results) == 1 else "")
        return sequence(LOAD, *[Shell("echo one > a.txt")] * tries, Say("Hello."))(request)

    model.script = script
    skill = make_skill(tmp_path, environment={"type": kind}, engine={"name": engine})
    # Claude Code does not look for bubblewrap on PATH.
    cli("run", skill, command=[real, "--dev-bind", "/", "/", "--bind", stand_in, shutil.which("bwrap"), *SKILLTRIAL])
    assert said in model.requests[-1].tool_results[1]
    failure = failures(skill)["hello"]
    assert failure.cause == cause
    assert (said in failure.evidence and "Run the case again" in failure.next_step) == (cause == "tool_denied")


@pytest.mark.parametrize("engine", ASK)
def test_a_question_that_nobody_answers(tmp_path, model, run, engine):
    model.script = with_skill(ASK[engine], Say("I will wait."))
    skill = make_skill(tmp_path)
    assert "harm" not in run(skill, engine, baseline=True).conclusion
    [failure] = failures(skill).values()
    assert failure.cause == "asked_user" and "Which queue?" in failure.evidence
    assert "input.turns" in failure.next_step and "user_simulator" in failure.next_step


@pytest.mark.parametrize("engine", ASK)
@pytest.mark.parametrize("simulated", [False, True], ids=["next turn", "simulated user"])
def test_a_question_put_by_the_tool_is_answered(tmp_path, model, run, engine, simulated):
    def script(request):
        if request.model == "user":
            if "AHOY" in request.text.partition('"conversation"')[2]:
                return Say('{"action": "stop"}')
            return Say(json.dumps({"action": "reply", "message": "Take IT." if "- HR" in request.text else "What?"}))
        return Say("AHOY") if "Take IT." in request.text else sequence(ASK[engine], Say("I will wait."))(request)

    model.script = script
    turns = {"input": {"turns": [{"role": "user", "content": text} for text in ("Greet me.", "Take IT.")]}}
    keys = {"user_simulator": {"scenario": "You work in IT."}} if simulated else turns
    user = {"provider": "openai", "protocol": "openai", "model": "user"}
    entry = entries(run(make_skill(tmp_path, {"hello": case() | keys}, user_simulator=user), engine))[
        "hello/with_skill/1"
    ]
    first, second = entry["turn_results"]
    assert first["response"].startswith("Which queue?\n- IT") and second["content"] == "Take IT."
    assert entry["status"] == "PASS"
    if engine == "claude_code":
        assert "AskUserQuestion" in [tool["name"] for tool in model.requests[0].body["tools"]]
        assert "I will wait" not in first["response"]


def test_the_advice_for_a_load_that_needs_a_commit_mends_it(tmp_path, model, run):
    model.script = sequence(LOAD, Say("Hello."))
    cases, files = {"a": case() | {"context": {"git": {"init": True}}}}, {"SKILL.md": SKILL_MD + "!`git log -1`\n"}
    run(skill := make_skill(tmp_path, cases, files=files))
    steps = [{"run": re.search(r'run: "(.*?)"', failures(skill)["a"].next_step)[1]}]
    mended = make_skill(tmp_path / "mended", cases, files=files, environment={"type": "none", "setup_steps": steps})
    assert run(mended).arms["with_skill"].skill_loaded == 1


def test_a_key_that_was_copied_with_its_dots_is_not_ignored(tmp_path):
    skill = make_skill(tmp_path, {"a": case() | {"context.git": {"init": True}}})
    [error] = evalcore.validate(skill).errors
    assert "as in context: {git: ...}." in error.message


def test_a_script_that_lacks_a_package_is_told_from_one_with_a_slip(tmp_path, model, run):
    hail, slip = (f".claude/skills/greeter/scripts/{name}" for name in ("hail.py", "slip.sh"))
    steps = {
        "by-hand": [LOAD, Shell(f"python3 {hail}"), Shell("echo a > out.csv"), Say("I wrote a CSV instead.")],
        "second-try": [LOAD, Shell(f"python3 {hail} loud"), Shell(f"python3 {hail} a b"), Say("Hello.")],
        "slip": [LOAD, Shell(f"sh {slip}"), Say("It failed.")],
        "unwanted": [Say("3")],
    }
    model.script = lambda request: sequence(*steps[request.prompt.strip()])(request)
    cases = {name: case(name) for name in steps} | {"unwanted": case("unwanted") | {"should_trigger": False}}
    files = {"scripts/hail.py": "import sys\nif len(sys.argv) < 3: import hailer\n", "scripts/slip.sh": "loud = 1\n"}
    run(skill := make_skill(tmp_path, cases, files=files))
    found = failures(skill)
    causes = ["missing_dependency", "wrong_result", "script_failed", "wrong_result"]
    assert [found[name].cause for name in steps] == causes
    assert found["unwanted"].next_step.startswith("The skill stayed out, as this case wants")


def test_an_ordinary_failure_is_still_a_wrong_result(tmp_path, model, run):
    steps = {
        "slip": [Shell("ls nowhere; frobnicate"), Say("Hello.")],
        "got-round": [Shell("hailer"), Shell("python3 -c 'print(1)'"), Say("Hello.")],
        "polite": [Say("Hello. Is there anything else I can do for you?")],
        "program": [Shell("hailer --loud | tail"), Shell("ls /usr/bin | head"), Say("Hello.")],
    }
    model.script = lambda request: sequence(LOAD, *steps[request.prompt.strip()])(request)
    skill = make_skill(tmp_path, {name: case(name) for name in steps}, files={"SKILL.md": SKILL_MD + "Run hailer.\n"})
    run(skill)
    found = failures(skill)
    assert {key: each.cause for key, each in found.items()} == dict.fromkeys(steps, "wrong_result") | {
        "program": "missing_dependency"
    }
    assert "command_mocks: [{name: hailer," in found["program"].next_step
