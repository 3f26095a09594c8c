import pytest

import evalcore
from tests.plugins import desk
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.suites import SKILL_MD, case, make_skill

CLOSED = {"type": "sandbox"}


def warnings_of(parent, body="", files=(), cases=None, environment=CLOSED, **entry):
    skill = make_skill(
        parent, cases, files={"SKILL.md": SKILL_MD + body, **dict(files)}, environment=environment, **entry
    )
    return [each for each in evalcore.validate(skill).warnings if "no fault of the skill" in each.message]


@pytest.mark.parametrize(
    ("body", "files", "place", "said"),
    [
        ("List them with `gh issue list`, then `gh pr list`.", {}, "SKILL.md:6", "add gh to command_mocks"),
        ("```bash\ncat a | kubectl apply -f -\n```", {}, "SKILL.md:7", "add kubectl to command_mocks"),
        ("```\n$ aws s3 ls\n```", {}, "SKILL.md:7", "add aws to command_mocks"),
        ("Do not guess. Ask `az account show`.", {}, "SKILL.md:6", "add az to command_mocks"),
        ("", {"README.md": "`aws s3 ls`", "references/a.md": "`gh pr list`"}, "a.md:1", "add gh to command_mocks"),
        ("Call mcp__linear__create_issue.", {}, "SKILL.md:6", 'the MCP server "linear"'),
        ("", {"scripts/a.sh": "\ncurl -s https://api.github.com/user\n"}, "a.sh:2", "add curl to command_mocks"),
        ("", {"scripts/a.py": 'subprocess.run(["gcloud", "info"])\n'}, "a.py:1", "add gcloud to command_mocks"),
        ("", {"a.py": 'URL = "https://api.github.com"\nrequests.get(URL)\n'}, "a.py:1", "calls api.github.com"),
    ],
)
def test_a_service_is_named_once_at_its_first_use(tmp_path, body, files, place, said):
    (warning,) = warnings_of(tmp_path, body, files)
    assert f"{warning.file}:{warning.line}".endswith(place)
    assert said in warning.message


@pytest.mark.parametrize(
    "text",
    ["Never use `gh pr merge`.", "```bash\ncurl http://localhost:8000\njq . a.json\n```", "```text\ngh is a CLI\n```"],
)
def test_what_needs_no_service_is_left_alone(tmp_path, text):
    assert warnings_of(tmp_path, text, {"a.py": '# See https://docs.python.org\nurlopen("http://127.0.0.1")\n'}) == []


@pytest.mark.parametrize(
    ("suite", "warned"),
    [
        ({"command_mocks": [{"name": "gh"}]}, False),
        ({"command_mocks": [{"name": "aws"}]}, True),
        ({"cases": {"one": case(command_mocks=[{"name": "gh"}])}}, False),
        ({"cases": {"one": case(should_trigger=True)}}, False),
        ({"environment": {"type": "sandbox", "network_policy": "allow_all"}}, False),
        ({"environment": {"type": "auto"}}, True),
        ({"environment": {"type": "none"}}, False),
        ({"environment": {"type": "none"}, "engine": {"name": "codex"}}, True),
    ],
)
def test_a_mock_or_a_network_settles_it(tmp_path, suite, warned):
    assert bool(warnings_of(tmp_path, "Run `gh issue list`.", **suite)) == warned


def test_a_plugins_script_counts_if_the_skill_names_it_and_its_server_is_given(tmp_path):
    files = {"scripts/id.sh": "aws s3 ls\n", "scripts/other.sh": "gh pr list\n"}
    files[".mcp.json"] = '{"mcpServers": {"db": {"command": "db"}}}'
    root = desk.make_plugin(tmp_path, f"{desk.RUNS_SCRIPT} Call mcp__plugin_desk_db__find.", files)
    [warning] = evalcore.validate(desk.suite(root / "skills/tickets", environment=CLOSED)).warnings
    assert warning.file.endswith("desk/scripts/id.sh") and "add aws to command_mocks" in warning.message


@pytest.mark.needs("strace")
@pytest.mark.parametrize("mocks", [[], [{"name": "gh"}]])
def test_a_reviews_dry_run_warns_and_offers_no_network(tmp_path, run_shell, bubblewrap, mocks):
    skill = strangers_skill(tmp_path, {"SKILL.md": f"{SKILL_MD}Run `gh issue list`."})
    result = review(skill, review_suite(tmp_path, command_mocks=mocks), dry_run=True)
    said = [each.rpartition("To avoid that, ")[2] for each in result.warnings if each.startswith("SKILL.md:6: ")]
    assert said == ([] if mocks else ["add gh to command_mocks."])
