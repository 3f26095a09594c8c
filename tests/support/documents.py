"""Word, Excel, PowerPoint and PDF files, made as skills make them."""

import datetime
import io
import zipfile

import docx
import openpyxl
import pptx
import pypdf
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def word(*paragraphs, xml=()):
    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text)
    for each in xml:
        document.element.body.append(parse_xml(f"<w:p {nsdecls('w')}>{each}</w:p>"))
    return saved(document.save)


def full_word():
    document = docx.Document()
    paragraph = document.add_paragraph("Ticket Q")
    paragraph.add_run("Z-7").bold = True
    paragraph.paragraph_format.tab_stops.add_tab_stop(100)
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["Item", "Price", "Lamp", "12"], strict=True):
        cell.text = text
    document.add_comment(document.add_paragraph("Café 日本").runs, "Check this")
    document.sections[0].header.paragraphs[0].text = "Acme"
    document.sections[0].footer.paragraphs[0].text = "Confidential"
    return saved(document.save)


def workbook():
    """As openpyxl saves it, with no value for its formula."""
    book = openpyxl.Workbook()
    sales = book.active
    sales.title = "Sales"
    for row in (["Lamp", 12], ["Desk", 30.5], ["Total", "=SUM(B1:B2)"]):
        sales.append(row)
    sales["A1"].comment = Comment("On sale", "")
    sales.oddFooter.center.text = "Acme"
    sales["XFD1048576"].number_format = "0.00"
    notes = book.create_sheet("Notes")
    notes.append([datetime.date(2026, 3, 1), None, True, "007", 0.1 + 0.2])
    notes.sheet_state = "hidden"
    return saved(book.save)


def xlsxwriter_workbook(*value):
    """Without a `value` for its formula, XlsxWriter saves 0."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet("Sales")
        sheet.write_column("B1", [12, 30.5])
        sheet.write_formula("B3", "=SUM(B1:B2)", None, *value)
        sheet.insert_textbox("D1", "Draft")
    return stream.getvalue()


def presentation():
    deck = pptx.Presentation()
    first, second = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    first.shapes.title.text = "Results"
    first.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    table = second.shapes.add_table(1, 2, 0, 0, 99, 99).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Lamp", "12"
    data = CategoryChartData()
    data.categories = ["North"]
    data.add_series("Revenue", [5])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 99, 99, data)
    return saved(deck.save)


def pdf(*pages, password=None):
    """A page is its lines, or None for a picture."""
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = {NameObject("/F"): DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})}
    for lines in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject(fonts)})
        text = f"BT /F 12 Tf 14 TL 50 700 Td {' '.join(f'({line}) Tj T*' for line in lines or ())} ET"
        stream = DecodedStreamObject()
        stream.set_data((text if lines is not None else "q BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q").encode())
        page.replace_contents(stream)
        page.compress_content_streams()
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return saved(writer.write)


def repacked(content, name, change):
    """An Office file with one member changed."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return stream.getvalue()
