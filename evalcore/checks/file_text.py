"""A workspace's file as text checks see it, and what they conclude where its text is not all known."""

import re

from evalcore.checks.verdict import CannotJudge, DamagedFile, judge_fault
from evalcore.documents.model import Binary, Damaged, Document, Unreadable
from evalcore.documents.reading import read_document
from evalcore.parsing.fields import compile_pattern

# For one check, since each may take its whole time limit.
MOST_DOCUMENTS = 100

_RESULTS_IN_WORDS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "TRUE", "FALSE")
# Quoted text, an escape, a class of characters, or the start of a group with flags.
_SYNTAX = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?[a-zA-Z-]+"


def document_of(path: str, content: bytes) -> Document:
    """Raises DamagedFile or CannotJudge."""
    try:
        return read_document(path, content)
    except Damaged as error:
        raise DamagedFile(f"{path} {error}") from error
    except Unreadable as error:
        fix = "Name only text files and documents, or use" if isinstance(error, Binary) else "Use"
        raise judge_fault(
            f"A check needs the text of {path}, which {error}. "
            f"{fix} files_exist or a script judge for it, and then regrade."
        ) from error


def not_calculated(what: str) -> CannotJudge:
    return judge_fault(
        f"A check depends on {what}, which no program has calculated. Check the formula itself, with cell_value and "
        "formula, and then regrade. Or have the prompt ask for a workbook that has been recalculated."
    )


def could_be_calculated(pattern: str) -> bool:
    """Whether it looks for a number, an error or a truth value. A formula's other results are in the text already."""
    if any(compile_pattern(pattern).search(result) for result in _RESULTS_IN_WORDS):
        return True
    has_letters = any(map(str.isalpha, re.sub(_SYNTAX, "", pattern)))
    return not has_letters and bool(re.search(r"\d|\\d", pattern))


def only_inside_formulas(pattern: str, document: Document) -> bool:
    """Whether what it finds is a part of an uncalculated formula, which the cell may never show.

    That is the 42 in =SUM(B2:B42), or either text in =IF(B1>9,"Over","OK"). A pattern for the formula itself stands.
    """
    search = compile_pattern(pattern).search
    if not document.uncalculated or re.search('["#]', pattern) or not search(document.text):
        return False
    formulas = {cell.formula for cells in document.sheets.values() for cell in cells.values() if cell.uncalculated}
    wants_a_result = could_be_calculated(pattern)

    def certain(field: re.Match[str]) -> str:
        if field[0] not in formulas or field[0].upper().startswith("=HYPERLINK("):
            return field[0]
        return "" if wants_a_result else re.sub(r'"[^"]*"', '""', field[0])

    return not search(re.sub(r"(?<![^\t\n])=[^\t\n]*", certain, document.text))


def as_pattern(text: str) -> str:
    """RE2 refuses some of the escapes that `re.escape` makes."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def across_lines(pattern: str) -> str:
    """With each space also matching a line's end, since a PDF breaks its lines wherever the page ends."""
    return re.sub(rf"({_SYNTAX})| ", lambda found: found[1] or r"[ \n]", pattern)


def with_caveat(found: str, document: Document) -> str:
    return f"{found} ({document.caveat})" if document.caveat else found
