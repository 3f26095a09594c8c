"""A comparison as plain text, Markdown and JSON."""

from collections.abc import Iterator

from rich.cells import cell_len

from evalcore.records.untrusted import for_agent
from evalcore.reports import markdown
from evalcore.reports.compare import CaseCell, Comparison, Contrast
from evalcore.store.outputs import json_text
from evalcore.wording import listing, printable

_CHANGES = {"unverified": "Passed before, and not graded now"}


def as_text(comparison: Comparison) -> str:
    lines = []
    for contrast in comparison.comparisons:
        lines += [contrast.conclusion, *(f"  {point}" for point in points(contrast)), ""]
    lines += aligned(table_rows(comparison))
    lines += ["", *gate_lines(comparison)] if comparison.gates else []
    return "".join(f"{printable(line).rstrip()}\n" for line in lines)


def as_markdown(comparison: Comparison) -> str:
    blocks = [f"# Compared with {markdown.escape(comparison.baseline)}"]
    for contrast in comparison.comparisons:
        blocks += [markdown.escape(contrast.conclusion), markdown.bullets(list(points(contrast)))]
    blocks.append(markdown.table(table_rows(comparison)))
    blocks += ["## Gates", markdown.bullets(gate_lines(comparison))] if comparison.gates else []
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_json_text(comparison: Comparison) -> str:
    return json_text(for_agent(comparison, exact=True))


def aligned(table: list[list[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in rows
    ]


def table_rows(comparison: Comparison) -> list[list[str]]:
    rows = [[row.case_id, *map(cell_text, row.cells)] for row in comparison.case_matrix]
    return [["Case", *(run.label for run in comparison.runs)], *rows]


def cell_text(cell: CaseCell | None) -> str:
    if cell is None:
        return "-"
    return f"{cell.passed}/{cell.graded} passed" if cell.graded > 1 else cell.status


def points(contrast: Contrast) -> Iterator[str]:
    for kind, ids in contrast.cases.items():
        if ids and kind != "unchanged":
            yield f"{_CHANGES.get(kind, kind.capitalize())}: {listing(ids, 20)}."
    yield from about_tokens(contrast)
    yield from contrast.warnings


def about_tokens(contrast: Contrast) -> Iterator[str]:
    """Nothing, if they did not change."""
    growth = contrast.token_increase_percent
    if growth is None:
        yield "It is unknown whether the number of tokens changed."
    elif round(growth, 1):
        yield f"A trial takes {abs(growth):.1f}% {'more' if growth > 0 else 'fewer'} tokens."


def gate_lines(comparison: Comparison) -> list[str]:
    return [
        f"Gate {gate.name} {'passed' if gate.passed else 'FAILED'} for {gate.candidate}. {gate.message}"
        for gate in comparison.gates
    ]
