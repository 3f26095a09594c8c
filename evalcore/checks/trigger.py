"""Whether the agent picked the skill up exactly when it should."""

from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.grade import CheckResult, Grade
from evalcore.wording import listing

TRIGGER_CHECK = "should_trigger"


def with_trigger(outcome: Grade | Broken, should_trigger: bool, evidence: Evidence) -> Grade | Broken:
    """Beside other checks it can fail the trial, but stays out of the score: no baseline could earn it."""
    if isinstance(outcome, Broken):
        return outcome
    if evidence.loaded is None:
        message = (
            "The engine does not tell whether the skill was loaded. Use another, or remove should_trigger "
            '(or expected_skill) and regrade. A custom engine tells with "skills_loaded".'
        )
        return Broken(cause="loading_unknown", message=message)
    found = "the skill was loaded" if evidence.loaded else "the skill was not loaded"
    found += " before time ran out" if evidence.timed_out else ""
    found += f"; the agent loaded {listing(evidence.other_skills_loaded)}" if evidence.other_skills_loaded else ""
    # A load at any point counts, so a trial that did not finish has not shown that there would be none.
    passed = evidence.loaded if should_trigger else not (evidence.loaded or evidence.timed_out)
    expected = f"the skill {'to be loaded' if should_trigger else 'to be left alone'}"
    result = CheckResult(name=TRIGGER_CHECK, passed=passed, expected=expected, evidence=found, weight=0)
    return outcome.replace(
        status="PASS" if passed and outcome.status != "FAIL" else "FAIL",
        score=float(passed) if outcome.score is None else outcome.score,
        checks=(*outcome.checks, result),
    )
