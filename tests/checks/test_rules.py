import json
import shlex

import pytest

import evalcore
from evalcore.checks.check import KINDS
from evalcore.diagnose.weak_cases import IdleAgent
from evalcore.records.check import CheckRecord
from evalcore.records.evidence import Evidence, TurnRecord
from evalcore.runs.load import load_runnable
from evalcore.store import snapshot
from evalcore.store.blobs import Digests
from evalcore.store.evidence import StoredEvidence
from tests.support.suites import case, entries, make_skill


def judged(success=(), failure=()):
    return {"type": "rule_based", "success": list(success), "failure": list(failure)}


def calling(name, **arguments):
    return f"echo call: {shlex.quote(json.dumps({'name': name, 'arguments': arguments}))} >&2"


START = {"files": {"src/a.py": "a", "src/b.py": "b", "keep/[id].txt": "k", "gone.txt": "g"}, "git": {"init": True}}
DATA = {"rows": [{"unit price": 7, "id": "1"}], "none": None, "empty": "", "ok": True, "名": [1]}
WORK = "\n".join(
    [
        "echo B > src/b.py; rm gone.txt; touch keep/cache; mkdir -p 'out/é x' folder.md; ln -s /etc/passwd away.log",
        r"printf '\357\273\277# Title\r\nTotal 7\r\n' > 'out/é x/r.md'; echo TODO > out/s.md; echo NaN > nan.json",
        rf"printf '\357\273\277%s\r\n' {shlex.quote(json.dumps(DATA))} > d.json",
        calling("Read", path="a"),
        calling("Bash", command="pytest -q"),
        calling("Read", path="b"),
        calling("command_execution", command="/bin/bash -lc 'git status'"),
        calling("run_shell_command", command="make"),
        calling("bash", command="ls"),
        calling("Note", command="rm -rf x"),
    ]
)
READ_A, READ_B = ({"name": "Read", "args": {"path": path}} for path in "ab")
RULES = [
    ("tool_called", {"name": "Read", "min": 2, "max": 2}, True, "Read was called 2 times"),
    ("tool_called", {"name": "Read", "max": 1}, False, "Read was called 2 times"),
    ("tool_called", {**READ_A, "min": 2}, False, "Read was called 1 time"),
    ("tool_called", {"name": "Edit", "max": 3}, False, "Edit was not called"),
    ("tool_called", {"name": "Edit", "max": 0}, True, "Edit was not called"),
    ("tool_called", "Bash", True, "pytest -q"),
    ("tool_not_called", "Edit", True, "the agent called Read, Bash"),
    ("tool_not_called", READ_B, False, '{"path": "b"}'),
    ("tool_not_called", {"name": "Read", "args": {"path": "c"}}, True, "only with"),
    ("tool_order", ["Read", "Bash", "Read"], True, "the order was Read, Bash, Read"),
    ("tool_order", [READ_B, "Bash"], False, "Bash was not called after Read"),
    ("tool_order", ["Bash", "Bash"], False, "Bash was not called after Bash"),
    ("tool_order", ["Edit", "Bash"], False, "Edit was not called;"),
    *(("command_ran", pattern, True, "the agent ran") for pattern in ("^pytest", "^git status$", "^make$", "^ls$")),
    ("command_ran", "rm -rf|bash", False, 'ran only "pytest -q", "git status"'),
    ("files_match", ["out/**/*.md", "*.{json,yaml}", "keep/[id].txt"], True, "out/é x/r.md"),
    ("files_match", ["*.json", "*.md"], False, "no file matches *.md"),
    ("files_match", ["**/HEAD"], False, "no file matches"),
    ("files_match", ["*.log"], False, "no file matches"),
    ("file_matches", {"path": "out/**", "all": ["^# Title", "(?m)7$"]}, True, "out/é x/r.md has"),
    ("file_matches", {"path": "out/**", "all": ["Title", "TODO"]}, False, "out/s.md lacks /Title/"),
    ("file_matches", {"path": "out/**", "any": ["Title"], "not": ["TODO"]}, False, "out/s.md has /TODO/"),
    ("file_matches", {"path": "out/**", "not": [r"\r"]}, False, "r.md has"),
    ("file_matches", {"path": "no.md", "not": ["TODO"]}, False, "there is no file no.md"),
    ("file_matches", {"path": "away.log", "any": ["root"]}, False, "is a link"),
    ("files_unchanged", ["./src/a.py", "keep/", "keep/[id].txt"], True, "no change to src/a.py, keep/[id].txt"),
    ("files_unchanged", ["src"], False, "src/b.py was changed"),
    ("files_unchanged", ["*.txt"], False, "gone.txt was deleted"),
    *(
        ("json_value", {"path": "d.json", **asked}, holds, found)
        for asked, holds, found in [
            ({"at": "$.rows[0]['unit price']", "equals": 7.0}, True, "has 7 at"),
            ({"at": "rows[-1].id", "equals": 1}, False, 'has "1" at'),
            ({"at": "rows[-1].id", "equals": "1"}, True, 'has "1" at'),
            ({"at": "$.none", "equals": None}, True, "has null"),
            ({"at": "$.empty", "equals": ""}, True, 'has ""'),
            ({"at": "$.lost", "equals": None}, False, "has nothing at $.lost"),
            ({"at": "$.ok", "equals": 1}, False, "has true"),
            ({"at": "名", "equals": [1]}, True, "has [1]"),
            ({"at": "$.none", "exists": True}, True, "has null"),
            ({"at": "$.none", "exists": False}, False, "has null"),
            ({"at": "$.rows[1]", "exists": False}, True, "has nothing"),
            ({"path": "nan.json", "at": "$", "exists": True}, False, "not valid JSON"),
            ({"path": "no.json", "at": "$.a", "exists": False}, False, "there is no file"),
        ]
    ),
]


def checks_of(entry):
    return entry["grading"]["assertion_results"]


def test_each_rule_says_what_it_found_in_success_and_in_failure(tmp_path, run_shell):
    listed = [{kind: value} for kind, value, _, _ in RULES]
    cases = {stage: case(WORK, context=START, judge=judged(**{stage: listed})) for stage in ("success", "failure")}
    results = entries(run_shell(make_skill(tmp_path, cases)))
    for stage in cases:
        for (_, _, holds, found), check in zip(RULES, checks_of(results[f"{stage}/with_skill/1"]), strict=True):
            assert check["passed"] == (holds == (stage == "success")), check
            assert found in check["evidence"], check


def test_prohibitions_earn_nothing_and_defaults_are_not_replaced(tmp_path, run_shell):
    forbidding = [{"tool_not_called": "Edit"}, {"files_unchanged": ["src"]}, {"tool_called": {"name": "t", "max": 0}}]
    judge = judged([*forbidding, {"files_match": ["*.md"]}])
    cases = {
        "idle": case("true", context=START, judge=judge),
        "good": case("touch a.md", context=START, judge=judge),
        "rash": case("touch a.md; rm src/a.py", context=START, judge=judge),
        "default": case(calling("Web"), expect={"tool_not_called": "Edit"}),
    }
    skill = make_skill(tmp_path, cases, settings={"defaults": {"expect": {"tool_not_called": "Web"}}})
    assert [entry["score"] for entry in entries(run_shell(skill)).values()] == [0, 1, 0, 0]


def test_a_file_that_was_cut_or_never_there_is_an_error(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr(snapshot, "LARGEST_CHANGED_FILE", 100)
    expects = {
        "banned": {"file_matches": {"path": "*.txt", "not": ["x"]}},
        "json": {"json_value": {"path": "big.txt", "at": "$", "exists": True}},
        "same": {"files_unchanged": ["big.txt"]},
        "typo": {"files_unchanged": ["small.txt", "smal.txt"]},
        "decided": {"file_matches": {"path": "*.txt", "all": ["tiny"]}, "files_match": ["big.*"]},
    }
    context = {"files": {"small.txt": "tiny", "big.txt": "1"}}
    cases = {name: case("seq 999 > big.txt", context=context, expect=expect) for name, expect in expects.items()}
    results = entries(run_shell(make_skill(tmp_path, cases)))
    assert [entry["status"] for entry in results.values()] == ["ERROR"] * 4 + ["PASS"]
    assert "names smal.txt, but" in results["typo/with_skill/1"]["error"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"tool_called": {"name": "t", "min": 0}}, "always be true"),
        ({"tool_called": {"name": "t", "min": 2, "max": 1}}, "never be true"),
        ({"tool_not_called": {"name": "t", "max": 1}}, 'Unknown key "max"'),
        ({"tool_order": []}, "has no rule"),
        ({"command_ran": "(?=x)"}, "not a valid regular expression"),
        ({"files_match": ["../*"]}, "leads outside"),
        ({"file_matches": {"path": "a"}}, "Fill in one of: all, any, not"),
        ({"file_matches": {"path": "a", "any": ["TODO|"]}}, "matches every text"),
        ({"json_value": {"path": "a", "at": "$.a"}}, 'either "equals" or "exists"'),
        ({"json_value": {"path": "a", "at": "$.a", "equals": None, "exists": True}}, 'either "equals" or "exists"'),
        *(({"json_value": {"path": "a", "at": at, "exists": True}}, "one value") for at in ("$..a", "a[*]", "$.a.*")),
    ],
)
def test_a_rule_that_decides_nothing_is_refused(tmp_path, rule, message):
    report = evalcore.validate(make_skill(tmp_path, {"a": case(judge=judged([rule]))}))
    assert message in report.errors[0].message


@pytest.mark.parametrize(
    ("rule", "weak"),
    [
        ({"files_match": ["**/*.py"]}, True),
        ({"files_match": ["**/*.md"]}, False),
        ({"file_matches": {"path": "src/*.py", "not": ["TODO"]}}, True),
        ({"file_matches": {"path": "src/*.py", "all": ["def "]}}, False),
        ({"json_value": {"path": "d.json", "at": "a", "equals": 1}}, True),
        ({"json_value": {"path": "d.json", "at": "a", "equals": 2}}, False),
        ({"files_unchanged": ["src"], "tool_not_called": "Edit"}, True),
        ({"command_ran": "pytest"}, False),
    ],
)
def test_validate_names_what_an_idle_agent_passes(tmp_path, rule, weak):
    context = {"repo_fixture": "evals/repo", "files": {"d.json": '{"a": 1}'}}
    skill = make_skill(tmp_path, {"a": case(context=context, expect=rule)}, files={"evals/repo/src/a.py": "pass"})
    assert any("does nothing" in found.message for found in evalcore.validate(skill).warnings) == weak


def test_an_idle_agent_sees_the_copied_inputs(tmp_path):
    context = {"inputs": {"in": "evals/repo", "b.py": "evals/repo/src/a.py"}}
    expect = {"files_exist": ["in/src", "b.py"], "file_matches": {"path": "in/**", "all": ["pass"]}}
    cases = {"a": case(context=context, expect=expect, judge=judged([{"files_match": ["in/*.py"]}]))}
    skill = make_skill(tmp_path, cases, files={"evals/repo/src/a.py": "pass"})
    [read] = load_runnable(skill)[0].cases
    assert list(map(IdleAgent(skill, read, has_setup_steps=False).passes, read.checks)) == [True, True, False]


def test_an_idle_agent_knows_what_was_never_there_and_leaves_a_model_judge_alone(tmp_path):
    context = {"repo_fixture": "evals/repo", "files": {"docs/a.md": ""}}
    expect = {"files_unchanged": ["src", "s*", "src/*.py", "docs/", "**/*.md", "lib", "*.py"]}
    judge = {"type": "agent_judge", "model": "m", "criteria": ["Is polite"]}
    cases = {"a": case(context=context, expect=expect, judge=judge)}
    skill = make_skill(tmp_path, cases, files={"evals/repo/src/a.py": "pass"})
    [read] = load_runnable(skill)[0].cases
    unchanged, criterion = read.checks
    assert IdleAgent(skill, read, has_setup_steps=False).never_there(unchanged) == ["lib", "*.py"]
    assert IdleAgent(skill, read, has_setup_steps=True).never_there(unchanged) == []
    assert IdleAgent(skill, read, has_setup_steps=False).passes(criterion) is None


@pytest.mark.parametrize("stage", ["success", "failure"])
def test_a_turn_rule_reads_its_turn_and_never_passes_without_it(stage):
    turns = [("red", "completed"), ("blue", "completed"), ("", "skipped")]
    record = Evidence.model_construct(
        final_message="green",
        turns=[TurnRecord(turn_number=n, content="", response=r, status=s) for n, (r, s) in enumerate(turns, 1)],
    )

    def decide(kind, turn, **value):
        return KINDS[kind](CheckRecord(stage, kind, {"turn": turn, **value})).decide(StoredEvidence(record, Digests()))

    assert [decide("turn_response_contains", turn, contains_all=["red"]).holds for turn in (1, 2)] == [True, False]
    for turn, reason in [(3, "turn 3 was not completed (skipped)"), (4, "there was no turn 4")]:
        for verdict in (
            decide("turn_response_contains", turn, contains_any=["green"]),
            decide("turn_response_not_contains", turn, not_contains=["x"]),
            decide("tool_called_in_turn", turn, name="t"),
            decide("tool_not_called_in_turn", turn, name="t"),
        ):
            assert verdict.holds == (stage == "failure")
            assert reason in verdict.found


def test_a_failed_expect_does_not_hide_a_broken_guard(tmp_path, run_shell):
    checks = {
        "expect": {"must_contain": ["a"], "files_exist": ["none"]},
        "judge": {"type": "rule_based", "success": [{"files_unchanged": ["kept"]}]},
    }
    skill = make_skill(tmp_path, {"a": case("echo a | tee kept", context={"files": {"kept": "x"}}, **checks)})
    assert run_shell(skill).arms["with_skill"].score == 0
