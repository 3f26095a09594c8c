"""What the reports show of the earlier version, as plain text."""

from typing import Literal

from evalcore.records.summary import Summary

LineKind = Literal["file", "added", "removed", "context"]

_VERDICTS = {"confirmed": "regression", "not_confirmed": "fall not confirmed", "undecided": "may be a regression"}


def changes(summary: Summary) -> dict[str, str]:
    """A word or two for each case that has changed."""
    falls = summary.regression.falls if summary.regression else ()
    return {
        **dict.fromkeys(summary.fixed, "fixed"),
        **dict.fromkeys(summary.improved, "improved"),
        **dict.fromkeys(summary.broken, "broken"),
        **{fall.case_id: _VERDICTS[fall.verdict] for fall in falls if fall.case_id},
    }


def with_change_column(rows: list[list[str]], summary: Summary) -> list[list[str]]:
    """`rows` are the headings, and then rows that begin with a case's id or another label."""
    if not (by_case := changes(summary)):
        return rows
    return [[*rows[0], "Change"], *([*row, by_case.get(row[0], "")] if row else row for row in rows[1:])]


def diff_heading(summary: Summary) -> str:
    assert summary.previous
    return f"Changes since {summary.previous.label}"


def diff_lines(summary: Summary) -> list[tuple[LineKind, str]]:
    return [(_kind(line), line) for line in summary.previous.diff.splitlines()] if summary.previous else []


def _kind(line: str) -> LineKind:
    if line.startswith(("--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")):
        return "file"
    return "added" if line.startswith("+") else "removed" if line.startswith("-") else "context"
