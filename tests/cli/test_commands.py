import subprocess
import sys

import pytest

import evalcore
from tests.support.suites import SKILL_MD, case, cli, make_skill, write


def test_version_and_help_load_no_heavy_library():
    assert cli("--version").out == f"skilltrial {evalcore.__version__}\n"
    probe = "import sys, evalcore.cli; print({'pydantic', 'rich', 'anyio', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_every_public_name_resolves():
    assert all(getattr(evalcore, name) for name in dir(evalcore))


@pytest.mark.needs("agent")
def test_init_writes_a_valid_suite_and_never_overwrites(tmp_path):
    write(tmp_path / "greeter", {"SKILL.md": SKILL_MD})
    assert cli("init", tmp_path / "greeter", "--json").json["engine"] == "claude_code"
    assert "parallelism: 4" in (tmp_path / "greeter/evals/eval.yaml").read_text()
    assert cli("validate", tmp_path / "greeter").code == 0
    assert cli("list-cases", tmp_path / "greeter", "--json").json["cases"][0]["id"] == "first-case"
    again = cli("init", tmp_path / "greeter")
    assert again.code == 2 and "exists already" in again.err


@pytest.mark.slow
def test_validate_names_file_and_line_and_runs_nothing(tmp_path):
    steps = [{"run": f"touch {tmp_path}/ran"}]
    broken = {"a": "input: {prompt: Hi}\nexpect: {must_contian: [a]}"}
    skill = make_skill(tmp_path, broken, environment={"type": "none", "setup_steps": steps})
    ran = cli("validate", cwd=skill)
    assert ran.code == 1 and 'evals/cases/a.yaml:2: error: Unknown key "must_contian"' in ran.out
    assert cli("validate", skill, "--json").json["errors"][0].keys() >= {"file", "line", "message"}
    assert not (tmp_path / "ran").exists()


def test_doctor_says_what_is_missing(model):
    parts = {part["name"]: part for part in cli("doctor", "--json", env={"OPENAI_API_KEY": "sk-x"}).json["engines"]}
    assert (parts["codex"]["ready"], parts["claude_code"]["ready"]) == (True, False)
    assert "ANTHROPIC_API_KEY" in parts["claude_code"]["detail"] and model.requests == []


REGEX = {"type": "rule_based", "success": [{"output_matches": {"all": ["("]}}]}


@pytest.mark.parametrize(
    ("suite", "flags", "said"),
    [
        ({"cases": {"a": case(), "b": case(judge=REGEX)}}, [], "not a valid regular expression"),
        ({"cases": {"a": case(), "b": case(context={"repo_fixture": "gone"})}}, [], 'no folder "gone"'),
        ({"environment": {"type": "opensandbox"}}, [], "--runtime"),
        ({"engine": {"name": "claude_code", "version": "1.0.0"}}, [], "asks for claude_code 1.0.0"),
        ({"engine": {"name": "codex", "model": {"name": "${NO_SUCH_MODEL}"}}}, [], "NO_SUCH_MODEL"),
        ({"skills": []}, ["--baseline"], "installs no skill"),
        ({}, ["--engine", "codex", "--max-cost", "1"], "reports no cost"),
        ({}, ["--engine", "codexx"], 'Did you mean "codex"'),
        ({}, ["--repeats", "0"], "--repeats"),
        ({}, ["--format", "pdf"], "junit"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_any_agent_starts(tmp_path, model, suite, flags, said):
    ran = cli("run", make_skill(tmp_path, **suite), *flags, "--json", env=model.env())
    assert ran.code == 2 and said in ran.err and said in ran.json["error"]
    assert model.requests == [] and not (tmp_path / "greeter-workspace").exists()


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_missing_cli_is_named(tmp_path, model, engine):
    ran = cli("run", make_skill(tmp_path), "--engine", engine, env={**model.env(), "PATH": str(tmp_path)})
    assert ran.code == 2 and "npm install" in ran.err


def test_a_rule_on_another_engines_tool_is_named_before_the_run(tmp_path, model):
    skill = make_skill(
        tmp_path, {"a": case(judge={"type": "rule_based", "failure": [{"tool_called": {"name": "Bash"}}]})}
    )
    assert "Bash, which codex never calls" in cli("run", skill, "--engine", "codex", "--dry-run", env=model.env()).err
