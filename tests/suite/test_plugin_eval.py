"""Suites of `claude plugin eval`: reading them, running them, and agreeing with the real command."""

import json
import os
import subprocess

import anyio
import pytest
import yaml

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.runs.inputs import cases_of
from evalcore.store.blobs import Digests
from evalcore.suite.locate import locate
from evalcore.suite.reader import read_suite
from evalcore.trial.mcp_mocks import FixtureMock
from tests.support.model_server import Call, LoadSkill, Say, sequence
from tests.support.suites import SKILL_MD, case, entries, write

SAYS_AHOY = "---\ntype: regex\n---\nAHOY\n"


def grader(name, type="regex", **keys):
    return {"name": name, "type": type, **keys}


def case_yaml(name, prompt="Greet me.", graders=None, execution=None, **keys):
    execution = {"prompt": prompt, **(execution or {})}
    graders = graders or [grader("ahoy", pattern="AHOY")]
    return {"schema_version": "1.1", "name": name, "runs": 1, "execution": execution, "graders": graders, **keys}


def make_plugin(parent, files, **manifest):
    usual = {
        ".claude-plugin/plugin.json": json.dumps({"name": "desk", **manifest}),
        "skills/greeter/SKILL.md": SKILL_MD,
    }
    write(parent / "desk", usual | files)
    return parent / "desk"


def suite_of(path):
    loaded = read_suite(locate(path))
    assert loaded.suite and not loaded.unsupported, (loaded.findings, loaded.unsupported)
    return loaded.suite


def told(findings):
    return [f"{os.path.basename(each.file)}:{each.line}: {each.message}" for each in findings]


def scores(summary):
    return {trial: entry["score"] for trial, entry in entries(summary).items()}


BOTH_LAYOUTS = {
    "evals/one/case.yaml": case_yaml("one", runs=2),
    "evals/group/two/prompt.md": "---\nruns: 2\ntags: [smoke]\n---\n\nSay hello.\n",
    "evals/group/two/graders/ahoy.md": SAYS_AHOY,
    "evals/three/case.yaml": case_yaml("three", execution={"timeout_seconds": 5}),
    "evals/three/prompt.md": "---\nruns: 2\ntimeout_seconds: 7\n---\nThe body wins.\n",
    "evals/three/graders/later.md": SAYS_AHOY,
    "evals/results/2026-01-01T00-00/prompt.md": "No case.",
}


@pytest.mark.parametrize("saved", [str.encode, lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()])
def test_both_layouts_are_read_and_the_frontmatter_wins(tmp_path, saved):
    files = {path: saved(text) if isinstance(text, str) else text for path, text in BOTH_LAYOUTS.items()}
    suite = suite_of(make_plugin(tmp_path, files))
    assert [(each.id, each.prompt, each.timeout_seconds, each.tag) for each in suite.cases] == [
        ("two", "Say hello.", 300, "smoke"),
        ("one", "Greet me.", 300, ""),
        ("three", "The body wins.", 7, ""),
    ]
    assert [check.record.member for check in suite.cases[2].checks] == ["ahoy", "later"]
    assert (suite.settings.cases.repeats, suite.settings.benchmark.enabled) == (2, True)


@pytest.mark.parametrize(
    ("path", "ids"),
    [
        ("evals", ["two", "one", "three"]),
        ("evals/group", ["two"]),
        ("evals/one", ["one"]),
        ("evals/one/case.yaml", ["one"]),
    ],
)
def test_a_part_of_the_suite_can_be_named_and_all_of_it_stays_hidden(tmp_path, path, ids):
    plugin = make_plugin(tmp_path, BOTH_LAYOUTS)
    suite = suite_of(plugin / path)
    assert ([each.id for each in suite.cases], suite.root, suite.own_path) == (ids, plugin, plugin / "evals")


def test_the_manifest_moves_the_suite_and_groups_may_share_a_name(tmp_path):
    files = {f"qa/{group}/basic/case.yaml": case_yaml("basic") for group in "ab"}
    plugin = make_plugin(tmp_path, files, experimental={"evals": "qa"})
    assert [each.id for each in suite_of(plugin).cases] == ["a-basic", "b-basic"]
    evalcore.import_suite(plugin)
    assert plugin / "qa" in suite_of(plugin).skills[0].hidden


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"c/case.yaml": case_yaml("c", context={"history_file": "h.jsonl"})}, "case.yaml:11: context.history_file is"),
        ({"c/case.yaml": case_yaml("c", plugins=["../..", "stub"])}, 'case.yaml:10: plugins: "stub" is not supported'),
        ({"c/case.yaml": case_yaml("c", execution={"env": {"PATH": "x"}})}, 'case.yaml:6: env: "PATH" is not allowed'),
        ({"c/case.yaml": case_yaml("c", context={"scaffold_script": "s.sh"})}, 'no file "evals/c/s.sh"'),
        ({"mocks/db/find.md": "---\ntype: agent\n---\nBe a database."}, "find.md:2: type: agent is not supported"),
        ({"mocks/db/_server.md": "Be a database."}, "_server.md:1: _server.md is not supported"),
        ({"mocks/db/find.md": "{{file:fixtures/gone.txt}}"}, 'find.md:1: No file in db/ matches "fixtures/gone.txt"'),
        ({"mocks/db/find.md": "---\nexpect: {q: /(?=a)/}\n---\n"}, "find.md:2: expect.q: /(?=a)/ is not supported"),
        ({"c/prompt.md": "Hello."}, "prompt.md:1: The case has no grader"),
        ({"one/prompt.md": "---\nrun: 2\n---\nHello."}, 'prompt.md:2: Unknown key "run"'),
        ({"one/prompt.md": "---\nruns: 2\nHello."}, "prompt.md:1: The frontmatter is not closed"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(tmp_path, files, said):
    files = {"one/case.yaml": case_yaml("one"), **files}
    plugin = make_plugin(tmp_path, {f"evals/{path}": content for path, content in files.items()})
    [error] = told(evalcore.validate(plugin).errors)
    assert said in error
    with pytest.raises(SkilltrialError, match="cannot be run"):
        evalcore.run(plugin)


def test_settings_that_are_not_applied_are_named(tmp_path):
    files = {f"evals/{name}/case.yaml": case_yaml(name, name) for name in "ab"}
    limits = {"model": "opus", "max_turns": 3, "allowed_tools": ["Read"]}
    plugin = make_plugin(tmp_path, files | {"evals/c/case.yaml": case_yaml("c", execution=limits, runs=5)})
    warnings = "\n".join(told(evalcore.validate(plugin).warnings))
    assert all(f"{key} is not applied" in warnings for key in ("runs: 5", "model: opus", "max_turns", "allowed_tools"))


SCAFFOLDED = {
    "evals/shared/lib.sh": 'plant() { echo "$1" > planted.txt; }\n',
    "evals/c/seed/a.txt": "SEED\n",
    "evals/c/notes/n.txt": "NOTE\n",
    "evals/c/setup.sh": 'set -e\r\nhere=$(dirname "$0")\r\n'
    '. "$here/../shared/lib.sh"\r\nplant HIDDEN\r\ncp "$here"/seed/* .\r\n',
    "evals/c/case.yaml": case_yaml(
        "c",
        'cat planted.txt a.txt notes/n.txt; echo "$EVAL_WORD"; find "$HOME" -name "*.sh"; echo END',
        [
            grader("all", pattern=r"^HIDDEN\nSEED\nNOTE\nhi\nEND"),
            grader("new", "file_exists", path="a.txt", exists=False),
        ],
        execution={"env": {"EVAL_WORD": "hi"}},
        context={"scaffold_script": "setup.sh", "add_dirs": ["notes"]},
    ),
}


@pytest.mark.slow
def test_a_scaffold_finds_its_files_and_leaves_none_behind(tmp_path, run_shell):
    # This engine takes no MCP servers, and the plugin's is not mocked.
    plugin = make_plugin(tmp_path, SCAFFOLDED | {".mcp.json": MOCKS[".mcp.json"]})
    assert scores(run_shell(plugin, runtime="none")) == {"c/with_skill/1": 1, "c/without_skill/1": 1}


def test_a_changed_grader_leaves_the_task_as_it_is_and_a_changed_seed_does_not(tmp_path):
    plugin = make_plugin(tmp_path, SCAFFOLDED)

    def task_after(files):
        write(plugin, files)
        return cases_of(suite_of(plugin), Digests())["c"].task

    first = task_after({"evals/c/graders/ahoy.md": SAYS_AHOY})
    assert task_after({"evals/c/graders/ahoy.md": SAYS_AHOY + "!"}) == first
    evalcore.import_suite(plugin)
    assert task_after({}) == first
    assert task_after({"evals/c/seed/a.txt": "OTHER"}) != first


def test_reading_executes_nothing(tmp_path):
    touch = f"touch {tmp_path}/ran"
    servers = json.dumps({"mcpServers": {"db": {"command": "sh", "args": ["-c", touch]}}})
    plugin = make_plugin(tmp_path, SCAFFOLDED | {"evals/c/setup.sh": touch, ".mcp.json": servers})
    assert evalcore.validate(plugin).valid
    assert [each.id for each in evalcore.list_cases(plugin).cases] == ["c"]
    [server] = suite_of(plugin).cases[0].mcp_servers
    assert (server.name, server.mocked, server.tools) == ("plugin_desk_db", True, ())
    assert evalcore.import_suite(plugin).cases == 1
    assert suite_of(plugin).cases[0].mcp_servers == (server,)
    assert not (tmp_path / "ran").exists()


MOCKS = {
    ".mcp.json": json.dumps({"mcpServers": {"db": {"command": "false"}, "unmocked": {"command": "false"}}}),
    "evals/mocks/db/find.md": "---\nexpect:\n  key: /^T-/\n  page.size: [1, 2]\n  tags: array\n---\n\n"
    "{{input.key}} {{input.none}}is {{file:fixtures/{input.key}.txt}}\n",
    "evals/mocks/db/fixtures/T-1.txt": "open {{input.key}}",
    "evals/mocks/db/close.md": "closed",
    "evals/mocks/db/_tools.json": json.dumps({"tools": [{"name": "find", "description": "Finds a ticket."}]}),
}
FIND = {"key": "T-1", "page": {"size": 1}, "tags": []}


def test_mocks_answer_from_their_files_and_a_cases_own_wins(tmp_path):
    own = {"evals/c/case.yaml": case_yaml("c"), "evals/c/mocks/db/close.md": "---\nerror: true\n---\nlocked\n"}
    server, _ = suite_of(make_plugin(tmp_path, MOCKS | own)).cases[0].mcp_servers
    breaches = []
    mock = FixtureMock(server.tools, breaches.append)

    def answer(tool, **changes):
        reply = anyio.run(mock.call, tool, FIND | changes)
        return reply.text, reply.is_error

    assert mock.definitions["find"].description == "Finds a ticket."
    assert answer("find") == answer("find", page={"size": "2"}) == ("T-1 is open {{input.key}}", False)
    assert answer("close") == ("locked", True)
    assert answer("find", key="T-2")[1] and not breaches
    assert all(answer("find", **wrong)[1] for wrong in ({"key": "x"}, {"page": {}}, {"tags": "a"}))
    assert [breach.split(" expects ")[1] for breach in breaches] == [
        'key to match /^T-/, and it was "x"',
        "page.size to be one of [1,2], and it was missing",
        'tags to be of the type array, and it was "a"',
    ]


def test_an_imported_suite_has_the_same_cases_and_leaves_out_one_that_is_incomplete(tmp_path):
    plugin = make_plugin(tmp_path, BOTH_LAYOUTS | SCAFFOLDED | MOCKS)

    def meaning(suite):
        cases = [(each.id, each.prompt, each.context, each.mcp_servers, each.timeout_seconds) for each in suite.cases]
        return cases, [check.record for each in suite.cases for check in each.checks], suite.settings.cases.repeats

    before = meaning(suite_of(plugin))
    write(plugin, {"evals/z/case.yaml": case_yaml("z", runs=2, context={"history_file": "h.jsonl"})})
    warnings = "\n".join(told(evalcore.import_suite(plugin).warnings))
    assert "Not imported: context.history_file" in warnings and "z.yaml:1: This case lacks" in warnings
    assert suite_of(plugin).file == plugin / "evals/eval.yaml"
    assert meaning(suite_of(plugin)) == before


def test_after_an_import_only_the_cases_that_were_left_are_named(tmp_path):
    plugin = make_plugin(tmp_path, BOTH_LAYOUTS)
    evalcore.import_suite(plugin)
    write(plugin, {"evals/late/case.yaml": case_yaml("late", "Wave.")})
    assert any("list evals/late in" in each for each in told(evalcore.validate(plugin).warnings))

    entry = plugin / "evals/eval.yaml"
    settings = yaml.safe_load(entry.read_text())
    settings["cases"]["files"].append("evals/late")
    entry.write_text(yaml.safe_dump(settings))
    assert sorted(each.id for each in suite_of(plugin).cases) == ["late", "one", "three", "two"]


def test_a_proposed_case_joins_the_ones_that_are_there(tmp_path):
    plugin = make_plugin(tmp_path, BOTH_LAYOUTS)
    assert evalcore.propose_case(plugin, {"id": "new", **case("Wave.")}, write=True).written
    assert {each.id for each in suite_of(plugin).cases} == {"one", "two", "three", "new"}


def test_a_skill_of_the_plugin_is_pointed_to_the_plugins_cases(tmp_path):
    plugin = make_plugin(tmp_path, BOTH_LAYOUTS)
    with pytest.raises(SkilltrialError, match=r"To run the cases in .*evals, give .*desk"):
        evalcore.list_cases(plugin / "skills/greeter")


@pytest.mark.slow
def test_the_gate_keeps_an_edit_that_mends_these_cases(tmp_path, run_shell):
    prompt = "find . -name SKILL.md -exec cat {} +"
    graders = [grader("hello", pattern="HELLO")]
    files = {f"evals/{name}/case.yaml": case_yaml(name, f"{prompt} # {name}", graders, runs=3) for name in "abc"}
    plugin = make_plugin(tmp_path, files)
    run_shell(plugin, runtime="none")
    edit = {"path": "skills/greeter/SKILL.md", "old": "AHOY", "new": "HELLO"}
    result = evalcore.apply_patch(
        plugin, evalcore.PatchRequest(reason="A test.", edits=[edit], engine="shell", runtime="none")
    )
    assert "HELLO" in (plugin / edit["path"]).read_text(), result


def test_a_bare_skill_names_the_cases_that_its_other_suite_passes_over(tmp_path):
    write(tmp_path / "greeter", {"SKILL.md": SKILL_MD, **BOTH_LAYOUTS})
    assert suite_of(tmp_path / "greeter").skill_name == "greeter"
    write(tmp_path / "greeter", {"evals/evals.json": '{"evals": [{"prompt": "Hi", "assertions": ["It greets."]}]}'})
    assert any("not part of this suite" in each for each in told(evalcore.validate(tmp_path / "greeter").warnings))


FIND_TOOL = "mcp__plugin_desk_db__find"
IN_REPORT = {"source": "file", "path": "out/report.txt"}
EVERY_GRADER = [
    grader("behind", pattern=r"(?<=Total: )7(?!\d)", weight=3),
    grader("ahead", pattern=r"Total(?=: 8)"),
    grader("any-case", pattern="ahoy", flags="i"),
    grader("exact-case", pattern="ahoy", weight=0.5),
    grader("absent", pattern="Sorry", match="not_contains"),
    grader("present", pattern="Total", match="not_contains"),
    grader("twice", pattern="AHOY", match="count:2"),
    grader("once", pattern="AHOY", match="count:1"),
    grader("in-file", pattern=r"^sum (\d)\1$", flags="m", target=IN_REPORT),
    grader("not-in-file", pattern="Total", target=IN_REPORT),
    grader("scaffolded", pattern="old", target={"source": "file", "path": "old.txt"}),
    grader("in-paths", pattern=r"report\.txt", target="files"),
    grader("in-trace", pattern="T-1 is open", target="trace"),
    grader("in-mock-calls", pattern="T-1", target="mock_calls", arm="both"),
    grader("loaded", "tool_used", tool="Skill", input_match='"desk:greeter"'),
    grader("looked-up", "tool_used", tool=FIND_TOOL, input_match='"key":"T-1"', max=1),
    grader("wrote-twice", "tool_used", tool="Write", min=2),
    grader("no-grep", "tool_used", tool="Grep", min=0, max=0),
    grader("in-order", "tool_order", before=FIND_TOOL, after={"tool": "Write", "input_match": "report"}),
    grader("out-of-order", "tool_order", before="Write", after=FIND_TOOL),
    grader("created", "file_exists", path="**/*.txt"),
    grader("not-created", "file_exists", path="old.txt"),
    grader("no-litter", "file_exists", path="*.tmp", exists=False),
    grader("indicator", pattern="never", arm="with-only"),
]


@pytest.mark.slow
def test_the_real_command_gives_the_same_verdicts(tmp_path, model, monkeypatch):
    limits = {"allowed_tools": ["Skill", "Write"], "append_system_prompt": "Be brief, SAILOR."}
    files = {
        "evals/every/setup.sh": "echo old > old.txt\n",
        "evals/every/case.yaml": case_yaml(
            "every", "Report.", EVERY_GRADER, limits, context={"scaffold_script": "setup.sh"}
        ),
        "evals/plain/prompt.md": "---\nruns: 1\n---\nGreet me.\n",
        "evals/plain/graders/ahoy.md": SAYS_AHOY,
        "evals/plain/graders/unloaded.md": "---\ntype: tool_used\ntool: Skill\nmin: 0\nmax: 0\narm: both\n---\n",
        "evals/breach/case.yaml": case_yaml("breach", "Look up x."),
    }
    plugin = make_plugin(tmp_path, MOCKS | files)
    report = Call("Write", {"file_path": "out/report.txt", "content": "sum 77\n"})
    work = sequence(LoadSkill("desk:greeter"), Call(FIND_TOOL, FIND), report, Say("AHOY, AHOY. Total: 7"))
    breach = sequence(Call(FIND_TOOL, FIND | {"key": "x"}), Say("AHOY"))
    model.script = lambda it: (
        work(it) if "SAILOR" in it.text else breach(it) if "Look up x." in it.text else Say("AHOY")
    )
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)

    options = [
        "--trust-plugin",
        "--scaffold",
        "--no-publish",
        "--json",
        tmp_path / "real.json",
        "--allow-tools",
        "Write",
    ]
    subprocess.run(["claude", "plugin", "eval", plugin, *options], capture_output=True, timeout=200, check=False)
    real = {each["name"]: each["arms"]["with"][0] for each in json.loads((tmp_path / "real.json").read_text())["cases"]}
    summary = evalcore.run(plugin, evalcore.RunOptions(engine="claude_code", runtime="none", baseline=False))
    ours = {entry["case_id"]: entry for entry in entries(summary).values()}

    assert {name: each["score"] for name, each in ours.items()} == pytest.approx(
        {name: each["score"] for name, each in real.items()}, abs=1e-3
    )
    assert (real["plain"]["score"], real["breach"]["score"]) == (1, 0)
    verdicts = {each["name"]: each["passed"] for each in real["every"]["graders"]}
    assert {each["id"]: each["status"] == "PASS" for each in ours["every"]["judge_results"]} == verdicts
    assert (len(verdicts), sum(verdicts.values())) == (len(EVERY_GRADER), 15)


@pytest.mark.slow
def test_codex_gets_the_mocks_the_scaffold_and_the_system_prompt(tmp_path, model, monkeypatch):
    graders = [
        grader("loaded", "tool_used", tool="Skill", input_match='"desk:greeter"'),
        grader("looked-up", "tool_used", tool=FIND_TOOL),
        grader("answered", pattern="T-1 is open"),
        grader("scaffolded", pattern="old", target={"source": "file", "path": "old.txt"}),
    ]
    written = case_yaml(
        "c", "Report.", graders, {"append_system_prompt": "SAILOR"}, context={"scaffold_script": "s.sh"}
    )
    plugin = make_plugin(tmp_path, MOCKS | {"evals/c/case.yaml": written, "evals/c/s.sh": "echo old > old.txt"})
    steps = sequence(LoadSkill("greeter"), Call("find", FIND, "mcp__plugin_desk_db"))
    model.script = lambda it: (
        steps(it) if len(it.tool_results) < 2 else Say(it.tool_results[-1] * ("SAILOR" in it.text))
    )
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    [entry] = entries(evalcore.run(plugin, evalcore.RunOptions(engine="codex", baseline=False))).values()
    assert (entry["status"], entry["score"]) == ("PASS", 1), entry
