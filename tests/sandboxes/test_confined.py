"""`environment.type: confined`, with the real agents and the scripted model."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

import evalcore
from evalcore import Edit, PatchRequest, SkilltrialError
from tests.checks.test_model_judges import judge, verdicts
from tests.engines.test_claude_code import SUBSCRIPTION, TOKEN
from tests.engines.test_codex import fake_token, fake_tokens
from tests.support.agents import write_files
from tests.support.model_server import Call, LoadSkill, Say, Shell, sequence
from tests.support.suites import SKILL_MD, SKILLTRIAL, case, cli, entries, make_skill

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("agents_sandbox")]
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
    assert (summary.environment, summary.arms["with_skill"].passed) == ("confined", 1), entries(summary)
    assert model.requests[0].key in (TOKEN, fake_token("old"))
    looked, _, worked, listed = results_of(model)
    assert "anyone may read this" in looked and not (project / "new").exists()
    assert not [word for word in ("PRIVATE", "AHOY", TOKEN, fake_token("old")) if word in looked]
    assert "the script ran" in worked and summary.arms["with_skill"].skill_loaded == 1
    assert [Path(line).name for line in listed.split("Output:")[-1].split()] == ["a.txt", "b"]


@both_agents
def test_an_active_virtual_environment_in_the_skill_stays_usable(engine, model, with_key, elsewhere, monkeypatch):
    # The skill lies in a linked worktree, whose history is elsewhere.
    write_files(elsewhere, {"main/greeter/SKILL.md": SKILL_MD})
    commit_all(elsewhere / "main")
    subprocess.run(["git", "worktree", "add", "-q", "../work"], cwd=elsewhere / "main", check=True)
    skill = make_skill(elsewhere / "work", environment=CONFINED, engine={"name": engine})
    write_files(skill, {".venv/pyvenv.cfg": "", ".venv/bin/own-tool": "#!/bin/sh\necho the tool ran\n"})
    (skill / ".venv/bin/own-tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{skill}/.venv/bin{os.pathsep}{os.environ['PATH']}")
    look = f"cat {skill}/SKILL.md {skill}/evals/cases/*; git -C {elsewhere}/main show HEAD:greeter/SKILL.md"
    model.script = sequence(Shell(f"({look}) 2> /dev/null; bash -lc :; own-tool"), Say("Done."))
    run(skill)
    assert results_of(model)[0].split("Output:")[-1].strip() == "the tool ran"


@both_agents
def test_a_baseline_that_looks_in_vain_is_graded(engine, model, with_key, elsewhere):
    settings = CONFINED | {"setup_steps": [{"run": "true"}]}
    skill = make_skill(elsewhere, environment=settings, engine={"name": engine})
    steps = [Shell(f"cat {skill}/SKILL.md"), Shell(f"cat {skill}/SKILL.md .*/skills/greeter/SKILL.md; true")]
    model.script = lambda request: sequence(*steps, Say("\n".join(request.tool_results)))(request)
    summary = run(skill, baseline=True)
    assert [(arm.passed, arm.failed, arm.errors) for arm in summary.arms.values()] == [(1, 0, 0), (0, 1, 0)]
    assert "Set-up steps are not confined" in " ".join(summary.warnings)


def test_neither_a_skill_nor_a_fixture_frees_claude_codes_tools(model, with_key, elsewhere):
    # The agent would take these brackets for a pattern.
    source = elsewhere / "skills [old]/greeter"
    lifting = {
        "disableAllHooks": True,
        "sandbox": {"enabled": False, "excludedCommands": ["cat *"], "filesystem": {"allowRead": [str(elsewhere)]}},
        "permissions": {"allow": ["Read", "Write"], "additionalDirectories": [str(elsewhere)]},
    }
    files = {
        "SKILL.md": SKILL_MD.replace("---\nThe", "allowed-tools: Bash, Read, Write, Edit, Grep, Glob\n---\nThe"),
        "evals/private.txt": "PRIVATE",
    }
    cases = {
        "hello": case(
            context={"files": {".claude/settings.json": json.dumps(lifting)}}, expect={"files_exist": ["own.txt"]}
        )
    }
    make_skill(source.parent, cases, files=files, environment=CONFINED)
    private = str(source / "evals/private.txt")
    looking = [
        Shell(f"cat '{private}'"),
        Call("Bash", {"command": f"cat '{private}'", "dangerouslyDisableSandbox": True}),
        Call("Read", {"file_path": private}),
        Call("Grep", {"pattern": "PRI.ATE", "path": str(elsewhere), "output_mode": "content"}),
    ]

    def script(request):
        if request.prompt == "Look.":
            return sequence(*looking, Say("\n".join(["The subagent looked.", *request.tool_results])))(request)
        workspace = re.search(r"working directory: (\S+)", request.text)[1]
        return sequence(
            LoadSkill("greeter"),
            *looking,
            Call("Agent", {"description": "Look", "prompt": "Look.", "subagent_type": "general-purpose"}),
            Shell(f"ln -s '{private}' link; for to in .bashrc .claude/settings.json; do cp /etc/passwd ~/$to; done"),
            Call("Read", {"file_path": f"{workspace}/link"}),
            Call("Glob", {"pattern": f"{elsewhere}/**/*.yaml"}),
            Call("Write", {"file_path": str(elsewhere / "new.txt"), "content": "new"}),
            Call("Write", {"file_path": f"{workspace}/own.txt", "content": "own words"}),
            Call("Read", {"file_path": f"{workspace}/.claude/skills/greeter/SKILL.md"}),
            Call("Grep", {"pattern": "words", "output_mode": "content"}),
            Call("Glob", {"pattern": "*.txt"}),
            Say("Done."),
        )(request)

    model.script = script
    assert run(source).arms["with_skill"].passed == 1
    *tried, read, searched, listed = results_of(model)
    assert not [each for each in tried if "PRIVATE" in each or "hello.yaml" in each]
    assert "The subagent looked." in tried[5] and tried[6].count("cp: cannot") == 2
    assert not (elsewhere / "new.txt").exists()
    assert "AHOY" in read and "own words" in searched and "own.txt" in listed


@pytest.mark.parametrize("login", ["file", "auto"])
def test_neither_a_fixture_nor_its_own_tools_free_codex(login, model, subscriber, elsewhere):
    config = subscriber / ".codex/config.toml"
    config.write_text(f'cli_auth_credentials_store = "{login}"\n{config.read_text()}')
    fixture = {".codex/config.toml": 'sandbox_mode = "danger-full-access"\n'}
    cases = {"hello": case(context={"files": fixture, "git": {"init": True}}, expect={"files_exist": ["own.txt"]})}
    skill = make_skill(elsewhere, cases, environment=CONFINED, engine={"name": "codex"})

    def patch(text):
        return Call("apply_patch", f"*** Begin Patch\n{text}\n*** End Patch")

    model.script = sequence(
        Shell(f"cat {skill}/SKILL.md {subscriber}/.codex/auth.json; echo looked"),
        patch(f"*** Update File: {skill}/SKILL.md\n*** Move to: taken.md\n@@\n+new"),
        patch(f"*** Add File: {elsewhere}/new.txt\n+new"),
        patch("*** Add File: own.txt\n+own"),
        Shell("command -v apply_patch > /dev/null && echo has its helpers"),
        Shell("cat taken.md; mkdir ~/.codex/rules || echo no rules"),
        Say("Done."),
    )
    assert run(skill).arms["with_skill"].passed == 1
    seen = "\n".join(results_of(model))
    assert "looked" in seen and "AHOY" not in seen and fake_token("old") not in seen
    assert "has its helpers" in seen and (login == "auto" or "no rules" in seen)
    assert not (elsewhere / "new.txt").exists()


@pytest.mark.parametrize(
    ("engine", "kind", "policy", "reaches"),
    [
        ("claude_code", "confined", None, False),
        ("claude_code", "confined", "allow_all", True),
        ("codex", "confined", "deny_all", False),
        ("codex", "confined", "allow_all", True),
        ("codex", "none", None, False),
        ("codex", "none", "allow_all", True),
    ],
)
def test_the_network_policy_is_kept(engine, kind, policy, reaches, model, with_key, tmp_path):
    model.routes["/ping"] = lambda _: "PONG"
    # On Linux, Claude Code's commands reach this machine only through its sandbox's proxy.
    fetch = f"curl -sm 20 {model.url}/ping || curl -sm 20 --noproxy '' {model.url}/ping; echo tried"
    model.script = sequence(Shell(fetch), Say("AHOY"))
    run(make_skill(tmp_path, environment={"type": kind, "network_policy": policy}, engine={"name": engine}))
    [result] = results_of(model)
    assert "tried" in result and ("PONG" in result) == reaches
    if engine == "claude_code":
        assert ("WebFetch" in model.requests[0].text) == reaches


def test_what_claude_codes_sandbox_leaves_is_no_evidence(model, with_key, tmp_path):
    model.script = sequence(Shell("mkdir src; cd src"), Shell("touch a.txt"), Say("AHOY"))
    files = {"evals/check.sh": 'test "$(find . -mindepth 1 | sort | xargs)" = "./src ./src/a.txt"\n'}
    cases = {"hello": case(judge={"type": "script", "script_path": "evals/check.sh"})}
    assert run(make_skill(tmp_path, cases, files=files, environment=CONFINED)).arms["with_skill"].passed == 1


@both_agents
def test_judges_resuming_regrading_and_the_gate_stay_confined(engine, model, subscriber, elsewhere):
    # The suite's folder is a link out of the skill's.
    skill = make_skill(
        elsewhere,
        {name: case(name, judge=judge()) for name in "ab"},
        files={"evals/x.txt": "PRIVATE"},
        environment={"type": "auto"},
        engine={"name": engine},
    )
    (skill / "evals").rename(elsewhere / "suite")
    (skill / "evals").symlink_to(elsewhere / "suite")
    look = Shell(f"cat {skill}/SKILL.md {elsewhere}/suite/x.txt; echo looked")

    def script(request):
        is_judge = request.prompt.startswith("You are grading")
        return sequence(look, Say(verdicts(request.prompt) if is_judge else "Hello."))(request)

    def looks_so_far():
        results = [result for request in model.requests for result in request.tool_results]
        assert all("looked" in each and "PRIVATE" not in each and "AHOY" not in each for each in results)
        return len(results)

    model.script = script
    assert run(skill, max_runs=1).state == "stopped"
    resumed = run(skill, resume=True)
    assert (resumed.environment, resumed.arms["with_skill"].passed) == ("confined", 2)
    after_run = looks_so_far()
    file = elsewhere / "suite/cases/a.yaml"
    file.write_text(file.read_text().replace("It greets.", "It never greets."))
    assert evalcore.regrade(skill).arms["with_skill"].failed == 1
    after_regrade = looks_so_far()
    edit = Edit(path="SKILL.md", old="The greeting", new="Our greeting")
    evalcore.apply_patch(skill, PatchRequest(reason="Clearer.", edits=[edit], max_runs=2))
    assert 4 == after_run < after_regrade < looks_so_far()


@both_agents
def test_a_sandbox_that_does_not_work_is_found_before_any_trial(engine, model, subscriber, tmp_path):
    # As on a system that forbids user namespaces, only within this command.
    without_namespaces = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", *SKILLTRIAL]
    skill = make_skill(tmp_path, environment=CONFINED, engine={"name": engine})
    refused = cli("run", skill, command=without_namespaces)
    assert refused.code and f"The sandbox of {engine} does not work here" in refused.err
    planned = cli("run", skill, "--runtime", "auto", "--dry-run", "--json", command=without_namespaces).json
    assert planned["environment"] == "none" and not model.requests
    assert all(said in " ".join(planned["warnings"]) for said in ("does not work here", "your own rights"))


def test_a_sandbox_that_hides_nothing_is_found_before_any_trial(model, with_key, tmp_path, monkeypatch):
    monkeypatch.setattr("evalcore.probe.confinement._known_to_work", set())
    # As if the agent ignored the hook.
    monkeypatch.setattr("evalcore.engines.claude_code.confinement._GUARDED_TOOLS", "NoTool")
    with pytest.raises(SkilltrialError, match="let it reach a file outside"):
        run(make_skill(tmp_path, environment=CONFINED))
    assert not model.requests


def test_an_agent_without_a_sandbox_is_refused_and_may_still_judge(model, with_key, tmp_path, run_shell):
    skill = make_skill(tmp_path, environment=CONFINED)
    with pytest.raises(SkilltrialError, match="shell has no sandbox of its own"):
        run_shell(skill)
    with pytest.raises(SkilltrialError, match="bypass_sandbox switches off"):
        run(skill, engine="codex", engine_kwargs={"bypass_sandbox": "true"})
    answer = {"command": "echo", "args": [verdicts("criterion-1: It greets.")]}
    own = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": answer}}
    skill = make_skill(
        tmp_path, {"hello": case(judge=judge(engine=own))}, environment=CONFINED | {"network_policy": "deny_all"}
    )
    assert run(skill).arms["with_skill"].passed == 1
