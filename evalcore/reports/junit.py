"""report.xml: one test for each trial with the skill. The control arms are meant to fail, so they are left out."""

from collections import Counter
from xml.etree import ElementTree

from evalcore.records.grade import TrialRecord
from evalcore.records.summary import Summary
from evalcore.reports.tables import failure_points
from evalcore.store.results import CaseResults
from evalcore.wording import printable

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


def render(results: CaseResults, summary: Summary) -> str:
    run, records = results.run, results.of_arm("with_skill")
    statuses = Counter(record.status for record in records)
    # A run that stopped early must not look green.
    stops = [summary.reason] if summary.reason else []
    totals = {
        "tests": len(records) + len(stops),
        "failures": statuses["FAIL"],
        "errors": statuses["ERROR"] + len(stops),
        "skipped": statuses["UNGRADED"],
        "time": f"{summary.spent.seconds or 0:.3f}",
    }
    root = ElementTree.Element("testsuites", {key: str(value) for key, value in totals.items()})
    suite = _add(
        root, "testsuite", name=run.skill_name, timestamp=run.started_at.isoformat(timespec="seconds"), **totals
    )
    for record in records:
        name = record.trial.case_id + (f" #{record.trial.repeat}" if run.repeats > 1 else "")
        seconds = f"{record.evidence.seconds or 0:.3f}"
        _add_outcome(_add(suite, "testcase", name=name, classname=run.skill_name, time=seconds), record)
    for reason in stops:
        test = _add(suite, "testcase", name="(the run finished)", classname=run.skill_name, time="0.000")
        _add(test, "error", reason, type="ExecutionError", message=reason)
    ElementTree.indent(root)
    return f"{_DECLARATION}\n{ElementTree.tostring(root, encoding='unicode')}\n"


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
