"""A new kind of check is one class, and needs no other change."""

import json

import pytest

import evalcore
from evalcore.checks.check import ANYWHERE, KINDS, Rule
from evalcore.checks.file_text import document_of
from evalcore.checks.grading import checks_of
from evalcore.checks.rules.files import read_file, why_no_file
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import InnerPath, Text
from evalcore.parsing.section import Section
from evalcore.records.run import CaseRecord
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.schema import schemas
from tests.support.suites import case, entries, make_skill, read_json, write


@pytest.fixture
def new_kind():
    class Heading(Section, frozen=True):
        path: InnerPath
        text: Text

    class HasHeadingCheck(Rule[Heading]):
        kind = "has_heading"
        stages = ANYWHERE
        reads = "files"
        is_limit = False

        @property
        def paths(self) -> list[str]:
            return [self.params.path]

        def describe(self) -> str:
            return f'the heading "{self.params.text}" in {self.params.path}'

        def decide(self, evidence: StoredEvidence) -> Verdict:
            content = read_file(self.params.path, evidence)
            if content is None:
                return Verdict(False, why_no_file(self.params.path, evidence))
            text = document_of(self.params.path, content).text
            headings = [line.lstrip("# ") for line in text.splitlines() if line.startswith("#")]
            return Verdict(self.params.text in headings, f"its headings are {headings}")

    yield
    # Other tests compare the kinds with the published schema.
    del KINDS["has_heading"]


def heading(text, path="notes.md"):
    return {"has_heading": {"path": path, "text": text}}


def test_a_new_kind_is_validated_run_and_regraded(new_kind, tmp_path, run_shell):
    work = r"printf '# Added\n# Fixed\n' > notes.md"
    judge = {"type": "rule_based", "success": [heading("Removed")], "failure": [heading("TODO")]}
    skill = make_skill(tmp_path, {"a": case(work, expect=heading("Added"), judge=judge)})
    report = evalcore.validate(skill)
    assert not report.errors and not report.warnings

    summary = run_shell(skill)
    entry = entries(summary)["a/with_skill/1"]
    assert (entry["status"], entry["score"]) == ("FAIL", 0.5)
    assert [each["passed"] for each in entry["grading"]["assertion_results"]] == [True, True, False]
    assert "its headings are ['Added', 'Fixed']" in entry["grading"]["assertion_results"][2]["evidence"]
    stored = read_json(summary.dir, "run.json")["cases"][0]["checks"][0]
    assert (stored["kind"], stored["value"]) == ("has_heading", {"path": "notes.md", "text": "Added"})

    write(skill, {"evals/cases/a.yaml": case(work, expect=heading("Fixed"))})
    regraded = evalcore.regrade(skill)
    assert regraded.arms["with_skill"].score == 1
    assert any('now expects the heading "Fixed" in notes.md' in warning for warning in regraded.warnings)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expect": heading("A", "../notes.md")}, 'expect.has_heading.path: "../notes.md" leads outside'),
        ({"expect": {"has_heading": {"path": "notes.md"}}}, "expect.has_heading.text is missing"),
        ({"expect": {"has_headnig": "A"}}, 'Did you mean "has_heading"?'),
        ({"expect": heading("A"), "context": {"files": {"notes.md": "# A"}}}, "An agent that does nothing would pass"),
    ],
)
def test_validate_knows_a_new_kind(new_kind, tmp_path, keys, message):
    report = evalcore.validate(make_skill(tmp_path, {"a": case(**keys)}))
    assert any(message in found.message for found in (*report.errors, *report.warnings))


def test_the_schema_has_a_new_kind(new_kind):
    definitions = json.loads(schemas()["case.json"])["definitions"]
    assert "has_heading" in definitions["Expect"]["properties"].keys() & definitions["Rule"]["properties"].keys()
    assert definitions["Heading"]["required"] == ["path", "text"]


def test_a_class_that_lacks_something_cannot_be_defined():
    with pytest.raises(TypeError, match="Bare must define params_type, stages, decide, describe, is_limit, reads"):

        class Bare(Rule):
            kind = "bare"

    with pytest.raises(TypeError, match='"exit_code" is taken by ExitCodeCheck'):

        class Again(KINDS["exit_code"]):
            kind = "exit_code"

    assert "bare" not in KINDS


def stored_checks(*checks):
    return checks_of(CaseRecord(id="a", title="", prompt="", task="", checks=checks))


def test_a_stored_check_opens_without_its_suite_and_without_validation():
    gone, refused = stored_checks(
        {"stage": "expect", "kind": "golden_file", "value": "evals/gone.txt"},
        {"stage": "success", "kind": "file_matches", "value": {"path": "../a", "any": ["x|"], "retired": 1}},
    )
    assert (gone.expected, refused.expected) == ("an answer equal to evals/gone.txt", "../a with one of /x|/")


def test_a_stored_check_of_an_unknown_kind_is_named():
    with pytest.raises(evalcore.SkilltrialError, match='of the kind "later"'):
        stored_checks({"stage": "expect", "kind": "later", "value": 1})
