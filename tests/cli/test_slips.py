"""A newcomer's ordinary mistakes: each is named, and none gives another run's figures."""

import re
import shutil

import pytest
from click.testing import CliRunner

import evalcore
from evalcore import SkilltrialError
from evalcore.cli import skilltrial
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, make_skill, write

PROMPT = "input: {prompt: Hi}\n"


def messages(path):
    found = evalcore.validate(path)
    return [f"{each.severity}: {each.message}" for each in (*found.errors, *found.warnings)]


def test_help_lists_every_command_with_its_whole_sentence():
    shown = CliRunner().invoke(skilltrial, ["--help"]).output.partition("Test your skill:")[2]
    visible = [name for name, command in skilltrial.commands.items() if not command.hidden]
    assert sorted(re.findall(r"^  ([a-z-]+)  ", shown, re.MULTILINE)) == sorted(visible)
    assert "..." not in shown


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            'expect: {command_ran: "\\bpytest\\b"}',
            r"error: expect.command_ran: inside double quotes, \b is a backspace",
        ),
        ("expect: {must_contain: [x], files_not_exist: ['*.log']}", "warning: files_not_exist takes no globs"),
        ("judge: {type: rule_based, success: [{files_exist: ['*.md']}]}", "warning: files_exist takes no globs"),
        ("expect: {output_matches: {all: [x]}}", 'error: "output_matches" does nothing here. Move it under "judge.'),
        ('context: {git: {apply_diff: "--- a\\n+++ b"}}', "error: context.git.apply_diff: this must be the path of"),
    ],
)
def test_a_check_that_cannot_mean_what_it_says(tmp_path, text, said):
    (message,) = messages(make_skill(tmp_path, {"a": PROMPT + text}))
    assert message.startswith(said)


def test_a_case_with_the_other_suffix_is_not_left_out_unseen(tmp_path):
    files = {"evals/cases/second.yml": case("Greet us."), "evals/cases/._junk.yml": ""}
    skill = make_skill(tmp_path, files=files, settings={"files": ["evals/cases/*.yaml"]})
    assert messages(skill) == [
        'warning: "evals/cases/*.yaml" leaves out second.yml. To run it, rename or list the file.'
    ]
    assert messages(make_skill(tmp_path, settings={"files": ["evals/cases/*.yaml", "evals/cases/*.yml"]})) == []


def test_a_path_of_the_wrong_kind_is_called_what_it_is(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    (message,) = messages(skill / "evals/cases/hello.yaml")
    assert "This is a case" in message and "--include-case-name" in message
    with pytest.raises(SkilltrialError, match=r"no SKILL\.md and no suite\. Give a skill's folder, such as: greeter"):
        evalcore.list_cases(tmp_path)
    for results in (run_shell(skill).dir, tmp_path / "greeter-workspace"):
        with pytest.raises(SkilltrialError, match="holds results"):
            evalcore.regrade(results)


def test_report_shows_the_run_that_was_named(tmp_path, run_shell, home):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    shutil.copy(skill / "evals/eval.yaml", skill / "evals/other.yaml")
    first, _ = run_shell(skill), run_shell(skill / "evals/other.yaml")
    for path in (skill / "evals/eval.yaml", f"{first.dir}/benchmark.md"):
        assert evalcore.report(path).run_id == "iteration-1"
    for path in (skill, tmp_path / "greeter-workspace"):
        assert evalcore.report(path, output_dir="~/out").run_id == "iteration-2"
    assert (home / "out/report.json").is_file()


def test_in_a_shared_store_no_skill_gets_the_run_of_another(tmp_path, run_shell):
    skill, store = make_skill(tmp_path, {"hello": case(GREET)}), tmp_path / "store"
    other = shutil.copytree(skill, tmp_path / "other")
    write(other, {"SKILL.md": SKILL_MD.replace("greeter", "other")})
    for each in (skill, other):
        run_shell(each, output_dir=store)
    assert evalcore.report(skill, output_dir=store).run_id == "iteration-1"
    with pytest.raises(SkilltrialError, match="iteration-2 tested other, not greeter"):
        evalcore.regrade(skill, output_dir=store, run_id="2")


def test_skills_that_share_a_store_keep_their_runs_and_checks_apart(tmp_path, run_shell):
    store, skills = tmp_path / "out", {}
    for name in ("one", "two"):
        skills[name] = make_skill(tmp_path / name, {name: case("echo no")}).rename(tmp_path / name / name)
        assert "checks were changed" not in " ".join(run_shell(skills[name], output_dir=store).warnings)
    page = evalcore.read_failures(skills["one"], output_dir=store)
    assert (page.run_id, page.failures[0].case_id) == ("iteration-1", "one")
    assert [event.id for event in evalcore.history(skills["one"], output_dir=store).events] == ["iteration-1"]
