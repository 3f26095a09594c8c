"""Reads an Excel workbook. Nothing is calculated: a formula's value is the one that was saved with it."""

import datetime
import io
import re
import zipfile
from itertools import groupby
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils.cell import coordinate_to_tuple

from evalcore.documents.markup import text_of_xml
from evalcore.documents.model import Cell, Document, Part

_GRAPHICS = r"xl/(drawings/drawing|charts/chart|diagrams/data)\d*\.xml"
_MARGINS = ("oddHeader", "evenHeader", "firstHeader", "oddFooter", "evenFooter", "firstFooter")


def read_workbook(content: bytes) -> Document:
    package = zipfile.ZipFile(io.BytesIO(content))
    # The library gives either formulas or their values.
    written, saved = (load_workbook(io.BytesIO(content), data_only=only, keep_links=False) for only in (False, True))
    sheets = {sheet.title: _cells(sheet, saved[sheet.title]) for sheet in written.worksheets}
    if _asks_to_be_calculated(package):
        sheets = {name: _without_placeholders(cells) for name, cells in sheets.items()}
    parts = []
    for sheet in written.worksheets:
        label = "Sheet" if sheet.sheet_state == "visible" else "Hidden sheet"
        parts.append(Part(label, f"{sheet.title}\n{_rows(sheets[sheet.title])}".rstrip("\n")))
        parts += [Part("Header and footer", _margins(sheet)), Part("Comments", _comments(sheet))]
    graphics = (text_of_xml(package.read(name)) for name in package.namelist() if re.fullmatch(_GRAPHICS, name))
    parts.append(Part("Charts and shapes", "\n".join(filter(None, graphics))))
    return Document("Excel", parts, sheets)


def _stored_cells(sheet: Any) -> list[Any]:
    """`iter_rows` would make every cell up to the last one, and one formatted cell can lie a million rows down."""
    return [cell for _, cell in sorted(sheet._cells.items())]


def _cells(written: Any, saved: Any) -> dict[str, Cell]:
    cells = {}
    for cell in _stored_cells(written):
        if cell.data_type == "f":
            result = saved[cell.coordinate]
            value = "" if result.value is None and result.data_type == "str" else _plain(result.value)
            # An array formula is an object, and that of a data table has no text.
            formula = cell.value if isinstance(cell.value, str) else getattr(cell.value, "text", "=TABLE()")
            cells[cell.coordinate] = Cell(value, re.sub(r"_xl(fn|ws|pm)\.", "", formula))
        elif cell.value is not None:
            cells[cell.coordinate] = Cell(_plain(cell.value))
    return cells


def _plain(value: Any) -> str | float | bool | None:
    if isinstance(value, datetime.datetime | datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float):
        # Excel shows and compares 15 digits, so that 0.1 + 0.2 is 0.3.
        value = float(f"{value:.15g}")
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    return value if value is None or isinstance(value, int) else str(value)


def _asks_to_be_calculated(package: zipfile.ZipFile) -> bool:
    """The library cannot tell, as it takes a missing attribute for true."""
    books = (package.read(name) for name in package.namelist() if name.endswith("workbook.xml"))
    return any(re.search(rb"""fullCalcOnLoad=["'](1|true)""", book) for book in books)


def _without_placeholders(cells: dict[str, Cell]) -> dict[str, Cell]:
    """XlsxWriter, which pandas uses, saves 0 as the value of every formula."""
    return {
        at: cell._replace(value=None) if cell.formula and cell.value == 0 and cell.value is not False else cell
        for at, cell in cells.items()
    }


def _rows(cells: dict[str, Cell]) -> str:
    """A line for each row that has anything, with tabs between its columns."""
    placed = [(*coordinate_to_tuple(at), cell) for at, cell in cells.items()]
    lines = []
    for _, row in groupby(placed, lambda each: each[0]):
        shown = {column: _shown(cell) for _, column, cell in row}
        lines.append("\t".join(shown.get(column, "") for column in range(1, max(shown) + 1)))
    return "\n".join(lines)


def _shown(cell: Cell) -> str:
    if cell.uncalculated:
        return cell.formula or ""
    return str(cell.value).upper() if isinstance(cell.value, bool) else str(cell.value)


def _margins(sheet: Any) -> str:
    margins = (getattr(sheet, name) for name in _MARGINS)
    return "\n".join(side.text for each in margins for side in (each.left, each.center, each.right) if side.text)


def _comments(sheet: Any) -> str:
    return "\n".join(cell.comment.text for cell in _stored_cells(sheet) if cell.comment)
