"""Every kind of check: how run.json stores it, and what trial.json says of a good answer and of a bad one."""

import json
import shutil

import pytest

import evalcore
from tests.release.pins import hold
from tests.release.support import CUSTOM_ENGINE, first_edit, store_of, trial_records
from tests.support.shell_engine import SKILL
from tests.support.suites import SKILL_MD, case, make_skill, read_json

_GRADED = ("name", "passed", "expected", "evidence", "guard", "skipped", "weight", "fraction", "member", "judged_by")


def calls(name, **arguments):
    return f"echo 'call: {json.dumps({'id': name, 'name': name, 'arguments': arguments})}' >&2"


GOOD = [
    calls("Read", file_path="keep.txt"),
    calls("Bash", command="make all"),
    """echo '{"total": 7, "note": null}' > out.json""",
    "echo 'Total: 7' > report.md",
    "echo 'def double(n): return 2 * n' > work.py",
    """echo '{"greeting": "AHOY matey"}'""",
]
BAD = [
    calls("Write", file_path="junk.tmp"),
    """echo '{"total": "six"}' > out.json""",
    "echo changed | tee keep.txt > junk.tmp",
    "echo 'def double(n): return n * n' > work.py",
    "echo Sorry, I cannot do that for you today.; echo Goodbye",
]
PROMPT = f"if [ -e {SKILL} ]; then {'; '.join(GOOD)}; else {'; '.join(BAD)}; fi"
SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "integer"}}}

ANYWHERE = {
    "files_exist": ["report.md"],
    "files_not_exist": ["junk.tmp"],
    "files_match": ["*.md"],
    "files_unchanged": ["keep.*"],
    "file_matches": {"path": "*.md", "all": [r"Total: \d"], "any": ["7", "8"], "not": ["TODO"]},
    "json_value": {"path": "out.json", "at": "$.total", "equals": 7},
    "json_schema": {"path": "out.json", "schema": SCHEMA},
    "word_count": {"max": 5},
    "line_count": {"path": "report.md", "min": 1, "max": 3},
    "tool_called": {"name": "Bash", "args": {"command": "make all"}, "min": 1, "max": 2},
    "tool_not_called": "Write",
    "tool_order": ["Read", {"name": "Bash", "args": {"command": "make all"}}],
    "command_ran": r"make\s+all",
}
ONLY_IN_EXPECT = {
    "must_contain": ["AHOY", "matey"],
    "must_contain_any": ["AHOY", "Grüß Gott"],
    "must_not_contain": ["Sorry"],
    "golden_file": "evals/golden.txt",
    "file_contains": [{"path": "report.md", "content": "Total"}],
}
RULES = [
    *({kind: value} for kind, value in ANYWHERE.items()),
    {"output_contains": {"all": ["AHOY"], "any": ["matey", "sailor"], "not": ["Sorry"]}, "weight": 3},
    {"output_contains": {"not": ["Sorry"]}},
    {"output_contains": {"any": ["AHOY", "a long text " * 20]}},
    {"output_matches": {"all": ["A.OY"], "any": ["(?i)MATEY"], "not": ["^Sorry"]}},
    {"json_value": {"path": "out.json", "at": "$.note", "equals": None}},
    {"json_value": {"path": "out.json", "at": "$.note", "exists": True}},
    {"json_value": {"path": "out.json", "at": "$.other", "exists": False}},
    {"json_schema": {"schema": {"required": ["greeting"]}}},
    {"word_count": {"path": "report.md", "min": 2}, "line_count": {"max": 1}},
    {"tool_called": "Read"},
    {"tool_called": {"name": "Write", "max": 0}},
    {"tool_called": {"name": "Write", "min": 0, "max": 1}},
    {"tool_not_called": {"name": "Write", "args": {"file_path": "junk.tmp"}}},
]
TURN_RULES = [
    {"turn_response_contains": {"turn": 1, "contains_all": ["AHOY"], "contains_any": ["matey", "sailor"]}},
    {"turn_response_not_contains": {"turn": 1, "not_contains": ["Sorry"]}},
    {"tool_called_in_turn": {"turn": 1, "name": "Bash", "args": {"command": "make all"}}},
    {"tool_not_called_in_turn": {"turn": 1, "name": "Write"}},
]
FINDINGS = {
    "type": "findings",
    "findings": [{"name": "the greeting", "contains": ["AHOY"], "weight": 2}, {"name": "a word", "matches": ["[Gg]"]}],
    "decoys": [{"name": "an apology", "contains": ["Sorry"], "weight": 0.5}],
}
FILES = {
    "evals/golden.txt": '{"greeting": "AHOY matey"}\n',
    "evals/check.sh": "#!/bin/sh\ntest -e report.md && echo Found. || { echo 'No report.'; exit 1; }\n",
    "evals/hidden/test_work.py": "from work import double\n"
    "def test_two(): assert double(2) == 4\n"
    "def test_three(): assert double(3) == 6, 'not doubled'\n",
    "evals/hidden/junit.sh": "test -e report.md || fault='<failure message=\"no report\"/>'\n"
    'echo "<testsuite><testcase name=\\"a\\"/><testcase name=\\"b\\">$fault</testcase></testsuite>"'
    ' > "$EVAL_JUNIT_PATH"\n',
}


def task(prompt=PROMPT, **keys):
    return case(prompt, context={"files": {"keep.txt": "kept\n"}}, **keys)


def conversation(post_condition=None, **keys):
    first = {"role": "user", "content": PROMPT} | ({"post_condition": post_condition} if post_condition else {})
    return task(**keys) | {"input": {"turns": [first, {"role": "user", "content": "echo Done"}]}}


def rules(**lists):
    return {"type": "rule_based", **lists}


EXITS = f"echo AHOY; test -e {SKILL}"
CASES = {
    "expect": task(expect=ONLY_IN_EXPECT | ANYWHERE | {"weight": 2}),
    "expect-exit-code": task(EXITS, expect={"exit_code": 0, "must_contain": ["AHOY"]}),
    "success": task(judge=rules(success=RULES, weight=2)),
    "success-exit-code": task(EXITS, judge=rules(success=[{"exit_code": 0}])),
    "failure": task(judge=rules(failure=RULES)),
    "failure-exit-code": task(EXITS, judge=rules(failure=[{"exit_code": 1}], success=[{"word_count": {"min": 1}}])),
    "turns-success": conversation(judge=rules(success=TURN_RULES)),
    "turns-failure": conversation(judge=rules(failure=TURN_RULES)),
    "post-condition": conversation({"must_contain_all": ["AHOY"], "must_not_contain": ["Sorry"]}),
    "script": task(judge={"type": "script", "script_path": "evals/check.sh"}),
    "command": task(judge={"type": "script", "command": "test -e\\\n  report.md", "timeout_seconds": 20, "weight": 2}),
    "python-tests": task(judge={"type": "tests", "test_files": ["evals/hidden/test_work.py"]}),
    "junit-tests": task(
        judge={
            "type": "tests",
            "test_files": ["evals/hidden/junit.sh"],
            "command": "sh hidden/junit.sh",
            "into": "hidden",
            "count": 2,
        }
    ),
    "findings": task(judge=FINDINGS),
    "findings-in-a-file": task(f"({PROMPT}) > said.txt", judge=FINDINGS | {"answer_file": "said.txt", "weight": 2}),
    "members": task(
        expect={"files_exist": ["out.json"]},
        judges=[
            {"id": "words", **rules(success=[{"output_contains": {"all": ["AHOY"]}}])},
            {"id": "report", "type": "script", "script_path": "evals/check.sh"},
        ],
    ),
    "behind-expect": task(expect={"must_contain": ["AHOY"]}, judge={"type": "script", "command": "true"}),
    "trigger": task(f"test -e {SKILL} && echo 'load: greeter' >&2; echo AHOY", should_trigger=True),
}


def graded(trial):
    outcome = trial["outcome"]
    checks = [{key: check[key] for key in _GRADED} for check in outcome["checks"]]
    return {"status": outcome["status"], "score": outcome["score"], "checks": checks}


def check_facts(summary):
    """The skill's arm gives the good answer, and the baseline the bad one."""
    facts = {each["id"]: {"stored": each["checks"]} for each in read_json(summary.dir, "run.json")["cases"]}
    for trial in trial_records(summary.dir):
        facts[trial["trial"]["case_id"]][trial["trial"]["arm"]] = graded(trial)
    return facts


def basis_of(skill, **request):
    """It is a digest of the checks' JSON, so it also holds their keys to their order."""
    edit = evalcore.Edit(path="SKILL.md", old="Greets people.", new="Greets everyone.")
    evalcore.apply_patch(skill, evalcore.PatchRequest(reason="Wider.", edits=[edit], keep="unless_worse", **request))
    basis = first_edit(skill)["basis"]
    assert basis, "The gate did not try the edit."
    return basis


def test_rules_scripts_and_graders(tmp_path, run_shell):
    skill = make_skill(tmp_path, CASES, files=FILES)
    facts = check_facts(run_shell(skill, baseline=True))
    hold("checks", facts | {"basis": basis_of(skill, engine="shell")})


def test_the_suites_checks_join_a_cases_own(tmp_path, run_shell):
    inherited = ANYWHERE | ONLY_IN_EXPECT | {"exit_code": 0, "weight": 3}
    own = {
        "must_contain": ["greeting", "AHOY"],
        "must_contain_any": ["matey"],
        "exit_code": 1,
        "files_exist": ["out.json"],
        "file_matches": {"path": "out.json", "all": ["total"]},
        "json_value": {"path": "out.json", "at": "$.note", "exists": True},
        "json_schema": {"schema": {"type": "object"}},
        "word_count": {"min": 1},
        "line_count": {"max": 9},
        "tool_called": "Read",
        "tool_not_called": "Edit",
        "tool_order": ["Read", "Bash"],
        "command_ran": "make",
    }
    skill = make_skill(
        tmp_path, {"joined": task(expect=own)}, files=FILES, settings={"defaults": {"expect": inherited}}
    )
    hold("checks_joined", read_json(run_shell(skill).dir, "run.json")["cases"][0]["checks"])


def test_render_checks(tmp_path, run_shell, stub_programs):
    """The files are never made, so no program has to do more than start. Without bubblewrap, PATH finds the stubs."""
    stub_programs(
        bwrap="exit 1",
        tesseract="echo eng; echo deu",
        **dict.fromkeys(("chromium", "pdftoppm", "ffmpeg", "ffprobe"), ":"),
    )
    render = [
        {"path": "page.html", "text": ["Welcome", "Tschüss"], "language": "deu", "viewport": {"width": 800}},
        {"path": "logo.svg"},
        {"path": "card.png", "width": 640, "height": {"min": 300}, "weight": 3},
        {"path": "paper.pdf", "pages": {"max": 2}, "max_blank": 0},
        {"path": "clip.mp4", "duration": {"min": 3.8, "max": 4.2}, "max_blank": 0.25, "frames": 4},
    ]
    skill = make_skill(tmp_path, {"render": case("echo AHOY", judge={"type": "render", "render": render, "weight": 2})})
    hold("checks_render", check_facts(run_shell(skill)) | {"basis": basis_of(skill, engine="shell")})


def model_judge(*criteria, **more):
    return {"type": "agent_judge", "criteria": list(criteria), **more}


JUDGED = {
    "plain": {"judge": model_judge("It greets.", "It is kind, naïve even.")},
    "loading": {"judge": model_judge("The skill was invoked.")},
    "model": {"judge": model_judge("It is brief.", model="judge-1", pass_threshold=0.5, timeout_seconds=50, weight=2)},
    "variable": {"judge": model_judge("It is clear.", model="${JUDGE_MODEL}", context={"profile": "minimal"})},
    "engine": {"judge": model_judge("It is polite.", engine=CUSTOM_ENGINE | {"name": "own-judge"})},
    "material": {
        "judge": model_judge(
            "It fits the rubric.",
            context={
                "transcript": "truncate",
                "generated_files": "include",
                "limits": {"max_bytes": 4000, "transcript_max_turns": 5, "workspace_diff_max_lines": 50},
                "attachments": [{"path": "evals/golden.txt", "label": "Key"}, {"path": "made.txt"}],
            },
            skills=[{"source": "local_path", "path": "evals/rubric", "exclude": ["*.tmp"]}],
        )
    },
    "after-others": {
        "judges": [
            {"id": "rules", **rules(success=[{"word_count": {"min": 1}}])},
            {"id": "script", "type": "script", "script_path": "evals/check.sh"},
            {"id": "command", "type": "script", "command": "true"},
            {
                "id": "tests",
                "type": "tests",
                "test_files": ["evals/hidden/junit.sh"],
                "command": "sh junit.sh",
                "count": 2,
            },
            {"id": "findings", **FINDINGS},
            {"id": "first", **model_judge("It comes first.")},
            {"id": "second", **model_judge("It comes second.")},
        ]
    },
}


@pytest.fixture
def judged_skill(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_MODEL", "judge-2")
    prompt = "test -e .agents/skills/greeter && echo AHOY || echo Hello"
    files = FILES | {"evals/rubric/SKILL.md": SKILL_MD.replace("greeter", "rubric")}
    cases = {name: case(prompt, **keys) for name, keys in JUDGED.items()}
    return make_skill(tmp_path, cases, files=files, engine=CUSTOM_ENGINE)


def test_criteria(judged_skill):
    facts = check_facts(evalcore.run(judged_skill, evalcore.RunOptions(baseline=True)))
    hold("checks_criteria", facts | {"basis": basis_of(judged_skill)})


def test_the_keys_of_stored_verdicts(judged_skill):
    """A key covers the evidence's id, which is random. So the ids are replaced, and a regrade asks again."""
    evalcore.run(judged_skill)
    store = store_of(judged_skill)
    for file in store.rglob("trial.json"):
        trial = json.loads(file.read_text())
        trial["evidence"]["id"] = f"evidence-of-{trial['trial']['case_id']}"
        file.write_text(json.dumps(trial))
    shutil.rmtree(store / ".blobs/verdicts")
    evalcore.regrade(judged_skill)
    keys = {json.loads(file.read_text())["found"]: file.stem for file in store.glob(".blobs/verdicts/*.json")}
    assert len(keys) == 9
    hold("verdict_keys", dict(sorted(keys.items())))
