import json
import shlex

import pytest

import evalcore
from evalcore.store import snapshot
from tests.support.suites import case, entries, make_skill, write


@pytest.fixture
def graded(tmp_path, run_shell):
    def graded(script, files=None, **keys):
        skill = make_skill(tmp_path, {"a": case(script, **keys)}, files=files)
        return entries(run_shell(skill))["a/with_skill/1"]

    return graded


def rules(success=(), failure=()):
    return {"type": "rule_based", "success": list(success), "failure": list(failure)}


def has(text, **more):
    return {"output_contains": {"all": [text]}, **more}


def script_judge(**more):
    return {"type": "script", "script_path": "evals/judge", **more}


def calling(name, **arguments):
    return f"echo call: {shlex.quote(json.dumps({'name': name, 'arguments': arguments}))} >&2"


WORK = "echo 'Total: 7'; mkdir out; printf 'a\\r\\n7\\r\\n' > out/t.txt; ln -s out/t.txt link; ln -s /etc/passwd away"


@pytest.mark.parametrize(
    ("key", "passing", "failing"),
    [
        ("must_contain", ["Total", "7"], ["Total", "total"]),
        ("must_contain_any", ["8", "7"], ["8", "9"]),
        ("must_not_contain", ["8"], ["8", "7"]),
        ("exit_code", 0, 1),
        ("files_exist", ["out", "./out/t.txt", "link"], ["out", "away"]),
        ("files_not_exist", ["t.txt", ".skills"], ["t.txt", "out/"]),
        ("golden_file", "evals/right.txt", "evals/wrong.txt"),
        ("file_contains", [{"path": "link", "content": "a\n7"}], [{"path": "away", "content": "root"}]),
    ],
)
def test_expect(graded, key, passing, failing):
    files = {"evals/right.txt": b"\xef\xbb\xbf Total: 7\r\n", "evals/wrong.txt": "Total: 7\nMore"}
    assert [graded(WORK, files, expect={key: value})["score"] for value in (passing, failing)] == [1, 0]


@pytest.mark.parametrize(
    ("key", "true", "false"),
    [
        ("output_contains", {"all": ["7"], "any": ["x", "T"], "not": ["8"]}, {"all": ["7"], "not": ["Total"]}),
        ("output_matches", {"all": [r"(?i)total\D+7$"]}, {"any": [r"\p{Han}", "^7"]}),
        ("exit_code", 0, 3),
        ("files_exist", ["out"], ["in"]),
        ("files_not_exist", ["in"], ["out"]),
        ("tool_called", {"name": "t", "args": {"n": 1.0}}, {"name": "t", "args": {"n": True}}),
        ("tool_called", {"name": "t", "args": {"list": [1, 2]}}, {"name": "t", "args": {"list": [1]}}),
        ("tool_called_in_turn", {"turn": 1, "name": "t"}, {"turn": 1, "name": "T"}),
        ("tool_not_called_in_turn", {"turn": 1, "name": "u"}, {"turn": 1, "name": "t"}),
        ("turn_response_contains", {"turn": 1, "contains_any": ["7"]}, {"turn": 1, "contains_all": ["7", "8"]}),
        ("turn_response_not_contains", {"turn": 1, "not_contains": ["8"]}, {"turn": 1, "not_contains": ["7"]}),
    ],
)
def test_rules(graded, key, true, false):
    result = graded(
        f"{WORK}; {calling('t', n=1, list=[1, 2])}", judge=rules([{key: true}, {key: false}], [{key: false}])
    )
    assert [each["passed"] for each in result["grading"]["assertion_results"]] == [True, True, False]


@pytest.mark.parametrize(
    ("keys", "status", "score"),
    [
        ({"judge": rules([has("yes", weight=3), has("no")])}, "FAIL", 0.75),
        ({"judge": rules([{**has("yes"), "files_exist": ["no"]}])}, "FAIL", 0.5),
        ({"expect": {"must_contain": ["no"], "must_not_contain": ["x"], "exit_code": 0}}, "FAIL", 0),
        ({"expect": {"must_contain": ["yes"], "must_not_contain": ["yes"]}}, "FAIL", 0),
        ({"expect": {"must_not_contain": ["x"], "exit_code": 0}}, "PASS", 1),
        ({"expect": {"must_contain": ["yes"]}, "judge": rules([has("yes")], [has("yes")])}, "FAIL", 0),
        ({"judge": rules([has("yes"), has("no")], [has("x")])}, "FAIL", 0.5),
        (
            {"expect": {"must_contain": ["yes"], "files_exist": ["no"]}, "judge": rules([has("y")], [has("x")])},
            "FAIL",
            1 / 3,
        ),
        ({"title": "No checks"}, "SKIP", None),
    ],
)
def test_scores(graded, keys, status, score):
    result = graded("echo yes", **keys)
    assert (result["status"], result["score"]) == (status, score)


def test_a_failed_expect_skips_the_judge_and_keeps_skill_ups_pass_rate(graded, tmp_path):
    files = {"evals/judge": f"#!/bin/sh\ntouch {tmp_path}/ran"}
    grading = graded("echo no", files, expect={"must_contain": ["yes"], "exit_code": 0}, judge=script_judge())[
        "grading"
    ]
    assert grading["summary"] == {"passed": 1, "failed": 2, "total": 3, "pass_rate": 1 / 3}
    assert grading["assertion_results"][2]["skipped"] and not (tmp_path / "ran").exists()


def test_a_script_sees_the_workspace_as_the_agent_left_it_without_the_skill(graded):
    agent = """rm gone.txt; chmod 750 kept.txt; mkdir empty; ln -s "$PWD/kept.txt" absolute; git add -A
    git commit -qm work; pwd > .git/was-here; echo Done"""
    judge = """#!/usr/bin/env bash
    set -ex
    test ! -e gone.txt -a -x kept.txt -a -d empty -a ! -e .skills
    test "$(cat absolute) $(git log --format=%s) $(git status --porcelain)" = "kept work "
    test "$(cat .git/was-here) $EVAL_FINAL_MESSAGE $EVAL_EXIT_CODE $SKILL_UP_VARIANT" = "$PWD Done 0 with_skill"
    grep -q '"role": "assistant"' "$EVAL_TRANSCRIPT_PATH"
    """
    context = {"git": {"init": True}, "files": {"gone.txt": "", "kept.txt": "kept"}}
    result = graded(agent, {"evals/judge": judge}, context=context, judge=script_judge())
    assert result["status"] == "PASS", result["grading"]


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        ("#!/bin/sh\necho out; echo err >&2; exit 3", "FAIL", "out [stderr: err]"),
        ("\ufeff#!/bin/sh\r\necho fine\r\nexit 0\r\n", "PASS", "fine"),
        ("#!/bin/sh\nsleep 60", "FAIL", "did not end within 1 s"),
        ("#!/usr/bin/env no-such-interpreter\n", "ERROR", "could not start"),
        ("#!/bin/sh\nkill -9 $$", "ERROR", "signal 9"),
    ],
)
def test_how_a_script_ends(graded, script, status, said):
    result = graded("true", {"evals/judge": script}, judge=script_judge(timeout_seconds=1))
    assert result["status"] == status and said in json.dumps(result)


@pytest.mark.parametrize(("variable", "status"), [("EVAL_FINAL_MESSAGE", "ERROR"), ("EVAL_FINAL_MESSAGE_PATH", "PASS")])
def test_an_answer_too_long_for_a_variable_is_never_cut(graded, variable, status):
    files = {"evals/judge": f'#!/bin/sh\ntest "$(wc -c < "${variable}")" -gt 199000'}
    assert graded("yes | head -n 100000", files, judge=script_judge())["status"] == status


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"expect": {"files_exist": ["big"], "file_contains": [{"path": "small", "content": "y"}]}}, "PASS"),
        ({"expect": {"file_contains": [{"path": "big", "content": "y"}]}}, "ERROR"),
        ({"judge": script_judge()}, "ERROR"),
    ],
)
def test_only_a_check_that_needs_cut_evidence_is_an_error(graded, monkeypatch, keys, status):
    monkeypatch.setattr(snapshot, "LARGEST_CHANGED_FILE", 100)
    assert graded("yes | head -n 99 > big; echo y > small", {"evals/judge": "#!/bin/sh"}, **keys)["status"] == status


def test_absence_cannot_be_judged_from_a_cut_list_of_files(graded, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_CHANGED_PATHS", 3)
    assert graded("touch a b c d e", expect={"files_not_exist": ["e"]})["error_cause"] == "evidence_cut"


def test_a_crashed_judge_is_mended_without_an_agent(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"a": case("touch made", judge=script_judge())}, files={"evals/judge": "#!/nowhere"})
    assert run_shell(skill).arms["with_skill"].errors == 1
    write(skill, {"evals/judge": "#!/bin/sh\ntest -e made"})
    assert evalcore.regrade(skill).arms["with_skill"].passed == 1


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("#!/usr/bin/env python3\nimport not_installed", "ERROR"),
        ("#!/usr/bin/env python3\ndef (", "ERROR"),
        ("#!/usr/bin/env python3\nprint(undefined)", "ERROR"),
        ("#!/bin/bash\nnot-installed x", "ERROR"),
        ("#!/bin/sh\nif then", "ERROR"),
        ("#!/usr/bin/env python3\nimport sys; sys.path.append('.'); import solution", "FAIL"),
        ("#!/usr/bin/env python3\nopen('missing.txt')", "FAIL"),
        ("#!/bin/bash\n./solution.sh", "FAIL"),
        ("#!/bin/bash\npython3 broken.py", "FAIL"),
    ],
)
def test_a_judges_own_fault_is_an_error_and_the_agents_is_a_failure(graded, script, status):
    assert graded("echo 'def (' > broken.py", {"evals/judge": script}, judge=script_judge())["status"] == status


def test_failing_an_expect_check_cannot_dodge_a_guard(graded):
    expect = {"must_contain": ["yes"], "must_contain_any": ["more"]}
    assert graded("echo yes sorry", expect=expect, judge=rules(failure=[has("sorry")]))["score"] == 0


def test_a_check_that_a_secret_is_never_printed_can_fail(graded, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", canary := "canary-0123456789abc")
    assert graded("echo $DEPLOY_TOKEN", expect={"must_not_contain": [canary]})["status"] == "FAIL"
    judge = {"evals/judge": '#!/bin/sh\n! grep -F "$DEPLOY_TOKEN" "$EVAL_FINAL_MESSAGE_PATH"'}
    assert graded("echo $DEPLOY_TOKEN", judge, judge=script_judge())["status"] == "FAIL"
