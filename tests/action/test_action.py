"""The action's inputs, outputs, annotations and summary."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

import evalcore
from tests.action.runner import ACTION, KEY, ROOT, STEPS, engine, step
from tests.support import REAL_HOME
from tests.support.environments import pinned_tool
from tests.support.model_script import Say, sequence
from tests.support.suites import case, make_skill

EXAMPLE = ROOT / "examples/github-action/skills.yml"


@pytest.mark.needs("package index")
def test_it_installs_its_own_checkout_and_a_passing_suite_runs_there(tmp_path, monkeypatch):
    make_skill(tmp_path / "my skills", {"hello": case("result['final_message'] = 'AHOY'")}, engine=engine())
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(REAL_HOME))
        installed = step("Install skilltrial", tmp_path)
    assert installed.code == 0, installed.log
    ran = step("Run the suite", tmp_path, {"skill-target": "my skills/greeter"}, installed.outputs["python"])
    assert ran.code == 0, ran.log
    assert ran.outputs == {"exit-code": "0", "report-dir": str(tmp_path / "skill-up-workspace")}
    assert {"report.json", "report.xml"} <= set(os.listdir(tmp_path / "skill-up-workspace/iteration-1"))
    assert "| hello |" in ran.summary
    assert [line.split()[0] for line in ran.commands] == ["::notice"]


@pytest.mark.slow
def test_failures_are_annotated_and_no_text_becomes_a_command_or_markup(tmp_path):
    said = "100%\\n::add-mask::x\\r##[error]y <img src=x> | z"
    look = f"""
import psutil
assert os.environ["AGENT_KEY"] == {KEY[:5]!r} + {KEY[5:]!r}
assert [name for name, value in os.environ.items() if os.environ["AGENT_KEY"] in value] == ["AGENT_KEY"]
assert not any(os.environ["AGENT_KEY"] in " ".join(each.cmdline()) for each in psutil.Process().parents()[:3])
assert "GITHUB_ENV" not in os.environ and given["model"] == "m; touch ran"
result["final_message"] = "{said} " + os.environ["AGENT_KEY"]
"""
    cases = {"loud": case(look), "hidden-one": case("pass", holdout=True, expect={"must_contain": ["UNSEEN"]})}
    make_skill(tmp_path, cases, engine=engine(env={"AGENT_KEY": "${api_key}"}))
    inputs = {"skill-target": "greeter", "api-key": KEY, "model": "m; touch ran", "skill-up-version": "0.7.0"}
    ran = step("Run the suite", tmp_path, inputs | {"skill-up-command": "skilltrial run --output-dir 'my runs'"})
    assert (ran.code, ran.outputs) == (1, {"exit-code": "1", "report-dir": str(tmp_path / "my runs")})
    mask, idle, failure, held_out, notice = ran.commands
    assert mask == f"::add-mask::{KEY}"
    assert idle.startswith("::warning::skill-up-version has no effect")
    assert failure.startswith("::error title=loud failed on mine,file=greeter/evals/cases/loud.yaml::expected")
    assert "100%25" in failure
    assert held_out.startswith("::error title=Held-out") and notice.startswith("::notice")
    assert r"\<img src=x\> \| z" in ran.summary
    assert ran.log.count(KEY) == 1 and KEY not in ran.summary
    assert not re.search("UNSEEN|hidden-one", "\n".join([*ran.commands, ran.summary]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"skill-up-command": "rm -r ."}, "must begin with"),
        ({"parallelism": "many"}, "--parallelism"),
        ({"skill-target": "no\n::warning::such"}, "%0A::warning::such"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_one_error_and_status_2(tmp_path, inputs, words):
    make_skill(tmp_path, engine=engine())
    ran = step("Run the suite", tmp_path, {"skill-target": "greeter"} | inputs)
    [error] = ran.commands
    assert error.startswith("::error title=skilltrial could not run") and words in error
    assert (ran.code, ran.outputs["exit-code"]) == (2, "2")
    assert all(line.startswith("    ") for line in ran.summary.splitlines()[2:])


def test_the_agent_is_installed_by_shell_text_that_may_fail(tmp_path):
    ran = step(
        "Run agent-install-command", tmp_path, {"agent-install-command": "echo 'a \"b\"' > made\nfalse\ntouch late"}
    )
    assert (ran.code, (tmp_path / "made").read_text(), (tmp_path / "late").exists()) == (1, 'a "b"\n', False)


def test_inputs_reach_the_shell_only_through_the_environment():
    assert not any("${{" in each["run"] for each in STEPS.values())
    passed = {text.strip("${} ") for each in STEPS.values() for text in each["env"].values()}
    assert {f"inputs.{name}" for name in ACTION["inputs"]} <= passed


@pytest.mark.needs("actionlint")
def test_actionlint_accepts_the_action_and_the_example(tmp_path):
    program = pinned_tool("actionlint")
    # actionlint reads an action's inputs and outputs where a workflow uses it, and steps only in a workflow.
    example = EXAMPLE.read_text().replace("OWNER/skilltrial@main", "./")
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: about["value"] for name, about in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})
    (tmp_path / ".git").mkdir()
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (workflows / "steps.yml").write_text(steps)

    def lint(text):
        (workflows / "example.yml").write_text(text)
        return subprocess.run([program], cwd=tmp_path, capture_output=True, text=True)

    done = lint(example)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skill-tagret" in lint(example.replace("skill-target", "skill-tagret")).stdout


def test_the_endpoint_and_the_key_reach_a_real_agent(tmp_path, model):
    model.script = sequence(Say("AHOY"))
    make_skill(tmp_path, engine={"name": "claude_code"})
    inputs = {"skill-target": "greeter", "engine": "codex", "provider": "acme", "model": "m1", "api-key": KEY}
    ran = step("Run the suite", tmp_path, inputs | {"base-url": f"{model.url}/v1"})
    assert ran.code == 0, ran.log
    assert "greeter on codex" in ran.summary and "using the key from --api-key" in ran.log


@pytest.mark.slow
def test_a_resumed_run_is_reported(tmp_path):
    skill = make_skill(tmp_path, {name: case(f"pass  # {name}") for name in "ab"}, engine=engine())
    evalcore.run(skill, evalcore.RunOptions(max_runs=1, output_dir=tmp_path / "skill-up-workspace"))
    ran = step("Run the suite", tmp_path, {"skill-target": "greeter", "skill-up-command": "skilltrial run --resume"})
    assert "| b |" in ran.summary


@pytest.mark.slow
def test_a_model_in_the_command_takes_the_place_of_the_input(tmp_path):
    make_skill(tmp_path, {"hello": case("result['final_message'] = 'AHOY'")}, engine=engine())
    inputs = {"skill-target": "greeter", "model": "m1", "skill-up-command": "skilltrial run --model m2"}
    [title] = re.findall(r"(?m)^# .*", step("Run the suite", tmp_path, inputs).summary)
    assert "m2" in title
