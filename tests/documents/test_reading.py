import gzip
import random

import pytest

from evalcore.documents import reading
from evalcore.documents.model import Binary, Cell, Damaged, Unreadable
from evalcore.documents.reading import read_document
from tests.support import documents
from tests.support.documents import pdf, repacked, word
from tests.support.needs import linux_only

pytestmark = pytest.mark.slow


def test_word_has_its_tables_margins_and_comments():
    document = read_document("a.DOCX", documents.full_word())
    assert document.text == "Ticket QZ-7\nItem\tPrice\nLamp\t12\nCafé 日本\nAcme\nConfidential\nCheck this"
    assert "[Footer]\nConfidential" in document.labelled_text


def test_word_is_read_with_its_tracked_changes_accepted_and_each_text_box_once():
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    xml = [
        "<w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins><w:r><w:t>new</w:t></w:r></w:ins>",
        "<w:sdt><w:sdtContent><w:r><w:t>QZ</w:t><w:noBreakHyphen/><w:t>7</w:t></w:r></w:sdtContent></w:sdt>",
        '<mc:AlternateContent xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">'
        f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>",
    ]
    assert read_document("a.docx", word(xml=xml)).text == "new\nQZ-7\nBoxed"


def test_an_entity_does_not_bring_in_a_file_of_this_machine(tmp_path):
    (tmp_path / "private").write_text("private words")
    entity = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]><w:document'.encode()
    content = repacked(
        word("open", "HERE"),
        "word/document.xml",
        lambda xml: xml.replace(b"<w:document", entity).replace(b"HERE", b"&e;"),
    )
    with pytest.raises(Damaged, match="Entity 'e' not defined"):
        read_document("a.docx", content)


def test_excel_has_every_sheet():
    document = read_document("a.xlsx", documents.workbook())
    assert document.text == (
        "Sales\nLamp\t12\nDesk\t30.5\nTotal\t=SUM(B1:B2)\nAcme\nOn sale\nNotes\n2026-03-01\t\tTRUE\t007\t0.3"
    )
    assert document.labelled_text.endswith("[Formulas]\nSales!B3: =SUM(B1:B2)")
    assert document.caveat == "No program has calculated 1 formula in it."


def test_a_saved_value_is_told_from_a_placeholder():
    placeholder = documents.xlsxwriter_workbook()
    calculated = repacked(placeholder, "xl/workbook.xml", lambda xml: xml.replace(b'fullCalcOnLoad="1"', b""))
    for content, value in ((placeholder, None), (calculated, 0), (documents.xlsxwriter_workbook(42.5), 42.5)):
        document = read_document("a.xlsx", content)
        assert document.sheets["Sales"]["B3"] == Cell(value, "=SUM(B1:B2)")
        assert document.text.endswith("Draft")


def test_powerpoint_has_groups_tables_charts_and_notes():
    assert read_document("a.pptx", documents.presentation()).labelled_text == (
        "[Slide 1]\nResults\nGrouped\n\n[Notes of slide 1]\nSpeak slowly\n\n[Slide 2]\nLamp\t12\nRevenue\nNorth"
    )


def test_a_pdf_says_which_pages_are_pictures_and_opens_without_a_password():
    document = read_document("a.pdf", pdf(["One", "Two"], None, [], ["Three"], password=""))
    assert document.labelled_text == "[Page 1]\nOne\nTwo\n\n[Page 4]\nThree"
    assert document.pages_without_text == [2]
    assert read_document("blank.pdf", pdf([])).text == ""


FAULTS = {
    "text.docx": (lambda: b"QZ-7", Damaged, "only has the name"),
    "text.pdf": (lambda: b"QZ-7", Damaged, "only has the name"),
    "empty.xlsx": (lambda: b"", Damaged, "it is empty"),
    "cut.pptx": (lambda: documents.presentation()[:900], Damaged, "cut short"),
    "cut.pdf": (lambda: pdf(["a"])[:200], Damaged, "not a valid PDF"),
    "workbook.docx": (documents.workbook, Damaged, "another kind"),
    "word.pptx": (word, Damaged, "another kind"),
    "xml.docx": (lambda: repacked(word("a"), "word/document.xml", lambda xml: xml[:-9]), Damaged, "not a valid Word"),
    "scan.pdf": (lambda: pdf(None), Unreadable, "as a scan"),
    "locked.pdf": (lambda: pdf(["a"], password="x"), Unreadable, "encrypted"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), Unreadable, "encrypted"),
    "a.png": (lambda: documents.PNG, Binary, "binary"),
    "a.gz": (lambda: gzip.compress(b"QZ-7"), Binary, "binary"),
    "pdf.txt": (lambda: pdf(["a"]), Binary, "binary"),
    "key": (lambda: random.Random(1).randbytes(300).replace(b"\0", b""), Binary, "binary"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_file_without_text_says_why(name):
    make, fault, why = FAULTS[name]
    with pytest.raises(fault, match=why):
        read_document(name, make())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "shift_jis", "gbk"])
def test_text_stays_text_however_it_was_saved(encoding):
    content = "MZ \x1b[1mQZ-7\x1b[0m café 日本語\r\n\f".encode(encoding, "replace")
    assert read_document("a.txt", content).text.startswith("MZ \x1b[1mQZ-7")


def test_a_stray_zero_does_not_make_an_export_binary():
    assert "QZ-7" in read_document("a.csv", b"Item,Price\nLamp\0 QZ-7,12\n").text


@pytest.mark.parametrize(
    ("limit", "paragraphs", "why"),
    [
        ({"unpacked_bytes": 10**6}, 100_000, "unpacks to more than 1 MB"),
        ({"packed_files": 3}, 1, "more than 3 files"),
        ({"characters": 99}, 100, "more than 99 characters"),
        ({"cpu_seconds": 1}, 2_000_000, "more than 1 second"),
        pytest.param({"memory_bytes": 200 * 10**6}, 2_000_000, "in 200 MB", marks=linux_only("a limit on memory")),
    ],
)
def test_limits_are_kept(monkeypatch, limit, paragraphs, why):
    monkeypatch.setattr(reading, "LIMITS", reading.LIMITS._replace(**limit))
    body = b"<w:body>" + b"<w:p><w:r><w:t>a</w:t></w:r></w:p>" * paragraphs
    with pytest.raises(Unreadable, match=why):
        read_document("a.docx", repacked(word(), "word/document.xml", lambda xml: xml.replace(b"<w:body>", body)))
