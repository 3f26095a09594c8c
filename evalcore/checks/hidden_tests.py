"""The `tests` judge, which runs tests that the agent never saw.

Python tests lie outside the workspace, where no file of the agent's configures them. For any other language, the
tests are laid over a copy of the workspace, and a command runs them and writes JUnit XML.
"""

import json
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, Self, TypedDict

from evalcore.checks.check import CheckWith
from evalcore.checks.context import AddFile, Finished, Freezer, JudgeContext, Judgement
from evalcore.checks.script import missing_tool
from evalcore.checks.verdict import CannotJudge, Verdict, evidence_cut, judge_fault, require_whole_workspace
from evalcore.parsing import globs
from evalcore.records.command import Command
from evalcore.records.tree import FOLDER, Node, Tree, folders_above
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, listing, shorten

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_REPORT = ".hidden-tests.xml"
_SETTINGS = (
    "{conftest,sitecustomize,usercustomize,unittest,pytest}.py",
    "{pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,setup.cfg,pyproject.toml}",
    "{package.json,.npmrc,.mocharc.*,jest.config.*,vitest.config.*,.rspec,phpunit.xml}",
)
_INSTALLED = {"node_modules", "site-packages"}
# These say how the agent's own modules load, and nothing of which tests run.
_MODULE_KEYS = ("name", "type", "main", "exports", "imports")


class HiddenTests(TypedDict):
    """`count` and `into` come with a `command`."""

    files: list[str]
    timeout_seconds: int
    command: NotRequired[str]
    count: NotRequired[int]
    into: NotRequired[str]


class HiddenTestsCheck(CheckWith[HiddenTests]):
    kind = "tests"
    stages = ("tests",)
    judge_type = "tests"
    needs_tools = True
    fully_described = False

    @property
    def title(self) -> str:
        return f"tests: {listing(self.params['files'])}"

    def describe(self) -> str:
        return f"every hidden test of {listing(self.params['files'])} to pass"

    def frozen(self, freezer: Freezer) -> Self:
        tests = {path: freezer.node(file) for path, file in placed(freezer.root, self.params["files"]).items()}
        return self.replace(content=freezer.blobs.put_tree(tests))

    @classmethod
    async def run_judge(cls, checks: Sequence[Self], context: JudgeContext) -> Judgement:
        (check,) = checks
        require_whole_workspace(context.evidence)
        hidden = context.evidence.blobs.get_tree(check.record.content or "")
        run = _run_command if "command" in check.params else _run_python
        return Judgement.requiring_all([check.result(await run(check.params, hidden, context))])


def placed(root: Path, paths: Sequence[str]) -> dict[str, Path]:
    """Each file, by its path from the folder that holds them all."""
    files = [Path(os.path.abspath(root / path)) for path in paths]
    common = os.path.commonpath([file.parent for file in files])
    return {file.relative_to(common).as_posix(): file for file in files}


async def _run_python(tests: HiddenTests, hidden: Tree, context: JudgeContext) -> Verdict:
    from importlib import resources

    from evalcore.checks.python_tests import list_tests

    files = {path: context.evidence.blobs.get(node.content or "") for path, node in hidden.items()}
    try:
        listed = list_tests(files)
    except ValueError as error:
        raise _own_fault(str(error)) from error

    def command(add_file: AddFile) -> Command:
        for path, content in files.items():
            add_file(f"judge/hidden/{path}", content)
        runner = add_file("judge/run.py", resources.files("evalcore.checks").joinpath("python_runner.py").read_bytes())
        # Without -E, a PYTHONPATH that names the workspace would load its sitecustomize.py.
        return Command(("env", "python3", "-E", "-B", str(runner)), stdin=json.dumps(listed._asdict()))

    finished = await context.workspace.run(command, tests["timeout_seconds"], keep=False)
    said: dict[str, list[str]] = {"ready": [], "pass": [], "fail": [], "note": [], "fault": []}
    for word, _, rest in (line.partition(" ") for line in finished.stdout.splitlines()):
        said.setdefault(word, []).append(rest)
    if said["fault"] or not said["ready"]:
        raise _own_fault(next(iter(said["fault"]), shorten(finished.stderr.strip(), 500) or "python3 did not start"))
    reasons: dict[str, str] = {}
    for number, _, why in (line.partition(" ") for line in said["fail"]):
        reasons[number] = max(reasons.get(number, ""), why, key=len)
    names = {str(number): name for number, name in enumerate(listed.tests)}
    passed = (names.keys() & set(said["pass"])) - reasons.keys()
    failures = [f"{name} ({reasons[number] or 'failed'})" for number, name in names.items() if number in reasons]
    unrun = len(passed) + len(failures) < len(names)
    return _share_passed(len(passed), failures, len(names), finished, listing(said["note"], 2) if unrun else "")


async def _run_command(tests: HiddenTests, hidden: Tree, context: JudgeContext) -> Verdict:
    evidence, total = context.evidence, tests["count"]

    def command(add_file: AddFile) -> Command:
        script = f'export EVAL_JUNIT_PATH="$PWD/{_REPORT}"; {tests["command"]}'
        return Command(("bash", str(add_file("judge/command.sh", script.encode()))))

    left = evidence.files
    placed = {posixpath.normpath(f"{tests['into']}/{path}"): node for path, node in hidden.items()}
    try:
        evidence.files = _laid_over(_with_first_settings(evidence), placed)
        finished = await context.workspace.run(command, tests["timeout_seconds"], keep=True)
        report = evidence.files.get(_REPORT)
    finally:
        # Later judges must not find the tests, or what they wrote.
        evidence.files = left
    cases = _cases_in(report, evidence.blobs)
    if not cases and (tool := missing_tool(finished, "command.sh")):
        raise _own_fault(f"{tool} is not installed where they run")
    failures = [f"{case.get('name')} ({why})" for case in cases if (why := _why_not_passed(case))]
    # Node reports a file that exits before its first test as one test that passed.
    names = {posixpath.basename(path) for path in hidden}
    passed = sum(not _why_not_passed(case) and posixpath.basename(case.get("name", "")) not in names for case in cases)
    if passed > total:
        raise _own_fault(f"count is {total}, but {passed} tests passed. The command must run the hidden tests alone")
    said = shorten(f"{finished.stdout}\n{finished.stderr}".strip(), 500)
    note = f"{'the report lacks them' if cases else 'there is no report at $EVAL_JUNIT_PATH'}. {said}".strip(". ")
    return _share_passed(max(0, min(passed, total - len(failures))), failures, total, finished, note)


def _share_passed(passed: int, failures: list[str], total: int, finished: Finished, note: str) -> Verdict:
    parts = [f"{passed} of {count(total, 'hidden test')} passed"]
    if failures:
        parts.append(f"not passed: {listing(failures, 5)}")
    if (unrun := total - passed - len(failures)) > 0:
        why = "time ran out" if finished.exit_code is None else note or "the process ended early"
        parts.append(f"{unrun} did not run ({why})")
    return Verdict(passed == total, "; ".join(parts), passed / total)


def _own_fault(why: str) -> CannotJudge:
    message = f"The hidden tests cannot run: {why.rstrip('.')}. Fix them or install what they need, then regrade."
    return judge_fault(message)


def _is_setting(path: str) -> bool:
    *folders, name = path.split("/")
    return _INSTALLED.isdisjoint(folders) and globs.matches(name, _SETTINGS)


def _with_first_settings(evidence: StoredEvidence) -> Tree:
    """The workspace, with the test runners' settings as they were before the agent started."""
    blobs = evidence.blobs
    kept = {path: node for path, node in evidence.files.items() if node.kind == "folder" or not _is_setting(path)}
    first = {path: node for path, node in evidence.start.items() if node.kind != "folder" and _is_setting(path)}
    for path in (evidence.files.keys() | first.keys()) - kept.keys():
        if posixpath.basename(path) == "package.json":
            own = {key: value for key, value in _object(evidence.files.get(path), blobs).items() if key in _MODULE_KEYS}
            first[path] = Node("file", 0o644, blobs.put(json.dumps(_object(first.get(path), blobs) | own).encode()))
    return _laid_over(kept, first)


def _object(node: Node | None, blobs: Blobs) -> dict[str, object]:
    try:
        value = json.loads(blobs.get(node.content)) if node and node.kind == "file" and node.content else {}
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _laid_over(tree: Tree, files: Tree) -> Tree:
    """Whatever stands in a file's way goes, a link in place of its folder too."""
    gone = {*files, _REPORT}
    kept = {path: node for path, node in tree.items() if gone.isdisjoint([path, *folders_above(path)])}
    return kept | {above: FOLDER for path in files for above in folders_above(path)} | files


def _cases_in(report: Node | None, blobs: Blobs) -> list["Element"]:
    """A report that breaks off still gives the tests before the break."""
    from xml.etree import ElementTree

    if report is None or report.kind != "file":
        return []
    if report.content is None:
        raise evidence_cut("the JUnit report")
    cases = []
    try:
        for _, element in ElementTree.iterparse(blobs.path(report.content)):
            if element.tag == "testcase":
                cases.append(element)
    except ElementTree.ParseError:
        pass
    return cases


def _why_not_passed(case: "Element") -> str | None:
    for child in case:
        if child.tag in ("failure", "error", "skipped"):
            return shorten(" ".join(f"{child.tag}: {child.get('message', '')}".split()).rstrip(":"), 200)
    return "not run" if case.get("status") in ("notrun", "disabled", "skipped") else None
