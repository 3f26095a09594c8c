"""report.xml: one test for each trial with the skill. The control arms are meant to fail, so they are left out.

With `fail_on_regression` there is one test for each case instead, so that the file agrees with the exit status.
"""

from collections.abc import Callable
from xml.etree import ElementTree

from evalcore.records.grade import TrialRecord
from evalcore.records.previous import RegressionCheck
from evalcore.records.summary import Summary
from evalcore.records.trial import PREVIOUS
from evalcore.reports.tables import failure_points
from evalcore.runs.conclusion import figures
from evalcore.runs.previous.wording import fall_in_words
from evalcore.store.results import CaseResults
from evalcore.wording import printable

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


def render(results: CaseResults, summary: Summary) -> str:
    run, root = results.run, ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name=run.skill_name, timestamp=run.started_at.isoformat(timespec="seconds"))

    def add_test(name: str, seconds: float | None = None) -> ElementTree.Element:
        return _add(suite, "testcase", name=name, classname=run.skill_name, time=f"{seconds or 0:.3f}")

    _add_comparison(suite, summary)
    if summary.regression and PREVIOUS in run.arms:
        _add_regression_tests(add_test, results, summary.regression)
    else:
        for record in results.of_arm("with_skill"):
            name = record.trial.case_id + (f" #{record.trial.repeat}" if run.repeats > 1 else "")
            test = add_test(name, record.evidence.seconds)
            if summary.regression and record.status == "FAIL":
                _add(test, "skipped", message="The trial failed, but there is no other version to have fallen from.")
            else:
                _add_outcome(test, record)
    # A run that stopped early must not look green.
    if reason := summary.reason:
        _add(add_test("(the run finished)"), "error", reason, type="ExecutionError", message=reason)
    paths = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    totals = {key: str(len(suite.findall(path))) for key, path in paths.items()}
    for element in (root, suite):
        element.attrib.update(totals, time=f"{summary.spent.seconds or 0:.3f}")
    ElementTree.indent(root)
    return f"{_DECLARATION}\n{ElementTree.tostring(root, encoding='unicode')}\n"


def _add_comparison(suite: ElementTree.Element, summary: Summary) -> None:
    if summary.previous:
        facts = {
            "against": summary.previous.label,
            "lift_over_previous": figures(summary.lift_over_previous) if summary.lift_over_previous else "",
            "fixed": ", ".join(summary.fixed),
            "broken": ", ".join(summary.broken),
        }
        properties = _add(suite, "properties")
        for name, value in facts.items():
            _add(properties, "property", name=name, value=value)


def _add_regression_tests(
    add_test: Callable[[str], ElementTree.Element], results: CaseResults, check: RegressionCheck
) -> None:
    standing = [fall for fall in check.falls if fall.verdict != "not_confirmed"]
    tests = {case.id: add_test(case.id) for case in results.cases}
    for number, fall in enumerate(standing, 1):
        test = tests[fall.case_id] if fall.case_id in tests else add_test(f"(a held-out case, fall {number})")
        tag, kind = ("failure", "Regression") if fall.verdict == "confirmed" else ("error", "ExecutionError")
        _add(test, tag, fall_in_words(fall), type=kind, message=fall_in_words(fall))
    if leak := results.run.leak:
        _add(add_test("(the versions were compared)"), "error", leak, type="ExecutionError", message=leak)


def _add_outcome(test: ElementTree.Element, record: TrialRecord) -> None:
    if record.broken:
        _add(test, "error", record.broken.message, type="ExecutionError", message=record.broken.cause)
    elif record.status == "UNGRADED":
        _add(test, "skipped", message="The case has no checks.")
    elif record.grade and record.status == "FAIL":
        failed = [f"- {check.name}: {check.evidence}" for check in record.grade.checks if not check.passed]
        message = "; ".join(f"{label}: {said}" for label, said in failure_points(record)[:2])
        _add(test, "failure", "\n".join(failed), type="AssertionFailure", message=message)


def _add(parent: ElementTree.Element, tag: str, text: str = "", /, **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {key: printable(str(value)) for key, value in attributes.items()})
    element.text = printable(text) or None
    return element
