"""The `tests` judge, for a command that writes JUnit XML. The tests are laid over a copy of the workspace."""

import json
import posixpath
from xml.etree import ElementTree

from evalcore.checks.check import Check
from evalcore.checks.hidden_tests import Run, own_fault, share_passed
from evalcore.checks.script import AddFile, missing_tool
from evalcore.checks.verdict import Verdict, evidence_cut
from evalcore.parsing import globs
from evalcore.records.command import Command
from evalcore.records.tree import FOLDER, Node, Tree, folders_above
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import shorten

_REPORT = ".hidden-tests.xml"
_SETTINGS = (
    "{conftest,sitecustomize,usercustomize,unittest,pytest}.py",
    "{pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,setup.cfg,pyproject.toml}",
    "{package.json,.npmrc,.mocharc.*,jest.config.*,vitest.config.*,.rspec,phpunit.xml}",
)
_INSTALLED = {"node_modules", "site-packages"}
# These say how the agent's own modules load, and nothing of which tests run.
_MODULE_KEYS = ("name", "type", "main", "exports", "imports")


async def judge_by_command(check: Check, evidence: StoredEvidence, run: Run) -> Verdict:
    hidden, total = evidence.blobs.get_tree(check.content or ""), check.value["count"]

    def command(add_file: AddFile) -> Command:
        script = f'export EVAL_JUNIT_PATH="$PWD/{_REPORT}"; {check.value["command"]}'
        return Command(("bash", str(add_file("judge/command.sh", script.encode()))))

    left = evidence.files
    placed = {posixpath.normpath(f"{check.value['into']}/{path}"): node for path, node in hidden.items()}
    try:
        evidence.files = _laid_over(_with_first_settings(evidence), placed)
        finished = await run(command, check.value["timeout_seconds"], keep=True)
        report = evidence.files.get(_REPORT)
    finally:
        # Later judges must not find the tests, or what they wrote.
        evidence.files = left
    cases = _cases_in(report, evidence.blobs)
    if not cases and (tool := missing_tool(finished, "command.sh")):
        raise own_fault(f"{tool} is not installed where they run")
    failures = [f"{case.get('name')} ({why})" for case in cases if (why := _why_not_passed(case))]
    # Node reports a file that exits before its first test as one test that passed.
    names = {posixpath.basename(path) for path in hidden}
    passed = sum(not _why_not_passed(case) and posixpath.basename(case.get("name", "")) not in names for case in cases)
    if passed > total:
        raise own_fault(f"count is {total}, but {passed} tests passed. The command must run the hidden tests alone")
    said = shorten(f"{finished.stdout}\n{finished.stderr}".strip(), 500)
    note = f"{'the report lacks them' if cases else 'there is no report at $EVAL_JUNIT_PATH'}. {said}".strip(". ")
    return share_passed(max(0, min(passed, total - len(failures))), failures, total, finished, note)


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


def _cases_in(report: Node | None, blobs: Blobs) -> list[ElementTree.Element]:
    """A report that breaks off still gives the tests before the break."""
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


def _why_not_passed(case: ElementTree.Element) -> str | None:
    for child in case:
        if child.tag in ("failure", "error", "skipped"):
            return shorten(" ".join(f"{child.tag}: {child.get('message', '')}".split()).rstrip(":"), 200)
    return "not run" if case.get("status") in ("notrun", "disabled", "skipped") else None
