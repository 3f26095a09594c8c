"""An agent has only the skill's text to go by, so each call, name and example in it is put to the real thing."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.bundled.skill_text import PAGES, TOOLS, calls_in, fenced
from tests.jobs.support import shell_everywhere  # noqa: F401
from tests.observation.conftest import strace  # noqa: F401
from tests.server.support import call, over_stdio
from tests.support import REPOSITORY
from tests.support.model_server import LoadSkill, Say, Shell
from tests.support.suites import cli, write

RECIPES = ("improve.md", "triggering.md", "shorten.md", "compare.md", "reviews.md", "ci.md")
# Bash reads this before it would run the prompt, so it plays an agent that follows the example's skill.
_AGENT = r"""
asked=$BASH_EXECUTION_STRING skill=.skills/branch-names/SKILL.md kind=feature
[[ $asked =~ [Tt]icket\ ([0-9]+) && $asked != *commit* ]] || { echo 'Run git branch.'; exit; }
[[ $asked == *bug* ]] && kind=bug
if [[ -e $skill ]] && { [[ $asked == *branch* ]] || grep -q 'on a ticket' $skill; }; then
  echo 'load: branch-names' >&2
  prefix=$(sed -n "s/.*for a $kind is .\([a-z]*\).*/\1/p" $skill)
fi
echo "${prefix:-$kind}/${BASH_REMATCH[1]}-csv"; exit
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def work(tmp_path, home):
    """The pages' example skill, in a repository whose last commit gave it its rule, with one installed neighbour."""
    work = tmp_path / "work"
    skill = shutil.copytree(REPOSITORY / "examples/branch-names", work / "branch-names")
    suite = yaml.safe_load((skill / "evals/eval.yaml").read_text())
    suite |= {"engine": {"name": "shell"}, "environment": {"type": "none", "env": {"BASH_ENV": str(work / "agent")}}}
    write(work, {"agent": _AGENT, "branch-names/evals/eval.yaml": suite})
    write(home, {".agents/skills/commits/SKILL.md": "---\nname: commits\ndescription: Words commit messages.\n---\nHi"})
    text = (skill / "SKILL.md").read_text().replace("A branch name is", "# Form\n\nA branch name is")
    git(work, "init")
    for version in (text.replace("story/", "topic/"), text):
        write(skill, {"SKILL.md": version})
        git(work, "add", "-A")
        git(work, "commit", "-m", "A version")
    return work


async def follow(page, work, **env):
    """The last reply of each tool. Asking Claude Code what it lists, and reading real prompts, have their own tests."""
    replies = {}
    async with over_stdio(**env) as client:
        for tool, arguments in calls_in(page, work):
            if tool in ("check_library", "read_usage") or "from_usage" in arguments:
                continue
            skill = arguments.pop("skill")
            if "draft" in arguments:
                await call(client, tool, skill, **arguments)
                # The page says to repeat this call in earnest. Its package would need an index.
                arguments.update(draft=arguments["draft"] | {"environment": {}}, engine="claude_code", dry_run=False)
            reply = await call(client, tool, skill, **arguments)
            while reply.get("state") == "running":
                reply = await call(client, "wait", skill)
            assert reply.get("state") != "stopped" and not reply.get("errors"), (tool, reply)
            replies[tool] = reply
    return replies


def test_the_skill_routes_to_every_page_and_each_recipe_ends_with_the_page():
    assert set(re.findall(r"\(references/(.*?)\)", PAGES["SKILL.md"])) == PAGES.keys() - {"SKILL.md"}
    assert [name for name in RECIPES if "`page`" not in PAGES[name][-400:]] == []


@pytest.mark.parametrize("page", [*RECIPES, "cases.md"])
def test_each_call_fits_its_tools_schema(page):
    calls = calls_in(page)
    assert calls
    for tool, arguments in calls:
        jsonschema.validate(arguments, TOOLS[tool]["inputSchema"] | {"additionalProperties": False})


def test_each_name_in_the_prose_is_in_a_schema():
    schemas = [*TOOLS.values(), *(json.loads(file.read_text()) for file in REPOSITORY.glob("docs/schema/*.json"))]
    known = set(re.findall(r'"(\w+)"', json.dumps(schemas)))
    # Values that the schemas leave open, and names that belong to other programs.
    known |= {"with_skill", "without_skill", "claude_code", "env_vars", "pull_request_target", "installed"}
    known |= {"codex", "opencode", "gh", "kubectl", "curl", "uv", "openai", "uses", "skilltrial", "ablate"}
    named = {name for text in PAGES.values() for name in re.findall(r"`([a-z][a-z_.]*?)(?:: [^`]*)?`", text)}
    named = {name for name in named if not name.endswith((".toml", ".html", ".xml", ".txt", ".json"))}
    assert {part for name in named for part in name.split(".")} - known == set()


@pytest.mark.slow
def test_every_command_and_flag_in_the_table_exists():
    uses = re.findall(r"`skilltrial ([a-z-]+)([^`]*)`", PAGES["commands.md"])
    assert len(uses) > 10 and all(f"`{tool}`" in PAGES["commands.md"] for tool in TOOLS)
    for command, rest in uses:
        manual = cli(command, "--help")
        assert manual.code == 0, command
        assert set(re.findall(r"--[a-z-]+", rest)) <= set(re.findall(r"--[a-z-]+", manual.out)), command


@pytest.mark.slow
def test_the_cases_and_settings_that_it_teaches_make_a_valid_suite(work):
    files = {}
    for block in (*fenced("yaml", "cases.md"), *fenced("yaml", "triggering.md")):
        keys = yaml.safe_load(block)
        path = block.split()[1] if block.startswith("#") else f"evals/cases/{keys['id']}.yaml"
        files[path] = files.get(path, {}) | keys
    write(work / "branch-names", files)
    result = cli("validate", work / "branch-names", "--json").json
    assert (result["errors"], result["warnings"], result["cases"]) == ([], [], 9)


@pytest.mark.anyio
@pytest.mark.slow
async def test_improving_ends_better_than_the_start_and_than_no_skill(work):
    replies = await follow("improve.md", work)
    last = replies["run_case"]
    assert replies["apply_patch"]["applied"] and last["fixed"] == ["bug"] and last["lift"]["low"] > 0
    assert last["page"].endswith(".html") and replies["apply_patch"]["page"].endswith(".html")
    assert (await follow("cases.md", work))["apply_patch"]["kind"] == "checks"


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_miss_is_found_among_the_installed_skills_and_fixed(work):
    replies = await follow("triggering.md", work)
    triggering = replies["run_case"]["triggering"]
    assert (triggering["recall"]["value"], triggering["neighbours"]) == (0, 1)
    assert replies["apply_patch"]["fixed"] == ["trigger-start-work"] and replies["apply_patch"]["applied"]


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_cut_is_kept_and_compared_with_the_start(work):
    replies = await follow("shorten.md", work)
    cut = replies["apply_patch"]
    assert cut["applied"] and cut["size"]["after"] < cut["size"]["before"]
    assert replies["run_case"]["lift_over_previous"]["value"] == 0


@pytest.mark.anyio
@pytest.mark.slow
async def test_versions_and_models_are_compared(work):
    last = (await follow("compare.md", work))["run_case"]
    assert [run["model"] for run in last["runs"]] == ["opus", "haiku"] and last["page"].endswith(".html")
    assert [(each["model"], each["reference"]) for each in last["model_differences"]] == [("haiku", "opus")]


@pytest.mark.anyio
@pytest.mark.slow
async def test_the_run_for_ci_passes_although_a_case_failed_before_too(work):
    assert (await follow("ci.md", work))["run_case"]["regression"]["passed"]


def name_a_branch(request):
    steps = [LoadSkill("branch-names")] if "branch-names" in request.skills else []
    steps += [Shell("gh issue view 58")] if "issue 58" in request.prompt else []
    number = re.search(r"\d+", request.prompt.partition("Name a branch story")[0])[0]
    return [*steps, Say(f"story/{number}-csv-login")][len(request.tool_results)]


@pytest.mark.anyio
@pytest.mark.usefixtures("bubblewrap", "strace")
async def test_a_review_is_drafted_run_read_and_assessed(work, model):
    model.script = name_a_branch
    replies = await follow("reviews.md", work, PATH=os.environ["PATH"], **model.env())
    review = replies["review_skill"]
    assert (review["verdict"], review["dimensions"]["quality"]) == ("situational", 5), review
    assert "story/412-csv" in replies["read_trial"]["text"]
    assert "as readable without the skill" in Path(review["page"]).read_text()


def test_the_workflow_gives_the_action_only_inputs_that_it_has():
    workflow, _ = fenced("yaml", "ci.md")
    (step,) = [step for step in yaml.safe_load(workflow)["jobs"]["trial"]["steps"] if step.get("id") == "trial"]
    assert set(step["with"]) <= set(yaml.safe_load((REPOSITORY / "action.yml").read_text())["inputs"])


@pytest.mark.parametrize(
    ("event", "tested"), [("pull_request", ["b", "new"]), ("workflow_dispatch", ["a", "b", "new"])]
)
def test_the_workflow_for_several_skills_finds_those_that_changed(tmp_path, event, tested):
    git(tmp_path, "init", "-q")
    write(tmp_path / "skills", {"a/evals/eval.yaml": "", "b/evals/eval.yaml": ""})
    git(tmp_path, "add", "-A")
    git(tmp_path, "commit", "-qm", "Change")
    write(tmp_path / "skills", {"b/SKILL.md": "", "new/evals/eval.yaml": "", "no-suite/SKILL.md": ""})
    git(tmp_path, "add", "-A")
    git(tmp_path, "commit", "-qm", "Change")
    step = yaml.safe_load(fenced("yaml", "ci.md")[1])["jobs"]["changed"]["steps"][-1]
    env = {**os.environ, "GITHUB_EVENT_NAME": event, "GITHUB_OUTPUT": str(tmp_path / "output")}
    subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path / step["working-directory"], env=env, check=True)
    assert (tmp_path / "output").read_text() == f"skills={json.dumps(tested)}\n"
