from pathlib import Path

import openpyxl
import pytest

import evalcore
from evalcore.checks import file_text
from evalcore.documents.model import Document, Part
from evalcore.runs.reuse import sound_trials
from evalcore.store.runs import Store
from evalcore.text import decode
from tests.support import documents
from tests.support.model_server import Say, Shell, sequence
from tests.support.suites import case, cli, entries, make_skill

pytestmark = pytest.mark.slow


def status_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Status", 5, '=IF(B1>9,"Over budget","Fine")', "=SUM(B1:B42)"])
    return documents.saved(book.save)


FILES = {
    "status.xlsx": status_workbook,
    "memo.docx": lambda: documents.word("Ticket QZ-7 is a DRAFT"),
    "fake.docx": lambda: b"Ticket QZ-7",
    "sales.xlsx": documents.workbook,
    "zero.xlsx": documents.xlsxwriter_workbook,
    "done.xlsx": lambda: documents.xlsxwriter_workbook(42.5),
    "deck.pptx": documents.presentation,
    "wrapped.pdf": lambda: documents.pdf(["Ticket QZ-7 is", "a DRAFT"]),
    "scan.pdf": lambda: documents.pdf(None),
    "logo.png": lambda: documents.PNG,
    "windows.txt": lambda: "Ticket QZ-7\r\nis a DRAFT".encode("utf-16"),
    "src/a.py": lambda: b"pass",
    "src/__pycache__/a.pyc": lambda: documents.PNG,
}


@pytest.fixture(scope="module")
def copy_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    for name, make in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(make())
    return f"cp -R {folder}/. ."


def contains(path, *texts):
    return {"expect": {"file_contains": [{"path": path, "content": text} for text in texts]}}


def matches(path, **patterns):
    return {"expect": {"file_matches": {"path": path, **patterns}}}


def without(path, pattern):
    return matches(path, **{"not": [pattern]})


def words(path, **limits):
    return {"expect": {"word_count": {"path": path, **limits}}}


def cell(path, address, **asked):
    return {"expect": {"cell_value": {"path": path, "cell": address, **asked}}}


def as_failure(checks):
    return {"judge": {"type": "rule_based", "failure": [checks["expect"]]}}


TEXT = [
    (contains("memo.docx", "QZ-7"), "PASS", "found in"),
    (contains("memo.docx", "word/document.xml"), "FAIL", "Ticket QZ-7 is a DRAFT"),
    (without("memo.docx", "DRAFT"), "FAIL", "has /DRAFT/"),
    (words("memo.docx", min=100), "FAIL", "has 5 words"),
    (matches("deck.pptx", all=["Speak slowly", r"Lamp\t12"]), "PASS", "has"),
    (contains("wrapped.pdf", "is a DRAFT"), "PASS", "found in"),
    (without("wrapped.pdf", "is a [A-Z ]+"), "FAIL", "has"),
    (matches("wrapped.pdf", all=["Ticket.*DRAFT"]), "FAIL", "lacks"),
    (without("windows.txt", "(?m)^is a DRAFT"), "FAIL", "has"),
    (words("windows.txt", min=5, max=5), "PASS", "has 5 words"),
    (without("src/**", "DRAFT"), "PASS", "src/a.py lacks"),
]
UNREAD = [
    (contains("fake.docx", "QZ-7"), "FAIL", "fake.docx is not a valid Word file"),
    (without("fake.docx", "DRAFT"), "FAIL", "not a valid Word file"),
    (without("*.docx", "SECRET"), "FAIL", "not a valid Word file"),
    (matches("*.docx", all=["QZ-7"]), "PASS", "memo.docx has"),
    (as_failure(matches("fake.docx", any=["DRAFT"])), "FAIL", "not a valid Word file"),
    (as_failure(words("fake.docx", min=100)), "FAIL", "not a valid Word file"),
    (without("scan.pdf", "DRAFT"), "ERROR", "as a scan"),
    (without("logo.png", "DRAFT"), "ERROR", "logo.png, which is a binary file"),
    (contains("logo.png", "PNG"), "ERROR", "binary file"),
    (words("logo.png", max=99), "ERROR", "binary file"),
    (as_failure(matches("*.png", any=["DRAFT"])), "ERROR", "binary file"),
    (without("*.{png,txt}", "DRAFT"), "FAIL", "windows.txt has"),
]
FORMULAS = [
    (contains("status.xlsx", "Over budget"), "ERROR", "no program has calculated"),
    (contains("status.xlsx", "42"), "ERROR", "no program has calculated"),
    (matches("status.xlsx", all=["Status.*Over budget"]), "ERROR", "no program has calculated"),
    (without("status.xlsx", "Over budget"), "ERROR", "no program has calculated"),
    (contains("status.xlsx", "Status", "5", "=SUM(B1:B42)", 'IF(B1>9,"Over'), "PASS", "found in"),
    (contains("done.xlsx", "42.5"), "PASS", "found in"),
    (contains("sales.xlsx", "42.5"), "ERROR", "no program has calculated"),
    (contains("sales.xlsx", "42.5", "Chair (2)"), "FAIL", "No program has calculated 1 formula"),
    (without("sales.xlsx", "#(REF|DIV/0)!"), "ERROR", "no program has calculated"),
    (without("sales.xlsx", "TODO"), "PASS", "lacks"),
    (matches("sales.xlsx", any=["Total", r"42\.5"]), "PASS", "has /Total/"),
    (cell("sales.xlsx", "$b$1", equals=12.0), "PASS", "Sales!B1 of sales.xlsx has 12 and no formula"),
    (cell("sales.xlsx", "B1", equals=12, formula_matches="^="), "FAIL", "no formula"),
    (cell("sales.xlsx", "B3", formula="sum( b1:b2 )"), "PASS", "no program has calculated"),
    (cell("sales.xlsx", "B3", formula="=SUM(B1:B1)", equals=42.5), "FAIL", "=SUM(B1:B2)"),
    (cell("sales.xlsx", "B3", equals=42.5), "ERROR", "no program has calculated"),
    (cell("zero.xlsx", "B3", equals=0), "ERROR", "no program has calculated"),
    (cell("done.xlsx", "B3", equals=42.49, tolerance=0.01, formula_matches="SUM"), "PASS", "gives 42.5"),
    (cell("done.xlsx", "B3", equals=42.49), "FAIL", "gives 42.5"),
    (cell("sales.xlsx", "A1", sheet="notes", equals="2026-03-01"), "PASS", "Notes!A1"),
    (cell("sales.xlsx", "B1", sheet="Notes", equals=None), "PASS", "is empty"),
    (cell("sales.xlsx", "C1", sheet="Notes", equals=1), "FAIL", "has true"),
    (cell("sales.xlsx", "D1", sheet="Notes", equals=7), "FAIL", "007"),
    (cell("sales.xlsx", "A1", sheet="Costs", equals=None), "FAIL", "has no sheet"),
    (cell("none.xlsx", "A1", equals=None), "FAIL", "there is no file"),
]


@pytest.mark.parametrize("rows", [TEXT, UNREAD, FORMULAS], ids=["text", "unread", "formulas"])
def test_checks_see_the_text_and_never_pass_on_what_they_cannot_read(tmp_path, run_shell, copy_files, rows):
    cases = {f"c{number}": case(copy_files, **{"expect": {}, **row[0]}) for number, row in enumerate(rows)}
    results = entries(run_shell(make_skill(tmp_path, cases)))
    for number, (checks, status, said) in enumerate(rows):
        entry = results[f"c{number}/with_skill/1"]
        found = entry["error"] if entry["status"] == "ERROR" else entry["grading"]["assertion_results"][-1]["evidence"]
        assert (entry["status"], said in found) == (status, True), (checks, found)


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        (cell("a.csv", "A1", equals=1), "not an Excel workbook"),
        (cell("a.xlsx", "Sales!A1", equals=1), 'name the sheet in "sheet"'),
        (cell("a.xlsx", "A1"), 'give "equals"'),
        (cell("a.xlsx", "A1", equals="=A2"), 'Put a formula in "formula"'),
        (cell("a.xlsx", "A1", equals="a", tolerance=1), "is for a number"),
    ],
)
def test_a_cell_check_that_cannot_work_is_refused(tmp_path, checks, message):
    assert message in evalcore.validate(make_skill(tmp_path, {"a": case(**checks)})).errors[0].message


def test_validate_reads_the_documents_of_a_fixture(tmp_path):
    context = {"repo_fixture": "evals/repo"}
    cases = {
        name[:4]: case(name, context=context, **contains(name, "QZ-7"))
        for name in ("memo.docx", "fake.docx", "logo.png")
    }
    skill = make_skill(tmp_path, cases, files={"evals/repo/readme": ""})
    for name in ("memo.docx", "fake.docx", "logo.png"):
        (skill / "evals/repo" / name).write_bytes(FILES[name]())
    (weak,) = [found for found in evalcore.validate(skill).warnings if "does nothing" in found.message]
    assert "memo" in str(weak)


def test_read_trial_shows_the_text(tmp_path, run_shell, copy_files):
    skill = make_skill(tmp_path, {"a": case(copy_files)})
    run_shell(skill)
    deck, book, fake = (
        evalcore.read_trial(skill, "a/with_skill/1", file=name) for name in ("deck.pptx", "sales.xlsx", "fake.docx")
    )
    assert "[Notes of slide 1]\nSpeak slowly" in deck.text and "text of the PowerPoint file" in deck.note
    assert "Sales!B3: =SUM(B1:B2)" in book.text and "No program has calculated 1 formula" in book.note
    assert "not a valid Word file" in fake.text
    assert "Ticket QZ-7" in evalcore.read_trial(skill, "a/with_skill/1", file="windows.txt").text


def test_a_document_with_a_secret_in_its_text_is_not_kept(tmp_path, run_shell, monkeypatch):
    secret = "sk-dummy-0a1b2c3d4e5f6a7b8c9d0e1f"
    monkeypatch.setenv("DESK_API_KEY", secret)
    (tmp_path / "leak.docx").write_bytes(documents.word(f"The key is {secret}"))
    skill = make_skill(tmp_path, {"a": case(f"cp {tmp_path}/leak.docx .", **contains("leak.docx", "QZ-7"))})
    (entry,) = entries(run_shell(skill)).values()
    assert entry["status"] == "ERROR" and "holds a secret" in entry["error"]
    assert "held a secret" in evalcore.read_trial(skill, "a/with_skill/1", file="leak.docx").note


def test_grades_that_rested_on_raw_bytes_are_not_reused(tmp_path, run_shell, copy_files, monkeypatch):
    cases = {
        name: case(f"{copy_files} # {name}", **without(path, "DRAFT"))
        for name, path in {"memo": "memo.docx", "plain": "src/a.py"}.items()
    }
    skill = make_skill(tmp_path, cases)
    with monkeypatch.context() as first_release:
        first_release.setattr("evalcore.trial.grade.GRADING_METHOD", 1)
        first_release.setattr(file_text, "read_document", lambda _, raw: Document(None, [Part("", decode(raw))]))
        first = run_shell(skill)
    assert [entry["status"] for entry in entries(first).values()] == ["PASS", "PASS"]

    store = Store(Path(first.dir).parent)
    specs = {trial.spec for trial in store.open_run("iteration-1").record.trials}
    for_the_gate = {record.trial.case_id: record.grade is not None for _, record in sound_trials(store, specs)}
    assert for_the_gate == {"memo": False, "plain": True}

    resumed = entries(run_shell(skill, resume=True))
    assert [entry["status"] for entry in resumed.values()] == ["FAIL", "PASS"]
    assert store.open_run("iteration-1").agents_started == 2


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_real_agents_document_is_graded_by_its_text(tmp_path, model, engine):
    (tmp_path / "made.docx").write_bytes(FILES["memo.docx"]())
    model.script = sequence(Shell(f"cp {tmp_path}/made.docx memo.docx"), Say("Done."))
    rules = [contains("memo.docx", "QZ-7"), without("memo.docx", "DRAFT"), words("memo.docx", min=100)]
    expect = {key: value for rule in rules for key, value in rule["expect"].items()}
    skill = make_skill(tmp_path, {"a": case(expect=expect)}, engine={"name": engine})
    summary = cli("run", skill, "--json", env=model.env()).json
    checks = entries(summary)["a/with_skill/1"]["grading"]["assertion_results"]
    assert [check["passed"] for check in checks] == [True, False, False]
    assert cli("report", skill, "--format", "html").code == 0
    assert "Ticket QZ-7 is a DRAFT" in Path(summary["dir"], "report.html").read_text()
