"""The rule on one cell of an Excel workbook."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from evalcore.checks.check import ANYWHERE, Rule
from evalcore.checks.file_text import document_of, not_calculated
from evalcore.checks.patterns import show_pattern
from evalcore.checks.rules.files import read_file, why_no_file
from evalcore.checks.rules.shape import WithEquals, same, show
from evalcore.checks.verdict import Verdict
from evalcore.documents.model import Cell
from evalcore.documents.reading import format_of
from evalcore.parsing.fields import InnerPath, SelectivePattern, Text, compile_pattern
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import listing, quote


def _workbook(path: str) -> str:
    if format_of(path) != "Excel":
        raise ValueError(f'"{path}" is not an Excel workbook. Name an .xlsx file, or use file_matches for a CSV file.')
    return path


def _address(cell: str) -> str:
    address = cell.strip().replace("$", "").upper()
    if not re.fullmatch("[A-Z]{1,3}[1-9][0-9]{0,6}", address):
        raise ValueError(f'"{cell}" is not the address of one cell. Write it like B4, and name the sheet in "sheet".')
    return address


class CellValue(WithEquals, frozen=True):
    path: Annotated[InnerPath, AfterValidator(_workbook)]
    sheet: Text | None = None
    cell: Annotated[Text, AfterValidator(_address)]
    # null is an empty cell, so "not given" is a tuple.
    equals: Any = ()
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    formula: Text | None = None
    formula_matches: SelectivePattern | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.equals == () and not (self.formula or self.formula_matches):
            raise ValueError('give "equals", "formula" or "formula_matches", as in: equals: 7.')
        if isinstance(self.equals, list | dict):
            raise ValueError('a cell holds one value. Give "equals" a number, a text, true, false or null.')
        if self.tolerance and not _is_number(self.equals):
            raise ValueError('"tolerance" is for a number. Give one in "equals", without quotes.')
        if isinstance(self.equals, str) and self.equals.startswith("="):
            raise ValueError('"equals" is for the value of a cell. Put a formula in "formula".')
        return self


class CellValueCheck(Rule[CellValue]):
    """Without a `sheet`, it looks at the first."""

    kind = "cell_value"
    stages = ANYWHERE
    reads = "files"
    is_limit = False

    @property
    def paths(self) -> Sequence[str]:
        return [self.params.path]

    def describe(self) -> str:
        rule, wanted = self.params, []
        if rule.equals != ():
            value = "no value" if rule.equals is None else show(rule.equals)
            wanted.append(f"{value} (within {rule.tolerance:g})" if rule.tolerance else value)
        if rule.formula:
            wanted.append(f"the formula {rule.formula}")
        if rule.formula_matches:
            wanted.append(f"a formula that matches {show_pattern(rule.formula_matches)}")
        return f"{' and '.join(wanted)} in {f'{rule.sheet}!' if rule.sheet else ''}{rule.cell} of {rule.path}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        rule = self.params
        content = read_file(rule.path, evidence)
        if content is None:
            return Verdict(False, why_no_file(rule.path, evidence))
        sheets = document_of(rule.path, content).sheets
        # To Excel, "Sales" and "sales" are one name.
        sheet = next((name for name in sheets if not rule.sheet or name.casefold() == rule.sheet.casefold()), None)
        if sheet is None:
            names = listing(map(quote, sheets)) or "charts"
            return Verdict(False, f"{rule.path} has no sheet {quote(rule.sheet or '')}, only {names}")
        cell, place = sheets[sheet].get(rule.cell, Cell()), f"{sheet}!{rule.cell} of {rule.path}"
        holds = self._has_formula(cell)
        if holds and rule.equals != ():
            if cell.uncalculated:
                raise not_calculated(f"the value of {quote(cell.formula or '')} in {place}")
            holds = self._has_value(cell)
        return Verdict(holds, f"{place} {_described(cell)}")

    def _has_formula(self, cell: Cell) -> bool:
        exact, pattern = self.params.formula, self.params.formula_matches
        if cell.formula is None:
            return not (exact or pattern)
        if exact and _normalised(exact) != _normalised(cell.formula):
            return False
        return not pattern or compile_pattern(pattern).search(cell.formula) is not None

    def _has_value(self, cell: Cell) -> bool:
        wanted = self.params.equals
        if wanted in (None, ""):
            return cell.value in (None, "")
        if _is_number(wanted) and _is_number(cell.value):
            # In decimal, so that 1.01 is within 0.01 of 1.
            distance = abs(Decimal(f"{wanted:.15g}") - Decimal(f"{cell.value:.15g}"))
            return distance.is_finite() and distance <= Decimal(str(self.params.tolerance))
        return same(wanted, cell.value)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _normalised(formula: str) -> str:
    """Case and spaces count only inside quotes."""
    pieces = formula.strip().removeprefix("=").split('"')
    return '"'.join(piece if index % 2 else "".join(piece.upper().split()) for index, piece in enumerate(pieces))


def _described(cell: Cell) -> str:
    if cell.formula is None:
        return "is empty" if cell.value is None else f"has {show(cell.value)} and no formula"
    result = "no program has calculated" if cell.uncalculated else f"gives {show(cell.value)}"
    return f"has the formula {quote(cell.formula)}, which {result}"
