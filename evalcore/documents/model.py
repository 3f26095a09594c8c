"""What reading a file gives, why it may give nothing, and the limits on it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from evalcore.wording import count, listing

Format = Literal["Word", "Excel", "PowerPoint", "PDF"]


class Limits(NamedTuple):
    """For one document. The time is the processor's, so that neither load nor suspension can change a grade."""

    unpacked_bytes: int = 200 * 10**6
    packed_files: int = 10_000
    characters: int = 5 * 10**6
    cpu_seconds: int = 30
    memory_bytes: int = 2 * 10**9


class NoText(Exception):
    """The message says why, as the end of a sentence that begins with the file's name. It may quote the file."""


class Damaged(NoText):
    """It is not the document that its name promises, which is the fault of whoever wrote it."""


class Unreadable(NoText):
    """It may well be sound, and what it says is unknown."""


class Binary(Unreadable):
    """It is neither text nor a document."""


class Part(NamedTuple):
    """A sheet, a page, a header or the like. The `label` is ours, so checks do not see it."""

    label: str
    text: str


class Cell(NamedTuple):
    """A date or a time is in ISO form. A formula that no program has calculated has no value."""

    value: str | float | bool | None = None
    formula: str | None = None

    @property
    def uncalculated(self) -> bool:
        return self.formula is not None and self.value is None


@dataclass(frozen=True)
class Document:
    """Plain text has no `format`, and is one part. `sheets` has the cells that are not empty, by their address."""

    format: Format | None
    parts: list[Part]
    sheets: dict[str, dict[str, Cell]] = field(default_factory=dict)
    pages_without_text: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        """Only what the file says, for checks."""
        return "\n".join(part.text for part in self.parts if part.text)

    @property
    def labelled_text(self) -> str:
        """For a reader: each part under its label, and then the formulas."""
        formulas = [
            f"{sheet}!{address}: {cell.formula}"
            for sheet, cells in self.sheets.items()
            for address, cell in cells.items()
            if cell.formula
        ]
        parts = [*self.parts, Part("Formulas", "\n".join(formulas))]
        return "\n\n".join(f"[{label}]\n{text}" if label else text for label, text in parts if text)

    @property
    def uncalculated(self) -> int:
        return sum(cell.uncalculated for cells in self.sheets.values() for cell in cells.values())

    @property
    def caveat(self) -> str:
        """A sentence on what its text lacks, if it lacks anything. It quotes nothing from the file."""
        if self.uncalculated:
            return f"No program has calculated {count(self.uncalculated, 'formula')} in it."
        if pages := self.pages_without_text:
            return f"Page{'s' * (len(pages) > 1)} {listing(map(str, pages))} of it may hold text only as a picture."
        return ""

    @property
    def note(self) -> str:
        """To be shown beside `labelled_text`."""
        return f"This is the text of the {self.format} file, without its layout and pictures. {self.caveat}".strip()
