"""What `validate` says of a skill's tokens, and of the files that its trials opened."""

import json
import shlex

import pytest

import evalcore
from evalcore.commands.validate import validate_page
from evalcore.reports.paging import fits
from tests.support.model_server import Call, LoadSkill, Say, Shell, sequence
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

FORMS, RARE, RUN, HELPER = "references/forms.md", "references/rare.md", "scripts/run.py", "scripts/helper.py"
FILES = {FORMS: "A form has a name and a date.\n", RARE: "Rarely.\n" * 50, RUN: "import helper\n", HELPER: "pass\n"}


def calling(*commands, tool="Bash", then=GREET):
    calls = [json.dumps({"name": tool, "arguments": {"command": command}}) for command in commands]
    return {"hello": case("".join(f"echo {shlex.quote(f'call: {call}')} >&2; " for call in calls) + then)}


def opened(skill):
    return {file.path: file.opened for file in evalcore.validate(skill).size.files}


def test_every_part_that_a_trial_gets_is_counted(tmp_path):
    files = {
        "SKILL.md": f"{SKILL_MD}\n## Forms\n```\n# code\n```\n",
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0",
        "windows.txt": "abc\r\n".encode("utf-16"),
        RARE: FILES[RARE],
    }
    skill = make_skill(tmp_path, files=files)
    size = evalcore.validate(skill).size
    assert (size.total, size.description) == (29, 9)
    assert [(it.heading, it.line, it.tokens) for it in size.sections] == [
        ("(before the first heading)", 5, 6),
        ("Forms", 7, 6),
    ]
    assert [(it.path, it.tokens, it.opened) for it in size.files] == [
        (RARE, 100, None),
        ("windows.txt", 1, None),
        ("logo.png", None, None),
    ]
    assert (
        size.note
        == "Tokens are estimated at four characters each. No stored trial tells which of the files an agent opens."
    )
    assert [path.name for path in tmp_path.iterdir()] == ["greeter"]


def test_the_files_that_no_trial_opened_are_named(tmp_path, run_shell):
    skill = make_skill(tmp_path, calling(f"cat .skills/greeter/{FORMS}"), files=FILES)
    run_shell(skill, repeats=2)
    evalcore.regrade(skill)
    write(skill, {"new.md": "No trial had this."})
    assert opened(skill) == {FORMS: True, RARE: False, RUN: False, HELPER: False, "new.md": None}
    note = evalcore.validate(skill).size.note
    assert f"No stored trial opened {RARE}, {RUN}, {HELPER}. That goes by the agent's tool calls, in 2 trials" in note


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd .skills/greeter && python scripts/run.py", {RUN: True, HELPER: None, RARE: False}),
        ("python -m scripts.run", {RUN: None, HELPER: None, RARE: False}),
        ("cat .skills/greeter/references/*.md", {FORMS: None, RARE: None, RUN: False}),
        ("cp -r .skills/greeter/references/ .", {FORMS: None, RARE: None, RUN: False}),
        ("cd .skills/greeter/references; cat forms.md", {FORMS: True, RUN: False}),
        ("cat platforms.md src/*.py", dict.fromkeys(FILES, False)),
    ],
)
def test_a_file_that_may_have_been_reached_is_not_called_unopened(tmp_path, run_shell, command, expected):
    skill = make_skill(tmp_path, calling(command), files=FILES)
    run_shell(skill, repeats=1)
    assert opened(skill).items() >= expected.items()


@pytest.mark.parametrize(
    "cases",
    [calling(), calling("Read it all.", tool="Agent"), calling("ls", then="echo AHOY")],
    ids=["no tool calls on record", "a subagent", "never loaded"],
)
def test_trials_that_cannot_tell_say_nothing(tmp_path, run_shell, cases):
    skill = make_skill(tmp_path, cases, files=FILES)
    run_shell(skill, repeats=1)
    assert opened(skill) == dict.fromkeys(FILES)


def test_one_trial_with_a_subagent_outweighs_those_without(tmp_path, run_shell):
    cases = calling("ls") | {"delegates": calling("Read it all.", tool="Agent")["hello"]}
    skill = make_skill(tmp_path, cases, files=FILES)
    run_shell(skill, repeats=1)
    assert opened(skill) == dict.fromkeys(FILES)


def test_what_runs_as_the_skill_loads_is_not_called_unopened(tmp_path, run_shell):
    text = SKILL_MD.replace("The greeting", "!`python run.py`\nThe greeting")
    skill = make_skill(tmp_path, calling("ls"), files=FILES | {"SKILL.md": text})
    run_shell(skill, repeats=1)
    assert opened(skill) == {RUN: None, HELPER: None, FORMS: False, RARE: False}


def test_a_large_skill_comes_in_pages(tmp_path):
    skill = make_skill(tmp_path, files={f"references/{number}.md": "Text." for number in range(300)})
    pages = [validate_page(skill)]
    while pages[-1].next_offset:
        pages.append(validate_page(skill, pages[-1].next_offset))
    assert len(pages) > 1 and all(map(fits, pages))
    assert tuple(file for page in pages for file in page.size.files) == evalcore.validate(skill).size.files


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_on_the_real_agents(model, tmp_path, engine):
    search = Shell("grep -rh 'and a date' .*/skills/greeter")
    model.script = sequence(LoadSkill("greeter"), search, Shell(f"python3 .*/skills/greeter/{RUN}"), Say("AHOY"))
    skill = make_skill(tmp_path, files=FILES)
    assert cli("run", skill, "--engine", engine, "--repeats", 1, env=model.env()).code == 0
    assert opened(skill) == {FORMS: None, RARE: False, RUN: True, HELPER: None}
    assert f"     100  {RARE} (never opened)\n" in cli("validate", skill).out


def test_codex_does_not_show_what_its_subagent_opens(model, tmp_path):
    spawn = Call("spawn_agent", {"task_name": "a", "message": "Look it up.", "fork_turns": "none"}, "collaboration")
    parent = sequence(LoadSkill("greeter"), spawn, Call("wait_agent", {}, "collaboration"), Say("AHOY"))
    child = sequence(Shell(f"cat .agents/skills/greeter/{RARE}"), Say("Read."))
    model.script = lambda request: (parent if request.prompt == "Greet me." else child)(request)
    skill = make_skill(tmp_path, files=FILES)
    assert cli("run", skill, "--engine", "codex", "--repeats", 1, env=model.env()).code == 0
    assert opened(skill)[RARE] is None
