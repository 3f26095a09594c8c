"""Runs the hidden Python tests. It is copied into the sandbox, so it keeps to the standard library of Python 3.8.

It reads its plan from stdin, and prints `ready`, `pass N`, `fail N WHY`, `note WHY` and `fault WHY` as they happen.
Nothing that the tests or the agent's code print gets there.
"""

from __future__ import annotations

import asyncio
import functools
import importlib.util
import inspect
import json
import os
import sys
import traceback
import unittest
from pathlib import Path
from typing import Any, Callable  # noqa: UP035

HIDDEN = Path(__file__).resolve().parent / "hidden"
# What a command prints is kept only up to a limit.
MOST_REASONS = 20


class Report:
    def __init__(self, tests: list[str]) -> None:
        self.numbers = {name: number for number, name in enumerate(tests)}
        self._reasons = 0
        self._out = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    def say(self, word: str, text: object = "") -> None:
        self._out.write(f"{word} {' '.join(str(text).split())[:400]}\n")

    def passed(self, name: str) -> None:
        self.say("pass", self.numbers[name])

    def failed(self, name: str | None, why: str) -> None:
        self._reasons += 1
        why = why.replace(f"{HIDDEN}/", "") if self._reasons <= MOST_REASONS else ""
        if name in self.numbers:
            self.say("fail", f"{self.numbers[name]} {why}")
        elif why:
            self.say("note", why)

    def raised(self, name: str | None, error: BaseException) -> None:
        why, last = f"{type(error).__name__}: {error}", traceback.extract_tb(error.__traceback__)[-1]
        file = Path(last.filename)
        # After `import *`, an unknown name may be one that the agent should have defined.
        if type(error) is NameError and HIDDEN in file.parents and b"import *" not in file.read_bytes():
            self.say("fault", f"{file.name}, line {last.lineno}: {why}")
        self.failed(name, why if str(error) else f"{why}{last.line}")


class UnittestResult(unittest.TestResult):
    def __init__(self, report: Report, names: dict[int, str]) -> None:
        super().__init__()
        self._report, self._names = report, names

    def addSuccess(self, test: Any) -> None:
        self._report.passed(self._names[id(test)])

    def addError(self, test: Any, err: Any) -> None:
        self._report.raised(self._names.get(id(test)), err[1])

    addFailure = addExpectedFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addError(test, err)

    def addSkip(self, test: Any, reason: str) -> None:
        self._report.failed(self._names.get(id(test)), f"skipped: {reason}")


def as_case(module: Any, name: str, report: Report) -> unittest.TestCase:
    _, *owner, last = name.split("::")
    holder = functools.reduce(getattr, owner, module)
    function = getattr(holder, last)
    is_case = bool(owner) and issubclass(holder, unittest.TestCase)
    not_awaited = is_case and not issubclass(holder, unittest.IsolatedAsyncioTestCase)
    if inspect.isgeneratorfunction(function) or (not_awaited and inspect.iscoroutinefunction(function)):
        report.say("fault", f"the body of {name} would never run, as it yields or is not awaited")
    case: unittest.TestCase = holder(last) if is_case else plain_case(getattr(holder() if owner else module, last))
    return case


def plain_case(function: Callable[[], Any]) -> unittest.TestCase:
    def call() -> None:
        if inspect.iscoroutine(result := function()):
            asyncio.run(result)

    return unittest.FunctionTestCase(call)


def run_unittest(files: list[str], report: Report) -> None:
    for file in files:
        try:
            spec = importlib.util.spec_from_file_location(Path(file).stem, HIDDEN / file)
            assert spec and spec.loader
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            cases = {name: as_case(module, name, report) for name in report.numbers if name.startswith(f"{file}::")}
            result = UnittestResult(report, {id(case): name for name, case in cases.items()})
            unittest.TestSuite(cases.values()).run(result)
        except BaseException as error:
            report.raised(None, error)


class PytestPlugin:
    """A test with parameters passes when each of its cases has."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._names: dict[str, str] = {}
        self._waiting: set[str] = set()

    def pytest_itemcollected(self, item: Any) -> None:
        file, _, rest = item.nodeid.partition("::")
        self._names[item.nodeid] = f"{file}::{rest.partition('[')[0]}"
        self._waiting.add(item.nodeid)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        error = call.excinfo.value
        if type(error).__name__ == "FixtureLookupError":
            self._report.say("fault", f"there is no fixture {error.argname}")
        self._report.raised(self._names.get(node.nodeid), error.__cause__ or error)

    def pytest_runtest_logreport(self, report: Any) -> None:
        name = self._names[report.nodeid]
        if not report.passed:
            if "async def functions are not natively supported" in str(report.longrepr):
                self._report.say("fault", f"{name} is async, and no plugin that awaits it is named in a conftest.py")
            self._report.failed(name, report.outcome)
        elif report.when == "teardown" and name in self._report.numbers:
            self._waiting.discard(report.nodeid)
            if all(self._names[other] != name for other in self._waiting):
                self._report.passed(name)


def run_pytest(files: list[str], report: Report) -> None:
    # A plugin's metadata in the workspace would otherwise be obeyed.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
    settings = HIDDEN / "pytest.ini"
    settings.touch()
    arguments = ["-c", str(settings), f"--rootdir={HIDDEN}", f"--confcutdir={HIDDEN}", "--import-mode=importlib"]
    arguments += ["-p", "no:cacheprovider", "--continue-on-collection-errors", *(str(HIDDEN / file) for file in files)]
    if status := sys.modules["pytest"].main(arguments, plugins=[PytestPlugin(report)]):
        report.say("note", f"pytest ended with status {int(status)}")


def main() -> None:
    plan = json.load(sys.stdin)
    report = Report(plan["tests"])
    given = [Path(path).resolve() for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    in_workspace = [path for path in given if Path.cwd() in (path, *path.parents)]
    sys.path += [str(path) for path in given if path not in in_workspace]
    try:
        for source in HIDDEN.rglob("*.py"):
            compile(source.read_bytes(), source.name, "exec", dont_inherit=True)
        if plan["needs_pytest"]:
            importlib.import_module("pytest")
    except (SyntaxError, ImportError) as error:
        report.say("fault", f"Python {sys.version.split()[0]}, where they run, says: {error}")
        return
    files = list(dict.fromkeys(name.partition("::")[0] for name in plan["tests"]))
    # The workspace cannot shadow the standard library, and an installed package cannot stand in for the workspace.
    installed = next((index for index, path in enumerate(sys.path) if path.endswith("-packages")), len(sys.path))
    sys.path[installed:installed] = [os.getcwd(), os.path.abspath("src"), *map(str, in_workspace)]
    sys.path[:1] = sorted({str(HIDDEN), *(str((HIDDEN / file).parent) for file in files)})
    report.say("ready")
    (run_pytest if plan["needs_pytest"] else run_unittest)(files, report)


if __name__ == "__main__":
    try:
        main()
    finally:
        # A thread that the agent's code left running must not hold up the end.
        os._exit(0)
