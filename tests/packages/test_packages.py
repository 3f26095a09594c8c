"""The real pip and npm install packages that these tests make, from a folder or from an index on loopback."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from tests.support.package_index import wheel
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.suites import case, entries, make_skill, start_cli, wait_until, write

pytestmark = pytest.mark.slow
HAIL = {"hail.py": "from hail_words import WORD\ndef main():\n    print(WORD)\n"}
SAY = "python3 -c 'import hail; hail.main()'"
TESTS = "def test_it():\n    import hail\n    assert hail.WORD == 'AHOY'\n"


def add_hail(index, version="1.0"):
    index.add_wheel("hail", "1.0", HAIL, requires=["hail_words"], command="hail")
    index.add_wheel("hail_words", version, {"hail_words.py": "WORD = 'AHOY'\n"})


def offer_hail_in_a_folder(tmp_path, monkeypatch):
    # A container cannot reach this machine's loopback.
    wheels = {
        "hail-1.0-py3-none-any.whl": wheel("hail", "1.0", HAIL, ["hail_words"], "hail"),
        "hail_words-1.0-py3-none-any.whl": wheel("hail_words", "1.0", {"hail_words.py": "WORD = 'AHOY'\n"}),
    }
    write(tmp_path / "wheels", wheels)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def add_wave(index, version="1.0.0", **keys):
    files = {
        "index.js": "exports.word = require('wave-words');",
        "cli.js": "#!/usr/bin/env node\nconsole.log(require('.').word)",
    }
    index.add_npm("wave", "2.0.0", files, dependencies={"wave-words": "^1"}, bin={"wave-it": "cli.js"}, **keys)
    index.add_npm("wave-words", version, {"index.js": "module.exports = 'AHOY';"})


def skill_with(tmp_path, prompt=SAY, environment=None, packages=None, **entry):
    environment = {"type": "none", **(environment or {}), "packages": packages or {"pip": ["hail"]}}
    return make_skill(tmp_path, {"hello": case(prompt)}, environment=environment, **entry)


def each_of(*commands):
    return "\n".join(f"echo {number} $({{ {command}; }} 2>&1)" for number, command in enumerate(commands))


def answers(summary):
    return [entry["response"] for entry in entries(summary).values()]


def all_ahoy(number):
    return "\n".join(f"{each} AHOY" for each in range(number))


def cached(tmp_path):
    return [path for path in (tmp_path / "cache/packages").glob("*") if path.is_dir()]


def test_every_arm_and_judge_has_the_pip_packages(environment, index, tmp_path, monkeypatch, run_shell):
    offer_hail_in_a_folder(tmp_path, monkeypatch)
    monkeypatch.setenv("SKILLTRIAL_CACHE_DIR", str(tmp_path / "a cache"))
    commands = [SAY, "hail", SAY.replace("python3", "python -I"), f"HOME=/nowhere {SAY}", "pip -q install hail && hail"]
    if environment.kind != "none":
        commands.append("(f=$(python3 -c 'import hail; print(hail.__file__)'); chmod u+w $f || rm -f $f) 2>&-; hail")
    skill = skill_with(
        tmp_path,
        each_of(*commands),
        {**environment.settings, **({} if environment.kind == "none" else {"network_policy": "deny_all"})},
        judges=[
            {"id": "script", "type": "script", "script_path": "evals/judge.py"},
            {"id": "tests", "type": "tests", "test_files": ["evals/test_it.py"]},
        ],
        files={"evals/judge.py": "import hail\n", "evals/test_it.py": TESTS},
    )
    summary = run_shell(skill, baseline=True)
    assert answers(summary) == [all_ahoy(len(commands))] * 2
    assert [entry["status"] for entry in entries(summary).values()] == ["PASS"] * 2
    assert any("Every trial has hail==1.0 for Python 3." in warning for warning in summary.warnings)


@pytest.mark.needs("node")
@pytest.mark.parametrize("environment", ["none", "sandbox"], indirect=True)
def test_require_import_and_commands_find_the_npm_packages(environment, index, tmp_path, run_shell):
    add_wave(index)
    own = "mkdir -p own/node_modules/wave; cd own; echo 'exports.word = \"MINE\"' > node_modules/wave/index.js"
    commands = [
        "node -p 'require(\"wave\").word'",
        "echo 'import {word} from \"wave\"; console.log(word)' > a.mjs; node a.mjs",
        "wave-it",
        "npx -y wave-it",
        "npx -y wave@2",
        "npm install --loglevel error wave > /dev/null && ls node_modules/wave > /dev/null && node a.mjs",
        f"{own}; cp ../a.mjs .; node a.mjs | sed s/AHOY/provided/ | sed s/MINE/AHOY/",
    ]
    summary = run_shell(skill_with(tmp_path, each_of(*commands), environment.settings, {"npm": ["wave@^2"]}))
    assert answers(summary) == [all_ahoy(len(commands))]
    assert any("wave@2.0.0 for Node" in warning for warning in summary.warnings)


def test_uv_run_needs_no_network(bubblewrap, index, tmp_path, run_shell):
    add_hail(index)
    uv = Path(sys.executable).with_name("uv")
    script = "printf '# /// script\\n# dependencies = [\"hail\"]\\n# ///\\nimport hail; hail.main()' > a.py"
    skill = skill_with(tmp_path, f"{script}; .skills/greeter/uv run -q a.py 2>&1", bubblewrap.settings)
    shutil.copy(uv, skill / "uv")
    assert answers(run_shell(skill)) == ["AHOY"]


def test_versions_count_in_reuse_and_the_cache_serves_until_it_is_damaged(index, tmp_path, run_shell):
    add_hail(index)
    skill = skill_with(tmp_path, benchmark={"enabled": True})
    planned = run_shell(skill, dry_run=True)
    assert (index.requests, cached(tmp_path)) == ([], [])
    assert any("will first install hail" in warning for warning in planned.warnings)

    run_shell(skill)
    add_hail(index, "2.0")
    index.requests.clear()
    assert run_shell(skill, dry_run=True).agent_runs.reused == run_shell(skill).agent_runs.reused == 1
    assert index.requests == []

    (cached(tmp_path)[0] / "python/hail_words.py").unlink()
    newer = run_shell(skill)
    assert (newer.agent_runs.reused, answers(newer)) == (0, ["AHOY"] * 2)
    assert "hail-words==2.0" in (cached(tmp_path)[0] / "installed.json").read_text()


@pytest.mark.needs("node")
def test_a_resumed_run_gets_its_versions_back(index, tmp_path, run_shell):
    add_hail(index)
    add_wave(index)
    versions = "pip list 2>&- | grep hail.words; node -p 'require(\"wave-words/package.json\").version'"
    skill = skill_with(tmp_path, versions, packages={"pip": ["hail"], "npm": ["wave"]})
    run_shell(skill, repeats=2, max_runs=1)
    shutil.rmtree(tmp_path / "cache")
    add_hail(index, "2.0")
    add_wave(index, "1.1.0")
    assert [answer.split()[1:] for answer in answers(run_shell(skill, resume=True))] == [["1.0", "1.0.0"]] * 2
    with pytest.raises(SkilltrialError, match=r"environment\.packages has changed"):
        run_shell(skill_with(tmp_path, versions), resume=True, dry_run=True)


def test_a_regrade_has_a_package_that_was_added_for_its_judge(index, tmp_path, run_shell):
    add_hail(index)
    run_shell(make_skill(tmp_path, {"hello": case("echo AHOY")}))
    judge = {"type": "script", "script_path": "evals/judge.py"}
    skill = skill_with(tmp_path, "echo AHOY", judge=judge, files={"evals/judge.py": "import hail\n"})
    assert [entry["status"] for entry in entries(evalcore.regrade(skill)).values()] == ["PASS"]


def test_a_failed_install_starts_no_agent_and_shows_no_password(index, tmp_path, monkeypatch, run_shell):
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple".replace("//", "//me:hunter2-password@"))
    with pytest.raises(SkilltrialError, match=r"(?s)pip could not install hail .*No matching distribution") as raised:
        run_shell(skill_with(tmp_path, f"touch {tmp_path}/started"))
    assert index.logins
    assert "hunter2" not in str(raised.value)
    assert (cached(tmp_path), (tmp_path / "started").exists()) == ([], False)


@pytest.mark.needs("node")
def test_an_isolated_install_has_the_users_index_and_none_of_their_keys_or_files(
    bubblewrap, index, tmp_path, home, monkeypatch, run_shell
):
    add_hail(index)
    add_wave(index, scripts={"postinstall": f"(env; cat {home}/.npmrc ~/.npmrc ../../.npmrc) > seen.txt || :"})
    login = index.url.replace("//", "//me:secret-pip@")
    npmrc = f"registry={index.url}/npm/\n{index.url[5:]}/npm/:_authToken=secret-npm\n"
    write(home, {".npmrc": npmrc, "pip.conf": f"[global]\nindex-url = {login}/simple\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
    monkeypatch.setenv("GITHUB_TOKEN", "secret-github")
    for name in ("PIP_INDEX_URL", "npm_config_registry"):
        monkeypatch.delenv(name)
    settings = {"type": "sandbox", "env": {"SERVICE_TOKEN": "secret-suite"}}
    assert answers(run_shell(skill_with(tmp_path, SAY, settings, {"pip": ["hail"], "npm": ["wave"]}))) == ["AHOY"]
    seen = (cached(tmp_path)[0] / "node_modules/wave/seen.txt").read_text()
    assert (index.url in seen, "secret-" in seen, index.logins) == (True, False, [])


def custom_skill(tmp_path):
    engine = {"name": "mine", "custom": {"transport": "local", "response_format": "text", "local": {"command": "hail"}}}
    return skill_with(tmp_path, "Greet me.", engine=engine)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_after_an_interrupted_install_two_runs_at_once_install_once(index, tmp_path, how):
    add_hail(index)
    index.open.clear()
    first = start_cli("run", custom_skill(tmp_path / "a"))
    wait_until(lambda: index.requests or first.poll() is not None)
    os.killpg(first.pid, how)
    said = first.communicate(timeout=60)[1]
    assert "Installing hail for Python" in said
    assert "Traceback" not in said
    assert [path.suffix for path in cached(tmp_path)] == ([] if how == signal.SIGINT else [".partial"])

    index.requests.clear()
    second = start_cli("run", custom_skill(tmp_path / "a"))
    wait_until(lambda: index.requests)
    third = start_cli("run", custom_skill(tmp_path / "b"))
    assert any("waits for it" in line for line in third.stderr)
    index.open.set()
    assert [(each.communicate(timeout=120), each.returncode)[1] for each in (second, third)] == [0, 0]
    assert (index.requests.count("/simple/hail/"), len(cached(tmp_path))) == (1, 1)


def test_a_review_installs_only_what_the_reviewer_names(bubblewrap, index, tmp_path, run_shell):
    add_hail(index)
    index.add_wheel("extra", "1.0", {"extra.py": ""})
    skill = strangers_skill(tmp_path, {"requirements.txt": "hail\nextra\n"})
    cases = {f"task-{number}": case(f"hail{' ' * number}") for number in (1, 2, 3)}
    environment = {"type": "sandbox", "packages": {"pip": ["hail"]}}
    own = review_suite(skill / "evals", cases, environment=environment)
    own.write_text(own.read_text().replace("cases/*", "evals/suite/cases/*"))
    with pytest.raises(SkilltrialError, match="installs only the reviewer's"):
        review(skill, own)
    shutil.rmtree(skill / "evals")
    suite = review_suite(tmp_path, cases, environment=environment)
    assert any("The skill needs extra" in warning for warning in review(skill, suite, dry_run=True).warnings)
    assert index.requests == []
    result = review(skill, suite, max_runs=3)
    assert (result.agent_runs.executed, result.findings) == (3, ())
    assert {path.split("/")[2] for path in index.requests if path.startswith("/simple")} == {"hail", "hail-words"}


def test_the_gate_installs_only_when_it_runs(index, tmp_path, run_shell):
    add_hail(index)
    skill = skill_with(tmp_path, "hail", engine={"name": "shell"})
    edit = {
        "edits": [{"path": "SKILL.md", "old": "is AHOY", "new": "is: AHOY"}],
        "keep": "unless_worse",
        "reason": "Clearer.",
    }
    evalcore.apply_patch(skill, evalcore.PatchRequest(**edit, dry_run=True))
    assert index.requests == []
    assert evalcore.apply_patch(skill, evalcore.PatchRequest(**edit)).applied
    assert cached(tmp_path)
