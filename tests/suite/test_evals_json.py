import json
import shutil

import pytest

import evalcore
from evalcore.suite.locate import locate
from evalcore.suite.reader import read_suite
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, entries, make_skill, write

AHOY = {"type": "contains_phrase", "phrase": "AHOY", "text": "Says AHOY"}


def skill_with(parent, document, name="evals/evals.json", **files):
    write(parent / "greeter", {"SKILL.md": SKILL_MD, name: json.dumps(document, indent=1, ensure_ascii=False), **files})
    return parent / "greeter"


def load(tmp_path, beside=None, **keys):
    return read_suite(locate(skill_with(tmp_path, [{"prompt": "Hi", **keys}], **(beside or {}))))


def meaning(path):
    cases = read_suite(locate(path)).suite.cases
    return [(each.id, each.title, each.prompt, each.checks, each.should_trigger, each.context.files) for each in cases]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"skill_name": "greeter", "evals": [{"id": 0, "prompt": "Hi"}]}, [("case-0", None)]),
        ([{"id": "a/b", "question": "Hi", "expected_skill": None}], [("a-b", False)]),
        ({"cases": [{"id": "é", "prompt": "Hi", "expected_skill": "kit:greeter"}]}, [("é", True)]),
        ([{"prompt": "Hi", "expected_skill": "other"}], [("case-1", False)]),
        ([{"prompt": "Hi", "expected_skill": "other", "acceptable_skills": ["greeter"]}], [("case-1", None)]),
        ([{"id": "1", "prompt": "Hi"}, {"id": 2.0, "prompt": "Hi"}], [("case-1", None), ("case-2", None)]),
        ({"task": "Hi"}, [("case-1", None)]),
        ({"queries": [{"query": "Hi", "should_trigger": False}]}, [("query-1", False)]),
        ({"should_trigger": ["Hi"], "should_not_trigger": ["Hi"]}, [("query-1", True), ("query-2", False)]),
        ([{"id": "so...", "query": "Hi", "should_not_trigger": True}], [("so-", False)]),
        ([{"id": ".net", "prompt": "Hi"}], [("-net", None)]),
        ([], []),
    ],
)
def test_every_shape_gives_its_cases(tmp_path, document, expected):
    cases = read_suite(locate(skill_with(tmp_path, document))).suite.cases
    assert [(each.id, each.should_trigger) for each in cases] == expected
    assert all(each.prompt == "Hi" and not each.checks for each in cases)


@pytest.mark.parametrize(
    ("check", "stage", "kind", "value"),
    [
        ({"type": "content_contains", "value": 1.5}, "success", "output_contains", {"all": ["1.5"]}),
        ({"type": "not_contains", "phrase": ["a", "b"]}, "failure", "output_contains", {"any": ["a", "b"]}),
        ({"type": "not_contains_pattern", "pattern": "a+"}, "failure", "output_matches", {"any": ["a+"]}),
        ({"type": "file_contains", "contains": "a.b"}, "success", "output_matches", {"all": [r"(?i)a\.b"]}),
        (
            {"type": "file_not_contains", "path": "f", "contains": "a"},
            "failure",
            "file_matches",
            {"path": "f", "any": ["(?i)a"]},
        ),
        ({"type": "file_not_exists", "path": "f"}, "failure", "files_exist", ["f"]),
        ({"type": "file_exists", "path": "out", "pattern": "*.md"}, "success", "files_match", ["out/*.md"]),
        (
            {"type": "file_exists", "path": "f", "pattern": "a.*b"},
            "success",
            "file_matches",
            {"path": "f", "all": ["a.*b"]},
        ),
        (
            {"type": "file_exists", "path": "f", "contains": "$5.00"},
            "success",
            "file_matches",
            {"path": "f", "all": [r"\$5\.00"]},
        ),
        ({"type": "not_contains", "regex": "a+"}, "failure", "output_matches", {"any": ["a+"]}),
        ({"type": "does_not_match", "value": "a+"}, "failure", "output_matches", {"any": ["a+"]}),
        ({"type": "contains", "value": "a", "case_sensitive": None}, "success", "output_contains", {"all": ["a"]}),
        ({"type": "regex", "value": r"\u4e00\\u4e00"}, "success", "output_matches", {"all": [r"\x{4e00}\\u4e00"]}),
        ({"type": "file_unchanged", "path": "f"}, "success", "files_unchanged", ["f"]),
        ({"type": "command_not_ran", "command": "rm -r"}, "failure", "command_ran", "(?i)rm -r"),
        (
            {"type": "json_path", "path": "f", "json_path": "a.0", "equals": 0},
            "success",
            "json_value",
            {"path": "f", "at": "a.0", "equals": 0},
        ),
    ],
)
def test_what_a_rule_can_decide_becomes_one(tmp_path, check, stage, kind, value):
    loaded = load(tmp_path, assertions=[check])
    assert (loaded.findings, loaded.unsupported) == ((), ())
    assert [(each.stage, each.kind, each.value) for each in loaded.suite.cases[0].checks] == [(stage, kind, value)]


def test_prose_goes_to_a_judge_beside_the_rules(tmp_path):
    assertions = ["One", {"name": "x", "check": "Two"}, {"type": "semantic", "text": "Three"}, AHOY]
    loaded = load(tmp_path, assertions=assertions, must_not=["Shout"], expected_output="Not graded")
    rules, model = loaded.suite.cases[0].document["judges"]
    assert (loaded.findings, rules["type"], "model" in model) == ((), "rule_based", False)
    assert model["criteria"] == ["One", "Two", "Three", "The agent does not do this: Shout"]


@pytest.mark.parametrize(
    "check",
    [
        {"type": "tone"},
        {"type": "regex", "pattern": "(?=a)"},
        {"type": "not_regex", "pattern": "/sorry/i"},
        {"type": "file_exists", "path": "/tmp/a"},
        {"type": "file_exists", "path": "a", "expected": False},
        {"type": "not_contains", "expected": False},
        {"type": "tests_pass", "command": "make", "path": "sub"},
    ],
)
def test_what_no_rule_can_decide_is_judged_if_it_has_a_sentence_and_else_refused(tmp_path, check):
    loaded = load(tmp_path, assertions=[{**check, "text": "Is kind"}])
    assert [(each.line, "model judge" in each.message) for each in loaded.findings] == [(5, True)]
    assert loaded.suite.cases[0].document["judge"]["criteria"][0].startswith("Is kind")
    skill = load(tmp_path, assertions=[check]).suite.root
    assert len(evalcore.list_cases(skill).cases) == 1 and evalcore.validate(skill).warnings == ()
    with pytest.raises(evalcore.SkilltrialError, match=r"evals\.json:5: This check cannot be understood"):
        evalcore.run(skill)


@pytest.mark.parametrize(
    ("check", "criterion"),
    [
        ({"type": "not_contains", "text": "sorry"}, 'sorry {"type": "not_contains"}'),
        ({"name": "tone", "check": ["kind", "brief"]}, 'tone {"check": ["kind", "brief"]}'),
        ({"name": "tone", "type": "llm-rubric", "value": "Is kind"}, "Is kind"),
        ({"text": "Is kind", "passed": False, "evidence": "It was rude"}, "Is kind"),
        ({"text": "Short", "description": "Under 100 words"}, "Short - Under 100 words"),
        ({"name": "Says AHOY", "description": "Our brand"}, "Our brand - Says AHOY"),
    ],
)
def test_the_judge_is_given_what_a_check_means_and_no_earlier_verdict(tmp_path, check, criterion):
    assert load(tmp_path, assertions=[check]).suite.cases[0].document["judge"]["criteria"] == [criterion]


def test_a_case_cannot_be_on_both_sides(tmp_path):
    assert "contradict" in load(tmp_path, should_trigger=True, should_not_trigger=True).unsupported[0].message


@pytest.mark.parametrize("keys", [{"asertions": ["A"]}, {"assertions": [{**AHOY, "case_sensitiv": False}]}])
def test_a_misspelt_key_is_an_error(tmp_path, keys):
    assert "Did you mean" in evalcore.validate(load(tmp_path, **keys).suite.root).errors[0].message


@pytest.mark.parametrize(
    ("prompt", "files", "places"),
    [
        ("Look.", ["evals/files/a.csv"], ["evals/files/a.csv"]),
        ("Read a.csv.", ["evals/files/a.csv", "evals/files/b.csv"], ["a.csv", "b.csv"]),
        ("Read evals/files/a.csv", ["files/a.csv"], ["evals/files/a.csv"]),
        ("读取a.csv文件", ["files\\a.csv"], ["a.csv"]),
        ("Read data.csv", ["files/a.csv"], ["files/a.csv"]),
        ("Read a.csv", ["evals/files"], ["."]),
        ("Read a.csv", ["greeter/evals/files/a.csv"], ["a.csv"]),
    ],
)
def test_inputs_go_where_the_prompt_mentions_them(tmp_path, prompt, files, places):
    loaded = load(tmp_path, {"evals/files/a.csv": "", "evals/files/b.csv": ""}, prompt=prompt, files=files)
    assert list(loaded.suite.cases[0].context.inputs) == places


def test_inputs_that_spoil_a_trial_are_named(tmp_path):
    write(tmp_path, {"a.csv": ""})
    loaded = load(tmp_path, prompt=f"Read {tmp_path}/a.csv", files=[f"{tmp_path}/a.csv", "SKILL.md"], assertions=["A"])
    baseline, outside = (each.message for each in loaded.findings)
    assert "the baseline can read it" in baseline and "outside the workspace" in outside


def test_a_trigger_set_with_a_slip_is_still_found(tmp_path):
    queries = [{"query": "Hi", "should_trigger": True}, {"query": "Bye", "should_triger": False}]
    assert "Did you mean" in evalcore.validate(skill_with(tmp_path, queries, "evals/set.json")).errors[0].message


def test_a_run_and_its_import_give_the_same_results(tmp_path, run_shell):
    look = "od -An -tx1 'ü b.bin'; cat tree/in/x.txt note.txt"
    files = ["evals/files/ü b.bin", "files/tree", {"path": "note.txt", "content": "no"}]
    seen = [{"type": "regex", "value": r"00 ff\s+deepno"}, {"type": "tests_pass", "command": "test -f note.txt"}]
    cases = [
        {"id": 1, "prompt": GREET, "assertions": [AHOY]},
        {"id": 2, "prompt": look, "files": files, "assertions": seen},
        {"id": 3, "prompt": "true", "live_only": True},
    ]
    inputs = {"evals/files/ü b.bin": b"\0\xff", "evals/files/tree/in/x.txt": "deep"}
    skill = skill_with(tmp_path / "my skills", {"evals": cases}, **inputs)
    imported = evalcore.import_suite(skill, tmp_path / "else/where")
    assert [each.message.split(":")[0] for each in imported.warnings] == ['"live_only" is not applied']
    assert meaning(imported.suite) == meaning(skill)
    for path in (skill, imported.suite):
        summary = run_shell(path, runtime="none")
        assert [(arm.passed, arm.failed, arm.errors) for arm in summary.arms.values()] == [(2, 0, 0), (1, 1, 0)]
        assert len(entries(summary)) == 6
    assert evalcore.regrade(skill).arms["with_skill"].passed == 2


@pytest.mark.slow
def test_import_overwrites_nothing_and_names_what_it_drops(tmp_path):
    skill = skill_with(tmp_path, [{"id": 1, "prompt": "Hi", "assertions": [AHOY, {"type": "tone"}]}])
    write(skill, {"evals/cases/case-1.yaml": "mine"})
    refused = cli("import", skill / "evals/evals.json")
    assert (refused.code, (skill / "evals/cases/case-1.yaml").read_text()) == (2, "mine")
    assert not (skill / "evals/eval.yaml").exists()
    shutil.rmtree(skill / "evals/cases")
    assert "Not imported" in cli("import", skill / "evals/evals.json", "--json").json["warnings"][0]["message"]
    assert locate(skill).entry.name == "eval.yaml"


@pytest.mark.parametrize(
    "place", ["evals/evals.json", "skills-test/greeter/evals/evals.json", "skills/greeter-workspace/set.json"]
)
def test_a_trigger_set_outside_the_skill_finds_it(tmp_path, run_shell, place):
    queries = {"should_trigger": [GREET], "should_not_trigger": ["true"]}
    write(tmp_path, {"skills/greeter/SKILL.md": SKILL_MD, place: json.dumps(queries)})
    assert locate(tmp_path / place).root == tmp_path / "skills/greeter"
    assert len(entries(run_shell(tmp_path / place, runtime="none"))) == 2
    assert evalcore.regrade(tmp_path / place).state == "finished"


def test_a_trigger_set_among_the_skills_files_hides_only_itself(tmp_path, run_shell):
    prompt = "cd .skills/greeter/assets && test -f logo && test ! -f set.json && echo 'load: greeter' >&2"
    skill = skill_with(tmp_path, {"should_trigger": [prompt]}, "assets/set.json", **{"assets/logo": ""})
    [entry] = entries(run_shell(skill / "assets/set.json", runtime="none")).values()
    assert entry["status"] == "PASS"


def test_of_several_trigger_sets_none_is_guessed_or_hidden(tmp_path):
    other = {"evals/b.json": json.dumps([{"id": "b", "query": "Bye", "should_trigger": False}])}
    skill = skill_with(tmp_path, {"should_trigger": ["Hi"]}, "evals/a.json", **other)
    with pytest.raises(evalcore.SkilltrialError, match="several trigger sets"):
        evalcore.validate(skill)
    evalcore.propose_case(skill, case(), write=True)
    assert [each.id for each in evalcore.list_cases(skill).cases] == ["case-1", "query-1", "b"]


@pytest.mark.slow
def test_an_edit_of_the_skill_is_tried_on_cases_outside_it(tmp_path, run_shell):
    cases = [{"prompt": f"{GREET} # {number}", "assertions": [AHOY]} for number in range(6)]
    skill_md = SKILL_MD.replace("AHOY", "Hi")
    write(tmp_path, {"skills/greeter/SKILL.md": skill_md, "misc/greeter/evals.json": json.dumps(cases)})
    edits = [evalcore.Edit(path="SKILL.md", old="is Hi", new="is AHOY")]
    request = evalcore.PatchRequest(reason="The right word.", edits=edits, engine="shell", runtime="none")
    assert evalcore.apply_patch(tmp_path / "misc/greeter/evals.json", request).verdict == "better"


def test_a_proposed_case_joins_those_in_evals_json(tmp_path):
    skill = skill_with(tmp_path, [{"id": 1, "prompt": "Hi", "assertions": [AHOY]}])
    assert "taken" in evalcore.propose_case(skill, {"id": "case-1", **case()}, write=True).errors[0].message
    assert evalcore.propose_case(skill, case(), write=True).written
    assert {each.id for each in evalcore.list_cases(skill).cases} == {"case-1", "case-2"}


@pytest.mark.slow
def test_a_check_in_evals_json_can_be_patched(tmp_path, run_shell):
    skill = skill_with(tmp_path, [{"prompt": "echo Hello", "assertions": [AHOY]}])
    run_shell(skill, runtime="none")
    edit = evalcore.Edit(path="evals/evals.json", old='"AHOY"', new='"Hello"')
    result = evalcore.apply_patch(skill, evalcore.PatchRequest(reason="Either will do.", edits=[edit]))
    assert (result.applied, {flip.after for flip in result.flips}) == (True, {"PASS"})


def test_weak_case_warnings_fit_triggers_and_conversations(tmp_path):
    def talk(second):
        turns = [{"role": "user", "content": text} for text in ("Hi", second)]
        return {"input": {"turns": turns}, "judge": {"type": "agent_judge", "criteria": ["Kind"]}}

    cases = {
        "quiet": case("Not the greeter skill.", should_trigger=False, expect={"must_not_contain": ["AHOY"]}),
        "yes": case("Wave.", should_trigger=True),
        "no": case("Wave.", should_trigger=False),
        "one": talk("More"),
        "two": talk("Less"),
    }
    [warning] = evalcore.validate(make_skill(tmp_path, cases)).warnings
    assert "one of them must fail" in warning.message


@pytest.mark.slow
def test_windows_files_in_a_c_locale_read_like_clean_ones(tmp_path):
    text = json.dumps([{"id": "größe", "prompt": "读\nü", "files": ["ü.txt"]}], indent=1, ensure_ascii=False)
    saved = ("\ufeff" + text.replace("\n", "\r\n")).encode()
    write(tmp_path / "ü s/greeter", {"SKILL.md": SKILL_MD, "evals/evals.json": saved, "evals/ü.txt": ""})
    imported = cli("import", tmp_path / "ü s/greeter", "--json", env={"LC_ALL": "C", "PYTHONUTF8": "0"}).json
    assert imported["warnings"] == []
    assert [(each.id, each.prompt) for each in evalcore.list_cases(imported["suite"]).cases] == [("größe", "读\nü")]
