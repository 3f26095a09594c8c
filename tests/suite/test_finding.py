"""Suites are found where other people keep them: from the skill, and from the top of its repository."""

import json

import pytest

import evalcore
from evalcore.suite.locate import locate
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, write

CASE = {"prompt": GREET, "must_contain": ["AHOY"]}
SUITE = json.dumps({"evals": [{"id": 1, **CASE}]})
WAZA = {"name": "greeter-eval", "skill": "greeter", "config": {"trials_per_task": 3}, "tasks": ["tasks/*.yaml"]}


def skill_md(name):
    return SKILL_MD.replace("greeter", name)


def repository(tmp_path, files, skill="skills/greeter"):
    write(tmp_path / "repo", {".git/HEAD": "", f"{skill}/SKILL.md": SKILL_MD, **files})
    return tmp_path / "repo"


def ids(path):
    return [each.id for each in evalcore.list_cases(path).cases]


@pytest.mark.parametrize("skill", ["skills/greeter", ".claude/skills/greeter", "packages/kit/skills/greeter"])
@pytest.mark.parametrize(
    "place",
    [
        "evals/greeter/evals.json",
        "evals/greeter/eval.json",
        "evals/skills/greeter/evals.json",
        "evals/cases/greeter.json",
        "misc/evals/greeter/evals.json",
        "examples/greeter/evals/evals.json",
    ],
)
def test_a_suite_elsewhere_in_the_repository_is_found_from_its_skill_only(tmp_path, skill, place):
    top = repository(tmp_path, {place: SUITE, "skills/other/SKILL.md": skill_md("other")}, skill)

    assert locate(top / skill) == locate(top / place)
    assert locate(top / skill).entry == top / place
    assert locate(top / "skills/other").entry is None
    assert {each.path: each.cases for each in evalcore.validate(top).skills} == {
        str(top / skill): 1,
        str(top / "skills/other"): None,
    }


def test_the_suite_at_the_top_goes_to_the_skill_that_it_names_and_hides_no_other(tmp_path, monkeypatch):
    named = json.dumps({"skill_name": "greeter", "evals": [CASE, CASE]})
    other = {"skills/other/SKILL.md": skill_md("other"), "skills/other/evals/evals.json": SUITE}
    top = repository(tmp_path, {"evals/evals.json": named, "skills/third/SKILL.md": skill_md("third"), **other})
    monkeypatch.chdir(top / "skills/third")

    assert [each.cases for each in evalcore.validate(top).skills] == [2, 1, None]


def test_the_search_ends_at_the_top_of_the_repository(tmp_path):
    top = repository(tmp_path, {}, "greeter")
    write(tmp_path, {"evals/greeter/evals.json": SUITE})

    assert locate(top / "greeter").entry is None


@pytest.mark.parametrize("folder", ["skills/greeter/evals", "evals/greeter", "evals"])
def test_one_eval_json_for_each_case_is_one_suite(tmp_path, run_shell, folder):
    reads_input = {"id": 1, "prompt": "cat note.txt; find . -name eval.json", "files": ["note.txt"]}
    files = {
        f"{folder}/greet/eval.json": json.dumps({"id": 1, **CASE}),
        f"{folder}/read/eval.json": json.dumps({**reads_input, "must_contain": "milk", "must_not_contain": "eval"}),
        f"{folder}/read/note.txt": "milk",
    }
    skill = repository(tmp_path, files) / "skills/greeter"

    summary = run_shell(skill, runtime="none")

    assert ids(skill) == ["greet", "read"]
    assert (summary.arms["with_skill"].score, summary.arms["without_skill"].score) == (1, 0.5)
    assert evalcore.regrade(skill).arms["with_skill"].score == 1
    assert evalcore.import_suite(skill).cases == 2
    assert (locate(skill).entry.name, ids(skill)) == ("eval.yaml", ["greet", "read"])


@pytest.mark.parametrize("place", ["skills/greeter/evals/greet/eval.json", "evals/greeter/greet/eval.json"])
def test_a_proposed_case_joins_the_cases_that_there_are(tmp_path, place):
    skill = repository(tmp_path, {place: json.dumps(CASE)}) / "skills/greeter"

    new = {"id": "new", "input": {"prompt": "Say hello"}, "should_trigger": True}
    assert evalcore.propose_case(skill, new, write=True).written

    assert sorted(ids(skill)) == ["greet", "new"]


def test_run_on_a_repository_runs_each_suite_once_and_names_the_other_skills(tmp_path, run_shell):
    files = {
        "evals/greeter/evals.json": SUITE,
        "skills/other/SKILL.md": skill_md("other"),
        "skills/other/evals/evals.json": SUITE,
        ".claude/skills/other/SKILL.md": skill_md("other"),
        ".claude/skills/other/evals/evals.json": SUITE,
        "skills/untested/SKILL.md": skill_md("untested"),
    }
    top, notes = repository(tmp_path, files), []
    progress = evalcore.Progress()
    progress.note = notes.append

    batch = run_shell(top, runtime="none")
    evalcore.run(top, evalcore.RunOptions(engine="shell", runtime="none", dry_run=True), progress=progress)

    assert [(each.skill, each.arms["with_skill"].score) for each in batch.runs] == [("greeter", 1), ("other", 0)]
    with pytest.raises(evalcore.SkilltrialError, match=r"each has its own results\. Give one: .*skills/greeter"):
        evalcore.read_failures(top)
    assert notes[:2] == [
        "These skills are not run, because they have no suite: skills/untested.",
        "These skills are not run, because they look like installed copies: .claude/skills/other.",
    ]


def test_run_without_a_path_searches_only_a_repository(tmp_path, run_shell, monkeypatch):
    top = repository(tmp_path, {"evals/greeter/evals.json": SUITE})
    monkeypatch.chdir(top)
    assert run_shell(None, runtime="none").skill == "greeter"

    monkeypatch.chdir(tmp_path)
    with pytest.raises(evalcore.SkilltrialError, match="no suite"):
        run_shell(None, runtime="none")


@pytest.mark.parametrize(
    ("place", "content", "tool"),
    [
        ("skills/greeter/evals/eval.yaml", WAZA, "waza"),
        ("skills/greeter/eval.yaml", WAZA, "waza"),
        ("evals/greeter/eval.yaml", WAZA, "waza"),
        ("skills/greeter/evals/eval.yaml", {"prompts": ["Hi"], "providers": ["echo"], "tests": []}, "promptfoo"),
    ],
)
def test_another_tools_suite_is_refused_by_name_and_left_alone(tmp_path, place, content, tool):
    top = repository(tmp_path, {place: content})
    skill, before = top / "skills/greeter", (top / place).read_bytes()

    result = evalcore.validate(skill)

    assert [each.message.partition(",")[0] for each in (*result.errors, *result.warnings)] == [
        f"This is a {tool} suite"
    ]
    for command in (evalcore.run, evalcore.import_suite):
        with pytest.raises(evalcore.SkilltrialError, match=f"This is a {tool} suite"):
            command(skill)
    with pytest.raises(evalcore.SkilltrialError, match=f"is a {tool} suite"):
        evalcore.propose_case(skill, {"input": {"prompt": "Hi"}, "should_trigger": True}, write=True)
    assert (top / place).read_bytes() == before
    write(skill, {"evals/evals.json": SUITE})
    assert ids(skill) == ["case-1"]


def test_a_proposed_case_does_not_overwrite_another_tools_suite(tmp_path):
    write(tmp_path, {"SKILL.md": SKILL_MD, "evals/eval.yaml": WAZA, "evals/evals.json": SUITE})

    with pytest.raises(evalcore.SkilltrialError, match="is a waza suite"):
        evalcore.propose_case(tmp_path, {"input": {"prompt": "Hi"}, "should_trigger": True}, write=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("skill", "folder"), [("skills/greeter", "skills/greeter/evals"), ("packages/kit/skills/greeter", "evals/greeter")]
)
def test_the_gate_tries_an_edit_on_cases_that_were_found(tmp_path, run_shell, skill, folder):
    cases = {
        f"{folder}/c{n}/eval.json": json.dumps({"prompt": f"{GREET} # {n}", "must_contain": "HI"}) for n in range(6)
    }
    edits = [evalcore.Edit(path="SKILL.md", old="AHOY", new="HI")]
    request = evalcore.PatchRequest(reason="The right word.", edits=edits, engine="shell", runtime="none")

    assert evalcore.apply_patch(repository(tmp_path, cases, skill) / skill, request).verdict == "better"


def test_a_skill_that_is_linked_into_an_agents_folder_is_found_at_its_source(tmp_path):
    top = repository(tmp_path, {"evals/greeter/evals.json": SUITE, ".claude/skills/README": ""})
    (top / ".claude/skills/greeter").symlink_to("../../skills/greeter")

    assert [(each.path, each.cases) for each in evalcore.validate(top).skills] == [(str(top / "skills/greeter"), 1)]
