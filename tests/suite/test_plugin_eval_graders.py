"""The graders of `claude plugin eval`, as the judges of an ordinary suite."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

import evalcore
from evalcore.parsing.yaml_source import parse_yaml
from evalcore.suite.evals_json.values import Notes
from evalcore.suite.plugin_eval.graders import Grader, Setting, judges_of
from tests.checks.test_model_judges import stand_in  # noqa: F401
from tests.support.model_server import Call, LoadSkill, Say, Shell, sequence
from tests.support.shell_engine import GREET
from tests.support.suites import case, entries, make_skill, write


def translate(graders, root=Path(), body="", mocks="none"):
    notes = Notes(Path("case.yaml"))
    listed = parse_yaml(yaml.safe_dump({"graders": graders}, sort_keys=False).encode())["graders"]
    setting = Setting(root, root / "evals/a", "desk", mocks)
    return judges_of([Grader(each, notes, body=body) for each in listed], setting), notes


def judges(*graders, **setting):
    made, notes = translate(list(graders), **setting)
    assert not notes.refusals
    return made


def regex(pattern, **keys):
    return {"type": "regex", "pattern": pattern, **keys}


def in_file(path):
    return {"source": "file", "path": path}


def used(tool, pattern=None, **keys):
    return {"type": "tool_used", "tool": tool, **({"input_match": pattern} if pattern else {}), **keys}


def order(before, after):
    return {"type": "tool_order", "before": before, "after": after}


def exists(path, **keys):
    return {"type": "file_exists", "path": path, **keys}


def calling(name, **arguments):
    return f"echo call: {shlex.quote(json.dumps({'name': name, 'arguments': arguments}))} >&2"


def verdicts(entry):
    return [check["passed"] for check in entry["grading"]["assertion_results"]]


WORK = "\n".join(
    [
        r"mkdir -p out 'app/[id]'; echo one > out/a.txt; echo new > old.txt; printf '\357\273\277a\r\n' > crlf.txt",
        "touch .hid 'app/[id]/p.tsx'; echo 'load: greeter' >&2",
        calling("Write", file_path="out/a.txt", content="é"),
        calling("Read", file_path="old.txt"),
        calling("Write", file_path="old.txt"),
        calling("command_execution", command="/bin/bash -lc 'git status'"),
        calling("file_change", changes=[{"path": "/w/b", "kind": "update"}]),
        calling("webfetch", url="u", maxBytes=1),
        "echo Total a",
    ]
)
VERDICTS = [
    (regex("(?<=total )a", flags="i"), True),
    (regex("total"), False),
    (regex("total", match="not_contains"), True),
    (regex("a", match="count:2"), True),
    (regex("a", match="count:1"), False),
    (regex("z", match="count:0"), True),
    (regex("^one$", target=in_file("out/a.txt")), False),
    (regex("^one$", flags="m", match="count:1", target=in_file("out/a.txt")), True),
    (regex(r"^a\r\n", target=in_file("crlf.txt")), True),
    (regex(r"^a\n", target=in_file("crlf.txt")), False),
    (regex("x", match="not_contains", target=in_file("none.txt")), False),
    (regex(r"^\.hid\napp/\[id\]/p.tsx\ncrlf.txt\nout/a.txt$", target="files"), True),
    (regex(r'"name":"Bash","input":\{"command":"git status"', target="trace"), True),
    (regex("mkdir", target="trace"), False),
    *((exists(path), True) for path in ("out/?.txt", "**/a.txt", "out/**", "**a.txt", "*hid", "app/[id]/*.tsx")),
    *((exists(path), False) for path in ("old.txt", "a.txt", "out", "out/[a].txt", "OUT/a.txt")),
    (exists("old.txt", exists=False), True),
    (exists("*.txt", exists=False), False),
    (used("Write", min=2, max=2), True),
    (used("Write", '"content":"é"', max=1), True),
    (used("Write", "OUT"), False),
    (used("Write", min=0, max=0), False),
    (used("Glob", min=0, max=0), True),
    (used("Bash", '^{"command":"git status"}$'), True),
    (used("Edit"), True),
    (used("WebFetch", '"max_bytes":1'), True),
    (used("Skill", '^{"skill":"desk:greeter"}$'), True),
    (order("Skill", "Write"), True),
    (order("Read", "Write"), False),
    (order("Read", {"tool": "Write", "input_match": "old"}), True),
    (order("Write", "Write"), False),
    (order("Glob", "Write"), False),
    (order("Write", "Glob"), False),
]


def test_each_grader_gives_its_verdict_and_a_regrade_the_same(tmp_path, run_shell):
    listed = judges(*(grader for grader, _ in VERDICTS))
    skill = make_skill(tmp_path, {"a": case(WORK, context={"files": {"old.txt": "old"}}, judges=listed)})
    for summary in (run_shell(skill), evalcore.regrade(skill)):
        (entry,) = entries(summary).values()
        assert list(zip([grader for grader, _ in VERDICTS], verdicts(entry), strict=True)) == VERDICTS


def test_prohibitions_earn_their_weight_and_some_graders_count_only_with_the_skill(tmp_path, run_shell):
    graders = [
        regex("AHOY", weight=3),
        used("Skill"),
        regex("never said", arm="with-only", weight=9),
        used("Bash", min=0, max=0, weight=2),
        exists("*.tmp", exists=False),
    ]
    cases = {
        "a": case(f"touch a.tmp; {GREET}", judges=judges(*graders)),
        "b": case(f"true; {GREET}", judges=judges(used("Skill", min=0, max=0), regex("."))),
    }
    skill = make_skill(tmp_path, cases, benchmark={"enabled": True})
    found = entries(run_shell(skill))
    assert {key: (entry["status"], entry["score"], verdicts(entry)) for key, entry in found.items()} == {
        "a/with_skill/1": ("FAIL", pytest.approx(5 / 6), [True, True, False, True, False]),
        "a/without_skill/1": ("FAIL", pytest.approx(2 / 6), [False, True, False]),
        "b/with_skill/1": ("FAIL", 1, [False, True]),
        "b/without_skill/1": ("PASS", 1, [True]),
    }
    assert not [each for each in evalcore.validate(skill).warnings if "does nothing" in each.message]


def test_with_nothing_else_to_score_a_grader_counts_in_both_arms():
    (judge,), notes = translate([used("Skill")])
    assert "with_skill_only" not in judge and "adds to the lift" in notes.findings[0].message
    on_calls = [regex("a"), regex("b", target="mock_calls"), used("Skill", arm="both")]
    for mocks, only in (("plugin", True), ("other", None)):
        assert [each.get("with_skill_only") for each in judges(*on_calls, mocks=mocks)] == [None, only, None]


def test_a_case_needs_something_to_score(tmp_path):
    only = {"type": "rule_based", "success": [{"tool_called": "Read"}], "with_skill_only": True}
    (error,) = evalcore.validate(make_skill(tmp_path, {"a": case(judge=only)})).errors
    assert "leaves nothing to score" in error.message


def test_model_graders_share_a_judge_and_none_is_paid_for_in_vain(tmp_path, run_shell, stand_in):  # noqa: F811
    root = tmp_path / "greeter"
    write(root, {"evals/a/good.jsonl": "{}"})
    listed = judges(
        {"type": "llm", "criteria": "It greets."},
        {"type": "llm"},
        {"type": "llm", "criteria": "It is neat.", "focus": in_file("a.md"), "arm": "with-only", "name": "Is Neat"},
        {"type": "baseline", "baseline_file": "good.jsonl", "criteria": "Tone.", "weight": 2},
        root=root,
        body="\nIt never ends.\n",
    )
    assert [judge["id"] for judge in listed] == ["criteria", "is-neat", "baseline"]
    skill = make_skill(tmp_path, {"a": case(GREET, judges=listed)}, benchmark={"enabled": True})
    assert run_shell(skill, dry_run=True).estimate.judge_runs == 5
    found = entries(run_shell(skill))
    assert [(entry["status"], entry["score"]) for entry in found.values()] == [("FAIL", 0.75)] * 2
    evalcore.regrade(skill)
    assert len(stand_in.asked) == 5
    asked = "\n".join(stand_in.asked)
    assert "Going only by the file a.md" in asked and "author, the reference transcript" in asked


@pytest.mark.parametrize(
    ("grader", "line", "message"),
    [
        ({"type": "python"}, 3, 'the type "python" is not supported'),
        ({"pattern": "a"}, 2, 'it has no "type"'),
        (regex("a", flag="i"), 5, 'Unknown key "flag"'),
        (regex("a", flags="y"), 4, 'the flag "y" is not supported'),
        (regex("("), 4, "not a valid JavaScript regular expression"),
        (regex("a", match="count"), 5, "count:N"),
        (regex("a", target="stdout"), 5, 'cannot be "stdout"'),
        (regex("a", target=in_file("../a")), 7, "leads outside"),
        (regex("a", target=in_file("*.md")), 5, "not as a glob"),
        (regex("a", target="mock_calls"), 5, "has no mocks"),
        (regex("a", weight=0), 5, "weight must be greater than 0"),
        (regex("a", arm="without"), 5, 'arm cannot be "without"'),
        ({"type": "regex"}, 2, "no pattern"),
        ({"type": "llm"}, 2, "no criteria"),
        ({"type": "baseline", "baseline_file": "no.jsonl"}, 4, 'no file "no.jsonl"'),
        (used("Bash", "(?i)a"), 5, "not a valid JavaScript regular expression"),
        (used("Bash", max=0), 5, 'write "min: 0" too'),
        (used("Bash", min=0), 5, "can never fail"),
        (exists("*.{js,ts}"), 4, "matches no file"),
    ],
)
def test_what_cannot_work_is_refused_by_name(grader, line, message):
    made, notes = translate([{"name": "mine", **grader}])
    (refusal,) = notes.refusals
    assert not made and refusal.line == line
    assert refusal.message.startswith('Grader "mine": ') and message in refusal.message


def test_any_name_gives_an_id_of_its_own():
    names = ["a", "A", "a-2", "1st try", "合计", "合计", "x" * 99]
    ids = [judge["id"] for judge in judges(*(regex("a", name=name) for name in names))]
    assert ids == ["a", "a-2", "a-2-2", "regex-1st-try", "regex", "regex-2", "x" * 56]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_the_same_graders_serve_both_real_agents(tmp_path, model, monkeypatch, engine):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    patch = Shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: b.md\n+b\n*** End Patch\nEOF")
    add_file = patch if engine == "codex" else Call("Write", {"file_path": "b.md", "content": "b"})
    find = Call("find", {"id": 7}, "mcp__db") if engine == "codex" else Call("mcp__db__find", {"id": 7})
    model.script = sequence(LoadSkill("greeter"), Shell("echo made > out.txt"), add_file, find, Say("AHOY"))
    graders = [
        used("Skill", r'"skill"\s*:\s*"(?:[\w-]+:)?greeter"', max=1),
        used("Bash", '"command":"echo made', max=1),
        used("Bash", max=1),
        order("Skill", "Bash"),
        regex(r'^\{"type":"assistant".*"type":"text","text":"AHOY"', flags="m", target="trace"),
        regex(r'"name":"Bash","input":\{"command":"echo made', target="trace"),
        regex(r"^b.md\nout.txt$", target="files"),
        used("Write", max=1),
        regex(r'^{"tool":"mcp__db__find","input":{"id":7},"output":"Ada","verdict":"ok"}$', target="mock_calls"),
        regex('"subtype":"init"', target="trace"),
    ]
    cases = {
        "a": case(judges=judges(*graders, mocks="other")),
        "reads": case("Read.", judges=judges(used("Read", min=0, max=0))),
    }
    mcp = {"servers": [{"name": "db", "mode": "mocked", "config_ref": "evals/db.yaml"}]}
    skill = make_skill(
        tmp_path, cases, mcp=mcp, files={"evals/db.yaml": {"tool_responses": {"find": {"default": "Ada"}}}}
    )
    summary = evalcore.run(skill, evalcore.RunOptions(engine=engine))
    found, is_claude = entries(summary), engine == "claude_code"
    assert verdicts(found["a/with_skill/1"]) == [*[True] * 9, is_claude]
    assert found["reads/with_skill/1"]["status"] == ("PASS" if is_claude else "ERROR")
    told = summary.model_dump_json()
    assert ("is rebuilt" in told, "calls of Read, a tool of Claude Code" in told) == (not is_claude,) * 2
