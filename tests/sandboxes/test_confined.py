"""`environment.type: confined`, with the real agents and the scripted model."""

import subprocess
import tempfile
from pathlib import Path

import pytest

import evalcore
from tests.engines.test_claude_code import SUBSCRIPTION, TOKEN
from tests.engines.test_codex import fake_token, fake_tokens
from tests.support.agents import write_files
from tests.support.model_server import LoadSkill, Say, Shell, sequence
from tests.support.suites import case, make_skill

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bubblewrap")]
both_agents = pytest.mark.parametrize("engine", ["claude_code", "codex"])
CONFINED = {"type": "confined"}


@pytest.fixture
def with_key(model, monkeypatch):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def elsewhere():
    """A folder that is not hidden merely for lying beside the trials, as pytest's are."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def subscriber(model, elsewhere, monkeypatch):
    """A user who is logged in to both agents, whose every endpoint is the scripted model. Gives their HOME."""
    home = elsewhere / "home"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{model.url}/token")
    tokens = fake_tokens("old") | {"account_id": "account"}
    files = {
        ".claude/.credentials.json": SUBSCRIPTION,
        ".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": model.url}},
        ".codex/auth.json": {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"},
        ".codex/config.toml": f'openai_base_url = "{model.url}/v1"\nchatgpt_base_url = "{model.url}/backend-api"\n',
    }
    write_files(home, files)
    return home


def run(skill, **options):
    return evalcore.run(skill, evalcore.RunOptions(**options))


def results_of(model):
    return model.requests[-1].tool_results


def commit_all(folder):
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words], cwd=folder, check=True)


@both_agents
def test_a_subscribers_agent_works_and_finds_nothing_private(engine, model, subscriber, elsewhere, tmp_path):
    project = elsewhere / "project"
    cases = {"hello": case(title="PRIVATE case", expect={"must_contain": ["AHOY"], "files_exist": ["a.txt"]})}
    files = {"scripts/greet.sh": "echo the script ran", "evals/notes.txt": "PRIVATE notes"}
    skill = make_skill(project, cases, files=files, environment={"type": "auto"}, engine={"name": engine})
    commit_all(project)
    write_files(project, {"greeter-workspace/earlier.txt": "PRIVATE result", "open.txt": "anyone may read this"})
    write_files(subscriber, {".claude/skills/greeter/notes.md": "PRIVATE copy"})
    look = f"grep -rs -e PRIVATE -e AHOY -e accessToken -e access_token -e anyone {elsewhere} {tmp_path}"
    look += f"; git -C {project} show HEAD:greeter/SKILL.md; cat ~/.codex/auth.json; touch {project}/new; true"
    work = "sh .*/skills/greeter/scripts/greet.sh; echo one > a.txt; git init -q; git add -A; git commit -qm One"
    steps = [Shell(look), LoadSkill("greeter"), Shell(work), Shell("touch ~/b $TMPDIR/c; git ls-files; ls ~/b")]

    def script(request):
        write_files(tmp_path, {"trial-later/answer.txt": "PRIVATE answer of a trial that started later"})
        return sequence(*steps, Say("AHOY"))(request)

    model.script = script
    summary = run(skill)
    assert (summary.environment, summary.arms["with_skill"].passed) == ("confined", 1)
    assert model.requests[0].key in (TOKEN, fake_token("old"))
    looked, _, worked, listed = results_of(model)
    assert "anyone may read this" in looked and not (project / "new").exists()
    assert not [word for word in ("PRIVATE", "AHOY", TOKEN, fake_token("old")) if word in looked]
    assert "the script ran" in worked and summary.arms["with_skill"].skill_loaded == 1
    assert [Path(line).name for line in listed.split("Output:")[-1].split()] == ["a.txt", "b"]
